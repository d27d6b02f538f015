"""A quick picture of one solution, for notebooks."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure


def sketch(solution: Any, unknowns: Sequence[str]) -> Figure:
    """Curves on one pair of axes, or a heat map for each unknown."""
    names, window = solution.problem.names, solution.problem.window
    points = [np.linspace(low, high, 2001 if len(window) == 1 else 201) for low, high in window]
    figure, panels = plt.subplots(1, 1 if len(names) == 1 else len(unknowns), squeeze=False, layout="constrained")
    for index, unknown in enumerate(unknowns):
        values, panel = solution.on_grid(unknown, points), panels[0, index * (len(names) - 1)]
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
