"""A perceptron that carries derivatives forward through its layers, which is far quicker than nested autograd.

Method: each layer passes on its values and their derivatives as channels. The activation's chain rule for those is
written out once by the maths language, and the Jacobian by the weights is back-propagation with the points kept apart.
Cost: that of the plain network times the number of channels.
Source: Taylor-mode differentiation, in Griewank and Walther, Evaluating Derivatives, SIAM, 2008, chapter 13.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Axis, Expr, Network, Program, Scope
from fracreg.components.bases import Orders
from fracreg.model.residuals import Residuals
from fracreg_mlp.inputs import COORDINATES

_ACTIVATIONS = {
    "tanh": "_tanh(z)",
    "sin": "sin(z)",
    "sigmoid": "(1 + _tanh(z/2))/2",
    "softplus": "max(z, 0) + log(1 + exp(-abs(z)))",
    "silu": "z*(1 + _tanh(z/2))/2",
    "gelu": "z*(1 + erf(z/sqrt(2)))/2",
    "relu": "max(z, 0)",
}
_FIRST_SPREAD, _FIRST_BIAS = 1.0, 0.5
"""Of the first layer's random weights, so that its units bend at different places within the range."""
_BIAS, _LAST_SHARE = 0.1, 0.1
_KEPT_INPUTS = 6
"""The sets of points whose inputs are remembered: those of the equations, the conditions and the data."""


def _scope(dimensions: int) -> Scope:
    return Scope([Axis(name, -1, 1) for name in COORDINATES[:dimensions]], ["z"])


def _derivative(scope: Scope, formula: Expr, order: Orders) -> Expr:
    for axis, times in enumerate(order):
        formula = scope.diff(formula, axis, times)
    return formula


@cache
def channels_of(orders: tuple[Orders, ...]) -> tuple[Orders, ...]:
    """The derivatives asked for, with all the lower ones that they rest on. The value comes first."""
    return tuple(sorted({lower for order in orders for lower in product(*(range(k + 1) for k in order))}))


class _Activation:
    """The chain rule for some channels, written out by the maths language, and its transpose."""

    def __init__(self, formula: str, channels: tuple[Orders, ...], like: tuple[torch.dtype, torch.device]) -> None:
        scope = _scope(len(channels[0]))
        activation = scope.formula("basis.activation", formula, unknowns=True)
        terms = [_derivative(scope, scope.names["z"], order).content for order in channels]
        outputs = [_derivative(scope, activation, order) for order in channels]
        self.plain, self.full = Program(outputs, terms, torch=True), Residuals(outputs, terms, torch=True)
        # A power is thirty times quicker if its exponent is a float, but torch's maximum takes only tensors.
        constant = partial(torch.tensor, dtype=like[0], device=like[1]) if "max" in formula else float
        self.bound, self.full_bound = self.plain.bind({}, constant), self.full.bind({}, constant)


_activation = cache(_Activation)


class Formulas:
    """Some formulas in the coordinates. Training asks for them at the same few sets of points, so those are kept."""

    def __init__(self, formulas: Sequence[Expr]) -> None:
        self.formulas = formulas
        self._programs: dict[tuple[Orders, ...], Program] = {}
        self._kept: list[tuple[Tensor, tuple[Orders, ...], Tensor]] = []

    def table(self, points: Tensor, channels: tuple[Orders, ...]) -> Tensor:
        """Their values and derivatives, by channel, point and formula."""
        for known, asked, table in self._kept:
            if known is points and asked == channels:
                return table
        if channels not in self._programs:
            scope = _scope(points.shape[1])
            self._programs[channels] = Program(
                [_derivative(scope, each, k) for k in channels for each in self.formulas], repairs=False
            )
        program, rows = self._programs[channels], np.empty((len(channels) * len(self.formulas), len(points)))
        where = dict(zip(COORDINATES, points.detach().cpu().numpy().T, strict=False))
        for row, values in enumerate(program(program.bind(where))):
            rows[row] = values
        table = points.new_tensor(rows).view(len(channels), -1, len(points)).mT.contiguous()
        self._kept = [*self._kept[1 - _KEPT_INPUTS :], (points, channels, table)]
        return table


