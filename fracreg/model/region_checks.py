"""Refuse operators that a region does not support, and eigenproblems that are none."""

import numpy as np

from fracreg.errors import StudyError, quote
from fracreg.language.calculus import partial, partials
from fracreg.language.operators import IDENTITY, Derivative, Integral, Laplacian
from fracreg.language.tree import ZERO, Term, without_terms
from fracreg.model.on_grids import gains_of
from fracreg.model.problem import Problem
from fracreg.model.walls import WallCondition, is_total, order_in_space

_ROUNDING = 1e-12


def check_region(problem: Problem) -> None:
    """For a problem that needs a grid."""
    terms = [*problem.terms, *(term for each in problem.conditions if is_total(each) for term in each.factors)]
    for term in terms:
        _check_operators(problem, term)
    conditions = problem.analysis.wall_conditions
    for term in problem.terms:
        for direction, axis in enumerate(problem.domain.space.indices):
            if isinstance(operator := term.operators[axis], Laplacian):
                for each in conditions:
                    if each.unknown == term.unknown and each.wall.direction == direction:
                        _check_wall(problem, operator, each)
    totals = [each for each in problem.conditions if is_total(each)]
    if len(totals) > (problem.time is None):
        raise StudyError(
            f"equation.conditions {quote(totals[-1].text)} is surplus. Only a steady problem takes an integral, and "
            "only one, to set the level or the size of its solution."
        )


def _check_operators(problem: Problem, term: Term) -> None:
    region = problem.domain.space
    operators = [term.operators[axis] for axis in region.indices]
    for axis, operator in zip(region.axes, operators, strict=True):
        if not isinstance(operator, Derivative | Laplacian | Integral):
            raise StudyError(
                f"equation: {operator.word} along {axis.name} needs that to be the only coordinate of space, and not "
                "periodic. Here space takes diff, the Laplacians and integral. If it is time, name it t."
            )
        if operator.at is not None:
            raise StudyError(
                f"equation.equations cannot take {term.unknown} at one value of {axis.name} on this domain."
            )
    whole = next((each for each in operators if not isinstance(each, Derivative)), None)
    if whole is None:
        return
    if any(each not in (whole, IDENTITY) for each in operators):
        raise StudyError(f"equation: {whole.word} cannot be combined with another operator in space. Add an unknown.")
    if region.ball and IDENTITY in operators:
        raise StudyError(f"equation: on a ball, {whole.word} acts along all the coordinates of space, not one.")


def _check_wall(problem: Problem, operator: Laplacian, condition: WallCondition) -> None:
    """What a Laplacian needs of the condition on a wall that it crosses."""
    complaint, name = f"equation.conditions {quote(condition.text)}", condition.unknown
    if not operator.spectral:
        if not condition.is_zero:
            raise StudyError(
                f"{complaint} must set {name} = 0, because fractional_laplacian takes {name} to be zero outside the "
                "domain. With insulated or Robin walls, use spectral_laplacian."
            )
        return
    factors = partials(condition.residual)
    is_own = all(term.unknown == name and not factor.has_terms for term, factor in factors.items())
    along_wall = any(order_in_space(term, problem.domain.space.indices) > condition.natural for term in factors)
    if without_terms(condition.residual) is not ZERO or not is_own or along_wall:
        raise StudyError(
            f"{complaint} must be linear in {name} alone, with 0 on its right side, because spectral_laplacian is "
            "made of the modes that meet it."
        )
    gains = gains_of(problem, condition) if condition.natural else np.zeros(1)
    if not (gains.min() >= 0 and np.allclose(gains, gains.max(), _ROUNDING, 0)):
        raise StudyError(
            f"{complaint} must have the form normal_derivative({name}) + g*{name} = 0 with a constant g of at least 0, "
            "because spectral_laplacian is made of the modes that meet it."
        )


def check_eigenproblem(problem: Problem) -> None:
    """The equations must be linear in the unknowns and in the eigenvalue, and 0 must solve them."""
    assert problem.eigenvalues is not None
    leaf = problem.eigenvalues.leaf
    (name,) = leaf.parameters
    if problem.time is not None or problem.exact:
        raise StudyError("equation.eigenvalues needs a problem with no time and no exact solution.")
    slopes = [partial(residual, leaf) for residual in problem.residuals]
    arguments = [argument for term in problem.terms for each in term.operators for argument in each.arguments]
    in_orders = any(name in each.parameters for each in arguments)
    if all(each is ZERO for each in slopes) or in_orders or any(name in each.parameters for each in slopes):
        raise StudyError(f"equation.equations must hold the eigenvalue as a plain factor, as in {name}*u.")
    for condition in problem.conditions:
        if name in condition.residual.parameters or is_total(condition) or condition.value is not ZERO:
            raise StudyError(
                f"equation.conditions {quote(condition.text)} must have 0 on its right side in an eigenproblem, and "
                f"hold neither {name} nor an integral. Each mode's square integrates to 1."
            )
    if not problem.analysis.is_linear or any(without_terms(each) is not ZERO for each in problem.residuals):
        raise StudyError("equation.eigenvalues needs equations that are linear in the unknowns, with no source.")
