"""A quick picture of one solution, for notebooks."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from fracreg.model.output import shown_components

_CURVE_POINTS, _MAP_POINTS = 2001, 201


def _shown(text: str, size: int) -> list[str]:
    operand = text if text.isidentifier() else f"({text})"
    return [f"{operand}[{index}]" for index in shown_components(size)] or [text]


def sketch(solution: Any, unknowns: Sequence[str]) -> Figure:
    """Curves on one pair of axes, or a heat map for each unknown."""
    names, window = solution.problem.names, solution.output.ranges(solution.problem.axes)
    points = [np.linspace(low, high, _CURVE_POINTS if len(window) == 1 else _MAP_POINTS) for low, high in window]
    shown = [name for unknown in unknowns for name in _shown(unknown, solution.size_of(unknown))]
    figure, panels = plt.subplots(1, 1 if len(names) == 1 else len(shown), squeeze=False, layout="constrained")
    for index, unknown in enumerate(shown):
        values, panel = solution.tabulate(unknown, points), panels[0, 0 if len(names) == 1 else index]
        if len(names) == 1:
            panel.plot(points[0], values, label=unknown)
            panel.legend()
        else:
            figure.colorbar(panel.pcolormesh(*points, values.T), label=unknown)
            panel.set_ylabel(names[1])
        panel.set_xlabel(names[0])
    # A notebook shows the returned figure; one still open in pyplot would appear twice.
    if "inline" in plt.get_backend():
        plt.close(figure)
    return figure
