"""Measurements from CSV, TSV and NetCDF files."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from fracreg.arrays import Array
from fracreg.errors import StudyError, blame, quote, suggest
from fracreg.model.measurements import Measurements, Series
from fracreg.model.problem import Problem
from fracreg.study.settings import Data

MAX_BYTES = 500_000_000
_HEADER_LINES = 200
_SPACES = r"\s+"
_GAPS = ("", "na", "n/a", "nan", "#n/a", "null", "none", "-", "–", "—")
_UNCERTAINTY = ("{}_sigma", "{}_std", "{}_stderr", "{}_sd", "{}_err", "{}_error", "{}_uncertainty", "sigma_{}")


def _bare(header: str) -> str:
    """A header without its unit, comment mark or spaces."""
    return re.sub(r"[\s-]+", "_", re.sub(r"[(\[].*[)\]]\s*$", "", header).strip(" \t\xa0#%\"'"))


def _match(headers: Sequence[str], wanted: Mapping[str, str]) -> dict[str, int]:
    """The column of each wanted header that is present. Letter case counts only where it tells two apart."""
    found: dict[str, int] = {}
    exact = {_bare(header) for header in wanted.values()}
    for name, header in wanted.items():
        hits = [i for i, each in enumerate(headers) if each.strip() == header]
        hits = hits or [i for i, each in enumerate(headers) if _bare(each) == _bare(header)]
        hits = hits or [
            i for i, h in enumerate(headers) if _bare(h).lower() == _bare(header).lower() and _bare(h) not in exact
        ]
        if len(hits) > 1:
            raise StudyError(f"{len(hits)} columns are called {header}. Rename one; repeats go in rows of their own.")
        found |= dict.fromkeys([name] * len(hits), *hits[:1])
    return found


def _wanted(problem: Problem, options: Data) -> dict[str, str]:
    names = [*problem.names, *problem.outputs]
    names += [pattern.format(name) for name in problem.outputs for pattern in _UNCERTAINTY] + ["sigma", "uncertainty"]
    for name in options.columns.keys() - set(names):
        raise StudyError(
            f"data.columns.{name} is not a coordinate, an unknown or an uncertainty. {suggest(name, names)}"
        )
    return {name: options.columns.get(name, name) for name in names}


def _is_enough(found: Mapping[str, object], problem: Problem) -> bool:
    return all(name in found for name in problem.names) and any(name in found for name in problem.outputs)


def _lacks_columns(problem: Problem, present: str) -> StudyError:
    return StudyError(
        f"it needs a column named {' and '.join(problem.names)}, and one for any of {', '.join(problem.outputs[:20])}; "
        f'{present}. Add such a header, or name yours in data.columns, as in {{ {problem.names[0]} = "Time" }}.'
    )


def _cells(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        return line.lstrip("#% ").split()
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def _find_header(lines: Sequence[str], problem: Problem, wanted: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The last line to name the columns before the numbers begin. A title may mention them too."""
    found = None
    for index, line in enumerate(lines[:_HEADER_LINES]):
        if found and any(re.fullmatch(r"[-+−]?[\d.,]*\d([eE].*)?", cell.strip()) for cell in _cells(line, found[1])):
            break
        for separator in (",", ";", "\t", "|", _SPACES):
            with blame(f"line {index + 1}"):
                if _is_enough(_match(headers := _cells(line, separator), wanted), problem):
                    found = index, separator, headers
                    break
        else:
            found = None if found and found[1] == _SPACES and line.strip()[:1].isalpha() else found
    if not found:
        raise _lacks_columns(problem, f"its first line is {quote(next((line for line in lines if line.strip()), ''))}")
    while not found[2][-1].strip():
        found[2].pop()
    return found


