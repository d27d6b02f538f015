"""Columns from text, a workbook, a NetCDF file, a DataFrame or a Dataset."""

import csv
import zipfile
from itertools import product
from pathlib import Path
from typing import Any

import ftfy
import pandas as pd

from fracreg.errors import StudyError, quote, suggest
from fracreg.study.data.dates import counted, microseconds
from fracreg.study.data.headers import Columns, Wanted
from fracreg.study.data.text import layout_of, read_text
from fracreg.study.settings import InMemory

MAX_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 100_000_000
"""Unpacked. The library holds an object for each cell, at some six times that."""


def _from_dataset(dataset: Any, wanted: Wanted, row_word: str) -> Columns:
    import xarray as xr

    names = list(dataset.variables)
    headers = [str(name) for name in names]
    if not wanted.is_enough(wanted.match(headers)):
        raise wanted.lacking(f"it has {', '.join(headers[:20])}")
    found = {name: dataset[names[column]] for name, column in wanted.settle(headers).items()}
    for name, axis in product(found.keys() & wanted.measured, found.keys() & wanted.coordinates):
        if not set(found[axis].dims) <= set(found[name].dims):
            raise StudyError(f"its variable {name} does not lie along the dimensions of {axis}.")

    values, sources = {}, {name: quote(str(array.name)) for name, array in found.items()}
    for name, array in zip(found, xr.broadcast(*found.values()), strict=True):
        cells = pd.Series(array.to_numpy().ravel()).infer_objects()
        if cells.dtype.kind in "mM" and name in wanted.coordinates:
            values[name], counting = counted(microseconds(cells), wanted.options, is_clock=cells.dtype.kind == "m")
            sources[name] += f" in {counting}"
        elif cells.dtype.kind in "fiu":
            values[name] = cells.to_numpy(dtype=float)
        else:
            raise StudyError(f"its variable {name} does not hold numbers.")
    return Columns(values, 1, sources, row_word)


def _from_frame(frame: pd.DataFrame, wanted: Wanted) -> Columns:
    import xarray as xr

    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    if frame.columns.has_duplicates:
        raise StudyError(f"it has two columns called {frame.columns[frame.columns.duplicated()][0]}.")
    cells = {str(name): ("row of the frame", column.to_numpy()) for name, column in frame.items()}
    return _from_dataset(xr.Dataset(cells), wanted, "row")


def _has_header(text: str, wanted: Wanted) -> bool:
    try:
        layout_of(text, wanted)
    except StudyError:
        return False
    return True


def _from_workbook(path: Path, wanted: Wanted) -> Columns:
    """A sheet is read as the text that it would be saved as, so that titles, units and gaps mean the same."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise StudyError(f"it unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="openpyxl", na_filter=False)
    except (zipfile.BadZipFile, KeyError):
        raise StudyError("it is not an Excel workbook. Save it as .xlsx or as CSV.") from None
    texts = {
        name: sheet.replace(r"\s+", " ", regex=True).to_csv(sep="\t", header=False, index=False)
        for name, sheet in sheets.items()
    }
    if (chosen := wanted.options.sheet) is None:
        chosen, *others = [name for name, text in texts.items() if _has_header(text, wanted)] or list(texts)[:1]
        if others:
            raise StudyError(f"its sheets {quote(chosen)} and {quote(others[0])} both have the columns. Set sheet.")
    if chosen not in texts:
        raise StudyError(f"it has no sheet {quote(chosen)}. {suggest(chosen, texts)}")
    return read_text(texts[chosen], wanted)._replace(row_word="row")


def read_columns(folder: Path, wanted: Wanted) -> Columns:
    """From the file that the options name, or from what they hold."""
    wanted.check()
    given: Any = wanted.options.file
    if isinstance(given, InMemory):
        content = given.content
        return (
            _from_frame(content, wanted)
            if isinstance(content, pd.DataFrame)
            else _from_dataset(content, wanted, "entry")
        )
    path = folder / given
    try:
        if path.stat().st_size > MAX_BYTES:
            raise StudyError(f"it is over {MAX_BYTES:,} bytes. Thin it.")
        if path.suffix.lower() in (".nc", ".nc4", ".cdf", ".netcdf"):
            import xarray as xr

            with xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False) as dataset:
                return _from_dataset(dataset, wanted, "entry")
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _from_workbook(path, wanted)
        return read_text(ftfy.guess_bytes(path.read_bytes())[0].removeprefix("\ufeff"), wanted)
    except (OSError, csv.Error, UnicodeError) as error:
        raise StudyError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
