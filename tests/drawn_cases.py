"""What the seeded families of problems share."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    equation: dict
    points: list
    """One array for each coordinate."""
    truth: dict
    tolerance: float = 1e-8
    size: float = 0
    """The largest value anywhere, if the points do not hold it."""


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def uniform(self, low, high):
        return round(float(self.random.uniform(low, high)), 3)

    def decades(self, low, high):
        return float(f"{10 ** self.random.uniform(low, high):.3g}")

    def choice(self, *options):
        return options[self.random.integers(len(options))]


def inverse_laplace(transform, times, nodes=28):
    """Talbot's contour with Weideman's constants, right to about 1e-12 if all singularities lie left of 0."""
    angles = np.pi * (2 * np.arange(nodes) + 1 - nodes) / nodes
    contour = nodes * (0.5017 * angles / np.tan(0.6407 * angles) - 0.6122 + 0.2645j * angles)
    slopes = 0.5017 / np.tan(0.6407 * angles) - 0.5017 * 0.6407 * angles / np.sin(0.6407 * angles) ** 2 + 0.2645j
    times = np.asarray(times, dtype=float)[..., None]
    return (np.exp(contour) * transform(contour / times) * slopes / times).sum(axis=-1).imag


def decades(stop, count=9):
    return stop * np.logspace(1 - count, 0, count)


def excess(case, solution):
    """The worst error over the allowed one. The points may miss the peak, for which a factor 2 allows."""
    worst = 0
    for name, truth in case.truth.items():
        error = np.abs(solution[name](*map(np.array, case.points)) - truth).max()
        worst = np.maximum(worst, error / (2 * case.tolerance * max(np.abs(truth).max(), case.size)))
    return worst
