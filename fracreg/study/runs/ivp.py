"""`fracreg.solve_ivp`: SciPy's call, as a study of one run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fracreg.errors import StudyError, blame, quote
from fracreg.language.inputs import PythonFunction, real_array
from fracreg.language.operators import MAX_ORDER
from fracreg.model.solution import Solution
from fracreg.numerics.orders import ceiling
from fracreg.study.runs.single import solve


def _right_side(fun: Callable[..., Any], args: Sequence[Any], jac: Any, vectorized: bool) -> PythonFunction:
    def function(t: float, y: Any) -> Any:
        return np.ravel(fun(t, y[:, None], *args)) if vectorized else fun(t, y, *args)

    def jacobian(t: float, y: Any) -> Any:
        return jac(t, y, *args) if callable(jac) else jac

    return PythonFunction(function if args or vectorized else fun, "fun", None if jac is None else jacobian)


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Sequence[float],
    y0: ArrayLike,
    order: ArrayLike = 1,
    *,
    args: Sequence[Any] | None = None,
    jac: Any = None,
    vectorized: bool = False,
    tolerance: float = 1e-8,
) -> Solution:
    """Solve D^order y = fun(t, y), with Caputo's derivative, from y(t_span[0]) = y0.

    `order` is a number, or one for each component. Above order 1, `y0` has a row for y and for each derivative below
    the order. `args`, `jac` and `vectorized` are as in SciPy. `tolerance` takes the place of `rtol` and `atol`.

    The result is a function of any times, so there is no `t_eval`: `solution["y"](t)` has a row for each component.
    It raises RunError if the tolerance cannot be met.
    """
    with blame("order"):
        orders = real_array(order)
        if orders.ndim > 1 or not orders.size or not ((orders > 0) & (orders <= MAX_ORDER)).all():
            raise StudyError(f"it must be a number in (0, {MAX_ORDER}], or one for each component, not {quote(order)}.")
    levels = ceiling(float(orders.max()))
    with blame("y0"):
        starts = real_array(y0)
        if starts.ndim < 2:  # One row, or for a single equation one value in each.
            starts = starts.reshape(-1, 1) if starts.size == levels else starts.reshape(1, -1)
        if starts.ndim != 2 or len(starts) != levels or not np.isfinite(starts).all():
            raise StudyError(f"order {orders.max():g} needs {levels} rows of finite values: y, then its derivatives.")
    size = starts.shape[1]
    if orders.ndim and len(orders) != size:
        raise StudyError(f"order has {len(orders)} components, and y0 has {size}.")
    with blame("t_span"):
        span = real_array(t_span)
        if span.shape != (2,) or not span[0] < span[1] < np.inf:
            raise StudyError(f"it must go from a start to a later, finite end, not {quote(t_span)}.")

    parameters = {"fun": _right_side(fun, args or (), jac, vectorized), "order": orders[()], "start": span[0]}
    equation = {
        "name": "custom",
        "domain": {"t": span.tolist()},
        "unknowns": [f"y[{size}]"],
        "equations": ["caputo(y, order) = fun(t, y)"],
        "conditions": [f"diff(y, {level})(start) = y{level}" for level in range(levels)],
        "parameters": parameters | {f"y{level}": row for level, row in enumerate(starts)},
    }
    return solve({"equation": equation, "tolerance": tolerance})
