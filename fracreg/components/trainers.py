"""What a trainer must do, and the objective that is all it sees."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.components.contracts import Component, Context
from fracreg.components.jacobians import DenseJacobian, Jacobian

if TYPE_CHECKING:
    from torch import Generator, Tensor


_VECTORS = 8
"""The weights, the gradient, two moments, the best so far, and some temporaries."""


class Batch(NamedTuple):
    """Some training points: an index into each axis's points, taken in pairs or as their tensor product."""

    indices: Sequence[Array]
    tensor: bool


class Objective(ABC):
    """A sum of squares in a vector of weights. It is all that a trainer sees."""

    point_count: int
    """How many training points a mini-batch can be drawn from."""
    is_linear: bool
    """Whether the residual is affine in the weights."""
    linear_basis: bool
    """Whether the unknowns are, so that the Jacobian is tall and may be badly conditioned."""
    weight_shapes: Sequence[tuple[int, ...]] = ()
    """The arrays that the weights are laid out as, if they are more than one vector."""

    def move_points(self, weights: Tensor, progress: float, stalled: bool = False) -> bool:
        """Let adaptive points move, and say whether they did. If so, losses from before no longer compare.

        Call it after each step, with the share of the steps that are done, and with `stalled` before ending early.
        """
        return False

    def without_steep_slopes(self) -> Objective | None:
        """If the residual holds a root, a copy whose derivatives leave it out: near 0 they would block every step."""
        return None

    @abstractmethod
    def draw_batch(self, size: int, random: np.random.Generator) -> Batch:
        """A mini-batch of at most `size` training points."""

    @abstractmethod
    def residual(self, weights: Tensor) -> Tensor:
        """The vector whose sum of squares is the loss."""

    @abstractmethod
    def linearise(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The residual and its Jacobian."""

    def linearise_by_products(self, weights: Tensor) -> tuple[Tensor, Jacobian]:
        """The same, with a Jacobian that may be far cheaper because it is known only by its products."""
        residual, jacobian = self.linearise(weights)
        return residual, DenseJacobian(jacobian)

    @abstractmethod
    def loss_and_gradient(self, weights: Tensor, batch: Batch | None = None) -> tuple[Tensor, Tensor]:
        """Both, for each row of a stack of weights, on all points or on a batch."""


class Trained(NamedTuple):
    """The outcome for one seed."""

    weights: Tensor
    losses: Array
    """The loss at each step."""


class Trainer(Component):
    """Minimises an objective."""

    kind = "trainer"
    scale_free: ClassVar[bool] = False
    """Whether it copes with badly scaled weights by itself, as Newton's method does."""
    moves_points: ClassVar[bool] = False
    """Whether it calls `Objective.move_points`. If not, adaptive points move between several calls of `train`."""

    def check(self, rows: int, weights: int) -> None:
        """Raise StudyError if an objective of about this size is beyond it."""

    def held_entries(self, rows: int, weights: int) -> int:
        """About how many numbers it holds at once, for the estimate of a run's memory."""
        return _VECTORS * weights

    def step_rows(self, rows: int) -> int:
        """How many of so many residuals one step looks at."""
        return rows

    def stacks(self) -> bool:
        """Whether it gains from training many seeds of a linear basis in one call."""
        return False

    @abstractmethod
    def train(
        self, objective: Objective, weights: Tensor, generators: list[Generator], context: Context
    ) -> list[Trained]:
        """Train each row of `weights` on its own, with random numbers from that row's generator."""
