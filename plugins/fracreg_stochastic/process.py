"""The process dX = (f + G_x) dt + √(2G) dW + σ^(1/α) dL behind u_t = -(f u)_x + (G u_x)_x - σ (-Δ)^(α/2) u.

Method: paths are advanced by Strang splitting: half the drift, all the noise, half the drift. A Brownian bridge says
whether one touched an absorbing end between two steps.
Cost: the paths times the steps.
Source: Chambers, Mallows and Stuck, J. Am. Stat. Assoc. 71, 1976, for the stable variates.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from fracreg.api import Array, Derivative, Expr, Laplacian, Problem, StudyError, evaluate
from fracreg.components.contracts import report
from fracreg.language.operators import IDENTITY, Operator
from fracreg.language.survey import survey
from fracreg.language.tree import ZERO, without_terms
from fracreg_stochastic.splitting import flow, step_ends, steps_needed

_CHUNK = 32_768
"""Paths that advance together, few enough to stay in the processor's cache."""
_LONGEST_JUMP = 100
"""The logarithm of a jump is capped here, far beyond any range, so that it stays a float."""
_ROUNDED_LEAK = 1e-9
_ROUNDED_DENSITY = 1e-12
_INITIAL_POINTS = 100_001
"""At which the initial density is summed, to draw from it."""
_ABSORBING_FACTOR = 3
"""Jumps are checked against an end only at the steps, which is of first order."""
_PILOT_PATHS, _PILOT_SURVIVORS = 4000, 50


def stable(alpha: float, count: int, random: np.random.Generator) -> Array:
    """Symmetric stable variates with E exp(ikL) = exp(-|k|^alpha), by Chambers, Mallows and Stuck's formula."""
    angle, wait = random.uniform(-np.pi / 2, np.pi / 2, count), random.standard_exponential(count)
    spread = (1 - alpha) * np.log(np.cos((1 - alpha) * angle) / wait) - np.log(np.cos(angle))
    return np.asarray(np.sin(alpha * angle) * np.exp(np.minimum(spread / alpha, _LONGEST_JUMP)))


