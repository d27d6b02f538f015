"""The collocation equations on one element, for a system in one variable.

Method: the equations hold at the element's nodes. Newton's method solves them with the exact Jacobian while that is
small, and with the factors of `pencil` beyond.
Cost: the cube of the unknowns times the nodes for a small system, and about linear for a large sparse one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from fracreg.api import Array, Problem
from fracreg.language.features import Audit, Side
from fracreg.language.operators import IDENTITY, Operator
from fracreg.language.survey import highest_value
from fracreg.model.checks import require_real
from fracreg.model.residuals import Residuals
from fracreg.numerics import legendre
from fracreg.numerics.newton import Newton, Root, Solve, factorise_dense, finite
from fracreg_collocation.marching.formulas import Clock
from fracreg_collocation.marching.growth import Symbol, fastest_growing
from fracreg_collocation.marching.system import NOTHING, Block, Element, Equations, Growth, System

_LARGEST_EXACT = 24
"""Unknowns. Beyond, one dense LU of the whole element costs more than the few iterations that it saves."""
_FIRST_ITERATIONS, _ITERATIONS = 60, 14
"""On a first element the guess is poor. On others, a shorter step is cheaper than many iterations."""
_ACCELERATION = 8
_KEPT_FACTORS = 32
_SWEEPS = 3
_GROWTH_NODES = np.s_[::-4]
"""At which the coefficients are frozen to look for growing modes."""
_NEGATIVE_BASE = 100
"""Times the tolerance, by which the base of a root may be negative."""
_ROUNDING = np.finfo(float).eps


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
    for name, own in operators.items():
        groups.setdefault(name if widths else (frozenset(own), highest[name] < 0), []).append(name)
    return [
        Block(
            tuple(names), tuple(operators[names[0]]), widths[names[0]] if widths else len(names), highest[names[0]] < 0
        )
        for names in groups.values()
    ]


class OrdinarySystem(System):
    """The columns of its blocks, side by side, are the unknowns."""

    resolution = 1e-100

    def __init__(self, problem: Problem, tolerance: float) -> None:
        analysis = problem.analysis
        self.problem, self.blocks, self.clock = problem, blocks_of(problem), Clock(problem)
        self.has_switches = self.may_jump = bool(analysis.state_switches)
        self.iterates = not analysis.is_linear
        self.audit = Audit(analysis.nodes, tolerance)
        watched = [*analysis.radicands, *analysis.state_switches]
        residuals, watched = self.clock.rewritten(problem.residuals), self.clock.rewritten(watched)
        self.program = Residuals(residuals, analysis.all_terms, watched)
        self.size = len(problem.unknowns)

        ends = np.cumsum([block.width for block in self.blocks]).tolist()
        self.columns = [slice(end - block.width, end) for block, end in zip(self.blocks, ends, strict=True)]
        place = {
            name: (index, own) for index, block in enumerate(self.blocks) for own, name in enumerate(block.unknowns)
        }
        first_operator = np.cumsum([0, *(len(block.operators) for block in self.blocks)]).tolist()
        first_known = np.cumsum([0, *(len(block.operators) * block.width for block in self.blocks)]).tolist()
        self.keys, owners, matrices, known = [], [], [], []
        for term in self.program.terms:
            index, own = place[term.unknown]
            operator = self.blocks[index].operators.index(term.operators[0])
            self.keys.append((index, operator))
            owners.append(self.columns[index].start + own)
            matrices.append(first_operator[index] + operator)
            known.append(first_known[index] + operator * self.blocks[index].width + own)
        self.owners, self.matrix_of, self.known_of = np.array(owners), np.array(matrices), np.array(known)
        """For each term: its column, and its place among all the blocks' matrices and among their known parts."""
        self.entry_rows, self.entry_terms = np.array(self.program.entries).T
        self.entry_columns = self.owners[self.entry_terms]
        self.autonomous = all(each.is_number for each in self.program.slopes) and all(
            operator.order.is_number for block in self.blocks for operator in block.operators
        )
        """Whether the Jacobian depends on nothing but an element's shape and length."""
        self.factors: dict[bytes, Solve | None] = {}
        self.modes: Array | None = None
        self._symbols: dict[tuple[float, ...], tuple[Array, Symbol]] = {}

    def starts(self, block: int) -> Array:
        """A block's initial values."""
        names = self.blocks[block].unknowns
        levels = range(self.problem.analysis.order(names[0], 0))
        return np.array([[self.problem.initial[name, level].value for name in names] for level in levels]).reshape(
            -1, len(names)
        )

    def on(self, element: Element) -> OrdinaryEquations:
        """The equations on an element."""
        return OrdinaryEquations(self, element)

    def require_positive(self, values: Array, times: Array, tolerance: float) -> None:
        """They are the bases of real powers."""
        require_real(values, times, self.clock.name, _NEGATIVE_BASE * tolerance)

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

    def symbol(self, orders: Mapping[Operator, float]) -> tuple[Array, Symbol]:
        """The entries that can make a mode grow, and their symbol. An unknown that equals a formula has none."""
        key = tuple(orders.values())
        if key not in self._symbols:
            alone = [list(factors) for factors in self.problem.partials]
            fixed = {
                row: terms[0].unknown
                for row, terms in enumerate(alone)
                if [each.operators for each in terms] == [(IDENTITY,)]
            }
            terms = [self.program.terms[index] for index in self.entry_terms.tolist()]
            kept = np.flatnonzero([term.unknown not in fixed.values() for term in terms])
            entry_orders = [orders[terms[index].operators[0]] for index in kept.tolist()]
            self._symbols[key] = kept, Symbol(self.entry_rows[kept], self.entry_columns[kept], entry_orders)
        return self._symbols[key]


