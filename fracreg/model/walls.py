"""Which condition holds for which unknown on which wall, for a problem that needs a grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

from fracreg.errors import StudyError, quote
from fracreg.language.calculus import partials
from fracreg.language.operators import IDENTITY, Integral, Laplacian
from fracreg.language.tree import ZERO, Expr, Term, rewrite, terms_of, without_terms
from fracreg.model.conditions import Condition, SphereCondition

if TYPE_CHECKING:
    from fracreg.model.problem import Problem

_MOST_MATCHED = 7
"""Conditions on one wall, up to which every way to pair them with the unknowns is tried."""


class Wall(NamedTuple):
    """An end, 0 or 1, of an axis, which is counted among those of space. That of a ball is the end of its radius."""

    direction: int
    end: int


SPHERE = Wall(0, 1)


class WallCondition(NamedTuple):
    """What holds for one unknown on one wall."""

    text: str
    wall: Wall
    unknown: str
    residual: Expr
    """Its terms are not taken at a point, since the wall says where."""
    natural: bool
    """Whether it sets the slope across the wall, and not the value."""

    @property
    def _annuls_one_term(self) -> bool:
        factor, *others = partials(self.residual).values()
        return not others and factor.is_number and without_terms(self.residual) is ZERO

    @property
    def is_zero(self) -> bool:
        """Whether it only says that the value is 0."""
        return self._annuls_one_term and not self.natural

    @property
    def is_level(self) -> bool:
        """Whether it only says that the slope is 0."""
        return self._annuls_one_term and self.natural


def is_total(condition: Condition) -> bool:
    """Whether a condition sets an integral."""
    return any(isinstance(each, Integral) for term in condition.factors for each in term.operators)


def order_in_space(term: Term, axes: Sequence[int]) -> int:
    """The number of a term's derivatives along some axes. A Laplacian counts as 2."""
    operators = [term.operators[axis] for axis in axes]
    return 2 * any(isinstance(each, Laplacian) for each in operators) + sum(each.local_order or 0 for each in operators)


def _across(problem: Problem, wall: Wall) -> tuple[int, ...]:
    """The axes along which a derivative crosses a wall."""
    region = problem.domain.space
    return region.indices if region.ball else (region.indices[wall.direction],)


def _level(problem: Problem, unknown: str, wall: Wall) -> int:
    return max(order_in_space(term, _across(problem, wall)) for term in problem.terms if term.unknown == unknown)


def _spelt(problem: Problem, wall: Wall) -> str:
    region = problem.domain.space
    name, *ends = region.axes[wall.direction]
    return "the wall of the ball" if region.ball else f"the wall {name} = {ends[wall.end]:g}"


def walls_of(problem: Problem) -> list[Wall]:
    """All that the region has."""
    region = problem.domain.space
    if region.ball:
        return [SPHERE]
    return [
        Wall(direction, end)
        for direction, axis in enumerate(region.axes)
        for end, position in enumerate((axis.start, axis.stop))
        if position in axis.finite_ends and not region.periodic[direction]
    ]


def _wall_of(problem: Problem, condition: Condition) -> Wall:
    region, complaint = problem.domain.space, f"equation.conditions {quote(condition.text)}"
    if isinstance(condition, SphereCondition):
        return SPHERE
    if region.ball:
        raise StudyError(f"{complaint} is not on the wall of the ball. Write it as boundary(u) = 0 is written.")
    direction = region.indices.index(condition.axis)
    name, start, stop = region.axes[direction]
    if region.periodic[direction]:
        raise StudyError(f"{complaint} is on {name}, which is periodic and takes no conditions. Remove it.")
    if condition.positions not in ({start}, {stop}):
        raise StudyError(
            f"{complaint} must hold on one wall, at one end of {name}. To join the two ends, set "
            f'equation.periodic = ["{name}"].'
        )
    return Wall(direction, int(condition.positions == {stop}))


def _off_the_wall(node: Expr) -> Expr | None:
    if node.kind != "term":
        return None
    term: Term = node.content
    return term._replace(operators=tuple(each.taken_at(None) for each in term.operators)).expr


