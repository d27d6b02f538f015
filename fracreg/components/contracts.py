"""What an equation, a reference solver and a trainer must do. Bases are in `bases`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from fracreg.arrays import Array
from fracreg.components.options import Formula, Options
from fracreg.model.piecewise import PiecewiseSolution
from fracreg.model.problem import Problem
from fracreg.model.solution import Solution

if TYPE_CHECKING:
    from torch import Generator, Tensor


class Component(Options):
    """A plugin's options. Keep heavy imports inside methods, so that checking a study stays quick."""

    name: ClassVar[str]
    layout_version: ClassVar[int] = 1
    """Raise it when saved weights or states change their meaning."""


def _ignore(step: int, loss: float) -> None:
    pass


@dataclass(frozen=True)
class Context:
    """What a run tells its method."""

    tolerance: float = 1e-8
    seed: int = 0
    device: str = "cpu"
    dtype: str = "float64"
    progress: Callable[[int, float], None] = _ignore
    """Call it with the step and the loss, as often as is convenient, for the live dashboard."""
    verify: bool = True
    """False while a fit explores: the error estimate may be skipped."""
    like: Solution | None = None
    """The solution of a nearly equal problem, whose mesh may be reused."""


class Equation(Component):
    """States the mathematics."""

    parameters: dict[str, Formula] = Field({}, description="Named numbers or formulas, for use in the other keys.")

    @abstractmethod
    def problem(self) -> Problem:
        """Build the problem, or raise StudyError."""

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        """A copy with new values for some of its keys or parameters, as a fit needs."""
        keys = {name: value for name, value in values.items() if name in type(self).fittable()}
        keys = {name: value for name, value in keys.items() if name not in self.parameters}
        named = {name: value for name, value in values.items() if name not in keys}
        return self.model_copy(update={**keys, "parameters": self.parameters | named})

    @classmethod
    def fittable(cls) -> list[str]:
        """The keys that take a number."""
        kinds = (float, float | str)
        return [name for name, field in cls.model_fields.items() if field.annotation in kinds]


class Solver(Component):
    """Solves a problem without training a basis."""

    adaptive: ClassVar[bool] = False
    """Whether it works to the tolerance, and sets the solution's error estimates."""
    trains: ClassVar[bool] = False
    """Whether it runs on torch, on the run's device."""

    def check(self, problem: Problem) -> None:
        """Raise StudyError if it cannot solve the problem, saying why."""

    @abstractmethod
    def solve(self, problem: Problem, context: Context) -> Solution:
        """Solve, or raise RunError."""

    def restore(self, problem: Problem, state: Mapping[str, Array]) -> Solution:
        """Rebuild a solution from its `state()`."""
        return PiecewiseSolution.restore(problem, state)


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

    scale_free: ClassVar[bool] = False
    """Whether it copes with badly scaled weights by itself, as Newton's method does."""

    def check(self, rows: int, weights: int) -> None:
        """Raise StudyError if an objective of about this size is beyond it."""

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
