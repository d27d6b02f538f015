"""Least squares around a solver.

Method: SciPy's trust region, first on quick solves and then on accurate ones. Sensitivities are differences on the mesh
that the solver accepted, so that its own error cancels.
Cost: one solve for each step, and a replay of it for each parameter.
Source: Branch, Coleman and Li, SIAM J. Sci. Comput. 21, 1999; Bock, in Modelling of Chemical Reaction Systems, 1981.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from fracreg.arrays import Array
from fracreg.components.contracts import Context, Equation, Solver
from fracreg.errors import RunError, StudyError
from fracreg.inference.parameters import Parameter
from fracreg.inference.starts import difference_step, starting_point
from fracreg.inference.uncertainty import Estimate, assess, residuals, spreads
from fracreg.language.program import evaluate
from fracreg.language.tree import FreeValue
from fracreg.model.measurements import Measurements, Series
from fracreg.model.solution import Solution

_EXPLORING = 1e-4
"""The tolerance while far from the minimum. A solver's error between its nodes is far below what it is asked for."""
_POLISHING = 1e-7
"""The tolerance near the minimum, if the study's own is no finer."""
_ROUGH_PRECISION, _PRECISION = 1e-3, 1e-6
"""Of the parameters, in those two stages. The last step gains about as many digits again."""
_ROUGH_STEP, _STEP = 1e-4, 3e-6
"""Of a parameter, for its differences: about the root of the error that the solver truly has in each stage."""
_OFF_BOUNDS = 1e-9
"""The share by which trials stay off the bounds, where a problem may change its form."""
_MOST_STEPS = 200
_HALF_THE_VARIANCE = 0.7
"""As a share of the scatter."""
_WEAKEST_DIRECTION = 1e-4
"""An audit moves the parameters only along directions that the data sees at least this well."""
_BESIDE = 1e-4
"""The share of a value within which a change of the problem's form counts as having stopped the fit."""
_LEAST_POINTS_EACH, _LEAST_SCATTER = 4, 1e-5
"""A scatter is believed only from so many points for each parameter, and if it is above the solver's own error."""
_FORMULA_POINTS = {1: 40, 2: 10}
"""Along each axis, by the number of axes."""


