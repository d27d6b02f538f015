"""The formulas that a grid must follow before anything is solved on it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fracreg.api import Array, Axis, Expr, Problem, evaluate
from fracreg.language.landmarks import Feature
from fracreg.language.peaks import peaks_of
from fracreg.language.sharpness import is_sharp
from fracreg.language.tree import walk
from fracreg.language.vocabulary import is_periodic, switch_of
from fracreg.model.crossings import every_peak
from fracreg.numerics.grids.grid import Grid
from fracreg.numerics.grids.polar import Polar

_COEFFICIENT_SHARE = 0.03
"""Times the root of the tolerance, for a coefficient or a source. The solution's series then show the rest."""
_MOMENTS = np.array([0.003 / math.e, 1 / math.e, 1.0])
"""The shares of time at which formulas are read, besides those of their features. No period divides the first two."""
_SCAN = np.arange(1, 514) / math.pi % 1
"""The shares at which each formula in time alone is searched for its largest size."""
_MOST_MOMENTS = 12
_PROBES, _PROBE_MARGIN = 6, 10.0
"""So many directions test a polar grid between its own. They may show this multiple of the error that is allowed."""
_SEEN = 0.01
"""A feature that an interpolant has to within this share of its size shows in the series, which do the rest."""
FAINT = 1e-10
"""Data down to this share of their peak must lie inside the grid."""
_PEAK_SEEN = 0.9
"""A peak is wider, so any trace of it will do."""


def _parts(roots: Sequence[Expr]) -> list[Expr]:
    """The largest formulas with no unknowns."""
    nodes = [node for node in walk(*roots) if node.has_terms]
    return [arg for node in nodes for arg in node.args if not (arg.has_terms or arg.has_flux)]


def _is_on_seams(problem: Problem, peak: Feature) -> bool:
    """Whether each of its coordinates in space is the end of a periodic axis, where every grid has a node.

    Such a function need not be followed on its own, and may not be periodic, as the cosh in 1/cosh(x)^2 is not.
    """
    region = problem.domain.space
    return all(
        wraps and peak.point[axis.name] in axis.finite_ends
        for axis, wraps in zip(region.axes, region.periodic, strict=True)
        if axis.name in peak.point
    )


def _trains(problem: Problem, features: Sequence[Feature]) -> list[Feature]:
    """All the peaks of each function of one coordinate that has shown any, where the data lie."""
    found = []
    for node in dict.fromkeys(node for node, _ in features if is_sharp(node) and not is_periodic(node)):
        for axis, extent in zip(problem.domain.space.axes, problem.analysis.extents(FAINT), strict=True):
            if node.names == {axis.name} and len(tops := every_peak(node, Axis(axis.name, *extent))) > 1:
                found += [Feature(node, {axis.name: top}) for top in tops.tolist()]
    return found


