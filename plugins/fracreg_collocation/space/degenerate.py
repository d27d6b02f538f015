"""Keeps a diffusivity that depends on the solution from turning negative through the solution's own error.

In u_t = (u u_x)_x, the diffusivity is 0 beyond the front. An error there of either sign would make it negative in
places, and diffusion backward in time magnifies errors without bound. So its magnitude is used, which changes nothing
for the true solution. Whether it has stayed positive, to within the tolerance, is checked afterwards.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fracreg.api import Derivative, Expr, Problem, Term
from fracreg.language.calculus import partial, partials
from fracreg.language.functions import COMPARISONS, WHERE
from fracreg.language.tree import apply, terms_of
from fracreg_collocation.space.roles import highest_in_time


class Diffusion(NamedTuple):
    """Equations, the flux of each divergence in them, and the diffusivities that must not be negative."""

    equations: list[Expr]
    fluxes: dict[Term, Expr]
    diffusivities: list[Expr]


def _reflected(expression: Expr, derivative: Term, diffusivity: Expr) -> Expr:
    """With the factor of a derivative changed in sign wherever the diffusivity is negative."""
    twice = 2 * partial(expression, derivative.expr) * derivative.expr
    return expression - apply(WHERE, apply(COMPARISONS["<"], diffusivity, 0), twice, 0)


def with_positive_diffusion(problem: Problem, equations: Sequence[Expr], fluxes: Mapping[Term, Expr]) -> Diffusion:
    """It changes only an equation whose one second derivative is of the unknown that evolves by it."""
    found, space = Diffusion(list(equations), dict(fluxes), []), problem.domain.line
    if problem.time is None:
        return found
    time = problem.time
    for row, equation in enumerate(equations):
        factors = partials(equation)
        second = [term for term in factors if term in fluxes or term.operators[space].local_order == 2]
        lead = highest_in_time(problem, factors)
        if len(second) != 1 or lead.operators[time].local_order == 0 or lead.operators[space].local_order != 0:
            continue
        if any(term.operators[space].order.value > 2 for term in factors):  # That may keep it well posed.
            continue
        (outer,) = second
        derivative = problem.term(lead.unknown).along(space, Derivative(1 if outer in fluxes else 2))
        diffusivity = -factors[outer] / factors[lead]
        if outer in fluxes:
            diffusivity *= partial(fluxes[outer], derivative.expr)
        elif outer != derivative:
            continue
        if not diffusivity.has_terms or derivative in terms_of([diffusivity]) or outer in terms_of([diffusivity]):
            continue
        found.diffusivities.append(diffusivity)
        if outer in fluxes:
            found.fluxes[outer] = _reflected(fluxes[outer], derivative, diffusivity)
        else:
            found.equations[row] = _reflected(equation, derivative, diffusivity)
    return found
