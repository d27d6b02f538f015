"""The narrow features of formulas with no unknowns, found before any mesh exists.

Method: the audit of `features`, on a coarse mesh that is split at each find until there are no more. A peak
that lies on one of that mesh's own nodes hides from nobody there, and is found as a lone sample that stands out.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.cells import Side
from fracreg.language.domain import Axis
from fracreg.language.features import MOST_BOXES, Audit
from fracreg.language.fronts import can_bend
from fracreg.language.program import evaluate
from fracreg.language.sharpness import is_sharp
from fracreg.language.tree import Expr, walk
from fracreg.language.vocabulary import switch_of
from fracreg.numerics import legendre
from fracreg.numerics.mesh import Mesh

_CELLS = (8, 8, 3, 1)
"""Along each bounded axis, by the number of axes."""
_FEW_DISTANCES = {2: (1, 8, 64, 512, 1e4, 1e9), 3: (4, 64, 1e6), 4: (1e3,)}
"""From the origin to the edges of the cells, by the number of axes. Cells that double would be too many."""
_NODES = 9
_PASSES = 12
"""Each pass finds at most one point in a cell, and splits it there, so these find up to some thousand."""
_STANDS_OUT = 10
"""A sample is a lone peak if it is this many times further from its neighbours than they are from one another."""
_FAINTEST = 1e-12
"""Of a function's largest sample. A lower peak may be rounding."""
_HALVINGS = 2.0 ** -np.arange(53)


class Feature(NamedTuple):
    """A point at which a function does something narrow, by the coordinates that it mentions."""

    node: Expr
    point: dict[str, float]


def _is_line(axes: Sequence[Axis]) -> bool:
    """Whether there is at most one axis besides time."""
    return len(axes) <= 1 + any(axis.name == "t" for axis in axes)


def _first_edges(axes: Sequence[Axis]) -> list[Array]:
    edges = [axis.cells(_CELLS[len(axes) - 1]) for axis in axes]
    if _is_line(axes):
        return edges
    distances = np.array(_FEW_DISTANCES[len(axes)])
    spread = np.concatenate([-distances, [0], distances])
    return [
        own if axis.bounded else np.unique((axis.origin + spread).clip(axis.start, axis.stop))
        for axis, own in zip(axes, edges, strict=True)
    ]


def _lone_peaks(node: Expr, axis: Axis, edges: Array) -> list[Feature]:
    """For a function of one coordinate: the top of each, and a point on either side that is still above half of it."""
    points = np.append(Mesh(edges, 1).place(legendre.lobatto(_NODES)[0][:-1]), edges[-1])
    values = evaluate(node, {axis.name: points})
    # Mirrored at the ends, so that a peak there stands out too.
    points, values = np.pad(points, 2, "reflect"), np.pad(values, 2, "reflect")
    around = np.array([values[:-4], values[1:-3], values[3:-1], values[4:]])
    with np.errstate(invalid="ignore"):
        heights = np.abs(values[2:-2] - around.mean(axis=0))
        least = _STANDS_OUT * np.ptp(around, axis=0) + _FAINTEST * np.abs(values[np.isfinite(values)]).max(initial=0)
    found = []
    for index in 2 + np.flatnonzero(np.isfinite(heights) & (heights > least)):
        sides = points[index] + np.outer(points[[index - 1, index + 1]] - points[index], _HALVINGS)
        is_high = np.abs(evaluate(node, {axis.name: sides}) - values[index]) < heights[index - 2] / 2
        if is_high[:, -1].all():
            found += [points[index], *sides[[0, 1], is_high.argmax(axis=1)]]
    return [Feature(node, {axis.name: float(point)}) for point in found]


def _search(nodes: Sequence[Expr], axes: Sequence[Axis], pairs: bool = True) -> list[Feature]:
    audit = Audit(nodes, known_switches=True, pairs=pairs, repairs=_is_line(axes))
    suspects = audit.suspects
    used = [axis for axis in axes if any(axis.name in node.names for node in (*suspects.tested, *suspects.bending))]
    if not used:
        return []
    found: list[Feature] = []
    first, references = _first_edges(used), legendre.lobatto(_NODES)[0]
    for _ in range(_PASSES):
        edges = [np.union1d(own, marks) for own, marks in zip(first, by_axis(found, used), strict=True)]
        if found and math.prod(map(len, edges)) > MOST_BOXES[len(used) - 1]:
            break
        indices = np.indices([len(each) - 1 for each in edges]).reshape(len(used), -1)
        sides = [
            Side(axis.name, each[:-1][index], each[1:][index], references)
            for axis, each, index in zip(used, edges, indices, strict=True)
        ]
        if not (finds := audit.hidden(sides)):
            break
        for find in finds:
            point = {
                side.name: side.place(np.array([find.cell]), np.array([place])).item()
                for side, place in zip(sides, find.places, strict=True)
                if side.name in find.node.names
            }
            found.append(Feature(find.node, point))
    for axis, own in zip(used, first, strict=True):
        for node in suspects.tested[len(suspects.switches) :]:
            if node.names == {axis.name} and not any(each.kind == "known" for each in walk(node)):
                found += _lone_peaks(node, axis, own)
    return found


def by_axis(found: Sequence[Feature], axes: Sequence[Axis]) -> list[Array]:
    """The coordinates of some features along each axis."""
    return [np.unique([point[axis.name] for _, point in found if axis.name in point]) for axis in axes]


@lru_cache(maxsize=64)
def _search_alike(nodes: tuple[Expr, ...], axes: tuple[Axis, ...]) -> list[Feature]:
    """Two fronts can hide a pulse only if they are apart. So of nested functions only the outer is paired."""
    inner = set(walk(*(arg for node in nodes for arg in node.args)))
    apart = list({node.args: node for node in nodes if node not in inner}.values())
    if len(apart) < 2:
        return _search(nodes, axes, pairs=False)
    return _search(apart, axes) + _search([node for node in nodes if node not in apart], axes, pairs=False)


def features_of(expressions: Iterable[Expr], axes: Sequence[Axis]) -> list[Feature]:
    """The features of formulas with no unknowns that a coarse mesh would miss."""
    nodes = [node for node in walk(*expressions) if not node.has_terms]
    if _is_line(axes):
        return _search(nodes, axes)
    # The cost is a power of the number of axes, so each function is searched along its own alone.
    alike: dict[frozenset[str], list[Expr]] = {}
    for node in nodes:
        if is_sharp(node) or switch_of(node) or can_bend(node):
            alike.setdefault(node.names, []).append(node)
    return [feature for own in alike.values() for feature in _search_alike(tuple(own), tuple(axes))]


def landmarks(expressions: Iterable[Expr], axes: Sequence[Axis]) -> list[Array]:
    """For each axis, the points at which those lie."""
    return by_axis(features_of(expressions, axes), axes)
