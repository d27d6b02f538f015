"""Where the edges of elements go."""

from functools import lru_cache

import numpy as np

from fracreg.api import Array, Interval

_RATIO = 0.25


def _toward(point: float, other: float, levels: int) -> Array:
    return np.asarray(point + (other - point) * _RATIO ** np.arange(1, levels + 1))


def _automatic(interval: Interval) -> tuple[int, int, int]:
    """The number of even elements, of graded ones at each rough end, and of those beside each breakpoint."""
    if interval.role == "alone":
        return 8, 7 if interval.mapped else 9, 5 if interval.order > 1 else 11
    if interval.role == "time":
        return 2, 1 if interval.mapped else 3, 2
    return (8, 1, 1) if interval.mapped else (4, 3, 1)


@lru_cache(maxsize=64)
def element_edges(interval: Interval, elements: int | str) -> Array:
    """Even elements, with the outer ones split geometrically toward rough ends."""
    ends = sum(interval.rough_ends)
    if isinstance(elements, str):
        even, levels, beside = _automatic(interval)
    else:
        levels = min(2 * elements // 3 // max(ends, 1), 12)
        even, beside = elements - ends * levels, 0
    edges = np.linspace(interval.start, interval.stop, even + 1)
    if elements != 1 and interval.breakpoints:
        crowded = np.abs(edges[1:-1, None] - interval.breakpoints).min(axis=1) < 0.3 * (edges[1] - edges[0])
        edges = np.union1d([interval.start, interval.stop, *interval.breakpoints], edges[1:-1][~crowded])
    parts = [edges]
    for rough, point, other in zip(interval.rough_ends, edges[[0, -1]], edges[[1, -2]], strict=True):
        parts.append(_toward(point, other, levels * rough))
    for index in np.searchsorted(edges, interval.breakpoints) if beside and len(interval.breakpoints) < 9 else ():
        parts.append(_toward(edges[index], edges[index + 1], beside))
        parts.append(_toward(edges[index], edges[index - 1], beside * interval.rough_ends[1]))
    return np.unique(np.concatenate(parts))
