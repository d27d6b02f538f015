"""Equations at a set of targets, rewritten for the ansatz, with a rule for every term."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fracreg.arrays import Array
from fracreg.language.operators import Operator
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, Term, substitute, terms_of
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.rules import Contraction, Rule, Targets, axis_rule


class Stencil:
    """`expressions` hold terms of v, and symbols whose values at the targets are in `values`.

    If `bare`, the given expressions are about v already.
    """

    def __init__(
        self,
        ansatz: Ansatz,
        expressions: Sequence[Expr],
        targets: Targets,
        laplacian: str = "quadrature",
        bare: bool = False,
    ) -> None:
        problem, terms = ansatz.problem, terms_of(expressions)
        along = [pair for term in terms for pair in zip(problem.names, term.operators, strict=True)]
        if any(operator.order.names - {name} for name, operator in along):
            targets = Targets(targets.flat(), False)  # An order that depends on both coordinates is no tensor product.
        self.ansatz, self.targets = ansatz, targets
        where = dict(zip(problem.names, targets.points, strict=True))

        @cache
        def rule(axis: int, operator: Operator) -> Rule:
            name = problem.names[axis]
            own = {name: where[name]} if targets.tensor else where
            return axis_rule(operator, name, own, ansatz.meshes[axis], laplacian)

        @cache
        def pulled(unknown: str, axis: int, operator: Operator) -> Rule:
            return ansatz.pull_back(rule(axis, operator), unknown, axis)

        given: dict[str, tuple[Expr, Term]] = {}
        expanded = {} if bare else {term.expr: ansatz.expand(term, given) for term in terms}
        self.expressions = [substitute(expression, expanded) for expression in expressions]
        self.terms = terms_of(self.expressions)
        self.rules = [
            [pulled(term.unknown, axis, operator) for axis, operator in enumerate(term.operators)]
            for term in self.terms
        ]
        self.values = dict(zip(problem.names, targets.flat(), strict=True))
        for name, (formula, term) in given.items():
            self.values[name] = self._on_formula(formula, [rule(*pair) for pair in enumerate(term.operators)])

    def _on_formula(self, formula: Expr, rules: Sequence[Rule]) -> Array:
        problem, contraction = self.ansatz.problem, Contraction(rules, self.targets.tensor)
        where, samples = dict(zip(problem.names, contraction.coordinates(), strict=True)), {}
        for order in contraction.orders:
            derivative = formula
            for axis, times in enumerate(order):
                derivative = problem.scope.diff(derivative, axis, times)
            samples[order] = evaluate(derivative, where)
        return np.asarray(contraction.apply(samples, einsum))


def einsum(script: str, *operands: Array) -> Array:
    """NumPy's einsum, with three operands taken two at a time."""
    return np.asarray(np.einsum(script, *operands, optimize=len(operands) > 2))
