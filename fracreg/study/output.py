"""The grid that all the runs of a study are saved on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote, suggest
from fracreg.language.domain import Axis
from fracreg.model.solution import inside
from fracreg.study.settings import Range

_CURVE_POINTS, _FIELD_POINTS = 201, 101


def output_grid(table: Mapping[str, Any], windows: Sequence[Axis], domains: Sequence[Axis]) -> dict[str, Array]:
    """The points of each coordinate. `windows` and `domains` span those of all the runs."""
    names = [axis.name for axis in windows]
    if strange := sorted(table.keys() - set(names)):
        raise StudyError(f"output.{strange[0]} is not a coordinate. {suggest(strange[0], names)}")
    grid = {}
    for window, domain in zip(windows, domains, strict=True):
        name, start, stop = domain
        given = table.get(name, {})
        if isinstance(given, dict):
            key, count = f"output.{name}", _CURVE_POINTS if len(windows) == 1 else _FIELD_POINTS
            points = validate(Range, given, key).points(key, window.start, window.stop, count)
        elif isinstance(given, list) and given and all(type(each) in (int, float) for each in given):
            points = np.unique(np.array(given, dtype=float))
        else:
            raise StudyError(f"output.{name} = {quote(given)} must be a list of numbers, or {{ start, stop, count }}.")
        if not (inside(domain, points).all() and (np.diff(points) > 0).all()):
            raise StudyError(f"output.{name} = {quote(given)} must increase, within the domain [{start:g}, {stop:g}].")
        grid[name] = points
    return grid
