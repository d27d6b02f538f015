"""What rounding does to formulas in the unknowns, such as 1 - exp(-y) at y = 1e-18. No finer mesh would show it.

Method: at a few points of a solution, interval arithmetic with rounding bounds the error of a formula. For an equation
that this puts in doubt, mpmath gives the true error, which is set against the effect of an allowed change in the
unknowns.
Cost: a few array operations for each node, and none for an equation that is a polynomial in its unknowns.
"""

from collections.abc import Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import ADD, MULTIPLY, SUBTRACT, WHOLE_POWER
from fracreg.language.intervals import enclose
from fracreg.language.precision import can_repair, precise_value
from fracreg.language.program import Program
from fracreg.language.switches import jumps_with_unknowns
from fracreg.language.tree import ZERO, Expr, rewrite, substitute, symbol, terms_of, walk
from fracreg.model.solution import Solution

_SAMPLES = 5
"""Along each axis."""
_PESSIMISM = 10
"""About so many times do the bounds exceed the true errors."""
_EPSILON = float(np.finfo(float).eps)


def _can_bound(formula: Expr) -> bool:
    """A comparison may flip within any bound, and vectors and Python functions have none."""
    is_known = all(can_repair(node) or (node.kind == "term" and not node.size) for node in walk(formula))
    return is_known and not jumps_with_unknowns(formula)


def _sampled(solution: Solution, formula: Expr, points: Sequence[Array]) -> tuple[Expr, dict[str, Array], list[str]]:
    """The formula with symbols for its terms, the values of all its symbols, and the names of the new ones."""
    few = [each[np.linspace(0, len(each) - 1, _SAMPLES).astype(int)] for each in points]
    names = {term: f"term {index}" for index, term in enumerate(terms_of([formula]))}
    values = dict(zip(solution.problem.names, np.meshgrid(*few, indexing="ij"), strict=True))
    values |= {name: solution.term_on_grid(term, few) for term, name in names.items()}
    plain = substitute(formula, {term.expr: symbol(name) for term, name in names.items()})
    return plain, {name: each.ravel() for name, each in values.items()}, list(names.values())


def _widths(formula: Expr, values: dict[str, Array], margins: dict[str, Array]) -> Array:
    """Of the bounds, with a row for each row of the symbols' margins."""
    leaves = {
        symbol(name): each + np.multiply.outer([-1, 1], margins.get(name, np.zeros((1, 1))))
        for name, each in values.items()
    }
    low, high = enclose(walk(formula), leaves, rounding=True)[formula]
    return np.asarray(np.nan_to_num(high - low - np.finfo(float).tiny, posinf=0).clip(0))


def floor_of_observed(solution: Solution, text: str, points: Sequence[Array]) -> float:
    """The absolute error that rounding leaves in a formula of a solution, at most of some points."""
    formula = solution.quantity(text).formula
    helpers = solution.quantity(text).scope.helpers
    if (
        formula.kind != "call"
        or not _can_bound(formula)
        or any(each.unknown in helpers for each in terms_of([formula]))
    ):
        return 0.0
    with np.errstate(all="ignore"):
        plain, values, terms = _sampled(solution, formula, points)
        widths = _widths(plain, values, {name: _EPSILON * np.abs(values[name])[None] for name in terms})
    return float(np.nanmedian(widths)) / _PESSIMISM


def _in_values(residual: Expr) -> Expr:
    """With 0 for every term that is not an unknown itself."""

    def dropped(node: Expr) -> Expr | None:
        if node.kind != "term":
            return None
        is_plain = all(each.local_order == 0 and each.at is None for each in node.content.operators)
        return None if is_plain else ZERO

    return rewrite(residual, dropped)


def _is_polynomial(node: Expr) -> bool:
    """Whether a node only adds or multiplies unknowns. Its rounding is then that of a slight change in those."""
    if node.content is WHOLE_POWER and node.args[0].kind == "term":
        return True
    return not (node.function and node.has_terms) or node.content in (ADD, SUBTRACT, MULTIPLY)


def _error_of_equation(solution: Solution, residual: Expr, points: Sequence[Array], tolerance: float) -> float:
    formula, values, terms = _sampled(solution, residual, points)
    allowed = {name: np.array([[0], [tolerance * np.nanmax(np.abs(values[name]))]]) for name in terms}
    rounding, with_change = _widths(formula, values, allowed)
    program = Program([formula], repairs=False)
    floats = np.broadcast_to(program(program.bind(values))[0], rounding.shape)
    unfelt = np.maximum(with_change - rounding, tolerance * np.nanmax(np.abs(floats), initial=0))
    if not len(doubted := np.flatnonzero(rounding > _PESSIMISM * unfelt)):
        return 0.0
    places = [{name: (0.0, float(each[index])) for name, each in values.items()} for index in doubted]
    precise = np.array([precise_value(formula, place, limits=False) for place in places])
    size = np.nanmax(np.abs(np.append(floats, precise)), initial=0)
    errors = np.abs(floats[doubted] - precise)
    return float((errors[errors > np.maximum(unfelt[doubted], tolerance * size)] / size).max(initial=0))


def error_of_equations(solution: Solution, points: Sequence[Array], tolerance: float) -> float:
    """The share of an equation that rounding spoils along a solution, if that is felt at a tolerance, or else 0."""
    worst, problem = 0.0, solution.problem
    for residual in () if problem.scope.whole else problem.residuals:
        formula = _in_values(residual)
        is_saved = all(term.unknown in problem.outputs for term in terms_of([formula]))
        if not all(map(_is_polynomial, walk(formula))) and is_saved and _can_bound(formula):
            with np.errstate(all="ignore"):
                worst = max(worst, _error_of_equation(solution, formula, points, tolerance))
    return worst
