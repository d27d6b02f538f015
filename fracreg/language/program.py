"""Trees as straight-line programs, for NumPy or torch."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import RunError
from fracreg.language.functions import FUNCTIONS, torch_function
from fracreg.language.tree import Expr, Known, Term, walk
from fracreg.numerics.formulas import fractional_rule

_Step = tuple[int, Callable[..., Any], list[int]]


def _run(steps: list[_Step], slots: list[Any]) -> None:
    for target, function, sources in steps:
        if len(sources) == 2:
            slots[target] = function(slots[sources[0]], slots[sources[1]])
        else:
            slots[target] = function(*[slots[source] for source in sources])


class Program:
    """Several expressions, evaluated in two stages so that iterations repeat only what holds unknowns.

    `bind` evaluates what depends on the coordinates alone, in NumPy. Calling the program with those values and one
    array for each of `terms` gives the outputs. An output that is constant comes back as a scalar.
    """

    def __init__(self, outputs: Sequence[Expr], terms: Sequence[Term] = (), torch: bool = False) -> None:
        nodes = walk(*(term.expr for term in terms), *outputs)
        slot = {node: index for index, node in enumerate(nodes)}
        self._outputs = [slot[output] for output in outputs]
        self._term_count = len(terms)
        self._blank = [np.float64(node.value) if node.is_number else None for node in nodes]
        self._inputs = [(slot[node], node) for node in nodes if node.op in ("symbol", "known")]
        self._fixed: list[_Step] = []
        self._varying: list[_Step] = []
        for node in nodes:
            if node.args:
                function = torch_function(node.op) if torch and node.has_terms else FUNCTIONS[node.op].numpy
                steps = self._varying if node.has_terms else self._fixed
                steps.append((slot[node], function, [slot[arg] for arg in node.args]))
        self._kept = {source for _, _, sources in self._varying for source in sources} | set(self._outputs)

    def bind(self, coordinates: Mapping[str, Any], convert: Callable[[Any], Any] | None = None) -> list[Any]:
        """The first stage. `convert` is applied to each value that the second stage reads."""
        slots: list[Any] = list(self._blank)
        for index, node in self._inputs:
            slots[index] = coordinates[node.value] if node.op == "symbol" else _known(node.value, coordinates)
        _run(self._fixed, slots)
        if convert is None:
            return slots
        return [convert(value) if value is not None and i in self._kept else None for i, value in enumerate(slots)]

    def __call__(self, bound: list[Any], terms: Sequence[Any] = ()) -> list[Any]:
        """The second stage."""
        slots = [*terms, *bound[self._term_count :]]
        _run(self._varying, slots)
        return [slots[index] for index in self._outputs]


@lru_cache(maxsize=512)
def _program(expression: Expr) -> Program:
    return Program([expression])


def evaluate(expression: Expr, coordinates: Mapping[str, Any]) -> Array:
    """The values of a formula with no unknowns, broadcast over all the coordinates."""
    program = _program(expression)
    arrays = {name: np.asarray(values, dtype=float) for name, values in coordinates.items()}
    with np.errstate(all="ignore"):
        values = np.asarray(program(program.bind(arrays))[0], dtype=float)
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    return values if values.shape == shape else np.broadcast_to(values, shape).copy()


def _known(known: Known, coordinates: Mapping[str, Any], panels: int = 0) -> Array:
    points = dict(zip(known.names, np.broadcast_arrays(*(coordinates[name] for name in known.names)), strict=True))
    order, panels = evaluate(known.order, points).ravel(), panels or _panels(known)
    level = np.clip(np.ceil(order - 1e-13), 0, len(known.derivatives) - 1)
    result = np.zeros(order.shape)
    for k in np.unique(level):
        every = np.flatnonzero(level == k)
        for chosen in np.array_split(every, len(every) * panels // 100_000 + 1):
            here = {name: values.ravel()[chosen, None] for name, values in points.items()}
            reach = here[known.coordinate] - known.start
            mu = np.maximum(k - (known.order.value if known.order.is_number else order[chosen, None]), 0)
            nodes, weights = fractional_rule(np.reshape(mu, (-1, 1)), panels)
            samples = evaluate(known.derivatives[int(k)], here | {known.coordinate: known.start + reach * nodes})
            # A node that rounds onto a singular start has a negligible weight.
            samples[np.isinf(samples) & (nodes < 1e-12)] = 0
            result[chosen] = (reach**mu * weights * samples).sum(axis=1)
    return result.reshape(points[known.coordinate].shape)


@lru_cache(maxsize=256)
def _panels(known: Known) -> int:
    """The fewest panels that agree with very many."""
    where = dict.fromkeys(known.names, np.array([0.37, 0.81]))
    where[known.coordinate] = known.start + (known.stop - known.start) * np.array([0.713, 1.0])
    truth = np.nan_to_num(_known(known, where, 1536))
    for panels in (6, 24, 96, 384):
        if np.abs(np.nan_to_num(_known(known, where, panels)) - truth).max() <= 1e-11 * np.abs(truth).max() + 1e-300:
            return panels
    raise RunError(
        f"a fractional operator acts on a formula that varies too fast along {known.coordinate} to integrate. "
        "Add an unknown that equals the formula, and apply the operator to that."
    )
