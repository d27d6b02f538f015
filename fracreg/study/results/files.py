"""Result files: reading one, and replacing one without ever losing a run."""

import math
import os
from collections.abc import Collection, Hashable
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import NetCDF4DataStore

from fracreg.errors import StudyError
from fracreg.study.results.dataset import finished_keys, grid_dims, time_dim
from fracreg.study.results.plan import FORMAT_VERSION

_LEAST_CHUNK, _CHUNK_VALUES = 1000, 512**2
"""Values. Smaller chunks cost more to index than they save, and larger ones would not fit the library's cache."""


def open_result(path: Path) -> xr.Dataset:
    """A result file, opened lazily."""
    if not path.is_file():
        raise StudyError(f"{path} is not a file.")
    try:
        dataset = xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False)
    except (OSError, ValueError):
        raise StudyError(f"{path} is not a fracreg result file.") from None
    version = dataset.attrs.get("format_version")
    if "fracreg_version" not in dataset.attrs or not {"run_key", "status", "settings"} <= dataset.keys():
        dataset.close()
        raise StudyError(f"{path} is not a fracreg result file.")
    if version != FORMAT_VERSION:
        dataset.close()
        raise StudyError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade fracreg."
        )
    return dataset


def _chunks(dataset: xr.Dataset) -> dict[Hashable, dict[str, Any]]:
    """A large field is stored in chunks of one run at one time, so that one map can be read without the rest."""
    space = [name for name in grid_dims(dataset) if name != time_dim(dataset)]
    if len(space) < 2:
        return {}
    sizes = {name: min(dataset.sizes[name], round(_CHUNK_VALUES ** (1 / len(space)))) for name in space}
    return {
        name: {"chunksizes": [sizes.get(str(dim), 1) for dim in variable.dims]}
        for name, variable in dataset.data_vars.items()
        if set(space) <= set(variable.dims) and math.prod(sizes.values()) >= _LEAST_CHUNK
    }


def write_result(dataset: xr.Dataset, path: Path, earlier: Collection[str]) -> Path | None:
    """Replace `path` in one step. If the file there held `earlier` runs that this lacks, say where it was moved."""
    partial = path.with_name(f".{path.name}.partial")
    # Text is stored as characters: with strings of varying length, the library crashes if a file is opened twice.
    texts = [name for name, variable in dataset.variables.items() if variable.dtype.kind in "OU"]
    encoding = {name: {"dtype": "S1", "char_dim_name": f"{name}.letters"} for name in texts} | _chunks(dataset)
    try:
        try:
            # Unlike to_netcdf, this does not import Dask's cluster to look for a lock.
            with closing(NetCDF4DataStore.open(partial, mode="w", lock=False)) as store:
                dataset.dump_to_store(store, encoding=encoding)
        except RuntimeError as error:  # How the NetCDF library reports a full disk.
            raise OSError(str(error)) from None
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        aside = None
        if not finished_keys(dataset).issuperset(earlier):
            aside = next(new for n in count(1) if not (new := path.with_name(f"{path.stem}.{n}{path.suffix}")).exists())
            path.rename(aside)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return aside
