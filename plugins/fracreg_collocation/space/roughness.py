"""Whether a solution is too rough for its mesh in space, by its last Legendre coefficients on each element."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array, RunError
from fracreg_collocation.space.layout import Layout

SINGULAR = 1e-3
"""Last coefficients above this share of the first ones have barely fallen, as next to a singular point."""
_FASTEST_DECAY, _USUAL_DECAY, _SLOWEST_DECAY = 0.1, 0.4, 0.7
"""From one coefficient to the next: the most that is counted on, where a solution is smooth, and at a corner."""
_UNSEEN = 100
"""A layer that may add so many times what the last coefficients show is far thinner than its element."""
_ARRIVED = 1e-3
"""A solution above this share of the allowed error next to the cut of an infinite end has reached it."""


def tails(series: Array) -> tuple[Array, Array]:
    """The size of the last coefficients and of the first varying ones, by element. Leading axes are maximised over."""
    sizes = np.abs(series).reshape(-1, *series.shape[-2:]).max(axis=0)
    return sizes[:, -1] + 0.5 * sizes[:, -2], sizes[:, 1:3].sum(axis=1)


def left_out(tail: Array, variation: Array, terms: int) -> Array:
    """The size of the coefficients that a series leaves out. Where they fall slowly, that is more than its last."""
    decay = ((tail / (variation + np.finfo(float).tiny)) ** (1 / terms)).clip(_FASTEST_DECAY, _SLOWEST_DECAY)
    return np.asarray(tail * (1 - _USUAL_DECAY) / (1 - decay) * np.minimum(decay / _USUAL_DECAY, 1))


def undecayed(layout: Layout) -> RunError:
    """The failure of a solution that still matters at the end of the longest tail."""
    return RunError(
        f"the solution has not decayed by |{layout.axis.name}| = {layout.reach:.0e}. It may fall as too low a power "
        "for this tolerance, or not at all. Check the equation, subtract the value far out, or use a finite domain."
    )


class Roughness(NamedTuple):
    """Of all the unknowns."""

    excess: Array
    """By element, the error over the allowed one."""
    singular: Array
    at_cut: bool
    """Whether the solution has reached the end of a tail."""
    is_cut_off: bool
    """Whether it is more than the allowed error there, where nothing holds an unknown of first order at 0."""

    @classmethod
    def of(
        cls, layout: Layout, series: Sequence[Array], allowed: Sequence[Array | float], exempt: Array
    ) -> "Roughness":
        """From each unknown's series and its allowed error by element. Elements that are `exempt` are never rough."""
        excess, singular = np.zeros(len(layout)), np.zeros(len(layout), dtype=bool)
        at_cut = is_cut_off = False
        sides = {
            end: np.sign(place) for end, place in ((0, layout.axis.start), (-1, layout.axis.stop)) if np.isinf(place)
        }
        ends = list(sides)
        for own, limit in zip(series, allowed, strict=True):
            tail, variation = tails(own)
            excess = np.maximum(excess, left_out(tail, variation, own.shape[-1]) / limit)
            singular |= (tail > SINGULAR * variation) & (tail > limit)
            last = [np.abs(own[..., end, :] @ side ** np.arange(own.shape[-1])).max() for end, side in sides.items()]
            is_cut_off |= any(each > np.max(limit) for each in last)
            at_cut |= is_cut_off or bool((variation[ends] > _ARRIVED * np.max(limit)).any())
        return cls(np.where(exempt, 0, excess), singular, at_cut, is_cut_off)

    def with_layers(self, excess: Array) -> "Roughness":
        """With what a layer at each end may add, over the allowed error. A very thin one counts as singular."""
        own, singular = self.excess.copy(), self.singular.copy()
        singular[[0, -1]] |= excess > _UNSEEN * np.maximum(own[[0, -1]], 1 / _UNSEEN)
        own[[0, -1]] = np.maximum(own[[0, -1]], excess)
        return self._replace(excess=own, singular=singular)

    def __bool__(self) -> bool:
        return self.at_cut or bool((self.excess > 1).any())

    def finer(self, layout: Layout) -> Layout | None:
        """A mesh that follows the solution better, or None if there is none."""
        if self.is_cut_off and layout.extended() is None:
            raise undecayed(layout)
        split = layout.split(self.excess, self.singular)
        return ((split or layout).extended() or split) if self.at_cut else split
