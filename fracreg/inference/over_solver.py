"""Least squares around a solver.

Method: SciPy's trust region, first on quick solves and then on accurate ones. Sensitivities are differences on the mesh
that the solver accepted, so that its own error cancels.
Cost: one solve for each step, and a replay of it for each parameter.
Source: Branch, Coleman and Li, SIAM J. Sci. Comput. 21, 1999; Bock, in Modelling of Chemical Reaction Systems, 1981.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.optimize import least_squares

from fracreg.arrays import Array
from fracreg.components.contracts import Context, Equation, Solver
from fracreg.errors import RunError, StudyError
from fracreg.inference.noise import Kind, Noise
from fracreg.inference.parameters import Parameter
from fracreg.inference.search import search
from fracreg.inference.starts import difference_step, starting_point
from fracreg.inference.uncertainty import Estimate, assess, modelled
from fracreg.language.program import evaluate
from fracreg.language.tree import FreeValue
from fracreg.model.measurements import Measurements, Series
from fracreg.model.solution import Solution
from fracreg.numerics.newton import finite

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
_PATTERN, _LEAST_PATTERN = 3.5, 0.3
"""Neighbouring residuals have a pattern if their correlation is so many standard deviations above 0, and this large."""
_LIKELIER = 2.0
"""The gain in the logarithm of the likelihood at which relative noise is chosen. Less may well be chance."""
_WORTH_TRYING = 3.0
"""The other noise model is fitted only if a linear step brings it within this of being chosen."""
_WEAKEST_DIRECTION = 1e-4
"""An audit moves the parameters only along directions that the data sees at least this well."""
_BESIDE = 1e-4
"""The share of a value within which a change of the problem's form counts as having stopped the fit."""
_LEAST_POINTS_EACH, _LEAST_SCATTER = 4, 1e-5
"""A scatter is believed only from so many points for each parameter, and above the share that the solver may add."""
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
        noise: Kind | Literal["auto"],
    ) -> None:
        self.observed = observed
        self.equation, self.solver, self.fit, self.measurements = equation, solver, fit, measurements
        self.context, self.noise = context, Noise.of("absolute" if noise == "auto" else noise, measurements)
        self.may_choose = noise == "auto" and self.noise.could_be_relative
        self._last: tuple[Array, Array, Solution] | None = None
        """The last values, what they give at the measured points, and their solution."""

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
        """The residuals, of even variance."""
        if self._last is None or not np.array_equal(values, self._last[0]):
            solution = self.solve(values, self.context)
            self.context = replace(self.context, like=self.context.like or solution)
            self._last = values.copy(), modelled(solution, self.measurements), solution
        return self.noise.scaled(self._last[1])

    def _or_infinite(self, values: Array) -> Array:
        try:
            return self.scaled(values)
        except (RunError, StudyError):
            return np.full(len(self.noise.measured), np.inf)

    def cost(self, values: Array) -> float:
        """The sum of squares, which is infinite where there is no solution."""
        scaled = self._or_infinite(values)
        return float(np.nan_to_num(scaled @ scaled, nan=np.inf, posinf=np.inf))

    def jacobian(self, values: Array, share: float) -> Array:
        """Differences on the mesh that the solver accepted: forward, or backward where that has no solution."""
        middle, columns = self.scaled(values), []
        assert self._last is not None
        context = replace(self.context, like=self._last[2], same_mesh=True)

        def slope(unit: Array, step: float) -> Array:
            moved = self.noise.scaled(modelled(self.solve(values + step * unit, context), self.measurements))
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

    def descend(self, start: Array) -> Array:
        """A rough minimum near a start, or the start itself if the way there has no solutions."""
        try:
            return self.minimise(start, _ROUGH_PRECISION, _ROUGH_STEP)[0]
        except (RunError, StudyError):
            return start

    def _is_exact(self, scaled: Array) -> bool:
        """Whether the solver's own error could explain the residuals."""
        moved = self.noise.scaled(self.noise.measured * (1 + _LEAST_SCATTER))
        return bool(np.linalg.norm(scaled) < np.linalg.norm(moved))

    def estimate(self, values: Array, scaled: Array, jacobian: Array) -> Estimate:
        """The uncertainty of some values."""
        noise = self.noise
        estimate = assess(self.fit, values, scaled, jacobian, noise.is_known)
        left, whole = np.linalg.norm(scaled), np.linalg.norm(noise.scaled(noise.level()))
        doubt, correlation = "", noise.correlation(scaled)
        if correlation > max(_PATTERN / math.sqrt(len(scaled)), _LEAST_PATTERN) and not self._is_exact(scaled):
            widening = math.sqrt((1 + correlation) / (1 - correlation))
            estimate = estimate._replace(errors=estimate.errors * widening)
            doubt = (
                "the residuals have a pattern, so the model misses something or the noise is correlated. The standard "
                f"errors are widened {widening:.2g} times."
            )
        if left > _HALF_THE_VARIANCE * whole > 0:
            doubt = "the fit explains less than half of the data's variance. Try other initial values, or bounds."
        return estimate._replace(doubt=estimate.doubt or doubt)

    def figures(self, solution: Solution) -> dict[str, float]:
        """The root mean square of the misfit, and Akaike's criterion, which counts an unknown size of noise too."""
        noise, model = self.noise, modelled(solution, self.measurements)
        count = len(self.fit) + (0 if noise.is_known else len(noise.parts))
        return {
            "fit_rms": float(np.sqrt(np.mean((noise.measured - model) ** 2))),
            "fit_aic": 2 * count - 2 * noise.log_likelihood(noise.scaled(model)),
        }

    def _linearised_minimum(self, earlier: Noise, jacobian: Array) -> Array:
        """The residuals after one step from the last values, whose Jacobian is known under an earlier noise model."""
        assert self._last is not None
        model = self._last[1]
        moved, scaled = model * (1 + _STEP), self.noise.scaled(model)
        factors = (self.noise.scaled(moved) - scaled) / (earlier.scaled(moved) - earlier.scaled(model))
        slopes = finite(factors)[:, None] * jacobian
        slopes /= np.linalg.norm(slopes, axis=0).clip(np.finfo(float).tiny)
        return np.asarray(scaled - slopes @ np.linalg.lstsq(slopes, scaled)[0])

    def choose_noise(self, values: Array, jacobian: Array) -> Array | None:
        """Change to the other of absolute and relative noise if that is likelier, and give its rough minimum."""
        if not self.may_choose or self._is_exact(scaled := self.scaled(values)):
            return None
        first = self.noise
        self.noise = Noise.of("relative" if first.kind == "absolute" else "absolute", self.measurements)
        needed = first.log_likelihood(scaled) + (_LIKELIER if first.kind == "absolute" else -_LIKELIER)
        if self.noise.log_likelihood(self._linearised_minimum(first, jacobian)) > needed - _WORTH_TRYING:
            other = self.descend(values)
            if self.noise.log_likelihood(self.scaled(other)) > needed:
                return other
        self.noise = first
        return None

    def audit(self, trained: Solution, tolerance: float) -> Estimate:
        """The uncertainty of parameters from a rougher method, which may have stopped short of the best fit."""
        values = np.array(list(trained.parameters.values()))
        self.aim(_POLISHING)
        trained.scalars |= self.figures(trained)
        trained.resolved["noise"] = self.noise.kind
        jacobian, scaled = self.jacobian(values, _STEP), self.scaled(values)
        norms = np.linalg.norm(jacobian, axis=0).clip(np.finfo(float).tiny)
        shift = -np.linalg.lstsq(jacobian / norms, scaled, rcond=_WEAKEST_DIRECTION)[0] / norms
        estimate = self.estimate(values, scaled + jacobian @ shift, jacobian)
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

    def rescale(self, values: Array) -> None:
        """Weight each unknown by its own scatter, if several are measured with no uncertainties."""
        noise = self.noise
        if noise.is_known or len(noise.parts) == 1 or min(map(len, noise.parts)) < _LEAST_POINTS_EACH * len(values):
            return
        scaled = self.scaled(values)
        if min(np.sqrt(np.mean(scaled[part] ** 2)) for part in noise.parts) > _LEAST_SCATTER:
            self.noise = noise.by_own_scatter(scaled)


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


