"""By how much a steady problem on a grid of one axis magnifies its errors, where a mode decays and grows back.

No comparison shows that, since each grid has errors where the mode is faintest.
Method: with the coefficients frozen at each point, the local equations have solutions exp(zx). The real part of each z
is added up along the axis.
"""

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.growth import Symbol
from fracreg_collocation.regions.rows import Linearisation, Rows
from fracreg_collocation.space.resonance import barrier_depths


def _around_ring(roots: Array, lengths: Array) -> float:
    changes = np.sort(roots.real, axis=1) * lengths[:, None]
    levels = np.cumsum(np.tile(changes, (2, 1)), axis=0)
    rises = (levels - np.minimum.accumulate(levels)).max(axis=0)
    falls = (np.maximum.accumulate(levels) - levels).max(axis=0)
    return float(np.minimum(rises, falls).max())


def regrowth(rows: Rows, at: Linearisation) -> float:
    """The logarithm of that factor: for a mode around a ring, or for a slope across a barrier."""
    formulation, problem, line = rows.formulation, rows.problem, rows.grid.lines[0]
    nonlocal_rows = {row for row, term in formulation.entries if formulation.actions[term].across}
    if len(problem.axes) > 1 or formulation.total or len(nonlocal_rows) == len(problem.unknowns):
        return 0.0
    # What a nonlocal equation fixes is taken as given in the others.
    given = {term.unknown for _, term in formulation.entries if formulation.actions[term].across}
    entries, slopes = [], []
    for (row, term), slope in zip(formulation.entries, rows.slopes(at), strict=True):
        if row not in nonlocal_rows and term.unknown not in given:
            entries.append((row, problem.unknowns.index(term.unknown), formulation.actions[term].order))
            slopes.append(rows.grid.full(slope).ravel())
    if not entries:
        return 0.0
    roots = Symbol(*zip(*entries, strict=True)).modes(np.column_stack(slopes), fading=True)
    lengths = np.gradient(line.points)
    return _around_ring(roots, lengths) if problem.scope.periodic else float(barrier_depths(roots, lengths).max())
