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
from fracreg.language.fronts import bends, can_bend, folded, fronts, steps
from fracreg.language.intervals import enclose
from fracreg.language.off_nodes import along_sides, bounds_between, interpolation, near_samples, spread_along, tamed
from fracreg.language.program import Program
from fracreg.language.sharpness import gates_among, holding, is_quotient, is_sharp, windows_of
from fracreg.language.tree import ONE, Expr, terms_of, walk
from fracreg.language.vocabulary import switch_of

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
_GRAZE, _ROUNDED_SWITCH = 1e-4, 1e-13
"""A switch that crosses 0 by less than this share of the tolerance, or this of its size, only touches it. Solutions are
seldom more accurate than that."""


def _never_stepping(nodes: Sequence[Expr], steep: Sequence[Expr], switched: set[Expr], terms_move: bool) -> list[int]:
    """The places of those `steep` functions whose every front is resolved. What may truly jump never could be."""
    jumping = holding(nodes, (node for node in nodes if node.function and node.function.jumps and node in switched))
    is_folded = folded(nodes, steep)
    return [
        index
        for index, node in enumerate(steep)
        if not (node in jumping or node.is_opaque)
        and (node in is_folded or not (len(node.names) > 1 or (node.has_terms and terms_move)))
    ]


class Audit:
    """The functions among some nodes that could hide a feature, and the largest value that each has shown.

    A switch counts if it holds unknowns or two coordinates, or if `known_switches`; the others are breakpoints. One
    that flips by far less than `tolerance` is not taken to. A method that does not stop at each flip asks for
    `windows` too: for what lies between a flip and another, or a front.
    Without `pairs`, two fronts between the same nodes are not sought. `repairs` is that of `Program`.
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
        nodes = list(nodes)
        switches = [switch for node in nodes if (switch := switch_of(node)) and not switch.is_number]
        own = list(dict.fromkeys(each for each in switches if each.has_terms or len(each.names) > 1 or known_switches))
        self.passed = len(own) if windows else 0
        """So many of the first switches may flip inside a cell."""
        self.switches = [*own, *windows_of(own[: self.passed])]
        switched = holding(nodes, (node for node in nodes if switch_of(node) in own)) if self.passed else set()
        gates = gates_among(nodes, switched) if switched else []
        self.tested = [*self.switches, *filter(is_sharp, nodes), *gates]
        # The bounds on a/b are far too wide if a and b share a leaf. But only b can make it sharp, so 1/b must agree.
        quotients = [node for node in self.tested[len(self.switches) :] if is_quotient(node)]
        self.quotients = [self.tested.index(node) for node in quotients]
        self.reciprocals = slice(len(self.tested), None)
        self.tested += [ONE / node.args[1] for node in quotients]
        self.slack = np.full((len(self.switches), 1), max(_GRAZE * tolerance, _ROUNDED_SWITCH))
        self.slack[len(own) :] **= 2
        self.bending = list(filter(can_bend, nodes))
        steep = self.tested[len(self.switches) :]
        self.smooth = [index for index, node in enumerate(steep) if node not in switched]
        """The places after the switches of the functions that hold none of those that may flip."""
        self.gates = [steep.index(node) for node in gates]
        """Those of the gates. They jump wherever a switch flips, which is no front of their own."""
        self.has_flipped = False
        """Whether a switch has flipped inside a cell, in any search."""
        self.lone = _never_stepping(nodes, steep[: len(steep) - len(quotients)], switched, windows)
        """The places after the switches of the functions that may not have a step between two nodes."""
        self.may_pair = (pairs and len(steep) + len(self.bending) + bool(self.passed) > 1) or bool(self.lone)
        self.bending = self.bending if self.may_pair else []
        self.nodes = walk(*self.tested)
        self.terms = terms_of([*self.tested, *self.bending])
        self.bending_program = Program(self.bending, self.terms, repairs=repairs)
        self.program = Program(self.tested, self.terms, repairs=repairs)
        self.largest = np.zeros((len(self.tested), 1))

    def __bool__(self) -> bool:
        return bool(self.tested or self.bending)

    def hidden(self, sides: Sequence[Side], terms: Sequence[Array] = ()) -> list[Find]:
        """At most one find for each cell. `terms` has the values of `self.terms`, by cell and node along each side."""
        with np.errstate(all="ignore"):
            return _Search(self, sides, terms).run()


class _Search:
    """One search of some cells. Boxes are parts of cells, given by their ends in [-1, 1] along each side."""

    def __init__(self, audit: Audit, sides: Sequence[Side], terms: Sequence[Array]) -> None:
        self.parts = _PARTS[len(sides) - 1]
        self.audit, self.sides, self.samples = audit, sides, terms
        self.cells = np.arange(len(sides[0].low))
        self.sampled = sampled = self._values(self.cells, [side.nodes[None] for side in sides], terms)
        self.least, self.most = np.fmin.reduce(sampled, axis=2), np.fmax.reduce(sampled, axis=2)
        self.finds: dict[int, Find] = {}
        if passed := audit.passed:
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
        program = self.audit.program
        outputs = program(program.bind(self._coordinates(cells, references, edges)), terms)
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
        if count := len(audit.switches):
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
        table = np.empty((2, len(audit.tested), len(cells), *(self.parts for _ in self.sides)))
        for row, node in enumerate(audit.tested):
            table[:, row] = bounds[node]
        return table.reshape(2, len(audit.tested), len(cells), -1)

    def _excess(self, cells: Array, low: Array, high: Array) -> Array:
        """How far values reach out of the band, relative to the function's size. Arrays are by function and box."""
        band_low, band_high = (each[:, cells, None] for each in self._band())
        beyond = np.fmax(band_low - low, high - band_high) / (self.audit.largest[:, :, None] + np.finfo(float).tiny)
        excess = np.fmax(beyond, 0)
        if self.audit.quotients:
            reciprocals = excess[self.audit.reciprocals]
            excess[self.audit.quotients] = np.where(reciprocals > 0, excess[self.audit.quotients], 0)
            reciprocals[:] = 0
        return np.asarray(excess)

    @cached_property
    def _singular(self) -> Array:
        """A function that is infinite on a cell's edge has a singular point there, which the method knows of."""
        corners = [np.array([[-1.0, 1.0]])] * len(self.sides)
        values = self._values(self.cells, corners, self._terms(self.cells, corners), edges=True)
        # A term may have no value in a branch that holds only beyond the edge, as a delay has none in its history.
        lacks_term = np.any([np.isnan(each).reshape(len(each), -1).any(axis=1) for each in self.samples], axis=0)
        return np.asarray(np.isinf(values).any(axis=2) | (np.isnan(values).any(axis=2) & ~lacks_term))

    def _note_paired_fronts(self) -> None:
        """Record the cells in which two functions have a front or a bend between the same two nodes."""
        audit, first = self.audit, len(self.audit.switches)
        grid, spread = (len(self.cells), *(len(side.nodes) for side in self.sides)), (..., *(None for _ in self.sides))
        steep, passed = (each.reshape(-1, *grid) for each in (self.sampled[first:], self.sampled[: audit.passed]))
        bending = np.empty((len(audit.bending), *grid))
        if audit.bending:
            nodes = [side.nodes[None] for side in self.sides]
            bound = audit.bending_program.bind(self._coordinates(self.cells, nodes))
            for row, output in enumerate(audit.bending_program(bound, self.samples)):
                bending[row] = output

        for index, side in enumerate(self.sides):
            at_fronts = fronts(np.moveaxis(steep, 2 + index, -1), audit.largest[first:][spread])
            evenly = 2 * ((1 + side.nodes) / 2) ** (1 / side.stretch) - 1  # So that a straight line has no bend.
            at_fronts[audit.gates] = False
            # Beside a smooth front, a flip counts as a second one.
            flips = (np.diff(np.sign(np.moveaxis(passed, 2 + index, -1))) != 0).any(axis=0)
            flips &= at_fronts[audit.smooth].any(axis=0)
            marks = np.concatenate([at_fronts, bends(np.moveaxis(bending, 2 + index, -1), evenly), flips[None]])
            at_steps = steps(np.moveaxis(steep[audit.lone], 2 + index, -1), audit.largest[first:][audit.lone][spread])
            if marks.sum(axis=0).max() < 2 and not at_steps.any():
                continue
            marks[audit.lone] |= at_steps
            if len(steep):
                marks[: len(steep)] &= ~self._singular[first:][spread]
                marks[-1] &= marks[audit.smooth].any(axis=0)
            others = [each for each in self.sides if each is not side]
            paired = np.argwhere(marks.sum(axis=0) + (marks[audit.lone] & at_steps).sum(axis=0) > 1)
            for cell, *across, gap in paired[np.unique(paired[:, 0], return_index=True)[1]].tolist():
                places = [float(other.nodes[node]) for other, node in zip(others, across, strict=True)]
                places.insert(index, float(side.nodes[gap : gap + 2].mean()))
                function = [*audit.tested[first:], *audit.bending][marks[:, cell, *across, gap].argmax()]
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

    def _note_finds(self, cells: Array, references: Sequence[Array], terms: Sequence[Array]) -> None:
        """Record the samples that lie outside the band, and widen it to hold them."""
        values = self._values(cells, references, terms)
        values[np.isinf(values)] = np.nan
        excess = self._excess(cells, values, values)
        for cell in np.unique(cells[excess.any(axis=(0, 2))]).tolist():
            boxes = np.flatnonzero(cells == cell)
            function, box, point = np.unravel_index(excess[:, boxes].argmax(), excess[:, boxes].shape)
            places = np.unravel_index(point, [each.shape[1] for each in references])
            rows = [np.broadcast_to(each, (len(cells), each.shape[1]))[boxes[box]] for each in references]
            found = tuple(float(row[place]) for row, place in zip(rows, places, strict=True))
            side = self.finds[cell].side if cell in self.finds else self._blame(cell, int(function), found)
            self.finds[cell] = Find(cell, found, self.audit.tested[function], side)
            self.least[:, cell] = np.fmin(self.least[:, cell], np.fmin.reduce(values[:, boxes], axis=(1, 2)))
            self.most[:, cell] = np.fmax(self.most[:, cell], np.fmax.reduce(values[:, boxes], axis=(1, 2)))

    def run(self) -> list[Find]:
        """Divide the boxes whose bounds leave the band, until none does."""
        shares, most = np.linspace(0, 1, 2 * self.parts + 1), MOST_BOXES[len(self.sides) - 1]
        cells, references = self.cells, [2 * shares[None] - 1] * len(self.sides)
        highest = 0.0
        for depth in range(round(math.log(_FINEST, self.parts)) if self.audit.tested else 0):
            terms = self._terms(cells, references)
            low, high = self._enclose(cells, references, terms)
            if not self._excess(cells, low, high).any():
                break
            if depth == 0:
                self.least[self._singular], self.most[self._singular] = -np.inf, np.inf
            self._note_finds(cells, references, terms)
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
        if self.audit.may_pair:
            self._note_paired_fronts()
        return list(self.finds.values())
