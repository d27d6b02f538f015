"""The words that act on all of space at once: the Laplacians, `normal_derivative` and `boundary`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fracreg.errors import StudyError
from fracreg.language.calculus import expand_exactly, partials
from fracreg.language.named import arguments_of
from fracreg.language.operations import distribute, require_varying
from fracreg.language.operators import Derivative, Laplacian
from fracreg.language.tree import ZERO, Expr, symbol, without_terms

if TYPE_CHECKING:
    from fracreg.language.scope import Scope

WORDS = ("laplacian", "fractional_laplacian", "spectral_laplacian", "normal_derivative", "boundary")


def normal(coordinate: str) -> Expr:
    """A component of the outward normal. It is a placeholder until the wall is known."""
    return symbol(f"the normal along {coordinate}")


def holds_normal(expression: Expr, coordinates: Sequence[str]) -> bool:
    """Whether such a placeholder is left in an expression."""
    return any(normal(name).content in expression.names for name in coordinates)


def axes_named(scope: Scope, word: str, arguments: Sequence[Expr]) -> tuple[int, ...]:
    """The axis that an operator's last argument names, or else all those of space."""
    scope.spans_space |= not arguments
    return (scope.axis_named(word, arguments),) if arguments else scope.space


def _laplacian(scope: Scope, operand: Expr, axes: Sequence[int]) -> Expr:
    return sum((scope.apply(Derivative(2), operand, axis) for axis in axes), ZERO)


def _power_of_laplacian(scope: Scope, word: str, operand: Expr, rest: Sequence[Expr]) -> Expr:
    (order,) = arguments_of(word, ["order"], rest)
    if not (order.is_number and 0 < order.value <= 2):
        given = f"{order.value:g}" if order.is_number else "a formula"
        raise StudyError(f"{word} needs a constant order in (0, 2], not {given}.")
    axes, spectral, operand = (
        axes_named(scope, word, rest[1:]),
        word == "spectral_laplacian",
        expand_exactly(operand, word),
    )
    if len(axes) == 1 and not (spectral or scope.coordinates[axes[0]] in scope.periodic):
        return distribute(scope, Laplacian(order), operand, axes[0])

    if order.is_whole and order.value == 2 and not spectral:
        return -_laplacian(scope, operand, axes)
    names = {scope.coordinates[axis] for axis in axes}
    if without_terms(operand) is not ZERO or any(
        factor.has_terms or factor.names & names for factor in partials(operand).values()
    ):
        raise StudyError(f"{word} acts on unknowns, with constant factors. For anything else, add an unknown.")
    for axis in axes:
        operand = distribute(scope, Laplacian(order, axes, spectral), operand, axis)
    return operand


def call_in_space(scope: Scope, word: str, arguments: Sequence[Expr]) -> Expr:
    """What a call of one of `WORDS` comes to."""
    operand, *rest = arguments
    if word in ("fractional_laplacian", "spectral_laplacian"):
        return _power_of_laplacian(scope, word, operand, rest)
    if word == "laplacian":
        return _laplacian(scope, operand, axes_named(scope, word, rest))
    if rest:
        raise StudyError(f"{word} takes 1 argument, not {len(arguments)}.")
    if word == "boundary":
        scope.names_boundary = True
        return operand
    for axis in scope.space:
        require_varying(scope, operand, axis)
    return sum((normal(scope.coordinates[axis]) * scope.diff(operand, axis) for axis in scope.space), ZERO)
