"""Forcing that is almost as singular as 1/t.

Its effect, which is its integral, grows like a low power of the time. So part of that comes before the first node of
any element, where a single power stands for it. That is exact for t^-0.99, but not for t^-0.99 + t^-0.98, and no
coefficient shows the error.

Method: each pass opens far deeper than the last, so that their difference shows it. What comes earlier than floats can
reach is estimated from how the leading power drifts there.
"""

from collections.abc import Sequence

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.lengths import LEAST_SHARE
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.segments import Segment

_SLOW_EFFECT = 0.25
"""If the effect grows by a higher power of the time, the nodes see nearly all of it."""
_LESS_EFFECT = 0.5
"""A deeper first element holds at most this share of what the last one held."""
_DRIFT_MARGIN = 4.0
"""For 1/(t log² t), whose effect is the slowest to settle, the drift tells half of the error."""

ADVICE = "A term is almost as singular as 1/t, and is no single power. Integrate the equation once, or smooth the term."


def slow_effects(powers: Sequence[float], segment: Segment, rules: Sequence[Rules]) -> dict[int, float]:
    """The power with which the effect grows, for each block where it is low, from the blocks' leading powers."""
    effects = [power - own.order(segment) + 1 for power, own in zip(powers, rules, strict=True)]
    return {block: effect for block, effect in enumerate(effects) if 0 < effect < _SLOW_EFFECT}


def deeper_share(share: float, effect: float) -> float:
    """Of a segment, for a first element, if that of the last pass took up `share`."""
    return float(max(min(share**2, share * _LESS_EFFECT ** (1 / effect)), LEAST_SHARE))


def missed_effect(size: Array, effect: float, drift: float) -> Array:
    """The error in an effect so far of size/effect. Mixed powers drift by their variance for each factor e."""
    return np.asarray(size / effect * min(_DRIFT_MARGIN * drift / effect**2, 1))
