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

    header("Measurements", "Time")
    for count in (10_000, 100_000):
        t, y = relaxation(count)
        row(f"{count:,}", duration(best(fit(folder, equation, parameters, t=t, y=y))[0]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
