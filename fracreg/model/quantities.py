"""Formulas in the unknowns of a solution, such as y' or a flux."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError, quote
from fracreg.language.calculus import differentiate, expand
from fracreg.language.jumps import jumps_with_unknowns
from fracreg.language.operators import Delayed, RiemannLiouville
from fracreg.language.program import Program
from fracreg.language.scope import Scope
from fracreg.language.sides import with_inner_slopes
from fracreg.language.tree import Expr, Term, components, rewrite, terms_of, walk
from fracreg.model.impulses import antiderivative
from fracreg.model.operands import Operand
from fracreg.model.real_roots import allowance, without_false_zeros
from fracreg.model.riemann_liouville import as_caputo
from fracreg.model.solution import Solution
from fracreg.model.unsettled import Unsettled

Mend = Callable[[Term, Array], Array]


def _integrates_across(term: Term, axis: int | None) -> bool:
    """Whether a term has a nonlocal operator along any axis but one."""
    others = [each for index, each in enumerate(term.operators) if index != axis]
    return any(each.local_order is None and not isinstance(each, Delayed) for each in others)


def _has_front(formula: Expr) -> bool:
    """Whether it has a jump whose place along one axis may depend on another."""
    written_out = expand(formula)
    steps = [node for node in walk(written_out) if node.function and node.function.jumps]
    return jumps_with_unknowns(written_out) or any(len(node.names) > 1 for node in steps)


class Quantity:
    """A formula, read for one problem. It serves for any solution of that."""

    def __init__(self, scope: Scope, key: str, text: str) -> None:
        self.scope = scope.for_observing()
        self._written = self.scope.formula(key, text, unknowns=True)
        self.formula = self.lowered(self._written)
        self.size = self.formula.size
        self._real_forms: dict[Expr, Expr] = {}
        self._unsettled: dict[Expr, Unsettled] = {}
        if any(part.is_opaque for axis in range(len(scope.axes)) for part in self.differentiated(axis)):
            raise StudyError(
                f"{key} = {quote(text)} needs the derivative of a Python function, which is not known. Use a formula "
                "or a table, or make this an unknown with an equation of its own."
            )

        if self._differentiates_front(self.formula):
            raise StudyError(
                f"{key} = {quote(text)} has a jump that moves, which is both differentiated and integrated. Smooth "
                "the jump with tanh, or observe the integral alone."
            )

    def _differentiates_front(self, formula: Expr) -> bool:
        """As the rate of integral(u > 0.5, x) does. Written out, that has lost the motion of the front."""
        names = self.scope.coordinates
        for term in terms_of([formula]):
            if (helper := self.scope.helpers.get(term.unknown)) is None:
                continue
            fluxes = [node for node in walk(helper.meaning) if node.kind == "flux"]
            slopes = [flux.args[0] for flux in fluxes if len(names) > 1 and _integrates_across(term, None)]
            for axis, operator in enumerate(term.operators):
                if (level := operator.highest_level(self.scope.axes)) > 0 and _integrates_across(term, axis):
                    slopes.append(differentiate(helper.meaning, names[axis], names, level - 1))
            if any(map(_has_front, slopes)) or self._differentiates_front(helper.meaning):
                return True
        return False

    def differentiated(self, axis: int, formula: Expr | None = None) -> list[Expr]:
        """What is differentiated along an axis under a memory operator or an integral, as it was written."""
        found = []
        for term in terms_of([formula or self._written]):
            operator, helper = term.operators[axis], self.scope.helpers.get(term.unknown)
            operand = helper.meaning if helper else self.scope.term(term.unknown).expr
            is_own_start = isinstance(operator, RiemannLiouville) and not operand.is_opaque
            if operator.highest_level(self.scope.axes) > 0 and (helper or operator.local_order is None):
                found += [] if is_own_start else [operand]
            if helper and operator.local_order is None:
                found += [below for node in walk(operand) if (below := antiderivative(node, axis))]
            found += self.differentiated(axis, operand) if helper else []
        return found

    def lowered(self, formula: Expr) -> Expr:
        """With no Riemann-Liouville derivative."""
        written_out = rewrite(expand(formula), lambda node: as_caputo(self.scope, node))
        return with_inner_slopes(written_out, self.scope.axes)

    def on_grid(
        self, solution: Solution, points: Sequence[Array], formula: Expr | None = None, mend: Mend | None = None
    ) -> Array:
        """On the tensor product of points inside the domain. A vector's components come first.

        Where the formula is NaN, it is tried again on what `mend` makes of each term.
        """
        flat = [each.ravel() for each in np.meshgrid(*points, indexing="ij")]
        formula = self._real(solution, formula or self.formula)
        values = self._values(formula, flat, lambda term: self.source(solution, term).term_on_grid(term, points), mend)
        values[..., self._is_unsettled(solution, formula, flat)] = np.nan
        return values.reshape((*values.shape[:-1], *map(len, points)))

    def at(
        self, solution: Solution, points: Sequence[Array], formula: Expr | None = None, mend: Mend | None = None
    ) -> Array:
        """The same at scattered points."""
        formula = self._real(solution, formula or self.formula)
        values = self._values(formula, points, lambda term: self.source(solution, term).term_at(term, points), mend)
        values[..., self._is_unsettled(solution, formula, points)] = np.nan
        return values

    def _is_unsettled(self, solution: Solution, formula: Expr, points: Sequence[Array]) -> Array:
        if formula not in self._unsettled:
            self._unsettled[formula] = Unsettled(solution.problem, formula)
        return self._unsettled[formula].among(points, lambda term, at: self.source(solution, term).term_at(term, at))

    def source(self, solution: Solution, term: Term) -> Solution:
        """The solution that has a term's unknown."""
        return Operand(self, solution, term.unknown) if term.unknown in self.scope.helpers else solution

    def _real(self, solution: Solution, formula: Expr) -> Expr:
        """NaN where it takes the root of a negative number. All solutions of a problem have about the same sizes."""
        if formula not in self._real_forms:
            allowed = partial(allowance, solution, on_grid=partial(self.on_grid, solution))
            self._real_forms[formula] = without_false_zeros(formula, allowed)
        return self._real_forms[formula]

    def _values(
        self, formula: Expr, points: Sequence[Array], values_of: Callable[[Term], Array], mend: Mend | None
    ) -> Array:
        parts, terms = [part for (part,) in components(formula)], terms_of([formula])
        with np.errstate(all="ignore"):
            leaves = [values_of(term).reshape((term.size, -1) if term.size else -1) for term in terms]
            program = Program(parts, terms)
            bound = program.bind(dict(zip(self.scope.coordinates, points, strict=True)))
            outputs = program(bound, leaves)
            if mend:
                mended = list(map(mend, terms, leaves))
                if any(np.isnan(each).any() for each in outputs):
                    again = program(bound, mended)
                    outputs = [np.where(np.isnan(old), new, old) for old, new in zip(outputs, again, strict=True)]
        rows = [
            np.broadcast_to(each, (part.size or 1, len(points[0]))) for each, part in zip(outputs, parts, strict=True)
        ]
        return np.concatenate(rows, dtype=float).reshape((formula.size, -1) if formula.size else -1)
