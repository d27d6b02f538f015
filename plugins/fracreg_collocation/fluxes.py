"""Restates equations so that nothing is differentiated across a jump or a thin layer.

An equation with the derivative of a flux F in it is integrated once. Its highest terms become the derivative of one
new unknown, which is continuous whatever jumps inside it:

    y' + y = g'          becomes    q = y - g,     q' + y = 0,
    (K u')' = f          becomes    q = K u',      q' = f.

Then y is free to jump with g, and u' with K. In time, q starts from the initial values. In space, the conditions stay
as they are, since the orders still add up to the same.
"""

from typing import NamedTuple

from fracreg.api import Derivative, Expr, Fractional, Problem, StudyError, Term
from fracreg.language.calculus import expand, partial
from fracreg.language.jumps import jumps_of
from fracreg.language.named import KernelMemory
from fracreg.language.operations import initial_power, value_at_start
from fracreg.language.survey import highest_value
from fracreg.language.tree import ONE, ZERO, rewrite, substitute, symbol, terms_of, walk
from fracreg.model.impulses import antiderivative
from fracreg.numerics.orders import ceiling


class _Part(NamedTuple):
    """A summand's operand that is the derivative of something."""

    node: Expr
    antiderivative: Expr


class _Integration:
    """The restatement along one axis."""

    def __init__(self, problem: Problem, axis: int, smooth_too: bool) -> None:
        self.problem, self.scope, self.axis, self.smooth_too = problem, problem.scope, axis, smooth_too
        self.name, self.start, _ = problem.axes[axis]
        self.jumping = {name for name, each in self.scope.helpers.items() if each.jumps and each.axis == axis}
        self.lowered: set[Term] = set()
        """The terms that have gone into a flux. They may hold an impulse, so no equation can keep them."""
        self.added: list[str] = []
        self.initial: dict[tuple[str, int], Expr] = {}

    def _order(self, node: Expr) -> float:
        terms = terms_of([expand(node)])
        return max((highest_value(term.operators[self.axis].order, self.problem.axes) for term in terms), default=0)

    def _holds_rate(self, node: Expr) -> bool:
        return any(term.operators[self.axis].highest_level(self.problem.axes) > 0 for term in terms_of([expand(node)]))

    def _is_impulsive(self, node: Expr) -> bool:
        if node.kind == "flux":
            inner_jumps = any(each.kind == "flux" and each.content.jumps for each in walk(node))
            holds_impulse = any(self._is_impulsive(term.expr) for term in terms_of([expand(node)]))
            return bool(node.content.axis == self.axis and (inner_jumps or holds_impulse))
        if node.kind != "term":
            return False
        return node.content in self.lowered or (node.content.unknown in self.jumping and self._order(node) >= 1)

    def _outermost(self, residual: Expr) -> tuple[Expr, dict[Expr, Expr]]:
        """A residual with a symbol for each term and each flux that is not inside another, and what those stand for."""
        symbols: dict[Expr, Expr] = {}

        def name(node: Expr) -> Expr | None:
            if node.kind == "term" or (node.kind == "flux" and node.content.axis == self.axis):
                return symbols.setdefault(node, symbol(f"part {len(symbols)}"))
            return None

        marked = rewrite(residual, name)
        return marked, {each: node for node, each in symbols.items() if each.content in marked.names}

    def _antiderivative(self, node: Expr) -> Expr | None:
        """In time, a memory operator may have one too."""
        if (plain := antiderivative(node, self.axis)) is not None:
            return plain
        term: Term = node.content
        operator = term.operators[self.axis]
        if operator.at is not None or self.axis != self.problem.time:
            return None
        if isinstance(operator, KernelMemory) and operator.level == 1 and operator.is_stationary:
            from_rest = self.problem.initial.get((term.unknown, 0)) is ZERO
            return term.along(self.axis, operator.after(-1)).expr if from_rest else None
        if not isinstance(operator, Fractional) or not operator.order.value > 0:
            return None
        # One order lower, Caputo's derivative no longer leaves out the highest initial value.
        below = ceiling(operator.order.value) - 1
        given = self.problem.at_start(term.along(self.axis, Derivative(below, at=self.start)).expr)
        assert given is not None
        lower = term.along(self.axis, Fractional(operator.order - 1)).expr
        return lower - given * initial_power(self.scope, self.axis, below, operator.order - 1)

    def _wanted(self, parts: dict[Expr, Expr]) -> list[Expr]:
        """The symbols of the parts that must go into the flux, with the one that sets its scale first."""
        top = max(map(self._order, parts.values()), default=0)
        needed = [each for each, node in parts.items() if self._is_impulsive(node)]
        if self.axis == self.problem.time:  # Of two unknowns with rates, each may jump, as long as the sum does not.
            rates = {each: terms_of([node]) for each, node in parts.items() if self._order(node) >= 1}
            needed += list(rates) if len({term.unknown for own in rates.values() for term in own}) > 1 else []
        if self.smooth_too:
            needed += [each for each, node in parts.items() if node.kind == "flux" and self._order(node) == top]
        if not needed:
            return []
        if self.axis == self.problem.time and top < 1:  # An impulse then makes the unknown unbounded, with no rate.
            highest = [each for each, node in parts.items() if self._holds_rate(node)]
        else:
            lowest = 1 if self.axis == self.problem.time else top
            highest = [each for each, node in parts.items() if self._order(node) >= lowest > 0]
        return sorted(dict.fromkeys([*needed, *highest]), key=lambda each: not parts[each].has_terms)

    def integrate(self, residual: Expr, is_own: bool) -> list[Expr] | None:
        """An equation's replacement and the definition of its flux, or None if it needs none.

        In space, one of the problem's own needs a highest derivative, whose condition then serves the flux.
        """
        marked, parts = self._outermost(residual)
        if not (wanted := self._wanted(parts)):
            return None
        if any(each.content in node.names for each in wanted for node in walk(marked) if node.kind == "flux"):
            self._refuse_impulses(parts)  # It stands inside a flux along another axis.
            return None
        tops = {term for each in wanted for term in terms_of([expand(parts[each])]) if self._is_top(term)}
        if is_own and not tops and self.axis != self.problem.time:
            if any(map(self._is_impulsive, parts.values())):
                raise StudyError(f"an unknown may hold an impulse along {self.name}, which has no values.")
            return None
        factors = {each: partial(expand(marked), each) for each in wanted}
        coordinates = set(self.problem.names)
        scale, flux, correction = factors[wanted[0]], ZERO, ZERO
        for each, factor in factors.items():
            share = factor / scale if factor is not scale else ONE
            below = self._antiderivative(parts[each])
            nonlinear = factor.names & {other.content for other in wanted} or share.names - coordinates
            if below is None or nonlinear or jumps_of(share, self.problem.axes, self.axis):
                self._refuse_impulses(parts)
                return None
            flux += share * below
            correction += self.scope.diff(share, self.axis) * below
        if self.axis == self.problem.time and scale.names - coordinates:
            self._refuse_impulses(parts)

        self.added.append(f"flux {len(self.problem.unknowns) + len(self.added)}")
        unknown = self.scope.term(self.added[-1])
        self.lowered |= tops
        if self.axis == self.problem.time:
            self.initial[self.added[-1], 0] = self._at_start(flux)
        slope = unknown.along(self.axis, Derivative(1)).expr
        rest = substitute(marked, dict.fromkeys(wanted, ZERO)) + scale * (slope - expand(correction))
        return [substitute(rest, parts), unknown.expr - flux]

    def _is_top(self, term: Term) -> bool:
        """Whether a term is the highest derivative of one of the problem's own unknowns."""
        if term.unknown not in self.problem.unknowns:
            return False
        order = term.operators[self.axis].order.value
        return order >= 1 and ceiling(order) >= self.problem.analysis.order(term.unknown, self.axis)

    def _refuse_impulses(self, parts: dict[Expr, Expr]) -> None:
        """A smooth flux can be written out instead. An impulse cannot."""
        if any(map(self._is_impulsive, parts.values())):
            raise StudyError(
                f"the derivative of a jump along {self.name} is an impulse, and an equation must be linear in it and "
                "in the highest derivatives, with factors that neither jump nor hold the unknowns, and no fractional "
                "Laplacian. Smooth the jump with tanh, or give its effect as an initial value."
            )

    def _at_start(self, flux: Expr) -> Expr:
        """A flux before anything has jumped. Integrals and fractional derivatives are 0 there."""

        def initial(node: Expr) -> Expr | None:
            if node.kind != "term":
                return None
            operator = node.content.operators[self.axis]
            if operator.local_order is None:
                return ZERO
            value = self.initial.get((node.content.unknown, operator.local_order))
            return value or self.problem.at_start(node.content.along(self.axis, operator.taken_at(self.start)).expr)

        return value_at_start(self.scope, rewrite(expand(flux), initial), self.axis)


