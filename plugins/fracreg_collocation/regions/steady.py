"""Problems on a grid with no time.

Method: Newton's method, from a constant or from the solution on a coarser grid, with GMRES for its linear systems.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fracreg.api import Array, RunError
from fracreg.language.functions import ROUNDED_BASE
from fracreg.numerics.newton import Newton, Solve
from fracreg_collocation.regions.correction import Averages, Correction
from fracreg_collocation.regions.formulation import Formulation
from fracreg_collocation.regions.plan import Plan
from fracreg_collocation.regions.rows import Part, Rows, States

_ITERATIONS, _LEAST_DAMPING = 60, 1e-3
_FORCING = 1e-3
"""The share of a Newton correction that GMRES may leave."""
_MARGIN = 30.0
"""The iterations leave so many times less than the tolerance."""
_BASIS_VALUES, _LEAST_RESTART, _MOST_RESTART, _CYCLES = 100_000_000, 40, 400, 8
"""GMRES keeps about so many numbers, in so many vectors, and restarts so often."""
_SIZINGS = 4
"""How often a solution is found again because it is far smaller than the size that it was worked to."""
_NEGATIVE_BASE = 100
_ANNULLED = 1e-9
_KEY = "steady"


class Steady:
    """The discrete problem on one grid. A point is one row, of all the unknowns' states."""

    def __init__(self, formulation: Formulation, plan: Plan) -> None:
        self.plan, self.grid, self.problem = plan, plan.grid, formulation.problem
        self.rows = Rows(formulation, plan.grid)
        self.bound, self.influence = self.rows.bind({}), plan.influence()
        restart = min(max(_BASIS_VALUES // math.prod(self.rows.shape), _LEAST_RESTART), _MOST_RESTART)
        self.limits = restart, _CYCLES * restart
        self._importance = plan.volumes() if self.problem.density else 1.0
        self.point: Array
        self.error = 0.0
        """What the iterations have left, relative to each unknown's size."""
        self.gain = 1.0
        """The least singular value of any iteration that stalled, on this grid or a coarser one."""
        self._allowed = np.zeros(self.rows.shape[0])
        self._shift = 0.0
        self._evaluated: Array | None = None
        self._correction: Correction | None = None

    def states(self, point: Array | None = None) -> Array:
        """By unknown: those of a point, or of the solution."""
        return (self.point if point is None else point).reshape(self.rows.shape)

    def states_of(self, point: Array) -> States:
        """Those of a point, as `Rows` takes them."""
        return lambda term: self.states(point)[None, self.problem.unknowns.index(term.unknown)]

    def residual(self, point: Array) -> Array:
        """At a point."""
        if point is not self._evaluated:
            self.at, self._evaluated = self.rows.evaluate(self.bound, self.states_of(point), 1), point
        return self.at.residual.reshape(point.shape)

    def correction(self) -> Correction | None:
        """The Jacobian's inverse at the last residual's point."""
        if self._correction and (self._correction.at is self.at or self.problem.analysis.is_linear):
            return self._correction
        shift = [Part(0, self.problem.term(self.problem.unknowns[0]), self._shift, None)] if self._shift else []
        averages = Averages(self.rows, [*self.rows.parts(self.at), *shift], lambda _: _KEY, [_KEY])
        inverse, gain = averages.factorise([1.0]), min(averages.gain, self.gain)
        unit = dict.fromkeys(range(self.rows.shape[0]), np.ones((1, 1)))
        self._correction = inverse and Correction(self.rows, self.at, self.states_of, inverse, unit, gain)
        return self._correction

    def factorise(self) -> Solve | None:
        """The same for Newton's method."""
        if (correction := self.correction()) is None:
            return None
        share = 0.0 if self.problem.analysis.is_linear else _FORCING

        def solve(residual: Array) -> Array:
            found = correction.solve(residual, self._allowed, share, self.limits, self._importance)
            self._excess = found.error
            if found.error > 1:
                self.gain = correction.gain
            return found.solution

        return solve

    def _add_source(self) -> None:
        """A condition on an integral is one row too many. It enters as a source, which vanishes if there is a solution.

        That source acts on a constant as the derivatives do on the longest wave.
        """
        self.residual(self._constant(1.0))
        width, entries = max(span.width for span in self.plan.spans), self.rows.formulation.entries
        for (row, term), slope in zip(entries, self.rows.slopes(self.at), strict=True):
            action = self.rows.formulation.actions[term]
            if not row and action.order and not sum(action.orders) % 2:
                self._shift += (-1) ** (sum(action.orders) // 2) * float(np.median(slope)) / width**action.order
        profile = self.grid.gather(self._bump())
        total = self.rows.total(self.states_of(np.tile(profile.ravel(), (1, self.rows.shape[0]))), linearised=True)
        self.rows.source = self._shift * profile / total

    def _bump(self) -> Any:
        """1 on a bounded region, and along an infinite axis a bell as wide as the data."""
        pairs = zip(self.problem.domain.space.axes, self.problem.analysis.extents(), self.grid.coordinates, strict=True)
        return np.exp(
            -sum(((2 * x - low - high) / (high - low)) ** 2 for axis, (low, high), x in pairs if not axis.bounded)
        )

    def _constant(self, level: float) -> Array:
        return self._held(np.array([self.grid.gather(level * self._bump())] * self.rows.shape[0]))

    def _held(self, states: Array) -> Array:
        """As a point, with 0 in the entries that stay so."""
        for row, state in enumerate(states):
            self.rows.zero_unused(row, state)
        return states.reshape(1, -1)

    def taken_from(self, other: "Steady", point: Array) -> Array:
        """A point of the same problem on another grid."""
        return self._held(self.grid.transfer(other.grid)(other.states(point)).copy())

    def _guesses(self, before: "Steady | None") -> Iterator[Array]:
        if before:
            yield self.taken_from(before, before.point)
        given = [each.value.value for each in self.problem.conditions if each.is_linear and each.value.is_number]
        yield from map(self._constant, dict.fromkeys([0.0, *given, 1.0, -1.0]))

    def sizes(self, point: Array | None = None) -> Array:
        """Each unknown's largest magnitude."""
        return np.asarray(np.abs(self.grid.spread(self.states(point))).reshape(self.rows.shape[0], -1).max(axis=1))

    def _from(self, guess: Array, tolerance: float) -> Array | None:
        """The solution that Newton's method reaches. Its size is not known beforehand, so it may have to go on."""
        linear = self.problem.analysis.is_linear
        newton = Newton(_ITERATIONS, exact_in_one=linear, least_damping=_LEAST_DAMPING, keep_jacobian=0.1)
        residual = self.residual(guess)
        if not np.isfinite(residual).all() or (correction := self.correction()) is None:
            return None
        sizes = self.sizes(guess) if guess.any() else self.sizes(correction.precondition(residual))
        for _ in range(_SIZINGS):
            worked_to = np.where(sizes > 0, sizes, sizes.max() or 1)
            self._allowed = tolerance / _MARGIN * worked_to
            weights = np.multiply.outer(1 / self._allowed, self.influence).ravel()
            if (root := newton(self, guess, weights)) is None or not np.isfinite(root.point).all():
                return None
            guess, sizes = root.point, self.sizes(root.point)
            left = max(self._excess, 1) * self._allowed / np.where(sizes > 0, sizes, math.inf)
            self.error = float(left.max())
            if self.error <= tolerance / 3 or self._excess > _MARGIN:
                break
        return guess

    def solve(self, before: "Steady | None", tolerance: float) -> bool:
        """Find the solution, starting from a coarser one if there is one. Says whether that succeeded."""
        self.gain = before.gain if before else 1.0
        if self.rows.formulation.total:
            self._add_source()
        for guess in self._guesses(before):
            if (found := self._from(guess, tolerance)) is not None:
                self.point = found
                if not self.problem.analysis.is_linear:
                    self.residual(found)
                return True
            if self.problem.analysis.is_linear:
                break
        return False

    def imbalance(self) -> float:
        """By how much a condition on an integral fails, relative to the integral of the solution's magnitude."""
        if self.rows.source is None:
            return 0.0
        magnitudes = self.grid.gather(np.abs(self.grid.spread(self.states()))).reshape(1, -1)
        return abs(
            self.rows.total(self.states_of(self.point))
            / (self.rows.total(self.states_of(magnitudes), linearised=True) or 1)
        )

    def _is_coercive(self) -> bool:
        """Whether it is one equation, with a given value on some wall and no term in the unknown itself."""
        formulation = self.rows.formulation
        return (
            len(self.rows.walls) == 1
            and bool(self.rows.held)
            and all(formulation.actions[term].order for _, term in formulation.entries)
        )

    def check(self, tolerance: float) -> None:
        """Fail if the solution is one of many, or is not real."""
        for base in self.at.radicands:
            if base.min() < -max(_NEGATIVE_BASE * tolerance, ROUNDED_BASE) * np.abs(base).max():
                raise RunError(
                    "the solution leaves the real numbers where the base of a power or root turns negative. Write the "
                    "base as max(base, 0) or abs(base)."
                )
        if self.rows.source is not None or self._is_coercive() or (correction := self.correction()) is None:
            return
        # A constant, or a mode of the Laplacian, that the equations annul comes back from the inverse as nothing.
        random = np.random.default_rng(0).standard_normal(self.point.shape)
        for trial in (
            self._constant(1.0),
            correction.precondition(
                correction.precondition(random * self.influence.ravel()[None].repeat(self.rows.shape[0], 0).ravel())
            ),
        ):
            back = correction.solve(correction.product(trial), 0 * self._allowed, _FORCING, (1, 1)).solution
            if self.sizes(back).max() < _ANNULLED * self.sizes(trial).max():
                raise RunError(
                    "the problem has no solution, or many. If any constant can be added to one, set the level by a "
                    f"condition such as integral({self.problem.unknowns[0]}) = 0."
                )
