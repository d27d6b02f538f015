"""What a basis must do: give values and derivatives at points. The core adds conditions and operators."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fracreg.arrays import Array
from fracreg.components.contracts import Component

if TYPE_CHECKING:
    from torch import Generator, Tensor

Orders = tuple[int, ...]
"""A mixed derivative: its order along each coordinate."""


class Interval(NamedTuple):
    """The finite range on which a basis is built along one axis.

    It is the axis itself, or its image under a map that tames an infinite end or a singular start.
    """

    start: float
    stop: float
    order: int
    """The highest derivative that will be asked for. The ones below it must be continuous."""
    breakpoints: tuple[float, ...] = ()
    """Inner points where the solution is less smooth."""
    rough_ends: tuple[bool, bool] = (False, False)
    """Whether the solution may be singular at each end."""
    mapped: bool = False
    """Whether such a map is in use."""
    role: Literal["alone", "space", "time"] = "alone"
    """Whether it is the only axis, or which of two."""


class Basis(Component):
    """A family of trial functions. Subclass `LinearBasis` or `NetworkBasis`."""

    conditions: Literal["built-in", "loss"] = Field(
        "built-in", description="Meet linear conditions exactly, or through a term in the loss."
    )

    def check(self, intervals: Sequence[Interval]) -> None:
        """Raise StudyError if it cannot represent the problem."""

    def edges(self, interval: Interval) -> Array:
        """The ends of the pieces on which its functions are smooth."""
        return np.array([interval.start, interval.stop])

    def resolved(self, intervals: Sequence[Interval]) -> dict[str, object]:
        """What each `auto` comes to."""
        return {}


class LinearBasis(Basis):
    """A weighted sum of fixed functions. In two variables, the core takes their tensor product."""

    precondition: bool | None = Field(
        None,
        description="Whether `adam` and `lbfgs` work in well-scaled combinations of the weights. By default they do "
        "if any option is `auto`, so a basis spelt out in full is trained as written.",
    )

    @abstractmethod
    def functions(self, interval: Interval, points: Array, derivative: int) -> Array:
        """A derivative of every function, with a row for each point."""

    def size(self, interval: Interval) -> int:
        """How many functions there are."""
        return int(self.functions(interval, np.array([interval.start]), 0).shape[1])

    def combine(self, interval: Interval, points: Array, weights: Array) -> Array:
        """The weighted sum at the points. Override it if there is a quicker way."""
        return np.asarray(self.functions(interval, points, 0) @ weights)


class Network(ABC):
    """A function of points with a flat vector of weights. Derivatives come from autograd unless overridden."""

    @abstractmethod
    def initial(self, generator: Generator) -> Tensor:
        """Starting weights, in float64 on the CPU."""

    @abstractmethod
    def forward(self, weights: Tensor, points: Tensor) -> Tensor:
        """One value for each row of `points`."""

    def derivatives(self, weights: Tensor, points: Tensor, orders: Sequence[Orders]) -> list[Tensor]:
        """Mixed derivatives at the points, differentiable in the weights."""
        import torch

        def derivative(order: Orders, where: Tensor) -> Tensor:
            if not any(order):
                return self.forward(weights, where)
            axis = next(i for i, times in enumerate(order) if times)
            lower = tuple(times - (i == axis) for i, times in enumerate(order))
            slopes: Tensor = torch.func.grad(lambda p: derivative(lower, p).sum())(where)
            return slopes[:, axis]

        return [derivative(order, points) for order in orders]

    def jacobian(self, weights: Tensor, points: Tensor, factors: Mapping[Orders, Tensor]) -> Tensor:
        """For each point, the gradient by the weights of the sum of factor times derivative."""
        import torch

        def total(flat: Tensor, point: Tensor, scales: Tensor) -> Tensor:
            return torch.cat(self.derivatives(flat, point[None], list(factors))) @ scales

        scales = torch.stack(list(factors.values()), dim=1)
        rows: Tensor = torch.func.vmap(torch.func.grad(total), in_dims=(None, 0, 0))(weights, points, scales)
        return rows


class NetworkBasis(Basis):
    """A basis that is not linear in its weights. Each unknown gets a network of its own."""

    @abstractmethod
    def network(self, intervals: Sequence[Interval]) -> Network:
        """Build the network."""

    @abstractmethod
    def weight_count(self, intervals: Sequence[Interval]) -> int:
        """How many weights the network has, without importing torch."""
