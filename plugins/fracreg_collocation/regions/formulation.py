"""A problem's equations and conditions as programs, for any grid."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Expr, Problem, Program, RunError, Term, evaluate
from fracreg.errors import quote
from fracreg.language.calculus import expand, partials
from fracreg.language.operators import IDENTITY
from fracreg.language.tree import ZERO, rewrite, substitute, symbol, terms_of, walk
from fracreg.language.vanishing import with_trial_values
from fracreg.model.on_grids import action_of, factors_of
from fracreg.model.residuals import Residuals
from fracreg.model.walls import WallCondition
from fracreg_collocation.space.roles import highest_in_time, owners_of

Rewrite = Callable[[Sequence[Expr]], Sequence[Expr]]

_SCANNED, _BETWEEN_CUTS = 33, (0.46, 0.47)
"""The points along each axis between which a condition is read, and the shares of the way at which it is."""


def _vanishes_on_a_stretch(problem: Problem, factor: Expr) -> bool:
    """Whether a factor in a condition is 0 at two points close together, between any of the breakpoints."""
    factor = with_trial_values(factor)
    used = [index for index, name in enumerate(problem.names) if name in factor.names]
    if not used or factor.names - set(problem.names):
        return False
    cuts = [np.union1d(problem.axes[index].scan(_SCANNED), problem.analysis.breakpoints[index]) for index in used]
    names, is_zero = [problem.names[index] for index in used], np.array(True)
    for share in _BETWEEN_CUTS:
        points = np.ix_(*(each[:-1] + share * np.diff(each) for each in cuts))
        is_zero = is_zero & (evaluate(factor, dict(zip(names, points, strict=True))) == 0)
    return bool(is_zero.any())


class OnWall(NamedTuple):
    """A condition that must be evaluated. Its program's extra is its slope by the entry that it sets."""

    condition: WallCondition
    row: int
    program: Residuals


class Formulation:
    """Each equation takes the row of one unknown. A flux's divergence counts as a further term.

    The terms that enter an equation with a constant factor are set apart, since they need no values at the points.
    """

    def __init__(self, problem: Problem, tolerance: float, rewritten: Rewrite = list) -> None:
        self.problem, self.region, self.tolerance, analysis = problem, problem.domain.space, tolerance, problem.analysis
        owners = owners_of(problem) or list(problem.unknowns)
        order = [owners.index(name) for name in problem.unknowns]
        self.divergences: dict[Term, int] = {}
        """The axis of each, in the order of `fluxes`."""
        fluxes: list[Expr] = []
        residuals = [self._with_divergences(problem.conservative[index], fluxes) for index in order]
        self.stills: dict[Expr, Expr] = {}
        """A symbol for each formula in space alone, which is then evaluated only once for a grid."""
        self.fluxes = Residuals(self._with_stills(rewritten(fluxes)))

        self.constants = [self._constant_factors(each) for each in residuals]
        rests = [
            substitute(each, {term.expr: ZERO for term in own})
            for each, own in zip(residuals, self.constants, strict=True)
        ]
        self.has_rest = [each is not ZERO for each in rests]
        everything = [*rests, *analysis.radicands]
        self.rests = Residuals(self._with_stills(rewritten(rests)), terms_of(everything), rewritten(analysis.radicands))
        self.walls = [self._on_wall(each, rewritten) for each in analysis.wall_conditions if not each.is_zero]
        self.total = Residuals([analysis.normalisation.residual]) if analysis.normalisation else None

        slopes = {
            (row, term): slope for row, index in enumerate(order) for term, slope in problem.partials[index].items()
        }
        self.entries = list(slopes)
        """The row and the term of each slope of the equations, with their fluxes written out."""
        self.slopes = list(slopes.values())
        self.slope_terms = terms_of(self.slopes)
        self.slope_program = Program(self._with_stills(rewritten(self.slopes)), self.slope_terms)

        on_walls = [term for each in self.walls for term in each.program.terms]
        self.terms = list(
            dict.fromkeys([*analysis.all_terms, *self.fluxes.terms, *on_walls, *map(problem.term, problem.unknowns)])
        )
        self.terms = [term for term in self.terms if all(each.at is None for each in term.operators)]
        self.actions = {term: action_of(term, self.region) for term in self.terms}
        self.diffusivities = [] if problem.time is None else self._diffusivities(problem.time)

    def _diffusivities(self, time: int) -> list[Expr]:
        """Those that depend on the unknowns, and so must be watched for their sign."""
        found = []
        for factors in self.problem.partials:
            lead = highest_in_time(self.problem, factors)
            own = {term: self.actions[term] for term in factors if term.unknown == lead.unknown}
            if (
                lead.operators[time] != IDENTITY
                and not own[lead].order
                and max(each.order for each in own.values()) == 2
            ):
                found += [-factors[term] * factors[lead] for term, each in own.items() if 2 in each.orders]
        return [each for each in dict.fromkeys(found) if each.has_terms]

    def _with_divergences(self, residual: Expr, fluxes: list[Expr]) -> Expr:
        """A residual with a term for each outermost flux in space, which is added to `fluxes`."""

        def divergence(node: Expr) -> Expr | None:
            if node.kind != "flux":
                return None
            if node.content.axis not in self.region.indices:
                return expand(node)
            term = self.problem.term(f"flux of {len(found)}")
            found[term] = node
            return term.expr

        found: dict[Term, Expr] = {}
        marked, renamed = rewrite(residual, divergence), {}
        for term in (each for each in terms_of([marked]) if each in found):
            own = term._replace(unknown=f"divergence {len(fluxes)}")
            self.divergences[own] = self.region.indices.index(found[term].content.axis)
            fluxes.append(expand(found[term].args[0]))
            renamed[term.expr] = own.expr
        return substitute(marked, renamed)

    def _with_stills(self, expressions: Sequence[Expr]) -> list[Expr]:
        if self.problem.time is None:
            return list(expressions)
        names = {axis.name for axis in self.region.axes}

        def is_still(node: Expr) -> bool:
            return bool(node.args and node.names) and node.names <= names and not node.has_terms

        # One that meets another formula stays, so that floats which spoil the two together can be repaired.
        parts = [*expressions, *(arg for node in walk(*expressions) if node.has_terms for arg in node.args)]
        for part in filter(is_still, parts):
            self.stills.setdefault(part, symbol(f"still {len(self.stills)}"))
        return [substitute(each, self.stills) for each in expressions]

    def _constant_factors(self, residual: Expr) -> dict[Term, float]:
        switching = terms_of(self.problem.analysis.state_switches)
        factors = partials(residual)
        return {term: each.value for term, each in factors.items() if each.is_number and term not in switching}

    def _on_wall(self, condition: WallCondition, rewritten: Rewrite) -> OnWall:
        value, outward = factors_of(self.problem, condition)
        if condition.natural and _vanishes_on_a_stretch(self.problem, outward):
            raise RunError(
                f"equation.conditions {quote(condition.text)} holds the slope on only a part of the wall, or of the "
                "time. Give the slope a tiny factor in the rest, as in "
                "(x > 0)*u + ((x <= 0) + 1e-10)*normal_derivative(u)."
            )
        lead = (2 * condition.wall.end - 1) * outward if condition.natural else value
        residual, lead = rewritten([condition.residual, lead])
        return OnWall(condition, self.problem.unknowns.index(condition.unknown), Residuals([residual], extras=[lead]))
