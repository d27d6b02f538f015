"""Problems in one variable with conditions at both ends.

Method: Newton's method on all the elements at once, from simple guesses or from the solution on a coarser mesh. The
mesh is then refined where the solution is rough, or where a function of it hides a feature, until it is neither, and
until it holds any mode that could magnify.
Cost: one LU for each Newton step, banded unless an operator is nonlocal.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fracreg.api import Array, Expr, RunError
from fracreg.components.contracts import report
from fracreg.model.checks import require_real
from fracreg.numerics.factors import Pencil
from fracreg.numerics.newton import Newton, Root, Solve
from fracreg_collocation.marching.branches import Branches
from fracreg_collocation.space import hidden
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.resonance import holding_modes
from fracreg_collocation.space.roughness import Roughness, undecayed
from fracreg_collocation.space.rows import Formulation, Rows

_ITERATIONS = 80
_LEAST_DAMPING = 1e-4
_ROUNDS = 60
"""Of refinement. Each gains at least a factor 2 in the shortest element."""
_SECOND_TRIES = 2
"""A mesh on which Newton's method fails is halved so many times, since it may be too coarse to hold the solution."""
_NEGATIVE_BASE = 100
"""Times the tolerance, by which the base of a root may be negative."""
_TO_ROUNDING = 1e100
_ROUNDING_SAMPLES = 2
_SINGULAR = 1e-3
"""If rounding alone changes a solution by this share, the problem has no single one."""
_NOISE_MARGIN = 10
_WIDEST, _ESCAPING = 1e12, 0.1
"""Beyond so many widths rounding takes over, so a density that still needs this much of a source there has escaped."""
_ARCH_PEAK = 0.382
_TINY = float(np.finfo(float).tiny)


