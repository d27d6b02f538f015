"""The collocation equations on one element, for a system of scalar unknowns in one variable.

Method: Newton's method uses the exact Jacobian while that is small, and the factors of `pencil` beyond.
Cost: the cube of the unknowns times the nodes for a small system, and about linear for a large sparse one.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fracreg.api import Array, Problem
from fracreg.language.features import Audit
from fracreg.language.named import KernelMemory
from fracreg.language.operators import IDENTITY, Operator
from fracreg.language.survey import highest_value
from fracreg.model.residuals import Residuals
from fracreg.numerics.newton import Solve, factorise_dense, finite
from fracreg_collocation.marching.growth import Symbol, growth_of
from fracreg_collocation.marching.nodal import NodalEquations, NodalSystem, joined
from fracreg_collocation.marching.response import response_of
from fracreg_collocation.marching.system import Block, Element, Growth

_LARGEST_EXACT = 24
"""Unknowns. Beyond, one dense LU of the whole element costs more than the few iterations that it saves."""
_KEPT_FACTORS = 32
_GROWTH_NODES = np.s_[::-4]
"""At which the coefficients are frozen to look for growing modes."""
_TIME_SCALES = 2.0 ** -np.arange(20)
"""The shares of the range at which a bounded kernel is frozen."""


def blocks_of(problem: Problem, widths: Mapping[str, int] | None = None) -> list[Block]:
    """The unknowns, grouped by their operators in time. With `widths`, each is a block of its own."""
    assert problem.time is not None
    operators: dict[str, dict[Operator, None]] = {name: {IDENTITY: None} for name in problem.unknowns}
    highest = dict.fromkeys(problem.unknowns, -np.inf)
    for term in problem.analysis.all_terms:
        operator = term.operators[problem.time]
        operators[term.unknown][operator] = None
        highest[term.unknown] = max(highest[term.unknown], highest_value(operator.order, problem.axes))

    groups: dict[object, list[str]] = {}
    # A block has one leading power, and after a jump each algebraic unknown may be unbounded in its own way.
    may_jump = len(problem.unknowns) > len(problem.outputs) or problem.analysis.differentiates_jumps(problem.time)
    for name, own in operators.items():
        is_apart = widths or (may_jump and len(own) == 1)
        groups.setdefault(name if is_apart else (frozenset(own), highest[name] < 0), []).append(name)
    blocks = []
    for names in groups.values():
        width = widths[names[0]] if widths else len(names)
        blocks.append(Block(tuple(names), tuple(operators[names[0]]), width, only_integrated=highest[names[0]] < 0))
    return blocks


class OrdinarySystem(NodalSystem):
    """Its Jacobian is a list of entries, each the slope of one equation by one term."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        super().__init__(problem, blocks_of(problem))
        analysis = problem.analysis
        self.is_exact, self.is_linear = self.size <= _LARGEST_EXACT, analysis.is_linear
        self.iterates = not self.is_linear
        self.audit = Audit(analysis.nodes, tolerance)
        self.watches_terms = bool(self.audit.terms or self.watched)
        self.program = Residuals(self.clock.rewritten(problem.residuals), analysis.all_terms, self.watched)
        self._locate_terms()
        self.entry_rows, self.entry_terms = np.array(self.program.entries).T
        self.entry_columns = self.owners[self.entry_terms]
        orders = [operator.order for block in self.blocks for operator in block.operators]
        self.autonomous = all(each.is_number for each in (*self.program.slopes, *orders))
        """Whether the Jacobian depends on nothing but an element's shape and length."""
        self.factors: dict[bytes, Solve | None] = {}
        self.known_modes: tuple[Array, bool] | None = None
        """Its modes if they never change, and whether those that fade are among them."""
        self._symbols: dict[tuple[float, ...], tuple[Array, Symbol]] = {}

    def _locate_terms(self) -> None:
        """For each term: its block and operator, its column, and its rows among the matrices and the known parts."""
        blocks = self.blocks
        place = {name: (index, own) for index, block in enumerate(blocks) for own, name in enumerate(block.unknowns)}
        first_matrix = np.cumsum([0, *(len(block.operators) for block in blocks)]).tolist()
        first_known = np.cumsum([0, *(len(block.operators) * block.width for block in blocks)]).tolist()
        self.keys, owners, matrices, known = [], [], [], []
        for term in self.program.terms:
            index, own = place[term.unknown]
            operator = blocks[index].operators.index(term.operators[0])
            self.keys.append((index, operator))
            owners.append(self.columns[index].start + own)
            matrices.append(first_matrix[index] + operator)
            known.append(first_known[index] + operator * blocks[index].width + own)
        self.owners, self.matrix_of, self.known_of = np.array(owners), np.array(matrices), np.array(known)

    def starts(self, block: int) -> Array:
        """A block's initial values."""
        names = self.blocks[block].unknowns
        levels = range(self.problem.analysis.order(names[0], 0))
        values = [[self.problem.initial[name, level].value for name in names] for level in levels]
        return np.reshape(values, (-1, len(names)))

    def on(self, element: Element) -> OrdinaryEquations:
        """The equations on an element."""
        return OrdinaryEquations(self, element)

    @cached_property
    def scatter(self) -> Array:
        """Adds each entry's block of the Jacobian into its place."""
        return np.asarray(np.eye(self.size**2)[:, self.entry_rows * self.size + self.entry_columns])

    @cached_property
    def lagging(self) -> Array:
        """Which entries belong to an unknown itself, though the equations hold a derivative of it."""
        order = self.problem.analysis.order
        terms = [self.program.terms[index] for index in self.entry_terms.tolist()]
        return np.array([term.operators[0] == IDENTITY and order(term.unknown, 0) > 0 for term in terms])

    @cached_property
    def bounded_kernels(self) -> dict[Operator, Array]:
        """The first derivatives that have such a kernel, each with its integrals up to some time scales."""
        _, start, stop = self.problem.axes[0]
        memories = [each for each in self.problem.analysis.operators(0) if isinstance(each, KernelMemory)]
        bounded = [each for each in memories if each.level == 1 and each.order.value == 0]
        return {each: each.own_kernel.integral((stop - start) * _TIME_SCALES) for each in bounded}

    @cached_property
    def _prescribed(self) -> set[str]:
        """The unknowns that an equation sets equal to a formula."""
        alone = [next(iter(factors)) for factors in self.problem.partials if len(factors) == 1]
        return {term.unknown for term in alone if term.operators == (IDENTITY,)}

    def symbol(self, orders: Mapping[Operator, float]) -> tuple[Array, Symbol]:
        """The entries that can make a mode grow, and their symbol."""
        key = tuple(orders.values())
        if key not in self._symbols:
            terms = [self.program.terms[index] for index in self.entry_terms.tolist()]
            kept = np.flatnonzero([term.unknown not in self._prescribed for term in terms])
            operators = [terms[index].operators[0] for index in kept.tolist()]
            places, own = (self.entry_rows[kept], self.entry_columns[kept]), [orders[each] for each in operators]
            responses = [
                response_of(self.problem, each) if orders[each] == each.order.value else None for each in operators
            ]
            self._symbols[key] = kept, Symbol(*places, own, responses)
        return self._symbols[key]


