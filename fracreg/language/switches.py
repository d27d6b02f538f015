"""Where formulas jump or have corners.

Method: the zeros of each switch are isolated by interval arithmetic. A box is dropped once its bounds exclude 0, or
once the bounds on the slope show that it holds one zero at most. Each zero is then bisected to neighbouring floats.
Cost: for each switch that is not linear, a few passes over some hundred boxes, and 60 evaluations.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import differentiate, expand
from fracreg.language.domain import Axis
from fracreg.language.functions import (
    ADD,
    COMPARISONS,
    DIVIDE,
    MULTIPLY,
    REAL_POWER,
    SIDE,
    SUBTRACT,
    WHERE,
    WHOLE_POWER,
)
from fracreg.language.intervals import enclose
from fracreg.language.landmarks import landmarks
from fracreg.language.precision import short_decimal
from fracreg.language.program import evaluate
from fracreg.language.survey import extremes
from fracreg.language.tree import Expr, apply, number, substitute, symbol, terms_of, walk
from fracreg.language.vocabulary import call, switch_of

MAX_BREAKPOINTS = 200_000
_FIRST_CELLS, _PARTS = 64, 8
_MOST_ROUNDS = 110
"""Each divides by 8, so these find a zero at 1e-100 of the range from its start."""
_SCAN = 8193
"""The points at which a switch is sampled if it holds a fractional operator on a formula, which has no bounds."""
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


def _zeros(switch: Expr, axis: Axis, known: Array) -> Array:
    """The zeros of a switch, given those of the switches inside it."""
    if (line := linear_zero(switch, axis.name)) is not None:
        return np.array(line[:1])
    beside = _beside(known, axis)
    if any(node.kind == "known" for node in walk(switch)):
        return _bisect(switch, axis.name, np.union1d(axis.scan(_SCAN), beside))
    edges = np.union1d(axis.cells(_FIRST_CELLS), beside)
    return _bisect(switch, axis.name, _separating_points(switch, slope_of(switch, axis.name), axis, edges))


def reaching(formula: Expr, values: Array, axis: Axis) -> Array:
    """The points at which a formula passes any of some values. Those of a straight line may lie off the axis."""
    if (line := linear_zero(formula, axis.name)) is not None:
        return np.asarray(line[0] + values / line[1])
    least, most = extremes(formula, [axis])
    passed = values[(values > least) & (values < most)].tolist()
    return np.concatenate([[], *(_zeros(formula - value, axis, np.empty(0)) for value in passed)])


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
            found = np.union1d(found, _zeros(switch, axis, found))
            found = found[(found > axis.start) & (found < axis.stop)]
        if len(found) > most:
            raise _too_many(axis)
    margin = _SAME_POINT * np.abs(found)
    distinct = np.diff(found, prepend=-np.inf) > margin
    if not distinct.all():
        _refuse_lost_pulses(nodes, switches, axis.name)
    return np.asarray(found[distinct & (found > axis.start + margin) & (found < axis.stop - margin)])


class Jumps(NamedTuple):
    """How the formulas in an expression jump along an axis."""

    inside: Array
    """The inner points at which they do."""
    after_start: bool
    """Whether the value at the start differs from those just after it, as that of t > 0 does."""
    at_start: bool
    """Whether it differs from those just before, as that of t >= 0 does. Then nothing says if that is a step."""
    unseen: bool = False
    """Whether it calls a Python function or switches with the unknowns, and so may jump anywhere."""

    def __bool__(self) -> bool:
        return bool(len(self.inside)) or self.after_start or self.unseen


_PLAIN = (ADD, SUBTRACT, MULTIPLY, DIVIDE, WHOLE_POWER)
_OTHER_POINTS = 33
"""Along each other axis, at which a formula is tested for a jump."""
_MOST_LINES = 100
"""On which a jump that moves is sought."""
_FURTHER, _STAYS = 1000, 0.9
"""A difference across a gap is a jump if it keeps this share of its size across a gap so many times wider."""
_ROUNDING = 1e-13
_STEEP = 1e-9
"""Beside a low power, a difference above this share of a formula's size may hold a jump, and counts as one."""


