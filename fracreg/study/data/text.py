"""Columns from delimited text. It is read in parts, so that memory goes to the numbers and not to the cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fracreg.arrays import Array
from fracreg.errors import StudyError, blame, quote
from fracreg.study.data.dates import Moments, is_moment
from fracreg.study.data.headers import Columns, Wanted
from fracreg.study.data.numbers import GAPS, NUMBER, decimal_mark, numbers

_HEADER_LINES, _UNIT_LINES = 200, 2
_LONGEST_LINE, _MOST_CELLS = 1_000_000, 20_000_000
_PART = 500_000
"""Characters, or 1% of the text if that is less. As cells of pandas they take some forty times the memory."""
_LEAST_PART = 20_000
_SPACES = r"\s+"
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)
"""The comma comes late, since it may be a decimal mark."""
_LINE_END = re.compile(r"\r\n?|\n")


class Layout(NamedTuple):
    """Of a file."""

    first: int
    """The number of lines before the rows."""
    separator: str
    headers: list[str]
    units: Sequence[str] = ()


def _cells(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        return re.split(r"\s+(?![\s(\[/])(?<!/\s)", line.lstrip("#% ").strip()) if line.strip() else []
    return next(
        csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=separator != "\t"), []
    )


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.strip())) or is_moment(cell)


def _head(text: str) -> list[str]:
    return _LINE_END.split(text[: _HEADER_LINES * _LEAST_PART], _HEADER_LINES)[:_HEADER_LINES]


def _without_header(lines: Sequence[str], wanted: Wanted) -> Layout:
    """The rows begin at the first line that has a value in the first coordinate's column."""
    chosen = {name: int(each) for name, each in wanted.options.columns.items()}
    coordinate = next(chosen[name] for name in wanted.coordinates if name in chosen)
    for index, line in enumerate(lines):
        if line.lstrip().startswith("#"):
            continue
        for separator in _SEPARATORS:
            cells = _cells(line, separator)
            if len(cells) > max(chosen.values()) and _is_value(cells[coordinate]):
                return Layout(index, separator, [f"column {number}" for number in range(len(cells))])
    raise StudyError(f"none of its first {_HEADER_LINES} lines has values in the columns {sorted(chosen.values())}.")


def layout_of(text: str, wanted: Wanted) -> Layout:
    """The header is the last line to name the columns before the numbers begin. A title may mention them too."""
    lines, found = _head(text), None
    if wanted.by_position:
        return _without_header(lines, wanted)
    for index, line in enumerate(lines):
        if found and any(map(_is_value, _cells(line, found.separator))):
            break
        for separator in _SEPARATORS:
            headers = _cells(line, separator)
            with blame(f"line {index + 1}"):
                if len(headers) > 1 and wanted.is_enough(wanted.match(headers)):
                    found = Layout(index + 1, separator, headers)
                    break
        else:
            if found and found.separator == _SPACES and line.strip()[:1].isalpha() and not _units(line, found, wanted):
                found = None
    if not found:
        raise wanted.lacking(f"its first line is {quote(next((line for line in lines if line.strip()), ''))}")
    while not found.headers[-1].strip():
        found.headers.pop()
    filled = [index for index in range(found.first, len(lines)) if lines[index].strip(" \t,;")]
    for index in filled[:_UNIT_LINES]:
        if not (units := _units(lines[index], found, wanted)):
            break
        found = found._replace(first=index + 1, units=units)
    return found


def _units(line: str, layout: Layout, wanted: Wanted) -> list[str]:
    """The cells of a row of units, such as `s, 1/Pa, -`, and none for any other line."""
    cells = line.split() if layout.separator == _SPACES else _cells(line, layout.separator)
    if len(cells) < len(layout.headers) or (layout.separator == _SPACES and len(cells) > len(layout.headers)):
        return []
    own = [cells[column].strip() for column in wanted.match(layout.headers).values()]
    has_words = any(re.search(r"[^\W\d]", cell) and cell.lower() not in GAPS for cell in own)
    return (
        cells
        if has_words and not any(re.match(r"[-+−<>.,]?\d", cell) and not re.match("1$|1/", cell) for cell in own)
        else []
    )


