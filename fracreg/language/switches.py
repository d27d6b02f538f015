"""The breakpoints of formulas: where they may jump or have corners.

Method: the zeros of each switch are isolated by interval arithmetic. A box is dropped once its bounds exclude 0, or
once the bounds on the slope show that it holds one zero at most. Each zero is then bisected to neighbouring floats.
Cost: for each switch that is not linear, a few passes over some hundred boxes, and 60 evaluations.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import differentiate
from fracreg.language.domain import Axis
from fracreg.language.intervals import enclose
from fracreg.language.landmarks import landmarks
from fracreg.language.precision import short_decimal
from fracreg.language.program import evaluate
from fracreg.language.survey import extremes
from fracreg.language.tree import Expr, number, substitute, symbol, walk
from fracreg.language.vocabulary import switch_of

MAX_BREAKPOINTS = 200_000
_FIRST_CELLS, _PARTS = 64, 8
_MOST_ROUNDS = 110
"""Each divides by 8, so these find a zero at 1e-100 of the range from its start."""
_SCAN = 8193
"""The points at which a switch is sampled if it holds a fractional operator on a formula, which has no bounds."""
_CROWDED, _TOWARD_START = 32, np.geomspace(1e-30, 1, 1000)
"""Before that point of the scan, more lie at these shares of the way from the start."""
_CLEAR_OF_ROUNDING = np.array([1e-11, 1e-7])
"""Shares of the distance between breakpoints. The second serves where their times are far larger than that."""
_SAME_POINT = 2e-15
"""Zeros that are closer than this share of their size differ only by rounding."""


def slope_of(switch: Expr, name: str) -> Expr | None:
    """Its derivative, if that has a formula."""
    try:
        return differentiate(switch, name)
    except StudyError:  # It has no formula for its slope, and is then searched without one.
        return None


def _bounds(formula: Expr, name: str, boxes: Array) -> Array:
    if formula.is_number:
        return np.full(boxes.shape, formula.value)
    return enclose(walk(formula), {symbol(name): boxes})[formula]


def _separating_points(switch: Expr, slope: Expr | None, axis: Axis, edges: Array) -> Array:
    """Points with at most one zero of the switch between neighbours. It must be continuous between `edges`."""
    points, boxes = [edges], np.array([edges[:-1], edges[1:]])
    for _ in range(_MOST_ROUNDS):
        inner = np.array([np.nextafter(boxes[0], np.inf), np.nextafter(boxes[1], -np.inf)])
        low, high = _bounds(switch, axis.name, inner)
        unsettled = (low < 0) & (high > 0) & (inner[0] < inner[1])
        if slope is not None:
            least, most = _bounds(slope, axis.name, inner)
            unsettled &= ~(((least >= 0) | (most <= 0)) & np.isfinite(high - low))
        if not unsettled.any():
            break
        if unsettled.sum() > 2 * MAX_BREAKPOINTS:
            raise _too_many(axis)
        parts = np.linspace(boxes[0, unsettled], boxes[1, unsettled], _PARTS + 1, axis=1)
        points.append(parts.ravel())
        boxes = np.array([parts[:, :-1].ravel(), parts[:, 1:].ravel()])
    return np.unique(np.concatenate(points))


def _too_many(axis: Axis) -> StudyError:
    return StudyError(
        f"a formula switches over {MAX_BREAKPOINTS:,} times along {axis.name}, or stays within rounding of "
        "switching. Shorten the range, or simplify the comparison."
    )


def _bisect(switch: Expr, name: str, points: Array) -> Array:
    """Where the sign changes between neighbouring points, down to neighbouring floats."""
    signs = np.sign(evaluate(switch, {name: points}))
    points, signs = points[np.abs(signs) == 1], signs[np.abs(signs) == 1]
    changes = np.flatnonzero(signs[:-1] != signs[1:])
    low, high = points[changes], points[changes + 1]
    while (np.nextafter(low, high) < high).any():
        middle = np.where((low < 0) & (high > 0), 0.0, (low + high) / 2)
        side = np.sign(evaluate(switch, {name: middle})) * signs[changes]
        low, high = np.where(side < 0, low, middle), np.where(side > 0, high, middle)
    return _rounded(low)


def _rounded(zeros: Array) -> Array:
    """A zero within rounding of a short decimal is that decimal. A solution may rise as a root of the time since."""
    return np.array([float(short_decimal(zero) or zero) for zero in zeros.tolist()])


def linear_zero(formula: Expr, name: str) -> tuple[float, float] | None:
    """The zero and the slope of a formula that is a straight line in one coordinate, or else None."""
    if formula.has_terms or formula.names != {name} or any(switch_of(node) for node in walk(formula)):
        return None
    slope = slope_of(formula, name)
    if slope is None or not (slope.is_number and slope.value):
        return None
    return -substitute(formula, {symbol(name): number(0)}).value / slope.value + 0.0, slope.value


def _beside(known: Array, axis: Axis) -> Array:
    """Some breakpoints, and points on both sides of them and inside the ends.

    Rounding moves a formula's own jump off its breakpoint, and a sign that is read past the jump would hide a zero.
    """
    cuts = np.union1d(known, axis.finite_ends)
    margins = np.multiply.outer(_CLEAR_OF_ROUNDING, np.diff(cuts))
    clear = np.append(cuts[:-1] + margins, cuts[1:] - margins)
    return np.concatenate([np.nextafter(known, -np.inf), known, np.nextafter(known, np.inf), clear])


def _with_turns(switch: Expr, axis: Axis) -> Array:
    """Points that follow a switch with an operator on a formula, and the vertex of the parabola at each peak or dip.

    That formula is a polynomial on some hundred even panels, so only the start and the other parts can be sharper.
    """
    points = np.union1d(axis.scan(_SCAN), landmarks([switch], [axis])[0])
    points = np.union1d(points, points[0] + (points[_CROWDED] - points[0]) * _TOWARD_START)
    return np.union1d(points, vertices(switch, axis.name, points))


def vertices(formula: Expr, name: str, points: Array) -> Array:
    """That of the parabola at each peak or dip among a formula's values at some points."""
    steps = np.diff(evaluate(formula, {name: points}))
    turns = np.flatnonzero(steps[:-1] * steps[1:] < 0)
    shares = steps[turns] / (steps[turns] - steps[turns + 1])
    return np.asarray(np.interp(np.nan_to_num(turns + 0.5 + shares), np.arange(len(points)), points))