def _body(lines: Sequence[str], first: int, separator: str, width: int) -> list[str]:
    """The rows, with comments blanked, once it is sure that every cell will land in its own column."""
    rows = []
    for number, line in enumerate(lines[first:], first + 1):
        comment = line.lstrip().startswith("#") and (separator == _SPACES or line.count(separator) < width - 1)
        rows.append("" if comment else line)
        if rows[-1].count('"') % 2 and re.search(
            rf'(^|{separator if separator == _SPACES else re.escape(separator)}) *"', line
        ):
            raise StudyError(f"line {number} opens a quote that it does not close. Remove the quote or the line break.")
        if separator == _SPACES and 0 < len(rows[-1].split()) < width:
            raise StudyError(f"line {number} has fewer cells than the header. Write NaN in each gap.")
    return rows


def _decimal_mark(cells: "pd.Series[str]", separator: str) -> str:
    """The mark that the numbers agree on. 1,234 alone could be either."""
    commas, points = cells[cells.str.contains(",", regex=False)], cells[cells.str.contains(".", regex=False)]
    if commas.empty:
        return "."
    grouped = commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
    if grouped.all() and (commas.str.contains(".", regex=False).any() or (separator == "," and not points.empty)):
        return "."
    if (separator == ";" or not grouped.all()) and points.str.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+,\d*").all():
        return ","
    raise StudyError(
        f"line {commas.index[0]} has {quote(commas.iloc[0])}"
        + (f" and line {points.index[0]} has {quote(points.iloc[0])}" if len(points) else "")
        + ', so the decimal mark is in doubt. Use one mark throughout, or set data.decimal to "." or ",".'
    )


def _numbers(cells: "pd.Series[str]", header: str, decimal: str) -> Array:
    group = "," if decimal == "." else "."
    grouped = cells.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group} ']\d{{3}})+([{decimal}]\d*)?")
    text = cells.mask(grouped, cells[grouped].str.replace(rf"[{group} ']", "", regex=True))
    valid = text.str.fullmatch(rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+]?\d+)?")
    if (wrong := ~valid & ~cells.str.lower().isin(_GAPS)).any():
        line = cells.index[wrong][0]
        raise StudyError(
            f"line {line} has {quote(cells[line])} under {header}, which is not a number. Correct it, or "
            "leave it empty."
        )
    return np.array(text.where(valid, "nan").str.replace(",", ".", regex=False).tolist(), dtype=float)


def _read_text(path: Path, problem: Problem, options: Data) -> tuple[dict[str, Array], Array]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise StudyError("it is not UTF-8 text. Save it as CSV UTF-8.") from None
    wanted = _wanted(problem, options)
    start, separator, headers = _find_header(lines, problem, wanted)
    body = _body(lines, start + 1, separator, len(headers))
    width = max(
        [len(headers), *(len(line.split()) if separator == _SPACES else line.count(separator) + 1 for line in body)]
    )
    if width * len(body) > 200_000_000:
        raise StudyError(f"its {len(body):,} lines of up to {width:,} cells are too many.")
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(body) + "\n"), sep=separator, names=range(width), dtype=str, index_col=False,
            keep_default_na=False, skip_blank_lines=False, skipinitialspace=separator != "\t",
        ).fillna("")  # fmt: skip
    except ValueError as error:
        raise StudyError(f"the rows below line {start + 1} cannot be read: {error}") from None
    table.index += start + 2
    if (spill := table.iloc[:, len(headers) :].apply(lambda cells: cells.str.strip() != "").any(axis=1)).any():
        raise StudyError(
            f"line {spill.idxmax()} has more cells than the header. If it has decimal commas, separate cells "
            "by semicolons."
        )
    found = _match(headers, wanted)
    rows = [line for line in body if line.strip(" ,")]
    if (
        separator == ","
        and rows
        and all(re.fullmatch(rf"(-?\d+,){{{2 * len(found) - 1}}}\d+,*", line.strip()) for line in rows)
        and not options.decimal
        and any(re.search(r"(^|,)-?0,", line) for line in rows)
    ):
        raise StudyError(
            f"line {start + 2} on may hold decimal commas or whole numbers. Separate the cells by semicolons, "
            'or set data.decimal = ".".'
        )
    for name in options.columns.keys() - found.keys():
        raise StudyError(f"it has no column {quote(options.columns[name])}. {suggest(options.columns[name], headers)}")
    cells = {
        name: table[column].str.strip().replace({"−": "-", "[\xa0\u202f]": " "}, regex=True)
        for name, column in found.items()
    }
    decimal = options.decimal or _decimal_mark(pd.concat(cells.values()), separator)
    return {
        name: _numbers(each, headers[found[name]].strip(), decimal) for name, each in cells.items()
    }, table.index.to_numpy()


