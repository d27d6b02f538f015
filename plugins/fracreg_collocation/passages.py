"""What a solution in space meets where an amount passes through 0. That is an unknown, or a sum such as u - v.

Rates often have a notch or a pole far nearer to 0 than the solution's size, as 1/(1 + K/u) has. A step can hop over it.

Method: each equation is scanned as a function of that amount alone, at distances from 0 that fall geometrically.
Cost: none for polynomials, or if no amount changes its sign. Otherwise a few thousand evaluations.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, Expr, Term, evaluate
from fracreg.language.calculus import partials
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT, WHOLE_POWER
from fracreg.language.program import program_of
from fracreg.language.tree import ONE, ZERO, number, substitute, symbol, terms_of, walk
from fracreg.model.divisions import determinants
from fracreg_collocation.solution import CollocationSolution

_AMOUNT = "the amount"
_MOST_POINTS, _PLACES = 40_000, 3
_SHARES = np.geomspace(1e-11, 1, 331)
"""Of an unknown's size. Nearer to 0, a Python function that cancels would be all rounding."""
_WIDER, _AS_DEEP = 30, 0.5
"""A notch lies within a distance if it is this share as deep there as within so many times that."""
_FAINT = 1e-3
"""Of a rate. A shallower notch stops nothing."""
_ROUNDS, _POINTS, _UNBOUNDED = 7, 18, 1e4
"""Each round comes about 8 times nearer. In all, 1/u grows by far more than this, and 1/sqrt(u) by less."""


def is_polynomial(formula: Expr) -> bool:
    """In its terms."""

    def is_plain(node: Expr) -> bool:
        if node.function in (DIVIDE, WHOLE_POWER):
            return not node.args[1].has_terms and (node.function is DIVIDE or node.args[1].value > 0)
        return node.function in (None, ADD, SUBTRACT, MULTIPLY)

    return all(is_plain(node) for node in walk(formula) if node.has_terms)


def points_along(solution: CollocationSolution) -> list[Array]:
    """For each axis, some that follow the mesh."""
    nodes = [
        solution.readily_known(axis, solution.quadrature(axis).nodes) for axis in range(len(solution.problem.axes))
    ]
    return [each[:: math.ceil(len(each) / _MOST_POINTS ** (1 / len(nodes))) or 1] for each in nodes]


def changes_sign(low: float, high: float, tolerance: float) -> bool:
    """Whether a range reaches to both sides of 0, by more than a share of its size."""
    return min(-low, high) > tolerance * max(-low, high) > 0


def _depth(values: Array) -> float:
    """By which some values leave the range between the first and the last."""
    ends = values[[0, -1]]
    return float(max(np.nanmax(values - ends.max(), initial=0), np.nanmax(ends.min() - values, initial=0)))


class Passage(NamedTuple):
    """An equation as a `rate` in one amount, which ranges from `low` < 0 to `high` > 0."""

    rate: Expr
    low: float
    high: float
    size: float
    """Of the amount or of its parts, by which its error is measured."""
    seeks_poles: bool
    """Not in a determinant, which has its own guard, nor along a sum, where rounding feigns a pole."""

    def _at(self, amounts: Array) -> Array:
        return evaluate(self.rate, {_AMOUNT: amounts})

    def has_pole(self) -> bool:
        """Whether its tightest bend grows without bound as the samples close in on it."""
        amounts, bends = np.append(self.low * _SHARES[::-1], self.high * _SHARES), []
        for _ in range(_ROUNDS + 1):
            sizes = np.nan_to_num(np.abs(np.diff(self._at(amounts), 2)), posinf=0)
            bends.append(sizes[place := int(sizes.argmax())])
            amounts = np.linspace(amounts[place], amounts[place + 2], _POINTS)
        return self.seeks_poles and bool(bends[-1] > _UNBOUNDED * bends[0] > 0)

    def notch(self, tolerance: float) -> float:
        """The width of one that is below a tolerance, as a share of the size, or else infinity."""
        shares = _SHARES[_WIDER * tolerance >= _SHARES]
        if not (shares <= tolerance).any():
            return math.inf
        values = self._at(self.size * np.append(-shares[::-1], shares))
        depths = np.array(
            [_depth(values[len(shares) - count : len(shares) + count]) for count in range(1, len(shares) + 1)]
        )
        width = float(shares[(depths >= _AS_DEEP * depths[-1]).argmax()])
        return width if depths[-1] > _FAINT * np.abs(values[[0, -1]]).max() and width < tolerance else math.inf


def _beside_crossings(values: Array) -> Array:
    """A few places, by their indices, at which the sign changes along some axis."""
    signs = np.sign(np.nan_to_num(values))
    found = np.concatenate([np.argwhere(np.diff(signs, axis=axis)) for axis in range(values.ndim)])
    return np.take(found, np.linspace(0, len(found) - 1, _PLACES + 2).astype(int)[1:-1], axis=0)


def _amounts(formula: Expr, plain: Collection[Term]) -> list[Expr]:
    """The unknowns in a formula, and the sums of them inside its functions, such as 2 - u and u - v."""
    inside = walk(*(node for node in walk(formula) if node.function not in (ADD, SUBTRACT) and not is_polynomial(node)))
    sums = [node for node in inside if node.function in (ADD, SUBTRACT) and node.has_terms and is_polynomial(node)]
    lines = [node for node in sums if not any(slope.has_terms for slope in partials(node).values())]
    return [
        node for node in (*(term.expr for term in terms_of([formula])), *lines) if set(terms_of([node])) <= {*plain}
    ]


def _rate(formula: Expr, amount: Expr, held: Mapping[Expr, Expr]) -> Expr:
    """A formula in one amount alone. Any derivative counts as 1 if the amount is in its factor, and else as 0."""
    marked = substitute(formula, {amount: symbol(_AMOUNT)})
    others = {term.expr: ONE if _AMOUNT in factor.names else ZERO for term, factor in partials(marked).items()}
    return substitute(marked, {**others, **held})


def passages(solution: CollocationSolution) -> Iterator[Passage]:
    """Those of each amount that changes its sign, with the coordinates and all else held as at a few such places."""
    problem = solution.problem
    if problem.space is None or problem.analysis.is_linear:
        return
    formulas = [*problem.residuals, *(ONE / each for each in determinants(problem))]
    if not (formulas := [each for each in formulas if not is_polynomial(each)]):
        return
    points = points_along(solution)
    grids = {problem.term(name): solution.unresolved(name, points) for name in problem.outputs}
    for formula in formulas:
        for amount in _amounts(formula, grids):
            program = program_of(amount, tuple(grids))
            (values,) = program(program.bind(dict(zip(problem.names, np.ix_(*points), strict=True))), [*grids.values()])
            low, high = float(np.nanmin(values, initial=0)), float(np.nanmax(values, initial=0))
            for place in _beside_crossings(values) if changes_sign(low, high, solution.tolerance) else ():
                held = {each.expr: number(grid[*place]) for each, grid in grids.items()}
                held |= {symbol(name): number(points[axis][place[axis]]) for axis, name in enumerate(problem.names)}
                if (rate := _rate(formula, amount, held)).names == {_AMOUNT} and not rate.has_terms:
                    size = max(
                        -low,
                        high,
                        *(_largest(partials(amount)[term], held, grids[term]) for term in terms_of([amount])),
                    )
                    yield Passage(rate, low, high, size, formula in problem.residuals and amount.kind == "term")


def _largest(slope: Expr, held: Mapping[Expr, Expr], values: Array) -> float:
    """The size of one unknown's part in an amount."""
    return abs(substitute(slope, held).value) * float(np.nanmax(np.abs(values)))