class OrdinaryEquations(NodalEquations):
    """Each residual also gives the slopes, which cost little more."""

    system: OrdinarySystem
    known_modes: tuple[Array, bool] | None = None

    def __init__(self, system: OrdinarySystem, element: Element) -> None:
        self.system, self.element, self.count = system, element, len(element.times)
        self.bound = system.program.bind(system.clock.coordinates(element), anchors=system.clock.anchors(element))
        self.matrices = joined(element.matrices)[system.matrix_of]
        by_term = [each.transpose(0, 2, 1).reshape(-1, self.count) for each in element.known]
        self.known = joined(by_term)[system.known_of]

    def _outputs(self, terms: Array) -> Array:
        outputs = self.system.program(self.bound, terms)
        table = np.empty((len(outputs), self.count))
        for row, output in enumerate(outputs):
            table[row] = output
        return table

    def residual(self, point: Array) -> Array:
        """It notes the slopes too."""
        self.terms = (self.matrices @ point.take(self.system.owners, 0)[..., None])[..., 0] + self.known
        residual, self.slopes, self.watched = self.system.program.split(self._outputs(self.terms))
        return np.asarray(residual)

    def residual_of(self, terms: Array) -> Array:
        """At some terms."""
        return self._outputs(terms)[: self.system.size]

    def factorise(self, hold_unknowns: bool = False) -> Solve | None:
        """Factors that depend only on the element are kept."""
        system = self.system
        if hold_unknowns:
            self.slopes[system.lagging] = 0
        if hold_unknowns or not system.autonomous:
            return self._factorise()
        key = self.element.key
        if key not in system.factors:
            if len(system.factors) > _KEPT_FACTORS:
                system.factors.clear()
            system.factors[key] = self._factorise()
        return system.factors[key]

    @cached_property
    def _entry_matrices(self) -> Array:
        return np.asarray(self.matrices[self.system.entry_terms])

    def _factorise(self) -> Solve | None:
        system, size, count = self.system, self.system.size, self.count
        if not system.is_exact:
            return self._factorise_by_modes()
        blocks = finite(self.slopes)[:, :, None] * self._entry_matrices
        if size == 1:
            return factorise_dense(blocks.sum(axis=0))
        jacobian = (system.scatter @ blocks.reshape(len(blocks), -1)).reshape(size, size, count, count)
        jacobian = jacobian.transpose(1, 3, 0, 2).reshape(size * count, -1).T  # In LAPACK's order.
        is_shared = system.autonomous and not self.element.delicate
        return factorise_dense(jacobian) if is_shared else self.factorise_exactly(jacobian)

    def _factorise_by_modes(self) -> Solve | None:
        from scipy import sparse

        from fracreg.numerics.factors import Pencil
        from fracreg_collocation.marching import pencil

        system, means = self.system, finite(self.slopes).mean(axis=1)
        keys, parts = list(dict.fromkeys(system.keys)), []
        for key in keys:
            own = np.array([each == key for each in system.keys])[system.entry_terms]
            places = system.entry_rows[own], system.entry_columns[own]
            parts.append(sparse.coo_array((means[own], places), (system.size, system.size)))
        groups = [[key] for key in keys]
        solve = pencil.factorise(self.element, system.lead(keys), groups, Pencil(parts), system.columns)
        return solve and (lambda residual: solve(residual.T).T)

    def hidden_feature(self, in_strip: bool) -> float | None:
        """The share of the element before it."""
        audit, terms = self.system.audit, self.system.program.terms
        if not audit:
            return None
        return self.first_hidden(audit, [self.terms[None, terms.index(term)] for term in audit.terms])

    def growth(self, orders: Mapping[Operator, float], horizon: float) -> Growth:
        """With the coefficients frozen at a few nodes."""
        modes = self._frozen_modes(orders, fading=False)
        return growth_of(np.append(modes, self._slow_modes(orders)) if self.system.bounded_kernels else modes, horizon)

    def _frozen_modes(self, orders: Mapping[Operator, float], fading: bool) -> Array:
        """Those that grow, and perhaps the others. They are kept for as long as they hold."""
        keeper = self.system if self.system.autonomous else self
        known = keeper.known_modes
        if known is None or (fading and not known[1]):
            entries, symbol = self.system.symbol(orders)
            nodes = _GROWTH_NODES if self.system.is_exact else np.s_[-1:]
            known = keeper.known_modes = symbol.modes(finite(self.slopes[entries, nodes]).T, fading), fading
        return known[0]

    def _slow_modes(self, orders: Mapping[Operator, float]) -> Array:
        """A derivative with a bounded kernel has order 0 only for fast modes.

        For one with the time scale τ, it acts as an ordinary derivative times the kernel's integral up to τ. A true
        mode lies where the rate that this gives passes 1/τ.
        """
        system, (_, start, stop) = self.system, self.system.problem.axes[0]
        entries, symbol = system.symbol({**orders, **dict.fromkeys(system.bounded_kernels, 1.0)})
        scales = (stop - start) * _TIME_SCALES
        slopes = np.tile(finite(self.slopes[entries, -1]), (len(scales), 1))
        for column, index in enumerate(system.entry_terms[entries].tolist()):
            if (operator := system.program.terms[index].operators[0]) in system.bounded_kernels:
                slopes[:, column] *= system.bounded_kernels[operator]
        modes = symbol.modes(slopes)
        is_faster = np.abs(modes).max(axis=1) * scales > 1
        return np.asarray(modes[1:][is_faster[1:] != is_faster[:-1]])

    def modes(self, orders: Mapping[Operator, float]) -> Array:
        """With the coefficients frozen at a few nodes."""
        return self._frozen_modes(orders, fading=True)
