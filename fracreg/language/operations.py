"""Applies operators to whole expressions: to sums of unknowns term by term, and to formulas in the best way open."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from fracreg.errors import StudyError
from fracreg.language.calculus import expand, impulse_axes, partial, partials
from fracreg.language.domain import Axis
from fracreg.language.from_end import FromEnd
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT
from fracreg.language.jumps import jumps_at_seam, jumps_of, jumps_with_unknowns
from fracreg.language.known import PANELS, Known, panels_for
from fracreg.language.landmarks import landmarks
from fracreg.language.operators import (
    IDENTITY,
    Componentwise,
    Derivative,
    Fractional,
    Memory,
    Operator,
    RiemannLiouville,
)
from fracreg.language.sides import steps_along
from fracreg.language.survey import extremes
from fracreg.language.switches import breakpoints
from fracreg.language.tree import (
    ONE,
    ZERO,
    Expr,
    Flux,
    Term,
    number,
    rewrite,
    substitute,
    symbol,
    terms_of,
    walk,
    without_terms,
)
from fracreg.language.vectors import WrongForm
from fracreg.language.vocabulary import call
from fracreg.numerics.orders import ROUNDING, ceiling

if TYPE_CHECKING:
    from fracreg.language.scope import Scope


class Helper(NamedTuple):
    """An unknown of the language's own making, which equals an expression so that a memory operator can act on it."""

    meaning: Expr
    axis: int
    jumps: bool = False
    """Whether the operator differentiates it across jumps."""
    from_zero: bool = False
    """Whether it is 0 before the start, as under Riemann and Liouville's derivative."""


def value_at_start(scope: Scope, formula: Expr, axis: int) -> Expr:
    """A formula's value at the very start of an axis, from which it may then jump."""
    return scope.fix(formula, axis, scope.axes[axis].start)


def require_varying(scope: Scope, operand: Expr, axis: int) -> None:
    """The derivative of a value at a point is 0, but on paper that spelling means the slope there."""
    name, terms = scope.coordinates[axis], terms_of([operand])
    if terms and name not in operand.names and all(term.operators[axis].at is not None for term in terms):
        unknown, places = terms[0].unknown, [each.at for each in terms[0].operators]
        point = ", ".join(own if at is None else f"{at:g}" for own, at in zip(scope.coordinates, places, strict=True))
        raise StudyError(
            f"a value at one {name} has no derivative along {name}. Put the point last, as in "
            f"diff({unknown}, {name})({point})."
        )


def initial_power(scope: Scope, axis: int, level: int, order: Expr) -> Expr:
    """Riemann and Liouville's derivative of t^level / level!, with t counted from the start."""
    name, start, _ = scope.axes[axis]
    return call("rgamma", level + 1 - order) * (symbol(name) - start) ** (level - order)


def _jumps(scope: Scope, operand: Expr, axis: int) -> bool:
    """Whether an operand that is about to be differentiated jumps. A doubtful jump at the start is noted."""
    if scope.holds_dummy(operand) and steps_along(walk(expand(operand)), scope.coordinates[axis]):
        return True  # It is read at only two values of the dummy, and may jump at others.
    jumps = jumps_of(operand, scope.axes, axis)
    if jumps.at_start:
        scope.doubtful_starts.add(axis)
    wraps = operand.has_terms and scope.coordinates[axis] in scope.periodic
    return bool(jumps) or (wraps and jumps_at_seam(operand, scope.axes, scope.axes[axis]))


def _jumps_as_kernel(scope: Scope, operand: Expr, axis: int) -> bool:
    """Whether a formula jumps over the lags of an axis, if not on the axis itself. A kernel must show that."""
    name, start, stop = scope.axes[axis]
    if operand.has_terms or operand.names != {name} or not (start and scope.axes[axis].bounded):
        return False
    if not steps_along(walk(operand), name) or operand.is_opaque:
        return False
    jumps = jumps_of(operand, [Axis(name, 0, stop - start)], 0)
    return bool(jumps) or jumps.at_start


def _needless_flux(node: Expr) -> Expr | None:
    """Inside another derivative, a flux that neither jumps nor holds a derivative is best written out."""
    if node.kind != "flux" or node.content.jumps or node.args[0].has_flux:
        return None
    plain = all(term.operators[node.content.axis] == IDENTITY for term in terms_of(node.args))
    return expand(node) if plain else None


