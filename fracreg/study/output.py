"""The grid that all the runs of a study are saved on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote, suggest
from fracreg.language.domain import Axis
from fracreg.study.settings import Range


def output_grid(table: Mapping[str, Any], windows: Sequence[Axis], domains: Sequence[Axis]) -> dict[str, Array]:
    """The points of each coordinate. `windows` and `domains` span those of all the runs."""
    for name in table.keys() - {axis.name for axis in windows}:
        raise StudyError(f"output.{name} is not a coordinate. {suggest(name, [axis.name for axis in windows])}")
    grid = {}
    for window, (name, start, stop) in zip(windows, domains, strict=True):
        given = table.get(name, {})
        if isinstance(given, dict):
            even = validate(Range, given, f"output.{name}")
            ends = window.start if even.start is None else even.start, window.stop if even.stop is None else even.stop
            points = np.linspace(*ends, even.count or (201 if len(windows) == 1 else 101))
        elif isinstance(given, list) and given and all(type(each) in (int, float) for each in given):
            points = np.unique(np.array(given, dtype=float))
        else:
            raise StudyError(f"output.{name} = {quote(given)} must be a list of numbers, or {{ start, stop, count }}.")
        inside = (
            np.isfinite(points).all()
            and start - 1e-14 * abs(start) <= points[0]
            and points[-1] <= stop + 1e-14 * abs(stop)
        )
        if not (inside and (np.diff(points) > 0).all()):
            raise StudyError(f"output.{name} = {quote(given)} must increase, within the domain [{start:g}, {stop:g}].")
        grid[name] = points
    return grid
