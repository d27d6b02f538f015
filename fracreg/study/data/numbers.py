"""Cells of text as numbers, with either decimal mark."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fracreg.arrays import Array
from fracreg.errors import StudyError, quote

Cells = pd.Series
"""Text, indexed by line."""
GAPS = ("", "na", "n/a", "nan", "#n/a", "null", "none", "-", "–", "—")
NUMBER = r"[-+−]?[\d.,]*\d[.,]?([eE][-+−]?\d+)?"
_OTHER = {".": ",", ",": "."}


def tidied(cells: Cells) -> Cells:
    """Without padding, and with plain signs and spaces."""
    return cells.str.strip().replace({"−": "-", "[\xa0\u202f]": " "}, regex=True)


def _grouped(mark: str, more: str = "") -> str:
    """The pattern of a number with this decimal mark, whose thousands are set apart by the other or by `more`."""
    return rf"[-+]?[1-9]\d{{0,2}}([{_OTHER[mark]}{more}]\d{{3}})+([{mark}]\d*)?"


def _examples(columns: Iterable[Cells]) -> dict[str, tuple[int, str]]:
    """A line and a cell for each kind of number that says something of the decimal mark."""
    found: dict[str, tuple[int, str]] = {}
    for cells in map(tidied, columns):
        cells = cells[cells.str.fullmatch(r"[-+\d.,' eE]*\d[.,]?")]
        has = {mark: cells.str.contains(mark, regex=False) for mark in _OTHER}
        kinds = {"whole": ~has["."] & ~has[","] & (cells.str.len() == 3)}
        for mark, other in _OTHER.items():
            could_group = cells.str.fullmatch(_grouped(other))
            kinds[f"both {mark}"] = has[mark] & has[other] & cells.str.fullmatch(_grouped(mark))
            kinds[f"sure {mark}"] = has[mark] & ~has[other] & ~could_group
            kinds[f"either {mark}"] = has[mark] & ~has[other] & could_group
        for kind, chosen in kinds.items():
            if chosen.any():
                found.setdefault(kind, (cells.index[chosen][0], cells[chosen].iloc[0]))
    return found


def decimal_mark(columns: Iterable[Cells], separator: str) -> str:
    """The mark that the numbers agree on. 1,234 alone could be either."""
    found = _examples(columns)
    shown = {mark for mark in _OTHER if found.keys() & {f"sure {mark}", f"both {mark}"}}
    if len(shown) == 1:
        (mark,) = shown
        groups = f"both {mark}" in found or (mark == "." and separator == ",")
        if groups or f"either {_OTHER[mark]}" not in found:
            return mark
    # Where semicolons set cells apart, 2.186 beside 900 is as likely a whole number.
    elif not (shown or "either ," in found or (separator == ";" and found.keys() >= {"either .", "whole"})):
        return "."
    examples = sorted(each for kind, each in found.items() if kind != "whole")[:2]
    raise StudyError(
        " and ".join(f"line {line} has {quote(cell)}" for line, cell in examples)
        + ', so the decimal mark is in doubt. Use one mark throughout, or set data.decimal to "." or ",".'
    )


def numbers(cells: Cells, header: str, mark: str) -> Array:
    """With NaN for a gap."""
    if mark == "." and "_" not in "".join(texts := cells.tolist()):
        try:
            return np.array(texts, dtype=float)
        except ValueError:  # There are gaps, groups of thousands or faults, which the slow way below sorts out.
            pass
    cells = tidied(cells)
    grouped = cells.str.fullmatch(_grouped(mark, " '"))
    text = cells.mask(grouped, cells[grouped].str.replace(rf"[{_OTHER[mark]} ']", "", regex=True))
    valid = text.str.fullmatch(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?")
    if (wrong := ~valid & ~cells.str.lower().isin(GAPS)).any():
        line = cells.index[wrong][0]
        raise StudyError(
            f"line {line} has {quote(cells[line])} under {header}, which is not a number. "
            "Correct it, or leave it empty."
        )
    return np.array(text.where(valid, "nan").str.replace(",", ".", regex=False).tolist(), dtype=float)
