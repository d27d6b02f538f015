"""Solve again and again, more finely, until two solutions agree.

Their difference estimates the error of the coarser one. The finer one is returned, so it errs on the safe side.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from fracreg.api import Array, Context, Mesh, PiecewiseSolution, Problem, RunError
from fracreg_collocation.march import March
from fracreg_collocation.ordinary import OrdinarySystem

_MAX_STATES = 2400


def _ordinary_passes(problem: Problem, tolerance: float) -> Iterator[PiecewiseSolution]:
    system, count = OrdinarySystem(problem), int(np.clip(round(6 - math.log10(tolerance)), 10, 18))
    for extra, share in ((0, 1.0), (3, 0.05), (4, 1e-3), (5, 1e-5), (6, 1e-8)):
        edges, series = March(problem, system, count + extra, tolerance * share).run()
        yield PiecewiseSolution(problem, [edges], series)


def _spatial_passes(problem: Problem, tolerance: float, context: Context) -> Iterator[PiecewiseSolution]:
    from fracreg_collocation.boundary import BoundaryProblem
    from fracreg_collocation.layout import Layout
    from fracreg_collocation.lines import LinesSystem
    from fracreg_collocation.rows import Rows

    known = getattr(context.like, "layout", None)
    layout, before = replace(known, problem=problem) if known else Layout.first(problem, tolerance), None
    for index in range(12):
        if index and len(layout.edges) * layout.count * len(problem.unknowns) > _MAX_STATES:
            return
        rows = Rows(problem, layout)
        if problem.time is None:
            current = BoundaryProblem(rows)
            solution, before = current.solve(before), current
        else:
            count = int(np.clip(2 * round(1 - math.log10(tolerance) / 2), 6, 12))
            # The last coefficients in time overstate the error by far more than those in space.
            edges, states = March(problem, LinesSystem(problem, rows), count, 10 * layout.tolerance).run()
            axes, order = (
                ([edges, layout.edges], (0, 1, 2, 3)) if problem.time == 0 else ([layout.edges, edges], (2, 3, 0, 1))
            )
            series = {name: rows.series(name, states[name]).transpose(order) for name in problem.outputs}
            solution = PiecewiseSolution(problem, axes, series)
        solution.layout = layout  # type: ignore[attr-defined]
        yield solution
        layout = layout.finer(solution, None if problem.time is None else _judged_points(solution, problem.time))


def _judged_points(solution: PiecewiseSolution, index: int) -> Array:
    """Points in every element, less the slivers at a corner or at an end where the slope is unbounded."""
    problem, edges = solution.problem, solution.edges[index]
    points = Mesh(edges, 1).place(np.array([-0.97, -0.6, -0.1, 0.45, 0.9, 1.0]))
    _, start, stop = problem.axes[index]
    margin = float(np.ptp(problem.window[index]))
    if index == problem.time and problem.space is not None:
        return np.append(points[points > start + 1e-4 * margin], stop).clip(max=stop)
    if index == problem.space and problem.laplacian_order():
        return points[(points > start + 1e-4 * margin) & (points < stop - 1e-4 * margin)]
    return points[(points >= start + 1e-200 * margin) & (points <= stop)]


def _difference(coarse: PiecewiseSolution, fine: PiecewiseSolution) -> tuple[float, float]:
    """The largest absolute difference, and the largest relative to each unknown's magnitude."""
    points = [_judged_points(coarse, axis) for axis in range(len(coarse.edges))]
    absolute, relative = 0.0, fine.relative_estimate or 0.0
    for name in fine.problem.outputs:
        values = fine.on_grid(name, points)
        size = float(np.abs(values).max())
        error = float(np.abs(values - coarse.on_grid(name, points)).max()) + 1e-15 * size
        absolute, relative = (
            max(absolute, error, (fine.relative_estimate or 0) * size),
            max(relative, error / (size or 1)),
        )
        if not math.isfinite(error):
            raise RunError(f"{name} is not finite. Check the equations for a division by zero.", "diverged")
    return absolute, relative


def _until_failure(passes: Iterator[PiecewiseSolution]) -> Iterator[PiecewiseSolution]:
    """A pass may ask for more than rounding allows. That is no failure once two earlier ones have been compared."""
    yield from islice(passes, 1)
    with suppress(RunError):
        yield from passes


def solve(problem: Problem, context: Context) -> PiecewiseSolution:
    """The solution, with its error estimate unless the context waives that."""
    tolerance = min(max(context.tolerance, 1e-14), 1e-3)
    passes = (
        _ordinary_passes(problem, tolerance) if problem.space is None else _spatial_passes(problem, tolerance, context)
    )
    best = coarse = next(passes)
    if not context.verify and (problem.space is None or context.like):
        return best
    best.relative_estimate = best.error_estimate = math.inf
    setbacks = 0
    for fine in _until_failure(passes):
        fine.error_estimate, fine.relative_estimate = _difference(coarse, fine)
        setbacks += fine.relative_estimate > 0.5 * best.relative_estimate and best.relative_estimate < 1e-3
        coarse, best = fine, fine if fine.relative_estimate < best.relative_estimate else best
        assert best.relative_estimate is not None
        if best.relative_estimate <= tolerance or setbacks == 2:
            break
    best.advice = "Finer meshes do not agree any better. The problem may be ill-conditioned or rough: raise tolerance."
    return best
