import numpy as np
import pytest

import fracreg
from fracreg import testing
from fracreg.api import LinearBasis
from fracreg.components.registry import registry

OPTIONS = {
    "custom": {key: value for key, value in testing.PROBLEMS["two-point"].items() if key != "name"},
    "lane-emden": {"alpha": 1.8},
    "ffpl": {"alpha": 1.5, "drift": "-x"},
    "mlp": {"hidden": [12, 12], "iterations": 25},
    "adam": {"epochs": 600},
    "grunwald-letnikov": {"steps": 1000},
    "finite-difference": {"steps": 200},
    "score-fpinn": {"paths": 200_000, "iterations": 100, "width": 12, "tolerance": 0.05},
    "monte-carlo": {"paths": 2_000_000, "steps": 12},
}


@pytest.mark.parametrize("entry", registry().entries, ids=lambda entry: entry.component.name)
def test_every_component_keeps_its_contract(entry):
    getattr(testing, f"check_{entry.kind}")(entry.component, **OPTIONS.get(entry.component.name, {}))


def test_the_contract_catches_a_wrong_derivative():
    @fracreg.register
    class Careless(LinearBasis):
        """Forgets the chain rule."""

        name = "careless"

        def functions(self, interval, points, derivative):
            return np.exp(np.outer(points, [1, 2]))

    with pytest.raises(AssertionError, match="derivative 1"):
        testing.check_basis(Careless)
