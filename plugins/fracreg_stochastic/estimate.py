"""A density in several dimensions that was learned from paths: a mixture at each time, perhaps with a correction."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg.model.log_density import LogDensity
from fracreg.numerics.mixture import Mixture
from fracreg_stochastic.mixture_fit import MixtureFit
from fracreg_stochastic.vector_paths import VectorPaths

MOST_KEPT = 100
"""Times at which the mixture is kept."""
_CANDIDATES = 20
"""For each point that is drawn from a corrected mixture."""
_SUM_GAIN = 3.0
"""Brings the scatter of a sum over the components to about 1."""
_BULK_WIDTHS = 3.0
"""Beyond so many standard deviations, the features grow only as a logarithm."""


def feature_count(dimension: int) -> int:
    """How many inputs the correction has."""
    return dimension + 5


def features(mixture: Mixture, x: Array, age: float) -> Array:
    """A row for each point: the time, the radius, sums that show skewness and kurtosis, and the components."""
    dimension, blur = len(x), mixture.blurs[np.searchsorted(np.cumsum(np.exp(mixture.log_weights)), 0.5)]
    z = (x - mixture.mean[:, None]) / np.sqrt(mixture.axes**2 @ mixture.variances + blur)[:, None]
    square = (z**2).mean(axis=0)
    radius = np.log(square + 1 / dimension) / math.sqrt(2 / dimension)
    z = _BULK_WIDTHS * np.arcsinh(z / _BULK_WIDTHS)
    shape = z / np.sqrt((z**2).mean(axis=0) + 1 / dimension)
    bell = np.exp(-(shape**2) / 2)
    # Each has its mean for a Gaussian taken away.
    terms = np.array([shape * bell, bell - math.sqrt(1 / 2), bell**4 - math.sqrt(1 / 5)])
    sums = _SUM_GAIN * terms.sum(axis=1) / math.sqrt(dimension)
    return np.vstack([np.full(len(square), 2 * math.sqrt(age) - 1), np.arcsinh(radius), np.arcsinh(sums), z]).T


def correction(layers: Sequence[Any], rows: Any, tanh: Callable[[Any], Any] = np.tanh) -> Any:
    """A perceptron, in NumPy or torch. Each layer has a last row of biases."""
    for layer in layers[:-1]:
        rows = tanh(rows @ layer[:-1] + layer[-1])
    return rows @ layers[-1][:-1, 0] + layers[-1][-1, 0]


class Estimate(LogDensity):
    """Between two times the density is a blend of theirs, so its tails grow in proportion to the time, as they must."""

    def __init__(self, problem: Problem, log_mass: float) -> None:
        super().__init__(problem)
        self.log_mass, self.times = log_mass, [0.0]
        self.mixtures: list[Mixture] = []
        """For each time after the start."""
        self.layers: list[Array] = []

    def learn(
        self, process: VectorPaths, paths: int, steps: int | None, random: np.random.Generator
    ) -> Iterator[Array]:
        """Add the mixtures one by one, and give the positions that each was fitted to."""
        times = process.times(steps)
        positions, stride = process.simulate(paths, times, random), math.ceil((len(times) - 1) / MOST_KEPT)
        fit = MixtureFit(self.motion, next(positions))
        for index, ((before, t), x) in enumerate(zip(pairwise(times.tolist()), positions, strict=True), 1):
            if not np.isfinite(x).all():
                raise RunError(f"some paths are not finite at t = {t:.3g}. Check equation.drift.", "diverged")
            fit.follow(x, t, t - before)
            if index % stride == 0 or index == len(times) - 1:
                self.times.append(t)
                self.mixtures.append(fit.mixture)
                yield x

    def _correction(self, index: int, x: Array) -> Array:
        if not self.layers:
            return np.zeros(x.shape[1])
        return np.asarray(
            correction(self.layers, features(self.mixtures[index - 1], x, self.times[index] / self.times[-1]))
        )

    def _logs(self, index: int, x: Array) -> Array:
        if not index:
            return self.motion.log_initial(x)
        return self.log_mass + self.mixtures[index - 1].log_density(x) + self._correction(index, x)

    def _after(self, t: float) -> int:
        return int(np.searchsorted(self.times[1:-1], t)) + 1

    def log_at(self, x: Array, t: float) -> Array:
        """The blend."""
        index = self._after(t)
        share = min((t - self.times[index - 1]) / (self.times[index] - self.times[index - 1]), 1)
        return np.asarray(
            np.logaddexp(np.log1p(-share) + self._logs(index - 1, x), np.log(share) + self._logs(index, x))
        )

    def draw(self, t: float, count: int, random: np.random.Generator) -> Array:
        """At the next time that it holds, by resampling the mixture."""
        x = self.mixtures[(index := self._after(t)) - 1].draw(_CANDIDATES * count, random)
        weights = np.exp(self._correction(index, x))
        return np.asarray(random.choice(x, count, p=weights / weights.sum(), axis=1))

    def mass(self, t: float) -> float:
        """That of the paths, none of which is lost."""
        return math.exp(self.log_mass)

    def state(self) -> dict[str, Array]:
        """Each of the mixtures' fields, stacked, and the layers."""
        fields = {
            name: np.array(each) for name, each in zip(Mixture._fields, zip(*self.mixtures, strict=True), strict=True)
        }
        layers = {f"layer {index}": each for index, each in enumerate(self.layers)}
        return {"log_mass": np.array([self.log_mass]), "times": np.array(self.times), **fields, **layers}

    @classmethod
    def restore(cls, problem: Problem, state: Mapping[str, Array]) -> Self:
        """The inverse of `state`."""
        solution = cls(problem, float(state["log_mass"][0]))
        solution.times = state["times"].tolist()
        solution.mixtures = [Mixture(*each) for each in zip(*(state[name] for name in Mixture._fields), strict=True)]
        solution.layers = [each for name, each in state.items() if name.startswith("layer")]
        return solution


def from_paths(problem: Problem, paths: int, steps: int | None, seed: int) -> Estimate:
    """The mixtures alone."""
    process = VectorPaths(problem)
    solution = Estimate(problem, process.initial.log_mass)
    for _ in solution.learn(process, paths, steps, np.random.default_rng(seed)):
        pass
    solution.advice = "Raise solver.paths. If the density is far from an ellipsoid, use score-fpinn."
    return solution
