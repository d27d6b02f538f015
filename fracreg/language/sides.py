"""Which side a formula takes exactly at one of its switches, as at a wall or the start."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis
from fracreg.language.functions import COMPARISONS, DIVIDE, MULTIPLY, SIDE, WHERE
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, apply, number, substitute, symbol, walk

FURTHER = 1000
"""So many gaps from a switch, a formula is clear of its own rounding."""
CLEAR = 4
"""So many take a point past the rounding of a switch, and of an element's edge."""
STEEP = 1e-9
"""Beside a low power, a difference above this share of a formula's size may hold a jump, and counts as one."""


def gap_at(axis: Axis, places: Array) -> Array:
    """A distance that is far below any feature of a formula, and yet takes a point past a few floats."""
    length = axis.stop - axis.start if axis.bounded else 1.0
    return np.asarray(np.maximum(4 * np.spacing(np.abs(places)), 1e-60 * length))


def steps_along(nodes: Iterable[Expr], name: str) -> list[Expr]:
    """The nodes that jump with one coordinate alone."""
    steps = [node for node in nodes if node.function and node.function.jumps]
    return [node for node in steps if node.names == {name} and not node.has_terms]


def flips_between(steps: Iterable[Expr], name: str, before: Array, after: Array) -> Array:
    """For each pair of points, whether any of some steps differs."""
    flips = np.zeros(len(before), dtype=bool)
    for step in steps:
        flips |= evaluate(step, {name: before}) != evaluate(step, {name: after})
    return flips


def clear_of_steps(nodes: Iterable[Expr], axis: Axis, place: float) -> float:
    """A place, or if any node jumps there, one just inside the axis, or on the side that it names, or before."""
    places, steps = np.array([place]), steps_along(nodes, axis.name)
    reach = CLEAR * gap_at(axis, np.abs([place, *axis.finite_ends]).max())
    if not flips_between(steps, axis.name, places - reach, places + reach).item():
        return place
    is_after = place == axis.start or (place < axis.stop and takes_new_value(steps, axis, places).item())
    return float(place + reach if is_after else place - reach)


def from_the_right(formula: Expr, axis: Axis) -> Expr:
    """A formula as it is at the start of an axis.

    A corner's slope is the one that follows it. A staircase such as floor(t) is on the step that it begins with.
    """
    just_after = {axis.name: axis.start + FURTHER * gap_at(axis, np.array(axis.start))}
    settled = {}
    for node in steps_along(walk(formula), axis.name):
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
    beside = {axis.name: place + side * FURTHER * gap_at(axis, np.array(place))}
    values = {node: float(evaluate(node, beside)) for node in steps_along(walk(formula), axis.name)}
    return substitute(formula, {node: number(value) for node, value in values.items() if math.isfinite(value)})


def on_an_end(expression: Expr, axis: Axis, end: float, may_step: bool) -> Expr:
    """An expression, ready to be taken at an end of an axis.

    A slope is the one inside. So is a factor of an unknown, unless it `may_step` there, as at the start of time. Any
    other formula has its own value there.
    """
    side = 1 if end == axis.start else -1
    new: dict[Expr, Expr] = {}
    for node in walk(expression):
        args = [new[arg] for arg in node.args]
        if node.has_terms and node.content in (MULTIPLY, DIVIDE) and not may_step:
            args = [arg if arg.has_terms else from_one_side(arg, axis, end, side) for arg in args]
        new[node] = node if tuple(args) == node.args else node.with_args(args)
        if node.function and node.function.is_slope and node.function.jumps:
            new[node] = from_one_side(node, axis, end, side)
    return from_the_right(new[expression], axis) if end == axis.start else new[expression]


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
    around = {axis.name: places + np.multiply.outer([-FURTHER, 0, FURTHER], gap_at(axis, places))}
    is_new, is_old = np.zeros((2, len(places)), dtype=bool)
    for node in nodes:
        if node.function and (node.function.jumps or node.function.opaque) and node.names == {axis.name}:
            if node.has_terms or node.function is SIDE:
                continue
            before, at, after = evaluate(node, around)
            jumps = np.abs(after - before) > STEEP * (np.abs(before) + np.abs(after))
            is_new |= jumps & (np.abs(after - at) < np.abs(at - before))
            is_old |= jumps & (np.abs(after - at) >= np.abs(at - before)) & (node.function.switch is not None)
    return np.asarray(is_new & ~is_old)
