"""Fits, against least squares around pycaputo, and against the size of the data."""

from timing import best, compare, custom, duration, header, row  # isort: skip

import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from pycaputo.fode import caputo
from pymittagleffler import mittag_leffler
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

import fracreg
from ordinary import peer

TRUE, START = np.array([0.6, 1.3]), (0.8, 1.0)
DEEPXDE_SECONDS = 53
"""DeepXDE's own example of this inverse problem needs its TensorFlow back end. This is its best time on two cores."""


def relaxation(count):
    t = np.linspace(0, 5, count + 1)[1:]
    return t, mittag_leffler((-TRUE[1] * t ** TRUE[0]).astype(complex), TRUE[0], 1.0).real


def fit(folder, equation, parameters, **columns):
    """A function that fits, reading the data from its file."""
    path = Path(folder, "data.csv")
    np.savetxt(path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments="")
    return lambda: np.array(
        list(fracreg.solve({"equation": equation, "data": {"file": path}, "fit": parameters}).parameters.values())
    )


def around_pycaputo(t, y, steps):
    def residual(values):
        method = partial(caputo.PECE, corrector_iterations=4)
        times, found = peer(lambda _, y: -values[1] * y, values[0], [1.0], 5.0, method, 1.85, steps)
        return CubicSpline(times, found[:, 0])(t) - y

    return least_squares(residual, START, bounds=([0.1, 0.01], [1, 10]), xtol=1e-7).x


ZENER_START = {"a": 0.5, "tau": 1.0, "E": 1.0, "eta": 1.0}


def zener_around_pycaputo(t, strain, stress, parts):
    """With q = tau stress - eta strain, the model is D^a q = E strain - stress. Each row takes so many even steps."""

    def residual(values):
        order, tau, modulus, eta = values

        def source(time, q):
            own = np.interp(time, t, strain)
            return modulus * own - (q + eta * own) / tau

        times, q = peer(
            source, order, [0.0], t[-1], partial(caputo.PECE, corrector_iterations=1), 1, parts * (len(t) - 1)
        )
        return (np.interp(t, times, q[:, 0]) + eta * strain) / tau - stress

    bounds = [0.1, 0.01, -np.inf, -np.inf], [1, 100, np.inf, np.inf]
    return least_squares(residual, list(ZENER_START.values()), bounds=bounds, xtol=1e-6, ftol=1e-6, x_scale="jac").x


def zener(folder):
    """The stress is exact, so that each side's error is the distance of its values from those that made the data."""
    t, true = np.linspace(0, 10, 1000), {"a": 0.6, "tau": 1.5, "E": 2.0, "eta": 6.0}
    strain = np.sin(t) + 0.01 * np.random.default_rng(0).standard_normal(len(t)) * (t > 0)
    equation = custom({"t": [0, 10]}, "s + tau*caputo(s, a) = E*strain + eta*caputo(strain, a)", "s(0) = 0", "s")
    table = {"strain": {"points": t, "values": strain}}
    stress = fracreg.solve({"equation": equation | {"parameters": table | true}, "tolerance": 1e-11})["s"](t)
    bounds = {"a": {"bounds": [0.1, 1]}, "tau": {"bounds": [0.01, 100]}}
    parameters = {name: {"initial": start} | bounds.get(name, {}) for name, start in ZENER_START.items()}

    def error(values):
        return f", error {np.abs(values / list(true.values()) - 1).max():.0e}"

    ours, values = best(fit(folder, equation | {"parameters": table}, parameters, t=t, s=stress), 1)
    theirs, found = best(partial(zener_around_pycaputo, t, strain, stress, 8), 1)
    compare("Zener model, four parameters, a noisy strain of 1,000 rows", theirs, ours, error(found), error(values))
    noisy = stress + 0.02 * np.random.default_rng(1).standard_normal(len(t))
    return best(fit(folder, equation | {"parameters": table}, parameters, t=t, s=noisy), 1)[0]


def main(folder):
    equation = custom({"t": [0, 5]}, "caputo(y, a) = -k*y", "y(0) = 1")
    parameters = {"a": {"initial": START[0], "bounds": [0.1, 1]}, "k": {"initial": START[1], "bounds": [0.01, 10]}}
    header("Task", "Peer", "fracreg", "Ratio")
    t, y = relaxation(50)
    for steps in (round(400 * 1.2**k) for k in range(30)):
        theirs, found = best(partial(around_pycaputo, t, y, steps), 1)
        if (error := np.abs(found - TRUE).max()) <= 1e-6:
            break
    ours, values = best(fit(folder, equation, parameters, t=t, y=y), 10)
    compare(
        f"Order and rate from 50 points, against pycaputo at {steps:,} steps",
        theirs,
        ours,
        f", error {error:.0e}",
        f", error {np.abs(values - TRUE).max():.0e}",
    )

    x = np.linspace(-0.95, 0.95, 20)
    poisson = custom(
        {"x": [-1, 1]}, f"fractional_laplacian(u, a) = {math.gamma(3.8)}*x", ["u(-1) = 0", "u(1) = 0"], "u"
    )
    ours, values = best(fit(folder, poisson, {"a": {"initial": 1.5, "bounds": [1, 2]}}, x=x, u=x * (1 - x**2) ** 0.9))
    compare(
        "The order of a fractional Poisson equation, against DeepXDE (quoted)",
        DEEPXDE_SECONDS,
        ours,
        ", error 1e-2",
        f", error {abs(values[0] - 1.8):.0e}",
    )

    with_noise = zener(folder)

    header("Fit", "Time")
    row("The Zener model, with noise on the stress too", duration(with_noise))
    for count in (10_000, 100_000):
        t, y = relaxation(count)
        row(f"Relaxation from {count:,} points", duration(best(fit(folder, equation, parameters, t=t, y=y))[0]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
