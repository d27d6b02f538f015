"""Where along a solution a formula in the unknowns switches, or has a narrow peak.

A solution's mesh follows the unknowns, and knows nothing of a formula that is asked for afterwards.

Method: the audit of `features` on cells where the terms are polynomials, and bisection of each switch that then shows
a change of sign.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.cells import Side
from fracreg.language.domain import Axis
from fracreg.language.features import Audit
from fracreg.language.interference import following, interfering, periods_in_cells
from fracreg.language.landmarks import features_of
from fracreg.language.operators import IDENTITY
from fracreg.language.program import evaluate
from fracreg.language.sampling import SCAN, pieces_of
from fracreg.language.sharpness import is_sharp
from fracreg.language.tree import Expr, Term, substitute, symbol, terms_of, walk
from fracreg.language.vocabulary import is_periodic, switch_of
from fracreg.numerics import legendre
from fracreg.numerics.approximation import JUST_INSIDE, NODES, approximate
from fracreg.numerics.mesh import Mesh

Sample = Callable[[Expr, Array], Array]
"""Gives a formula's values, with a row for each point along the axis, and a column for each line across it."""

_PASSES, _MOST_EDGES = 40, 200_000
_MOST_ZEROS = 5000
"""That are bisected at once. Any others lie between nodes that show them, and are found as jumps are."""
_FIRST_CELLS, _PROMINENT = 8, 1e-6
"""A search for peaks starts from so many cells, and reports those above this share of the highest."""
_PERIODS = 3
"""Of the shortest among many waves, in a cell."""
_ROUNDING = 1e-13
"""A switch that stays below this share of its size, both before and after a zero, has not flipped."""


def _references() -> Array:
    """The places that `approximate` samples, so that a feature hides from both or from neither."""
    return np.concatenate([[-JUST_INSIDE], legendre.gauss(NODES)[0], [JUST_INSIDE]])


def _nodes(edges: Array) -> Array:
    return Mesh(edges, NODES).place(_references())


def _within_limit(edges: Array) -> Array:
    if len(edges) > _MOST_EDGES:
        raise StudyError("the formula has too many peaks or flips to follow. Shorten the range, or smooth them.")
    return edges


def _pointwise_parts(formula: Expr) -> list[Expr]:
    """A formula, and whatever in it is an argument of something that mixes components."""
    return [formula, *(arg for node in walk(formula) if node.kind == "coupling" for arg in node.args if arg.has_terms)]


def _with_peaks(formula: Expr, name: str, sample: Sample, edges: Array) -> Array:
    # On one line, the audit takes another coordinate, an array or a mixture of components as it does a term.
    given = [symbol(each) for each in sorted(formula.names - {name})]
    given += [node for node in walk(formula) if node.kind in ("array", "coupling")]
    stand_ins = {each: Term(f"given {index}", (IDENTITY,)).expr for index, each in enumerate(given)}
    meanings = {stand_in: each for each, stand_in in stand_ins.items()}
    if not (audit := Audit(walk(substitute(formula, stand_ins)))):
        return edges
    references = _references()
    for _ in range(_PASSES):
        nodes = _nodes(edges)
        columns = np.broadcast_arrays(*(sample(meanings.get(term.expr, term.expr), nodes) for term in audit.terms))
        values = [each.T.reshape(-1, len(references)) for each in columns]
        lines = columns[0].shape[1] if columns else 1
        side = Side(name, np.tile(edges[:-1], lines), np.tile(edges[1:], lines), references)
        places = [
            side.place(np.array([find.cell]), np.array(find.places)).item() for find in audit.hidden([side], values)
        ]
        if len(finer := np.union1d(edges, places)) == len(edges):
            break
        edges = _within_limit(finer)
    return edges


def _zeros(switch: Expr, sample: Sample, edges: Array) -> Array:
    """The last float before each change of sign, on any line."""
    points = np.union1d(edges, _nodes(edges))
    values = np.nan_to_num(sample(switch, points))
    sizes = np.maximum(np.abs(values[:-1]), np.abs(values[1:]))
    is_felt = sizes > _ROUNDING * np.minimum(np.maximum.accumulate(sizes), np.maximum.accumulate(sizes[::-1])[::-1])
    rows, lines = np.nonzero((np.sign(values[:-1]) != np.sign(values[1:])) & is_felt)
    rows, lines = rows[:_MOST_ZEROS], lines[:_MOST_ZEROS]
    low, high, signs = points[rows], points[rows + 1], np.sign(values[rows, lines])
    for _ in range(np.finfo(float).nmant if len(rows) else 0):
        middle = (low + high) / 2
        is_before = np.sign(sample(switch, middle)[np.arange(len(rows)), lines]) == signs
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return np.append(low, high)


