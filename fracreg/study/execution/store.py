"""Where a study's records go: the journal at once, and the result file at the end."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import xarray as xr
from filelock import FileLock, Timeout

from fracreg.errors import StudyError
from fracreg.study.results.dataset import assemble, finished_keys, records_of
from fracreg.study.results.files import open_result, write_result
from fracreg.study.results.journal import Journal
from fracreg.study.results.plan import Plan
from fracreg.study.runs.records import Record


class Store:
    """The records of a study, starting with those that an earlier command left at the same path."""

    def __init__(self, plan: Plan, path: Path | None) -> None:
        self.plan, self.path, self.grid = plan, path, plan.grid_key
        self.records: dict[str, Record] = {}
        self.moved: Path | None = None
        """Where the earlier file went, if it held other runs."""
        self._earlier: set[str] = set()
        self._unclaimed: dict[str, Record] = {}
        self._journal = path and Journal(path)
        if path and self._journal:
            wanted = None if plan.tried else set(plan.keys)  # A search may yet come to any run.
            if path.exists() and path.stat().st_size:
                try:
                    with open_result(path) as dataset:
                        self._earlier = finished_keys(dataset)
                        self._unclaimed = records_of(dataset, wanted or self._earlier)
                except StudyError as error:
                    raise StudyError(f"{error} It was left alone: choose another output.") from None
            self._journal.begin(plan)
            self._unclaimed |= self._journal.records(wanted)

    def follow(self, plan: Plan) -> dict[str, Record]:
        """Take up the plan, which a search extends by each batch. Returns the earlier records that it newly needs."""
        if self._journal and plan is not self.plan:
            self._journal.begin(plan)
        self.plan = plan
        found = {key: self._on_any_grid(self._unclaimed.pop(key)) for key in plan.keys if key in self._unclaimed}
        self.records |= found
        return found

    def _on_any_grid(self, record: Record) -> Record:
        """A run with no solution has nothing on a grid, so it holds for any."""
        if record.get("layout"):
            return record
        return {name: value for name, value in record.items() if isinstance(value, str | float)} | {"grid": self.grid}

    def add(self, records: Mapping[str, Record]) -> dict[str, Record]:
        """Keep the records that are new, and return them."""
        new = {
            key: each | {"grid": self.grid}
            for key, each in records.items()
            if self.records.get(key, {}).get("grid") != self.grid
        }
        if self._journal and new:
            self._journal.add(new)
        self.records |= new
        return new

    def finish(self) -> xr.Dataset:
        """The dataset, saved if there is a path."""
        dataset = assemble(self.plan, self.records)
        if self.path and self._journal:
            self.moved = write_result(dataset, self.path, self._earlier)
            self._journal.end(self.records)
        return dataset


@contextmanager
def locked(path: Path | None) -> Iterator[None]:
    """Hold a result path against other commands. The lock ends with the process, however that ends."""
    if path is None:
        yield
        return
    if path.exists() and not path.is_file():
        raise StudyError(f"{path} is not a file, and was left alone. Choose another output.")
    marker = path.with_name(f".{path.name}.lock")
    lock = FileLock(marker, timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with marker.open("a") as seen:
            lock.acquire()
            # A command that was just ending may have removed the marker, and a third have made another.
            if not (marker.exists() and os.path.samestat(os.fstat(seen.fileno()), marker.stat())):
                lock.release()
                raise Timeout(str(marker))
    except Timeout:
        raise StudyError(f"another command is writing {path}. Wait for it, or choose another output.") from None
    except OSError as error:
        raise StudyError(f"{path} cannot be written: {error.strerror}. Choose another output.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            marker.unlink()
        lock.release()
