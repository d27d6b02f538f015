"""Every equation by every method, through Python and the command line, small and ten times larger.

The larger problem has ten times the range in time, or for Lane-Emden in x.
"""

from timing import COMMAND, best, custom, duration, header, row  # isort: skip

import json
import math
import subprocess
import tempfile
from pathlib import Path

import fracreg

EQUATIONS = {
    "`lane-emden`": lambda size: {
        "name": "lane-emden",
        "alpha": "1.9 - 0.2*sin(x)^2",
        "nonlinearity": "y^3",
        "x_max": 0.8 * size,
    },
    "`custom`, a system": lambda size: custom(
        {"t": [0, 2 * size]},
        ["caputo(p, 0.75) = q", "caputo(q, 0.9) = -sin(p) - 0.2*q"],
        ["p(0) = 1", "q(0) = 0"],
        ["p", "q"],
    ),
    "`custom`, a PDE": lambda size: custom(
        {"x": [0, 2], "t": [0, 0.3 * size]},
        "caputo(u, 0.7, t) = 0.3*diff(u, x, 2) + u*(1 - u)",
        ["u(x, 0) = sin(pi*x/4)^2", "diff(u, x)(0, t) = 0", "diff(u, x)(2, t) = 0"],
        "u",
    ),
    "`ffpl`": lambda size: {
        "name": "ffpl",
        "alpha": 1.4,
        "sigma": 0.4,
        "diffusion": 0.5,
        "drift": "0.3 - x",
        "t_max": 0.4 * size,
    },
}
METHODS = {
    **{
        f"`{name}`": {"solver": {"name": name}}
        for name in ("collocation", "grunwald-letnikov", "finite-difference", "monte-carlo", "score-fpinn")
    },
    **{f"`{name}`": {"basis": {"name": name}} for name in ("laguerre", "legendre", "chebyshev", "mlp")},
    "`legendre`, elements": {"basis": {"name": "legendre", "elements": "auto"}},
    **{
        f"`legendre`, `{name}`": {"basis": {"name": "legendre"}, "trainer": {"name": name}}
        for name in ("lbfgs", "adam")
    },
}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def measure(study, folder):
    """The times include the reference solution that judges the run."""
    seconds, solution = best(
        lambda: fracreg.solve(
            study | ({} if study.get("solver") == {"name": "collocation"} else {"tolerance": math.inf})
        ),
        1,
    )
    Path(folder, "study.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in study.items()))
    Path(folder, "study.nc").unlink(missing_ok=True)
    whole, done = best(
        lambda: subprocess.run([COMMAND, "run", "study.toml"], cwd=folder, capture_output=True, check=False), 1
    )
    assert done.returncode < 2, done.stderr
    return duration(seconds), duration(whole), f"{solution.scalars.get('max_error', solution.error_estimate):.0e}"


def main(folder):
    fracreg.solve({"equation": EQUATIONS["`lane-emden`"](0.5), "basis": {"name": "legendre"}})
    header("Equation", "Method", "Python", "Command", "Error", "Ten times larger: Python", "Command", "Error")
    for name, equation in EQUATIONS.items():
        for method, tables in METHODS.items():
            try:
                row(
                    name,
                    method,
                    *(cell for size in (1, 10) for cell in measure({"equation": equation(size)} | tables, folder)),
                )
            except fracreg.StudyError:
                continue  # The method does not apply.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
