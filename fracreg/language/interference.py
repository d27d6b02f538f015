"""Sums of many waves, which may cancel everywhere but in a pulse. No node shows it, so a mesh follows each wave."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis
from fracreg.language.functions import MULTIPLY, WHOLE_POWER
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, walk
from fracreg.language.vocabulary import is_periodic

_CELLS, _PERIODS, _MOST_PERIODS = 4, 8, 100_000
"""The pace of waves is taken on so many cells. An element with so many periods has a node in any pulse of theirs."""
_MANY_WAVES = 24
"""Fewer make no pulse that is narrower than the gaps between an element's nodes."""


def interfering(nodes: Iterable[Expr], name: str) -> list[Expr]:
    """The waves along a coordinate or in the unknowns, if they or their powers and products are so many."""
    nodes = walk(*nodes)
    waves = [node for node in nodes if is_periodic(node) and (name in node.names or node.has_terms)]
    made = {wave: float(wave.size or 1) for wave in waves}
    for node in (each for each in nodes if each not in made) if len(waves) > 1 else ():
        counts = [made[arg] for arg in node.args if arg in made]
        if counts and node.function is WHOLE_POWER and node.args[0] in made and counts[0] > 1:
            made[node] = counts[0] * node.args[1].value
        elif counts:
            made[node] = 2 * math.prod(counts) if node.function is MULTIPLY and len(counts) > 1 else sum(counts)
    return waves if max([sum(wave.size or 1 for wave in waves), *made.values()]) > _MANY_WAVES else []


def periods_in_cells(waves: Iterable[Expr], sample: Callable[[Expr], Array]) -> Array:
    """The most periods that any of some waves has in each cell. `sample` gives a phase with a row for each cell."""
    periods = [np.ptp(sample(wave.args[0]), axis=1) / wave.content.period for wave in waves]
    most = np.max([each.reshape(len(each), -1).max(axis=1) for each in periods], axis=0)
    return np.where(np.isfinite(most), most, 0)


def following(edges: Array, periods: Array, most: float) -> Array:
    """The new edges that leave no cell with more than so many periods."""
    cuts = map(np.linspace, edges[:-1], edges[1:], np.ceil(periods / most).astype(int) + 1)
    return np.concatenate([each[1:-1] for each in cuts])


def following_along(nodes: Iterable[Expr], axis: Axis) -> Array:
    """Edges that follow the shortest of many waves in one coordinate alone."""
    if not (
        waves := [each for each in interfering(nodes, axis.name) if each.names == {axis.name} and not each.has_terms]
    ):
        return np.empty(0)
    edges = np.linspace(axis.start, axis.stop, _CELLS + 1)
    periods = periods_in_cells(
        waves, lambda phase: evaluate(phase, {axis.name: np.column_stack([edges[:-1], edges[1:]])})
    )
    return following(edges, periods.clip(max=_MOST_PERIODS), _PERIODS)
