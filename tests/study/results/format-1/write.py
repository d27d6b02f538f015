"""The studies behind the files in this folder, which commit a1712fe wrote. They stand for the files that users hold.

Never run this with a later fracreg. To add a file, run this in an environment that has that commit.
"""

import math
import tempfile
from pathlib import Path

import numpy as np

import fracreg

FEW = {"iterations": 8}
BASES = {
    "legendre": {"basis": {"name": "legendre"}, "trainer": FEW},
    "chebyshev": {"basis": {"name": "chebyshev", "degree": 7, "elements": 4}, "trainer": FEW},
    "laguerre": {"basis": {"name": "laguerre"}, "trainer": {"name": "adam", "epochs": 30}},
    "paper": {"basis": {"name": "laguerre", "degree": 6, "scale": 1}, "trainer": {"name": "lbfgs", "iterations": 20}},
    "elements": {"basis": {"name": "legendre", "elements": "auto"}, "trainer": {"iterations": 2}},
    "mlp": {"basis": {"name": "mlp", "hidden": [5, 4]}, "trainer": FEW},
    "loose": {"basis": {"name": "mlp", "hidden": [5], "activation": "silu", "conditions": "loss"}, "trainer": FEW},
}
COLLOCATION = {"collocation": {"solver": {}, "tolerance": 1e-4}}
GRUNWALD = {"grunwald-letnikov": {"solver": {"name": "grunwald-letnikov", "steps": 40}}}
DIFFERENCES = {"finite-difference": {"solver": {"name": "finite-difference", "steps": 20}}}
EXACT = {"exact": {"solver": {"name": "exact"}}}
PATHS = {
    "monte-carlo": {"solver": {"name": "monte-carlo", "paths": 300, "steps": 2}},
    "score-fpinn": {"solver": {"name": "score-fpinn", "paths": 2000, "iterations": 3, "width": 4}},
}


def custom(domain, unknowns, equations, conditions, **more):
    return dict(name="custom", domain=domain, unknowns=unknowns, equations=equations, conditions=conditions, **more)


def uneven(start, stop, count):
    """Points that crowd toward both ends, and lie on no mesh."""
    shares = np.concatenate([[0, 1e-7, 1e-3], np.linspace(0.0137, 0.9871, count), [1 - 1e-5, 1]])
    return (start + (stop - start) * shares).tolist()


RELAXATION = custom({"t": [0, 2]}, "y", "caputo(y, a) = -k*y", "y(0) = 1", parameters={"a": 0.6, "k": 1.3})
STUDIES = {
    "relaxation": (RELAXATION | {"exact": "mittag_leffler(-k*t^a, a)"}, GRUNWALD | EXACT),
    "lane-emden": ({"name": "lane-emden", "alpha": "1 + sin(x)", "x0": 0.01}, GRUNWALD),
    "load": (
        custom({"t": [0, 4]}, "y", "y'' + caputo(y, 1.5) + y = where(t <= 1, 8, 0)", ["y(0) = 0", "y'(0) = 0.5"]),
        GRUNWALD,
    ),
    "integrands": (
        custom({"t": [1, 3]}, "y", "y' + fractional_integral(y^2, 0.5) = caputo(abs(t - 2), 0.5)", "y(1) = 1"),
        {},
    ),
    "step": (custom({"t": [0, 1]}, "y", "y' + y = caputo(where(t >= 0, 1 + t, 0), 0.5)", "y(0) = 0"), {}),
    "coupled": (
        custom(
            {"x": [0, 1]},
            ["y", "z"],
            ["y' = z", "caputo(z, 0.7) = -y - 0.1*sin(y)"],
            ["y(0) + z(1) = 1", "integral(y) - z(0) = 2"],
        ),
        {},
    ),
    "poisson": (
        custom({"x": [-1, 1]}, "u", "fractional_laplacian(u, 1.2) = 1", ["u(-1) = 0", "u(1) = 0"]),
        DIFFERENCES,
    ),
    "half-line": (custom({"x": [0, math.inf]}, "y", "y'' = y", "y'(0) - y(0) = -2"), DIFFERENCES),
    "steady": ({"name": "ffpl", "alpha": 1.5, "drift": "-x^3", "steady": True}, {}),
    "subdiffusion": (
        custom(
            {"t": [0, 1], "x": [0, 1]},
            "u",
            "caputo(u, 0.6, t) = diff((1 + x)*diff(u, x), x) + abs(x - 0.4)",
            ["u(0, x) = x^2", "diff(u, x)(t, 0) = 0", "u(t, 1) = 1 + t"],
        ),
        {},
    ),
    "ffpl": ({"name": "ffpl", "alpha": 1.75, "t_max": 0.5}, DIFFERENCES | PATHS),
}


def write(name, equation, methods, **tables):
    path = Path(__file__).with_name(f"{name}.nc")
    if path.exists():
        return
    study = {"equation": equation, "tolerance": math.inf, "reference": "none", "variants": {"model": methods}}
    axes = fracreg.solve({"equation": equation, "tolerance": 1e-3}).problem.axes
    count = 12 if len(axes) == 1 else 3
    output = {axis.name: uneven(max(axis.start, -3), min(axis.stop, 4), count) for axis in axes}
    fracreg.run(study | {"output": output} | tables, path, workers=0)


if __name__ == "__main__":
    for name, (equation, solvers) in STUDIES.items():
        write(name, equation, COLLOCATION | solvers | BASES)
    with tempfile.TemporaryDirectory() as folder:
        t = np.linspace(0.1, 2, 12)
        y = fracreg.solve({"equation": RELAXATION})["y"](t) + 0.002 * np.sin(40 * t)
        np.savetxt(f"{folder}/data.csv", np.column_stack([t, y]), delimiter=",", header="t,y", comments="")
        methods = COLLOCATION | GRUNWALD | {name: BASES[name] for name in ("legendre", "elements", "mlp")}
        fit = {"a": {"initial": 0.8, "bounds": [0.1, 1]}, "k": {"initial": 1}}
        write("fit", RELAXATION, methods, fit=fit, data={"file": f"{folder}/data.csv"}, seeds=2)
