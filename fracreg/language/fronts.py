"""Steep fronts and tight bends between neighbouring nodes.

Each is sampled on both its sides, so no bound shows anything amiss. But it may be one side of a pulse that no sample
sees, as in tanh(t - 7) - tanh(t - 8) on a long element. So a front must be resolved. One that moves through a mesh
would cost too much, and is resolved only beside another, or where the formulas could fold it into a pulse.

The functions here take samples with the nodes along the last axis, and mark each gap between two nodes.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import CLIPPED_POWER, DIVIDE, MULTIPLY, REAL_POWER, WHOLE_POWER
from fracreg.language.tree import Expr
from fracreg.language.vocabulary import is_periodic

_FRONT, _FRONT_HEIGHT = 0.5, 1e-3
"""A front makes this share of a function's change along a cell between two nodes, and this share of its size."""
_ONE_OF_MANY = 0.9
"""Among several, it makes this share of the function's range there."""
_FLAT = 0.05
"""Beside a step, a function changes by less than this share of it."""
_BEND, _BEND_HEIGHT = 0.95, 1e-3
"""A bend makes this share of the change in slope, which no root of the distance from an end does."""


def can_bend(node: Expr) -> bool:
    """Whether a node may round off a corner, as log(1 + exp(t)) and sqrt(t^2 + 1e-6) do."""
    function = node.function
    if function is None or node.is_number or not node.args[0].args or function.opaque:
        return False
    is_smooth = function.tame and len(node.args) == 1 and not (function.switch or function.period)
    return is_smooth or (function in (REAL_POWER, CLIPPED_POWER) and node.args[1].value < 1)


def folded(nodes: Sequence[Expr], steep: Iterable[Expr]) -> set[Expr]:
    """Those of some `steep` functions whose one front the other nodes may fold into a pulse, as 1 - tanh^2 does.

    That takes a function with a turn, two arguments that both hold the front, or a product with another steep function.
    Arguments come before their nodes.
    """
    own, found = set(steep), set[Expr]()
    holds: dict[Expr, set[Expr]] = {}
    for node in nodes:
        parts = [holds.get(arg, set()) for arg in node.args]
        holds[node] = set().union(*parts, own & {node})
        found.update(*(first & second for first, second in combinations(parts, 2)))
        is_even = node.function is WHOLE_POWER and node.args[1].value % 2 == 0
        if is_even or is_periodic(node):
            found |= parts[0]
        if node.function in (MULTIPLY, DIVIDE) and all(parts):
            found.update(*parts)
    return found


def steps(values: Array, sizes: Array) -> Array:
    """The fronts that no node lies in, so that a function is flat on both sides."""
    changes = np.abs(np.diff(values))
    beside = np.zeros_like(changes)
    beside[..., 1:] = changes[..., :-1]
    beside[..., :-1] = np.maximum(beside[..., :-1], changes[..., 1:])
    return np.asarray((_FLAT * changes > beside) & (changes > _FRONT_HEIGHT * sizes) & np.isfinite(changes))


def fronts(values: Array, sizes: Array) -> Array:
    """`sizes` are the largest values that the functions have shown."""
    changes = np.abs(np.diff(values))
    least = np.minimum(_FRONT * changes.sum(axis=-1), _ONE_OF_MANY * np.ptp(values, axis=-1))[..., None]
    return np.asarray((changes > least) & (changes > _FRONT_HEIGHT * sizes))


def bends(values: Array, nodes: Array) -> Array:
    """A corner changes the slope of the chords at both ends of its gap."""
    slopes = np.diff(values) / np.diff(nodes)
    turns = np.abs(np.diff(slopes, prepend=slopes[..., :1], append=slopes[..., -1:]))
    across = turns[..., :-1] + turns[..., 1:]
    steepest = np.maximum(np.abs(slopes).max(axis=-1), np.abs(values).max(axis=-1))[..., None]
    return np.asarray((across > _BEND * turns.sum(axis=-1, keepdims=True)) & (across > _BEND_HEIGHT * steepest))


class Gaps(NamedTuple):
    """What lies in each gap. All but the flips have a row for each function, and the first two share theirs."""

    fronts: Array
    steps: Array
    bends: Array
    flips: Array

    def unresolved(self, is_smooth: Array) -> Array:
        """The gaps with a step, or with two fronts or bends. Beside a smooth front, a flip counts as a second one."""
        beside_flip = self.flips & self.fronts[is_smooth].any(axis=0)
        return np.asarray(self.steps.any(axis=0) | (self.fronts.sum(axis=0) + self.bends.sum(axis=0) + beside_flip > 1))

    def without(self, is_singular: Array) -> Self:
        """With no front in a cell where its function is singular."""
        return self._replace(fronts=self.fronts & ~is_singular, steps=self.steps & ~is_singular)

    def first_in(self, gap: tuple[int, ...]) -> int:
        """The first function that does something there, with those that bend counted last."""
        return int(np.concatenate([self.fronts | self.steps, self.bends]).argmax(axis=0)[gap])
