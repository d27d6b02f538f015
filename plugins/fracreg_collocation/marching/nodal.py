"""What all systems in one variable share: the equations hold at an element's nodes, and Newton's method solves them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.cells import Side
from fracreg.language.features import Audit
from fracreg.language.operators import IDENTITY
from fracreg.language.program import program_of
from fracreg.model.checks import require_real
from fracreg.numerics import legendre
from fracreg.numerics.newton import Newton, Root, Solve, factorise_dense, finite
from fracreg_collocation.marching.formulas import Clock
from fracreg_collocation.marching.system import Between, Block, Element, Equations, System

_FIRST_ITERATIONS, _ITERATIONS = 60, 14
"""On a first element the guess is poor. On others, a shorter step is cheaper than many exact iterations."""
_ACCELERATION = 8
_SWEEPS = 3
_SIZES = 10.0 ** np.arange(-20, 140, 2)
"""Of a slope. Newton's method halves its way down the two decades between them."""
_NEGATIVE_BASE = 100
"""Times the tolerance, by which the base of a root may be negative."""
_ALIKE = 1e12
"""Unknowns whose allowed errors differ by less than this factor need no scaling."""
_FAINT_UNIT = 1e-3
"""It is enough to steer pivoting. An unknown that is faint only because terms cancel loses no more than this."""
_ROUNDING = np.finfo(float).eps


class NodalSystem(System):
    """The columns of its blocks, side by side, are the unknowns."""

    resolution = 1e-100
    is_exact: bool
    """Whether it is small enough for Newton's method to use the exact Jacobian of a whole element."""
    is_linear: bool
    watches_terms: bool
    """Whether anything reads the terms at the solution, after Newton's last correction."""

    def __init__(self, problem: Problem, blocks: Sequence[Block]) -> None:
        analysis = problem.analysis
        self.problem, self.blocks, self.clock = problem, blocks, Clock(problem)
        self.has_switches = bool(analysis.state_switches)
        self.may_jump = self.has_switches or bool(analysis.python_calls)
        self.watched = self.clock.rewritten([*analysis.radicands, *analysis.state_switches])
        """What the equations evaluate besides their residuals."""
        self.radicand_rows = sum(each.size or 1 for each in analysis.radicands)
        ends = np.cumsum([block.width for block in blocks]).tolist()
        self.columns = [slice(end - block.width, end) for block, end in zip(blocks, ends, strict=True)]
        self.size: int = ends[-1]

    @cached_property
    def is_implicit(self) -> bool:
        """Whether the highest derivatives may enter other than linearly."""
        slopes = [
            slope for row in self.problem.partials for term, slope in row.items() if term.operators != (IDENTITY,)
        ]
        return any(each.has_terms for each in slopes) or any(block.is_algebraic for block in self.blocks)

    def require_positive(self, values: Array, times: Array, tolerance: float) -> None:
        """They are the bases of real powers."""
        require_real(values, times, self.clock.name, _NEGATIVE_BASE * tolerance)


