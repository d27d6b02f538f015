"""Relative errors from rounding that every pass makes alike, so that no comparison of passes shows them."""

import math

import numpy as np

from fracreg.api import Problem
from fracreg.language import pulses
from fracreg.language.named import KernelMemory
from fracreg.numerics.orders import ROUNDING
from fracreg_collocation.marching.step import State, edges_of

_ROUNDINGS, _SPECIAL_ROUNDINGS = 4, 256
"""In a plain formula, and in a special function or a kernel's sum."""
_SNAPPED_FLOATS = 8
"""By so many, a delayed time may be moved onto a breakpoint."""


def of_layers(problem: Problem, tolerance: float) -> float:
    """A mesh in space takes its edges as floats have them, in every pass alike."""
    analysis, space = problem.analysis, [axis for axis in range(len(problem.axes)) if axis != problem.time]
    shares = [
        pulses.rounded_share(analysis.brief_pulses(axis, tolerance), analysis.breakpoints[axis]) for axis in space
    ]
    return max(shares, default=0.0)


def of_terms(problem: Problem, time: int) -> float:
    """About the relative error that every pass makes alike in the terms of the equations."""
    has_kernel = any(isinstance(each, KernelMemory) for each in problem.analysis.operators(time))
    is_special = has_kernel or any(node.function and node.content.costly for node in problem.analysis.nodes)
    return math.ulp(1) * (_SPECIAL_ROUNDINGS if is_special else _ROUNDINGS)


def of_orders(problem: Problem, time: int) -> float:
    """For an order of 1 + ε, the part of y'' that fixes y' is ε times the rest, and so loses as many digits."""
    orders = [term.operators[time].order.value for term in problem.terms]
    return max((math.ulp(1) / (order % 1) for order in orders if order > 1 and order % 1 > ROUNDING), default=0.0)


def of_lags(problem: Problem, state: State) -> float:
    """A delayed time may be off by some floats of the start. That is taken as a share of the longest element."""
    if not problem.analysis.has_delays:
        return 0.0
    edges = edges_of(state)[0]
    return _SNAPPED_FLOATS * math.ulp(edges[0]) / float(np.diff(edges).max())