def _gap(axis: Axis, places: Array) -> Array:
    """A distance that is far below any feature of a formula, and yet takes a point past a few floats."""
    length = axis.stop - axis.start if axis.bounded else 1.0
    return np.asarray(np.maximum(4 * np.spacing(np.abs(places)), 1e-60 * length))


def telling_points(formula: Expr, axes: Sequence[Axis], along: Axis) -> dict[str, Array]:
    """Points across an axis that leave out none of a formula's pieces or narrow features, as flat coordinates."""
    others = [axis for axis in axes if axis != along and axis.name in formula.names]
    if not others:
        return {}
    narrow, lines = dict(zip(axes, landmarks([formula], axes), strict=True)), []
    for axis in others:
        points = np.union1d(axis.scan(_OTHER_POINTS // len(others)), breakpoints(walk(formula), [], axis))
        lines.append(np.concatenate([points, (points[1:] + points[:-1]) / 2, narrow[axis]]))
    return {axis.name: each.ravel() for axis, each in zip(others, np.meshgrid(*lines), strict=True)}


def _differs(formula: Expr, axes: Sequence[Axis], index: int, places: Array, left: int, right: int) -> Array:
    """For each place, whether a formula jumps between so many small gaps to its left and to its right."""
    axis = axes[index]
    others = {name: each[:, None] for name, each in telling_points(formula, axes, axis).items()}
    differences = []
    for gap in (_gap(axis, places), _FURTHER * _gap(axis, places)):
        before = evaluate(formula, others | {axis.name: places - left * gap})
        after = evaluate(formula, others | {axis.name: places + right * gap})
        differences.append(np.abs(after - before))
    near, far = differences
    jumps = (near > _STAYS * far) & (near > _ROUNDING * (np.abs(before) + np.abs(after)))
    sizes = np.abs(evaluate(formula, others | {axis.name: axis.scan(_OTHER_POINTS)}))
    jumps |= near > _STEEP * sizes[np.isfinite(sizes)].max(initial=0) + _STEEP * np.abs(after)
    return np.asarray(np.atleast_2d(jumps).any(axis=0))


def _differs_at_ends(formula: Expr, axes: Sequence[Axis], axis: Axis) -> bool:
    others = {name: each[:, None] for name, each in telling_points(formula, axes, axis).items()}
    ends = np.array([axis.start, axis.stop])
    points = np.append(ends + [1, -1] * _gap(axis, ends), axis.scan(_OTHER_POINTS))
    values = np.atleast_2d(evaluate(formula, others | {axis.name: points}))
    return bool(np.abs(values[:, 0] - values[:, 1]).max() > _ROUNDING * np.nanmax(np.abs(values)))


def from_the_right(formula: Expr, axis: Axis) -> Expr:
    """A formula as it is at the start of an axis.

    A corner's slope is the one that follows it. A staircase such as floor(t) is on the step that it begins with.
    """
    just_after = {axis.name: axis.start + _FURTHER * _gap(axis, np.array(axis.start))}
    settled = {}
    for node in walk(formula):
        if node.function and node.function.jumps and node.names == {axis.name} and not node.has_terms:
            after = float(evaluate(node, just_after))
            # A start such as 0.3/0.1 falls a rounding short of its step.
            is_rounded = evaluate(node.args[0], {axis.name: axis.start}) % 1 != 0
            begun = {axis.name: axis.start + 2 * np.spacing(abs(axis.start)) if is_rounded else axis.start}
            is_level = node.function not in COMPARISONS.values() and after == evaluate(node, begun)
            if node.function is SIDE or is_level:
                settled[node] = number(after)
    return substitute(formula, settled)


def from_one_side(formula: Expr, axis: Axis, place: float, side: int) -> Expr:
    """A formula with each of its switches along an axis as it is just before a place, or for a side of 1, after it."""
    beside = {axis.name: place + side * _FURTHER * _gap(axis, np.array(place))}
    switches = [node for node in walk(formula) if node.function and node.function.jumps and not node.has_terms]
    values = {node: float(evaluate(node, beside)) for node in switches if node.names == {axis.name}}
    return substitute(formula, {node: number(value) for node, value in values.items() if math.isfinite(value)})


def with_inner_slopes(formula: Expr, axes: Sequence[Axis]) -> Expr:
    """A formula in which the slope at a corner that lies on an end of an axis is the one inside."""
    mended: dict[Expr, Expr] = {}
    for node in walk(formula):
        if node.function and node.function.is_slope and node.function.jumps and not node.has_terms:
            for axis in (each for each in axes if node.names == {each.name}):
                for end in axis.finite_ends:
                    inside = from_one_side(node, axis, end, 1 if end == axis.start else -1)
                    if inside.value != evaluate(node, {axis.name: end}):
                        is_end = apply(COMPARISONS["=="], symbol(axis.name), end)
                        mended[node] = apply(WHERE, is_end, inside, mended.get(node, node))
    return substitute(formula, mended) if mended else formula


def takes_new_value(nodes: Iterable[Expr], axis: Axis, places: Array) -> Array:
    """At which places the formulas that jump have their new values already, as t >= 1 has at 1 and t > 1 has not."""
    around = {axis.name: places + np.multiply.outer([-_FURTHER, 0, _FURTHER], _gap(axis, places))}
    is_new, is_old = np.zeros((2, len(places)), dtype=bool)
    for node in nodes:
        if node.function and (node.function.jumps or node.function.opaque) and node.names == {axis.name}:
            if node.has_terms or node.function is SIDE:
                continue
            before, at, after = evaluate(node, around)
            jumps = np.abs(after - before) > _STEEP * (np.abs(before) + np.abs(after))
            is_new |= jumps & (np.abs(after - at) < np.abs(at - before))
            is_old |= jumps & (np.abs(after - at) >= np.abs(at - before)) & (node.function.switch is not None)
    return np.asarray(is_new & ~is_old)


def jumps_with_unknowns(expression: Expr) -> bool:
    """Whether it holds a step in the unknowns, also as y/abs(y). No derivative shows that, being 0 on both sides."""
    nodes = [node for node in walk(expression) if node.has_terms]
    if any(node.function and node.function.jumps and terms_of([node]) for node in nodes):
        return True
    divisors = {factor for node in nodes if node.content is DIVIDE for factor in _factors(node.args[1])}
    corners = [node for node in nodes if node.function and node.function.switch == "a"]
    return any(divisors & {node, node.args[0]} for node in corners)


def _factors(product: Expr) -> list[Expr]:
    return [each for arg in product.args for each in _factors(arg)] if product.content is MULTIPLY else [product]


def _poles(nodes: Sequence[Expr], axis: Axis) -> list[Expr]:
    """Formulas along an axis at whose zeros some node is infinite, so that a bounded function of it may jump."""
    poles = []
    for node in nodes:
        if node.content is DIVIDE or (node.content is WHOLE_POWER and node.args[1].value < 0):
            divisor = node.args[1 if node.content is DIVIDE else 0]
            poles.append(call("sin", divisor.args[0]) if _is_tangent(divisor) else divisor)
        elif _is_tangent(node):
            poles.append(call("cos", node.args[0]))
    return [each for each in dict.fromkeys(poles) if each.names == {axis.name} and not each.has_terms]


def _turns_under_roots(nodes: Sequence[Expr], axis: Axis) -> list[Expr]:
    """The slopes of the bases of inverse roots. Where one touches 0, as 1 - cos(t) does, its root has a corner."""
    roots = [node for node in nodes if node.content is REAL_POWER and node.args[1].value < 0]
    bases = [node.args[0] for node in roots if node.args[0].names == {axis.name}]
    return [slope for base in bases if (slope := slope_of(base, axis.name)) and slope.names]


def _is_tangent(node: Expr) -> bool:
    return node.function is not None and node.function.name == "tan"


def _refuse_unmarked_jumps(parts: Iterable[Expr], axes: Sequence[Axis], index: int, marked: Array) -> None:
    """A jump such as that of atan(1/t) is no breakpoint, so its impulse would be lost."""
    axis = axes[index]
    for part in parts:
        # Only a function can turn a pole into a jump.
        inner = walk(*(arg for node in walk(part) if node.function and node.content not in _PLAIN for arg in node.args))
        for pole in [*_poles(inner, axis), *_turns_under_roots(walk(part), axis)]:
            places = np.setdiff1d(_zeros(pole, axis, marked), marked)
            places = places[(places > axis.start) & (places < axis.stop)]
            if len(places) and (jumps := _differs(part, axes, index, places, 1, 1)).any():
                raise StudyError(
                    f"a formula under a derivative jumps at {axis.name} = {places[jumps][0]:.6g}, where a part of it "
                    "is infinite. Write the jump with sign, floor or where, or the corner that it comes from with abs."
                )


def _has_moving_jump(expression: Expr, axes: Sequence[Axis], index: int) -> bool:
    """Whether it jumps along an axis at a place that depends on another, as seen on some lines along the first."""
    axis = axes[index]
    steps = [node for node in walk(expression) if node.function and node.function.jumps and not node.has_terms]
    if not any(axis.name in node.names and len(node.names) > 1 for node in steps):
        return False
    for part in _formulas_in(expression):
        if axis.name not in part.names or any(node.kind == "known" for node in walk(part)):
            continue
        across = telling_points(part, axes, axis)
        lines = list(zip(*across.values(), strict=True))
        for place in lines[:: len(lines) // _MOST_LINES + 1]:
            on_line = substitute(part, {symbol(name): number(at) for name, at in zip(across, place, strict=True)})
            if jumps_of(on_line, [axis], 0):
                return True
    return False


def _formulas_in(expression: Expr) -> set[Expr]:
    """Its largest parts that hold no unknowns."""
    if not expression.has_terms:
        return {expression}
    return {arg for node in walk(expression) if node.has_terms for arg in node.args if not arg.has_terms}


def jumps_at_seam(expression: Expr, axes: Sequence[Axis], axis: Axis) -> bool:
    """Whether any formula in an expression would jump if its axis wrapped."""
    parts = [part for part in _formulas_in(expand(expression)) if axis.name in part.names]
    return any(_differs_at_ends(part, axes, axis) for part in parts)


def jumps_of(expression: Expr, axes: Sequence[Axis], index: int) -> Jumps:
    """Where along one axis a formula, or a known factor or summand of an expression, is discontinuous."""
    axis, expression = axes[index], expand(expression)
    nodes = walk(expression)
    calls_python = any(node.is_opaque and (axis.name in node.names or node.has_terms) for node in nodes)
    # Each component of a vector that is kept whole may jump at a place of its own.
    by_component = any(
        node.function and node.function.jumps and node.has_terms and axis.name in node.names for node in nodes
    )
    if jumps_with_unknowns(expression) or calls_python or by_component or _has_moving_jump(expression, axes, index):
        return Jumps(np.empty(0), False, False, unseen=True)
    along = [node for node in nodes if node.kind == "call" and axis.name in node.names]
    has_poles = bool(_poles(along, axis) or _turns_under_roots(along, axis))
    if not (has_poles or any(node.content.jumps for node in along)):
        return Jumps(np.empty(0), False, False)
    parts = _formulas_in(expression)
    places, start = breakpoints(nodes, [], axis), np.array([axis.start])
    with np.errstate(all="ignore"):
        _refuse_unmarked_jumps(parts if has_poles else (), axes, index, places)
    if not (len(places) or any(node.content.jumps for node in along)):
        return Jumps(np.empty(0), False, False)
    inside, after_start, at_start = np.zeros(len(places), dtype=bool), False, False
    with np.errstate(all="ignore"):
        for part in parts:
            inside |= _differs(part, axes, index, places, 1, 1)
            if math.isfinite(axis.start):
                after_start |= bool(_differs(from_the_right(part, axis), axes, index, start, 0, 1))
                at_start |= bool(_differs(from_the_right(part, axis), axes, index, start, 1, 0))
    return Jumps(places[inside], after_start, at_start and not after_start)