def _parts(text: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """The lines after some, a few at a time, each time with the number of the first."""
    start, first = 0, 1
    size = min(_PART, max(len(text) // 100, _LEAST_PART))
    while start < len(text):
        end = _LINE_END.search(text, start + size)
        stop = end.start() if end else len(text)
        if stop - start > size + _LONGEST_LINE:
            raise StudyError(f"a line after line {first} has over {_LONGEST_LINE:,} characters.")
        lines = _LINE_END.split(text[start:stop])
        if kept := lines[max(skipped + 1 - first, 0) :]:
            yield max(first, skipped + 1), kept
        start, first = end.end() if end else len(text), first + len(lines)


def _checked(line: str, number: int, layout: Layout) -> str:
    """A row, or nothing for a comment, once it is sure that every cell will land in its own column."""
    separator, width = layout.separator, len(layout.headers)
    if "#" in line and line.lstrip().startswith("#") and (separator == _SPACES or line.count(separator) < width - 1):
        return ""
    if line.count('"') % 2 and re.search(
        rf'(^|{separator if separator == _SPACES else re.escape(separator)}) *"', line
    ):
        raise StudyError(f"line {number} opens a quote that it does not close. Remove the quote or the line break.")
    if separator == _SPACES and 0 < len(line.split()) < width:
        raise StudyError(f"line {number} has fewer cells than the header. Write NaN in each gap.")
    return line


def _tables(text: str, layout: Layout) -> Iterator[pd.DataFrame]:
    """The cells, part by part, indexed by line."""
    separator, count = layout.separator, len(layout.headers)
    for first, lines in _parts(text, layout.first):
        rows = [_checked(line, number, layout) for number, line in enumerate(lines, first)]
        width = max(count, *(len(row.split()) if separator == _SPACES else row.count(separator) + 1 for row in rows))
        if width * len(rows) > _MOST_CELLS:
            raise StudyError(f"its lines from {first} on have up to {width:,} cells, which is too many.")
        try:
            table = pd.read_csv(
                io.StringIO("\n".join(rows) + "\n"), sep=separator, names=range(width), dtype=object, index_col=False,
                na_filter=False, skip_blank_lines=False, skipinitialspace=separator != "\t",
            ).fillna("")  # fmt: skip
        except ValueError as error:
            raise StudyError(f"the rows from line {first} on cannot be read: {error}") from None
        table.index += first
        if width > count and (spill := table.iloc[:, count:].map(str.strip).ne("").any(axis=1)).any():
            raise StudyError(
                f"line {spill.idxmax()} has more cells than the header. If it has decimal commas, separate cells by "
                "semicolons."
            )
        yield table


def _refuse_split_decimals(rows: Sequence[str], first: int, count: int) -> None:
    """Between commas, 0,5,0,7 may be two numbers with decimal commas."""
    rows = [row.strip() for row in rows if row.strip(" ,")]
    are_pairs = all(re.fullmatch(rf"(-?\d+,){{{2 * count - 1}}}\d+,*", row) for row in rows)
    if are_pairs and any(re.search(r"(^|,)-?0,", row) for row in rows):
        raise StudyError(
            f"line {first} on may hold decimal commas or whole numbers. Separate the cells by semicolons, "
            'or set data.decimal = ".".'
        )


def _moments(rows: Sequence[str], layout: Layout, found: dict[str, int], wanted: Wanted) -> dict[str, Moments]:
    """A reader for each coordinate whose first cell is a date or a time."""
    readers = {}
    for name in found.keys() & set(wanted.coordinates):
        cells = (cell.strip() for row in rows for cell in _cells(row, layout.separator)[found[name] : found[name] + 1])
        first = next(filter(_is_value, cells), "")
        if is_moment(first):
            readers[name] = Moments(first, layout.headers[found[name]].strip(), wanted.options)
    return readers


def read_text(text: str, wanted: Wanted) -> Columns:
    """The wanted columns that it has."""
    layout = layout_of(text, wanted)
    found, rows = wanted.settle(layout.headers, layout.units), _head(text)[layout.first :]
    moments = _moments(rows, layout, found, wanted)
    numeric = {name: column for name, column in found.items() if name not in moments}
    mark = wanted.options.decimal
    if mark is None and (layout.separator == ";" or ('"' if layout.separator == "," else ",") in text):
        cells = (table[column] for table in _tables(text, layout) for column in numeric.values())
        mark = decimal_mark(cells, layout.separator)  # type: ignore[assignment]

    parts: dict[str, list[Array]] = {name: [np.empty(0)] for name in numeric}
    for table in _tables(text, layout):
        for name, reader in moments.items():
            reader.add(table[found[name]])
        for name, column in numeric.items():
            parts[name].append(numbers(table[column], layout.headers[column].strip(), mark or "."))

    if mark is None and layout.separator == ",":
        _refuse_split_decimals(rows, layout.first + 1, len(found))
    sources = {name: quote(layout.headers[column].strip()) for name, column in found.items()}
    values = {name: np.concatenate(parts.pop(name)) for name in numeric}
    for name, reader in moments.items():
        values[name], counting = reader.result()
        sources[name] += f" in {counting}"
    return Columns(values, layout.first + 1, sources)
