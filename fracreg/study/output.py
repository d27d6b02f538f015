"""The grid that all the runs of a study are saved on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote, suggest
from fracreg.language.domain import Axis
from fracreg.model.problem import Problem
from fracreg.model.solution import inside
from fracreg.study.settings import Range

_CURVE_POINTS = 201
_SPACE_POINTS, _TIME_POINTS = {1: 101, 2: 101, 3: 33}, {1: 101, 2: 11, 3: 6}
"""By the number of dimensions. A field then takes one or two megabytes."""
_VAST_POINTS = (41, 41, 6)
"""On the plane that is saved of many dimensions, and in time. Each point there costs as much as its dimension."""


def _default_count(problem: Problem, axis: int) -> int:
    if len(problem.axes) == 1:
        return _CURVE_POINTS
    if problem.is_vast:
        return _VAST_POINTS[axis]
    return (_TIME_POINTS if axis == problem.time else _SPACE_POINTS)[problem.dimensions]


def by_axis(table: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    """An `[output]` in which what is said of a position holds for each of its components."""
    if (position := problem.scope.position) not in table:
        return dict(table)
    shared = {axis.name: table[position] for axis in problem.domain.space.axes if axis in problem.saved_axes}
    return shared | {name: each for name, each in table.items() if name != position}


def output_grid(
    table: Mapping[str, Any], problem: Problem, windows: Sequence[Axis], domains: Sequence[Axis]
) -> dict[str, Array]:
    """The points of each coordinate. `windows` and `domains` span those of all the runs."""
    names = [axis.name for axis in windows]
    if strange := sorted(table.keys() - set(names)):
        raise StudyError(f"output.{strange[0]} is not a coordinate. {suggest(strange[0], names)}")
    grid = {}
    for axis, (window, domain) in enumerate(zip(windows, domains, strict=True)):
        name, start, stop = domain
        given = table.get(name, {})
        if isinstance(given, dict):
            key, count = f"output.{name}", _default_count(problem, axis)
            points = validate(Range, given, key).points(key, window.start, window.stop, count)
        elif isinstance(given, list) and given and all(type(each) in (int, float) for each in given):
            points = np.unique(np.array(given, dtype=float))
        else:
            raise StudyError(f"output.{name} = {quote(given)} must be a list of numbers, or {{ start, stop, count }}.")
        if not (inside(domain, points).all() and (np.diff(points) > 0).all()):
            raise StudyError(f"output.{name} = {quote(given)} must increase, within the domain [{start:g}, {stop:g}].")
        grid[name] = points
    return grid