def _read_netcdf(path: Path, problem: Problem, options: Data) -> tuple[dict[str, Array], Array]:
    import xarray as xr

    with xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False) as dataset:
        headers = [str(name) for name in dataset.variables]
        found = _match(headers, _wanted(problem, options))
        if not _is_enough(found, problem):
            raise _lacks_columns(problem, f"it has {', '.join(headers[:20])}")
        dims = {name: set(dataset[headers[column]].dims) for name, column in found.items()}
        for name, axis in product(dims.keys() & problem.outputs, problem.names):
            if not dims[axis] <= dims[name]:
                raise StudyError(f"its variable {name} does not lie along the dimensions of {axis}.")
        arrays = xr.broadcast(*(dataset[headers[column]] for column in found.values()))
        if words := [name for name, array in zip(found, arrays, strict=True) if array.dtype.kind not in "fiu"]:
            raise StudyError(f"its variable {words[0]} does not hold numbers.")
        columns = {name: array.to_numpy().astype(float).ravel() for name, array in zip(found, arrays, strict=True)}
    return columns, np.arange(1, arrays[0].size + 1)


def read_measurements(path: Path, problem: Problem, options: Data) -> Measurements:
    """Every measured value in a file. Only empty cells are passed over."""
    netcdf = path.suffix.lower() in (".nc", ".nc4", ".cdf", ".netcdf")
    with blame(f"data.file = {quote(options.file)}"):
        try:
            if path.stat().st_size > MAX_BYTES:
                raise StudyError(f"it is over {MAX_BYTES:,} bytes. Thin it.")
            columns, lines = (_read_netcdf if netcdf else _read_text)(path, problem, options)
        except (OSError, csv.Error) as error:
            raise StudyError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
        measured = [name for name in problem.outputs if name in columns and not np.isnan(columns[name]).all()]
        if not measured:
            raise StudyError("it holds no measurements.")
        found = {name: _series(name, columns, lines, problem, "entry" if netcdf else "line") for name in measured}
        if len({series.uncertainties is None for series in found.values()}) > 1:
            raise StudyError("it gives uncertainties for only some unknowns. Give them for all or for none.")
    return found


def _series(name: str, columns: Mapping[str, Array], lines: Array, problem: Problem, unit: str) -> Series:
    present = ~np.isnan(columns[name])

    def require(good: Array, column: str, complaint: str) -> Array:
        if (bad := present & ~good).any():
            value = columns[column][bad][0]
            raise StudyError(
                f"{unit} {lines[bad][0]} has "
                f"{f'no {column}' if np.isnan(value) else f'{column} = {value:g}'}, {complaint}"
            )
        return np.asarray(columns[column][present])

    points = []
    for axis, start, stop in problem.axes:
        inside = (
            np.isfinite(columns[axis])
            & (columns[axis] >= start - 1e-12 * abs(start))
            & (columns[axis] <= stop + 1e-12 * abs(stop))
        )
        remedy = f"but every value needs one in the domain, [{start:g}, {stop:g}]. Mend the row, or widen the domain."
        points.append(require(inside, axis, remedy).clip(start, stop))
    spellings = [*(pattern.format(name) for pattern in _UNCERTAINTY), "sigma", "uncertainty"]
    spread = next(
        (each for each in spellings if each in columns and each not in (*problem.outputs, *problem.names)), None
    )
    usable = None if spread is None else np.isfinite(columns[spread]) & (columns[spread] > 0)
    errors = (
        None if spread is None or usable is None else require(usable, spread, "but an uncertainty must be above 0.")
    )
    return Series(points, require(np.isfinite(columns[name]), name, "which is not finite."), errors)
