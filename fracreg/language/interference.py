"""Sums of many waves, which may cancel everywhere but in a pulse. No node shows it, so a mesh follows each wave."""

from collections.abc import Callable, Iterable

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT, WHOLE_POWER
from fracreg.language.tree import Expr, walk
from fracreg.language.vocabulary import is_periodic

_MANY_WAVES = 24
"""Fewer make no pulse that is narrower than the gaps between an element's nodes."""


def interfering(nodes: Iterable[Expr], name: str) -> list[Expr]:
    """The waves along a coordinate or in the unknowns, if they are so many."""
    nodes = list(nodes)
    waves = [node for node in nodes if is_periodic(node) and (name in node.names or node.has_terms)]
    count: float = sum(node.size or 1 for node in waves)
    if 1 < count <= _MANY_WAVES:  # A power of a sum has that many times as many.
        powers = [
            node
            for node in nodes
            if node.function is WHOLE_POWER and node.args[0].function in (ADD, SUBTRACT, MULTIPLY, DIVIDE)
        ]
        count = max([count, *(node.args[1].value * len(set(waves).intersection(walk(node))) for node in powers)])
    return waves if count > _MANY_WAVES else []


def periods_in_cells(waves: Iterable[Expr], sample: Callable[[Expr], Array]) -> Array:
    """The most periods that any of some waves has in each cell. `sample` gives a phase with a row for each cell."""
    periods = [np.ptp(sample(wave.args[0]), axis=1) / wave.content.period for wave in waves]
    most = np.max([each.reshape(len(each), -1).max(axis=1) for each in periods], axis=0)
    return np.where(np.isfinite(most), most, 0)


def following(edges: Array, periods: Array, most: float) -> Array:
    """The new edges that leave no cell with more than so many periods."""
    cuts = map(np.linspace, edges[:-1], edges[1:], np.ceil(periods / most).astype(int) + 1)
    return np.concatenate([each[1:-1] for each in cuts])
