"""An SQLite file beside the result, where each run is recorded as it finishes."""

import dataclasses
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from fracreg.errors import StudyError
from fracreg.study.results.plan import Plan
from fracreg.study.runs.records import Field, Record, unpack

_APPLICATION = int.from_bytes(b"frac")
"""Marks an SQLite file as a journal of ours."""
_TABLE, _GRID = 0, 1
"""The two rows of a plan."""
_PATIENCE = 60
"""Seconds to wait for another process's transaction."""


def _encode(record: Record) -> tuple[str, bytes]:
    fields = {name: value for name, value in record.items() if isinstance(value, Field)}
    header = record | {name: [field.dims, field.values.shape] for name, field in fields.items()}
    return json.dumps(header), b"".join(field.values.astype("<f8").tobytes() for field in fields.values())


def _decode(header: str, content: bytes) -> Record:
    record: Record = json.loads(header)
    fields = {name: value for name, value in record.items() if isinstance(value, list)}
    arrays = unpack(np.frombuffer(content, "<f8"), {name: shape for name, (_, shape) in fields.items()})
    return record | {name: Field(tuple(dims), arrays[name]) for name, (dims, _) in fields.items()}


def _has_locks(path: Path) -> bool:
    if os.name != "posix":
        return True
    import fcntl

    with path.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError | PermissionError)  # Another process holds it.
    return True


class Journal:
    """It outlives a kill at any moment. The rollback mode is used, since WAL fails on network disks."""

    def __init__(self, result: Path, only_reads: bool = False) -> None:
        self.path, self.only_reads = result.with_name(f"{result.name}.journal"), only_reads

    def _address(self) -> str:
        """On a disk without locks, the result's own lock keeps out other writers, and a reader must not roll back."""
        if not self.only_reads:
            self.path.touch()
        if _has_locks(self.path):
            return self.path.absolute().as_uri()
        return f"{self.path.absolute().as_uri()}?nolock=1&mode={'ro' if self.only_reads else 'rw'}"

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._address(), timeout=_PATIENCE, uri=True)) as connection, connection:
                yield connection
        except sqlite3.OperationalError as error:
            raise OSError(f"{self.path}: {error}") from None
        except sqlite3.DatabaseError:
            raise StudyError(f"{self.path} is not a journal of fracreg's. Move it, or choose another output.") from None

    def begin(self, plan: Plan) -> None:
        """Note which study is in progress."""
        with self._transaction() as connection:
            if connection.execute("SELECT 1 FROM sqlite_master").fetchone() and not self._is_ours(connection):
                raise sqlite3.DatabaseError
            connection.execute("BEGIN")
            connection.execute(f"PRAGMA application_id = {_APPLICATION}")
            connection.execute("CREATE TABLE IF NOT EXISTS plan (id PRIMARY KEY, content)")
            connection.execute("CREATE TABLE IF NOT EXISTS runs (key PRIMARY KEY, header, content)")
            header, points = _encode({name: Field((name,), each) for name, each in plan.grid.items()})
            table = {each.name: getattr(plan, each.name) for each in dataclasses.fields(plan)} | {"grid": header}
            connection.executemany("REPLACE INTO plan VALUES (?, ?)", [(_TABLE, json.dumps(table)), (_GRID, points)])

    @staticmethod
    def _is_ours(connection: sqlite3.Connection) -> bool:
        return bool(connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION)

    def plan(self) -> Plan | None:
        """The study in progress, if there is one."""
        if not self.path.exists():
            return None
        with self._transaction() as connection:
            rows = dict(connection.execute("SELECT * FROM plan")) if self._is_ours(connection) else {}
        if _GRID not in rows:
            return None
        table = json.loads(rows[_TABLE])
        return Plan(
            **table | {"grid": {name: each.values for name, each in _decode(table["grid"], rows[_GRID]).items()}}
        )

    def add(self, records: Mapping[str, Record]) -> None:
        """Record finished runs."""
        with self._transaction() as connection:
            connection.executemany(
                "REPLACE INTO runs VALUES (?, ?, ?)", [(key, *_encode(each)) for key, each in records.items()]
            )

    def records(self, is_wanted: Callable[[str], bool]) -> dict[str, Record]:
        """The recorded runs whose keys are wanted."""
        with self._transaction() as connection:
            rows = connection.execute("SELECT * FROM runs")
            return {key: _decode(header, content) for key, header, content in rows if is_wanted(key)}

    def end(self, is_saved: Callable[[str], bool]) -> None:
        """Forget the runs that the result file now holds. Those of an unfinished, different study stay."""
        with self._transaction() as connection:
            keys = connection.execute("SELECT key FROM runs").fetchall()
            saved = [(key,) for (key,) in keys if is_saved(key)]
            if others := len(saved) < len(keys):
                connection.execute("DELETE FROM plan")
                connection.executemany("DELETE FROM runs WHERE key = ?", saved)
        if not others:
            self.path.unlink()
