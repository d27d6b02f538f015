"""A grid that does not adapt: for training, and for the integrals of a solution that has no grid of its own."""

import math
from dataclasses import replace

import numpy as np

from fracreg.arrays import Array
from fracreg.language.operators import Laplacian
from fracreg.model.problem import Problem
from fracreg.numerics.grids import walls
from fracreg.numerics.grids.box import Box
from fracreg.numerics.grids.elements import NO_PADDING, Elements
from fracreg.numerics.grids.grid import Grid
from fracreg.numerics.grids.line import Fourier, Line
from fracreg.numerics.grids.polar import Polar

_NODES = (200, 100, 48)
"""Along an axis, by the number of axes, for integrals."""
_HIGHEST_DEGREE = 16
_TAIL_GROWTH, _TAIL_DEGREE = 3.0, 6
_FAINT = 1e-3
"""Where the data are above this share of their peak, an infinite axis has even elements."""


def wall_order(problem: Problem, axis: int) -> float:
    """The lowest order of a Laplacian that takes an unknown to be 0 beyond the ends of an axis, or 0 if none does."""
    laplacians = [each for each in problem.analysis.operators(axis) if isinstance(each, Laplacian)]
    return min((each.order.value for each in laplacians if not each.spectral and each.order.value < 2), default=0.0)


def _elements(edges: Array, nodes: int, open_ends: tuple[bool, bool], reach: float) -> tuple[Array, Array]:
    """Edges and degrees: about so many nodes between some edges, and tails beyond the open ends, out to some widths."""
    width = edges[-1] - edges[0]
    edges = np.union1d(edges, np.linspace(edges[0], edges[-1], math.ceil(nodes / _HIGHEST_DEGREE) + 1))
    edges = edges[np.diff(edges, prepend=-np.inf) > 1e-9 * width]
    degrees = np.maximum(np.ceil(nodes * np.diff(edges) / width), _TAIL_DEGREE).astype(int)
    distances = width / 4 * (_TAIL_GROWTH ** np.arange(1, math.log(4 * reach, _TAIL_GROWTH) + 1) - 1)
    before, after = (distances if is_open else distances[:0] for is_open in open_ends)
    edges = np.concatenate([edges[0] - before[::-1], edges, edges[-1] + after])
    return edges, np.pad(degrees, (len(before), len(after)), constant_values=_TAIL_DEGREE)


def _graded(line: Elements, ends: list[int], alpha: float, dimension: int, tolerance: float) -> Elements:
    """Toward some walls of a fractional Laplacian, and padded beyond them."""
    width, padding = float(line.edges[-1] - line.edges[0]), [NO_PADDING, NO_PADDING]
    for end in ends if alpha else ():
        length = line.lengths[-end]
        distances, degrees = walls.graded(length / width, alpha / 2, tolerance, math.sqrt(tolerance), 0.0)
        degrees[0] = max(degrees[0], line.degrees[-end])
        edges = np.union1d(line.edges, line.edges[-end] + (1 - 2 * end) * width * distances[1:])
        degrees = np.append(line.degrees[:-1], degrees) if end else np.append(degrees[::-1], line.degrees[1:])
        padding[end] = walls.padding(width * distances[-1], width, alpha, dimension, tolerance, math.sqrt(tolerance))
        line = replace(line, edges=edges, degrees=degrees, padding=(padding[0], padding[1]))
    return line


def plain_grid(problem: Problem, nodes: int = 0, tolerance: float = 1e-8) -> Grid:
    """With about so many nodes along each axis, and with tails and walls that serve for a tolerance."""
    region, analysis = problem.domain.space, problem.analysis
    dimension = len(region.axes)
    nodes, reach = nodes or _NODES[dimension - 1], tolerance ** (-1 / analysis.tail_order())
    if region.ball:
        edges, degrees = _elements(np.array([-region.radius, 0]), nodes // 2, (False, False), 1)
        radius = Elements(edges, degrees, region.radius, dimension=dimension)
        radius = _graded(radius, [1], wall_order(problem, region.indices[0]), dimension, tolerance)
        return Polar(radius, nodes // 2, region.centre)

    lines: list[Line] = []
    for index, axis, wraps, extent in zip(
        region.indices, region.axes, region.periodic, analysis.extents(_FAINT), strict=True
    ):
        if wraps:
            lines.append(Fourier(axis.start, axis.stop - axis.start, nodes))
            continue
        open_ends = math.isinf(axis.start), math.isinf(axis.stop)
        line = Elements(*_elements(np.union1d(extent, analysis.breakpoints[index]), nodes, open_ends, reach))
        ends = [end for end in (0, 1) if not open_ends[end]]
        lines.append(_graded(line, ends, wall_order(problem, index), 1, tolerance))
    return Box(lines)
