import numpy as np
import pytest
from torch import nn

import fracreg
from fracreg import testing
from fracreg.api import Function, LinearBasis
from fracreg.registry import registry

OPTIONS = {
    "custom": {key: value for key, value in testing.PROBLEMS["two-point"].items() if key != "name"},
    "lane-emden": {"alpha": 1.8},
    "ffpl": {"alpha": 1.5, "drift": "-x"},
    "tempered_caputo": {"call": "tempered_caputo(y, 0.6, 2)"},
    "caputo_hadamard": {"call": "caputo_hadamard(y, 0.6)"},
    "convolution": {"call": "convolution(exp(-t), y)"},
    "integral": {"call": "integral(a*caputo(y, a), a, 0, 1)"},
    "caputo_right": {"call": "caputo_right(y, 0.6)"},
    "riemann_liouville_right": {"call": "riemann_liouville_right(y - 1/3, 0.6)"},
    "fractional_integral_right": {"call": "fractional_integral_right(y, 0.6)"},
    "mlp": {"hidden": [12, 12], "iterations": 18},
    "adam": {"epochs": 600},
    "grunwald-letnikov": {"steps": 1000},
    "finite-difference": {"steps": 200},
    "score-fpinn": {"paths": 200_000, "iterations": 100, "width": 12, "tolerance": 0.05},
    "monte-carlo": {"paths": 500_000, "steps": 12, "tolerance": 0.03},
}
TORCH_OPTIONS = {
    "basis": {
        "module": lambda inputs: nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, 1)),
        "iterations": 15,
    },
    "trainer": {"optimizer": "LBFGS", "epochs": 3},
}
ARGUMENTS = {
    "caputo": [0.6],
    "fractional_integral": [0.7],
    "riemann_liouville": [1.3],
    "caputo_fabrizio": [0.6],
    "atangana_baleanu": [0.95],
    "mittag_leffler": [0, 0.8, 1.2],
    "hyp1f1": [0.3, 1.7],
    "hyp2f1": [0.3, 0.6, 1.7],
    "mod": [2.2, 0.7],
}


@pytest.mark.parametrize("entry", registry().entries, ids=lambda entry: entry.component.name)
def test_every_component_keeps_its_contract(entry):
    name = entry.component.name
    options = TORCH_OPTIONS[entry.kind] if name == "torch" else OPTIONS.get(name, {})
    getattr(testing, f"check_{entry.kind}")(entry.component, *ARGUMENTS.get(name, ()), **options)


def test_the_contract_catches_a_wrong_derivative():
    @fracreg.register
    class Careless(LinearBasis):
        """Forgets the chain rule."""

        name = "careless"

        def functions(self, interval, points, derivative):
            return np.exp(np.outer(points, [1, 2]))

    with pytest.raises(AssertionError, match="derivative 1"):
        testing.check_basis(Careless)


@pytest.mark.parametrize(
    ("slope", "turns", "words"), [("-a*bump(a)", [0], "slope 1"), ("-200*a*bump(a)", [], "turns lack")]
)
def test_the_contract_catches_a_careless_function(slope, turns, words):
    bump = fracreg.register(Function("bump", lambda a: np.exp(-100 * a**2), [slope], turns=turns))
    with pytest.raises(AssertionError, match=words):
        testing.check_function(bump)