def _choices(problem: Problem, wall: Wall, condition: Condition) -> dict[str, WallCondition]:
    """The unknowns that a condition could be for."""
    residual, across, found = rewrite(condition.residual, _off_the_wall), _across(problem, wall), {}
    for term in sorted(terms_of([residual]), key=lambda term: order_in_space(term, across)):
        order, level = order_in_space(term, across), _level(problem, term.unknown, wall)
        in_space = [term.operators[axis] for axis in problem.domain.space.indices]
        if order >= max(level, 1) or any(each.local_order is None for each in in_space):
            raise StudyError(
                f"equation.conditions {quote(condition.text)} may hold only values, and derivatives across the wall "
                "of a lower order than the equations have."
            )
        is_present = problem.time is None or term.operators[problem.time] == IDENTITY
        if level and is_present and order_in_space(term, problem.domain.space.indices) == order:
            found[term.unknown] = WallCondition(condition.text, wall, term.unknown, residual, natural=order == 1)
    return found


def _pairings(choices: Sequence[dict[str, WallCondition]]) -> Iterator[list[WallCondition]]:
    """The ways to give each condition an unknown of its own."""
    names = list(dict.fromkeys(name for own in choices for name in own))
    orders = permutations(names, len(choices)) if len(names) <= _MOST_MATCHED else [tuple(names)]
    for order in orders:
        if len(order) == len(choices) and all(name in own for name, own in zip(order, choices, strict=True)):
            yield [own[name] for name, own in zip(order, choices, strict=True)]


def _on_wall(problem: Problem, wall: Wall, given: Sequence[Condition]) -> list[WallCondition]:
    choices = [_choices(problem, wall, each) for each in given]
    for condition, own in zip(given, choices, strict=True):
        if not own:
            raise StudyError(
                f"equation.conditions {quote(condition.text)} is surplus on {_spelt(problem, wall)}: it must set the "
                "value or the normal derivative of an unknown that the equations differentiate across that wall."
            )
    best = max(_pairings(choices), key=lambda pairing: sum(each.natural for each in pairing), default=None)
    if best is None:
        raise StudyError(
            f"equation.conditions contradict each other on {_spelt(problem, wall)}, which takes one for each unknown: "
            f"{', '.join(quote(each.text) for each in given)}. Remove one, or give the walls one by one."
        )
    return best


def _check_count(problem: Problem, unknown: str, wall: Wall, found: Sequence[WallCondition]) -> None:
    """A second derivative takes a condition at each end, and a first derivative at one."""
    level, region = _level(problem, unknown, wall), problem.domain.space
    ends = {each.wall.end for each in found if each.unknown == unknown and each.wall.direction == wall.direction}
    name = region.axes[wall.direction].name
    if level > 2 or (level == 1 and region.ball):
        raise StudyError(
            f"equation: {unknown} has order {level} across {_spelt(problem, wall)}, where only order 2 is supported. "
            f"Add an unknown, such as w = laplacian({unknown}), with a condition of its own."
        )
    if level == 1 and len(ends) > 1:
        raise StudyError(
            f"equation.conditions is surplus along {name}: {unknown} has order 1, and takes one only where it flows in."
        )
    if (level == 2 and wall.end not in ends) or (level == 1 and not ends and region.axes[wall.direction].bounded):
        raise StudyError(
            f"equation.conditions is missing one for {unknown} on {_spelt(problem, wall)}. Add it, or give all the "
            f"walls at once, as in boundary({unknown}) = 0."
        )


def wall_conditions(problem: Problem) -> list[WallCondition]:
    """One for each wall and each unknown that needs one there. Raises StudyError if they are not just enough."""
    given: dict[Wall, list[Condition]] = {wall: [] for wall in walls_of(problem)}
    for condition in problem.conditions:
        if condition.axis != problem.time and not is_total(condition):
            given[_wall_of(problem, condition)].append(condition)
    found = [each for wall, own in given.items() for each in _on_wall(problem, wall, own)]
    for wall in given:
        for unknown in dict.fromkeys(term.unknown for term in problem.terms):
            _check_count(problem, unknown, wall, found)
    return found
