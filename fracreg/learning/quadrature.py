"""The pieces on which an ansatz is smooth, and the mesh on which nonlocal operators sample it.

Method: the ansatz is interpolated by polynomials on elements that follow its basis, its chart and its singular ends.
The operators on those polynomials are exact, so the only error is that of the interpolation.
"""

import math
from itertools import pairwise

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Basis, Interval
from fracreg.learning.charts import Chart
from fracreg.numerics.grading import graded, outward
from fracreg.numerics.mesh import Mesh

_FEW_BREAKPOINTS = 8
"""Up to so many, each gets graded pieces. With more, their own spacing is fine enough."""
_EVEN_PIECES = 5
"""A small network is as smooth as a polynomial of degree 16 on each of so many pieces."""
_AFTER_BREAKPOINT = 0.02
"""The share of a piece down to which it is graded after a breakpoint."""
_TAIL_GROWTH, _TAIL_EDGES = 3.0, 10
"""The mesh ends at 20,000 widths, where the factor has fallen below any error that training reaches."""
_FUNCTIONS_PER_ELEMENT = 4
"""Through a map, a polynomial is no longer one, so its pieces are split until each holds about so many zeros."""
_NODES = {"smooth": 16, "alone": 20, "paired": 12}
"""On each element: for a smooth basis, and for any other in one variable or in two."""
WAVE_NODES = 16
"""On each piece of a smooth basis that has edges of its own, because it holds waves."""
SHARPER = {"alone": 10, "paired": 3}
"""With adaptive points a network gets so many times the elements: in one variable, enough for a front of 1%."""


def pieces_of(basis: Basis, interval: Interval) -> Array:
    """The edges, in the basis's coordinate, between which the basis and the problem are smooth."""
    edges = np.union1d(basis.edges(interval), interval.breakpoints)
    if not (basis.smooth and interval.role == "alone" and 0 < len(interval.breakpoints) <= _FEW_BREAKPOINTS):
        return edges
    # A network would hide a spike in the gap after a breakpoint, so the points crowd there.
    edges = np.union1d(edges, np.linspace(interval.start, interval.stop, _EVEN_PIECES + 1))
    after = [
        graded(point, edges[np.searchsorted(edges, point) + 1], _AFTER_BREAKPOINT) for point in interval.breakpoints
    ]
    return np.unique(np.concatenate([edges, *after]))


def _to_end(chart: Chart, near: float, end: float, rough: bool) -> Array:
    """Edges from the outermost inner one to an end: growing toward infinity, or shrinking toward a singularity."""
    if math.isinf(end):
        return outward(near, math.copysign(abs(near - chart.centre) + chart.width, end), _TAIL_GROWTH, _TAIL_EDGES)
    return graded(end, near, chart.gap / abs(near - end) if rough and chart.gap else 1)


def quadrature_mesh(chart: Chart, interval: Interval, pieces: Array, size: int | None) -> Mesh:
    """`pieces` are edges in the basis's coordinate, with `size` functions on each if those can be counted."""
    alone = interval.role == "alone"
    if size is None:
        parts = _EVEN_PIECES * (SHARPER["alone" if alone else "paired"] if interval.sharp else 1)
        parts = math.ceil(parts / (len(pieces) - 1)) if alone else parts
        splits, nodes = np.linspace(-1, 1, parts + 1), _NODES["smooth"]
    elif chart.kind == "plain" and not chart.gap:
        # The basis times its factor is a polynomial of at most this many terms, so the mesh is exact.
        return Mesh(pieces, max(size + 2 * interval.order + 2, _NODES["smooth"]))
    else:
        parts = max(math.ceil(size / _FUNCTIONS_PER_ELEMENT), 2)
        splits, nodes = np.cos(np.linspace(0, np.pi, parts + 1)), _NODES["alone" if alone else "paired"]

    inner = chart.preimage(np.union1d(pieces[1:-1], Mesh(pieces, 1).place(splits[1:-1])))
    edges = [
        inner,
        _to_end(chart, inner[0], chart.start, interval.rough_ends[0]),
        _to_end(chart, inner[-1], chart.stop, interval.rough_ends[1]),
    ]
    if chart.kind == "power":  # The map spreads even pieces over many powers of ten.
        for near, far in pairwise(inner):
            edges.append(graded(chart.start, far, 2 * (near - chart.start) / (far - chart.start))[1:])
    return Mesh(np.unique(np.concatenate(edges)), nodes)
