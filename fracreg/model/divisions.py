"""The divisions that equations imply. t^3*y' = -y is y' = -y/t^3, which is sharp although none of its functions is."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, POWERS
from fracreg.language.intervals import enclose
from fracreg.language.program import evaluate
from fracreg.language.sharpness import is_lifted, is_sharp
from fracreg.language.survey import extremes, highest_value
from fracreg.language.tree import ONE, ZERO, Expr, Term, number, operands, rewrite, substitute, symbol, terms_of, walk

if TYPE_CHECKING:
    from fracreg.model.problem import Problem

_TINY = 1e-30
_LARGEST_BLOCK = 6
"""Of equations whose determinant is written out, which may take a factorial of products."""
_STEEP_CONTRAST = 100
"""One over a factor that varies by less is about as easy to follow as that factor."""


def _leading(problem: Problem, row: Mapping[Term, Expr]) -> set[Term]:
    """The terms of the highest order along some axis, and any unknowns that have no derivative."""
    axes = range(len(problem.axes))
    found = {term for term in row if not any(problem.analysis.level(term.unknown, axis) for axis in axes)}
    for axis in axes:
        orders = {term: highest_value(term.operators[axis].order, problem.axes) for term in row}
        found |= {term for term, order in orders.items() if order == max(orders.values()) > 0}
    return found


def highest_terms(problem: Problem) -> list[Term]:
    """For each unknown, that of the highest order in time, or if there is no time, in space."""
    axis = problem.domain.space.indices[0] if problem.time is None else problem.time

    def height(term: Term) -> tuple[float, bool]:
        return highest_value(term.operators[axis].order, problem.axes), term == problem.term(term.unknown)

    return list({term.unknown: term for term in sorted(problem.terms, key=height)}.values())


def leading_blocks(problem: Problem) -> list[tuple[list[Term], list[list[Expr]]]]:
    """The Jacobian by the highest terms, split into the blocks that must be solved together, each with its terms.

    Source: Duff, Erisman and Reid, Direct Methods for Sparse Matrices, Oxford, 2017, chapter 6.
    """
    from scipy.sparse import csgraph, csr_array

    highest = highest_terms(problem)
    pattern = np.array([[term in row for term in highest] for row in problem.partials])
    rows = csgraph.maximum_bipartite_matching(csr_array(pattern))
    if (rows < 0).any() or len(pattern) != len(highest):  # A constraint holds none of them.
        return []
    count, labels = csgraph.connected_components(csr_array(pattern[rows]), connection="strong")
    blocks = []
    for own in (np.flatnonzero(labels == label) for label in range(count)):
        terms = [highest[column] for column in own]
        blocks.append((terms, [[problem.partials[row].get(term, ZERO) for term in terms] for row in rows[own]]))
    return blocks


def _determinant(matrix: Sequence[Sequence[Expr]]) -> Expr:
    """By expansion along the first row."""
    if len(matrix) == 1:
        return matrix[0][0]
    total = ZERO
    for column, entry in enumerate(matrix[0]):
        if entry is not ZERO:
            minor = _determinant([[*row[:column], *row[column + 1 :]] for row in matrix[1:]])
            total = total - entry * minor if column % 2 else total + entry * minor
    return total


def determinants(problem: Problem) -> list[Expr]:
    """Coupled equations divide by one, as the real and imaginary parts of a resonance do."""
    highest = set(highest_terms(problem)) if len(problem.unknowns) > 1 and not problem.scope.whole else set()
    rows = [[row[term] for term in highest & row.keys()] for row in problem.partials]
    if not any(len(row) > 1 and not all(each.is_number for each in row) for row in rows):
        return []
    return [_determinant(matrix) for terms, matrix in leading_blocks(problem) if 1 < len(terms) <= _LARGEST_BLOCK]


def _has_contrast(problem: Problem, factor: Expr) -> bool:
    low, high = extremes(factor, problem.axes)
    return 0 < low * high < math.inf and max(low / high, high / low) > _STEEP_CONTRAST


def _divisors(problem: Problem) -> Iterator[Expr]:
    """Any term may be the one that balances the rest. But a lower one's factor is tested already if it is sharp."""
    conditions = [each.factors for each in problem.conditions if each.axis != problem.time]
    for row in (*problem.partials, *conditions):
        leading = _leading(problem, row)
        for term, factor in row.items():
            for part in operands(factor, [MULTIPLY]):
                if term in leading or not (part.has_terms or any(map(is_sharp, walk(part)))):
                    yield part


