"""Networks: the multilayer perceptron, and any module of torch."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from fracreg.api import Array, Basis, Factory, Function, Interval, Network, NetworkBasis, hookimpl
from fracreg_mlp.inputs import features
from fracreg_mlp.waves import automatic, carriers, given, wave_edges

Frequency = Annotated[float, Field(gt=0)]


class Mlp(NetworkBasis):
    """A fully connected network for each unknown."""

    name = "mlp"
    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        [20, 20], min_length=1, max_length=32, description="The width of each hidden layer."
    )
    activation: Literal["tanh", "sin", "sigmoid", "softplus", "silu", "gelu", "relu"] = Field(
        "tanh", description="`relu` has no second derivative, so it cannot solve a second-order equation."
    )
    features: Literal["plain", "fourier"] = Field(
        "plain", description="`fourier` is for solutions that oscillate. The network then learns amplitudes of waves."
    )
    frequencies: Literal["auto"] | list[Frequency] | list[list[Frequency]] = Field(
        "auto",
        description="The angular frequencies of those waves, with a list for each coordinate if there are several. "
        "`auto` finds them in the equations.",
    )

    @model_validator(mode="after")
    def _frequencies_are_used(self) -> Self:
        if self.frequencies != "auto" and self.features != "fourier":
            raise ValueError('frequencies is for Fourier features. Add features = "fourier", or remove it.')
        return self

    def wants_frequencies(self) -> bool:
        """For Fourier features."""
        return self.features == "fourier"

    def resolved(self, intervals: Sequence[Interval]) -> dict[str, list[Any]]:
        """The frequencies on each axis."""
        if self.features == "plain":
            return {}
        if "frequencies" in intervals[0].resolved:
            return {"frequencies": [each.resolved["frequencies"] for each in intervals]}
        if self.frequencies == "auto":
            return {"frequencies": [automatic(each, len(intervals)) for each in intervals]}
        return {"frequencies": given(self.frequencies, intervals)}

    def edges(self, interval: Interval) -> Array:
        """Waves get a piece for about every period, so that quadrature and the training points follow them."""
        return wave_edges(interval, interval.resolved.get("frequencies", []))

    def _widths(self, intervals: Sequence[Interval]) -> list[int]:
        waves = math.prod(1 + 2 * len(each.resolved.get("frequencies", [])) for each in intervals)
        return [len(features(intervals, self.conditions == "built-in")), *self.hidden, waves]

    def weight_count(self, intervals: Sequence[Interval]) -> int:
        """Weights and biases."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self._widths(intervals)))

    def network(self, intervals: Sequence[Interval]) -> Network:
        """Build the network."""
        from fracreg_mlp.modulated import Modulated
        from fracreg_mlp.perceptron import Perceptron

        inputs, widths = features(intervals, self.conditions == "built-in"), self._widths(intervals)
        if widths[-1] > 1:
            return Modulated(inputs, widths, self.activation, carriers(intervals))
        return Perceptron(inputs, widths, self.activation)


def _module(given: Any) -> Factory:
    if (factory := Factory.of(given)) is None:
        raise ValueError("it must be a torch.nn.Module, or a function or class that makes one, given from Python")
    return factory


class TorchModule(NetworkBasis):
    """Any `torch.nn.Module`, one for each unknown. It needs a study given from Python."""

    name = "torch"
    holds_code = True
    module: Annotated[Factory, PlainValidator(_module, json_schema_input_type=Any)] = Field(
        description="A module, or a function or class that makes one from no argument, `(inputs)` or "
        "`(inputs, outputs)`. It maps a row of coordinates, each scaled to [-1, 1], to one value."
    )

    def _try(self, inputs: int) -> None:
        from fracreg_mlp.templates import try_module

        if not self.module.digest:
            try_module(self.module, inputs)

    def weight_count(self, intervals: Sequence[Interval]) -> int:
        """The entries of the parameters that need a gradient."""
        if "weights" in intervals[0].resolved:
            return int(intervals[0].resolved["weights"])
        self._try(len(intervals))
        return sum(map(math.prod, self.network(intervals).weight_shapes()))

    def resolved(self, intervals: Sequence[Interval]) -> dict[str, list[Any]]:
        """The number of weights, which only the module's code could tell again."""
        return {"weights": [self.weight_count(intervals)] * len(intervals)}

    def network(self, intervals: Sequence[Interval]) -> Network:
        """Build the network."""
        from fracreg_mlp.templates import module_network

        return module_network(self.module, intervals)


@hookimpl
def fracreg_functions() -> list[Function]:
    """A tanh whose slope reuses its value. That loses digits only where an activation is flat, and is far quicker."""
    return [Function("_tanh", np.tanh, ["1 - _tanh(a)^2"], turns=(), torch="tanh")]


@hookimpl
def fracreg_bases() -> list[type[Basis]]:
    """The bases."""
    return [Mlp, TorchModule]