def derivative_of(scope: Scope, operand: Expr, axis: int) -> Expr:
    """The derivative as a user means it. It is kept whole if it crosses a jump, or if it is that of a flux."""
    if impulse_axes(operand) - {axis}:
        return _through_fluxes(scope, operand, axis)
    written_out = scope.diff(operand, axis)
    jumps = _jumps(scope, operand, axis)
    is_whole = jumps or operand.has_flux or _jumps_as_kernel(scope, operand, axis)
    if not is_whole and all(factor.is_number for factor in partials(operand).values()):
        return written_out
    return Expr("flux", Flux(axis, tuple(scope.coordinates), jumps), (rewrite(operand, _needless_flux),))


def derivative_of_state(scope: Scope, state: Expr, axis: int) -> Expr:
    """That of an initial value or a history. Unlike other formulas it wraps with its axis, and may jump at the seam."""
    slope, line = derivative_of(scope, state, axis), scope.axes[axis]
    if line.name not in scope.periodic or not jumps_at_seam(state, scope.axes, line):
        return slope
    return Expr("flux", Flux(axis, tuple(scope.coordinates), True), (rewrite(state, _needless_flux),))


def _through_fluxes(scope: Scope, operand: Expr, axis: int) -> Expr:
    """The derivative goes inside any fluxes that jump along other axes, which keeps those whole."""
    fluxes = [
        node for node in walk(operand) if node.kind == "flux" and node.content.axis != axis and impulse_axes(node)
    ]
    symbols = {node: symbol(f"flux {index}") for index, node in enumerate(fluxes)}
    marked = substitute(operand, symbols)
    total = derivative_of(scope, substitute(operand, dict.fromkeys(fluxes, ZERO)), axis)
    for flux, each in symbols.items():
        inside = any(each.content in node.names for node in walk(marked) if node.kind == "flux")
        factor = partial(expand(marked), each)
        if inside or factor.has_terms or factor.names - {scope.coordinates[flux.content.axis]}:
            raise StudyError(
                "the derivative of a jump is differentiated again. Name it as an unknown, or reorder them."
            )
        total += factor * flux.with_args([rewrite(derivative_of(scope, flux.args[0], axis), _needless_flux)])
    return total


def _absorbs_derivatives(scope: Scope, operator: Operator) -> bool:
    """Whether its `after` holds. An integral of order 1 or more would cancel a derivative, and its start with it."""
    if isinstance(operator, Componentwise):
        return all(each.local_order is not None or _absorbs_derivatives(scope, each) for each in operator.operators)
    if isinstance(operator, Fractional | FromEnd):
        return extremes(operator.order, scope.axes)[0] > -1 + ROUNDING
    return isinstance(operator, Memory)


def _would_move_order(scope: Scope, operator: Operator, term: Term) -> bool:
    """Whether an order varies along an axis on which a term is held or integrated. It would be held there too."""
    across = [
        each for name, each in zip(scope.coordinates, term.operators, strict=True) if name in operator.order.names
    ]
    return any(each.removes_coordinate or each.local_order is None for each in across)


def distribute(scope: Scope, operator: Operator, operand: Expr, axis: int) -> Expr:
    """Apply an operator to each term of an expression that is linear in them, with no other summand."""
    moved = {}
    linear = operand.has_terms and without_terms(expand(operand)) is ZERO and not jumps_with_unknowns(operand)
    along_axis = any(node.kind == "flux" and node.content.axis == axis for node in walk(operand))
    linear &= not (along_axis and impulse_axes(operand))
    whole, operand = operand, expand(operand) if along_axis else operand
    factors = partials(expand(operand))
    linear &= not any(terms_of([factor]) or scope.coordinates[axis] in factor.names for factor in factors.values())
    if isinstance(operator, Componentwise):  # It does not commute with a coupling.
        linear &= all(node.kind != "coupling" for node in walk(operand))
        is_whole = all(term.size == len(operator.operators) for term in terms_of([operand]))
        if not (is_whole or (scope.observing and operand.size)):
            raise WrongForm(f"here {operator.word}, with an order for each component, acts only on whole vectors.")
        linear &= is_whole
    for term in terms_of([operand]):
        inner = term.operators[axis]
        if _would_move_order(scope, operator, term):
            linear = False
        elif inner.at == scope.axes[axis].start and isinstance(operator, Memory) and not scope.observing:
            moved[term.expr] = term.expr * memory_of(scope, operator, ONE, axis)  # It is a constant.
        elif inner == IDENTITY:
            moved[term.expr] = term.along(axis, operator).expr
        elif inner.local_order and inner.at is None and _absorbs_derivatives(scope, operator):
            assert isinstance(operator, Memory | FromEnd)
            moved[term.expr] = term.along(axis, operator.after(inner.local_order)).expr
        else:
            linear = False
    if not linear and scope.observing:
        return distribute(scope, operator, scope.helper(Helper(whole, axis)), axis)
    if not linear:
        raise StudyError(
            f"{operator.word} acts on unknowns or their ordinary derivatives, with constant factors. "
            "For anything else, add an unknown that equals it."
        )
    return substitute(operand, moved)


