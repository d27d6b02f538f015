"""The loss as a sum of squares: equations at the training points, loose conditions, data, and the weights' penalty.

Method: each residual is pointwise in the terms, so its gradient is the symbolic slopes times the terms' own gradients.
Autograd runs only inside a network.
Cost: for a linear basis, one matrix product for the terms and one for the gradient.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from fracreg.arrays import Array
from fracreg.components.bases import LinearBasis, NetworkBasis
from fracreg.components.contracts import Context
from fracreg.components.trainers import Batch, Objective
from fracreg.errors import RunError
from fracreg.language.program import evaluate
from fracreg.language.tree import ONE, ZERO, Expr, symbol
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.network_terms import NetworkTerms
from fracreg.learning.points import tail_weights
from fracreg.learning.region_points import training_points, wall_points
from fracreg.learning.rules import Targets
from fracreg.learning.settings import Training
from fracreg.learning.stencil import Stencil
from fracreg.learning.terms import Convert, Terms, linear_terms
from fracreg.model.measurements import Measurements
from fracreg.model.residuals import Residuals
from fracreg.model.walls import Wall

_SUBGRID = 100
"""A batch of so many points in two variables is a subgrid."""
_POINTS_PER_LINE = 4
"""A subgrid has at least so many times as many points in space as in time."""
_MEASURED = "measured value"


class _Group:
    """Residuals at one set of targets. Each one's square is weighted by `shares`."""

    def __init__(
        self, stencil: Stencil, shares: Sequence[Array], convert: Convert, data: Mapping[str, Array] = {}
    ) -> None:
        self.targets, basis = stencil.targets, stencil.ansatz.basis
        self.program = Residuals(stencil.expressions, stencil.terms, torch=True)
        with np.errstate(all="ignore"):
            self.bound = self.program.bind({**stencil.values, **data}, convert)
        self.shares = [convert(np.broadcast_to(share, self.targets.count)) for share in shares]
        self.unit = [slope is ONE for slope in self.program.slopes]
        self.keeps_steep = True
        self.terms: Terms
        if basis.linear:
            self.terms = linear_terms(cast(LinearBasis, basis), stencil, convert)
        else:
            self.terms = NetworkTerms.of(cast(NetworkBasis, basis).network(stencil.ansatz.inputs), stencil, convert)

    def take(self, batch: Batch) -> Self:
        """The group at some of its targets, weighted to have the same mean."""
        part, device = copy.copy(self), self.shares[0].device
        flat = batch.indices[0]
        if self.targets.tensor:
            indices = np.ix_(*batch.indices) if batch.tensor else batch.indices
            flat = np.ravel_multi_index(indices, [len(each) for each in self.targets.points]).ravel()
        index = torch.as_tensor(flat, device=device)
        part.terms = self.terms.take([torch.as_tensor(each, device=device) for each in batch.indices], batch.tensor)
        part.bound = [value[index] if value is not None and value.ndim else value for value in self.bound]
        part.shares = [share[index] * (self.targets.count / len(index)) for share in self.shares]
        return part

    def _outputs(self, values: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        residuals, slopes, _ = self.program.split(self.program(self.bound, values))
        for index in self.program.steep:
            slopes[index] = (
                slopes[index].nan_to_num(0.0, 0.0, 0.0) if self.keeps_steep else torch.zeros_like(slopes[index])
            )
        return residuals, slopes

    def linearise(self, weights: Tensor, jacobian: Tensor | None) -> Tensor:
        """The scaled residuals. Their Jacobian is added to `jacobian`, if that is given."""
        residuals, slopes = self._outputs([value[0] for value in self.terms.values(weights[None])[0]])
        scales = [share.sqrt() for share in self.shares]
        if jacobian is not None:
            rows: list[dict[int, Tensor]] = [{} for _ in residuals]
            for (row, term), slope in zip(self.program.entries, slopes, strict=True):
                rows[row][term] = slope * scales[row]
            self.terms.jacobians(weights, rows, jacobian.unflatten(0, (len(rows), -1)))
        return torch.cat([residual * scale for residual, scale in zip(residuals, scales, strict=True)])

    def loss_and_half_gradient(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        values, pullback = self.terms.values(weights, gradient=True)
        residuals, slopes = self._outputs(values)
        weighted = [residual * share for residual, share in zip(residuals, self.shares, strict=True)]
        cotangents: list[Any] = [None] * len(values)
        for (row, term), slope, unit in zip(self.program.entries, slopes, self.unit, strict=True):
            part = weighted[row] if unit else weighted[row] * slope
            cotangents[term] = part if cotangents[term] is None else cotangents[term] + part
        first, *rest = ((each * residual).sum(1) for each, residual in zip(weighted, residuals, strict=True))
        return sum(rest, first), pullback(cotangents)

    @property
    def rows(self) -> int:
        return self.targets.count * len(self.shares)


def converter(context: Context) -> Convert:
    """The function that puts an array on the run's device, in its precision."""
    dtype = getattr(torch, context.dtype)
    return lambda values: torch.tensor(values, dtype=None if values.dtype == bool else dtype, device=context.device)


class PhysicsObjective(Objective):
    """The objective of one problem with fixed parameters."""

    def __init__(self, ansatz: Ansatz, training: Training, measurements: Measurements | None, context: Context) -> None:
        problem, loss = ansatz.problem, training.loss
        self.ansatz, self.training, self._convert = ansatz, training, converter(context)
        axes = training_points(ansatz, training.points)
        self._points, self._shares = [points for points, _ in axes], [shares for _, shares in axes]
        self.point_count, self.l2 = math.prod(map(len, self._points)), loss.l2
        self.linear_basis = ansatz.basis.linear
        self.is_linear = self.linear_basis and (problem.analysis.is_linear or not loss.physics)

        self.groups: list[_Group] = []
        self._add_equations()
        self._batched = bool(self.groups)
        """Whether the first group lies on the training points, so that batches can be drawn from it."""
        self._add_conditions()
        if measurements and loss.data:
            self._add_measurements(measurements)

    def _add(
        self,
        expressions: Sequence[Expr],
        targets: Targets,
        shares: Sequence[Array],
        bare: bool = False,
        data: Mapping[str, Array] = {},
    ) -> None:
        stencil = Stencil(self.ansatz, expressions, targets, self.training.operators.fractional_laplacian, bare)
        self.groups.append(_Group(stencil, shares, self._convert, data))

    def _add_equations(self) -> None:
        """The equations, and any formulas of `[data]`, at the training points."""
        problem, loss, targets = self.ansatz.problem, self.training.loss, Targets(self._points, True)
        even = math.prod(np.ix_(*self._shares), start=np.ones(1)).ravel() / targets.count
        weighted = loss.physics * self._weighted(self.ansatz, self.training, targets, even)
        rows = [(residual, weighted) for residual in problem.residuals]
        for name, text in self.training.targets.items():
            rows.append((problem.term(name).expr - problem.scope.formula(f"data.{name}", text), loss.data * even))
        if rows := [(residual, share) for residual, share in rows if share.any()]:
            self._add([residual for residual, _ in rows], targets, [share for _, share in rows])

    def _add_conditions(self) -> None:
        loss = self.training.loss
        if strength := loss.physics if loss.conditions is None else loss.conditions:
            for condition in self.ansatz.constraints.loose:
                self._add_condition(condition.residual, condition.axis, strength, bare=False)
            for each in self.ansatz.constraints.loose_walls:
                self._add_on_wall(each.residual, each.wall, strength)
            for direction, residual in self.ansatz.constraints.seams():
                self._add_on_wall(residual, Wall(direction, 0), strength)
        if self.linear_basis:
            # Projecting a condition out leaves one direction of the basis idle. Asking B(v) = 0 fixes it at no cost.
            for condition, _ in self.ansatz.projected:
                left_side = sum((factor * term.expr for term, factor in condition.factors.items()), ZERO)
                self._add_condition(left_side, condition.axis, 1.0, bare=True)

    def _add_condition(self, residual: Expr, fixed: int, strength: float, bare: bool) -> None:
        group = next(index for index, axes in enumerate(self.ansatz.groups) if fixed in axes)
        self._add_with(residual, group, self._points[group][:1], np.full(1, strength), bare)

    def _add_on_wall(self, residual: Expr, wall: Wall, strength: float) -> None:
        points, shares = wall_points(self.ansatz, self.training.points, wall)
        self._add_with(residual, 0, points, strength * shares, bare=False)

    def _add_with(self, residual: Expr, group: int, points: Array, shares: Array, bare: bool) -> None:
        """At the training points, but with other points and shares for one group of axes."""
        every, weights = list(self._points), list(self._shares)
        every[group], weights[group] = points, shares
        share = math.prod(np.ix_(*weights), start=np.ones(1)).ravel()
        self._add([residual], Targets(every, True), [share / len(share)], bare)

    def _add_measurements(self, measurements: Measurements) -> None:
        for name, series in measurements.items():
            precision = np.ones(len(series.values)) if series.uncertainties is None else series.uncertainties**-2.0
            misfit = self.ansatz.problem.term(name).expr - symbol(_MEASURED)
            shares = self.training.loss.data * precision / precision.sum()
            self._add([misfit], self.ansatz.scattered(series.points), [shares], data={_MEASURED: series.values})

    @staticmethod
    def _weighted(ansatz: Ansatz, training: Training, targets: Targets, even: Array) -> Array:
        formula = ansatz.problem.scope.formula("loss.weight", training.loss.weight)
        weight = evaluate(formula, ansatz.where(targets)) * even
        if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
            raise RunError("loss.weight is negative or infinite at a training point. Change it, or move points.start.")
        return np.asarray(weight / weight.sum() * tail_weights(ansatz, ansatz.where(targets)))

    def without_steep_slopes(self) -> Self | None:
        """A copy whose groups leave them out, if there are any."""
        if not any(group.program.steep for group in self.groups):
            return None
        other = copy.copy(self)
        other.groups = [copy.copy(group) for group in self.groups]
        for group in other.groups:
            group.keeps_steep = False
        return other

    def draw_batch(self, size: int, random: np.random.Generator) -> Batch:
        """One point from each stretch of the grid, which gives a far steadier gradient than as many drawn freely.

        A large batch in two variables is a subgrid, so that a nonlocal operator needs only a few lines of samples.
        """

        def spread(count: int, total: int) -> Array:
            strata = np.arange(min(count, total) + 1) * total // min(count, total)
            return random.integers(strata[:-1], strata[1:])

        targets = self.groups[0].targets
        shape = [len(each) for each in targets.points]
        if not targets.tensor:
            return Batch([spread(size, targets.count)] * len(shape), False)
        if len(shape) == 1 or size < _SUBGRID:
            return Batch(np.unravel_index(spread(size, targets.count), shape), False)
        lines = max(round(math.sqrt(size / _POINTS_PER_LINE)), size // shape[0])
        return Batch([spread(size // lines, shape[0]), spread(lines, shape[1])], True)

    def _stack(self, weights: Tensor, jacobian: Tensor | None) -> Tensor:
        parts, first = [], 0
        for group in self.groups:
            parts.append(group.linearise(weights, None if jacobian is None else jacobian[first : first + group.rows]))
            first += group.rows
        if self.l2:
            parts.append(math.sqrt(self.l2) * weights)
            if jacobian is not None:
                jacobian[first:].diagonal().fill_(math.sqrt(self.l2))
        return torch.cat(parts)

    def residual(self, weights: Tensor) -> Tensor:
        """The vector whose sum of squares is the loss."""
        return self._stack(weights, None)

    def linearise(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The residual and its Jacobian."""
        rows = sum(group.rows for group in self.groups) + (len(weights) if self.l2 else 0)
        jacobian = weights.new_zeros(rows, len(weights))
        return self._stack(weights, jacobian), jacobian

    def loss_and_gradient(self, weights: Tensor, batch: Batch | None = None) -> tuple[Tensor, Tensor]:
        """Both, for each row of a stack of weights."""
        if not self.linear_basis and len(weights) > 1:
            losses, gradients = zip(*(self.loss_and_gradient(row[None], batch) for row in weights), strict=True)
            return torch.cat(losses), torch.cat(gradients)
        first, *others = self.groups
        if batch is not None and self._batched:
            first = first.take(batch)
        loss, half = first.loss_and_half_gradient(weights)
        for group in others:
            more, gradient = group.loss_and_half_gradient(weights)
            loss, half = loss + more, half + gradient
        if self.l2:
            loss, half = loss.add((weights * weights).sum(1), alpha=self.l2), half.add(weights, alpha=self.l2)
        return loss, half + half
