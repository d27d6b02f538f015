"""The range of a coordinate, as a study writes it."""

import math
from collections.abc import Mapping

from fracreg.errors import StudyError, quote
from fracreg.language.domain import Axis
from fracreg.language.scope import Parameter, Scope

_LARGEST_END = 1e100
_SHORTEST_RANGE = 1e-100
_SHORTEST_SHARE = 1e-9
"""Of the ends' size. A shorter range leaves its points fewer than seven digits."""


def read_axis(key: str, name: str, ends: object, parameters: Mapping[str, Parameter]) -> Axis:
    """A range written as [start, stop], whose ends may be infinite or formulas such as "2*pi"."""
    if not (isinstance(ends, list | tuple) and len(ends) == 2 and all(type(end) is not bool for end in ends)):
        raise StudyError(f"{key} = {quote(ends)} must be a range with both ends, such as [0, 5].")
    if not all(isinstance(end, str | int | float) for end in ends):
        raise StudyError(f"{key} = {quote(ends)} must hold numbers.")
    scope = Scope([], (), {word: value for word, value in parameters.items() if isinstance(value, float | int)})
    infinite = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
    start, stop = (infinite.get(str(end)) or scope.constant(key, end) for end in ends)
    axis = Axis(name, start, stop)
    if not start < stop or any(abs(end) > _LARGEST_END for end in axis.finite_ends):
        raise StudyError(f"{key} = {quote(ends)} must go from a lower end to a higher one, within 1e100 of 0.")
    if axis.bounded and stop - start <= max(_SHORTEST_RANGE, _SHORTEST_SHARE * min(abs(start), abs(stop))):
        raise StudyError(f"{key} = {quote(ends)} is too short for floating point. Shift or rescale {name}.")
    return axis
