"""The modes by which a two-point problem magnifies: waves that ring between its ends, and growth away from an end.

A mesh that is too coarse for such a mode damps it. If the mode is faint until it is magnified, no error shows that, in
any pass.
Method: with its coefficients frozen in each element, the equations have solutions exp(zx). An element must be short
enough to keep the phase of each that oscillates and barely decays. Each end's conditions hold down as many modes that
grow toward it. If more grow, the elements must follow those too, and the decay that they may undo.
Cost: one small eigenvalue problem for each element.
"""

import math

import numpy as np

from fracreg.api import Array, Laplacian, Problem, RunError
from fracreg.numerics.newton import finite
from fracreg_collocation.marching.growth import SHARP, Symbol, most_turn
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.rows import Evaluation, Rows

_SPARE = 1.2
"""Elements are cut this much shorter than they must be, so that a varying wavenumber seldom calls for another round."""
_GAIN = 3.0
"""Growth by less than exp of this magnifies too little to matter."""
_OVERFLOW = 2 * math.log(np.finfo(float).max)
"""A mode that changes by exp of this in an element is a layer at an end. If it were not, it would overflow."""


def _unheld(problem: Problem, roots: Array, lengths: Array) -> Array:
    """By element, the largest |z| among the modes that may grow away from the end whose conditions set them."""
    (_, start, stop), speeds = problem.axes[0], np.zeros(len(lengths))
    gains = np.where(np.abs(roots.real) * lengths[:, None] < _OVERFLOW, roots, 0)
    if not problem.axes[0].bounded:
        return speeds
    if len(problem.outputs) > 1:  # A count cannot tell which end sets which mode.
        return np.abs(gains).max(axis=1) if np.abs(gains.real).max(axis=1) @ lengths > _GAIN else speeds
    for sign, end in ((1, stop), (-1, start)):
        held = sum(each.positions == {end} for each in problem.conditions_on(0))
        ranked = np.take_along_axis(roots, np.argsort(-sign * roots.real, axis=1), axis=1)
        if held < ranked.shape[1] and (sign * ranked[:, held].real).clip(0) @ lengths > _GAIN:
            own = np.abs(ranked[:, held])
            speeds = np.maximum(speeds, np.where(own * lengths < _OVERFLOW, own, 0))
    return speeds


def holding_modes(rows: Rows, evaluation: Evaluation, tolerance: float, most_states: int) -> Layout | None:
    """A mesh that follows every such mode, if this one does not."""
    formulation, layout, problem = rows.formulation, rows.layout, rows.formulation.problem
    entries, columns = [], []
    for (row, term), slope in zip(formulation.program.entries, evaluation.slopes, strict=True):
        if row >= len(problem.unknowns) or term >= len(formulation.terms):
            continue
        operator = rows.operators[term]
        if isinstance(operator, Laplacian) or not operator.order.is_number:
            return None
        if not operator.removes_coordinate:
            by_element = np.broadcast_to(slope, rows.discretisation.points.shape).reshape(len(layout), -1)
            entries.append((row, problem.unknowns.index(formulation.terms[term].unknown), operator.order.value))
            columns.append(by_element[:, by_element.shape[1] // 2])
    if not entries:
        return None
    roots = Symbol(*zip(*entries, strict=True)).modes(finite(np.column_stack(columns)), fading=True)
    waves = np.where(np.abs(roots.imag) > SHARP * np.abs(roots.real), np.abs(roots), 0).max(axis=1)
    waves = np.where(layout.lengths <= layout.width, waves, 0)  # A tail has no end to reflect it.
    turns = np.maximum(waves, _unheld(problem, roots, layout.lengths)) * layout.lengths
    excess = turns / most_turn(layout.count, tolerance)
    if not excess.max() > 1:
        return None
    parts = np.where(excess > 1, np.ceil(_SPARE * excess), 1)
    if rows.shape[1] * parts.sum() > most_states * len(layout):
        raise RunError(
            f"the solution may oscillate {turns.sum() / (2 * math.pi):.0e} times, too often to follow, and resonance "
            "may magnify that. Damp the wave, or shorten the domain."
        )
    cuts = map(np.linspace, layout.edges[:-1], layout.edges[1:], parts.astype(int) + 1)
    return layout.with_edges(np.concatenate([each[1:-1] for each in cuts]))
