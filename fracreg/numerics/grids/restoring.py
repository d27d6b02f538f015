"""A grid from the arrays that were saved of it, and its edges as Cartesian coordinates."""

from collections.abc import Mapping

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.grids.box import Box
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.grid import Grid
from fracreg.numerics.grids.line import Fourier, Line
from fracreg.numerics.grids.polar import Polar

_NODES_PER_CELL = 4
"""Of a Fourier line, on which a Gauss rule of twelve points then reaches rounding."""


def restore_grid(saved: Mapping[str, Array]) -> Grid:
    """The inverse of `Grid.saved`."""
    by_line: dict[str, dict[str, Array]] = {}
    for key, values in saved.items():
        index, _, name = key.partition("/")
        if name:
            by_line.setdefault(index, {})[name] = values
    lines: list[Line] = [(Fourier if "fourier" in own else Elements).restore(own) for _, own in sorted(by_line.items())]
    if "sphere" not in saved:
        return Box(lines)
    (degree, *centre), (radius,) = saved["sphere"].tolist(), lines
    assert isinstance(radius, Elements)
    return Polar(radius, int(degree), centre)


def _edges(line: Line) -> Array:
    if isinstance(line, Fourier):
        return np.linspace(line.start, line.start + line.length, line.count // _NODES_PER_CELL + 2)
    assert isinstance(line, Elements)
    return np.unique(line.edges + line.origin)


def edges_along_axes(grid: Grid) -> list[Array]:
    """For each Cartesian axis, those of the elements on the line through the middle."""
    if not isinstance(grid, Polar):
        return [_edges(line) for line in grid.lines]
    radii = _edges(grid.radius)
    return [np.union1d(middle - radii, middle + radii) for middle in grid.centre]
