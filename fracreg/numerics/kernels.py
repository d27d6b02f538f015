"""The kernels of memory operators, which are convolutions ∫ k(t - s) f(s) ds.

A method needs three things of a kernel: how singular it is at lag 0, its moments over the element that holds t, and
a cheap way to sum the past. The last is a sum of exponentials, each of which is updated in constant time.

Method: a completely monotone kernel is ∫ exp(-λt) w(λ) d(log λ), and the trapezoidal rule in log λ turns that into a
sum with fixed rates. The rates below 1/span are then replaced by a few that interpolate them.
Cost: about 3.6 exponentials for each factor e between the span and the shortest lag, and 25 more.
Source: Beylkin and Monzón, Appl. Comput. Harmon. Anal. 28, 2010.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics import legendre
from fracreg.numerics.quadrature import endpoint_rule

SPACING = 0.28
"""Between the logarithms of the rates. The rule's relative error is about exp(-π²/spacing), or 5e-16."""
_SLOW_RATES = 110
"""The rates below 1/span. Over the span, exp(-λt) is within 4e-14 of 1 at the slowest of them."""
_SLOW_KEPT = 11
"""The rates that stand for those. Interpolating exp(-λt) in λ at so many points is exact to rounding for λt ≤ 1."""
_MODEL_REACH = 1e-8
"""The share of a length over which a model of a singularity fades: short, and yet a layer that the rule follows."""
FORGOTTEN = 37
"""exp(-37) is below rounding, so a rate above this over the shortest lag adds nothing."""


class Exponentials(NamedTuple):
    """The kernel Σ weight · exp(-rate · lag). The weights may have leading axes."""

    rates: Array
    weights: Array


class Kernel(ABC):
    """A function of the lag. Only `values` must be given; the rest has defaults by quadrature."""

    @abstractmethod
    def values(self, lags: Array) -> Array:
        """The kernel at positive lags."""

    @property
    def singularity(self) -> Any:
        """The power b, below 1, with which it grows as lag^-b toward lag 0."""
        return 0.0

    def from_sources(self, lags: Array, sources: Array) -> Array:
        """The same, for a kernel that also depends on the points that those lags reach back to."""
        return self.values(lags)

    @property
    def support(self) -> tuple[float, float]:
        """The lags outside which it is negligible."""
        return 0.0, math.inf

    @property
    def powers(self) -> tuple[float, ...]:
        """At short lags it is lag^-b times a series in these powers of the lag. They only speed a solver's start."""
        return (1.0,)

    def landmarks(self, span: float) -> Array:
        """The lags of any features too narrow to be found from its values."""
        return np.empty(0)

    def exponentials(self, span: float, shortest: float) -> Exponentials | None:
        """The kernel as a sum that holds for lags from `shortest` to `span`, with the slowest rates first.

        A shorter lag may only add rates at the end. With None, each step sums over the whole past.
        """
        return None

    def integral(self, lengths: Array) -> Array:
        """The integral from lag 0 to each length."""
        from scipy.special import gamma

        rule = endpoint_rule()
        values = self.values(lengths[..., None] * rule.gaps)
        # The rule ends short of lag 0. What it misses of the kernel is what it misses of a power with a known integral.
        power = np.asarray(self.singularity)[..., None]
        model = (rule.gaps / rule.gaps[-1]) ** -power * np.exp(-rule.gaps / _MODEL_REACH)
        whole = gamma(1 - self.singularity) * _MODEL_REACH * (_MODEL_REACH / rule.gaps[-1]) ** -self.singularity
        return np.asarray(lengths * (values @ rule.weights + values[..., -1] * (whole - model @ rule.weights)))

    def moments(self, places: Array, lengths: Array, count: int) -> Array:
        """The convolution with each Legendre polynomial of an element, from its start to each place in [-1, 1].

        `lengths` are the distances of the places from the start. There is a row for each.
        """
        rule, (nodes, _) = endpoint_rule(), legendre.gauss(count)
        density = lengths[:, None] * self.values(lengths[:, None] * rule.gaps) * rule.weights
        at_the_end = self.integral(lengths) - density.sum(axis=1)
        # On the stretch up to a place, each polynomial is fixed by its values at that stretch's own Gauss nodes.
        weights = density @ legendre.cardinal(1 - 2 * rule.gaps, count)
        weights += at_the_end[:, None] * legendre.cardinal(np.ones(1), count)
        stretches = np.outer(1 + places, 1 + nodes) / 2 - 1
        return np.asarray(np.einsum("pa,pan->pn", weights, legendre.vandermonde(stretches, count)))

    def select(self, rows: Array) -> "Kernel":
        """The kernel for some of the points, if it differs between them."""
        return self


