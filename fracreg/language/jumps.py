"""Whether a formula truly jumps, so that its derivative holds an impulse.

Method: its values are compared across two gaps, at each breakpoint, pole or seam, on lines that leave out none of its
pieces. A jump stays as the gap narrows, and a root or a steep slope does not.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import expand, partials
from fracreg.language.domain import Axis
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, REAL_POWER, SUBTRACT, WHOLE_POWER
from fracreg.language.landmarks import landmarks
from fracreg.language.program import evaluate
from fracreg.language.sides import FURTHER, STEEP, flips_between, from_the_right, gap_at, steps_along
from fracreg.language.switches import breakpoints, slope_of, zeros_of
from fracreg.language.tree import Expr, number, operands, substitute, symbol, terms_of, walk, without_terms
from fracreg.language.vocabulary import call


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
"""These keep a pole a pole."""
_OTHER_POINTS = 33
"""Along each other axis, at which a formula is tested for a jump."""
_MOST_LINES = 100
"""On which a jump that moves is sought."""
_STAYS = 0.9
"""A difference across a gap is a jump if it keeps this share of its size across a far wider one."""
_ROUNDING = 1e-13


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
    for gap in (gap_at(axis, places), FURTHER * gap_at(axis, places)):
        before = evaluate(formula, others | {axis.name: places - left * gap})
        after = evaluate(formula, others | {axis.name: places + right * gap})
        differences.append(np.abs(after - before))
    near, far = differences
    jumps = (near > _STAYS * far) & (near > _ROUNDING * (np.abs(before) + np.abs(after)))
    sizes = np.abs(evaluate(formula, others | {axis.name: axis.scan(_OTHER_POINTS)}))
    jumps |= near > STEEP * sizes[np.isfinite(sizes)].max(initial=0) + STEEP * np.abs(after)
    return np.asarray(np.atleast_2d(jumps).any(axis=0))


def _differs_at_ends(formula: Expr, axes: Sequence[Axis], axis: Axis) -> bool:
    others = {name: each[:, None] for name, each in telling_points(formula, axes, axis).items()}
    ends = np.array([axis.start, axis.stop])
    points = np.append(ends + [1, -1] * gap_at(axis, ends), axis.scan(_OTHER_POINTS))
    values = np.atleast_2d(evaluate(formula, others | {axis.name: points}))
    return bool(np.abs(values[:, 0] - values[:, 1]).max() > _ROUNDING * np.nanmax(np.abs(values)))


def jumps_with_unknowns(expression: Expr) -> bool:
    """Whether it holds a step in the unknowns, also as y/abs(y). No derivative shows that, being 0 on both sides."""
    nodes = [node for node in walk(expression) if node.has_terms]
    if any(node.function and node.function.jumps and terms_of([node]) for node in nodes):
        return True
    divisors = {factor for node in nodes if node.content is DIVIDE for factor in operands(node.args[1], [MULTIPLY])}
    corners = [node for node in nodes if node.function and node.function.switch == "a"]
    return any(divisors & {node, node.args[0]} for node in corners)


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
            places = np.setdiff1d(zeros_of(pole, axis, marked), marked)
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
    for part in formulas_in(expression):
        if axis.name not in part.names or any(node.kind == "known" for node in walk(part)):
            continue
        across = telling_points(part, axes, axis)
        lines = list(zip(*across.values(), strict=True))
        for place in lines[:: len(lines) // _MOST_LINES + 1]:
            on_line = substitute(part, {symbol(name): number(at) for name, at in zip(across, place, strict=True)})
            if jumps_of(on_line, [axis], 0):
                return True
    return False


def formulas_in(expression: Expr) -> set[Expr]:
    """Its largest parts that hold no unknowns."""
    if not expression.has_terms:
        return {expression}
    return {arg for node in walk(expression) if node.has_terms for arg in node.args if not arg.has_terms}


def jumps_at_seam(expression: Expr, axes: Sequence[Axis], axis: Axis) -> bool:
    """Whether a formula, or else any factor of the unknowns in an expression, would jump if its axis wrapped."""
    whole = expand(expression)
    factors = partials(whole).values() if whole.has_terms else [whole]
    parts = [part for factor in factors for part in formulas_in(factor) if axis.name in part.names]
    return any(_differs_at_ends(part, axes, axis) for part in parts)


def steps_at_an_end(expression: Expr, axes: Sequence[Axis], index: int) -> set[str]:
    """The unknowns whose factors jump exactly at an end of an axis, with "" for the summand that holds none.

    A flux has none if the factor of its derivative jumps there too, since it is then continuous.
    """
    axis, ends = axes[index], np.array(axes[index].finite_ends)
    if not (len(ends) and steps_along(walk(expression), axis.name)):
        return set()
    whole, reach = expand(expression), FURTHER * gap_at(axis, ends)

    def jumps_there(part: Expr) -> bool:
        steps = [step for step in steps_along(walk(part), axis.name) if not step.content.is_slope]
        with np.errstate(all="ignore"):
            places = ends[flips_between(steps, axis.name, ends - reach, ends + reach)]
            return bool(len(places) and _differs(part, axes, index, places, 1, 1).any())

    jumping = [term for term, factor in partials(whole).items() if any(map(jumps_there, formulas_in(factor)))]
    if any(term.operators[index].order.value > 0 for term in jumping):
        return set()
    has_source = any(map(jumps_there, formulas_in(without_terms(whole))))
    return {term.unknown for term in jumping} | ({""} if has_source else set())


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
    parts = formulas_in(expression)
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