def _at_flips(
    switches: Sequence[Expr], sample: Sample, edges: Array, singular: Array, follows: bool = False
) -> tuple[Array, Array]:
    """With edges at the zeros of some switches.

    If it `follows` them, each is first approximated. A periodic one must be, since it may flip often between two nodes.
    """
    for switch in switches:  # The inner ones come first, and their zeros are corners of the outer.
        edges = approximate(partial(sample, switch), edges, singular)[0] if follows else edges
        zeros = _zeros(switch, sample, edges)
        edges, singular = np.union1d(edges, zeros), np.union1d(singular, zeros)
    return edges, singular


def _mixed(formula: Expr, sample: Sample, points: Array) -> Array:
    """Its sum over the lines, with weights that no symmetry cancels."""
    values = sample(formula, points)
    return np.asarray(np.nansum(values * np.random.default_rng(0).uniform(0.5, 1, values.shape[1]), axis=1))


def _may_hide(formula: Expr, axis: Axis) -> bool:
    """Whether it has a feature in the unknowns or one that moves, or a landmark, which may stand for many."""
    nodes = walk(formula)
    if Audit(node for node in nodes if node.has_terms or (axis.name in node.names and len(node.names) > 1)):
        return True
    return bool(features_of([node for node in nodes if node.names == {axis.name}], [axis]))


def with_crossings(formula: Expr, name: str, sample: Sample, edges: Array, singular: Array) -> tuple[Array, Array]:
    """A solution's edges and singular points along one coordinate, with those that a formula adds."""
    found = dict.fromkeys(each for node in walk(formula) if (each := switch_of(node)))
    switches = [each for each in found if each.has_terms or each.names > {name}]  # The others are breakpoints.
    if formula.is_opaque:
        scanned = pieces_of(partial(_mixed, formula, sample), Axis(name, edges[0], edges[-1]))
        edges, singular = np.unique(np.concatenate([edges, *scanned])), np.union1d(singular, scanned.singular)
    if waves := interfering(walk(formula), name):
        periods = periods_in_cells(
            waves, lambda phase: sample(phase, _nodes(edges)).reshape(len(edges) - 1, NODES + 2, -1)
        )
        edges = _within_limit(np.union1d(edges, following(edges, periods.clip(max=_MOST_EDGES * _PERIODS), _PERIODS)))
    if not _may_hide(formula, Axis(name, edges[0], edges[-1])):
        return _at_flips(switches, sample, edges, singular)
    if terms := terms_of([formula]):
        edges, _ = approximate(lambda points: np.hstack([sample(each.expr, points) for each in terms]), edges, singular)
    if any(map(is_periodic, walk(*switches))):
        edges, singular = _at_flips(switches, sample, edges, singular, follows=True)
    # A flip or a peak that a cell shows hides any others there from the audit. So it looks again after resolving it.
    parts, has_peaks = _pointwise_parts(formula), any(map(is_sharp, walk(formula)))
    for round_ in range(_PASSES):
        count = len(edges)
        for part in parts:
            edges = _with_peaks(part, name, sample, edges)
        edges, singular = _at_flips(switches, sample, edges, singular)
        if len(edges) == count and (round_ or not has_peaks):
            break
        edges = approximate(partial(sample, formula), edges, singular)[0] if has_peaks else edges
    return edges, singular


def along(formula: Expr, name: str, edges: Array, singular: Array) -> tuple[Array, Array]:
    """The same for a formula of that coordinate alone."""
    return with_crossings(formula, name, lambda part, points: evaluate(part, {name: points})[:, None], edges, singular)


def every_peak(function: Expr, axis: Axis) -> Array:
    """The tops and the dips of a function of one coordinate. A landmark may hide others, but these do not."""
    points = _nodes(along(function, axis.name, axis.cells(_FIRST_CELLS), np.empty(0))[0])
    values = np.nan_to_num(evaluate(function, {axis.name: points}), posinf=0, neginf=0)
    heights = np.abs(values - np.nanmedian(evaluate(function, {axis.name: axis.scan(SCAN)})))
    is_top = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])
    return np.asarray(points[1:-1][is_top & (heights[1:-1] > _PROMINENT * heights.max())])
