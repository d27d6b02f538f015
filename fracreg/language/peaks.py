"""Bumps that are too wide to count as features, and yet may lie between the nodes of a first grid in several axes."""

from collections.abc import Iterable, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis, grid
from fracreg.language.landmarks import Feature
from fracreg.language.program import evaluate
from fracreg.language.sharpness import is_sharp
from fracreg.language.tree import Expr, walk

_POINTS = (513, 97, 29, 13)
"""Along each axis, by their number: more than the search for features takes, so that nothing falls between the two."""
_RAISED, _NARROW = 0.1, 0.25
"""Along some axis through its top, a peak is above the first share of its height on less than the second of the way."""
_FOOT = 1e-4
"""Of the highest peak. A lower one is sought down to this, since the scan may meet only its foot."""
_MOST_PEAKS = 64
"""Of one function. A grid that holds so many is fine nearly everywhere."""


def _tops(heights: Array) -> list[tuple[int, ...]]:
    """The highest point of each hill, from the highest hill down."""
    from scipy import ndimage  # Most problems have no peak, and its import is slow.

    tops = set()
    for level in (_RAISED, _FOOT):
        hills, count = ndimage.label(heights > level * heights.max(), np.ones((3,) * heights.ndim))
        tops |= set(ndimage.maximum_position(heights, hills, range(1, count + 1)))
    return sorted(tops, key=lambda top: (-heights[top], top))[:_MOST_PEAKS]


def _is_peak(heights: Array, top: tuple[int, ...], axes: Sequence[Axis], scans: Sequence[Array]) -> bool:
    """Whether a top is narrow, and is not the end of something that grows toward infinity."""
    lines = [np.moveaxis(heights, index, -1)[top[:index] + top[index + 1 :]] for index in range(len(axes))]
    is_narrow = 0 < min(np.mean(line > _RAISED * heights[top]) for line in lines) < _NARROW
    return bool(is_narrow) and not any(
        not axis.bounded and line[[0, -1]].max() > _RAISED * heights[top] and axis.origin != scan[index]
        for axis, scan, line, index in zip(axes, scans, lines, top, strict=True)
    )


def _peaks(node: Expr, axes: Sequence[Axis]) -> list[Feature]:
    scans = [axis.scan(_POINTS[len(axes) - 1]) for axis in axes]
    values = evaluate(node, grid([axis.name for axis in axes], scans))
    if not np.isfinite(values).all():
        return []
    heights = np.abs(values - np.median(values))
    if not _is_peak(heights, tuple(map(int, np.unravel_index(heights.argmax(), heights.shape))), axes, scans):
        return []
    return [
        Feature(node, {axis.name: float(scan[index]) for axis, scan, index in zip(axes, scans, top, strict=True)})
        for top in _tops(heights)
        if _is_peak(heights, top, axes, scans)
    ]


def peaks_of(expressions: Iterable[Expr], axes: Sequence[Axis]) -> list[Feature]:
    """The tops of each function that has any, among formulas with no unknowns."""
    nodes = [node for node in walk(*expressions) if is_sharp(node) and not (node.has_terms or node.has_flux)]
    cheap = [node for node in nodes if not any(each.kind == "known" for each in walk(node))]
    return [each for node in cheap for each in _peaks(node, [axis for axis in axes if axis.name in node.names])]