def _joined(parts: Sequence[Array], axis: int = 0) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


class OrdinaryEquations(Equations):
    """Here the free values, and the residuals, have a row for each unknown and a column for each node."""

    def __init__(self, system: OrdinarySystem, element: Element) -> None:
        self.system, self.element, self.count = system, element, len(element.times)
        self.bound = system.program.bind(system.clock.coordinates(element), anchors=system.clock.anchors(element))
        self.matrices = _joined(element.matrices)[system.matrix_of]
        self.known = _joined([each.transpose(0, 2, 1).reshape(-1, self.count) for each in element.known])[
            system.known_of
        ]

    def _outputs(self, terms: Array) -> Array:
        outputs = self.system.program(self.bound, terms)
        table = np.empty((len(outputs), self.count))
        for row, output in enumerate(outputs):
            table[row] = output
        return table

    def residual(self, point: Array) -> Array:
        """At some free values. It notes the terms and the slopes there."""
        self.terms = (self.matrices @ point[self.system.owners, :, None])[..., 0] + self.known
        residual, self.slopes, self.watched = self.system.program.split(self._outputs(self.terms))
        return np.asarray(residual)

    def factorise(self) -> Solve | None:
        """At the last residual's point."""
        system = self.system
        if not system.autonomous:
            return self._factorise()
        key = self.element.key
        if key not in system.factors:
            if len(system.factors) > _KEPT_FACTORS:
                system.factors.clear()
            system.factors[key] = self._factorise()
        return system.factors[key]

    def _factorise(self) -> Solve | None:
        system, size, count = self.system, self.system.size, self.count
        if size > _LARGEST_EXACT:
            return self._factorise_by_modes()
        blocks = finite(self.slopes)[:, :, None] * self.matrices[system.entry_terms]
        if size == 1:
            return factorise_dense(blocks.sum(axis=0))
        jacobian = (system.scatter @ blocks.reshape(len(blocks), -1)).reshape(size, size, count, count)
        return factorise_dense(jacobian.transpose(0, 2, 1, 3).reshape(size * count, -1))

    def _factorise_by_modes(self) -> Solve | None:
        from scipy import sparse

        from fracreg.numerics.factors import Pencil
        from fracreg_collocation.marching import pencil

        system, means = self.system, finite(self.slopes).mean(axis=1)
        keys, parts = list(dict.fromkeys(system.keys)), []
        for key in keys:
            own = np.array([each == key for each in system.keys])[system.entry_terms]
            parts.append(
                sparse.coo_array((means[own], (system.entry_rows[own], system.entry_columns[own])), (system.size,) * 2)
            )
        lead = max(
            keys, key=lambda key: highest_value(system.blocks[key[0]].operators[key[1]].order, system.problem.axes)
        )
        solve = pencil.factorise(self.element, lead, keys, Pencil(parts), system.columns)
        return solve and (lambda residual: solve(residual.T).T)

    def _sweep(self, free: Array) -> Array:
        """Under a root at 0 the Jacobian is unbounded, and Newton's method alone settles on a false branch.

        So it starts from a few fixed-point steps, which solve for the derivatives and hold the unknowns themselves.
        """
        for _ in range(_SWEEPS):
            residual = self.residual(free)
            self.slopes[self.system.lagging] = 0
            if (solve := self.factorise()) is None:
                break
            free = free - solve(residual)
        return free

    def solve(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
        """The free values of each block."""
        system, analysis, opens = self.system, self.system.problem.analysis, self.element.opens
        exact = system.size <= _LARGEST_EXACT
        newton = Newton(
            _FIRST_ITERATIONS if opens or not exact else _ITERATIONS,
            exact_in_one=exact and analysis.is_linear,
            acceleration=0 if exact else _ACCELERATION,
        )
        free = _joined(guess, 1).T
        scales = (
            _joined([np.broadcast_to(each, part.shape[1]) for each, part in zip(weights, guess, strict=True)])[:, None]
            if len(guess) > 1
            else np.reshape(weights[0], (-1, 1))
        )
        root = newton(self, self._sweep(free) if opens and analysis.radicands else free, scales)
        if root is None and opens:  # An implicit form may be singular where every derivative is 0.
            root = newton(self, np.ones_like(free), scales)
        if root is None:
            return None
        self.root = root
        if (system.audit.terms or len(self.watched)) and self._has_crossed_back():
            return None
        return self._by_block(root.point)

    def _has_crossed_back(self) -> bool:
        """Whether Newton's last correction, small as it was, crossed a jump and so left the equations unsolved."""
        before = np.sign(self.switches())
        residual = self.residual(self.root.point)
        if np.array_equal(before, np.sign(self.switches())):
            return False
        return bool(np.abs(self.root.solve(residual)).max() > np.abs(self.root.point).max())

    def assume(self, guess: Sequence[Array]) -> Sequence[Array]:
        """The terms and the switches are those of the guess."""
        self.root = Root(_joined(guess, 1).T, np.zeros_like)
        self.residual(self.root.point)
        return guess

    def _by_block(self, free: Array) -> list[Array]:
        return [free[columns].T for columns in self.system.columns]

    def positives(self) -> Array:
        """The bases of real powers."""
        return np.asarray(self.watched[: len(self.system.problem.analysis.radicands)])

    def switches(self) -> Array:
        """At the nodes."""
        return (
            np.asarray(self.watched[len(self.system.problem.analysis.radicands) :])
            if self.system.has_switches
            else NOTHING
        )

    def hidden_feature(self) -> float | None:
        """The share of the element before it."""
        audit, element = self.system.audit, self.element
        if not audit:
            return None
        start = np.array([element.start])
        side = Side(
            self.system.clock.name, start, start + element.offsets[-1], legendre.radau(self.count), element.stretch
        )
        terms = [self.terms[None, self.system.program.terms.index(term)] for term in audit.terms]
        finds = audit.hidden([side], terms)
        return ((1 + finds[0].places[0]) / 2) ** (1 / element.stretch) if finds else None

    def growth(self, orders: Mapping[Operator, float], horizon: float) -> Growth:
        """With the coefficients frozen at a few nodes."""
        system = self.system
        if system.modes is None or not system.autonomous:
            entries, symbol = system.symbol(orders)
            nodes = _GROWTH_NODES if system.size <= _LARGEST_EXACT else np.s_[-1:]
            system.modes = symbol.modes(finite(self.slopes[entries, nodes]).T)
        modes = system.modes
        rate = float(modes.real.max())
        return Growth(fastest_growing(modes, horizon) if rate > 0 else 0.0, rate)

    def noise(self) -> Sequence[Array]:
        """From the change in the residuals when the terms move by one rounding, each way."""
        self.residual(self.root.point)
        signs = np.random.default_rng(0).choice([-_ROUNDING, _ROUNDING], self.terms.shape)
        moved = signs * np.maximum(np.abs(self.terms), np.abs(self.known))
        above, below = (self._outputs(self.terms + side * moved)[: self.system.size] for side in (1, -1))
        return self._by_block(self.root.solve(finite(above - below)))