class Data:
    """A problem's initial values, coefficients and sources, and any narrow function among them on its own."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.problem, self.tolerance, analysis = problem, tolerance, problem.analysis
        self.names = [axis.name for axis in problem.domain.space.axes]
        fluxes = [node.args[0] for node in analysis.fluxes]
        on_walls = [each.residual for each in analysis.wall_conditions]
        inside, parts = _parts([*problem.conservative, *fluxes]), _parts(on_walls)
        peaks = peaks_of([*inside, *parts, *problem.initial.values()], problem.axes)
        self.peak_times = [point[name] for _, point in peaks for name in point.keys() - set(self.names)]
        self.peak_times += self._times_of_largest([*problem.conservative, *on_walls])
        self.features = [each for each in analysis.features if each.point.keys() & set(self.names)]
        self.features += _trains(problem, self.features)
        self.peaks = [each for each in peaks if not _is_on_seams(problem, each)]
        self.switches = set(map(switch_of, analysis.nodes))
        self.narrow = {each.node for each in (*self.features, *self.peaks) if each.node.function}
        is_ball = problem.domain.space.ball
        self.on_sphere = set(walk(*parts)) - set(walk(*inside, *problem.initial.values())) if is_ball else set()
        """The formulas that hold only on the wall of a ball. They are read there, along each radius."""
        self.features = [each for each in self.features if each.node not in self.on_sphere]
        self.peaks = [each for each in self.peaks if each.node not in self.on_sphere]
        loose = max(_COEFFICIENT_SHARE * math.sqrt(tolerance), tolerance)
        narrow = [node for node in walk(*inside, *parts, *problem.initial.values()) if node in self.narrow]
        shares = dict.fromkeys([*inside, *parts, *narrow, *(node for node, _ in self.features if node.function)], loose)
        shares |= dict.fromkeys(problem.initial.values(), tolerance)
        self.shares = {formula: share for formula, share in shares.items() if formula.names & set(self.names)}
        """Of its size, by which each may err."""
        self.moments = self._moments()

    def _times_of_largest(self, roots: Sequence[Expr]) -> list[float]:
        """Of each formula in time alone that is a part of one in space. At other times it might hide that."""
        if self.problem.time is None:
            return []
        name, start, stop = self.problem.axes[self.problem.time]
        holders = [node for node in walk(*roots) if node.has_terms or node.names - {name}]
        alone = {arg for node in holders for arg in node.args if arg.args and arg.names == {name} and not arg.has_terms}
        times = start + (stop - start) * _SCAN
        return [times[np.nan_to_num(np.abs(evaluate(each, {name: times}))).argmax()] for each in alone]

    def _moments(self) -> Array:
        if (time := self.problem.time) is None:
            return np.zeros(1)
        (_, start, stop), analysis = self.problem.axes[time], self.problem.analysis
        cuts = np.concatenate([[start], analysis.breakpoints[time], [stop]])
        special = np.append((cuts[1:] + cuts[:-1])[1:] / 2, analysis.landmarks[time])
        some = [each[:: len(each) // _MOST_MOMENTS + 1] for each in (special, np.unique(self.peak_times))]
        return np.concatenate([start + (stop - start) * _MOMENTS, *some])

    def places(self, otherwise: Sequence[float]) -> Array:
        """A row for each feature and then each peak, with some coordinates for those that it does not mention."""
        rows = [
            [point.get(name, usual) for name, usual in zip(self.names, otherwise, strict=True)]
            for _, point in (*self.features, *self.peaks)
        ]
        return np.reshape(rows, (-1, len(self.names)))

    def at_moments(self, where: Mapping[str, Array]) -> dict[str, Array]:
        """Some coordinates in space, with the moments on a further first axis."""
        if self.problem.time is None:
            return dict(where)
        depth = max(np.ndim(each) for each in where.values())
        return {**where, self.problem.names[self.problem.time]: self.moments.reshape(-1, *[1] * depth)}

    def _values(self, formula: Expr, where: Mapping[str, Array], near: Any) -> Array:
        """With a row for each moment. It is 0 where it is not finite, or is a coefficient that is not `near`."""
        problem, shape = self.problem, np.broadcast_shapes(*(each.shape for each in where.values()))
        values = evaluate(formula, self.at_moments(where) if formula.names - where.keys() else where).reshape(
            -1, *shape
        )
        is_anywhere = formula in problem.initial.values() or formula in self.narrow
        return np.where(np.isfinite(values) & (is_anywhere | near), values, 0)

    def scaled(self, where: Mapping[str, Array], near: Any = True) -> Array:
        """All the formulas at some points, stacked, and each over the error that it is allowed."""
        parts = []
        for formula, share in self.shares.items():
            values = self._values(formula, where, near)
            size = np.abs(values).max()
            if formula in self.on_sphere:  # There it may be only the rounding of 0, as 1 - x² - y² is.
                usual, values = np.median(np.abs(values)), self._values(formula, self._on_wall(where), near)
                size = max(usual, np.abs(values).max())
            parts.append(values / (share * size or 1))
        return np.concatenate(parts) if parts else np.empty(0)

    def _on_wall(self, where: Mapping[str, Array]) -> dict[str, Array]:
        """Points of a ball, moved out along their radii."""
        region = self.problem.domain.space
        offsets = {name: where[name] - middle for name, middle in zip(self.names, region.centre, strict=True)}
        stretch = region.radius / np.sqrt(sum(each**2 for each in offsets.values()))
        return {name: where[name] + (stretch - 1) * offsets[name] for name in self.names}

    def on(self, grid: Grid, near: Array) -> Array:
        """The same at a grid's points."""
        return self.scaled(dict(zip(self.names, grid.coordinates, strict=True)), near)

    def is_seen(self, feature: Feature, place: Array, grid: Grid) -> bool:
        """Whether a grid's interpolant has a narrow feature, which lies at some place."""
        node, point = feature
        true = evaluate(node, {**dict(zip(self.names, place, strict=True)), **point})
        values = np.nan_to_num(
            evaluate(node, {**point, **dict(zip(self.names, grid.coordinates, strict=True))}), posinf=0, neginf=0
        )
        if node in self.switches:  # However well it is interpolated, some point must lie on its far side.
            return bool((np.sign(values) == np.sign(true)).any())
        error = np.abs(grid.sample(grid.gather(values), list(place[:, None]), [0] * len(place)) - true)
        size = max(np.abs(values).max(), abs(true))
        if feature in self.features:
            return bool(error <= _SEEN * size)
        return bool(error <= _PEAK_SEEN * min(size, abs(true - np.median(values))))  # Another peak may be higher.

    def missed_by(self, grid: Polar, near: Array) -> float:
        """The error of a grid's harmonics between its directions, over the allowed one, or 0 if that is small."""
        toward = self.places(grid.centre) - grid.centre
        directions = np.vstack(
            [np.random.default_rng(0).standard_normal((_PROBES, len(self.names))), toward[toward.any(axis=1)]]
        ).T
        directions /= np.linalg.norm(directions, axis=0)
        every = np.hstack([directions, grid.sphere.directions])
        where = dict(zip(self.names, grid.along_rays(every), strict=True))
        between, own = np.split(self.scaled(where, near), [directions.shape[1]], axis=-1)
        excess = float(np.abs(grid.harmonics(own) @ grid.sphere.table(directions).T - between).max()) / _PROBE_MARGIN
        return excess if excess > 1 else 0.0
