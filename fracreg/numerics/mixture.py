"""Mixtures of Gaussians that share a centre and a shape, and are each blurred by a round Gaussian of their own.

Stable jumps blur a density by a round Gaussian of random variance. So such a mixture has the right tails in any
dimension, and is the density itself if the drift is -k x.
Cost: the points times the dimension times the components, in one matrix product.
"""

import math
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array

_CHUNK_ENTRIES = 500_000
"""Points times components at once, which stay in the processor's cache."""


class Mixture(NamedTuple):
    """Component j has `variances + blurs[j]` along the columns of `axes`. Points have a row for each component."""

    mean: Array
    axes: Array
    variances: Array
    blurs: Array
    log_weights: Array

    @property
    def precisions(self) -> Array:
        """By component and axis."""
        return np.asarray(1 / np.add.outer(self.blurs, self.variances))

    def offsets(self, x: Array) -> Array:
        """From the mean, along the axes."""
        return np.asarray(self.axes.T @ (x - self.mean[:, None]))

    def chunks(self, x: Array) -> list[Array]:
        """Some points, a few at a time."""
        return np.array_split(x, x.shape[1] * len(self.blurs) // _CHUNK_ENTRIES + 1, axis=1)

    def shares(self, offsets: Array) -> tuple[Array, Array]:
        """The log density at each point, and each component's share of it."""
        precisions = self.precisions
        levels = self.log_weights + np.log(precisions / (2 * math.pi)).sum(axis=1) / 2
        terms = (-precisions / 2) @ offsets**2
        terms += levels[:, None]
        largest = terms.max(axis=0)
        terms -= largest
        np.exp(terms, out=terms)
        totals = terms.sum(axis=0)
        terms /= totals
        return largest + np.log(totals), terms

    def log_density(self, x: Array) -> Array:
        """At some points."""
        return np.concatenate([self.shares(self.offsets(each))[0] for each in self.chunks(x)])

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """Points with this density."""
        weights = np.exp(self.log_weights)
        blurs = random.choice(self.blurs, count, p=weights / weights.sum())
        offsets = np.sqrt(np.add.outer(self.variances, blurs)) * random.standard_normal((len(self.mean), count))
        return np.asarray(self.mean[:, None] + self.axes @ offsets)
