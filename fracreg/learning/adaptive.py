"""An objective whose training points move to where the residual is large.

Method: every so often the residual is taken on a dense set of candidates, and new points are chosen from those. The
trainer goes on with its damping or its moments. The loss on the candidates also says which weights were best.
Cost: for each move, the residual on the candidates and the operators at the new points.
"""

import math
from abc import abstractmethod
from typing import Self

import numpy as np
from torch import Tensor

from fracreg.arrays import Array
from fracreg.components.jacobians import Jacobian
from fracreg.components.trainers import Batch, Objective
from fracreg.learning.candidates import Candidates
from fracreg.learning.rules import Placement

_MOVES = 30
"""In each stage, if it has the steps for them."""
_LEAST_STEPS = 4
_LAST_MOVE = 0.92
"""The share of the steps after which the points rest, so that training settles on them."""
_MEMORY = 0.5
"""The share of the mass that stays from earlier moves. Without it, points leave a layer as soon as it is fitted."""
_STALLS, _GAIN = 3, 0.8
"""A trainer that has converged gets new points, until so many sets in a row leave more than this share of the loss."""


class Movable(Objective):
    """An objective that can be taken at other training points."""

    @abstractmethod
    def moved(self, placement: Placement) -> Self:
        """A copy with the equations at other points."""

    @abstractmethod
    def squares(self, weights: Tensor) -> tuple[Array, float]:
        """Each training point's part of the loss, and the whole loss."""


class Adaptive(Objective):
    """For one seed. `dense` is the objective on the candidates."""

    def __init__(self, start: Movable, dense: Movable, candidates: Candidates, seed: int) -> None:
        self.current, self.dense, self.candidates = start, dense, candidates
        self.point_count, self.weight_shapes = start.point_count, start.weight_shapes
        self.is_linear, self.linear_basis = start.is_linear, start.linear_basis
        self._random = np.random.default_rng(seed)
        self._masses: list[Array] = []
        self._best: Tensor | None = None
        self._lowest = math.inf
        self._progress, self._steps, self._stalls = 0.0, 0, 0

    def _survey(self, weights: Tensor) -> Array | None:
        """The candidates' parts of the loss, if they say where to go. The best weights so far are kept."""
        squares, loss = self.dense.squares(weights)
        self._stalls = 0 if loss < _GAIN * self._lowest else self._stalls
        if loss < self._lowest:
            self._best, self._lowest = weights.clone(), loss
        return squares if math.isfinite(loss) and squares.any() else None

    def move_points(self, weights: Tensor, progress: float, stalled: bool = False) -> bool:
        """If a move is due."""
        self._steps += 1
        is_due = self._steps >= _LEAST_STEPS and self._progress + 1 / _MOVES <= progress <= _LAST_MOVE
        if not (is_due or (stalled and progress < 1)):
            return False
        self._progress, self._steps = progress, 0
        self._stalls += stalled
        squares = self._survey(weights)
        if squares is None or (stalled and self._stalls > _STALLS):
            return False
        self._follow(squares)
        return True

    def move_now(self, weights: Tensor) -> None:
        """For a trainer that does not ask."""
        if (squares := self._survey(weights)) is not None:
            self._follow(squares)

    def _follow(self, squares: Array) -> None:
        masses = self.candidates.masses(squares)
        pairs = zip(self._masses or masses, masses, strict=True)
        self._masses = [_MEMORY * old + (1 - _MEMORY) * new for old, new in pairs]
        self.current = self.current.moved(self.candidates.choose(self._masses, self._random))

    def end_stage(self, weights: Tensor) -> Tensor:
        """Of these weights and those at each move, the ones with the lowest loss on the candidates."""
        self._survey(weights)
        self._progress, self._steps, self._stalls = 0.0, 0, 0
        return weights if self._best is None else self._best

    def without_steep_slopes(self) -> Objective | None:
        """At the present points."""
        return self.current.without_steep_slopes()

    def draw_batch(self, size: int, random: np.random.Generator) -> Batch:
        """From the present points."""
        return self.current.draw_batch(size, random)

    def residual(self, weights: Tensor) -> Tensor:
        """At the present points."""
        return self.current.residual(weights)

    def linearise(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """At the present points."""
        return self.current.linearise(weights)

    def linearise_by_products(self, weights: Tensor) -> tuple[Tensor, Jacobian]:
        """At the present points."""
        return self.current.linearise_by_products(weights)

    def loss_and_gradient(self, weights: Tensor, batch: Batch | None = None) -> tuple[Tensor, Tensor]:
        """At the present points."""
        return self.current.loss_and_gradient(weights, batch)
