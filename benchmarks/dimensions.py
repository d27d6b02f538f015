"""Densities in many dimensions, by each solver that takes them."""

from timing import best, duration, header, row  # isort: skip

from functools import partial

import numpy as np

import fracreg

COMMON = {"name": "ffpl", "sigma": 1}
RADIAL = COMMON | {"dimension": 10, "alpha": 1.95, "diffusion": 0, "t_max": 0.3}
RADIAL |= {"drift": "-x*tanh(norm(x)/sqrt(10))", "initial": "exp(-norm(x)^2/2)/(2*pi)^5"}
SHELL = {"name": "ffpl", "alpha": 1.5, "dimension": 6, "diffusion": 0.2, "drift": "x*(2 - norm(x))"}


def linear(dimension):
    start = {"parameters": {"v": np.linspace(0.5, 2, dimension)}, "initial": "exp(-sum(x^2/v + log(2*pi*v))/2)"}
    return COMMON | start | {"dimension": dimension, "alpha": 1.5, "diffusion": 0.5, "t_max": 0.5, "drift": "-x"}


def measure(name, equation, solver, tolerance):
    seconds, solution = best(
        partial(fracreg.solve, {"equation": equation, "solver": solver, "tolerance": tolerance}), 1
    )
    figures = solution.scalars
    error = f"{figures['log_error']:.2g}" if figures else f"{solution.relative_estimate:.0e}, estimated"
    row(name, f"`{solver}`", duration(seconds), error, f"{figures['log_relative_error']:.0e}" if figures else "")


if __name__ == "__main__":
    header("Problem", "Solver", "Time", "`log_error`", "`log_relative_error`")
    for name, equation, reference in (
        ("Linear drift, d = 10", linear(10), "exact"),
        ("Linear drift, d = 100", linear(100), "exact"),
        ("The tanh drift, d = 10", RADIAL, "collocation"),
        ("Drawn to a shell, d = 6", SHELL, "collocation"),
    ):
        measure(name, equation, reference, 1e-3 if equation is SHELL else 1e-6)
        for solver in ("monte-carlo", "score-fpinn"):
            measure(name, equation, solver, np.inf)
