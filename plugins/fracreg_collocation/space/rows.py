"""The equations at the points in space, and the conditions at the ends, as the rows of one system."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fracreg.api import Array, Expr, Problem, Term
from fracreg.language.calculus import expand
from fracreg.language.features import Audit
from fracreg.language.operators import IDENTITY
from fracreg.language.program import program_of
from fracreg.language.tree import rewrite, terms_of
from fracreg.language.vocabulary import switch_of
from fracreg.model.residuals import Residuals
from fracreg.numerics.factors import Matrix
from fracreg.numerics.newton import finite
from fracreg_collocation.space.degenerate import with_positive_diffusion
from fracreg_collocation.space.discretisation import Discretisation
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.overflow import held_far_out
from fracreg_collocation.space.roles import highest_in_time, roles_of
from fracreg_collocation.space.smooth import Smooth
from fracreg_collocation.space.weak import Weak


class Formulation:
    """A problem's equations in space, compiled once for all its meshes.

    With spectral elements the fluxes are evaluated first, and the derivative of each is a further term of the rest.
    """

    def __init__(self, problem: Problem, tolerance: float, rewritten: Any = list) -> None:
        """`rewritten` is applied to every list of expressions."""
        self.problem, self.space, self.roles = problem, problem.domain.line, roles_of(problem)
        self.tolerance, analysis = tolerance, problem.analysis
        stand_ins: dict[Expr, Term] = {}

        def stand_in(node: Expr) -> Expr | None:
            if node.kind != "flux":
                return None
            if node.content.axis != self.space:
                return expand(node)
            return stand_ins.setdefault(
                node, Term(f"divergence {len(stand_ins)}", (IDENTITY,) * len(problem.axes))
            ).expr

        equations = [rewrite(each, stand_in) for each in problem.conservative] if self.roles else problem.residuals
        present = terms_of(equations)
        fluxes = {term: node.args[0] for node, term in stand_ins.items() if term in present}
        equations, fluxes, diffusivities = with_positive_diffusion(problem, equations, fluxes)
        self.positives = [*analysis.radicands, *diffusivities]
        conditions = [condition.residual for condition in problem.conditions_on(self.space)]
        changing = [node for node in analysis.nodes if node.has_terms or node.names - {problem.names[self.space]}]
        self.audit = Audit(changing, tolerance, windows=True)
        """For the functions that a mesh made from the formulas alone may not follow."""
        switches = [switch for node in changing if (switch := switch_of(node)) and switch.has_terms]
        self.sensors = [each for each in dict.fromkeys(switches) if self._is_lumped(each)]
        """The switches that flip everywhere at once, as a thermostat's does."""
        read = [*equations, *fluxes.values(), *conditions, *self.positives, *(term.expr for term in self.audit.terms)]
        self.terms = [term for term in terms_of(read) if term not in fluxes]
        held = held_far_out(problem, [*equations, *fluxes.values()])
        self.fluxes = Residuals(rewritten(held[len(equations) :]), self.terms)
        self.program = Residuals(
            rewritten([*held[: len(equations)], *conditions]), [*self.terms, *fluxes], rewritten(self.positives)
        )

    @cached_property
    def totals(self) -> set[tuple[int, int]]:
        """The equations and terms where an integral over space stands beside a rate, in a problem that is banded."""
        problem = self.problem
        if problem.time is None or problem.analysis.laplacian_order() or problem.analysis.has_memory(self.space):
            return set()
        leads = enumerate(highest_in_time(problem, factors).operators for factors in problem.partials)
        evolving = [row for row, lead in leads if lead[problem.time].order.value > 0 and lead[self.space] == IDENTITY]
        operators = [term.operators[self.space] for term in self.terms]
        integrals = {index for index, each in enumerate(operators) if each.removes_coordinate and each.at is None}
        return set(product(evolving, integrals))

    def _is_lumped(self, formula: Expr) -> bool:
        """Whether it reads the unknowns only at points or as integrals, and is the same all over space."""
        is_uniform = self.problem.names[self.space] not in formula.names
        return is_uniform and all(term.operators[self.space].removes_coordinate for term in terms_of([formula]))

    def on(self, layout: Layout) -> "Rows":
        """The rows on a mesh."""
        return Rows(self, Weak(self.problem, layout, self.roles) if self.roles else Smooth(self.problem, layout))