def memory_of(
    scope: Scope, operator: Memory | Derivative | FromEnd, operand: Expr, axis: int, start: float | None = None
) -> Expr:
    """A memory operator on any expression. On a formula it may run from a `start` other than the domain's."""
    if isinstance(operator, Derivative):
        for _ in range(operator.times):
            operand = derivative_of(scope, operand, axis)
        return operand
    if not scope.axes[axis].bounded:
        raise StudyError(f"{operator.word} needs a finite range of {scope.coordinates[axis]}. Change equation.domain.")
    if operand is ZERO:
        return ZERO
    is_term = operand.kind == "term" and operand.content.operators[axis] == IDENTITY
    if scope.observing and operand.has_terms and not is_term:
        return distribute(scope, operator, operand, axis)
    if operand.has_terms and not terms_of([operand]):
        raise WrongForm(f"here {operator.word} cannot act on a vector that holds no unknowns.")
    if not operand.has_terms and not operand.has_flux:
        return _on_formula(scope, operator, operand, axis, start)

    if operator.highest_level(scope.axes) <= 0 and not is_term:
        if not scope.observing and (moved := _on_antiderivatives(scope, operator, operand, axis)):
            return moved
        return distribute(scope, operator, scope.helper(Helper(operand, axis)), axis)
    rest = without_terms(operand)
    if rest is not ZERO and any(node.kind == "coupling" for node in walk(operand)):
        raise WrongForm(f"here {operator.word} acts only on sums of unknowns.")
    if rest.has_flux:
        advice = "Raise its order instead" if axis in impulse_axes(rest) else "Take that summand out of it"
        raise StudyError(f"{operator.word} cannot act on the derivative of a jump. {advice}.")
    total = memory_of(scope, operator, rest, axis, start)
    return total + distribute(scope, operator, _linear_part(operand, rest), axis)


def _on_antiderivatives(scope: Scope, operator: Memory | FromEnd, operand: Expr, axis: int) -> Expr | None:
    """An integral of a constant times a derivative, as an operator on what is differentiated, which may then jump."""
    if operand.kind == "flux":
        is_impulse = operand.content.jumps and not operand.size and operand.content.axis == axis
        return _on_differential(scope, operator, operand.args[0], axis) if is_impulse else None
    if operand.kind == "term":
        inner = operand.content.operators[axis]
        is_derivative = inner.local_order and inner.at is None and _absorbs_derivatives(scope, operator)
        return distribute(scope, operator, operand, axis) if is_derivative else None
    if operand.content in (MULTIPLY, DIVIDE):
        place = int(operand.content is MULTIPLY and operand.args[0].is_number)
        if operand.args[1 - place].is_number and (
            part := _on_antiderivatives(scope, operator, operand.args[place], axis)
        ):
            return operand.with_args([part if index == place else each for index, each in enumerate(operand.args)])
    if operand.content in (ADD, SUBTRACT) and not operand.size:
        parts = [_on_antiderivatives(scope, operator, each, axis) for each in operand.args]
        if any(parts):
            pairs = zip(parts, operand.args, strict=True)
            return operand.with_args([part or memory_of(scope, operator, each, axis) for part, each in pairs])
    return None


