"""An eigenproblem on an interval."""

import math
from collections.abc import Callable

import numpy as np

from fracreg.api import Array, RunError
from fracreg.numerics import legendre
from fracreg_collocation.modes.search import Discrete
from fracreg_collocation.modes.shift import with_eigenvalue
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.passes import Meshes, for_discretisation
from fracreg_collocation.space.roughness import Roughness
from fracreg_collocation.space.rows import Formulation
from fracreg_collocation.space.steady import Steady
from fracreg_collocation.strips import Zoom

_LEAST_ERROR = 1e-13
_NOISE, _UNFELT = 0.5, 1e-4
"""Of the tolerance: the error that the search may leave in a mode, and a share of its norm that does not matter."""
_WIDEST = 1e12
"""Widths. A mode that has not faded by then is given up."""


class OnLine(Discrete):
    """Its operator is applied by LU factors."""

    def __init__(self, meshes: Meshes, layout: Layout, zoom: Zoom) -> None:
        self.meshes, self.layout, self.zoom, self.problem = meshes, layout, zoom, meshes.problem
        self.steady = self._steady(1.0)
        discretisation = self.steady.discretisation
        names = self.steady.problem.unknowns
        shares = np.sqrt(np.minimum(layout.lengths / layout.width, 1))
        self.weights = np.concatenate(
            [discretisation.influence(name) * shares[discretisation.elements(name)] for name in names]
        )

    def _steady(self, value: float) -> Steady:
        restated = for_discretisation(with_eigenvalue(self.problem, value))
        return Steady(Formulation(restated, self.meshes.tolerance).on(self.layout))

    def operator(self, shift: float, step: float) -> Callable[[Array, float], Array]:
        """B is a difference of two Jacobians."""
        shifted, moved = self._steady(shift), self._steady(shift + step)
        for each in (moved, shifted):
            each.residual(np.zeros(len(self.weights)))
            solve = each.factorise()
        if solve is None:
            raise RunError("the discrete equations are singular. Check the conditions.")
        weighting = (shifted.jacobian - moved.jacobian) / step
        return lambda vector, _: solve(weighting @ vector)

    def taken_from(self, other: "OnLine", vector: Array) -> Array:
        """By interpolation."""
        new, old = self.steady.discretisation, other.steady.discretisation
        return np.concatenate(
            [new.transfer(name, old) @ other.steady.own(vector, name) for name in self.steady.problem.unknowns]
        )

    def _series(self, vectors: Array) -> list[Array]:
        return [np.array([self.steady.series(name, each) for each in vectors]) for name in self.problem.outputs]

    def samples(self, vectors: Array) -> tuple[Array, Array]:
        """At Gauss points."""
        values, weights = [], []
        for series in self._series(vectors):
            nodes, own = legendre.gauss(series.shape[-1])
            values.append((series @ legendre.vandermonde(nodes, len(nodes)).T).reshape(len(vectors), -1))
            weights.append(np.outer(self.layout.lengths / 2, own).ravel())
        return np.hstack(values), np.concatenate(weights)

    def _has_faded(self, series: list[Array], ends: list[int], tolerance: float) -> bool:
        """Whether the last elements hold no more than the search's own error, in values and in the norm."""
        heights = np.abs(series).sum(axis=-1).max(axis=0)
        masses = heights**2 * self.layout.lengths
        is_low = heights[:, ends].max() < _NOISE * tolerance
        return bool(is_low and (masses[:, ends].max(axis=1) < _UNFELT * tolerance * masses.sum(axis=1)).all())

    def finer(self, vectors: Array, tolerance: float) -> "OnLine | None":
        """By the last coefficients of all the modes."""
        series = self._series(vectors / np.abs(self.samples(vectors)[0]).max(axis=1, keepdims=True))
        allowed = [max(tolerance, _LEAST_ERROR)] * len(series)
        roughness = Roughness.of(self.layout, series, allowed, self.steady.discretisation.exempt)
        ends = [index for index in (0, -1) if math.isinf(self.layout.axis[1:][index])]
        if roughness.at_cut and self._has_faded(series, ends, tolerance):
            roughness = roughness._replace(at_cut=False)
        if roughness.at_cut and self.layout.reach > _WIDEST * self.layout.width:
            # A power-law tail carries the search's own error as far out as any mesh reaches.
            if max(np.abs(each[:, ends]).max() for each in series) < tolerance:
                return None
            raise RunError(
                "a mode does not decay as far out as the mesh reaches. Either there are fewer eigenvalues than that, "
                "so ask for fewer, or it is barely bound, so end the domain far out."
            )
        layout = roughness.finer(self.layout) if roughness else None
        if layout is None or len(self.weights) * len(layout) > self.meshes.most_states * len(self.layout):
            return None
        return OnLine(self.meshes, layout, self.zoom)

    def solution(self, vector: Array) -> CollocationSolution:
        """With the strips at its walls."""
        series = {name: self.steady.series(name, vector) for name in self.problem.outputs}
        return self.meshes.finish(
            CollocationSolution(self.problem, [self.layout.edges], series, {}, self.zoom), self.layout
        )