def joined(parts: Sequence[Array], axis: int = 0) -> Array:
    """Arrays as one, with no copy if there is only one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


class NodalEquations(Equations):
    """Here the free values, the terms and the residuals have a row for each, and a column for each node."""

    system: NodalSystem
    element: Element
    known: Array
    """The terms when the free values are 0."""
    terms: Array
    watched: Array
    """These two are noted by each call of `residual`."""
    weights: Array | None = None
    """That Newton's method was given, with a row for each unknown."""

    @abstractmethod
    def residual(self, point: Array) -> Array:
        """At some free values."""

    @abstractmethod
    def residual_of(self, terms: Array) -> Array:
        """At some terms. It notes nothing."""

    @abstractmethod
    def factorise(self, hold_unknowns: bool = False) -> Solve | None:
        """At the last residual's point. With `hold_unknowns`, an unknown counts only through its derivatives."""

    def factorise_exactly(self, jacobian: Array) -> Solve | None:
        """A faint unknown takes its pivots from its own equations, or it would have the rounding of the others.

        Beside a pole, an unknown with no derivative is faint beside the derivatives of the others.
        """
        weights, blocks = self.weights, self.system.blocks
        if self.element.delicate and len(blocks) > 1:
            is_faint = np.repeat([each.is_algebraic for each in blocks], [each.width for each in blocks])[:, None]
        elif weights is None or self.element.opens or not (is_faint := weights > _ALIKE * weights.min()).any():
            return factorise_dense(jacobian)
        units = np.where(is_faint, _FAINT_UNIT, 1.0)
        solve = factorise_dense(jacobian * np.repeat(units, len(self.element.times)))
        return solve and (lambda residual: units * solve(residual))

    def _sweep(self, free: Array) -> Array:
        """Under a root at 0 the Jacobian is unbounded, and Newton's method alone settles on a false branch.

        So it starts from a few fixed-point steps, which solve for the derivatives and hold the unknowns themselves.
        """
        for _ in range(_SWEEPS):
            residual = self.residual(free)
            if (solve := self.factorise(hold_unknowns=True)) is None:
                break
            free = free - solve(residual)
        return free

    def solve(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
        """The free values of each block."""
        system, opens = self.system, self.element.opens
        newton = Newton(
            _FIRST_ITERATIONS if opens or not system.is_exact else _ITERATIONS,
            exact_in_one=system.is_exact and system.is_linear,
            acceleration=0 if system.is_exact else _ACCELERATION,
        )
        if len(guess) > 1:
            weights = [np.full(part.shape[1], each) for each, part in zip(weights, guess, strict=True)]
        free, scales = joined(guess, 1).T, np.reshape(joined(weights), (-1, 1))

        self.weights = scales
        root = newton(self, self._sweep(free) if opens and system.radicand_rows else free, scales)
        if root is None and opens and system.is_exact and system.is_implicit:  # It may be singular at the guess, 0.
            root = newton(self, np.ones_like(free), scales)
        if root is None and opens and system.is_exact and not system.is_linear:
            root = self._from_balance(newton, np.ones_like(free), scales)
        if root is None:
            return None
        self.root = root
        if system.watches_terms and self._has_crossed_back():
            return None
        return self._by_block(root.point)

    def _from_balance(self, newton: Newton, ones: Array, scales: Array) -> Root | None:
        """If the equations are singular at the start, as h h' = 1 is at h = 0, the slope may be of any size.

        So the guess is the least, over the range of floats, at which a residual changes its sign. Positive comes first.
        """
        residual = self.residual(0 * ones)
        if (solve := self.factorise()) is not None and np.isfinite(solve(residual)).all():
            return None
        for sizes in (_SIZES, -_SIZES):
            signs = np.sign([self.residual(size * ones)[:, -1] for size in sizes])
            for index in np.flatnonzero((signs[1:] * signs[:-1] < 0).any(axis=1))[: self.system.size]:
                if root := newton(self, sizes[index + 1] * ones, scales):
                    return root
        return None

    def _has_crossed_back(self) -> bool:
        """Whether Newton's last correction, small as it was, crossed a jump and so left the equations unsolved."""
        before = np.sign(self.switches())
        residual = self.residual(self.root.point)
        if np.array_equal(before, np.sign(self.switches())):
            return False
        return bool(np.abs(self.root.solve(residual)).max() > np.abs(self.root.point).max())

    def assume(self, guess: Sequence[Array]) -> Sequence[Array]:
        """The terms and the switches are those of the guess."""
        self.root = Root(joined(guess, 1).T, np.zeros_like)
        self.residual(self.root.point)
        return guess

    def _by_block(self, free: Array) -> list[Array]:
        return [free[columns].T for columns in self.system.columns]

    def positives(self) -> Array:
        """The bases of real powers."""
        return self.watched[: self.system.radicand_rows]

    def switches(self) -> Array:
        """At the nodes."""
        return self.watched[self.system.radicand_rows :]

    def values_of(self, formula: Expr, between: Between | None = None) -> Array:
        """A column for each component."""
        times, terms = (between.times, self.terms @ between.weights.T) if between else (self.element.times, self.terms)
        program = program_of(formula, tuple(self.system.problem.analysis.all_terms))
        (values,) = program(program.bind({self.system.clock.name: times}), self.leaves(terms))
        return np.broadcast_to(values, (formula.size or 1, len(times))).T

    def leaves(self, terms: Array) -> Sequence[Array] | Array:
        """The terms as a program takes them."""
        return terms

    def first_hidden(self, audit: Audit, terms: Sequence[Array], cells: int = 1) -> float | None:
        """The share of the element before the first feature that an audit finds, in any of some components."""
        element = self.element
        start, nodes = np.full(cells, element.start), legendre.radau(len(element.times))
        side = Side(self.system.clock.name, start, start + element.offsets[-1], nodes, element.stretch)
        places = [find.places[0] for find in audit.hidden([side], terms)]
        return ((1 + min(places)) / 2) ** (1 / element.stretch) if places else None

    def noise(self) -> Sequence[Array]:
        """From the change in the residuals when the terms move by one rounding, each way."""
        self.residual(self.root.point)
        signs = np.random.default_rng(0).choice([-_ROUNDING, _ROUNDING], self.terms.shape)
        moved = signs * np.maximum(np.abs(self.terms), np.abs(self.known))
        above, below = (self.residual_of(self.terms + side * moved) for side in (1, -1))
        return self._by_block(self.root.solve(finite(above - below)))
