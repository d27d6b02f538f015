"""Train a basis and the parameters together, as physics-informed networks do.

Method: the parameters join the weights as variables of one objective, mapped so that they cannot leave their bounds.
Cost: each step builds the operators once more for each parameter.
Source: Raissi, Perdikaris and Karniadakis, J. Comput. Phys. 378, 2019.
"""

import copy
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fracreg.arrays import Array
from fracreg.components.contracts import Context, Equation
from fracreg.components.trainers import Batch, Trained
from fracreg.errors import RunError, StudyError
from fracreg.inference.parameters import Parameter
from fracreg.inference.starts import starting_point
from fracreg.learning.adaptive import Movable
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.minimising import minimise
from fracreg.learning.objective import PhysicsObjective
from fracreg.learning.rules import Placement
from fracreg.learning.settings import Training
from fracreg.learning.train import conclude, initial_weights
from fracreg.model.measurements import Measurements
from fracreg.model.solution import Solution

_DRIFT = 3e-3
"""How far a gradient trainer's parameters may move before the operators are built again."""
_MARGIN = 1e-7
"""The share of their range by which values stay off the bounds, where a problem may change its form."""
_OFF_BOUND, _LEAST_DISTANCE = 0.999, 1e-3
"""A start on a bound is moved in this far, since the map is flat there and training could not leave it."""
_FASTEST_TURN = 2
_STEPS = {"float64": 1e-7, "float32": 1e-3}
"""Of the differences by the variables: about the root of the rounding."""
_LARGEST_VARIABLE = 1e100


