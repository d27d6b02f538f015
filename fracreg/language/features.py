"""Finds what lies hidden between a method's nodes: a spike, a thin front, or a switch that flips and flips back.

Method: each function in the formulas is tested on its own, since in a sum one feature could hide behind another. On
each cell, its bounds by interval arithmetic are compared with the range of its values at the nodes. Where they reach
far beyond, the cell is divided, until a sample shows the feature or the bounds close in. Only a sample counts as a
find, so bounds that are merely too wide cost time and nothing else. The unknowns are polynomials on a cell, and are
bounded by their samples and their curvature. Unresolved `fronts` also count as finds.
Cost: one pass of interval arithmetic if nothing is hidden, and about one more for each factor 8 of narrowness.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import numpy as np

from fracreg.arrays import Array
from fracreg.language.cells import Find, Side
from fracreg.language.fronts import Gaps, bends, fronts, steps
from fracreg.language.intervals import enclose
from fracreg.language.off_nodes import along_sides, bounds_between, interpolation, near_samples, spread_along, tamed
from fracreg.language.program import Program
from fracreg.language.suspects import Suspects
from fracreg.language.tree import Expr, terms_of, walk

_PARTS = (8, 8, 4, 4)
"""Into which a box is divided along each axis, by the number of axes."""
_FINEST = 2.0**54
"""Divisions go on until a box is this many times smaller than its cell, which is the spacing of floats."""
MOST_BOXES = (2048, 2048, 512, 64)
"""Followed in one round, by the number of axes. Those whose bounds reach furthest are kept."""
_SHRINKING = 2
"""Bounds that are too wide shrink with the box, so in one round at least to this over the number of parts."""
_NEGLIGIBLE = 1e-15
"""A feature this small beside a function's largest value is below rounding."""
_NOISE = 1e-9
"""The share by which a value may stray from its samples before anything is made of it."""
_PEAK = 2
"""A peak inside a cell is at least this many times as high as its corners."""
_GRAZE, _ROUNDED_SWITCH = 1e-4, 1e-13
"""A switch that crosses 0 by less than this share of the tolerance, or this of its size, only touches it. Solutions are
seldom more accurate than that."""


class Audit:
    """The `Suspects` among some nodes, and the largest value that each has shown.

    A switch that flips by far less than `tolerance` is not taken to. `repairs` is that of `Program`.
    """

    def __init__(
        self,
        nodes: Iterable[Expr],
        tolerance: float = _NOISE,
        known_switches: bool = False,
        windows: bool = False,
        pairs: bool = True,
        repairs: bool = True,
    ) -> None:
        self.suspects = suspects = Suspects(nodes, known_switches, windows, pairs)
        slack = max(_GRAZE * tolerance, _ROUNDED_SWITCH)
        self.slack = np.reshape(
            [slack**2 if each in suspects.windows else slack for each in suspects.switches], (-1, 1)
        )
        self.nodes = walk(*suspects.tested)
        self.terms = terms_of([*suspects.tested, *suspects.bending])
        own, derived = suspects.tested[: suspects.steep_rows.stop], suspects.tested[suspects.steep_rows.stop :]
        self.programs = [Program(own, self.terms, repairs=repairs)]
        if derived:  # Only their orders of magnitude count.
            self.programs.append(Program(derived, self.terms, repairs=False))
        self.bending_program = Program(suspects.bending, self.terms, repairs=repairs)
        self.largest = np.zeros((len(suspects.tested), 1))
        self.has_flipped = False
        """Whether a switch has flipped inside a cell, in any search."""

    def __bool__(self) -> bool:
        return bool(self.suspects.tested or self.suspects.bending)

    def hidden(self, sides: Sequence[Side], terms: Sequence[Array] = (), with_fronts: bool = True) -> list[Find]:
        """At most one find for each cell. `terms` has the values of `self.terms`, by cell and node along each side."""
        with np.errstate(all="ignore"):
            return _Search(self, sides, terms).run(with_fronts)