class Process:
    """Reads a problem as a process, or raises StudyError."""

    def __init__(self, problem: Problem) -> None:
        if problem.time is None or problem.space is None or len(problem.unknowns) > 1 or not problem.analysis.is_linear:
            raise StudyError("it needs a linear equation for one density that evolves in space and time.")
        self.problem, self.space, self.time = problem, problem.axes[problem.space], problem.axes[problem.time]
        self.bulk = problem.analysis.extent()
        self._read_coefficients(self._factors(problem.space, problem.time))
        self.ends = self.space.finite_ends
        for condition in problem.conditions_on(problem.space):
            if condition.value is not ZERO or any(
                term.operators[problem.space].local_order for term in condition.factors
            ):
                raise StudyError("it needs absorbing ends, where the density is 0.")
        self.initial = problem.initial[problem.unknowns[0], 0]
        self._scan = np.union1d(self.space.scan(_INITIAL_POINTS), np.linspace(*self.bulk, _INITIAL_POINTS // 10))
        profile = np.nan_to_num(evaluate(self.initial, {self.space.name: self._scan}))
        if profile.min() < -_ROUNDED_DENSITY * profile.max() or not profile.max() > 0:
            raise StudyError("it needs an initial density that is nowhere negative, and not all 0.")
        self._cumulative = np.append(0, np.cumsum((profile[1:] + profile[:-1]) / 2 * np.diff(self._scan)))
        self.mass = float(self._cumulative[-1])

    def _factors(self, space: int, time: int) -> dict[Operator, Expr]:
        """The coefficient of each operator in space, over that of u_t."""
        factors = dict(self.problem.partials[0])
        rate = factors.pop(self.problem.term(self.problem.unknowns[0]).along(time, Derivative(1)), None)
        if rate is None or any(term.operators[time] != IDENTITY for term in factors):
            raise StudyError("it needs an ordinary first derivative in time, and no other.")
        return {term.operators[space]: factor / rate for term, factor in factors.items()}

    def _read_coefficients(self, factors: dict[Operator, Expr]) -> None:
        problem, space = self.problem, self.problem.domain.line
        jumps = next((operator for operator in factors if isinstance(operator, Laplacian)), None)
        self.alpha, self.sigma = (jumps.order.value, factors.pop(jumps)) if jumps else (2.0, ZERO)
        self.diffusion = -factors.pop(Derivative(2), ZERO)
        slope = problem.scope.diff(self.diffusion, space)
        self.drift = factors.pop(Derivative(1), ZERO) + slope
        self.velocity = self.drift + slope
        leak = factors.pop(IDENTITY, ZERO) - problem.scope.diff(self.drift, space)
        near = [self.time, self.space._replace(start=self.bulk[0], stop=self.bulk[1])]
        conserves = (
            without_terms(problem.residuals[0]) is ZERO and np.abs(survey(leak, near).values).max() <= _ROUNDED_LEAK
        )
        if factors or not conserves or self.space.name in self.sigma.names:
            raise StudyError(
                "it needs the form u_t = -(f u)_x + (G u_x)_x - sigma fractional_laplacian(u), with no source."
            )

    def at(self, formula: Expr, x: Array | float, t: Array | float) -> Array:
        """A coefficient's values."""
        return evaluate(formula, {self.space.name: x, self.time.name: t})

    def quantiles(self, shares: Array) -> Array:
        """The points below which given shares of the initial mass lie."""
        return np.interp(shares * self.mass, self._cumulative, self._scan)

    def times(self, steps: int | None) -> Array:
        """The steps' ends."""
        span = self.time.stop - self.time.start
        x, t = self.quantiles(np.linspace(0.05, 0.95, 19))[:, None], np.linspace(self.time.start, self.time.stop, 2001)
        speed = self.at(self.velocity, x, t)
        along_path = np.abs(np.diff(speed, axis=0) / np.diff(x, axis=0)).max()
        in_time = np.abs(np.diff(speed) / np.diff(t)).max() / (np.abs(speed).max() or 1)
        steps = steps or steps_needed(span, max(along_path, in_time), _ABSORBING_FACTOR if self.ends else 1)
        return step_ends(self.time.start, self.time.stop, steps)

    def _flow(self, x: Array, t: float, step: float) -> Array:
        return flow(partial(self.at, self.velocity), x, t, step, self.bulk[1] - self.bulk[0])

    def _step(self, x: Array, t: float, step: float, random: np.random.Generator) -> Array:
        """One step of every path. Absorbed paths are dropped."""
        before = self._flow(x, t, step / 2)
        variance = 2 * step * self.at(self.diffusion, before, t + step / 2).clip(0)
        x = before + np.sqrt(variance) * random.standard_normal(len(x)) if self.diffusion is not ZERO else before
        alive = np.ones(len(x), dtype=bool)
        for end in self.ends:  # A Brownian bridge may have touched the end between the two points.
            alive &= random.random(len(x)) > np.exp(-2 * (before - end) * (x - end) / (variance + np.finfo(float).tiny))
        if self.sigma is not ZERO:
            scale = (step * self.at(self.sigma, 0.0, t + step / 2)) ** (1 / self.alpha)
            x = x + scale * stable(self.alpha, len(x), random)
        x = self._flow(x, t + step / 2, step / 2)
        return x[alive & (x > self.space.start) & (x < self.space.stop)] if self.ends else x

    def simulate(self, paths: int, times: Array, seed: int) -> Iterator[tuple[int, Array]]:
        """The index of a time and the positions of some paths then, until all paths have passed all times."""
        random = np.random.default_rng(seed)
        for first in range(0, paths, _CHUNK):
            x = self.quantiles(random.random(min(_CHUNK, paths - first)))
            yield 0, x
            for index, (t, step) in enumerate(zip(times, np.diff(times), strict=False), 1):
                report("{:,} of {:,} paths, step {:,} of {:,}", first, paths, index, len(times) - 1)
                x = self._step(x, t, step, random)
                yield index, x

    def pilot(self, times: Array, shares: list[float]) -> Array:
        """Quantiles of a few paths, with a row for each time at which some are left."""
        return np.array(
            [np.quantile(x, shares) for _, x in self.simulate(_PILOT_PATHS, times, 0) if len(x) > _PILOT_SURVIVORS]
        )

    def histograms(self, paths: int, times: Array, edges: Array, seed: int) -> Array:
        """The share of the paths in each even bin, with a row for each time."""
        counts, width = np.zeros((len(times), len(edges) + 1)), edges[1] - edges[0]
        for index, x in self.simulate(paths, times, seed):
            bins = np.nan_to_num((x - edges[0]) / width + 1).clip(0, len(edges)).astype(int)
            counts[index] += np.bincount(bins, minlength=len(edges) + 1)
        return counts[:, 1:-1] / paths
