"""One CPU thread against a GPU, by the work in a training step. It sets the threshold of `device = "auto"`."""

from timing import best, duration, header, row  # isort: skip

import math
from functools import partial

import torch

import fracreg
from fracreg.study.study import Study

ORDINARY, DENSITY = {"name": "lane-emden", "alpha": "2 - 0.03*x"}, {"name": "ffpl", "alpha": 1.75}
NEWTON, ADAM = {"iterations": 30}, {"name": "adam", "epochs": 300}


def network(equation, width, trainer):
    return {"equation": equation, "basis": {"name": "mlp", "hidden": [width, width]}, "trainer": trainer}


STUDIES = {
    "Lane–Emden, 20 wide, `gauss-newton`": network(ORDINARY, 20, NEWTON),
    "Lane–Emden, 100 wide, `gauss-newton`": network(ORDINARY, 100, NEWTON),
    "Lane–Emden, 20 wide, `adam`": network(ORDINARY, 20, ADAM),
    "Lane–Emden, 100 wide, `adam`": network(ORDINARY, 100, ADAM),
    "Lane–Emden, 400 wide, `adam`": network(ORDINARY, 400, ADAM),
    "FFPL, 20 wide, `gauss-newton`": network(DENSITY, 20, NEWTON),
    "FFPL, 50 wide, `gauss-newton`": network(DENSITY, 50, NEWTON),
    "FFPL, 20 wide, `adam`": network(DENSITY, 20, ADAM),
    "FFPL, 100 wide, `adam`": network(DENSITY, 100, ADAM),
    "FFPL, `legendre` on elements": {"equation": DENSITY, "basis": {"name": "legendre", "elements": "auto"}},
}

if __name__ == "__main__":
    if not torch.cuda.is_available():
        print("There is no GPU.")
        raise SystemExit
    header("Run", "Residuals × weights", "CPU", torch.cuda.get_device_name(), "Ratio")
    for name, study in STUDIES.items():
        own = study | {"reference": "none", "tolerance": math.inf}
        cpu, gpu = (best(partial(fracreg.solve, own | {"device": each}), 2)[0] for each in ("cpu", "cuda"))
        row(name, f"{Study(own).cells[0].run.work:.0e}", duration(cpu), duration(gpu), f"{cpu / gpu:.2g}×")
