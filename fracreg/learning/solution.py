"""A trained basis as a solution."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import LinearBasis, Network, NetworkBasis, Orders
from fracreg.language.program import Program
from fracreg.language.tree import ONE
from fracreg.learning.rules import Contraction, Targets
from fracreg.learning.stencil import Stencil, einsum
from fracreg.learning.trial import Trial
from fracreg.model.solution import Solution
from fracreg.numerics.mesh import Mesh


class TrainedSolution(Solution):
    """A trial solution with its weights. It is evaluated on the CPU, in float64."""

    def __init__(self, trial: Trial, weights: Array) -> None:
        super().__init__(trial.problem)
        self.trial, self.weights = trial, weights.astype(float)
        self.resolved = {"charts": [asdict(chart) for chart in trial.charts], **trial.basis.resolved(trial.intervals)}
        self._programs: dict[str, Program] = {}

    def state(self) -> dict[str, Array]:
        """The weights."""
        return {"weights": self.weights}

    @cached_property
    def _network(self) -> Network:
        assert isinstance(self.trial.basis, NetworkBasis)
        return self.trial.basis.network(self.trial.intervals)

    def _sample(self, unknown: str, order: Orders, coordinates: Sequence[Array]) -> Array:
        """A derivative of the bare basis, at coordinates that broadcast."""
        trial, basis = self.trial, self.trial.basis
        weights = self.weights[trial.columns(unknown)].reshape(trial.shape)
        if isinstance(basis, LinearBasis):
            if order == (0,):
                return basis.combine(trial.intervals[0], coordinates[0], weights)
            tables = zip(trial.intervals, coordinates, order, strict=True)
            first, *rest = (basis.functions(each, x.ravel(), k).reshape(*x.shape, -1) for each, x, k in tables)
            return np.asarray(np.einsum("...i,...i->...", first @ weights, rest[0]) if rest else first @ weights)
        import torch

        points = np.stack(np.broadcast_arrays(*coordinates), -1)
        flat = torch.from_numpy(points.reshape(-1, len(order)))
        values = [self._network.derivatives(torch.from_numpy(weights), part, [order])[0] for part in flat.split(16_384)]
        return torch.cat(values).detach().numpy().reshape(points.shape[:-1])

    def _combine(self, unknown: str, coordinates: Sequence[Array]) -> Array:
        trial, names = self.trial, self.problem.names
        if unknown not in self._programs:
            factor = ONE
            for axis in range(len(names)):
                factor *= trial.factor(unknown, axis)
            self._programs[unknown] = Program([trial.lift(unknown), factor, *(chart.forward for chart in trial.charts)])
        program = self._programs[unknown]
        with np.errstate(all="ignore"):
            lift, scale, *images = program(program.bind(dict(zip(names, coordinates, strict=True))))
        return np.asarray(lift + scale * self._sample(unknown, (0,) * len(names), images))

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """The trial solution at the points."""
        if not self.trial.projected:
            return self._combine(unknown, points)
        stencil = Stencil(self.trial, [self.problem.term(unknown).expr], Targets(points, False))
        terms = []
        for term, rules in zip(stencil.terms, stencil.rules, strict=True):
            contraction = Contraction(rules, False)
            where = contraction.coordinates()
            terms.append(
                contraction.apply({k: self._sample(term.unknown, k, where) for k in contraction.orders}, einsum)
            )
        program = Program(stencil.expressions, stencil.terms)
        return np.asarray(program(program.bind(stencil.values), terms)[0])

    def quadrature(self, axis: int) -> Mesh:
        """The mesh that its operators use."""
        return self.trial.meshes[axis] if self.problem.axes[axis].bounded else super().quadrature(axis)

    def on_grid(self, unknown: str, points: Sequence[Array]) -> Array:
        """On a tensor grid, each axis's functions are evaluated once."""
        if len(points) == 1 or self.trial.projected or not all(self._inside(*pair).all() for pair in enumerate(points)):
            return super().on_grid(unknown, points)
        return self._combine(unknown, np.ix_(*points))