def _on_differential(scope: Scope, operator: Memory | FromEnd, jumping: Expr, axis: int) -> Expr | None:
    """An integral of the derivative of an expression that jumps."""
    if jumping.has_terms and any(factor.names or factor.has_terms for factor in partials(expand(jumping)).values()):
        return None
    if _absorbs_derivatives(scope, operator):
        return memory_of(scope, operator.after(1), jumping, axis)
    if jumping.has_terms or jumping.has_flux or type(operator) is not Fractional or not operator.order.is_number:
        return None
    gain = jumping - value_at_start(scope, jumping, axis)
    return gain if operator.order is number(-1) else memory_of(scope, operator.after(1), gain, axis)


def _linear_part(operand: Expr, rest: Expr) -> Expr:
    """An expression less the summand `rest`, in a form that is plainly 0 when its terms are."""
    if rest is ZERO or jumps_with_unknowns(operand):
        return operand
    if operand.has_flux:  # Written out, a flux would lose its jumps.
        return operand - rest
    return sum((factor * term.expr for term, factor in partials(expand(operand)).items()), ZERO)


def _separated(formula: Expr, name: str) -> tuple[Expr, Expr]:
    """A product as its factors that do not mention a coordinate, and the others."""
    if name not in formula.names:
        return formula, ONE
    if formula.content not in (MULTIPLY, DIVIDE):
        return ONE, formula
    left, right = (_separated(each, name) for each in formula.args)
    if formula.content is DIVIDE:
        return left[0] / right[0], left[1] / right[1]
    return left[0] * right[0], left[1] * right[1]


def _on_formula(scope: Scope, operator: Memory | FromEnd, formula: Expr, axis: int, start: float | None) -> Expr:
    if scope.observing and formula.is_opaque and operator.highest_level(scope.axes) > 0:
        raise StudyError(f"here {operator.word} cannot act on a Python function. Make it an unknown of the equations.")
    factor, varying = _separated(formula, scope.coordinates[axis])
    if factor.names:
        return factor * _on_formula(scope, operator, varying, axis, start)
    if isinstance(operator, RiemannLiouville):
        return _riemann_liouville(scope, operator, formula, axis)
    top = max(operator.highest_level(scope.axes), 0)
    derivatives = [formula]
    while len(derivatives) <= top and not _jumps(scope, derivatives[-1], axis):
        derivatives.append(scope.diff(derivatives[-1], axis))
    jumps = len(derivatives) <= top

    line = scope.axes[axis] if start is None else scope.axes[axis]._replace(start=start)
    is_smooth = not (jumps or formula.is_opaque or len(breakpoints(walk(formula), [], line)))
    if start is None and operator.order.names:  # Solvers look for an order's features only in the terms.
        is_smooth &= not any(
            map(len, [breakpoints(walk(operator.order), [], line), *landmarks([operator.order], scope.axes)])
        )
    if isinstance(operator, Fractional) and is_smooth:
        panels = panels_for(tuple(derivatives), line, tuple(each for each in scope.axes if each.name != line.name))
        if panels or start is not None:
            known = Known(tuple(derivatives), operator.order, line.name, line.start, panels or PANELS[-1])
            return Expr("known", known)
    if start is not None:
        raise StudyError(f"{operator.word} of a formula with a corner must run from the start of the domain.")

    # The helper is the highest derivative that the operator needs everywhere and that the formula has.
    lowest = ceiling(extremes(operator.order, scope.axes)[0]) if isinstance(operator, Fractional) else top
    taken = min(len(derivatives) - 1, max(lowest, 0))
    helper = scope.helper(Helper(derivatives[taken], axis, jumps))
    return distribute(scope, operator.after(-taken), helper, axis)


def _riemann_liouville(scope: Scope, operator: RiemannLiouville, formula: Expr, axis: int) -> Expr:
    """Caputo's derivative plus the terms of the initial values, or if those jump or are infinite, a step from 0."""
    caputo = Fractional(operator.order)
    derivatives = [scope.diff(formula, axis, level) for level in range(operator.highest_level(scope.axes))]
    starts = [value_at_start(scope, each, axis) for each in derivatives]
    jumps = [jumps_of(each, scope.axes, axis) for each in derivatives]
    if any(each or each.at_start for each in jumps) or not all(
        each.names or math.isfinite(each.value) for each in starts
    ):
        return distribute(scope, caputo, scope.helper(Helper(formula, axis, jumps=True, from_zero=True)), axis)
    total = _on_formula(scope, caputo, formula, axis, None)
    for level, value in enumerate(starts):
        total += value * initial_power(scope, axis, level, operator.order)
    return total