class Perceptron(Network):
    """Each layer's weights are a matrix with a row for each input and a last row of biases."""

    def __init__(self, features: Sequence[Expr], widths: Sequence[int], activation: str) -> None:
        self.inputs, self.formula = Formulas(features), _ACTIVATIONS[activation]
        self.shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]

    def initial(self, generator: torch.Generator) -> Tensor:
        """Glorot's weights, with small ones in the last layer so that training starts near the lift."""
        layers: list[Tensor] = []
        for rows, columns in self.shapes:
            layer = torch.randn(rows, columns, generator=generator, dtype=torch.float64)
            # A smooth first layer must start out nonlinear. A ReLU is so at any scale.
            wide = not layers and self.formula != _ACTIVATIONS["relu"]
            layer[:-1] *= _FIRST_SPREAD if wide else math.sqrt(2 / (rows - 1 + columns))
            layer[-1] *= _FIRST_BIAS if wide else _BIAS
            layers.append(layer)
        layers[-1] *= _LAST_SHARE
        return torch.cat([layer.flatten() for layer in layers])

    def weight_shapes(self) -> list[tuple[int, ...]]:
        """A matrix for each layer."""
        return list(self.shapes)

    def _layers(self, weights: Tensor) -> list[Tensor]:
        sizes = [math.prod(shape) for shape in self.shapes]
        return [part.view(shape) for part, shape in zip(weights.split(sizes), self.shapes, strict=True)]

    @staticmethod
    def _affine(inputs: Tensor, layer: Tensor) -> list[Tensor]:
        value, *derivatives = (inputs @ layer[:-1]).unbind()
        return [value + layer[-1], *derivatives]

    def forward(self, weights: Tensor, points: Tensor) -> Tensor:
        """The value alone."""
        return self.derivatives(weights, points, [(0,) * points.shape[1]])[0]

    def derivatives(self, weights: Tensor, points: Tensor, orders: Sequence[Orders]) -> list[Tensor]:
        """Those of the first output."""
        return [each[:, 0] for each in self.outputs(weights, points, orders)]

    def outputs(self, weights: Tensor, points: Tensor, orders: Sequence[Orders]) -> list[Tensor]:
        """All the derivatives in one pass, each with a column for every output."""
        channels = channels_of(tuple(orders))
        activation = _activation(self.formula, channels, (weights.dtype, weights.device))
        values, (*hidden, last) = self.inputs.table(points, channels), self._layers(weights)
        for layer in hidden:
            values = _stack(activation.plain(activation.bound, self._affine(values, layer)))
        outputs = self._affine(values, last)
        return [outputs[channels.index(order)] for order in orders]

    def _cotangent(self, points: Tensor, channels: tuple[Orders, ...], factors: Mapping[Orders, Tensor]) -> Tensor:
        """The slope of the sum of factor times derivative by the last layer: by channel, point and output."""
        zero = points.new_zeros(len(points))
        return torch.stack([factors.get(order, zero) for order in channels])[:, :, None]

    def jacobian(self, weights: Tensor, points: Tensor, factors: Mapping[Orders, Tensor]) -> Tensor:
        """Back-propagation that keeps the points apart."""
        channels, layers = channels_of(tuple(factors)), self._layers(weights)
        activation = _activation(self.formula, channels, (weights.dtype, weights.device))
        inputs, slopes = [self.inputs.table(points, channels)], []
        for layer in layers[:-1]:
            outputs = activation.full(activation.full_bound, self._affine(inputs[-1], layer))
            values, own, _ = activation.full.split(outputs)
            inputs.append(_stack(values))
            slopes.append(own)
        cotangent = self._cotangent(points, channels, factors)
        rows = weights.new_empty(len(points), len(weights))
        blocks = rows.split([math.prod(shape) for shape in self.shapes], 1)
        for layer, block in zip(reversed(layers), reversed(blocks), strict=True):
            target, before = block.unflatten(1, layer.shape), inputs.pop()
            target[:, -1] = cotangent[0]
            torch.mul(before[0, :, :, None], cotangent[0, :, None], out=target[:, :-1])
            for channel in range(1, len(channels)):
                target[:, :-1].addcmul_(before[channel, :, :, None], cotangent[channel, :, None])
            if slopes:
                after = cotangent @ layer[:-1].T
                cotangent = torch.zeros_like(after)
                for (output, source), slope in zip(activation.full.entries, slopes.pop(), strict=True):
                    cotangent[source].addcmul_(after[output], slope)
        return rows


def _stack(channels: list[Tensor]) -> Tensor:
    return channels[0][None] if len(channels) == 1 else torch.stack(torch.broadcast_tensors(*channels))
