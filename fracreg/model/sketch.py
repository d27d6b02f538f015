"""A quick picture of one solution, for notebooks."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from fracreg.arrays import Array
from fracreg.model.maps import MOST_FRAMES, draw_maps, mode_titles, size_for
from fracreg.model.output import shown_components

_POINTS = {1: 2001, 2: 201, 3: 41}
"""Along each axis of a picture, by their number."""
_MOST_CURVES = 8


def _shown(text: str, size: int) -> list[str]:
    operand = text if text.isidentifier() else f"({text})"
    return [f"{operand}[{index}]" for index in shown_components(size)] or [text]


def _curves(solution: Any, shown: Sequence[str], points: Array) -> Figure:
    figure, panel = plt.subplots(layout="constrained")
    for text in shown:
        values = solution.tabulate(text, [points])
        if solution.eigenvalues is None:
            panel.plot(points, values, label=text)
            continue
        for title, mode in zip(mode_titles(solution.eigenvalues[:_MOST_CURVES]), values, strict=False):
            panel.plot(points, mode, label=f"{text}, {title}")
    panel.legend()
    panel.set_xlabel(solution.problem.names[0])
    return figure


def _heat_maps(solution: Any, shown: Sequence[str], points: Sequence[Array]) -> Figure:
    """Over space and time."""
    figure, panels = plt.subplots(1, len(shown), squeeze=False, layout="constrained")
    for text, panel in zip(shown, panels[0], strict=True):
        figure.colorbar(panel.pcolormesh(*points, solution.tabulate(text, points).T), label=text)
        panel.set(xlabel=solution.problem.names[0], ylabel=solution.problem.names[1])
    return figure


def _frames(solution: Any, text: str, points: Mapping[str, Array], time: str | None) -> list[tuple[str, Array]]:
    values = solution.tabulate(text, list(points.values()))
    if solution.eigenvalues is not None:
        return list(zip(mode_titles(solution.eigenvalues[:MOST_FRAMES]), values, strict=False))
    if time is None:
        return [("", values)]
    titles = [f"{time} = {each:.3g}" for each in points[time]]
    return list(zip(titles, np.moveaxis(values, list(points).index(time), 0), strict=True))


def _fields(solution: Any, shown: Sequence[str], window: Sequence[tuple[float, float]]) -> Figure:
    """Maps at a few times, or of the first modes."""
    problem, names = solution.problem, [axis.name for axis in solution.problem.saved_axes]
    time = None if problem.time is None else problem.names[problem.time]
    along_space = _POINTS[3 if problem.is_vast else problem.dimensions]
    counts = [MOST_FRAMES if name == time else along_space for name in names]
    points = [np.linspace(low, high, count) for (low, high), count in zip(window, counts, strict=True)]
    space = {name: own for name, own in zip(names, points, strict=True) if name != time}
    frames = [_frames(solution, text, dict(zip(names, points, strict=True)), time) for text in shown]
    width, height = size_for(len(frames[0]), len(space))
    figure = plt.figure(figsize=(width, len(shown) * height), layout="constrained")
    for part, text, own in zip(figure.subfigures(len(shown), 1, squeeze=False)[:, 0], shown, frames, strict=True):
        draw_maps(part, text, own, space)
    return figure


def sketch(solution: Any, unknowns: Sequence[str]) -> Figure:
    """Curves on one pair of axes, or maps of each unknown."""
    window = solution.output.ranges(solution.problem.saved_axes)
    shown = [name for unknown in unknowns for name in _shown(unknown, solution.size_of(unknown))]
    if solution.problem.dimensions > 1:
        figure = _fields(solution, shown, window)
    else:
        points = [np.linspace(low, high, _POINTS[len(window)]) for low, high in window]
        figure = _curves(solution, shown, *points) if len(window) == 1 else _heat_maps(solution, shown, points)
    # A notebook shows the returned figure; one still open in pyplot would appear twice.
    if "inline" in plt.get_backend():
        plt.close(figure)
    return figure
