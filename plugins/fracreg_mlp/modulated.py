"""A perceptron whose outputs are the amplitudes of fixed waves: N = Σ a_k(x) φ_k(x).

Method: the amplitudes vary slowly, which a perceptron learns well, and derivatives follow by Leibniz's rule. Waves fed
to the first layer instead would breed harmonics in every activation, which no set of points could be sure to resolve.
Cost: one more column in the last layer for each wave.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from fracreg.api import Expr
from fracreg.components.bases import Orders
from fracreg_mlp.perceptron import Formulas, Perceptron, channels_of


def _leibniz(order: Orders) -> Iterator[tuple[int, Orders, Orders]]:
    """Each part of a product's derivative: its multiple, and the orders of the two factors."""
    for first in channels_of((order,)):
        second = tuple(whole - part for whole, part in zip(order, first, strict=True))
        yield math.prod(map(math.comb, order, first)), first, second


class Modulated(Perceptron):
    """The last of `widths` is the number of `carriers`, the first of which is 1."""

    def __init__(
        self, features: Sequence[Expr], widths: Sequence[int], activation: str, carriers: Sequence[Expr]
    ) -> None:
        super().__init__(features, widths, activation)
        self.carriers = Formulas(carriers)

    def initial(self, generator: torch.Generator) -> Tensor:
        """The waves start with no amplitude, since their derivatives would swamp the first residual."""
        weights = super().initial(generator)
        self._layers(weights)[-1][:, 1:] = 0
        return weights

    def derivatives(self, weights: Tensor, points: Tensor, orders: Sequence[Orders]) -> list[Tensor]:
        """Those of the sum."""
        channels = channels_of(tuple(orders))
        amplitudes = dict(zip(channels, self.outputs(weights, points, channels), strict=True))
        waves = dict(zip(channels, self.carriers.table(points, channels), strict=True))
        found = []
        for order in orders:
            parts = [count * (amplitudes[first] * waves[second]).sum(1) for count, first, second in _leibniz(order)]
            found.append(sum(parts[1:], parts[0]))
        return found

    def _cotangent(self, points: Tensor, channels: tuple[Orders, ...], factors: Mapping[Orders, Tensor]) -> Tensor:
        waves = self.carriers.table(points, channels)
        cotangent = torch.zeros_like(waves)
        for order, factor in factors.items():
            for count, first, second in _leibniz(order):
                cotangent[channels.index(first)].addcmul_(factor[:, None], waves[channels.index(second)], value=count)
        return cotangent