@cache
def _slow_rates() -> tuple[Array, Array, Array]:
    """In units of 1/span: the slow rates with 0 first, those kept, and the matrix that moves weights onto the kept."""
    slow = np.append(0.0, np.exp(SPACING * np.arange(-_SLOW_RATES, 0)))
    kept = (1 + legendre.gauss(_SLOW_KEPT)[0]) / 2
    return slow, kept, legendre.cardinal(2 * slow - 1, _SLOW_KEPT)


def compressed(rates: Array, weights: Array, span: float) -> Exponentials:
    """Any sum with rising rates, with those below 1/span replaced by a few that interpolate them."""
    kept, is_slow = _slow_rates()[1], rates * span < 1
    slow_weights = weights[is_slow] @ legendre.cardinal(2 * span * rates[is_slow] - 1, _SLOW_KEPT)
    return Exponentials(np.append(kept / span, rates[~is_slow]), np.append(slow_weights, weights[~is_slow]))


def _rate_count(span: float, shortest: float) -> int:
    """How many exponentials `geometric_sum` gives."""
    return _SLOW_KEPT + math.ceil((math.log(FORGOTTEN * span) - math.log(shortest)) / SPACING) + 1


def geometric_sum(density: Callable[[Array], Array], slow_power: Any, span: float, shortest: float) -> Exponentials:
    """The kernel ∫ exp(-λt) density(λ) d(log λ), where the density falls as λ^slow_power toward λ = 0."""
    slow, kept, interpolation = _slow_rates()
    fast = np.exp(SPACING * np.arange(_rate_count(span, shortest) - _SLOW_KEPT))
    slow_weights = SPACING * density(slow[1:] / span)
    # The rates that are slower still all act as 0, and their weights form a geometric series.
    rest = slow_weights[..., :1] / np.expm1(SPACING * slow_power)
    slow_weights = np.concatenate([rest, slow_weights], axis=-1) @ interpolation
    weights = np.concatenate([slow_weights, SPACING * density(fast / span)], axis=-1)
    return Exponentials(np.append(kept, fast) / span, weights)


_ALMOST_ONE = 1 - 1e-15


@dataclass(frozen=True)
class PowerLaw(Kernel):
    """lag^(order - 1) / Γ(order), the kernel of Riemann and Liouville's integral. Order 0 is the identity.

    The order may be an array, with an entry for each point at which the convolution is taken.
    """

    order: Any

    def values(self, lags: Array) -> Array:
        """The last axis of the lags runs over the past of one point."""
        from scipy.special import rgamma

        order = np.asarray(self.order)[..., None]
        return np.asarray(rgamma(order) * np.exp((order - 1) * np.log(lags)))

    @property
    def singularity(self) -> Any:
        """One less the order."""
        return 1 - self.order

    def exponentials(self, span: float, shortest: float) -> Exponentials:
        """For orders up to 1, the density is λ^(1 - order) sin(π order)/π."""
        power = 1 - np.minimum(self.order, _ALMOST_ONE)[..., None]
        factor = np.sin(np.pi * np.minimum(power, 1 - power)) / np.pi
        return geometric_sum(lambda rates: factor * np.exp(power * np.log(rates)), power, span, shortest)

    @property
    def powers(self) -> tuple[float, ...]:
        """There is no series."""
        return ()

    def integral(self, lengths: Array) -> Array:
        """length^order / Γ(order + 1)."""
        from scipy.special import rgamma

        return np.asarray(lengths**self.order * rgamma(self.order + 1))

    def moments(self, places: Array, lengths: Array, count: int) -> Array:
        """In closed form."""
        return np.asarray((lengths**self.order)[:, None] * legendre.integral_polynomials(places, self.order, count))

    def select(self, rows: Array) -> "PowerLaw":
        """With the orders of some points."""
        return PowerLaw(self.order[rows]) if np.ndim(self.order) else self


@dataclass(frozen=True)
class PowerSum(Kernel):
    """A weighted sum of power laws, with orders from 0 to 1 or all above that."""

    weights: tuple[float, ...]
    orders: tuple[float, ...]

    def values(self, lags: Array) -> Array:
        """One order at a time, which bounds the memory."""
        from scipy.special import rgamma

        logarithms, total = np.log(lags), np.zeros(lags.shape)
        for factor, order in zip(self.weights * rgamma(self.orders), self.orders, strict=True):
            total += factor * np.exp((order - 1) * logarithms)
        return total

    @property
    def singularity(self) -> float:
        """That of the lowest order."""
        return 1 - min(self.orders)

    def exponentials(self, span: float, shortest: float) -> Exponentials:
        """All power laws have the same rates."""
        rates, weights = PowerLaw(np.array(self.orders)).exponentials(span, shortest)
        return Exponentials(rates, np.array(self.weights) @ weights)

    def integral(self, lengths: Array) -> Array:
        """In closed form."""
        return np.asarray(PowerLaw(np.array(self.orders)).integral(lengths[..., None]) @ self.weights)
