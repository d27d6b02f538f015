"""The collocation equations on one element, for a system whose vectors are kept whole.

Method: Newton's method with acceleration, on the factors of `pencil`. The couplings are at first left out of those,
which leaves them diagonal. Only if that fails on a short step is the system stiff, and then they are taken in.
Cost: one product of each matrix with the nodes' values for an iteration. If it is stiff, also the factors of `pencil`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fracreg.api import Array, Problem, Program, evaluate
from fracreg.language.features import Audit
from fracreg.language.operators import IDENTITY, Componentwise, Operator
from fracreg.language.survey import highest_value
from fracreg.language.tree import substitute, walk
from fracreg.language.vectors import MOST_JUDGED_APART
from fracreg.numerics.factors import Matrix, Pencil, ReducedPencil
from fracreg.numerics.newton import Solve
from fracreg_collocation.marching import pencil
from fracreg_collocation.marching.growth import LargeSymbol, Symbol, growth_of, most_turn
from fracreg_collocation.marching.jacobians import Jacobians, Row, assembled, stand_ins
from fracreg_collocation.marching.nodal import NodalEquations, NodalSystem, joined
from fracreg_collocation.marching.system import Block, Element, Growth

_LARGEST_EXACT = 8
"""Components. The exact Jacobian of a Python function takes a call for each of them at each node."""
_LARGEST_SYMBOL = 48
"""Up to so many, all the modes are found at every step."""
_LEAST_STEPS, _MOST_STEPS, _COMPONENTS_A_STEP = 10, 100, 10
"""The couplings are factorised if more steps would be needed without: one for so many components, within these."""
_LEAST_KEPT = 100
"""Components. From here on, a Jacobian that is dense or comes from Python is kept for as long as it serves."""


def _blocks(problem: Problem) -> tuple[list[Block], list[Array]]:
    """A block for the components of an unknown that have the same operators, and which components those are.

    The blocks of one unknown list their operators in the order of its terms.
    """
    blocks, members = [], []
    for name in problem.unknowns:
        used = [term.operators[0] for term in problem.analysis.all_terms if term.unknown == name]
        operators, size = list(dict.fromkeys([IDENTITY, *used])), problem.term(name).size or 1
        groups: dict[tuple[Operator, ...], Any] = {tuple(operators): range(size)}
        if any(isinstance(each, Componentwise) for each in operators):
            groups = {}
            for index in range(size):
                own = tuple(each.operators[index] if isinstance(each, Componentwise) else each for each in operators)
                groups.setdefault(own, []).append(index)
        only_integrated = max(highest_value(each.order, problem.axes) for each in used) < 0
        blocks += [Block((name,), own, len(indices), only_integrated) for own, indices in groups.items()]
        members += [np.array(indices) for indices in groups.values()]
    return blocks, members


class VectorSystem(NodalSystem):
    """The terms' components lie one below another, each in its unknown's own order."""

    iterates, is_linear = True, False

    def __init__(self, problem: Problem, tolerance: float) -> None:
        blocks, self.members = _blocks(problem)
        super().__init__(problem, blocks)
        self.tolerance, self.terms = tolerance, problem.analysis.all_terms
        self.is_exact = self.size <= _LARGEST_EXACT
        residuals = self.clock.rewritten(problem.residuals)
        self.heights = [each.size or 1 for each in residuals]
        self.jacobians = Jacobians(residuals, self.terms)
        self.program = Program([*residuals, *self.watched, *self.jacobians.couplings], self.terms)
        self._locate_terms()
        self._prepare_audits()
        self.watches_terms = bool(self.audits or self.watched)
        self.stiff_from = math.inf
        """The length of step from which the couplings are factorised."""
        self.kept: Pencil | ReducedPencil | None = None
        self.large_symbol = LargeSymbol()
        evolving = [problem.term(name) for name in problem.unknowns if problem.analysis.order(name, 0)]
        self.lagging = {index for index, term in enumerate(self.terms) if term in evolving}
        """The terms that are an unknown itself, though the equations hold a derivative of it."""

    def _locate_terms(self) -> None:
        self.term_rows: list[slice] = []
        self.slots: list[int] = []
        """The place of each term's operator among those of its unknown's blocks."""
        self.term_columns: list[Array] = []
        """The column of each of a term's components."""
        self.places: list[tuple[int, int, Any]] = []
        """A block, one of its operators, and the rows among the terms that it gives."""
        seen: dict[str, list[Operator]] = {name: [IDENTITY] for name in self.problem.unknowns}
        for term in self.terms:
            first, operators = self.term_rows[-1].stop if self.term_rows else 0, seen[term.unknown]
            operators += [] if term.operators[0] in operators else term.operators
            self.term_rows.append(slice(first, first + (term.size or 1)))
            self.slots.append(operators.index(term.operators[0]))
            self.term_columns.append(np.empty(term.size or 1, int))
            for index, (block, members) in enumerate(zip(self.blocks, self.members, strict=True)):
                if block.unknowns == (term.unknown,):
                    self.term_columns[-1][members] = np.arange(self.size)[self.columns[index]]
                    is_all = len(members) == (term.size or 1)
                    self.places.append((index, self.slots[-1], self.term_rows[-1] if is_all else first + members))
        self.groups = [
            [(index, slot) for index, block in enumerate(self.blocks) if slot < len(block.operators)]
            for slot in range(max(self.slots) + 1)
        ]
        """The operators in each of those places."""

    def _prepare_audits(self) -> None:
        """Each component is a cell of its own, so there is an audit for each size of vector."""
        residuals = [*self.problem.residuals, *self.problem.analysis.divisions]
        cut_at = [node for node in walk(*residuals) if node.kind in ("coupling", "array")]
        cuts = stand_ins(cut_at)
        pieces = [substitute(each, cuts) for each in (*residuals, *(arg for node in cut_at for arg in node.args))]
        by_size: dict[int, list[Any]] = {}
        for node in walk(*pieces):
            by_size.setdefault(node.size or 1, []).append(node)
        meanings = {each: node for node, each in cuts.items()}
        self.audits = []
        for size, nodes in by_size.items():
            if audit := Audit(nodes, self.tolerance):
                leaves = [meanings.get(term.expr, term.expr) for term in audit.terms]
                self.audits.append((size, audit, Program(self.clock.rewritten(leaves), self.terms)))

    def starts(self, block: int) -> Array:
        """Those of its components."""
        (name,), members = self.blocks[block].unknowns, self.members[block]
        order = max(each.highest_level(self.problem.axes) for each in self.blocks[block].operators)
        values = [evaluate(self.problem.initial[name, level], {}) for level in range(order)]
        size = self.problem.term(name).size or 1
        return np.reshape([np.broadcast_to(each, size)[members] for each in values], (-1, len(members)))

    def components(self, block: int) -> Array:
        """Those that have its operators."""
        return self.members[block]

    def overall_size(self, block: int, sizes: Array) -> Array:
        """A long vector has one size, as a field in space has."""
        is_long = self.problem.term(self.blocks[block].unknowns[0]).size > MOST_JUDGED_APART
        return np.asarray(sizes.max(keepdims=True)) if is_long else sizes

    def on(self, element: Element) -> VectorEquations:
        """The equations on an element."""
        return VectorEquations(self, element)

    def part(self, rows: Sequence[Row], terms: Sequence[int]) -> Matrix:
        """The Jacobian by some terms, from the columns to the equations."""
        return assembled(rows, self.heights, {term: self.term_columns[term] for term in terms}, self.size)


