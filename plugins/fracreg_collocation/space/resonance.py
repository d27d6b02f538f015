"""The modes by which a two-point problem magnifies: waves that ring between its ends, and growth away from an end.

A mesh that is too coarse for such a mode damps it. If the mode is faint until it is magnified, no error shows that, in
any pass.
Method: with its coefficients frozen in each element, the equations have solutions exp(zx). An element must be short
enough to keep the phase of each that oscillates and barely decays. Each end's conditions hold down as many modes that
grow toward it. If more grow, the elements must follow those too, and the decay that they may undo.
Cost: one small eigenvalue problem for each element.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fracreg.api import Array, Laplacian, Problem, RunError
from fracreg.language.cells import Find
from fracreg.language.off_nodes import interpolation
from fracreg.language.survey import highest_value
from fracreg.model.conditions import Condition
from fracreg.numerics.newton import finite
from fracreg_collocation.marching.growth import SHARP, Symbol, most_turn
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.rows import Evaluation, Rows

_SPARE = 1.2
"""Elements are cut this much shorter than they must be, so that a varying wavenumber seldom calls for another round."""
_GAIN = 3.0
"""Growth by less than exp of this magnifies too little to matter."""
_LEVEL = 1e-3
"""A mode that changes by less than this share along the axis is a constant."""
_OVERFLOW = 2 * math.log(np.finfo(float).max)
"""A mode that changes by exp of this in an element is a layer at an end. If it were not, it would overflow."""
_STIFF, _DIP, _BETWEEN = 100, 1e-3, np.linspace(-1, 1, 257)
"""An element of so many layers' thicknesses hides one where its rate falls to this share, read at these places."""

Entry = tuple[int, int, float]
"""Of a term: its equation, its unknown and its order."""


def _unheld(layout: Layout, roots: Array, conditions: Sequence[Condition], remembers: bool) -> Array:
    """By element, the largest |z| among the modes that grow away from the end that sets them, and before they do.

    If an operator `remembers`, a root that fades is found on both sides of the cut, and such a pair counts as one.
    """
    speeds, lengths = np.zeros(len(layout)), layout.lengths
    _, start, stop = layout.axis
    for sign, end, other, last in ((1, stop, start, -1), (-1, start, stop, 0)):
        ranked = np.take_along_axis(roots, np.argsort(-sign * roots.real, axis=1), axis=1)
        held = sum(each.positions != {other} for each in conditions)  # An integral may serve either end.
        if math.isinf(end):  # It holds down all that grow out there.
            held += int((sign * roots[last].real > 0).sum())
        if remembers and sign < 0:
            held *= 2
        if held >= ranked.shape[1]:
            continue
        turns, gains = np.abs(ranked[:, held]) * lengths, (sign * ranked[:, held].real).clip(0) * lengths
        if gains[turns < _OVERFLOW].sum() > _GAIN:
            precedes = np.cumsum(gains[::-sign])[::-sign] > 0
            # On a long element a faster mode seems to grow less, and the end would then hold down the wrong one.
            own = np.sqrt(np.abs(ranked[:, held]) * np.abs(ranked[:, : held + 1]).max(axis=1))
            speeds = np.maximum(speeds, np.where(precedes & (turns < _OVERFLOW), own, 0))
    return speeds


def barrier_depths(roots: Array, lengths: Array) -> Array:
    """By stretch, the logarithm by which the slope falls between two peaks, if the other modes barely change there.

    The ratio of those peaks then shares out the change between the ends, however tiny the slope is between them.
    """
    logarithms = np.cumsum(np.append(0, roots.real.sum(axis=1) * lengths))
    rims = np.minimum(np.maximum.accumulate(logarithms), np.maximum.accumulate(logarithms[::-1])[::-1])
    depths = (rims - logarithms)[1:]
    if roots.shape[1] < 2:
        return np.zeros(len(lengths))
    slow_change = np.sort(np.abs(roots), axis=1)[:, -2] @ (lengths * (depths > depths.max() / 2))
    return np.asarray(depths * (slow_change < (_GAIN if depths.max() < _OVERFLOW / 2 else _LEVEL)))


def _across_barriers(layout: Layout, roots: Array) -> Array:
    """By element, the largest |z|, if there is a deep one."""
    speeds, is_deep = np.abs(roots).max(axis=1), barrier_depths(roots, layout.lengths) > _GAIN
    is_between = np.maximum.accumulate(is_deep) & np.maximum.accumulate(is_deep[::-1])[::-1]
    return np.asarray(speeds * is_deep.any() * (is_between | (layout.lengths <= layout.width)))


def _require_unpoised(layout: Layout, roots: Array, tolerance: float) -> None:
    """If a reaction vanishes just where a deep barrier's drift does, the least error there shares out the solution.

    Only a constant is free of such errors.
    """
    depths = barrier_depths(roots, layout.lengths)
    if roots.shape[1] != 2 or depths.max() < math.log(tolerance / math.ulp(1)):
        return
    around = roots[np.clip(depths.argmax() + np.arange(-1, 3), 0, len(roots) - 1)]
    slow = finite((around.prod(axis=1) / around.sum(axis=1)).real)  # Reaction over drift, which has no pole then.
    is_turning = around[0].sum().real * around[-1].sum().real < 0
    if is_turning and np.abs(slow).min() * layout.width > _LEVEL and np.ptp(slow) < np.abs(slow).min():
        raise RunError(
            "a deep barrier magnifies rounding beyond the tolerance. Divide the unknown by the slowly varying "
            "solution, so that constants solve the equation."
        )


