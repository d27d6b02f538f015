"""Dates and clock times as a coordinate."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from fracreg.arrays import Array
from fracreg.errors import StudyError, quote
from fracreg.study.data.numbers import GAPS, Cells
from fracreg.study.settings import FileOptions

CLOCK = r"\d+:\d\d(:\d\d([.,]\d*)?)?"
_IN_FIGURES = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_WITH_A_NAME = r"\d{1,2}[- .]+[A-Za-z]{3,9}[- .,]+\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
DATE = rf"({_IN_FIGURES}|{_WITH_A_NAME})(,?[ T]\d+:\d\d[\d:.,+ APMZ-]*(UTC)?)?"
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_EPOCH = pd.Timestamp(0, tz="UTC")


def is_moment(cell: str) -> bool:
    """Whether a cell is a date or a clock time."""
    return bool(re.fullmatch(f"{CLOCK}|{DATE}", cell.strip()))


def microseconds(moments: Any) -> Array:
    """Since 1970, or for durations since 0. As floats these are exact for 285 years."""
    moments = pd.Series(moments)
    durations = moments if moments.dtype.kind == "m" else pd.to_datetime(moments, utc=True) - _EPOCH
    return np.asarray(durations / pd.Timedelta(microseconds=1), dtype=float)


def counted(moments: Array, options: FileOptions, is_clock: bool) -> tuple[Array, str]:
    """From microseconds to the coordinate, and how it counts, in words."""
    unit = options.unit or ("seconds" if is_clock else "days")
    origin = np.nanmin(moments)
    if options.origin is not None:
        try:
            (origin,) = microseconds([pd.Timedelta(options.origin) if is_clock else pd.Timestamp(options.origin)])
        except ValueError:
            raise StudyError(
                f"origin = {quote(options.origin)} must be written as 2020-03-01, or as 09:30:00."
            ) from None
    return (moments - origin) / (1e6 * _SECONDS[unit]), f"{unit} from {options.origin or 'the first'}"


class Moments:
    """Reads a column part by part, in every order of day and month that its cells allow."""

    def __init__(self, first: str, header: str, options: FileOptions) -> None:
        self.header, self.options = header, options
        self.is_clock = bool(re.fullmatch(CLOCK, first))
        if self.is_clock and first.count(":") == 1:
            raise StudyError(f"{quote(first)} under {header} could be hours or minutes. Write times as 09:30:00.")
        is_numeric = re.match(r"\d{1,2}[-/.]\d", first)
        orders = [False, True] if options.day_first is None else [options.day_first]
        self.readings: dict[bool | None, list[Array]] = {order: [] for order in (orders if is_numeric else [None])}

    def _parsed(self, cells: Cells, day_first: bool | None) -> Array:
        if self.is_clock:
            clocks = cells.where(cells.str.fullmatch(CLOCK)).str.replace(",", ".")
            return microseconds(pd.to_timedelta(clocks, errors="coerce"))
        cells = cells.where(cells.str.fullmatch(DATE))
        if day_first is not None:  # With the year in front, the order is never guessed.
            pattern, iso = r"^(\d+)[-/.](\d+)[-/.](\d+)", r"\3-\2-\1" if day_first else r"\3-\1-\2"
            cells = cells.str.replace(pattern, iso, regex=True).str.replace(r"^(?=\d\d-)", "20", regex=True)
            cells = cells.where(~cells.str.match(r"\d+-(1[3-9]|[2-9]\d)-", na=False))
        with warnings.catch_warnings(action="ignore"):
            return microseconds(pd.to_datetime(cells, format="mixed", errors="coerce", utc=True))

    def add(self, cells: Cells) -> None:
        """The next cells."""
        cells = cells.str.strip()
        for order in list(self.readings):
            self.readings[order].append(parsed := self._parsed(cells, order))
            if (wrong := ~cells.str.lower().isin(GAPS) & np.isnan(parsed)).any():
                del self.readings[order]
                if not self.readings:
                    line = cells.index[wrong][0]
                    raise StudyError(
                        f"line {line} has {quote(cells[line])} under {self.header}, which is no such date."
                    )

    def result(self) -> tuple[Array, str]:
        """The coordinate, and how it counts."""
        first, *others = (np.concatenate(parts) for parts in self.readings.values())
        if others and not np.array_equal(first, others[0], equal_nan=True):
            raise StudyError(
                f"under {self.header}, day and month could be swapped. Set day_first to true or false, or write dates "
                "as 2020-03-01."
            )
        present = first[~np.isnan(first)]
        if self.is_clock and (np.diff(present) < -1e6 * _SECONDS["days"] / 2).any():
            raise StudyError(f"the times under {self.header} seem to pass midnight. Write the dates too.")
        return counted(first, self.options, self.is_clock)