class VectorEquations(NodalEquations):
    """The Jacobian is worked out only when it is asked for."""

    system: VectorSystem

    def __init__(self, system: VectorSystem, element: Element) -> None:
        self.system, self.element, self.count = system, element, len(element.times)
        self.bound = self._bind(system.program)
        self.known = np.empty((system.term_rows[-1].stop, self.count))
        for block, slot, rows in system.places:
            self.known[rows] = element.known[block][slot].T
        self.is_stale = False
        """Whether the last factors came from the Jacobian of an earlier element."""

    def _bind(self, program: Program) -> list[Any]:
        clock = self.system.clock
        return program.bind(clock.coordinates(self.element), anchors=clock.anchors(self.element))

    def leaves(self, terms: Array) -> list[Array]:
        """Each term's rows."""
        pairs = zip(self.system.terms, self.system.term_rows, strict=True)
        return [terms[rows] if term.size else terms[rows.start] for term, rows in pairs]

    def _stacked(self, outputs: Sequence[Any], heights: Sequence[int]) -> Array:
        parts = [np.broadcast_to(each, (height, self.count)) for each, height in zip(outputs, heights, strict=False)]
        return joined(parts) if parts else np.empty((0, self.count))

    def residual(self, point: Array) -> Array:
        """It notes the values of the couplings too."""
        system = self.system
        self.terms = self.known.copy()
        for block, slot, rows in system.places:
            self.terms[rows] += point[system.columns[block]] @ self.element.matrices[block][slot].T
        outputs = system.program(self.bound, self.leaves(self.terms))
        extras = outputs[len(system.heights) :]
        self.watched = self._stacked(extras, [each.size or 1 for each in system.watched])
        self.couplings = extras[len(system.watched) :]
        return self._stacked(outputs, system.heights)

    def residual_of(self, terms: Array) -> Array:
        """At some terms."""
        return self._stacked(self.system.program(self.bound, self.leaves(terms)), self.system.heights)

    @cached_property
    def _bound_slopes(self) -> list[Any]:
        return self._bind(self.system.jacobians.program)

    def _rows(self, node: int | None, coupled: bool = True) -> list[Row]:
        leaves = [*self.leaves(self.terms), *self.couplings]
        return self.system.jacobians.rows(self._bound_slopes, leaves, node, () if coupled else self.system.lagging)

    def factorise(self, hold_unknowns: bool = False) -> Solve | None:
        """Exactly if it is small, and otherwise with the Jacobian of the middle node."""
        system = self.system
        terms = [index for index in range(len(system.terms)) if not (hold_unknowns and index in system.lagging)]
        if system.is_exact:
            return self.factorise_exactly(self._exact_jacobian(terms))
        coupled = self.element.length >= system.stiff_from and not hold_unknowns
        self.is_stale = coupled and system.kept is not None
        found = system.kept if coupled and system.kept else self._pencil(terms, coupled)
        lead = system.lead([key for group in system.groups for key in group])
        solve = pencil.factorise(self.element, lead, system.groups, found, system.columns)
        return solve and (lambda residual: solve(residual.T).T)

    def _exact_jacobian(self, terms: Sequence[int]) -> Array:
        system = self.system
        jacobian = np.zeros((system.size, self.count, system.size, self.count))
        matrices = np.empty((len(self.known), self.count, self.count))
        for block, slot, rows in system.places:
            matrices[rows] = self.element.matrices[block][slot]
        for top, row in zip(np.cumsum([0, *system.heights]).tolist(), self._rows(None), strict=False):
            for term in row.keys() & terms:
                slopes = row[term].transpose(1, 0, 2)[..., None]
                own = matrices[system.term_rows[term]].transpose(1, 0, 2)
                jacobian[top : top + len(slopes), :, system.term_columns[term]] += slopes * own
        return jacobian.reshape(system.size * self.count, -1)

    def _pencil(self, terms: Sequence[int], coupled: bool) -> Pencil | ReducedPencil:
        system, rows = self.system, self._rows(self.count // 2, coupled)
        slots = range(len(system.groups))
        found = Pencil([system.part(rows, [term for term in terms if system.slots[term] == slot]) for slot in slots])
        is_dense = found.form == "dense"
        if not (coupled and system.size >= _LEAST_KEPT and (is_dense or system.problem.analysis.python_calls)):
            return found
        system.kept = ReducedPencil(found) if is_dense and len(slots) == 2 and len(system.blocks) == 1 else found
        return system.kept

    def _attainable(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array]:
        """An approximate Jacobian cannot take the iteration down to rounding."""
        free = joined(guess, 1).T
        residual = self.residual(free)
        if (solve := self.factorise()) is None or not np.isfinite(iterate := free - solve(residual)).all():
            return weights
        parts = zip(weights, self._by_block(iterate), strict=True)
        return [pencil.attainable(weight, part, self.system.tolerance) for weight, part in parts]

    def solve(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
        """If that fails, again with the couplings or with a new Jacobian, unless a shorter step is the cheaper cure."""
        system, length = self.system, self.element.length
        if (found := super().solve(guess, weights)) is not None or system.is_exact:
            return found
        if self.element.opens:
            return super().solve(guess, self._attainable(guess, weights))
        _, start, stop = system.problem.axes[0]
        affordable = min(max(system.size / _COMPONENTS_A_STEP, _LEAST_STEPS), _MOST_STEPS)
        if length < system.stiff_from and stop - start > affordable * length:
            system.stiff_from = length / 2
        elif self.is_stale:
            system.kept = None
        else:
            return None
        return super().solve(guess, weights)

    def hidden_feature(self, in_strip: bool) -> float | None:
        """The share of the element before the first, in any component."""
        shares = []
        for size, audit, program in self.system.audits:
            leaves = program(self._bind(program), self.leaves(self.terms))
            shares.append(
                self.first_hidden(audit, [np.broadcast_to(each, (size, self.count)) for each in leaves], size)
            )
        return min((share for share in shares if share is not None), default=None)

    def _frozen(self, orders: Mapping[Operator, float]) -> tuple[list[Any], Array]:
        """The Jacobian by each operator at the element's end, and that operator's order in each column."""
        system, rows = self.system, self._rows(-1)
        parts, part_orders = [], np.full((len(system.groups), system.size), -np.inf)
        for slot, group in enumerate(system.groups):
            parts.append(system.part(rows, [term for term, own in enumerate(system.slots) if own == slot]))
            for block, _ in group:
                part_orders[slot, system.columns[block]] = orders[system.blocks[block].operators[slot]]
        return parts, part_orders

    def growth(self, orders: Mapping[Operator, float], horizon: float) -> Growth:
        """With the coefficients frozen at the element's end."""
        system = self.system
        if system.size > _LARGEST_SYMBOL:
            harmless = most_turn(self.count, system.tolerance) / (2 * self.element.length)
            return system.large_symbol.growth(*self._frozen(orders), horizon, harmless)
        return growth_of(self._modes(orders, fading=False), horizon)

    def modes(self, orders: Mapping[Operator, float]) -> Array:
        """Only for a system that is small enough for a companion matrix."""
        return self._modes(orders, fading=True) if self.system.size <= _LARGEST_SYMBOL else np.zeros(1)

    def _modes(self, orders: Mapping[Operator, float], fading: bool) -> Array:
        parts, part_orders = self._frozen(orders)
        slopes = np.array([part.toarray() if sparse.issparse(part) else part for part in parts])
        slots, equations, columns = np.nonzero(slopes)
        symbol = Symbol(equations, columns, part_orders[slots, columns].tolist())
        return symbol.modes(slopes[None, slots, equations, columns], fading)
