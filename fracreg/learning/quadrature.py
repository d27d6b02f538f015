"""The mesh on which nonlocal operators sample a trial solution."""

import math
from itertools import pairwise

import numpy as np

from fracreg.arrays import Array
from fracreg.components.bases import Interval
from fracreg.learning.charts import Chart
from fracreg.numerics.mesh import Mesh, graded


def _outward(chart: Chart, near: float, end: float, rough: bool) -> Array:
    """Edges from the outermost inner one to an end: growing toward infinity, or shrinking toward a singularity."""
    if math.isinf(end):
        return near + math.copysign(abs(near - chart.centre) + chart.width, end) * (3.0 ** np.arange(10) - 1)
    return graded(end, near, chart.gap / abs(near - end) if rough and chart.gap else 1)


def quadrature_mesh(chart: Chart, interval: Interval, pieces: Array, size: int | None) -> Mesh:
    """`pieces` are edges in the basis's coordinate. A linear basis has `size` functions on each; a network, None."""
    alone = interval.role == "alone"
    if size is not None and chart.kind == "plain" and not chart.gap:
        return Mesh(pieces, max(size + 2 * interval.order + 2, 16))  # Exact for polynomials.
    if size is None:
        splits = np.linspace(-1, 1, math.ceil(5 / (len(pieces) - 1) ** alone) + 1)[1:-1]
    else:
        splits = np.cos(np.linspace(0, np.pi, max(math.ceil(size / 4), 2) + 1))[1:-1]
    inner = chart.preimage(np.union1d(pieces[1:-1], Mesh(pieces, 1).place(splits)))
    parts = [
        inner,
        _outward(chart, inner[0], chart.start, interval.rough_ends[0]),
        _outward(chart, inner[-1], chart.stop, interval.rough_ends[1]),
    ]
    if chart.kind == "power":  # The map spreads even pieces over many powers of ten.
        parts += [graded(chart.start, b, 2 * (a - chart.start) / (b - chart.start))[1:] for a, b in pairwise(inner)]
    return Mesh(np.unique(np.concatenate(parts)), 16 if size is None else 20 if alone else 12)
