"""The periodic terms of a problem that evolves. One too faint to be seen may still drive a mode in resonance."""

import math
from collections.abc import Iterable

import numpy as np

from fracreg.api import Expr, Problem, evaluate
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT
from fracreg.language.interference import interfering
from fracreg.language.named import KernelMemory
from fracreg.language.operators import Delayed
from fracreg.language.sampling import SCAN
from fracreg.language.sharpness import holding
from fracreg.language.switches import linear_zero
from fracreg.language.tree import number, substitute, symbol, walk
from fracreg.language.vocabulary import is_periodic
from fracreg_collocation.marching.growth import SHARP

_DWELLING = 0.9
"""A sweep counts with the frequency that it stays below for this share of the time. That of sin(1/t) has no bound."""


def _may_resonate(problem: Problem, time: int) -> bool:
    """That takes two states, which an integral, a kernel or a delay also supplies, or a loop in space."""
    if sum(problem.analysis.order(name, time) for name in problem.unknowns) >= 2:
        return True
    operators = problem.analysis.operators(time)
    has_state = any(isinstance(each, KernelMemory | Delayed) or each.order.value < 0 for each in operators)
    has_loop = any(len(each.positions) > 1 for each in problem.conditions if each.axis != time)
    return has_state or has_loop or bool(problem.scope.periodic)


def may_interfere(problem: Problem, axis: int) -> bool:
    """Whether the formulas have so many waves along an axis that they may cancel everywhere but in a pulse."""
    return bool(interfering(problem.analysis.nodes, problem.names[axis]))


def _phase_of(node: Expr) -> tuple[Expr, float] | None:
    """The argument and the period of a function that swings. Bessel's does so at the pace of a sine."""
    if node.function and node.function.name == "besselj":
        return node.args[-1], 2 * math.pi
    return (node.args[0], node.content.period) if is_periodic(node) else None


def _functions_of_time(problem: Problem, time: int, is_observed: bool = False) -> list[Expr]:
    """The calls that hold a periodic function of time and no unknown, at one point in space.

    They count if they may resonate, or if a formula `is_observed`, which may magnify a ripple as a derivative does.
    """
    if not (is_observed or _may_resonate(problem, time) or may_interfere(problem, time)):
        return []
    name, nodes = problem.names[time], problem.analysis.nodes
    under_operators = walk(*(node.content.derivatives[0] for node in nodes if node.kind == "known"))
    somewhere = {symbol(axis.name): number(axis.scan(3)[1]) for axis in problem.axes if axis.name != name}
    calls = [node for node in (*nodes, *under_operators) if node.function and name in node.names and not node.has_terms]
    swinging = holding(calls, filter(_phase_of, walk(*calls)))
    calls = [node for node in calls if node in swinging]
    calls = [node if node.names == {name} else substitute(node, somewhere) for node in calls]
    return [each for each in dict.fromkeys(calls) if each.names == {name}]


def _phases_among(nodes: Iterable[Expr]) -> list[tuple[Expr, float]]:
    return list(dict.fromkeys(phase for each in nodes if (phase := _phase_of(each))))


def phases(problem: Problem, time: int, is_observed: bool = False) -> list[tuple[Expr, float]]:
    """The argument and the period of each periodic function of time."""
    return _phases_among(_functions_of_time(problem, time, is_observed))


def leading_phases(problem: Problem, time: int, is_observed: bool) -> list[tuple[Expr, float]]:
    """Those that could limit a step. Of all that turn at a steady rate, only the fastest can."""
    lines = {each: linear_zero(each[0], problem.names[time]) for each in phases(problem, time, is_observed)}
    rates = {each: abs(line[1]) / each[1] for each, line in lines.items() if line}
    return [each for each in lines if each not in rates] + sorted(rates, key=rates.__getitem__)[-1:]


def phases_in_unknowns(problem: Problem, is_observed: bool) -> list[tuple[Expr, float]]:
    """The argument and the period of those whose argument holds an unknown, in a problem in time alone."""
    if problem.space is not None or not (is_observed or _may_resonate(problem, 0) or may_interfere(problem, 0)):
        return []
    return _phases_among(node for node in problem.analysis.nodes if node.has_terms)


def with_harmonics(problem: Problem, time: int) -> list[Expr]:
    """Nonlinear functions of a periodic one, such as tanh(50 sin t) or sin(t)^5, whose harmonics may resonate too."""
    functions = _functions_of_time(problem, time)
    holders = holding(functions, filter(is_periodic, walk(*functions)))

    def is_nonlinear(node: Expr) -> bool:
        swinging = [arg for arg in node.args if arg in holders]
        is_scaled = node.function is DIVIDE and node.args[1].is_number
        if node.function in (ADD, SUBTRACT) or is_scaled or node.content.jumps:
            return False
        return len(swinging) > (1 if node.function is MULTIPLY else 0)

    return list(filter(is_nonlinear, functions))


def repeats_corners(problem: Problem, time: int) -> bool:
    """Whether a formula has so many jumps or corners that the ringing which each sets off may add up."""
    return _may_resonate(problem, time) and len(problem.analysis.breakpoints[time]) > SHARP


def frequencies(problem: Problem, time: int) -> set[float]:
    """The angular frequencies of the periodic functions of time."""
    times, found = problem.axes[time].scan(SCAN), set()
    for phase, period in phases(problem, time):
        rates = np.abs(np.diff(evaluate(phase, {problem.names[time]: times})) / np.diff(times))
        found.add(2 * math.pi / period * float(np.quantile(np.nan_to_num(rates), _DWELLING)))
    return found
