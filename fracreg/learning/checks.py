"""Refuse training settings that cannot work, without importing torch."""

import math

from fracreg.components.building import other_method
from fracreg.components.contracts import require_known
from fracreg.errors import StudyError, blame, quote, suggest
from fracreg.language.domain import Axis
from fracreg.language.from_end import FromEnd
from fracreg.language.operators import Delayed, Derivative, Integral, Laplacian, Memory
from fracreg.language.survey import survey
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.memory import require_memory
from fracreg.learning.points import point_count
from fracreg.learning.settings import Training
from fracreg.model.problem import Problem

MAX_POINTS = 4_000_000
MAX_WEIGHTS = 5_000_000
MAX_TABLE = 1_600_000_000
"""Entries in the matrices of all the terms along one axis."""
_WIDEST_TABLE = 5000
"""A basis with more weights than this is a network, whose terms are never held as matrices."""
OPERATORS = (Derivative, Memory, Laplacian, Integral, Delayed, FromEnd)
"""Training samples an operator through its matrices on a mesh, so it knows every one that has them."""


def check_training(problem: Problem, training: Training, measured: bool) -> tuple[int, int]:
    """Raise StudyError at the first fault. Returns the numbers of residuals and of weights."""
    try:
        require_known(problem, OPERATORS, jumps=False, vectors=False)
        if problem.eigenvalues:
            raise StudyError("it does not find eigenvalues.")
        if any(condition.residual.is_opaque for condition in problem.conditions):
            raise StudyError("its conditions call a Python function, without which the saved weights would be useless.")
    except StudyError as error:
        raise StudyError(f"[basis] cannot be trained on this problem: {error} {other_method(problem)}") from None
    _check_points(problem, training)
    _check_loss(problem, training, measured)
    ansatz = Ansatz.choose(problem, training.basis, training.points.ranges, sharp=training.points.adapt)
    with blame(f'basis.name = "{training.basis.name}"'):
        training.basis.check(ansatz.intervals)
    counts = [point_count(ansatz, training.points, index) for index in range(len(problem.axes))]
    rows, weights = math.prod(counts) * len(problem.residuals), math.prod(ansatz.shape) * len(problem.unknowns)
    longest = max(math.prod(counts[axis] for axis in group) for group in ansatz.groups)
    table = longest * len(problem.terms) * min(weights, _WIDEST_TABLE)
    if rows > MAX_POINTS or weights > MAX_WEIGHTS or table > MAX_TABLE:
        raise StudyError(
            f"points.count and [basis] give {rows:,} residuals and {weights:,} weights, which is too many "
            f"(at most {MAX_POINTS:,} and {MAX_WEIGHTS:,}, and fewer when both are large). Lower one of them."
        )
    for key, trainer in training.trainer.by_key.items():
        with blame(f'{key}.name = "{trainer.name}"'):
            trainer.check(rows, weights)
    require_memory(ansatz, training, counts, rows, weights)
    return rows, weights


def _check_points(problem: Problem, training: Training) -> None:
    points, axes = training.points, {axis.name: axis for axis in problem.axes}
    counted = list(points.count) if isinstance(points.count, dict) else []
    for name in [*points.ranges, *counted]:
        if name not in axes:
            raise StudyError(f"points: {name} is not a coordinate. {suggest(name, axes)}")
    for name, (low, high) in points.ranges.items():
        if low < axes[name].start or high > axes[name].stop:
            raise StudyError(
                f"points.{name} = [{low:g}, {high:g}] must lie within [{axes[name].start:g}, {axes[name].stop:g}]."
            )
    if points.start is not None:
        name, start, stop = problem.axes[0]
        if len(axes) > 1:
            raise StudyError(f"points.start is for one variable. Give a range, as in points.{name} = [0, 1].")
        if not start <= points.start < points.ranges.get(name, (start, stop))[1]:
            raise StudyError(f"points.start = {points.start:g} must lie within [{start:g}, {stop:g}).")
    scheme = training.operators.fractional_laplacian
    if scheme != "quadrature" and any(isinstance(each, Laplacian) for term in problem.terms for each in term.operators):
        if problem.needs_grid:
            raise StudyError(f'operators.fractional_laplacian = "{scheme}" needs an interval or a line. Remove it.')
        axis = problem.axes[problem.domain.line]
        if points.distribution != "uniform" or not (axis.bounded or axis.name in points.ranges):
            raise StudyError(
                f'operators.fractional_laplacian = "{scheme}" needs an even grid. Set points.distribution = "uniform", '
                f"and on an infinite domain a range that covers the mass, such as points.{axis.name} = [-6, 6]."
            )


def _check_loss(problem: Problem, training: Training, measured: bool) -> None:
    loss = training.loss
    weight = problem.scope.formula("loss.weight", loss.weight)
    ranges = [Axis(name, *training.points.ranges.get(name, (start, stop))) for name, start, stop in problem.axes]
    values = survey(weight, ranges).values
    if (values < 0).any() or not (values > 0).any():
        raise StudyError(f"loss.weight = {quote(loss.weight)} must be positive on the domain.")
    for name, text in training.targets.items():
        if name not in problem.outputs:
            raise StudyError(f"data.{name} is not an option or an unknown. {suggest(name, ['file', *problem.outputs])}")
        problem.scope.formula(f"data.{name}", text)
    if not loss.physics and not (loss.data and (training.targets or measured)):
        raise StudyError("loss.physics = 0 leaves nothing to train on. Raise it, or add [data].")
