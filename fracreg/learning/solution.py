"""A trained basis as a solution."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Basis, Sampler
from fracreg.components.factories import Factory
from fracreg.errors import RunError
from fracreg.language.operators import IDENTITY, Derivative
from fracreg.language.program import Program
from fracreg.language.tree import Term
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.discretisation import Discretisation
from fracreg.learning.migration import from_charts
from fracreg.learning.rules import Contraction, Targets
from fracreg.learning.stand_in import StandIn
from fracreg.learning.stencil import Stencil, einsum
from fracreg.model.problem import Problem
from fracreg.model.solution import CHUNK, Solution
from fracreg.numerics.mesh import Mesh

_TABLE_TRIALS = 2000
_EXACT_TABLE = 1e-10
"""A table this close to its network is as good, since no network is trained so far."""
_FELT_SHARE = 0.1
"""A table that uses more than this share of the tolerance may carry a run past it."""


class TrainedSolution(Solution):
    """An ansatz with its weights. It is evaluated on the CPU, in float64."""

    def __init__(self, ansatz: Ansatz, weights: Array) -> None:
        super().__init__(ansatz.problem)
        self.ansatz, self.weights = ansatz, weights.astype(float)
        self.advice = ansatz.basis.advice
        self.resolved = {**ansatz.basis.resolved(ansatz.intervals), **ansatz.discretisation.to_json()}
        self._programs: dict[str, Program] = {}
        self._samplers: dict[str, Sampler] = {}
        self._stand_ins: dict[str, StandIn] = {}
        """By unknown, if they serve in the place of a basis that holds code."""
        self.table_error = 0.0
        """By how much those miss the trained solution, relative to its size."""

    @classmethod
    def restore(cls, problem: Problem, basis: Basis, resolved: Mapping[str, Any], state: Mapping[str, Array]) -> Self:
        """The solution with this `resolved` and this `state()`."""
        saved = Discretisation.from_json(resolved) if "factors" in resolved else from_charts(problem, basis, resolved)
        solution = cls(Ansatz(problem, basis, saved), state["weights"])
        if basis.holds_code:
            solution._stand_ins = {name: StandIn.restore(state, name) for name in problem.unknowns}
            solution.table_error = float(state["table error"][0])
            has_code = all(each.function for _, each in basis if isinstance(each, Factory))
            if has_code and solution.table_error > _EXACT_TABLE:  # A study that resumes must not save such values.
                raise RunError(f"the table of its values is good only to {solution.table_error:.1e}.")
        return solution

    def state(self) -> dict[str, Array]:
        """The weights. If the basis holds code, also a table of its values, with the error of that."""
        state = {"weights": self.weights}
        if not self.ansatz.basis.holds_code:
            return state
        tabled = self if self._stand_ins else self._tabled()
        for name, stand_in in tabled._stand_ins.items():
            state |= stand_in.state(name)
        return state | {"table error": np.array([tabled.table_error])}

    def _tabled(self) -> "TrainedSolution":
        """The solution as a file gives it back. Its error is measured at random points, and where errors would hide."""
        ansatz, random = self.ansatz, np.random.default_rng(0)
        tabled = TrainedSolution(ansatz, self.weights)
        tabled._stand_ins = {name: StandIn.of(self._sampler(name), ansatz.inputs) for name in self.problem.unknowns}
        points = []
        for axis, (chart, interval) in enumerate(zip(ansatz.charts, ansatz.intervals, strict=True)):
            even = chart.preimage(random.uniform(interval.start, interval.stop, _TABLE_TRIALS))
            points.append(np.append(even, random.choice(ansatz.meshes[axis].nodes, _TABLE_TRIALS)))
        for name in self.problem.outputs:
            true = self.at(name, points)
            is_known = np.isfinite(true)
            errors = np.nan_to_num(np.abs(tabled.at(name, points) - true)[is_known], nan=np.inf)
            size = np.abs(true[is_known]).max(initial=0) or 1
            tabled.table_error = max(tabled.table_error, float(errors.max(initial=0) / size))
        return tabled

    def admit_table_error(self, tolerance: float) -> None:
        """After loading, say so if the values are not those that were trained and judged."""
        if self.table_error <= _EXACT_TABLE:
            return
        if self.table_error > tolerance and self.status in ("ok", "unverified"):
            self.status = "inaccurate"
        elif self.table_error > _FELT_SHARE * tolerance and self.status == "ok":
            self.status = "unverified"
        self.message = (
            f"{self.message} The file lacks the module's code, so these values come from a table that differs from the "
            f"trained network by about {self.table_error:.0e} of its size. Those on the file's own grid do not."
        ).strip()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_programs": {}, "_samplers": {}}

    def _sampler(self, unknown: str) -> Sampler:
        """The bare basis, with one unknown's weights."""
        if self._stand_ins:
            return self._stand_ins[unknown]
        if unknown not in self._samplers:
            weights = self.weights[self.ansatz.columns(unknown)].reshape(self.ansatz.shape)
            self._samplers[unknown] = self.ansatz.basis.sampler(self.ansatz.inputs, weights)
        return self._samplers[unknown]

    def _combine(self, unknown: str, coordinates: Sequence[Array]) -> Array:
        """The lift plus the factor times the basis, which is all of it if no condition is projected out."""
        ansatz, names = self.ansatz, self.problem.names
        if unknown not in self._programs:
            factor = math.prod(
                (ansatz.factor(unknown, axis) for axis in range(len(names))), start=ansatz.ball_factor(unknown)
            )
            charts = [ansatz.charts[axis].forward for axis in ansatz.order]
            self._programs[unknown] = Program([ansatz.lift(unknown), factor, *charts])
        program = self._programs[unknown]
        with np.errstate(all="ignore"):
            lift, scale, *images = program(program.bind(dict(zip(names, coordinates, strict=True))))
        return np.asarray(lift + scale * self._sampler(unknown)((0,) * len(names), images))

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """The ansatz at the points."""
        if self.ansatz.is_product:
            return self._combine(unknown, points)
        return self._term(self.problem.term(unknown), points)

    def derivative_on_grid(self, unknown: str, orders: Sequence[int], points: Sequence[Array]) -> Array:
        """As training takes it."""
        if not any(orders):
            return self.on_grid(unknown, points)
        return self._term_on_grid(Term(unknown, tuple(map(Derivative, orders))), points)

    def _is_direct(self, term: Term) -> bool:
        """Whether a term of a region is best taken as training takes it: all but those with an operator in time."""
        time = self.problem.time
        return self.problem.needs_grid and (time is None or term.operators[time] == IDENTITY)

    def term_on_grid(self, term: Term, points: Sequence[Array]) -> Array:
        """On a region, by the rules of training."""
        return self._term_on_grid(term, points) if self._is_direct(term) else super().term_on_grid(term, points)

    def term_at(self, term: Term, points: Sequence[Array]) -> Array:
        """Likewise."""
        if not self._is_direct(term):
            return super().term_at(term, points)
        parts = [list(each) for each in np.array_split(np.array(points), len(points[0]) // CHUNK + 1, axis=1)]
        is_plain = term == self.problem.term(term.unknown)
        return np.concatenate(
            [self.values(term.unknown, each) if is_plain else self._term(term, each) for each in parts]
        )

    def _term_on_grid(self, term: Term, points: Sequence[Array]) -> Array:
        flat = Targets(points, True).flat()
        values, inside = np.full(len(flat[0]), np.nan), self.holds(flat)
        values[inside] = (self.term_at if self._is_direct(term) else self._term)(term, [each[inside] for each in flat])
        return values.reshape([len(each) for each in points])

    def _term(self, term: Term, points: Sequence[Array]) -> Array:
        stencil = Stencil(self.ansatz, [term.expr], self.ansatz.scattered(points))
        terms = []
        for bare, rules in zip(stencil.terms, stencil.rules, strict=True):
            contraction, sample = Contraction(rules, False), self._sampler(bare.unknown)
            where = contraction.coordinates()
            terms.append(contraction.apply({order: sample(order, where) for order in contraction.orders}, einsum))
        program = Program(stencil.expressions, stencil.terms)
        return np.asarray(program(program.bind(stencil.values), terms)[0])

    def quadrature(self, axis: int) -> Mesh:
        """The mesh that its operators use."""
        return self.ansatz.meshes[axis] if self.problem.axes[axis].bounded else super().quadrature(axis)

    def on_grid(self, unknown: str, points: Sequence[Array]) -> Array:
        """On a tensor grid, each axis's functions are evaluated once."""
        all_inside = all(self.inside(axis, each).all() for axis, each in enumerate(points))
        if len(points) == 1 or not self.ansatz.is_product or not all_inside:
            return super().on_grid(unknown, points)
        return np.where(self.holds(np.ix_(*points)), self._combine(unknown, np.ix_(*points)), np.nan)
