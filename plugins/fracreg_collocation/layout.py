"""Choose and refine the mesh along the space axis."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fracreg.api import Array, Mesh, PiecewiseSolution, Problem, evaluate, graded, legendre, narrow_peaks


def _subdivide(edges: Array, rough: Array, singular: Array) -> Array:
    """Halve the rough elements, and grade those that touch a point where the solution may be singular."""
    left, right = edges[:-1][rough], edges[1:][rough]
    at_left, at_right = np.isin(left, singular), np.isin(right, singular)
    extra = [((left + right) / 2)[at_left == at_right]]
    for share in (1 / 3, 1 / 9):
        extra += [(left + share * (right - left))[at_left], (right - share * (right - left))[at_right]]
    new = np.concatenate(extra)
    gaps = np.abs(new[:, None] - edges).min(axis=1)
    return np.union1d(edges, new[gaps > 1e-12 * np.abs(new)])


@dataclass(frozen=True, eq=False)
class Layout:
    """The inner edges that adapt to the solution, and how closely the singular ends and tails are followed."""

    problem: Problem
    core: Array
    count: int
    """Collocation points on each element."""
    tolerance: float

    @classmethod
    def first(cls, problem: Problem, tolerance: float) -> Self:
        """A mesh that resolves the initial values."""
        assert problem.space is not None
        axis, breakpoints = problem.axes[problem.space], problem.breakpoints[problem.space]
        features = np.concatenate([problem.window[problem.space], breakpoints, narrow_peaks(problem.nodes, axis)])
        scan = axis.scan(2049)
        profiles = [np.nan_to_num(evaluate(value, {axis.name: scan})) for value in problem.initial.values()]
        bulk = [scan[np.abs(profile) > 0.1 * np.abs(profile).max()][[0, -1]] for profile in profiles if profile.any()]
        low, high = (bound(np.concatenate([features, *bulk])) for bound in (np.min, np.max))
        peaks = narrow_peaks(problem.nodes, axis) if problem.time is None else []
        core = np.unique([low, high, *breakpoints, *peaks, *([] if len(breakpoints) else [(low + high) / 2])])
        digits = -math.log10(tolerance)
        layout = cls(problem, core, int(np.clip(round(digits + (2 if problem.time is not None else 4)), 7, 15)), tolerance)
        if problem.laplacian_order() and len(breakpoints):
            layout = replace(layout, core=_subdivide(core, np.isin(core[1:], breakpoints) | np.isin(core[:-1], breakpoints), breakpoints))
        for value, profile in zip(problem.initial.values(), profiles, strict=True):
            for _ in range(14):
                mesh = Mesh(layout.edges, layout.count + 2)
                series = evaluate(value, {axis.name: mesh.nodes}).reshape(len(mesh), -1) @ legendre.analysis(mesh.count).T
                rough = np.abs(series[:, -2:]).mean(axis=1) > 3 * tolerance * np.abs(profile).max()
                if not rough.any() or len(mesh) > 60:
                    break
                layout = layout._split(rough)
        return layout

    @property
    def edges(self) -> Array:
        """All the edges."""
        assert self.problem.space is not None
        space, edges = self.problem.space, self.core
        _, start, stop = self.problem.axes[space]
        alpha = self.problem.laplacian_order()
        width, parts = np.ptp(self.problem.window[space]) / 2, [edges]
        for end, outward, near, inner in ((start, -1, edges[0], edges[1]), (stop, 1, edges[-1], edges[-2])):
            if math.isinf(end):
                parts.append(self._tail(near, outward, width, alpha or 2.0))
            elif alpha:
                parts.append(self._toward(end, inner, self.tolerance))
        if self.problem.has_memory(space):
            orders = [float(evaluate(t.operators[space].order, {self.problem.names[space]: start})) for t in self.problem.terms]
            for point in (start, *self.problem.breakpoints[space]):
                depth = self.tolerance ** (1 / np.clip(max(orders), 0.1, 1))
                parts.append(self._toward(point, edges[np.searchsorted(edges, point) + 1], depth))
        return np.unique(np.concatenate(parts))

    def _toward(self, point: float, other: float, share: float) -> Array:
        assert self.problem.space is not None
        smallest = max(share * np.ptp(self.problem.window[self.problem.space]), 1e-12 * abs(point))
        return graded(point, other, smallest / abs(other - point))

    def _tail(self, near: float, outward: int, width: float, alpha: float) -> Array:
        """Edges out to where the mass beyond, which falls as distance^-alpha, is within the tolerance."""
        centre = float(np.mean(self.problem.window[self.problem.space or 0]))
        reach, edges = width * min(self.tolerance ** (-1 / alpha), 1e30), [abs(near - centre)]
        while edges[-1] < reach or len(edges) < 2:
            distance = edges[-1] / width
            edges.append(edges[-1] * (2 if distance < 7 else 3 if distance < 50 else 6))
        return centre + outward * np.array(edges[1:])

    def _split(self, rough: Array) -> Self:
        space, edges = self.problem.space or 0, self.edges
        ends = [end for end in self.problem.axes[space][1:] if isinstance(end, float) and math.isfinite(end)]
        # Elements that shrink toward a singular end follow the tolerance instead.
        neighbour = np.diff(edges) < 1e-4 * np.ptp(self.problem.window[space])
        rough = rough & ~(neighbour & bool(self.problem.laplacian_order() or self.problem.has_memory(space)))
        if not rough.any():
            return self
        finer = _subdivide(edges, rough, np.append(ends, self.problem.breakpoints[space]))
        added = np.setdiff1d(finer, edges)
        touched = np.concatenate([edges[:-1][rough], edges[1:][rough], added, self.core])
        kept = (finer >= touched.min()) & (finer <= touched.max())
        inner = self.core[1] if ends else -math.inf, self.core[-2] if ends else math.inf
        between = (finer >= min(inner[0], touched[touched > edges[0]].min())) & (finer <= max(inner[1], touched[touched < edges[-1]].max()))
        return replace(self, core=np.union1d(touched, finer[kept & between]))

    def finer(self, solution: PiecewiseSolution, times: Array | None) -> Self:
        """The next layout: more points, deeper ends, longer tails, and new edges where the solution is rough."""
        space, rough = self.problem.space or 0, np.zeros(len(self.edges) - 1, dtype=bool)
        mesh = Mesh(self.edges, self.count + 2)
        for name in self.problem.outputs:
            points = [mesh.nodes if axis == space or times is None else times for axis in range(len(self.problem.axes))]
            values = np.moveaxis(solution.on_grid(name, points), space, -1).reshape(-1, len(mesh), mesh.count)
            degree = self.count + min(self.problem.order(name, space), 2)
            tails = np.abs(values @ legendre.analysis(mesh.count)[degree - 3 : degree].T).max(axis=0) @ [0.1, 0.3, 1]
            rough |= tails > max(10 * self.tolerance, 1e-14, 1e-4 * tails.max() / (np.abs(values).max() or 1)) * np.abs(values).max()
        return replace(self._split(rough), count=min(self.count + 2, 18), tolerance=max(self.tolerance / 5, 1e-15))
