"""The process dX = (f + G_x) dt + √(2G) dW + σ^(1/α) dL behind u_t = -(f u)_x + (G u_x)_x - σ (-Δ)^(α/2) u."""

import math
from collections.abc import Iterator

import numpy as np

from fracreg.api import ZERO, Array, Expr, Problem, StudyError, evaluate, substitute, survey

_CHUNK = 32_768


def stable(alpha: float, count: int, random: np.random.Generator) -> Array:
    """Symmetric stable variates with E exp(ikL) = exp(-|k|^alpha), by Chambers, Mallows and Stuck's formula."""
    angle, wait = random.uniform(-np.pi / 2, np.pi / 2, count), random.standard_exponential(count)
    spread = (1 - alpha) * np.log(np.cos((1 - alpha) * angle) / wait) - np.log(np.cos(angle))
    return np.asarray(np.sin(alpha * angle) * np.exp(np.minimum(spread / alpha, 100)))


class Process:
    """Reads a problem as a process, or raises StudyError."""

    def __init__(self, problem: Problem) -> None:
        if problem.time is None or problem.space is None or len(problem.unknowns) > 1 or not problem.is_linear:
            raise StudyError("it needs a linear equation for one density that evolves in space and time.")
        self.problem, space = problem, problem.space
        self.space, self.time = problem.axes[space], problem.axes[problem.time]
        factors = self._factors()
        self.alpha = next((key[1] for key in factors if key[0] == "laplacian"), 2.0)
        self.sigma = factors.pop(("laplacian", self.alpha), ZERO)
        self.diffusion = -factors.pop(("derivative", 2.0), ZERO)
        slope = problem.scope.diff(self.diffusion, space)
        self.drift = factors.pop(("derivative", 1.0), ZERO) + slope
        self.velocity = self.drift + slope
        leak = factors.pop(("derivative", 0.0), ZERO) - problem.scope.diff(self.drift, space)
        source = substitute(problem.residuals[0], {term.expr: ZERO for term in problem.terms})
        near = [
            axis._replace(start=low, stop=high) for axis, (low, high) in zip(problem.axes, problem.window, strict=True)
        ]
        if (
            factors
            or source is not ZERO
            or self.space.name in self.sigma.names
            or np.abs(survey(leak, near)[0]).max() > 1e-9
        ):
            raise StudyError(
                "it needs the form u_t = -(f u)_x + (G u_x)_x - sigma fractional_laplacian(u), with no source."
            )
        self.ends = list(filter(math.isfinite, (self.space.start, self.space.stop)))
        conditions = problem.conditions_on(space)
        if any(
            each.value is not ZERO or any(term.operators[space].order is not ZERO for term in each.factors)
            for each in conditions
        ):
            raise StudyError("it needs absorbing ends, where the density is 0.")
        self.initial = problem.initial[problem.unknowns[0], 0]
        self._scan = self.space.scan(100_001)
        profile = np.nan_to_num(evaluate(self.initial, {self.space.name: self._scan}))
        if profile.min() < -1e-12 * profile.max() or not profile.max() > 0:
            raise StudyError("it needs an initial density that is nowhere negative, and not all 0.")
        self._cumulative = np.append(0, np.cumsum((profile[1:] + profile[:-1]) / 2 * np.diff(self._scan)))
        self.mass = float(self._cumulative[-1])

    def _factors(self) -> dict[tuple[str, float], Expr]:
        """The coefficient of each operator in space, over that of u_t."""
        space, time = self.problem.space or 0, self.problem.time or 0
        factors = self.problem.partials[0]
        rates = [term for term in factors if term.operators[time].order is not ZERO]
        plain = all(term.operators[space].order.is_number and term.operators[space].at is None for term in factors)
        if not (
            plain and len(rates) == 1 and [each.local_order for each in rates[0].operators] == [time == 0, time == 1]
        ):
            raise StudyError("it needs an ordinary first derivative in time, and constant orders in space.")
        others = {term.operators[space]: factor for term, factor in factors.items() if term != rates[0]}
        return {(each.kind, each.order.value): factor / factors[rates[0]] for each, factor in others.items()}

    def at(self, formula: Expr, x: Array | float, t: Array | float) -> Array:
        """A coefficient's values."""
        return evaluate(formula, {self.space.name: x, self.time.name: t})

    def quantiles(self, shares: Array) -> Array:
        """The points below which given shares of the initial mass lie."""
        return np.interp(shares * self.mass, self._cumulative, self._scan)

    def times(self, steps: int | None) -> Array:
        """The steps' ends, closer together at the start, where the density changes fastest."""
        span = self.time.stop - self.time.start
        x, t = self.quantiles(np.linspace(0.05, 0.95, 19))[:, None], np.linspace(self.time.start, self.time.stop, 2001)
        speed = self.at(self.velocity, x, t)
        # How fast the drift changes, along a path and in time.
        rate = max(
            np.abs(np.diff(speed, axis=0) / np.diff(x, axis=0)).max(),
            np.abs(np.diff(speed) / np.diff(t)).max() / (np.abs(speed).max() or 1),
        )
        steps = steps or min(math.ceil(max(40, 20 * span, 10 * rate * span) * (3 if self.ends else 1)), 5000)
        return np.asarray(self.time.start + span * np.linspace(0, 1, steps + 1) ** 1.5)

    def _flow(self, x: Array, t: float, step: float) -> Array:
        """Follow the drift by the midpoint rule. A path far out in a stiff well is not thrown past the bulk."""
        reach = np.abs(x) + np.ptp(self.problem.window[self.problem.space or 0])
        middle = x + (step / 2 * self.at(self.velocity, x, t)).clip(-reach / 3, reach / 3)
        return np.asarray(x + (step * self.at(self.velocity, middle, t + step / 2)).clip(-reach * 0.7, reach * 0.7))

    def _step(self, x: Array, t: float, step: float, random: np.random.Generator) -> Array:
        """Strang splitting: half the drift, all the noise, half the drift. Absorbed paths are dropped."""
        before = self._flow(x, t, step / 2)
        variance = 2 * step * self.at(self.diffusion, before, t + step / 2).clip(0)
        x = before + np.sqrt(variance) * random.standard_normal(len(x)) if self.diffusion is not ZERO else before
        alive = np.ones(len(x), dtype=bool)
        for end in self.ends:  # A Brownian bridge may have touched the end between the two points.
            alive &= random.random(len(x)) > np.exp(-2 * (before - end) * (x - end) / (variance + 1e-300))
        if self.sigma is not ZERO:
            x = x + (step * self.at(self.sigma, 0.0, t + step / 2)) ** (1 / self.alpha) * stable(
                self.alpha, len(x), random
            )
        x = self._flow(x, t + step / 2, step / 2)
        return x[alive & (x > self.space.start) & (x < self.space.stop)] if self.ends else x

    def simulate(self, paths: int, times: Array, seed: int) -> Iterator[tuple[int, Array]]:
        """The index of a time and the positions of some paths then, until all paths have passed all times."""
        random = np.random.default_rng(seed)
        for first in range(0, paths, _CHUNK):
            x = self.quantiles(random.random(min(_CHUNK, paths - first)))
            yield 0, x
            for index, (t, step) in enumerate(zip(times, np.diff(times), strict=False), 1):
                x = self._step(x, t, step, random)
                yield index, x

    def pilot(self, times: Array, shares: list[float]) -> Array:
        """Quantiles of a few paths, with a row for each time at which some are left."""
        return np.array([np.quantile(x, shares) for _, x in self.simulate(4000, times, 0) if len(x) > 50])

    def histograms(self, paths: int, times: Array, edges: Array, seed: int) -> Array:
        """The share of the paths in each even bin, with a row for each time."""
        counts, width = np.zeros((len(times), len(edges) + 1)), edges[1] - edges[0]
        for index, x in self.simulate(paths, times, seed):
            bins = np.nan_to_num((x - edges[0]) / width + 1).clip(0, len(edges)).astype(int)
            counts[index] += np.bincount(bins, minlength=len(edges) + 1)
        return counts[:, 1:-1] / paths