def _each_alone(problem: Problem, entries: Sequence[Entry], slopes: Array) -> Iterator[tuple[Array, list[Condition]]]:
    """The roots of each equation in its leading unknown, and that one's conditions. Among all, counts may cancel."""
    for row in dict.fromkeys(row for row, *_ in entries) if len(problem.outputs) > 1 else ():
        _, column, order = max((each for each in entries if each[0] == row), key=lambda each: each[2])
        own = [index for index, each in enumerate(entries) if each[:2] == (row, column)]
        if order > 0 and len(own) > 1:
            roots = Symbol(*zip(*(entries[index] for index in own), strict=True)).modes(slopes[:, own], fading=True)
            name = problem.unknowns[column]
            yield roots, [each for each in problem.conditions if any(term.unknown == name for term in each.factors)]


def _at_fading_rates(rows: Rows, evaluation: Evaluation, speeds: Array) -> Layout | None:
    """With an edge where a strong reaction that holds an unknown all but vanishes between the points of an element."""
    formulation, problem, finds = rows.formulation, rows.formulation.problem, []
    if not (is_stiff := speeds * rows.layout.lengths > _STIFF).any():
        return None
    weights = interpolation(rows.discretisation.references, _BETWEEN)
    for (row, term), slope, rate in zip(
        formulation.program.entries, evaluation.slopes, formulation.program.slopes, strict=True
    ):
        is_plain = term < len(formulation.terms) and formulation.terms[term] == problem.term(
            formulation.terms[term].unknown
        )
        if row < len(problem.unknowns) and is_plain and rate.has_terms:
            at_points = rows.by_element(np.broadcast_to(slope, rows.discretisation.points.shape))
            between = np.abs(at_points @ weights.T)
            is_dip = (between.min(axis=1) < _DIP * np.abs(at_points).max(axis=1)) & (
                between.argmin(axis=1) % (len(_BETWEEN) - 1) > 0
            )
            finds += [
                Find(each, (_BETWEEN[between[each].argmin()],), rate, 0)
                for each in np.flatnonzero(is_dip & is_stiff).tolist()
            ]
    return rows.layout.split_at(finds) if finds else None


def holding_modes(rows: Rows, evaluation: Evaluation, tolerance: float, most_states: int) -> Layout | None:
    """A mesh that follows every such mode, if this one does not."""
    formulation, layout, problem = rows.formulation, rows.layout, rows.formulation.problem
    entries: list[Entry] = []
    columns, unfit = [], set()
    for (row, term), slope in zip(formulation.program.entries, evaluation.slopes, strict=True):
        if row >= len(problem.unknowns) or term >= len(formulation.terms):
            continue
        operator = rows.operators[term]
        if isinstance(operator, Laplacian):
            unfit.add(row)
        elif not operator.removes_coordinate:
            by_element = rows.by_element(np.broadcast_to(slope, rows.discretisation.points.shape))
            order = highest_value(operator.order, problem.axes)
            entries.append((row, problem.unknowns.index(formulation.terms[term].unknown), order))
            columns.append(by_element[:, by_element.shape[1] // 2])
    if not (kept := [index for index, (row, *_) in enumerate(entries) if row not in unfit]):
        return None
    entries, slopes = [entries[index] for index in kept], finite(np.column_stack(columns))[:, kept]
    # Beside an equation that has no such roots, the others are only taken one by one.
    roots = np.zeros((len(layout), 1)) if unfit else Symbol(*zip(*entries, strict=True)).modes(slopes, fading=True)
    waves = np.where(np.abs(roots.imag) > SHARP * np.abs(roots.real), np.abs(roots), 0).max(axis=1)
    waves = np.where(layout.lengths <= layout.width, waves, 0)  # A tail has no end to reflect it.
    groups = [(roots, problem.conditions), *_each_alone(problem, entries, slopes)]
    remembers = problem.analysis.has_memory(0)
    needs = [np.maximum(_unheld(layout, *each, remembers), _across_barriers(layout, each[0])) for each in groups]
    turns = np.max([waves, *needs], axis=0) * layout.lengths
    excess = turns / most_turn(layout.count, tolerance)
    if not excess.max() > 1:
        if len(problem.outputs) == 1:
            _require_unpoised(layout, roots, tolerance)
        return _at_fading_rates(rows, evaluation, np.abs(roots).max(axis=1))
    parts = np.where(excess > 1, np.ceil(_SPARE * excess), 1)
    if rows.shape[1] * parts.sum() > most_states * len(layout):
        raise RunError(
            f"the solution may oscillate {turns.sum() / (2 * math.pi):.0e} times, too often to follow, and resonance "
            "may magnify that. Damp the wave, or shorten the domain."
            if waves.any()
            else f"a mode may grow by exp({turns.sum():.0f}) along the axis, too much to follow. Shorten the domain."
        )
    cuts = map(np.linspace, layout.edges[:-1], layout.edges[1:], parts.astype(int) + 1)
    return layout.with_edges(np.concatenate([each[1:-1] for each in cuts]))
