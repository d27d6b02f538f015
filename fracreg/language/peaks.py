"""Bumps that are too wide to count as features, and yet may lie between the nodes of a first grid in several axes."""

from collections.abc import Iterable, Sequence

import numpy as np

from fracreg.language.domain import Axis, grid
from fracreg.language.landmarks import Feature
from fracreg.language.program import evaluate
from fracreg.language.sharpness import is_sharp
from fracreg.language.tree import Expr, walk

_POINTS = (513, 97, 29, 13)
"""Along each axis, by their number: more than the search for features takes, so that nothing falls between the two."""
_RAISED, _NARROW = 0.1, 0.25
"""Along some axis through its top, a peak is above the first share of its height on less than the second of the way."""


def _peak(node: Expr, axes: Sequence[Axis]) -> Feature | None:
    scans = [axis.scan(_POINTS[len(axes) - 1]) for axis in axes]
    values = evaluate(node, grid([axis.name for axis in axes], scans))
    if not np.isfinite(values).all():
        return None
    heights = np.abs(values - np.median(values))
    top = np.unravel_index(heights.argmax(), heights.shape)
    lines = [heights[(*top[:index], slice(None), *top[index + 1 :])] for index in range(len(axes))]
    if not 0 < min(np.mean(line > _RAISED * heights[top]) for line in lines) < _NARROW:
        return None
    point = {}
    for axis, scan, line, index in zip(axes, scans, lines, top, strict=True):
        if not axis.bounded and line[[0, -1]].max() > _RAISED * heights[top] and axis.origin != scan[index]:
            return None  # It grows toward infinity.
        point[axis.name] = float(scan[index])
    return Feature(node, point)


def peaks_of(expressions: Iterable[Expr], axes: Sequence[Axis]) -> list[Feature]:
    """The top of each function that has one, among formulas with no unknowns."""
    nodes = [node for node in walk(*expressions) if is_sharp(node) and not (node.has_terms or node.has_flux)]
    cheap = [node for node in nodes if not any(each.kind == "known" for each in walk(node))]
    found = [_peak(node, [axis for axis in axes if axis.name in node.names]) for node in cheap]
    return [each for each in found if each]
