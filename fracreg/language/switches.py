"""Where formulas jump, have corners, or peak."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError
from fracreg.language.calculus import differentiate
from fracreg.language.domain import Axis
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, walk

_SCAN = 8193
MAX_BREAKPOINTS = 2000


def _depends_only_on(node: Expr, axis: Axis) -> bool:
    return not node.has_terms and node.names == {axis.name}


def _zeros(switch: Expr, name: str, scan: Array) -> Array:
    """The points where the sign changes, by bisection down to neighbouring floats."""
    signs = np.sign(evaluate(switch, {name: scan}))
    scan, signs = scan[np.abs(signs) == 1], signs[np.abs(signs) == 1]
    changes = np.flatnonzero(signs[:-1] != signs[1:])
    low, high = scan[changes], scan[changes + 1]
    for _ in range(64 if len(changes) else 0):
        middle = np.where((low < 0) & (high > 0), 0.0, (low + high) / 2)
        side = np.sign(evaluate(switch, {name: middle})) * signs[changes]
        low, high = np.where(side >= 0, middle, low), np.where(side > 0, high, middle)
    return np.asarray(low)


def _turns(formula: Expr, axis: Axis) -> Array:
    """Where a formula turns. A peak between two points of a scan still changes the sign of its slope."""
    if _is_plain(formula):
        return np.empty(0)
    return _zeros(differentiate(formula, axis.name), axis.name, axis.scan(_SCAN))


def breakpoints(nodes: Sequence[Expr], orders: Iterable[Expr], axis: Axis) -> Array:
    """The inner points of an axis where a switch among `nodes` flips, or an order crosses an integer."""
    switches = [node.switch for node in nodes if node.switch is not None and _depends_only_on(node.switch, axis)]
    for order in orders:
        if _depends_only_on(order, axis):
            values = evaluate(order, {axis.name: axis.scan(_SCAN)})
            switches += [order - k for k in range(math.ceil(values.min()), math.floor(values.max()) + 1)]
    found = np.empty(0)
    for switch in switches:
        # Inner switches come first, and their zeros are where a narrow window such as abs(t - 5) < 0.001 lies.
        scan = np.unique(np.concatenate([axis.scan(_SCAN), found, _turns(switch, axis)]))
        found = np.union1d(found, _zeros(switch, axis.name, scan))
        if len(found) > MAX_BREAKPOINTS:
            raise RunError(f"the formulas switch over {MAX_BREAKPOINTS:,} times along {axis.name}. Shorten the range.")
    margin = 1e-13 * np.abs(found)
    distinct = np.diff(found, prepend=-np.inf) > margin
    return np.asarray(found[distinct & (found > axis.start + margin) & (found < axis.stop - margin)])


def first_jump(expression: Expr, axes: Sequence[Axis], index: int) -> float | None:
    """Where along one axis a known factor or summand of an expression is discontinuous, if anywhere."""
    axis, nodes = axes[index], walk(expression)
    if not any(node.op in ("where", "sign") for node in nodes):
        return None
    places = breakpoints(nodes, [], axis)
    others = {each.name: each.scan(9)[:, None] for each in axes}
    parts = {arg for node in nodes if node.has_terms for arg in node.args if not arg.has_terms}
    for part in parts if expression.has_terms else [expression]:
        near, far = (
            np.abs(
                evaluate(part, others | {axis.name: places + gap}) - evaluate(part, others | {axis.name: places - gap})
            )
            for gap in np.outer([1e-12, 1e-9], 1 + np.abs(places))
        )
        if (jumps := np.atleast_2d((near > 0.9 * far) & (near > 1e-13)).any(axis=0)).any():
            return float(places[jumps][0])
    return None


def narrow_peaks(nodes: Sequence[Expr], axis: Axis) -> Array:
    """The tops of bumps in the formulas that a coarse mesh could step over."""
    parts = [node for node in nodes if node.op in ("exp", "/", "^", "^real", "tanh", "erf", "erfc", "atan")]
    parts = [node for node in parts if _depends_only_on(node, axis) and not _is_plain(node)]
    scan = axis.scan(_SCAN if parts else 2)
    found: list[float] = []
    for part in parts:
        values = np.nan_to_num(evaluate(part, {axis.name: scan}), nan=0.0, posinf=0.0, neginf=0.0)
        slopes = np.abs(np.diff(values))
        top = 1 + np.flatnonzero((slopes[1:-1] > slopes[:-2]) & (slopes[1:-1] >= slopes[2:]))
        steep = top[(slopes[top] > 0.01 * np.ptp(values)) & (top > 4) & (top < _SCAN - 5)]
        found += scan[steep].tolist() if len(steep) <= 200 else []
        for turn in _turns(part.args[0], axis)[:200] if part.op == "exp" else ():
            curvature = -float(evaluate(differentiate(part.args[0], axis.name, times=2), {axis.name: turn}))
            spacing = np.diff(scan)[min(int(np.searchsorted(scan, turn)), len(scan) - 2)]
            if curvature * spacing**2 > 1:  # Too narrow for the scan itself.
                found += (turn + np.array([-9, -3, 0, 3, 9]) / math.sqrt(curvature)).tolist()
    return np.unique([point for point in found if axis.start < point < axis.stop])


def _is_plain(node: Expr) -> bool:
    """Whether a node is too simple to hold a bump, or too costly to scan."""
    return all(not arg.args for arg in node.args) or any(part.op in ("known", "mittag_leffler") for part in walk(node))
