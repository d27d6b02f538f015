"""Maps of a field in two or three dimensions, for `plot()` and for the report."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from fracreg.arrays import Array

MOST_FRAMES = 4
"""Times or modes, side by side. More would be too small on a page."""
_ONE_MAP, _ONE_VOLUME, _ROW, _THREE_ROWS = (5.0, 3.8), (8.0, 2.5), (8.0, 2.9), (8.0, 6.2)
"""Inches."""
_NARROWEST_RANGE = 1e-3
"""Of the range of all the frames. A frame that has faded below that is drawn flat, so that noise makes no pattern."""
_UNDER_EXPONENT = 14
"""Points from a colour bar's numbers to its label, which leave room for their shared power of ten."""
_BOTH_SIGNS = 0.1
"""A field that reaches this share of its size on both sides of 0 gets colours that part there."""
_LONGEST_TRUE_SHAPE = 4
"""A region with a longer side than so many times the other is stretched to fill its panel."""


def spread_over(count: int) -> list[int]:
    """The places of the frames to show among so many times."""
    return sorted({round(each) for each in np.linspace(0, count - 1, MOST_FRAMES)})


def mode_titles(eigenvalues: Array) -> list[str]:
    """A few words for each mode."""
    return [f"mode {index}: {value:.6g}" for index, value in enumerate(eigenvalues.tolist())]


def size_for(frames: int, dimensions: int) -> tuple[float, float]:
    """The width and the height that `draw_maps` needs."""
    if frames == 1:
        return _ONE_MAP if dimensions == 2 else _ONE_VOLUME
    return _ROW if dimensions == 2 else _THREE_ROWS


def _range(values: Array) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    return (known.min(), known.max()) if len(known) else (0, 0)


def _colours(values: Array, narrowest: float) -> dict[str, Any]:
    low, high = _range(values)
    high = max(high, low + narrowest)
    if min(-low, high) > _BOTH_SIGNS * (size := max(-low, high)):
        return {"cmap": "RdBu_r", "vmin": -size, "vmax": size}
    return {"cmap": "viridis", "vmin": low, "vmax": high}


def _draw_slice(panel: Axes, values: Array, space: Mapping[str, Array], kept: tuple[str, ...], style: Any) -> Any:
    """Through the middle of any other coordinate, which it returns in words beside the picture."""
    middles = {name: len(points) // 2 for name, points in space.items() if name not in kept}
    plane = values[tuple(middles.get(name, slice(None)) for name in space)]
    across, up = (space[name] for name in kept)
    panel.grid(False)
    panel.set(xlabel=kept[0], ylabel=kept[1])
    sides = sorted([np.ptp(across), np.ptp(up)])
    if 0 < sides[1] <= _LONGEST_TRUE_SHAPE * sides[0]:
        panel.set_aspect("equal")
    where = [f"{name} = {space[name][index]:.3g}" for name, index in middles.items()]
    return panel.pcolormesh(across, up, plane.T, rasterized=True, **style), where


def draw_maps(
    figure: Figure | SubFigure, label: str, frames: Sequence[tuple[str, Array]], space: Mapping[str, Array]
) -> None:
    """A column for each titled frame, with its own colour bar. In three dimensions it holds the three middle slices."""
    planes = list(combinations(space, 2))
    narrowest = _NARROWEST_RANGE * float(np.ptp([_range(values) for _, values in frames]))
    is_alone = len(frames) == 1
    panels = figure.subplots(*((1, len(planes)) if is_alone else (len(planes), len(frames))), squeeze=False)
    for (title, values), own in zip(frames, panels if is_alone else panels.T, strict=True):
        style = _colours(values, narrowest)
        for panel, kept in zip(own, planes, strict=True):
            picture, where = _draw_slice(panel, values, space, kept, style)
            panel.set_title(", ".join(filter(None, [title, *where])), fontsize=9)
        bar = figure.colorbar(picture, ax=list(own), label=label, location="right" if is_alone else "bottom")
        if not is_alone:
            bar.ax.xaxis.labelpad = _UNDER_EXPONENT
        bar.ax.locator_params(nbins=5 if is_alone else 3)