class Steady:
    """The discrete problem on one mesh.

    A normalising integral is one row too many. It is balanced by a source of unknown strength, the last entry of the
    state, which comes out negligible if the problem has a solution.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.discretisation, self.problem = rows, rows.discretisation, rows.formulation.problem
        self.bound = rows.bind({})
        self.source = np.zeros((rows.shape[0], rows.shape[0] - rows.shape[1]))
        if self.source.size and self._is_first_order():
            self.source[-1, 0] = 1  # Only the row of its decay can give way.
        elif self.source.size:
            (low, high), test = rows.layout.bulk, self.discretisation.tests[0]
            profile = np.exp(-(((2 * self.discretisation.points - low - high) / (high - low)) ** 2))
            self.source[:, 0] = np.bincount(test.rows, test.weights * profile, rows.shape[0])

    def _is_first_order(self) -> bool:
        name, *others = self.problem.unknowns
        return not others and self.problem.analysis.level(name, 0) == 1 and not self.problem.axes[0].bounded

    def own(self, state: Array, unknown: str) -> Array:
        """One unknown's part of a state."""
        return state[self.rows.columns[unknown]]

    def residual(self, point: Array) -> Array:
        """At a state."""
        states = [self.own(point, term.unknown) for term in self.rows.formulation.terms]
        self.evaluation = self.rows.evaluate(self.bound, states, point[: self.rows.shape[1]])
        return np.asarray(self.evaluation.residual + self.source @ point[self.rows.shape[1] :])

    def factorise(self) -> Solve | None:
        """At the last residual's state."""
        self.jacobian = self.rows.jacobian(self.evaluation, [True] * len(self.rows.operators), constrained=slice(None))
        if not self.source.size:
            return Pencil([self.jacobian], self.rows.order).factorise([1.0])
        if self._is_first_order() and sparse.issparse(self.jacobian):
            return self._bordered()
        dense = self.jacobian.toarray() if sparse.issparse(self.jacobian) else self.jacobian
        self.jacobian = np.hstack([dense, self.source])
        # The integral weights the far tails most. Unless their columns are scaled, pivoting mixes it into their rows.
        scales = 1 / np.abs(self.jacobian[:-1]).max(axis=0).clip(np.finfo(float).tiny)
        solve = Pencil([self.jacobian * scales]).factorise([1.0])
        return solve and (lambda residual: scales * solve(residual))

    def _bordered(self) -> Solve | None:
        """Without the integral's row, a first-order equation is banded, and keeps the digits of the faintest tail."""
        matrix, (row,) = self.jacobian.tocsr(), self.discretisation.condition_rows
        others, total = np.delete(np.arange(matrix.shape[0]), row), matrix[[row]].toarray()[0]
        self.jacobian = sparse.hstack([matrix, self.source], format="csr")
        if (solve := Pencil([matrix[others]]).factorise([1.0])) is None:
            return None
        profile = solve(self.source[others, 0])

        def with_integral(residual: Array) -> Array:
            state = solve(residual[others])
            strength = (total @ state - residual[row]) / (total @ profile)
            return np.append(state - strength * profile, strength)

        return with_integral

    def _joined(self, states: list[Array]) -> Array:
        return np.concatenate([*states, np.zeros(self.source.shape[1])])

    def _guesses(self, before: "Steady | None") -> Iterator[Array]:
        problem, discretisation = self.problem, self.discretisation
        if before and not problem.analysis.is_linear:
            transfers = {name: discretisation.transfer(name, before.discretisation) for name in problem.unknowns}
            yield self._joined([matrix @ before.own(before.root.point, name) for name, matrix in transfers.items()])
        given = [each.value.value for each in problem.conditions if each.is_linear and each.value.is_number]
        for level in dict.fromkeys([0.0, *given, 1.0, -1.0]):
            yield self._joined([discretisation.constant(name, level) for name in problem.unknowns])
        for height in (1.0, -1.0):  # A diffusivity that is a power of the slope is singular at every constant.
            yield self._joined([height * discretisation.project(name, self._arch) for name in problem.unknowns])

    def _arch(self, points: Array) -> Array:
        """A guess that is flat nowhere but at one point, which is off the middle."""
        low, high = self.rows.layout.bulk
        return np.asarray(1 / (1 + ((points - low) / (high - low) - _ARCH_PEAK) ** 2))

    def solve(self, before: "Steady | None") -> bool:
        """Find the state, starting from a coarser solution if there is one. Says whether that succeeded."""
        linear = self.problem.analysis.is_linear
        newton = Newton(_ITERATIONS, linear=linear, least_damping=_LEAST_DAMPING, keep_jacobian=1.0 if linear else 0.01)
        weights = _TO_ROUNDING * self._joined([self.discretisation.influence(name) for name in self.problem.unknowns])
        for guess in self._guesses(before):
            if root := newton(self, guess, weights):
                self.root: Root = root
                self.left = self.residual(root.point)
                return True
            if linear:
                break
        return False

    def series(self, unknown: str, state: Array | None = None) -> Array:
        """An unknown's Legendre coefficients by element: of the solution, or of another state."""
        return self.discretisation.series(unknown, self.own(self.root.point if state is None else state, unknown))

    def size(self, unknown: str, state: Array | None = None) -> float:
        """About its largest value."""
        return float(np.abs(self.series(unknown, state)[:, :2]).sum(axis=1).max())

    def error_at_walls(self, unknown: str) -> float:
        """Relative to its size. With no condition to hold it there, floats may stop a wall's grading too soon."""
        start, walls = self.problem.axes[0].start, self.problem.analysis.walls
        if self.problem.analysis.level(unknown, 0) or not walls:
            return 0.0
        last = np.abs(self.series(unknown)[[0 if wall == start else -1 for wall in walls], -1]).max()
        return float(self.rows.layout.count**2 * last / (self.size(unknown) or 1))

    def rounding(self, state: Array | None = None) -> dict[str, float]:
        """How far rounding in the equations moves each unknown. It grows with the condition number."""
        state = self.root.point if state is None else state
        noise = np.finfo(float).eps * (abs(self.jacobian) @ np.abs(state))
        random = np.random.default_rng(0)
        moves = [self.root.solve(noise * random.standard_normal(len(noise))) for _ in range(_ROUNDING_SAMPLES)]
        if state is self.root.point:
            moves.append(self.root.solve(self.left))
        return {name: max(self.size(name, move) for move in moves) for name in self.problem.unknowns}

    def _shares_of_limit(self, unknown: str) -> Array | float:
        """For each element. If an integral sets the size, a long one in a tail must hold its mass as well."""
        if not self.source.size:
            return 1.0
        lengths = self.rows.layout.lengths
        spread = np.abs(self.series(unknown)[:, 0]) @ lengths / (self.size(unknown) or 1)
        return np.minimum(spread / lengths, 1) if spread else 1.0

    def finer(self, tolerance: float, most_states: int) -> Layout | None:
        """A mesh that follows the solution better, if it needs one."""
        layout, names, noise = self.rows.layout, self.problem.outputs, self.rounding()
        limits = [max(tolerance * self.size(name), _NOISE_MARGIN * noise[name], _TINY) for name in names]
        allowed = [limit * self._shares_of_limit(name) for name, limit in zip(names, limits, strict=True)]
        if roughness := Roughness.of(
            layout, [self.series(name) for name in names], allowed, self.discretisation.exempt
        ):
            escapes = layout.reach > _WIDEST * layout.width and self.imbalance() > _ESCAPING
            if roughness.at_cut and (escapes or layout.extended() is None):
                raise undecayed(layout)
            return roughness.finer(layout)
        if finer := holding_modes(self.rows, self.evaluation, tolerance, most_states):
            return finer
        audit, terms = self.rows.formulation.audit, self.evaluation.terms
        sides = [layout.side(self.discretisation.references)]
        return (
            hidden.around_flips(self.rows, terms, tolerance)
            or (layout.split_at(audit.hidden(sides, hidden.for_audit(self.rows, terms))) if audit else None)
            or hidden.following_phases(self.rows, terms, {})
            or hidden.at_surprises(self.rows, terms, {}, tolerance)
        )

    def check(self, tolerance: float) -> None:
        """Fail if the solution is one of many, or is not real."""
        if not self.root.point.any():
            # Inverse iteration finds a null vector if there is one, and rounding then changes that beyond recognition.
            other = self.root.solve(abs(self.jacobian) @ np.random.default_rng(0).random(self.jacobian.shape[1]))
            other = self.root.solve(
                np.random.default_rng(0).standard_normal(len(other)) * (abs(self.jacobian) @ np.abs(other))
            )
            if any(noise > _SINGULAR * self.size(name, other) for name, noise in self.rounding(other).items()):
                raise RunError(
                    "0 is a solution, but not the only one. Set the size by a condition, such as integral(y) = 1."
                )
        if Branches(self.problem).change_anywhere(self._values_of):
            raise RunError(
                "a constraint has several roots, and the solution passes from one to another. Solve the constraint "
                "for the root that you mean, and write that formula in its place."
            )
        if self.problem.analysis.radicands:
            *bases, points = np.broadcast_arrays(*self.evaluation.positives, self.discretisation.points)
            require_real(np.array(bases), points, self.problem.names[0], _NEGATIVE_BASE * tolerance)

    def _values_of(self, formula: Expr) -> Array:
        """As one column, with a row for each point."""
        return self.rows.values_of(formula, self.evaluation.terms, {})[:, None]

    def imbalance(self) -> float:
        """The source's strength, relative to the largest term."""
        if not self.source.size:
            return 0.0
        entries, (_, terms, slopes, *_) = self.rows.formulation.program.entries, self.evaluation
        parts = [
            (slope, terms[term])
            for (row, term), slope in zip(entries, slopes, strict=True)
            if row == 0 and term < len(terms)
        ]
        return float(abs(self.root.point[-1]) / max(np.abs(slope * values).max() for slope, values in parts))


