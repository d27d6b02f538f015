"""Nonlinear fronts and chaos, which no peer here solves with an estimate of the error."""

from timing import best, custom, duration, header, row  # isort: skip

from functools import partial

import fracreg


def insulated(ends, equation, start):
    conditions = [f"u(x, 0) = {start}", *(f"diff(u, x)({end}, t) = 0" for end in ends)]
    return {"equation": custom({"x": ends, "t": [0, 20]}, equation, conditions, "u"), "tolerance": 1e-6}


LORENZ = custom(
    {"t": [0, 100]},
    ["caputo(x, 0.995) = 10*(y - x)", "caputo(y, 0.995) = x*(28 - z) - y", "caputo(z, 0.995) = x*y - 8/3*z"],
    ["x(0) = 1", "y(0) = 1", "z(0) = 1"],
    ["x", "y", "z"],
)
STUDIES = {
    "Fisher front, order 0.8, to 1e-6": insulated(
        [-20, 60], "caputo(u, 0.8, t) = diff(u, x, 2) + u*(1 - u)", "1/(1 + exp(x))^2"
    ),
    "Allen–Cahn, order 0.7, to 1e-6": insulated(
        [-1, 1], "caputo(u, 0.7, t) = 0.001*diff(u, x, 2) + u - u^3", "0.5*cos(3*pi*x) + 0.1"
    ),
    "Lorenz, order 0.995, to t = 100, `chaotic`": {"equation": LORENZ, "solver": {"chaotic": True}},
}

if __name__ == "__main__":
    header("Problem", "Time", "Error estimate")
    for name, study in STUDIES.items():
        seconds, solution = best(partial(fracreg.solve, study))
        row(name, duration(seconds), "" if solution.error_estimate is None else f"{solution.error_estimate:.0e}")
