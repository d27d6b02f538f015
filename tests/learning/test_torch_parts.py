"""A user's own module and optimiser, and trainers in stages."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import fracreg
from fracreg.api import Interval, StudyError
from fracreg.components.building import build
from fracreg.learning.stand_in import StandIn
from fracreg.study.results.plan import make_plan
from fracreg.study.study import Study
from fracreg.testing import PROBLEMS
from support import RELAXATION, error_of

TWO_POINT = PROBLEMS["two-point"]
LEGENDRE = {"name": "legendre", "degree": 5, "precondition": True}


def small(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 6), nn.Tanh(), nn.Dropout(0.5), nn.Linear(6, outputs))


class Careless(nn.Module):
    """Holds random tensors of every kind, and insists on single precision."""

    def __init__(self, inputs):
        super().__init__()
        self.register_buffer("shift", torch.randn(6))
        self.directions = torch.randn(inputs, 6)
        self.mixing = [torch.tensor(np.random.randn(6, 6), dtype=torch.float32) / 3]
        self.layers = nn.Sequential(nn.BatchNorm1d(6), nn.Tanh(), nn.LazyLinear(1))

    def forward(self, x):
        return self.layers(torch.sin(x.float() @ self.directions + self.shift) @ self.mixing[0])


class Branching(nn.Module):
    """No `vmap` can take it."""

    def __init__(self, inputs):
        super().__init__()
        self.inner = small(inputs, 1)

    def forward(self, x):
        if x.abs().max() > 2:
            raise ValueError("out of range")
        return self.inner(x)[:, 0]


class Centred(nn.Linear):
    def forward(self, x):
        return super().forward(x - x.mean(0))


def study_of(module, equation=TWO_POINT, **more):
    basis = {"name": "torch", "module": module}
    return {"equation": equation, "basis": basis, "trainer": {"iterations": 8}, "tolerance": math.inf} | more


@pytest.mark.parametrize("module", [small, Careless, Branching, small(2, 1)])
def test_a_modules_derivatives_and_jacobian_match_differences(module):
    network = build("basis", {"name": "torch", "module": module}).network([Interval(0, 3, 2), Interval(1, 2, 1)])
    random = torch.Generator().manual_seed(0)
    weights, points = network.initial(random), 1 + torch.rand(4, 2, generator=random, dtype=torch.float64)
    orders, step = [(2, 0), (1, 1), (1, 0)], torch.tensor([1e-6, 0], dtype=torch.float64)
    after, before = (network.derivatives(weights, points + each, [(1, 0), (0, 1), (0, 0)]) for each in (step, -step))
    for found, high, low in zip(network.derivatives(weights, points, orders), after, before, strict=True):
        torch.testing.assert_close(found, (high - low) / 2e-6, rtol=1e-6, atol=1e-9)
    shift = 1e-6 * torch.randn(len(weights), generator=random, dtype=torch.float64)
    after, before = (sum(network.derivatives(weights + each, points, orders)) for each in (shift, -shift))
    jacobian = network.jacobian(weights, points, dict.fromkeys(orders, points.new_ones(4)))
    torch.testing.assert_close(jacobian @ shift, (after - before) / 2, rtol=1e-6, atol=1e-14)


def test_seeds_repeat_and_leave_the_global_generators_alone():
    state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, again, other = (fracreg.solve(study_of(Careless, seeds=[seed])) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.weights, again.weights)
    assert first.loss_history[0] != other.loss_history[0]
    assert first.scalars["max_error"] < 1e-2
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(numpy_state, np.random.get_state()[1])


def test_an_instance_is_left_as_it_was():
    module = small(1, 1)
    before = nn.utils.parameters_to_vector(module.parameters()).clone()
    assert fracreg.solve(study_of(module, dtype="float32")).scalars["max_error"] < 1e-2
    assert module.training
    assert torch.equal(before, nn.utils.parameters_to_vector(module.parameters()))


def test_a_file_gives_the_values_back_without_the_code_or_torch():
    stages = [{"name": "torch", "optimizer": lambda parameters: torch.optim.Adam(parameters), "epochs": 3}]
    study = study_of(Careless, PROBLEMS["space-time"], trainer=stages)
    fracreg.run(study, "out.nc", workers=0)
    script = (
        "import fracreg, sys; s = fracreg.load('out.nc'); "
        "print([float(s[f](0.313, 0.077)) for f in ('u', 'diff(u, x, 2)')]); assert 'torch' not in sys.modules"
    )
    loaded, solution = json.loads(subprocess.check_output([sys.executable, "-c", script])), fracreg.solve(study)
    assert loaded[0] == pytest.approx(solution["u"](0.313, 0.077), rel=1e-12)
    assert loaded[1] == pytest.approx(solution["diff(u, x, 2)"](0.313, 0.077), rel=1e-8)


def test_a_table_follows_corners_on_a_line():
    x = np.linspace(0, 1, 1001)
    table = StandIn.of(lambda _, where: np.abs(np.sin(9 * where[0] + 1)), [Interval(0, 1, 1)])
    np.testing.assert_allclose(table((0,), [x]), np.abs(np.sin(9 * x + 1)), atol=1e-11)
    assert np.isnan(table((0,), [np.array([1.1])]))


def test_a_table_that_is_not_the_network_says_so(monkeypatch):
    monkeypatch.setattr("fracreg.learning.stand_in._NODES", {1: 2})
    monkeypatch.setattr("fracreg.learning.stand_in._MOST_VALUES", 2)
    dataset = fracreg.run(study_of(small, tolerance=1e-3, trainer={"iterations": 20}), workers=0)
    assert dataset["status"].item() == "ok"
    loaded = fracreg.load(dataset)
    assert loaded.status == "inaccurate"
    assert "lacks the module's code" in loaded.message


def test_a_run_is_known_by_what_its_module_computes():
    def key(activation):
        return make_plan(Study(study_of(lambda: nn.Sequential(nn.Linear(1, 2), activation, nn.Linear(2, 1))))).cell_keys

    assert key(nn.Softplus(1)) == key(nn.Softplus(1)) != key(nn.Softplus(2))


def with_schedule(parameters):
    optimizer = torch.optim.Adam(parameters, 0.1)
    return optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"optimizer": torch.optim.LBFGS, "epochs": 3}, 1e-6),
        ({"optimizer": "sgd", "learning_rate": 0.05, "options": {"momentum": 0.5}, "epochs": 150}, 1e-6),
        ({"optimizer": with_schedule, "epochs": 200}, 1e-4),
        ({"optimizer": "SparseAdam", "learning_rate": 0.05, "epochs": 150}, 1e-3),
        ({"optimizer": "Muon", "learning_rate": 0.03, "epochs": 150}, 2e-2),
    ],
)
def test_any_optimiser(options, error):
    assert error_of(TWO_POINT, basis=LEGENDRE, trainer={"name": "torch"} | options) < error


def test_torchs_adam_takes_the_steps_of_ours():
    study = {"equation": TWO_POINT, "basis": {"name": "mlp", "hidden": [4]}, "tolerance": math.inf}
    ours, theirs = (
        fracreg.solve(study | {"trainer": {"epochs": 20, "learning_rate": 0.01} | each}).loss_history
        for each in ({"name": "adam"}, {"name": "torch", "optimizer": "Adam"})
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("basis", [LEGENDRE, {"name": "mlp", "hidden": [6]}])
def test_stages_go_on_from_each_other(basis):
    adam = {"name": "adam", "epochs": 30}
    study = {"equation": TWO_POINT, "basis": basis, "tolerance": math.inf}
    first = fracreg.solve(study | {"trainer": adam})
    staged = study | {"trainer": [adam, {"name": "lbfgs", "iterations": 40}]}
    dataset = fracreg.run(staged | {"seeds": 2}, workers=0)
    both = fracreg.load(dataset, seed=0)
    np.testing.assert_array_equal(both.loss_history[:30], first.loss_history)
    assert both.loss_history[30] == pytest.approx(first.scalars["loss"])
    assert both.scalars["loss"] < 1e-3 * first.scalars["loss"]
    np.testing.assert_array_equal(both.weights, fracreg.solve(staged).weights)


@pytest.mark.parametrize("points", [{}, {"distribution": "adaptive"}])
def test_stages_in_a_fit(points):
    equation = RELAXATION | {"parameters": {"a": 1, "k": 1}}
    stages = [{"name": "torch", "optimizer": "Adam", "epochs": 5}, {"iterations": 15}]
    tables = {"basis": {"name": "legendre", "degree": 10}, "trainer": stages, "points": points}
    solution = fracreg.solve({"equation": equation, "data": {"y": "exp(-1.5*t)"}, "fit": {"k": 1}} | tables)
    assert solution.parameters["k"] == pytest.approx(1.5, rel=1e-6)
    assert len(solution.loss_history) > 6


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (study_of("nn.Linear"), "basis.module .* given from Python"),
        (study_of(lambda: 3), "basis.module .* not a int"),
        (study_of(lambda a, b, c: None), "basis.module .* needs 3 arguments"),
        (study_of(nn.Linear(2, 1)), r"basis.module .* shape \(points, 1\)"),
        (study_of(nn.Linear(1, 2)), "basis.module .* one value for each point"),
        (study_of(nn.Tanh()), "basis.module .* needs parameters"),
        (study_of(Centred), "basis.module .* depends on the other points"),
        ({"trainer": {"name": "torch", "optimizer": "AdamV"}}, "trainer.optimizer .* Did you mean"),
        ({"trainer": {"name": "torch", "optimizer": "SGD", "options": {"speed": 1}}}, "trainer.options.* 'speed'"),
        ({"trainer": {"name": "torch", "optimizer": lambda parameters: None}}, "trainer.optimizer .* must return"),
        ({"trainer": {"name": "torch", "optimizer": torch.optim.SGD([torch.ones(1)])}}, "trainer.optimizer .* SGD"),
        ({"trainer": []}, "no stage"),
        ({"trainer": ["adam", 3]}, "trainer.1 = 3"),
        ({"trainer": ["adam", {"name": "lbfgs", "epochs": 3}]}, "trainer.1.epochs is not an option"),
    ],
)
def test_refusals(tables, words):
    with pytest.raises(StudyError, match=words):
        Study({"equation": TWO_POINT, "basis": LEGENDRE} | tables)