def solve_steady(
    formulation: Formulation,
    layout: Layout,
    tolerance: float,
    before: Steady | None,
    most_states: int,
    adapt: bool = True,
) -> Steady:
    """The solution on a mesh that is refined from `layout` until it follows it, or until it has so many states."""
    tries = 0 if formulation.problem.analysis.is_linear else _SECOND_TRIES
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            report("a mesh of {:,} elements", len(layout))
            current = Steady(formulation.on(layout))
            if current.solve(before):
                before, finer = current, current.finer(tolerance, most_states) if adapt else None
            elif tries and (finer := layout.split(np.full(len(layout), 2), np.zeros(len(layout), dtype=bool))):
                tries -= 1
            else:
                raise _no_solution(formulation.problem.analysis.is_linear)
            if finer is None or current.rows.shape[1] * len(finer) > most_states * len(layout):
                break
            layout = finer
        if before is None or before is not current:
            raise _no_solution(False)
        before.check(tolerance)
    return before


def _no_solution(linear: bool) -> RunError:
    if linear:
        return RunError(
            "the discrete equations are singular, so the problem has no solution, or many. Check the conditions."
        )
    return RunError(
        "Newton's method found no solution from its simple guesses. The problem may have none, or need a better "
        "start. Check the conditions, or train a [basis] with several seeds."
    )
