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
    passes: int = 0

    @classmethod
    def first(cls, problem: Problem, tolerance: float) -> Self:
        """A mesh that resolves the initial values."""
        space = problem.space or 0
        axis, breakpoints = problem.axes[space], problem.breakpoints[space]
        peaks, (low, high) = narrow_peaks(problem.nodes, axis), problem.bulk(0.1)
        ends = np.concatenate([[low, high], breakpoints, peaks])
        inner = breakpoints if len(breakpoints) else [(ends.min() + ends.max()) / 2]
        core = np.unique([ends.min(), ends.max(), *inner, *peaks])
        if problem.laplacian_order():
            core = _subdivide(core, np.isin(core[1:], breakpoints) | np.isin(core[:-1], breakpoints), breakpoints)
        count = round(-math.log10(tolerance)) + (4 if problem.time is None else 2)
        layout = cls(problem, core, min(max(count, 7), 15), tolerance)
        for value in problem.initial.values():
            for _ in range(14):
                mesh = Mesh(layout.edges, layout.count + 2)
                values = np.nan_to_num(evaluate(value, {axis.name: mesh.nodes}).reshape(len(mesh), -1))
                tails = np.abs(values @ legendre.analysis(mesh.count)[-2:].T).mean(axis=1)
                if not (rough := tails > 3 * tolerance * np.abs(values).max()).any() or len(mesh) > 60:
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
            orders = [
                float(evaluate(t.operators[space].order, {self.problem.names[space]: start}))
                for t in self.problem.terms
            ]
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
        # Each pass reaches at least one element further, so that a solution which depends on the cut shows it.
        reach = (
            width
            * min((self.tolerance * 5**self.passes) ** (-1 / alpha), 1e30)
            * max(6, 5 ** (1 / max(alpha, 0.5))) ** self.passes
        )
        edges = [abs(near - centre)]
        while edges[-1] < reach or len(edges) < 2:
            distance = edges[-1] / width
            edges.append(edges[-1] * (2 if distance < 7 else 3 if distance < 50 else 6))
        return np.asarray(centre + outward * np.array(edges[1:]))

    def _split(self, rough: Array) -> Self:
        """Refine some elements. The core takes in every edge between its own and theirs."""
        problem, space, edges = self.problem, self.problem.space or 0, self.edges
        _, start, stop = problem.axes[space]
        if problem.laplacian_order() or problem.has_memory(space):  # Slivers at a singular point follow the tolerance.
            rough = rough & (np.diff(edges) > 1e-4 * np.ptp(problem.window[space]))
        finer = _subdivide(edges, rough, np.append([start, stop], problem.breakpoints[space]))
        held = np.concatenate([edges[:-1][rough], edges[1:][rough], self.core])
        inner = held[(held > start) & (held < stop)]
        return replace(
            self,
            core=np.union1d(
                held, np.union1d(np.setdiff1d(finer, edges), edges[(edges > inner.min()) & (edges < inner.max())])
            ),
        )

    def finer(self, solution: PiecewiseSolution, times: Array | None) -> Self:
        """The next layout: more points, deeper ends, longer tails, and new edges where the solution is rough."""
        space, mesh = self.problem.space or 0, Mesh(self.edges, self.count + 2)
        points = [mesh.nodes if axis == space or times is None else times for axis in range(len(self.problem.axes))]
        tails = np.zeros(len(mesh))
        for name in self.problem.outputs:
            values = np.moveaxis(solution.on_grid(name, points), space, -1).reshape(-1, len(mesh), mesh.count)
            top = self.count + min(self.problem.order(name, space), 2)
            last = np.abs(values @ legendre.analysis(mesh.count)[top - 3 : top].T).max(axis=0)
            tails = np.maximum(tails, last @ [0.1, 0.3, 1] / (np.abs(values).max() or 1))
        split = self._split(tails > max(10 * self.tolerance, 1e-14, 1e-4 * tails.max()))
        return replace(
            split, count=min(self.count + 2, 18), tolerance=max(self.tolerance / 5, 1e-15), passes=self.passes + 1
        )
