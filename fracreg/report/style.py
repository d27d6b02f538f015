"""How figures look, and how users' text stays text in them."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fracreg.arrays import Array

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7f7f7f", "#8c6d31")
"""After Okabe and Ito's palette, which colour-blind readers can tell apart."""
SETTINGS: dict[Any, Any] = {
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "font.size": 9,
    "grid.alpha": 0.25,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "svg.hashsalt": "fracreg",
}


class Plot(NamedTuple):
    """A figure, with its file name and caption."""

    name: str
    caption: str
    figure: Figure


def literal(text: object, width: int = 70) -> str:
    """Text that matplotlib shows as it is."""
    return "\n".join(textwrap.wrap(str(text)[:200], width)).replace("$", r"\$")


def panels(count: int, columns: int = 2, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    """A figure as wide as a page's text, with so many panels."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(8 if count > 1 else 6, 0.4 + height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """A legend below the panels, which grows the figure."""
    if any(labels):
        columns = max(1, min(len(labels), int(13 * figure.get_figwidth()) // (max(map(len, labels)) + 8)))
        figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(labels) // columns))
        figure.legend(handles, [literal(label, 110) for label in labels], loc="outside lower center", ncols=columns)


def positive(values: Any) -> Array:
    """The values that a logarithmic axis can show, with NaN for the rest."""
    values = np.asarray(values, dtype=float)
    return np.where((values > 0) & (values < 1e100), values, np.nan)