class JointObjective(Movable):
    """The weights, followed by one unbounded variable for each parameter.

    An order changes the operators' matrices, so derivatives by the parameters are differences between objectives.
    """

    is_linear = False

    def __init__(
        self,
        equation: Equation,
        training: Training,
        fit: Mapping[str, Parameter],
        measurements: Measurements | None,
        context: Context,
    ) -> None:
        self.equation, self.training, self.fit = equation, training, fit
        self.measurements, self.context = measurements, context
        self.count = len(fit)
        self.first: Ansatz | None = None
        self.placement: Placement | None = None
        """Adaptive points, once they have moved."""
        self.at = lru_cache(maxsize=self.count + 3)(self._build)
        self.start = starting_point(fit, context.seed, lambda values: self.at(tuple(values.tolist())))
        objective = self.at(tuple(self.start.tolist()))[1]
        self.point_count, self.linear_basis = objective.point_count, objective.linear_basis
        if objective.weight_shapes:
            self.weight_shapes = [*objective.weight_shapes, (self.count,)]
        self._draw = objective.draw_batch
        self._anchor: Array | None = None

    def _build(self, values: tuple[float, ...]) -> tuple[Ansatz, PhysicsObjective]:
        problem = self.equation.with_parameters(dict(zip(self.fit, values, strict=True))).problem()
        points = self.training.points
        ansatz = Ansatz.choose(problem, self.training.basis, points.ranges, self.first, points.adapt)
        objective = PhysicsObjective(ansatz, self.training, self.measurements, self.context, self.placement)
        self.first = self.first or ansatz
        return ansatz, objective

    def values(self, variables: Array) -> tuple[float, ...]:
        """The parameters: each variable is 0 at its start, and turns back smoothly at a bound."""
        found = []
        for variable, start, each in zip(variables.tolist(), self.start.tolist(), self.fit.values(), strict=True):
            low, high = each.inside(each.low, _MARGIN), each.inside(each.high, _MARGIN)
            unit = abs(start) or 1
            if math.isfinite(half := (high - low) / 2):
                angle = math.asin(min(max((start - low) / half - 1, -_OFF_BOUND), _OFF_BOUND))
                found.append(low + half * (1 + math.sin(angle + variable * min(unit / half, _FASTEST_TURN))))
            elif math.isfinite(bound := low if math.isfinite(low) else high):
                root = math.sqrt(max(abs(start - bound) / unit, _LEAST_DISTANCE)) + variable / 2
                found.append(bound + (unit if bound == low else -unit) * root * root)
            else:
                found.append(start + unit * variable)
        return tuple(found)

    def split(self, weights: Tensor) -> tuple[Tensor, Array]:
        """The basis's weights, and the parameters' variables."""
        variables = np.nan_to_num(weights[-self.count :].double().cpu().numpy())
        return weights[: -self.count], variables.clip(-_LARGEST_VARIABLE, _LARGEST_VARIABLE)

    def _neighbours(self, variables: Array) -> list[tuple[float, PhysicsObjective]]:
        step = _STEPS[self.context.dtype]
        found = []
        for shift in step * np.eye(self.count):
            try:
                found.append((step, self.at(self.values(variables + shift))[1]))
            except StudyError:
                found.append((-step, self.at(self.values(variables - shift))[1]))
        return found

    def moved(self, placement: Placement) -> Self:
        """A copy that builds its objectives at other points."""
        other = copy.copy(self)
        other.placement, other._anchor = placement, None
        other.at = lru_cache(maxsize=self.count + 3)(other._build)
        other._draw = other.at(tuple(self.start.tolist()))[1].draw_batch
        return other

    def squares(self, weights: Tensor) -> tuple[Array, float]:
        """The loss is infinite where the parameters give no valid problem."""
        own, variables = self.split(weights)
        try:
            return self.at(self.values(variables))[1].squares(own)
        except StudyError:
            return np.zeros(0), math.inf

    def draw_batch(self, size: int, random: np.random.Generator) -> Batch:
        """The training points are the same for all values of the parameters."""
        return self._draw(size, random)

    def residual(self, weights: Tensor) -> Tensor:
        """Infinite where the parameters give no valid problem."""
        own, variables = self.split(weights)
        try:
            return self.at(self.values(variables))[1].residual(own)
        except StudyError:
            return torch.full_like(self.at(tuple(self.start.tolist()))[1].residual(own), torch.inf)

    def linearise(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """With a column for each parameter."""
        own, variables = self.split(weights)
        residual, jacobian = self.at(self.values(variables))[1].linearise(own)
        columns = [(other.residual(own) - residual)[:, None] / step for step, other in self._neighbours(variables)]
        return residual, torch.cat([jacobian, *columns], 1)

    def loss_and_gradient(self, weights: Tensor, batch: Batch | None = None) -> tuple[Tensor, Tensor]:
        """Near its anchor, the residual is taken to be linear in the parameters."""
        own, variables = self.split(weights[0])
        try:
            if self._anchor is None or np.abs(variables - self._anchor).max() > _DRIFT:
                self._near, self._anchor = (self.at(self.values(variables))[1], self._neighbours(variables)), variables
        except StudyError:
            return weights.new_full((1,), torch.inf), torch.zeros_like(weights)
        centre, others = self._near
        residual = centre.residual(own)
        slopes = torch.stack([(other.residual(own) - residual) / step for step, other in others])
        shift = own.new_tensor(variables - self._anchor)
        residual = residual + shift @ slopes
        gradient = centre.loss_and_gradient(own[None], batch)[1][0]
        moved = gradient + sum(
            (other.loss_and_gradient(own[None], batch)[1][0] - gradient) * (share / step)
            for share, (step, other) in zip(shift, others, strict=True)
        )
        return (residual @ residual)[None], torch.cat([moved, 2 * slopes @ residual])[None]


def train_jointly(objective: JointObjective) -> Solution:
    """The trained solution, with the learnt values in its `parameters`."""
    training, context = objective.training, objective.context
    ansatz, fixed = objective.at(tuple(objective.start.tolist()))
    generator = torch.Generator().manual_seed(context.seed)
    (weights,) = initial_weights(ansatz, [generator], context)
    if objective.linear_basis:  # Undamped steps from random weights would throw the parameters far off.
        weights = minimise(training, ansatz, fixed, weights[None], [generator], context)[0].weights
    weights = torch.cat([weights, weights.new_zeros(objective.count)])
    trained = minimise(training, ansatz, objective, weights[None], [generator], context, warm=True)[0]
    values = objective.values(objective.split(trained.weights)[1])
    solution = conclude(*objective.at(values), Trained(trained.weights[: -objective.count], trained.losses))
    if isinstance(solution, RunError):
        raise solution
    solution.parameters = dict(zip(objective.fit, values, strict=True))
    return solution