def zeros_of(switch: Expr, axis: Axis, known: Array) -> Array:
    """The zeros of a switch, given those of the switches inside it."""
    if (line := linear_zero(switch, axis.name)) is not None:
        return np.array(line[:1])
    beside = _beside(known, axis)
    if any(node.kind == "known" for node in walk(switch)):
        return _bisect(switch, axis.name, np.union1d(_with_turns(switch, axis), beside))
    edges = np.union1d(axis.cells(_FIRST_CELLS), beside)
    return _bisect(switch, axis.name, _separating_points(switch, slope_of(switch, axis.name), axis, edges))


def reaching(formula: Expr, values: Array, axis: Axis) -> Array:
    """The points at which a formula passes any of some values. Those of a straight line may lie off the axis."""
    if (line := linear_zero(formula, axis.name)) is not None:
        return np.asarray(line[0] + values / line[1])
    least, most = extremes(formula, [axis])
    passed = values[(values > least) & (values < most)].tolist()
    return np.concatenate([[], *(zeros_of(formula - value, axis, np.empty(0)) for value in passed)])


def _refuse_lost_rows(tables: Sequence[Expr], axis: Axis) -> None:
    """Breakpoints a few floats apart count as one, and the slope between them would then reach beyond."""
    for table in (each for each in tables if not each.content.jumps):
        knots = np.sort(reaching(table.args[0], table.content.knots, axis))
        if len(close := knots[1:][np.diff(knots) <= _SAME_POINT * np.abs(knots[1:])]):
            raise StudyError(
                f"a table has two rows at {axis.name} = {close[0]:g} that floats can barely tell apart. Move them "
                'further apart, or for jumps set interpolation = "step".'
            )


def _refuse_lost_pulses(nodes: Sequence[Expr], switches: Iterable[Expr], name: str) -> None:
    """Breakpoints a few floats apart count as one, so no formula may be 0 but between them."""
    zeros = np.unique([line[0] for each in switches if (line := linear_zero(each, name))])
    for index in np.flatnonzero(np.diff(zeros) <= _SAME_POINT * np.abs(zeros[1:])).tolist():
        low, high = zeros[index : index + 2].tolist()
        around = {name: np.array([low - (high - low), (low + high) / 2, high + (high - low)])}
        for node in nodes:
            if node.names == {name} and not (node.has_terms or node.is_opaque):
                before, between, after = evaluate(node, around)
                if between and not (before or after):
                    raise StudyError(
                        f"a pulse at {name} = {low:g} is too brief for floats to resolve there. Widen it and keep its "
                        "area, or write an impulse as the derivative of a step."
                    )


def breakpoints(nodes: Sequence[Expr], orders: Iterable[Expr], axis: Axis) -> Array:
    """The inner points of an axis where a switch among `nodes` flips, or an order crosses an integer."""
    switches = [switch for node in nodes if (switch := switch_of(node))]
    for order in orders:
        if order.names == {axis.name}:
            least, most = extremes(order, [axis])
            switches += [order - whole for whole in range(math.ceil(least), math.floor(most) + 1)]
    tables = [node for node in nodes if node.function and node.names == {axis.name} and node.content.knots is not None]
    found = np.unique(np.concatenate([[], *(reaching(each.args[0], each.content.knots, axis) for each in tables)]))
    found = found[(found > axis.start) & (found < axis.stop)]
    most = len(found) + MAX_BREAKPOINTS
    for switch in dict.fromkeys(switches):
        if switch.names == {axis.name} and not switch.has_terms:
            found = np.union1d(found, zeros_of(switch, axis, found))
            found = found[(found > axis.start) & (found < axis.stop)]
        if len(found) > most:
            raise _too_many(axis)
    margin = _SAME_POINT * np.abs(found)
    distinct = np.diff(found, prepend=-np.inf) > margin
    if not distinct.all():
        _refuse_lost_pulses(nodes, switches, axis.name)
        _refuse_lost_rows(tables, axis)
    return np.asarray(found[distinct & (found > axis.start + margin) & (found < axis.stop - margin)])