def _polish(model: SolverModel, values: Array, tolerance: float) -> tuple[Array, Estimate, bool]:
    """From a rough minimum to the exact one under the likelier noise, its estimate, and whether it converged."""
    model.rescale(values)
    model.aim(min(tolerance, _POLISHING))
    values, jacobian, converged = model.minimise(values, _PRECISION, _STEP)
    if (other := model.choose_noise(values, jacobian)) is not None:
        model.rescale(other)
        values, jacobian, converged = model.minimise(other, _PRECISION, _STEP)
    return values, model.estimate(values, model.scaled(values), jacobian), converged


def fit_over_solver(model: SolverModel, context: Context) -> tuple[Solution, Estimate]:
    """Find a minimum with quick solves and polish it. If it is in doubt, search for a better one. Verify the last."""
    exploring = max(_EXPLORING, context.tolerance)
    model.aim(exploring)
    values = model.descend(starting_point(model.fit, context.seed, model.scaled))
    values, estimate, converged = _polish(model, values, context.tolerance)
    is_precise = model.solver.adaptive or model.solver.closed_form  # A rough solver's own error is a pattern too.
    if is_precise and (estimate.doubt or estimate.note or not converged):
        model.aim(exploring)
        if (better := search(model.fit, values, model.cost, model.descend)) is not None:
            values, estimate, converged = _polish(model, better, context.tolerance)

    solution = model.solve(values, context)
    solution.scalars |= model.figures(solution)
    solution.resolved["noise"] = model.noise.kind
    if wall := model.wall(values):
        estimate = estimate._replace(doubt=wall)
    if not (converged or estimate.doubt):
        raise RunError(f"the fit did not converge in {_MOST_STEPS} steps. Try other initial values, or more seeds.")
    return solution, estimate
