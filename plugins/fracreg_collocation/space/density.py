"""The first mesh for a steady density, which has no data to say where it lies.

Method: where no flux passes, a density falls as exp(-∫ a/b dx), with b the factor of its highest derivative and a that
of the next. The mesh covers every peak of that estimate, and follows it across the barriers between them. There the
solution is far below the tolerance, and no test of its own roughness would keep the next peak from being lost.
Source: Risken, The Fokker–Planck Equation, Springer, 1989, section 5.2.
"""

import math

import numpy as np

from fracreg.api import Array, Derivative, Expr, Problem, RunError, evaluate
from fracreg.numerics.newton import finite

_CELL_SAMPLES = 256
_NEGLIGIBLE = 45.0
"""The logarithm of the share of the mass below which the axis is cut."""
_FALL = 4.0
"""Of the logarithm, on one element. Polynomials of the usual degree follow that to about the tolerance."""
_MOST_ELEMENTS = 300


def _decay_rate(problem: Problem) -> Expr | None:
    """a/b, for one linear and local equation whose size only a normalising integral sets."""
    analysis, (name, *others) = problem.analysis, problem.unknowns
    is_local = all(each.local_order is not None for each in analysis.operators(0))
    if others or not (analysis.normalisation and analysis.is_linear and is_local):
        return None
    order, factors = analysis.level(name, 0), problem.partials[0]
    highest, following = (factors.get(problem.term(name).along(0, Derivative(order - each))) for each in (0, 1))
    return following / highest if highest and following else None


def density_edges(problem: Problem) -> Array | None:
    """None if the problem is not of this kind, or if the estimate does not decay."""
    if (rate := _decay_rate(problem)) is None:
        return None
    axis, cells = problem.axes[0], np.union1d(problem.axes[0].cells(1), problem.analysis.landmarks[0])
    points = np.unique(np.linspace(cells[:-1], cells[1:], _CELL_SAMPLES + 1))
    falls = np.diff(points) * finite(evaluate(rate, {axis.name: (points[1:] + points[:-1]) / 2}))
    # Summed outward, since far out the sums are too large to keep their digits.
    middle = int(np.abs(points - axis.origin).argmin())
    logarithms = np.concatenate([np.cumsum(falls[:middle][::-1])[::-1], [0], -np.cumsum(falls[middle:])])
    masses = logarithms + np.log(np.gradient(points))
    first, last = np.flatnonzero(masses > masses.max() - _NEGLIGIBLE)[[0, -1]]
    if (first == 0 and math.isinf(axis.start)) or (last == len(falls) and math.isinf(axis.stop)):
        return None
    first, last = max(first - 1, 0), min(last + 1, len(falls))
    variation = np.append(0, np.cumsum(np.abs(falls[first:last])))
    if (count := math.ceil(variation[-1] / _FALL)) > _MOST_ELEMENTS:
        raise RunError(
            f"{problem.unknowns[0]} has peaks that are too narrow, or a barrier between them that is too deep for "
            "floats. Solve for its logarithm, or around each peak on its own."
        )
    return np.unique(np.interp(np.linspace(0, variation[-1], max(count, 2) + 1), variation, points[first : last + 1]))
