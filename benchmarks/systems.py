"""Large systems, long tables and operators on samples, beside pycaputo and differint."""

from timing import best, compare, custom, duration, header, row  # isort: skip

import tracemalloc
from functools import partial
from math import gamma

import numpy as np
from differint.differint import GL
from pycaputo.differentiation import caputo as differences
from pycaputo.differentiation import diff
from pycaputo.fode import caputo
from pycaputo.grid import make_uniform_points
from scipy import sparse

import fracreg
from ordinary import peer


def solver(equation, tolerance=1e-8):
    return partial(fracreg.solve, {"equation": equation, "tolerance": tolerance})


def peak(function):
    tracemalloc.start()
    function()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{size / 1e6:.3g} MB"


def network(size, steps):
    matrix, start = np.random.default_rng(0).standard_normal((size, size)) / size**0.5, np.sin(np.arange(size))
    equation = custom({"t": [0, 10]}, "caputo(y, 0.8) = -y + A @ tanh(y)", "y(0) = y0", [f"y[{size}]"])
    equation["parameters"] = {"A": matrix, "y0": start}

    def source(t, y):
        return -y + matrix @ np.tanh(y)

    true, t = solver(equation, 1e-12)()["y"], np.linspace(0, 10, 201)
    theirs, (times, values) = best(partial(peer, source, 0.8, start, 10, caputo.ExplicitTrapezoidal, 1.4, steps), 1)
    error = np.abs(values[-1] - true(times[-1])).max()
    ways = {"a formula": solver(equation), "`solve_ivp`": partial(fracreg.solve_ivp, source, (0, 10), start, 0.8)}
    for way, solve in ways.items():
        ours, solution = best(solve, 2)
        note = f", error {np.abs(solution['y'](t) - true(t)).max():.0e}, {peak(solve)}"
        compare(f"Network of {size:,}, by {way}", theirs, ours, f", error {error:.0e}", note)


def stiff_systems():
    header("Stiff sparse system of 10,000", "Time", "Error estimate")
    line = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (10_000, 10_000)) * 1e8
    side = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (100, 100)) * 1e4
    for name, matrix in (("On a line", line), ("On a square", sparse.kronsum(side, side))):
        equation = custom({"t": [0, 1]}, "caputo(y, 0.7) = A @ y + 1 - y^3", "y(0) = 0", ["y[10000]"])
        seconds, solution = best(solver(equation | {"parameters": {"A": matrix}}), 1)
        row(name, duration(seconds), f"{solution.error_estimate:.0e}")


def zener(rows):
    t = np.linspace(0, 10, rows)
    strain = np.sin(t) + 0.01 * np.random.default_rng(0).standard_normal(rows) * (t > 0)
    equation = custom({"t": [0, 10]}, "s + caputo(s, 0.6) = g + 3*caputo(g, 0.6)", "s(0) = 0", "s")
    return solver(equation | {"parameters": {"g": {"points": t, "values": strain}}})


def on_samples(count, grading=1):
    t = np.linspace(0, 1, count) ** grading
    return partial(fracreg.evaluate, "caputo(f, 0.5)", t=t, f=t**5)


def growth():
    header("Work", "Size", "Time", "Ten times that size", "Ratio")
    for name, size, work in (
        ("A Zener model under a noisy table", 1000, zener),
        ("`evaluate` on even samples", 100_000, on_samples),
        ("`evaluate` on uneven samples", 100_000, partial(on_samples, grading=1.5)),
    ):
        small, large = best(work(size), 2)[0], best(work(10 * size), 1)[0]
        row(name, f"{size:,}", duration(small), duration(large), f"{large / small:.3g}×")


def operators():
    """Each peer takes many samples, and we the fewest that give no more than its error, at the end of the range."""
    header("Half derivative of t⁵", "Peer", "fracreg", "Ratio")

    def error(values):
        return abs(values[-1] - gamma(6) / gamma(5.5))

    peers = {
        "pycaputo's L1, 10,000 samples": lambda: diff(differences.L1(0.5), lambda t: t**5, make_uniform_points(10_000)),
        "differint's GL, 100,000 samples": lambda: GL(0.5, np.linspace(0, 1, 100_000) ** 5, 0, 1, 100_000),
    }
    for name, work in peers.items():
        theirs, values = best(work, 2)
        count = next(count for count in 2 ** np.arange(4, 16) if error(on_samples(count)()) <= error(values))
        ours, found = best(on_samples(count), 5)
        compare(name, theirs, ours, f", error {error(values):.0e}", f", error {error(found):.0e} from {count} samples")


if __name__ == "__main__":
    header("Problem", "pycaputo", "fracreg", "Ratio")
    network(100, 4000)
    network(1000, 2000)
    stiff_systems()
    growth()
    operators()
