"""Trees as straight-line programs, for NumPy or torch."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, POWERS, SUBTRACT
from fracreg.language.precision import can_repair, repair
from fracreg.language.tree import Expr, Term, walk

_Step = tuple[int, Callable[..., Any], list[int]]
"""The slot that gets the result, the function, and the slots of its arguments."""
Anchors = Mapping[str, tuple[float, Array]]
_CANCELLED = 1e-2
"""A sum this much smaller than its first part has lost digits, which a division may bring to light."""
_WHOLLY_CANCELLED = 1e-4
"""One that is this much smaller at all the points, as 1 - exp(-t/1e9) may be, has lost too many for any use."""


def _run(steps: list[_Step], slots: list[Any]) -> None:
    for target, function, sources in steps:
        if len(sources) == 2:
            slots[target] = function(slots[sources[0]], slots[sources[1]])
        else:
            slots[target] = function(*[slots[source] for source in sources])


def _divides(node: Expr) -> bool:
    """Whether a node divides by something that varies."""
    if node.content is DIVIDE:
        return not node.args[1].is_number
    return node.function in POWERS and not node.args[1].value >= 0


class _Formula:
    """A part of a program that holds only coordinates, and so can be evaluated again with more digits."""

    def __init__(self, root: Expr, slot: Mapping[Expr, int]) -> None:
        calls = [node for node in walk(root) if node.args and not node.is_number]
        self.root, self.slot = root, slot[root]
        self.parts = [slot[node] for node in calls]
        self.sums = [(slot[node], slot[node.args[0]]) for node in calls if node.content in (ADD, SUBTRACT)]
        self.divides = any(map(_divides, calls))
        multiplies = any(node.content is MULTIPLY and not node.args[0].is_number for node in calls)
        nests = sum(node.content not in (ADD, SUBTRACT, MULTIPLY) for node in calls) > 1
        self.cancels = bool(self.sums) and any(node.content not in (ADD, SUBTRACT, MULTIPLY) for node in calls)
        self.fragile = self.divides or multiplies or nests or self.cancels
        """Whether it can be 0/0, infinity times 0, a function of an overflow, or mostly rounding."""

    def suspects(self, slots: list[Any], overflowed: bool, relative: bool) -> Any:
        """The points at which floats may have spoilt it."""
        found = np.isnan(slots[self.slot])
        if overflowed:
            for part in self.parts:
                found = found | np.isinf(slots[part])
        if self.divides or relative:
            for total, first in self.sums:
                found = found | (np.abs(slots[total]) < _CANCELLED * np.abs(slots[first]))
        elif self.cancels:
            for total, first in self.sums:
                if found.size and np.abs(slots[total]).max() < _WHOLLY_CANCELLED * np.abs(slots[first]).max():
                    return np.True_
        return found


class Program:
    """Several expressions, evaluated in two stages so that iterations repeat only what holds unknowns.

    `bind` evaluates what depends on the coordinates alone, in NumPy. Calling the program with those values and one
    array for each of `terms` gives the outputs. An output that is constant comes back as a scalar. Without
    `repairs`, values that floats have spoilt are not sought, which suits formulas that are known to be sound.
    """

    def __init__(
        self, outputs: Sequence[Expr], terms: Sequence[Term] = (), torch: bool = False, repairs: bool = True
    ) -> None:
        nodes = walk(*(term.expr for term in terms), *outputs)
        slot = {node: index for index, node in enumerate(nodes)}
        self._outputs = [slot[output] for output in outputs]
        self._term_count = len(terms)
        # NumPy takes an array with no axes in two thirds of the time that it needs to convert a scalar.
        self._constants = [np.array(node.value) if node.is_number else None for node in nodes]
        for node in nodes:
            if node.kind == "array":
                self._constants[slot[node]] = node.content.array[:, None]
        self._symbols = [(slot[node], node.content) for node in nodes if node.kind == "symbol"]
        self._known = [(slot[node], node.content) for node in nodes if node.kind == "known"]

        # The steps that mpmath could repeat come first, so that their results are mended before others read them.
        self._repairable: list[_Step] = []
        self._fixed: list[_Step] = []
        self._varying: list[_Step] = []
        repairable: set[Expr] = set()
        read = set(outputs)
        for node in nodes:
            if can_repair(node) and repairable.issuperset(node.args):
                repairable.add(node)
                steps = self._repairable
            else:
                read.update(node.args)
                steps = self._varying if node.has_terms else self._fixed
            if node.args and not node.is_number:
                function = node.content.on_tensors if torch and node.has_terms else node.content.values
                steps.append((slot[node], function, [slot[arg] for arg in node.args]))
        self._formulas = [
            _Formula(node, slot) for node in nodes if node in repairable and node in read and node.args and node.names
        ]
        self._fragile = [formula for formula in self._formulas if formula.fragile and repairs]
        self._kept = {source for _, _, sources in self._varying for source in sources} | set(self._outputs)

    def bind(
        self,
        coordinates: Mapping[str, Any],
        convert: Callable[[Any], Any] | None = None,
        anchors: Anchors | None = None,
    ) -> list[Any]:
        """The first stage. `convert` is applied to each value that the second stage reads.

        Next to a singular point, `anchors` gives a coordinate as that point and the distances from it. Formulas that
        cancel there are then right relative to their own size.
        """
        slots: list[Any] = list(self._constants)
        for index, name in self._symbols:
            slots[index] = coordinates[name]
        if formulas := self._formulas if anchors else self._fragile:
            self._run_with_care(formulas, slots, coordinates, anchors or {})
        else:
            _run(self._repairable, slots)
        for index, known in self._known:
            slots[index] = known.values(coordinates)
        _run(self._fixed, slots)
        if convert is None:
            return slots
        return [convert(value) if value is not None and i in self._kept else None for i, value in enumerate(slots)]

    def _run_with_care(
        self, formulas: list[_Formula], slots: list[Any], coordinates: Mapping[str, Any], anchors: Anchors
    ) -> None:
        overflows: list[str] = []
        with np.errstate(all="ignore", over="call", call=lambda kind, _: overflows.append(kind)):
            _run(self._repairable, slots)
            for formula in formulas:
                suspect = formula.suspects(slots, bool(overflows), bool(anchors))
                if suspect.any():
                    slots[formula.slot] = repair(formula.root, slots[formula.slot], suspect, coordinates, anchors)

    def __call__(self, bound: list[Any], terms: Sequence[Any] | Array = ()) -> list[Any]:
        """The second stage."""
        slots = [*terms, *bound[self._term_count :]]
        _run(self._varying, slots)
        return [slots[index] for index in self._outputs]


@lru_cache(maxsize=512)
def program_of(expression: Expr, terms: tuple[Term, ...] = ()) -> Program:
    """The program for one expression, made once."""
    return Program([expression], terms)


def evaluate(expression: Expr, coordinates: Mapping[str, Any]) -> Array:
    """The values of a formula with no unknowns, broadcast over the coordinates. A vector's components come first."""
    if expression.kind == "vector":
        return np.array([evaluate(each, coordinates) for each in expression.args])
    program = program_of(expression)
    arrays = {name: np.asarray(values, dtype=float) for name, values in coordinates.items()}
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    if expression.has_terms:  # Whole vectors need the points along one axis.
        arrays = {name: np.broadcast_to(array, shape).ravel() for name, array in arrays.items()}
    with np.errstate(all="ignore"):
        values = np.asarray(program(program.bind(arrays))[0], dtype=float)
    if expression.has_terms:
        size = (expression.size,) if expression.size else ()
        return np.broadcast_to(values, (*size, math.prod(shape))).reshape((*size, *shape)).copy()
    return values if values.shape == shape else np.broadcast_to(values, shape).copy()