def _total_order(problem: Problem, axis: int) -> int:
    """The number of conditions that it needs along an axis."""
    return sum(problem.analysis.level(name, axis) for name in problem.unknowns)


def integrated(problem: Problem, axis: int, smooth_too: bool = False) -> Problem:
    """An equivalent problem that differentiates no jump along an axis. With `smooth_too`, nor any other flux."""
    if not (problem.analysis.differentiates_jumps(axis) or (smooth_too and problem.analysis.fluxes)):
        return problem
    integration, residuals = _Integration(problem, axis, smooth_too), list(problem.conservative)
    index = 0
    while index < len(residuals):
        if found := integration.integrate(residuals[index], is_own=index < len(problem.conservative)):
            residuals[index] = found[0]
            residuals.append(found[1])
            index = 0  # An earlier equation may hold a term that has just gone into a flux.
        else:
            index += 1
    restated = problem.restated(residuals, integration.added, integration.initial)
    if absent := set(problem.unknowns) - {term.unknown for term in restated.terms}:
        raise StudyError(f"{min(absent)} would hold an impulse, which has no values.")
    if axis != problem.time and _total_order(restated, axis) != _total_order(problem, axis):
        if smooth_too:
            return integrated(problem, axis)
        raise StudyError(
            f"a fractional derivative along {problem.names[axis]} would act on a jump. Smooth the jump with tanh."
        )
    return restated
