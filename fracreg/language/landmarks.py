"""The narrow features of formulas with no unknowns, found before any mesh exists.

Method: the audit of `features`, on a coarse mesh that is split at each find until there are no more.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis
from fracreg.language.features import MOST_BOXES, Audit, Side
from fracreg.language.tree import Expr, walk
from fracreg.numerics import legendre

_CELLS = 8
_NODES = 9
_PASSES = 12
"""Each pass finds at most one point in a cell, and splits it there, so these find up to some thousand."""


def landmarks(expressions: Iterable[Expr], axes: Sequence[Axis]) -> list[Array]:
    """For each axis, the points at which formulas with no unknowns have features that a coarse mesh would miss."""
    audit = Audit([node for node in walk(*expressions) if not node.has_terms], known_switches=True)
    found: dict[str, list[float]] = {axis.name: [] for axis in axes}
    used = [axis for axis in axes if any(axis.name in node.names for node in (*audit.tested, *audit.bending))]
    nodes = legendre.lobatto(_NODES)[0]
    for _ in range(_PASSES if used else 0):
        edges = [np.union1d(axis.cells(_CELLS), found[axis.name]) for axis in used]
        if math.prod(map(len, edges)) > MOST_BOXES:
            break
        indices = np.indices([len(each) - 1 for each in edges]).reshape(len(used), -1)
        sides = [
            Side(axis.name, each[:-1][index], each[1:][index], nodes)
            for axis, each, index in zip(used, edges, indices, strict=True)
        ]
        if not (finds := audit.hidden(sides)):
            break
        for find in finds:
            for side, place in zip(sides, find.places, strict=True):
                if side.name in find.node.names:
                    found[side.name].append(side.place(np.array([find.cell]), np.array([place])).item())
    return [np.unique(found[axis.name]) for axis in axes]