class SolverModel:
    """The scaled residuals as a function of the parameters."""

    def __init__(
        self,
        equation: Equation,
        solver: Solver,
        fit: Mapping[str, Parameter],
        measurements: Measurements,
        context: Context,
        observed: Mapping[str, str],
    ) -> None:
        self.observed = observed
        self.equation, self.solver, self.fit, self.measurements = equation, solver, fit, measurements
        self.context, self.spread = context, spreads(measurements)
        self.stated = all(series.uncertainties is not None for series in measurements.values())
        self._last: tuple[Array, Array, Solution] | None = None
        """The last values, their scaled residuals and their solution."""

    def solve(self, values: Array, context: Context) -> Solution:
        """The solution for some values."""
        named = dict(zip(self.fit, values.tolist(), strict=True))
        leaves = named if context.verify else {name: FreeValue(value, name) for name, value in named.items()}
        solution = self.solver.solve(self.equation.with_parameters(leaves).problem(), context)
        solution.parameters, solution.observed = named, self.observed
        return solution

    def aim(self, tolerance: float) -> None:
        """Set the accuracy of the solves to come."""
        self.context, self._last = replace(self.context, tolerance=tolerance, verify=False, like=None), None

    def scaled(self, values: Array) -> Array:
        """The residuals over their spreads."""
        if self._last is None or not np.array_equal(values, self._last[0]):
            solution = self.solve(values, self.context)
            self.context = replace(self.context, like=self.context.like or solution)
            self._last = values.copy(), residuals(solution, self.measurements) / self.spread, solution
        return self._last[1]

    def _or_infinite(self, values: Array) -> Array:
        try:
            return self.scaled(values)
        except (RunError, StudyError):
            return np.full(len(self.spread), np.inf)

    def jacobian(self, values: Array, share: float) -> Array:
        """Differences on the mesh that the solver accepted: forward, or backward where that has no solution."""
        middle, columns = self.scaled(values), []
        assert self._last is not None
        context = replace(self.context, like=self._last[2], same_mesh=True)

        def slope(unit: Array, step: float) -> Array:
            moved = residuals(self.solve(values + step * unit, context), self.measurements) / self.spread
            return np.asarray((moved - middle) / step)

        for unit, parameter, value in zip(np.eye(len(values)), self.fit.values(), values, strict=True):
            step = difference_step(parameter, value, share)
            try:
                column = slope(unit, step)
            except (RunError, StudyError):
                column = np.array(np.nan)
            columns.append(column if np.isfinite(column).all() else slope(unit, -step))
        return np.column_stack(columns)

    def minimise(self, start: Array, precision: float, share: float) -> tuple[Array, Array, bool]:
        """The minimum, the Jacobian there, and whether it converged."""
        bounds = np.array(
            [[each.inside(end, _OFF_BOUNDS) for end in (each.low, each.high)] for each in self.fit.values()]
        ).T
        found = least_squares(
            self._or_infinite, start, lambda values: self.jacobian(values, share), bounds, x_scale="jac",
            xtol=precision, ftol=precision, gtol=None, max_nfev=_MOST_STEPS,
        )  # fmt: skip
        return found.x, found.jac, found.status > 0

    def estimate(self, values: Array, misfit: Array, jacobian: Array) -> Estimate:
        """The uncertainty of some values."""
        estimate = assess(self.fit, values, misfit, jacobian, self.spread, self.stated)
        scatter = np.concatenate([each.values - each.values.mean() for each in self.measurements.values()])
        left, whole = (np.linalg.norm(each / self.spread) for each in (misfit, scatter))
        if left > _HALF_THE_VARIANCE * whole > 0 and not estimate.doubt:
            return estimate._replace(
                doubt="the fit explains less than half of the data's variance. Try other initial values, or more seeds."
            )
        return estimate

    def audit(self, trained: Solution, tolerance: float) -> Estimate:
        """The uncertainty of parameters from a rougher method, which may have stopped short of the best fit."""
        values = np.array(list(trained.parameters.values()))
        self.aim(_POLISHING)
        jacobian, scaled = self.jacobian(values, _STEP), self.scaled(values)
        norms = np.linalg.norm(jacobian, axis=0).clip(np.finfo(float).tiny)
        shift = -np.linalg.lstsq(jacobian / norms, scaled, rcond=_WEAKEST_DIRECTION)[0] / norms
        estimate = self.estimate(values, (scaled + jacobian @ shift) * self.spread, jacobian)
        better = np.array([each.inside(value) for each, value in zip(self.fit.values(), values + shift, strict=True)])
        if (np.abs(better - values) > np.maximum(tolerance * np.abs(values), 2 * estimate.errors)).any():
            found = ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.fit, better, strict=True))
            return estimate._replace(
                fault=f"the data is fitted better near {found}. Refine the method, or use the default one."
            )
        # What training left undone is an error of the values too.
        return estimate._replace(errors=np.hypot(estimate.errors, better - values))

    def wall(self, values: Array) -> str:
        """Why a minimum is in doubt if the problem changes its form just beside it, as when an order reaches 1."""
        named = dict(zip(self.fit, values.tolist(), strict=True))
        for name, value in named.items():
            for step in (-_BESIDE * value, _BESIDE * value):
                try:
                    self.equation.with_parameters(named | {name: self.fit[name].inside(value + step)}).problem()
                except StudyError as error:
                    return f"the fit stopped at {name} = {value:.6g}, beyond which the problem is refused: {error}"
        return ""

    def rescale(self, values: Array) -> bool:
        """Weight each unknown by its own scatter, if several are measured with no uncertainties."""
        if self.stated or len(self.measurements) == 1:
            return False
        parts = np.split(self.scaled(values), np.cumsum([len(each.values) for each in self.measurements.values()])[:-1])
        scatter = np.concatenate([np.full(len(part), np.sqrt(np.mean(part**2))) for part in parts])
        if min(map(len, parts)) < _LEAST_POINTS_EACH * len(values) or scatter.min() < _LEAST_SCATTER:
            return False
        self.spread, self._last = self.spread * scatter / scatter.mean(), None
        return True


def sample_formulas(solution: Solution, formulas: Mapping[str, float | str]) -> Measurements:
    """The formulas of `[data]` as measurements, on a grid over the output range."""
    problem = solution.problem
    axes = [
        np.linspace(*ends, _FORMULA_POINTS[len(problem.axes)] + 2)[1:-1]
        for ends in solution.output.ranges(problem.axes)
    ]
    points = [each.ravel() for each in np.meshgrid(*axes)]
    where = dict(zip(problem.names, points, strict=True))
    return {
        name: Series(points, evaluate(problem.scope.formula(name, text), where), None)
        for name, text in formulas.items()
    }


def fit_over_solver(model: SolverModel, context: Context) -> tuple[Solution, Estimate]:
    """Find the minimum with quick solves, polish it with accurate ones, and verify the last."""
    model.aim(max(_EXPLORING, context.tolerance))
    values, _, _ = model.minimise(starting_point(model.fit, context.seed, model.scaled), _ROUGH_PRECISION, _ROUGH_STEP)
    model.rescale(values)
    model.aim(min(context.tolerance, _POLISHING))
    values, jacobian, converged = model.minimise(values, _PRECISION, _STEP)
    solution = model.solve(values, context)
    estimate = model.estimate(values, residuals(solution, model.measurements), jacobian)
    if wall := model.wall(values):
        estimate = estimate._replace(doubt=wall)
    if not (converged or estimate.doubt):
        raise RunError(f"the fit did not converge in {_MOST_STEPS} steps. Try other initial values, or more seeds.")
    return solution, estimate
