"""The impulses in a formula of a solution, which its values at points leave out, and an integral of it must hold.

Method: the formula is read as a sum of factors times derivatives. Where what is differentiated jumps, the impulse is
the jump times the factor, as in a Stieltjes integral. That has no meaning if the factor jumps there too, if the formula
is not linear in the derivative, or if a jump is differentiated twice.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.calculus import expand, partial
from fracreg.language.operators import Derivative
from fracreg.language.tree import ZERO, Expr, Term, rewrite, substitute, symbol, terms_of, walk
from fracreg.model.crossings import Sample
from fracreg.numerics.approximation import JUST_INSIDE, Sampler

_BESIDE = 4
"""Floats from an edge, at which a formula is on one side of a jump there."""
_ROUNDING = 1e-13
"""Of the values beside it. A smaller jump is none."""
_TRUE_JUMP = 1e-4
"""Of a formula's size. A larger jump is not the error of a method whose pieces need not join."""


class Source(NamedTuple):
    """A factor times the derivative of something that may jump."""

    factor: Expr
    antiderivative: Expr
    smooth: tuple[Expr, ...]
    """What must not jump, for the impulse to have a meaning."""


class Impulses(NamedTuple):
    """With a row for the start of each cell, and a column for each line across the axis."""

    strengths: Array
    doubts: Array
    """By how much they would differ if a factor were read on one side of its own jump."""


def antiderivative(node: Expr, axis: int) -> Expr | None:
    """That of a flux or of an ordinary derivative along an axis. None for any other node."""
    if node.kind == "flux":
        return node.args[0] if node.content.axis == axis else None
    if node.kind != "term" or (operator := node.content.operators[axis]).at is not None or not operator.local_order:
        return None
    term: Term = node.content
    return term.along(axis, Derivative(operator.local_order - 1)).expr


def sources_of(formula: Expr, axis: int, may_jump: Callable[[Term], bool]) -> list[Source]:
    """Those of a formula whose fluxes are whole."""
    symbols: dict[Expr, Expr] = {}

    def marked(node: Expr) -> Expr | None:
        if (below := antiderivative(node, axis)) is None:
            return None
        differentiates_jump = any(each.kind == "flux" and each.content.jumps for each in walk(node))
        if not (differentiates_jump or any(map(may_jump, terms_of([expand(below)])))):
            return None
        return symbols.setdefault(node, symbol(f"derivative {len(symbols)}"))

    if any(node.kind == "coupling" for node in walk(formula)):  # It mixes components, and so has no plain factors.
        belows = [antiderivative(node, axis) for node in walk(formula) if marked(node)]
        return [Source(ZERO, ZERO, tuple(expand(each) for each in belows if each))] if belows else []
    plain, sources = rewrite(formula, marked), []
    meanings = {each: node for node, each in symbols.items()}
    for node, each in symbols.items():
        if each.content not in plain.names or (below := antiderivative(node, axis)) is None:
            continue
        factor = partial(expand(plain), each)
        smooth = [part for inner in sources_of(below, axis, may_jump) for part in (inner.antiderivative, *inner.smooth)]
        smooth += [expand(below)] if factor.names & {other.content for other in meanings} else []
        sources.append(Source(expand(substitute(factor, meanings)), expand(below), tuple(smooth)))
    return sources


def _beside(edges: Array) -> tuple[Array, Array]:
    """Points just before and just after the start of each cell. No two pairs overlap."""
    starts, lengths = edges[:-1], np.diff(edges)
    floats, middles = _BESIDE * np.spacing(np.abs(starts)), starts + lengths / 2
    after = np.minimum(starts + np.maximum(floats, (1 - JUST_INSIDE) * lengths), middles)
    return np.maximum(starts - floats, np.append(edges[0], middles[:-1])), after


@np.errstate(all="ignore")
def impulses_of(sources: Sequence[Source], sample: Sample, edges: Array) -> Impulses:
    """On cells that have an edge at every jump. One that has no meaning has an infinite doubt."""
    points = np.concatenate(_beside(edges))
    strengths, doubts = np.zeros((2, len(edges) - 1, 1))
    for source in sources:
        before, after = np.split(sample(source.antiderivative, points), 2)
        jumps = after - before
        is_jump = np.abs(jumps) > _ROUNDING * (np.abs(before) + np.abs(after))
        first, second = np.split(sample(source.factor, points), 2)
        strengths = strengths + np.where(is_jump, jumps * (first + second) / 2, 0)
        doubts = doubts + np.where(is_jump, np.abs(jumps * (second - first)) / 2, 0)
        for formula in source.smooth:
            is_meaningless = truly_jumps(functools.partial(sample, formula), edges).any(axis=1, keepdims=True)
            doubts = doubts + np.where(is_meaningless, np.inf, 0)
    return Impulses(strengths, np.nan_to_num(doubts, nan=np.inf, posinf=np.inf))


def truly_jumps(function: Sampler, edges: Array) -> Array:
    """For the start of each cell, and each column of a function, whether it jumps there."""
    values = function(np.concatenate(_beside(edges)))
    before, after = np.split(values, 2)
    return np.asarray(np.abs(after - before) > _TRUE_JUMP * np.abs(values[np.isfinite(values)]).max(initial=0))