class _Search:
    """One search of some cells. Boxes are parts of cells, given by their ends in [-1, 1] along each side."""

    def __init__(self, audit: Audit, sides: Sequence[Side], terms: Sequence[Array]) -> None:
        self.parts = _PARTS[len(sides) - 1]
        self.audit, self.suspects, self.sides, self.samples = audit, audit.suspects, sides, terms
        self.cells = np.arange(len(sides[0].low))
        self.sampled = sampled = self._values(self.cells, [side.nodes[None] for side in sides], terms)
        self.least, self.most = np.fmin.reduce(sampled, axis=2), np.fmax.reduce(sampled, axis=2)
        self.finds: dict[int, Find] = {}
        if passed := len(self.suspects.passed):
            slack = audit.slack[:passed] * np.abs(sampled[:passed]).max(axis=(1, 2))[:, None]
            audit.has_flipped |= bool(((self.least[:passed] < -slack) & (self.most[:passed] > slack)).any())

    def _coordinates(self, cells: Array, references: Sequence[Array], edges: bool = False) -> dict[str, Array]:
        place = Side.place if edges else Side.inside
        return {
            side.name: spread_along(place(side, cells, each), index, len(self.sides))
            for index, (side, each) in enumerate(zip(self.sides, references, strict=True))
        }

    def _values(self, cells: Array, references: Sequence[Array], terms: Sequence[Array], edges: bool = False) -> Array:
        """The tested functions, by function, box and point."""
        coordinates = self._coordinates(cells, references, edges)
        outputs = [each for program in self.audit.programs for each in program(program.bind(coordinates), terms)]
        table = np.empty((len(outputs), len(cells), *(each.shape[1] for each in references)))
        for row, output in enumerate(outputs):
            table[row] = output
        return table.reshape(len(outputs), len(cells), math.prod(table.shape[2:]))

    def _terms(self, cells: Array, references: Sequence[Array]) -> list[Array]:
        if not self.samples:
            return []
        matrices = [interpolation(side.nodes, each) for side, each in zip(self.sides, references, strict=True)]
        tame = near_samples if self.sides[0].is_rough else partial(tamed, nodes=self.sides[0].nodes)
        return [tame(along_sides(matrices, each[cells]), each[cells]) for each in self.samples]

    def _band(self) -> tuple[Array, Array]:
        """The values that would be no surprise, by function and cell."""
        audit, sizes = self.audit, np.maximum(np.abs(self.least), np.abs(self.most))
        audit.largest = np.maximum(audit.largest, np.where(np.isfinite(sizes), sizes, 0).max(axis=1, keepdims=True))
        margin = self.most - self.least + _NEGLIGIBLE * audit.largest + _NOISE * sizes + np.finfo(float).tiny
        low, high = self.least - margin, self.most + margin
        if count := len(self.suspects.switches):
            slack = audit.slack * audit.largest[:count]
            low[:count] = np.where(self.least[:count] >= 0, -slack, -np.inf)
            high[:count] = np.where(self.most[:count] <= 0, slack, np.inf)
        return low, high

    def _enclose(self, cells: Array, references: Sequence[Array], terms: Sequence[Array]) -> Array:
        """Bounds on the tested functions over the parts of some boxes: by end, function, box and part."""
        audit = self.audit
        coordinates = self._coordinates(cells, references)
        leaves = {term.expr: bounds_between(values) for term, values in zip(audit.terms, terms, strict=True)}
        shape = (len(cells), *(each.shape[1] for each in references))
        for node in audit.nodes:
            if node.kind == "known":
                leaves[node] = bounds_between(np.broadcast_to(node.content.values(coordinates), shape))
            elif node.kind == "symbol":
                index = [side.name for side in self.sides].index(node.content)
                ends = coordinates[node.content].reshape(len(cells), -1)[:, ::2]
                leaves[node] = np.array(
                    [spread_along(each, index, len(self.sides)) for each in (ends[:, :-1], ends[:, 1:])]
                )
        bounds = enclose(audit.nodes, leaves)
        table = np.empty((2, len(self.suspects.tested), len(cells), *(self.parts for _ in self.sides)))
        for row, node in enumerate(self.suspects.tested):
            table[:, row] = bounds[node]
        return table.reshape(*table.shape[:3], -1)

    def _excess(self, cells: Array, low: Array, high: Array, is_peak: Array | bool = False) -> Array:
        """How far values reach out of the band, relative to the function's size. Arrays are by function and box.

        A reciprocal counts for itself only where it `is_peak`.
        """
        band_low, band_high = (each[:, cells, None] for each in self._band())
        beyond = np.fmax(band_low - low, high - band_high) / (self.audit.largest[:, :, None] + np.finfo(float).tiny)
        excess = np.fmax(beyond, 0)
        if quotients := self.suspects.quotient_rows:
            reciprocals = excess[self.suspects.reciprocal_rows]
            excess[quotients] = np.where(reciprocals > 0, excess[quotients], 0)
            reciprocals[:] = np.where(is_peak, reciprocals, 0)
        return np.asarray(excess)

    @cached_property
    def _at_corners(self) -> Array:
        corners = [np.array([[-1.0, 1.0]])] * len(self.sides)
        return self._values(self.cells, corners, self._terms(self.cells, corners), edges=True)

    def _at_finite_peaks(self, cells: Array, values: Array, bounds: Array) -> Array:
        """By reciprocal, box and point: whether it stands out inside a cell in which its denominator is never 0.

        There a quotient may have a notch that is shallower than its trend. At a 0, the numerator may cancel it.
        """
        rows = self.suspects.reciprocal_rows
        has_pole = np.zeros(self.least[rows].shape, dtype=bool)
        np.logical_or.at(has_pole.T, cells, ~np.isfinite(bounds[:, rows]).all(axis=(0, 3)).T)
        rims = np.where(has_pole, np.inf, np.abs(self._at_corners[rows]).max(axis=2))
        return np.asarray(np.abs(values[rows]) > _PEAK * rims[:, cells, None])

    @cached_property
    def _singular(self) -> Array:
        """A function that is infinite on a cell's edge has a singular point there, which the method knows of."""
        values = self._at_corners
        # A term may have no value in a branch that holds only beyond the edge, as a delay has none in its history.
        lacks_term = np.any([np.isnan(each).reshape(len(each), -1).any(axis=1) for each in self.samples], axis=0)
        return np.asarray(np.isinf(values).any(axis=2) | (np.isnan(values).any(axis=2) & ~lacks_term))

    def _bending(self) -> Array:
        """The functions that may bend, by function, cell and node along each side."""
        program, nodes = self.audit.bending_program, [side.nodes[None] for side in self.sides]
        table = np.empty((len(self.suspects.bending), len(self.cells), *(len(side.nodes) for side in self.sides)))
        if len(table):
            for row, output in enumerate(program(program.bind(self._coordinates(self.cells, nodes)), self.samples)):
                table[row] = output
        return table

    def _note_fronts(self) -> None:
        """Record the cells with a lone step, or in which two functions have a front or a bend in the same gap."""
        suspects, bending, spread = self.suspects, self._bending(), (..., *(None for _ in self.sides))
        sampled = self.sampled.reshape(-1, *bending.shape[1:])
        sizes = self.audit.largest[suspects.steep_rows][spread]
        for index, side in enumerate(self.sides):
            along = np.moveaxis(sampled, 2 + index, -1)
            steep, passed = along[suspects.steep_rows], along[: len(suspects.passed)]
            evenly = 2 * ((1 + side.nodes) / 2) ** (1 / side.stretch) - 1  # So that a straight line has no bend.
            gaps = Gaps(
                fronts(steep, sizes) & ~suspects.is_gate[:, None][spread],
                steps(steep, sizes) & suspects.is_lone[:, None][spread],
                bends(np.moveaxis(bending, 2 + index, -1), evenly),
                (np.diff(np.sign(passed)) != 0).any(axis=0),
            )
            if not gaps.unresolved(suspects.is_smooth).any():
                continue
            if suspects.steep:
                gaps = gaps.without(self._singular[suspects.steep_rows][spread])
            found = np.argwhere(gaps.unresolved(suspects.is_smooth))
            others = [each for each in self.sides if each is not side]
            for cell, *across, gap in found[np.unique(found[:, 0], return_index=True)[1]].tolist():
                places = [float(other.nodes[node]) for other, node in zip(others, across, strict=True)]
                places.insert(index, float(side.nodes[gap : gap + 2].mean()))
                function = [*suspects.steep, *suspects.bending][gaps.first_in((cell, *across, gap))]
                self.finds.setdefault(cell, Find(cell, tuple(places), function, index))

    def _blame(self, cell: int, function: int, places: Sequence[float]) -> int:
        """The side on which the nodes, taken through a point, see least of what a function does there."""
        if len(self.sides) == 1:
            return 0
        cells, at_point = np.array([cell]), [np.array([[place]]) for place in places]
        true = self._values(cells, at_point, self._terms(cells, at_point))[function, 0, 0]
        misses = []
        for index, side in enumerate(self.sides):
            line = [side.nodes[None] if other == index else each for other, each in enumerate(at_point)]
            misses.append(np.nanmin(np.abs(self._values(cells, line, self._terms(cells, line))[function, 0] - true)))
        return int(np.argmax(misses))

    def _note_finds(self, cells: Array, references: Sequence[Array], terms: Sequence[Array], bounds: Array) -> None:
        """Record the samples that lie outside the band, and widen it to hold them."""
        values = self._values(cells, references, terms)
        values[np.isinf(values)] = np.nan
        is_peak = bool(self.suspects.quotient_rows) and self._at_finite_peaks(cells, values, bounds)
        excess = self._excess(cells, values, values, is_peak)
        for cell in np.unique(cells[excess.any(axis=(0, 2))]).tolist():
            boxes = np.flatnonzero(cells == cell)
            function, box, point = np.unravel_index(excess[:, boxes].argmax(), excess[:, boxes].shape)
            places = np.unravel_index(point, [each.shape[1] for each in references])
            rows = [np.broadcast_to(each, (len(cells), each.shape[1]))[boxes[box]] for each in references]
            found = tuple(float(row[place]) for row, place in zip(rows, places, strict=True))
            side = self.finds[cell].side if cell in self.finds else self._blame(cell, int(function), found)
            self.finds[cell] = Find(cell, found, self.suspects.tested[function], side)
            self.least[:, cell] = np.fmin(self.least[:, cell], np.fmin.reduce(values[:, boxes], axis=(1, 2)))
            self.most[:, cell] = np.fmax(self.most[:, cell], np.fmax.reduce(values[:, boxes], axis=(1, 2)))

    def run(self, with_fronts: bool) -> list[Find]:
        """Divide the boxes whose bounds leave the band, until none does."""
        shares, most = np.linspace(0, 1, 2 * self.parts + 1), MOST_BOXES[len(self.sides) - 1]
        cells, references = self.cells, [2 * shares[None] - 1] * len(self.sides)
        highest = 0.0
        for depth in range(round(math.log(_FINEST, self.parts)) if self.suspects.tested else 0):
            terms = self._terms(cells, references)
            low, high = bounds = self._enclose(cells, references, terms)
            if not self._excess(cells, low, high).any():
                break
            if depth == 0:
                self.least[self._singular], self.most[self._singular] = -np.inf, np.inf
            self._note_finds(cells, references, terms, bounds)
            excess = self._excess(cells, low, high).max(axis=0)
            count = np.count_nonzero(excess)
            # A feature is narrow and keeps its height. Bounds that are too wide are so everywhere, and shrink.
            if not count or (count > most and excess.max() < _SHRINKING / self.parts * highest):
                break
            worst, highest = np.argsort(-excess.ravel(), kind="stable")[: min(count, most)], excess.max()
            boxes, *parts = np.unravel_index(worst, (len(cells), *(self.parts for _ in self.sides)))
            ends = [np.broadcast_to(each, (len(cells), len(shares)))[:, ::2] for each in references]
            references = [
                each[boxes, part, None] + (each[boxes, part + 1] - each[boxes, part])[:, None] * shares
                for each, part in zip(ends, parts, strict=True)
            ]
            cells = cells[boxes]
        if with_fronts and self.suspects.seeks_fronts:
            self._note_fronts()
        return list(self.finds.values())