class Evaluation(NamedTuple):
    """The system at some states. Each array has the states' leading axis."""

    residual: Array
    terms: Sequence[Array]
    slopes: Sequence[Any]
    flux_slopes: Sequence[Any]
    positives: Sequence[Any]


class Rows:
    """Maps the states of the terms to residuals."""

    def __init__(self, formulation: Formulation, discretisation: Discretisation) -> None:
        self.formulation, self.discretisation = formulation, discretisation
        self.layout, self.columns = discretisation.layout, discretisation.columns
        self.shape: tuple[int, int] = discretisation.constraints.shape
        self.operators = [term.operators[formulation.space] for term in formulation.terms]
        own = np.arange(len(discretisation.points))
        self._tests = [
            sparse.csr_array((test.weights, (test.rows, own)), (self.shape[0], len(own)))
            for test in discretisation.tests
        ]
        self.order = (
            np.argsort(discretisation.row_places, kind="stable"),
            np.argsort(discretisation.column_places, kind="stable"),
        )

    def bind(self, coordinates: dict[str, Any], anchors: Any = None) -> tuple[list[Any], list[Any]]:
        """What depends on the coordinates alone. Those of space are added here."""
        coordinates = coordinates | {self.layout.axis.name: self.discretisation.points}
        return self.formulation.fluxes.bind(coordinates, anchors=anchors), self.formulation.program.bind(
            coordinates, anchors=anchors
        )

    def evaluate(self, bound: tuple[list[Any], list[Any]], states: Sequence[Array], whole: Array) -> Evaluation:
        """`states` has each term's unknown under its operator in time, and `whole` all the unknowns themselves."""
        formulation, discretisation = self.formulation, self.discretisation
        terms = [
            discretisation.apply(term.unknown, operator, state)
            for term, operator, state in zip(formulation.terms, self.operators, states, strict=True)
        ]
        shape = (*whole.shape[:-1], len(discretisation.points))
        fluxes, flux_slopes, _ = formulation.fluxes.split(formulation.fluxes(bound[0], terms))
        divergences = [(discretisation.divergence @ np.broadcast_to(flux, shape).T).T for flux in fluxes]
        residuals, slopes, positives = formulation.program.split(formulation.program(bound[1], terms + divergences))

        residual = discretisation.constraints @ whole.T
        for test, each in zip(self._tests, residuals, strict=False):
            residual += test @ np.broadcast_to(each, shape).T
        for row, each in zip(discretisation.condition_rows, residuals[len(self._tests) :], strict=True):
            residual[row] = each[..., 0]
        return Evaluation(residual.T, terms, slopes, flux_slopes, positives)

    def values_of(self, formula: Expr, terms: Sequence[Array], times: Mapping[str, Array]) -> Array:
        """A formula at the points, from the terms' values there. Any times are a column, and give a row each."""
        points, program = self.discretisation.points, program_of(formula, tuple(self.formulation.terms))
        (values,) = program(program.bind({**times, self.layout.axis.name: points}), terms)
        return np.broadcast_to(values, np.broadcast_shapes(points.shape, *(each.shape for each in times.values())))

    def _mean(self, slope: Any, count: int) -> Array:
        """A slope at each of some points, averaged over any times."""
        slope = finite(np.asarray(slope))
        return np.broadcast_to(slope.mean(axis=0) if slope.ndim == 2 else slope, count)

    def outer_products(self, evaluation: Evaluation, chosen: Sequence[bool]) -> list[tuple[Array, Array]]:
        """The column and the row of the part of a Jacobian that each of `Formulation.totals` makes, if it is chosen."""
        formulation, found = self.formulation, []
        for (row, term), slope in zip(formulation.program.entries, evaluation.slopes, strict=True):
            if (row, term) in formulation.totals and chosen[term]:
                across = np.zeros(self.shape[1])
                across[self.columns[formulation.terms[term].unknown]] = self._matrix(term).toarray()[0]
                found.append((self._tests[row] @ self._mean(slope, len(self.discretisation.points)), across))
        return found

    def jacobian(self, evaluation: Evaluation, chosen: Sequence[bool], constrained: slice) -> Matrix:
        """The matrix by the states, through the terms that are `chosen`, but for their `outer_products`.

        The constraints on some columns are added.
        """
        formulation, discretisation, count = self.formulation, self.discretisation, len(self.discretisation.points)
        parts: list[tuple[int, int, Array, Matrix]] = []
        for (row, term), slope in zip(formulation.program.entries, evaluation.slopes, strict=True):
            slope = self._mean(slope, count if row < len(self._tests) else 1)
            if term < len(chosen):
                if chosen[term] and (row, term) not in formulation.totals:
                    parts.append((row, term, slope, self._matrix(term)))
                continue
            for (flux, inner), inner_slope in zip(formulation.fluxes.entries, evaluation.flux_slopes, strict=True):
                if flux == term - len(chosen) and chosen[inner]:
                    through = self._spread(self._matrix(inner)) * self._mean(inner_slope, count)[:, None]
                    parts.append((row, inner, slope, discretisation.divergence @ through))
        return self._assemble(parts, constrained)

    def _matrix(self, term: int) -> Matrix:
        return self.discretisation.matrix(self.formulation.terms[term].unknown, self.operators[term])

    def _spread(self, matrix: Matrix) -> Matrix:
        """An operator that removes its coordinate has one row, which holds at every point."""
        return matrix[np.zeros(len(self.discretisation.points), dtype=int)] if matrix.shape[0] == 1 else matrix

    def _assemble(self, parts: Sequence[tuple[int, int, Array, Matrix]], constrained: slice) -> Matrix:
        """The sum of slopes times matrices, each in the rows of an equation or a condition and its term's columns."""
        discretisation = self.discretisation
        dense = np.zeros(self.shape) if not all(sparse.issparse(matrix) for *_, matrix in parts) else None
        fixed = discretisation.constraints.tocoo()
        kept = np.zeros(self.shape[1], dtype=bool)
        kept[constrained] = True
        triples = [(fixed.data[kept[fixed.col]], fixed.row[kept[fixed.col]], fixed.col[kept[fixed.col]])]
        for row, term, slope, matrix in parts:
            columns = self.columns[self.formulation.terms[term].unknown]
            if row < len(self._tests):
                matrix, (rows, weights) = self._spread(matrix), discretisation.tests[row]
            else:
                rows, weights = np.array([discretisation.condition_rows[row - len(self._tests)]]), np.ones(1)
            if sparse.issparse(matrix):
                matrix = matrix.tocsr()
                points = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
                triples.append((matrix.data * (weights * slope)[points], rows[points], matrix.indices + columns.start))
            else:
                assert dense is not None
                dense[:, columns] += self._tests[row] @ (slope[:, None] * matrix)
        values, rows, columns_of = (np.concatenate(each) for each in zip(*triples, strict=True))
        total = sparse.coo_array((values, (rows, columns_of)), self.shape)
        return total if dense is None else dense + total.toarray()

    def by_element(self, values: Array) -> Array:
        """Values at the points as an array by element, then any time, then point."""
        count = len(self.discretisation.references)
        own = np.broadcast_to(values, (*values.shape[:-1], len(self.discretisation.points)))[
            ..., : len(self.layout) * count
        ]
        return np.moveaxis(own.reshape(*values.shape[:-1], len(self.layout), count), -2, 0)
