"""Initial, boundary and integral conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from fracreg.errors import StudyError, quote
from fracreg.language.calculus import expand_exactly, partials
from fracreg.language.domain import Axis
from fracreg.language.operators import IDENTITY, Derivative
from fracreg.language.scope import Scope
from fracreg.language.tree import ZERO, Expr, Term, substitute, terms_of, without_terms


@dataclass(frozen=True)
class Condition:
    """An equation, `residual` = 0, that holds one coordinate fixed or integrates over it."""

    text: str
    residual: Expr

    def __post_init__(self) -> None:
        object.__setattr__(self, "residual", expand_exactly(self.residual, "a condition"))

    @cached_property
    def factors(self) -> Mapping[Term, Expr]:
        """The residual's derivative by each term."""
        return partials(self.residual)

    @cached_property
    def axis(self) -> int:
        """The coordinate that it fixes, or the first of those that it integrates over."""
        fixed = {tuple(i for i, each in enumerate(term.operators) if each.removes_coordinate) for term in self.factors}
        is_total = all(each.at is None for term in self.factors for each in term.operators)
        if len(fixed) != 1 or not (axes := fixed.pop()) or (len(axes) > 1 and not is_total):
            raise StudyError(
                f"equation.conditions {quote(self.text)} must fix one coordinate, "
                "the same in every term, as in y(0) = 1 or u(x, 0) = sin(x)."
            )
        return axes[0]

    def check(self, names: Sequence[str]) -> None:
        """Refuse a condition that still mentions the coordinate that it fixes."""
        if (name := names[self.axis]) in self.residual.names:
            raise StudyError(
                f"equation.conditions {quote(self.text)} fixes {name}, so write that value in place of {name}."
            )

    @cached_property
    def positions(self) -> set[float | None]:
        """Where it holds; None stands for an integral."""
        return {term.operators[self.axis].at for term in self.factors}

    @property
    def is_linear(self) -> bool:
        """Whether it is linear in the unknowns, with constant factors."""
        return all(factor.is_number for factor in self.factors.values())

    @cached_property
    def value(self) -> Expr:
        """The right side of a linear condition."""
        return -without_terms(self.residual)


class SphereCondition(Condition):
    """One that holds on the wall of a ball. Its terms and its coordinates are left as they are."""

    axis = -1

    def check(self, names: Sequence[str]) -> None:
        """It may mention any coordinate."""


def _fixed_axes(term: Term) -> set[int]:
    return {index for index, each in enumerate(term.operators) if each.removes_coordinate}


def without_corners(condition: Condition) -> Condition:
    """A condition on a wall, less any terms that are also taken at one time. An initial value gives those."""
    fewest = min(map(_fixed_axes, condition.factors), key=len, default=set())
    corners = {term.expr: ZERO for term in condition.factors if len(fewest) == 1 and _fixed_axes(term) > fewest}
    return replace(condition, residual=substitute(condition.residual, corners)) if corners else condition


def with_formulas_on_wall(scope: Scope, condition: Condition) -> Condition:
    """A formula or a wall value under a memory operator is an unknown in all of space. Read it on the wall."""
    formulas = {name for name, each in scope.helpers.items() if all(map(_fixed_axes, terms_of([each.meaning])))}
    loose = [term for term in condition.factors if term.unknown in formulas and not _fixed_axes(term)]
    anchor = next((term for term in condition.factors if term not in loose), None)
    if not loose or anchor is None or len(axes := _fixed_axes(anchor)) != 1:
        return condition
    axis = axes.pop()
    if (wall := anchor.operators[axis].at) is None or any(scope.helpers[each.unknown].axis == axis for each in loose):
        return condition
    moved = {term.expr: scope.fix(term.expr, axis, wall) for term in loose}
    return replace(condition, residual=substitute(condition.residual, moved))


def point_term(unknown: str, axes: Sequence[Axis], axis: int, derivative: int, position: float) -> Term:
    """A derivative of an unknown with one coordinate fixed."""
    return Term(unknown, (IDENTITY,) * len(axes)).along(axis, Derivative(derivative, at=position))


def _spell(unknown: str, axes: Sequence[Axis], time: int, derivative: int) -> str:
    """An initial value as a study would write it."""
    point = ", ".join(f"{axis.start:g}" if index == time else axis.name for index, axis in enumerate(axes))
    if len(axes) == 1 or derivative == 0:
        return unknown + "'" * derivative + f"({point})"
    times = f", {derivative}" if derivative > 1 else ""
    return f"diff({unknown}, {axes[time].name}{times})({point})"


_MOST_LISTED = 12


@lru_cache(maxsize=16)
def initial_values(
    conditions: tuple[Condition, ...], axes: tuple[Axis, ...], time: int, orders: tuple[tuple[Term, int], ...]
) -> Mapping[tuple[str, int], Expr]:
    """Each unknown's derivatives at the start, below its order, from exactly enough conditions."""
    wanted = [(term.unknown, level) for term, order in orders for level in range(order)]
    taken = [
        term.along(time, Derivative(level, at=axes[time].start)) for term, order in orders for level in range(order)
    ]
    columns = {term: index for index, term in enumerate(taken)}
    spelt = [_spell(name, axes, time, level) for name, level in wanted]
    needs = f"The orders call for {', '.join(spelt[:_MOST_LISTED]) or 'no initial value'}."

    matrix = np.zeros((len(conditions), len(wanted)))
    for row, condition in zip(matrix, conditions, strict=True):
        if not condition.factors.keys() <= columns.keys():
            raise StudyError(f"equation.conditions {quote(condition.text)} is surplus: remove it. {needs}")
        if not condition.is_linear:
            raise StudyError(f"equation.conditions {quote(condition.text)} must give its initial value directly.")
        for term, factor in condition.factors.items():
            row[columns[term]] = factor.value
    if missing := [name for name, entries in zip(spelt, matrix.T, strict=True) if not entries.any()]:
        raise StudyError(f"equation.conditions is missing {', '.join(missing)}: add it. {needs}")
    if len(conditions) != len(wanted) or (len(wanted) > 1 and np.linalg.matrix_rank(matrix) < len(wanted)):
        given = ", ".join(quote(condition.text) for condition in conditions[:_MOST_LISTED])
        fault = "surplus" if len(conditions) > len(wanted) else "missing"
        raise StudyError(f"equation.conditions has {fault} initial values among {given}. {needs}")

    values = {}
    for key, row in zip(wanted, np.linalg.inv(matrix), strict=True):
        values[key] = sum((float(row[i]) * conditions[i].value for i in np.flatnonzero(row).tolist()), ZERO)
    return values
