"""Training: adaptive points on layers and fronts, Fourier features on oscillations, and speed. Times are CPU times."""

from timing import custom, duration, header, row  # isort: skip

import math
import statistics
import time

from torch import nn

import fracreg
from methods import EQUATIONS

MLP = {"name": "mlp"}
UNIT, WIDE, TIME = [0, 1], [-1, 1], {"t": [0, 5]}
AT_REST = ["y(0) = 1", "y'(0) = 0"]
FRONT = custom({"t": UNIT}, "y' = 100/cosh(100*(t - 0.4))^2", "y(0) = -1", exact="tanh(100*(t - 0.4))")
BUMP = "exp(-100*((x - 0.3)^2 + y^2))"
LAYERS = {
    "Boundary layer, 0.01 y'' + y' = 0": (
        custom({"x": UNIT}, "0.01*y'' + y' = 0", ["y(0) = 0", "y(1) = 1"], exact="1 - exp(-100*x)"),
        40,
        {},
    ),
    "Two layers, 0.0001 y'' = y − 1": (custom({"x": UNIT}, "0.0001*y'' = y - 1", ["y(0) = 0", "y(1) = 0"]), 40, {}),
    "Inner layer, 0.001 y'' + x y' = 0": (
        custom({"x": WIDE}, "0.001*y'' + x*y' = 0", ["y(-1) = -1", "y(1) = 1"], exact="erf(x/sqrt(0.002))"),
        64,
        {},
    ),
    "Front under a Caputo derivative": (
        custom({"t": UNIT}, "caputo(y, 0.7) + y = tanh(80*(t - 0.5))", "y(0) = 0"),
        64,
        {"iterations": 100},
    ),
    "Front, `adam`": (FRONT, 80, {"name": "adam", "epochs": 3000}),
    "Front, `lbfgs`": (FRONT, 80, {"name": "lbfgs", "iterations": 1000}),
    "Burgers' shock": (
        custom(
            {"x": WIDE, "t": UNIT},
            "diff(u, t) + u*diff(u, x) = 0.02*diff(u, x, 2)",
            ["u(x, 0) = -sin(pi*x)", "boundary(u) = 0"],
            "u",
        ),
        {"x": 32, "t": 16},
        {},
    ),
    "Peak on a square": (
        custom(
            {"x": WIDE, "y": WIDE},
            f"laplacian(u) = (40000*((x - 0.3)^2 + y^2) - 400)*{BUMP}",
            "boundary(u) = 0",
            "u",
            exact=BUMP,
        ),
        24,
        {},
    ),
}
"""Each with its number of points and its trainer."""
WAVES = {
    "caputo(y, 0.5) + y = cos(20 t)": custom(TIME, "caputo(y, 0.5) + y = cos(20*t)", "y(0) = 0"),
    "caputo(y, 0.8) + y = sin(50 t)": custom(TIME, "caputo(y, 0.8) + y = sin(50*t)", "y(0) = 1"),
    "y'' + 400 y = 0": custom(TIME, "y'' + 400*y = 0", AT_REST),
    "y'' + 100 t y = 0": custom(TIME, "y'' + 100*t*y = 0", AT_REST),
    "y'' + 100 y + 30 y³ = 0": custom(TIME, "y'' + 100*y + 30*y^3 = 0", AT_REST),
    "A string's eighth mode": custom(
        {"x": UNIT, "t": UNIT},
        "diff(u, t, 2) = diff(u, x, 2)",
        ["u(x, 0) = sin(8*pi*x)", "diff(u, t)(x, 0) = 0", "boundary(u) = 0"],
        "u",
        exact="sin(8*pi*x)*cos(8*pi*t)",
    ),
}


def make_module(inputs):
    return nn.Sequential(nn.Linear(inputs, 20), nn.Tanh(), nn.Linear(20, 20), nn.Tanh(), nn.Linear(20, 1))


def measure(equation, seeds=1, **tables):
    """The medians over the seeds. The time includes the reference solution that judges the run."""
    times, errors = [], []
    for seed in range(seeds):
        start = time.process_time()
        solution = fracreg.solve({"equation": equation, "seeds": [seed], "tolerance": math.inf} | tables)
        times.append(time.process_time() - start)
        errors.append(solution.scalars["max_error"])
    return duration(statistics.median(times)), f"{statistics.median(errors):.1e}"


def layers():
    header("Five seeds of `mlp`", "Fixed points: time", "Error", "Adaptive: time", "Error")
    for name, (equation, count, trainer) in LAYERS.items():
        fixed, moved = (
            measure(equation, 5, basis=MLP, trainer=trainer, points={"count": count, "distribution": each})
            for each in ("gauss", "adaptive")
        )
        row(name, *fixed, *moved)


def waves():
    header("`mlp` with Fourier features", "Time", "Error")
    for name, equation in WAVES.items():
        row(name, *measure(equation, basis=MLP | {"features": "fourier"}))


def speed():
    header("Task", "Time", "Error")
    row("The paper's Fokker–Planck–Lévy, `mlp`", *measure({"name": "ffpl", "alpha": 1.75}, basis=MLP))
    elements = {"name": "legendre", "elements": "auto"}
    row("`ffpl` of methods.py, `legendre` on elements", *measure(EQUATIONS["`ffpl`"](1), basis=elements))
    lane_emden = EQUATIONS["`lane-emden`"](1)
    row("`lane-emden` of methods.py, `mlp`", *measure(lane_emden, basis=MLP))
    row("The same, as a `torch` module", *measure(lane_emden, basis={"name": "torch", "module": make_module}))


if __name__ == "__main__":
    measure(FRONT, basis=MLP, trainer={"iterations": 1})  # Imports are not timed.
    layers()
    waves()
    speed()
