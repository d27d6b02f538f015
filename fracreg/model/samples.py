"""`fracreg.evaluate`: operators on samples or on a function, with no equation to solve."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fracreg.arrays import Array
from fracreg.errors import StudyError, blame
from fracreg.language.domain import Axis
from fracreg.language.inputs import real_array
from fracreg.language.sampling import pieces_of
from fracreg.language.scope import Scope
from fracreg.language.tree import terms_of
from fracreg.model.piecewise import PiecewiseSolution
from fracreg.model.problem import Problem
from fracreg.model.quantities import Quantity
from fracreg.numerics.approximation import NODES, approximate, series_on

_LEAST_DEGREE = 3
_NOISE = 1e-15
"""A coefficient below this share of its cell's size is rounding, which a derivative would magnify."""


def _spline(points: Array, values: Array, level: int) -> Callable[[Array], Array]:
    """Of an odd degree, two above the highest derivative that is needed."""
    from scipy.interpolate import make_interp_spline

    if values.shape != points.shape or not np.isfinite(values).all():
        raise StudyError(f"it must hold a finite sample for each of the {len(points):,} points.")
    return make_interp_spline(points, values, _degree(len(points), level))  # type: ignore[no-any-return]


def _degree(count: int, level: int) -> int:
    return min(max(_LEAST_DEGREE, level + 2 | 1), count - 1)


def _pointwise(function: Callable[[Any], Any]) -> Callable[[Array], Array]:
    return function if isinstance(function, np.ufunc) else np.vectorize(function, otypes=[float])


def _mesh_for(functions: list[Callable[[Array], Array]], axis: Axis, edges: Array, level: int) -> Array:
    """Edges between which all the functions are polynomials, to rounding.

    They close in on the start, unless the slope there is needed, which rounding would hide on so short a cell.
    """
    for function in functions:
        pieces = pieces_of(function, axis)
        edges = np.unique(np.concatenate([edges, *pieces]))
        edges, _ = approximate(function, edges, edges[:1] if level < 2 else np.empty(0))
    return edges


def evaluate(formula: str, /, **given: ArrayLike | Callable[[Any], Any] | str) -> Array:
    """A formula of the language at some points, as in `evaluate("caputo(f, 0.5)", t=t, f=f)`.

    The points are `t`, or else `x`, and must increase. Operators run from the first. Each other name is a number, a
    formula, an array of samples at the points, or a function of one number. Samples are joined by a spline.
    """
    name = next((each for each in ("t", "x") if np.ndim(given.get(each, 0)) == 1), None)  # type: ignore[arg-type]
    if name is None:
        raise StudyError("evaluate needs its points as an array, t or x.")
    with blame(name):
        points = real_array(given.pop(name))
        if len(points) < 2 or not (np.diff(points) > 0).all() or not np.isfinite(points).all():
            raise StudyError("there must be at least two points, finite and increasing.")
    axis = Axis(name, points[0], points[-1])
    functions = {key: _pointwise(each) for key, each in given.items() if callable(each)}
    samples = {key: each for key, each in given.items() if not callable(each) and np.ndim(each)}
    unknowns = [*functions, *samples] or ["_nothing"]
    parameters: Any = {
        key: each if isinstance(each, str) else float(real_array(each))
        for key, each in given.items()
        if key not in unknowns
    }
    scope = Scope([axis], unknowns, parameters)
    problem = Problem(scope, [scope.term(each).expr for each in unknowns], [])
    quantity = Quantity(scope, "formula", formula)

    meanings = [helper.meaning for helper in quantity.scope.helpers.values()]
    level = max(
        (term.operators[0].highest_level([axis]) for term in terms_of([quantity.formula, *meanings])), default=0
    )
    edges = _mesh_for(list(functions.values()), axis, points if samples else points[[0, -1]], level)
    count = NODES if functions else _degree(len(points), level) + 1
    for key, each in samples.items():
        with blame(key):
            functions[key] = _spline(points, real_array(each), level)
    coefficients = {
        key: _without_noise(series_on(each, edges[:-1], edges[1:], count)[..., 0]) for key, each in functions.items()
    }
    coefficients = coefficients or {unknowns[0]: np.zeros((len(edges) - 1, count))}
    return quantity.on_grid(PiecewiseSolution(problem, [edges], coefficients), [points])


def _without_noise(series: Array) -> Array:
    magnitudes = np.abs(series)
    return np.where(magnitudes > _NOISE * magnitudes.sum(axis=1, keepdims=True), series, 0)