def _without_first_zero(problem: Problem, factor: Expr) -> Expr:
    """A sum in one coordinate, divided by the whole power with which it vanishes at the start, if it does."""
    if factor.function is not ADD or len(factor.names) > 1:
        return factor
    ((name, start, _),) = (axis for axis in problem.axes if axis.name in factor.names)
    first, near, far = evaluate(factor, {name: np.array([0, _TINY, 2 * _TINY])}) if start == 0 else (1, 1, 1)
    return factor / symbol(name) ** round(math.log2(far / near)) if first == 0 and near * far > 0 else factor


def _may_vanish(problem: Problem, factor: Expr) -> bool:
    """By its bounds, since samples would miss that 1 + sin(t) touches 0."""
    if any(node.kind == "known" for node in walk(factor)):
        return True
    low, high = enclose(
        walk(factor), {symbol(name): np.array([[start], [stop]]) for name, start, stop in problem.axes}
    )[factor]
    return not (low.item() > 0 or high.item() < 0)


def _telling_components(problem: Problem, factor: Expr) -> list[Expr]:
    """Those of a whole vector at which some constant in it is least or largest, with unknowns as at the start."""
    starts = {problem.term(name).expr: value for (name, level), value in problem.initial.items() if not level}
    at_start = substitute(factor, starts)
    if terms_of([at_start]) or any(node.kind == "coupling" for node in walk(at_start)):
        return []
    arrays = {node: node.content.array for node in walk(at_start) if node.kind == "array"}
    indices = {int(pick(each)) for each in arrays.values() for pick in (np.argmin, np.argmax)} or {0}
    return [substitute(at_start, {node: number(each[index]) for node, each in arrays.items()}) for index in indices]


def _steep_part(problem: Problem, factor: Expr) -> Expr | None:
    """One that vanishes makes a singular point, and does not count."""
    if factor.is_number or factor.is_opaque or not factor.args:
        return None
    if factor.size:
        parts = _telling_components(problem, factor)
        if terms_of([factor]):
            return factor if parts and all(each.is_number and each.value for each in parts) else None
        return factor if any(_steep_part(problem, each) for each in parts) else None
    if not factor.has_terms:
        if factor.function is DIVIDE:  # Its denominator is tested already, and its range may take long to find.
            return _steep_part(problem, factor.args[0])
        factor, whole = _without_first_zero(problem, factor), factor
        if factor is whole and _may_vanish(problem, factor):
            return None
        return factor if _has_contrast(problem, factor) else None
    if problem.space is not None:
        return factor if is_lifted(factor.args[0] if factor.function in POWERS else factor) else None
    starts = {problem.term(name).expr: value for (name, level), value in problem.initial.items() if not level}
    starts |= {term.expr: ZERO for term in terms_of([factor]) if term.operators[0].order.value < 0}
    at_start = rewrite(factor, starts.get)
    return factor if at_start.is_number and at_start.value != 0 and not problem.scope.whole else None


def implicit_divisions(problem: Problem) -> list[Expr]:
    """One over each steep factor that may act as a divisor."""
    parts = [part for each in dict.fromkeys(_divisors(problem)) if (part := _steep_part(problem, each))]
    known = [each for each in determinants(problem) if not (each.has_terms or each.is_opaque)]
    return [ONE / each for each in (*parts, *(each for each in known if _has_contrast(problem, each)))]
