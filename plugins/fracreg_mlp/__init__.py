"""The multilayer perceptron."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fracreg.api import Basis, Function, Interval, Network, NetworkBasis, hookimpl
from fracreg_mlp.inputs import features


class Mlp(NetworkBasis):
    """A fully connected network for each unknown."""

    name = "mlp"
    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        [20, 20], min_length=1, max_length=32, description="The width of each hidden layer."
    )
    activation: Literal["tanh", "sin", "sigmoid", "softplus", "silu", "gelu", "relu"] = Field(
        "tanh", description="`relu` has no second derivative, so it cannot solve a second-order equation."
    )

    def _widths(self, intervals: Sequence[Interval]) -> list[int]:
        return [len(features(intervals, self.conditions == "built-in")), *self.hidden, 1]

    def weight_count(self, intervals: Sequence[Interval]) -> int:
        """Weights and biases."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self._widths(intervals)))

    def network(self, intervals: Sequence[Interval]) -> Network:
        """Build the network."""
        from fracreg_mlp.perceptron import Perceptron

        return Perceptron(features(intervals, self.conditions == "built-in"), self._widths(intervals), self.activation)


@hookimpl
def fracreg_functions() -> list[Function]:
    """A tanh whose slope reuses its value. That loses digits only where an activation is flat, and is far quicker."""
    return [Function("_tanh", np.tanh, ["1 - _tanh(a)^2"], turns=(), torch="tanh")]


@hookimpl
def fracreg_bases() -> list[type[Basis]]:
    """The basis."""
    return [Mlp]
