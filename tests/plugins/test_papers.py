"""The figures that the two papers report, and ours."""

import math

import numpy as np
import pytest
import torch

import fracreg
from support import EXAMPLE_3, FFPL, error_of, shipped

EXAMPLE_1 = shipped("lane-emden/example-1")["equation"]
EXAMPLE_4 = EXAMPLE_3 | {"alpha": "1 + sin(x)"}
Y = "((2 - 0.03*x)*x^3)"
FORCING = (
    f"12*x^(1 + 0.03*x)/gamma(2 + 0.03*x) - 0.72*x^(2 + 0.03*x)/gamma(3 + 0.03*x) + 12*x - 0.24*x^2 + 8*exp({Y}) "
    f"+ 4*exp({Y}/2)"
)
RECIPE = shipped("lane-emden/example-3")["variants"]["model"]["paper"]
ELEMENTS = {"name": "legendre", "elements": "auto"}


def test_the_laguerre_recipe_is_within_twice_the_papers_errors():
    first = {key: shipped("lane-emden/example-1")[key] for key in RECIPE}
    assert error_of(EXAMPLE_1, **first) < 2 * 5.6e-4
    assert error_of(EXAMPLE_3, **RECIPE) < 2 * 6e-3
    assert error_of(EXAMPLE_4, **RECIPE) < 2 * 5.6e-3


def test_adam_and_its_schedule_follow_torchs():
    x, k = torch.linspace(0.01, 1, 20, dtype=torch.float64)[:, None], torch.arange(2.0, 5, dtype=torch.float64)
    laguerre = torch.tensor([[1, 0, 0], [1, -1, 0], [1, -2, 0.5]], dtype=torch.float64).T
    alpha = 2 - 0.03 * x
    linear = (torch.lgamma(k + 1) - torch.lgamma(k + 1 - alpha)).exp() * x ** (k - alpha) + 2 * k * x ** (k - 2)
    weights = (0.01 * torch.randn(3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)).requires_grad_()
    optimiser, losses = torch.optim.Adam([weights], 0.9), []
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=5)
    for _ in range(100):
        optimiser.zero_grad()
        y = 1 + x**k @ laguerre @ weights
        residual = linear @ laguerre @ weights + 8 * y.exp() + 4 * (y / 2).exp()
        loss = (x[:, 0] / x.mean() * residual**2).mean() + 1e-3 * weights @ weights
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        schedule.step(losses[-1])
    tables = RECIPE | {
        "basis": RECIPE["basis"] | {"degree": 2},
        "trainer": {"name": "adam", "epochs": 100, "learning_rate": 0.9, "plateau_patience": 5},
        "loss": {"weight": "x", "l2": 1e-3},
    }
    solution = fracreg.solve({"equation": EXAMPLE_3, "tolerance": math.inf} | tables)
    assert optimiser.param_groups[0]["lr"] < 0.9
    np.testing.assert_allclose(solution.loss_history, losses, rtol=1e-8)
    assert solution.scalars["loss"] == pytest.approx(min(losses), rel=1e-8)


@pytest.mark.parametrize("x0", [0.01, 1e-10])
@pytest.mark.parametrize("forcing", [{}, {"forcing": FORCING}], ids=["manufactured", "closed form"])
def test_examples_1_and_2(x0, forcing):
    assert error_of(EXAMPLE_1 | {"x0": x0} | forcing, basis={"name": "legendre"}) < 1e-12


@pytest.mark.parametrize("equation", [EXAMPLE_3, EXAMPLE_4])
@pytest.mark.parametrize(("basis", "error"), [({"name": "laguerre", "degree": 15}, 1e-6), (ELEMENTS, 1e-10)])
def test_examples_3_and_4(equation, basis, error):
    assert error_of(equation, basis=basis) < error


@pytest.mark.parametrize(
    ("equation", "basis", "error"),
    [(EXAMPLE_3, {"name": "mlp"}, 1e-8), (FFPL, {"name": "mlp"}, 1e-6), (FFPL | {"alpha": 1.85}, ELEMENTS, 1e-6)],
)
def test_defaults(equation, basis, error):
    assert error_of(equation, basis=basis) < error


def one_run(name, epochs):
    study = shipped(name)
    del study["sweep"]
    study["trainer"]["epochs"], study["points"]["count"] = epochs, 100
    return fracreg.solve(study | {"equation": FFPL})


def test_the_fdm_apinn_script_fits_its_data_and_not_its_equation():
    solution, x = one_run("ffpl/paper-script", 5000), np.linspace(-1, 1, 101)[:, None]
    assert solution.loss_history[-200:].mean() < 3e-5
    assert np.abs(solution["u"](x, np.linspace(0, 1, 51)) - np.exp(-(x**2))).max() < 3e-2
    assert solution.scalars["max_error"] == pytest.approx(1 - 0.57676, abs=0.015)


def test_fdm_apinn_repaired():
    assert one_run("ffpl/repaired", 500).scalars["max_error"] < 1e-2
