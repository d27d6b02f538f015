"""On a real GPU, every method that trains gives what it gives on the CPU. Without one, these are skipped."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import Linear, Sequential, Tanh

import fracreg
from support import EXAMPLE_3, FFPL, RELAXATION, custom

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

MLP, LEGENDRE, FEW = {"name": "mlp", "hidden": [12, 12]}, {"name": "legendre"}, {"iterations": 15}
ADAM = {"name": "adam", "epochs": 60}
DISK = custom({"x": [-1, 1], "y": [-1, 1]}, "fractional_laplacian(u, 1.5) = 1", "boundary(u) = 0", "u", shape="ball")
DATA = pd.DataFrame({"t": [0.2, 0.5, 1, 2], "y": [0.68, 0.53, 0.41, 0.3]})
STUDIES = {
    "polynomial": {"equation": EXAMPLE_3, "basis": LEGENDRE},
    "whitened": {"equation": EXAMPLE_3, "basis": LEGENDRE, "trainer": ADAM},
    "lbfgs": {"equation": EXAMPLE_3, "basis": MLP, "trainer": {"name": "lbfgs"} | FEW},
    "network": {"equation": EXAMPLE_3, "basis": MLP, "trainer": FEW},
    "single": {"equation": EXAMPLE_3, "basis": MLP, "trainer": ADAM, "dtype": "float32"},
    "batches": {"equation": FFPL, "basis": MLP, "trainer": ADAM | {"batch_size": 200}},
    "elements": {"equation": FFPL, "basis": LEGENDRE | {"elements": "auto"}},
    "disk": {"equation": DISK, "basis": MLP, "trainer": FEW},
    "fit": {"equation": RELAXATION, "basis": LEGENDRE, "data": DATA, "fit": {"k": 2}},
    "stages": {"equation": EXAMPLE_3, "basis": MLP, "trainer": [ADAM, FEW]},
    "adaptive": {"equation": EXAMPLE_3, "basis": MLP, "trainer": FEW, "points": {"distribution": "adaptive"}},
    "waves": {"equation": RELAXATION, "basis": MLP | {"features": "fourier"}, "trainer": FEW},
    "own": {
        "equation": EXAMPLE_3,
        "basis": {"name": "torch", "module": lambda: Sequential(Linear(1, 8), Tanh(), Linear(8, 1))},
        "trainer": {"name": "torch", "optimizer": torch.optim.AdamW, "epochs": 20},
    },
    "score": {"equation": FFPL, "solver": {"name": "score-fpinn", "paths": 10_000, "iterations": 5}},
    "correction": {
        "equation": FFPL | {"dimension": 5},
        "solver": {"name": "score-fpinn", "paths": 2000, "iterations": 50},
    },
}


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_both_devices_agree(study):
    on_cpu, on_gpu = (fracreg.solve(study | {"device": each, "tolerance": math.inf}) for each in ("cpu", "cuda"))
    assert on_gpu.scalars["max_error"] == pytest.approx(on_cpu.scalars["max_error"], rel=0.1, abs=1e-9)


def test_a_cluster_places_runs_on_each_device():
    study = {"seeds": 3, "equation": EXAMPLE_3, "basis": LEGENDRE, "trainer": ADAM, "tolerance": math.inf}
    dataset = fracreg.run(study | {"sweep": {"device": ["cpu", "cuda"]}}, "out.nc", workers=1)
    assert dataset["device_used"].to_numpy().tolist() == [["cpu"] * 3, ["cuda:0"] * 3]
    np.testing.assert_allclose(*dataset["y"].to_numpy(), atol=1e-8)
    assert fracreg.load("out.nc", device="cuda", seed=2)["y"](1.0) == pytest.approx(dataset["y"][1, 2, -1].item())
