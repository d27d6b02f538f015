"""The periodic terms of a problem that evolves. One too faint to be seen may still drive a mode in resonance."""

import math

import numpy as np

from fracreg.api import Expr, Problem, evaluate
from fracreg.language.sampling import SCAN
from fracreg.language.tree import number, substitute, symbol

_DWELLING = 0.9
"""A sweep counts with the frequency that it stays below for this share of the time. That of sin(1/t) has no bound."""


def phases(problem: Problem, time: int) -> list[tuple[Expr, float]]:
    """The argument and the period of each periodic function of time, if the equations are such as can resonate."""
    is_carried = problem.scope.periodic and problem.space is not None
    if sum(problem.analysis.order(name, time) for name in problem.unknowns) < 2 and not is_carried:
        return []
    periodic = [node for node in problem.analysis.nodes if node.function and node.content.period and not node.has_terms]
    somewhere = {symbol(axis.name): number(axis.scan(3)[1]) for axis in problem.axes if axis != problem.axes[time]}
    found = [(substitute(each.args[0], somewhere), each.content.period) for each in periodic]
    return list(dict.fromkeys((phase, period) for phase, period in found if phase.names == {problem.names[time]}))


def frequencies(problem: Problem, time: int) -> set[float]:
    """The angular frequencies of those functions."""
    times, found = problem.axes[time].scan(SCAN), set()
    for phase, period in phases(problem, time):
        rates = np.abs(np.diff(evaluate(phase, {problem.names[time]: times})) / np.diff(times))
        found.add(2 * math.pi / period * float(np.quantile(np.nan_to_num(rates), _DWELLING)))
    return found
