"""Coefficients that pass the range of floats far out on an infinite line, as Morse's potential does.

Method: from where the first of them becomes vast, all of them keep the values that they have there. A solution that
decays is 0 long before. One that does not decay still does not, and fails for that reason.
"""

import math
from collections.abc import Sequence

import numpy as np

from fracreg.api import Expr, Problem, evaluate
from fracreg.language.jumps import formulas_in
from fracreg.language.tree import number, substitute, symbol
from fracreg.language.vocabulary import call

_VAST = 1e60
"""Times a formula's largest size among the data. Its square, times any mesh's lengths, is still a float."""
_DISTANCES = np.geomspace(0.5, 1e4, 400)
"""From the middle of the data, in their widths. The first mesh reaches about as far."""
_INSIDE = 33


def _held_beyond(problem: Problem, formulas: Sequence[Expr], side: int) -> list[Expr]:
    name, (low, high) = problem.names[problem.domain.line], problem.analysis.extent()
    points = (low + high) / 2 + side * (high - low) * _DISTANCES
    parts = {part for each in formulas for part in formulas_in(each) if part.names == {name} and not part.is_opaque}
    firsts = {}
    for part in parts:
        if np.isinf(evaluate(part, {name: points[-1:]})).any():
            usual = np.median(np.abs(evaluate(part, {name: np.linspace(low, high, _INSIDE)})))
            firsts[part] = int(np.argmax(np.abs(evaluate(part, {name: points})) > _VAST * usual))
    if not (firsts and all(firsts.values())):
        return list(formulas)
    held = call("min" if side > 0 else "max", symbol(name), number(points[min(firsts.values())]))
    replacements = {part: substitute(part, {symbol(name): held}) for part in firsts}
    return [substitute(each, replacements) for each in formulas]


def held_far_out(problem: Problem, formulas: Sequence[Expr]) -> list[Expr]:
    """Some formulas of a problem on a line, with the parts that would overflow held constant."""
    _, start, stop = problem.axes[problem.domain.line]
    for side, end in ((-1, start), (1, stop)):
        formulas = _held_beyond(problem, formulas, side) if math.isinf(end) else formulas
    return list(formulas)
