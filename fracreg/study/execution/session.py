"""Run a study: find what is left to do, do it here or on a cluster, and save the result."""

from __future__ import annotations

import os
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from fracreg.errors import StudyError, quote
from fracreg.study.devices import allowed_devices, local_gpus
from fracreg.study.execution.graph import Pending, Task, build_graph, pending_jobs
from fracreg.study.execution.observer import Observer
from fracreg.study.execution.sandbox import close_pool, pool
from fracreg.study.execution.store import Store, locked
from fracreg.study.execution.tasks import Setting, late, run_batch
from fracreg.study.results.fingerprint import loaded_digest, packages_of
from fracreg.study.results.plan import code_of, make_plan
from fracreg.study.runs.judge import Grids
from fracreg.study.runs.perform import run_name
from fracreg.study.runs.records import Record
from fracreg.study.study import Source, Study

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

MAX_WORKERS = 1024
_MEMORY_SHARE = 0.9
"""Of the machine's memory that a local cluster's runs may hold. The rest is for the system and this process."""


@dataclass(frozen=True)
class Placement:
    """Where a study runs."""

    workers: int | None = None
    client: Client | None = None
    scheduler: str | None = None
    dashboard: str = "8787"

    def __post_init__(self) -> None:
        port = self.dashboard.rpartition(":")[2]
        if not (port.isdecimal() and int(port) < 65536):
            raise StudyError(f"--dashboard {self.dashboard} must be a port, or HOST:PORT.")
        if self.workers is not None and (self.client or self.scheduler):
            raise StudyError("workers starts a local cluster, and a scheduler has its own. Give one or the other.")
        if self.workers is not None and self.workers not in range(MAX_WORKERS + 1):
            raise StudyError(f"workers = {quote(self.workers)} must be a whole number from 0 to {MAX_WORKERS}.")


class Session:
    """One command's work on a study."""

    def __init__(self, study: Study, placement: Placement, observer: Observer) -> None:
        self.study, self.placement, self.observer, self.client = study, placement, observer, placement.client
        self.plan, self.token, self.exits = make_plan(study), secrets.token_hex(4), ExitStack()
        self._show: Callable[[Mapping[str, int], Mapping[str, Record]], None] = lambda counts, records: None

    def run(self, output: Path | None, retry: bool = False) -> xr.Dataset:
        """The dataset. With `retry`, runs that failed or timed out are done again."""
        for account in self.study.files.accounts:
            self.observer.note(account)
        with locked(output):
            with self.exits:
                self.exits.callback(close_pool, self.token)
                gpus = self._connect()
                devices = [allowed_devices(run, self.study.devices, gpus) for _, run in self.study.cells]
                self.store = store = Store(self.plan, output)
                self._review(retry)
                self.copies = Counter(self.plan.keys)
                self.counts = Counter(
                    store.records[key]["status"]
                    for key in self.plan.keys
                    if store.records.get(key, {}).get("grid") == store.grid
                )
                if jobs := pending_jobs(self.study, self.plan, devices, store.records):
                    self._compute(jobs, gpus)
            dataset = store.finish()
        if store.moved:
            self.observer.note(f"The earlier {output} held other runs, and is now {store.moved}.")
        return dataset

    def _review(self, retry: bool) -> None:
        """Decide which earlier failures stand. One by a time limit stands only under the same limit."""
        records = self.store.records
        limits = {key: run.general.timeout for key, (_, run) in zip(self.plan.cell_keys, self.study.cells, strict=True)}
        failed = [key for key, record in records.items() if record["status"] in ("failed", "timeout")]
        for key in failed:
            record, limit = records[key], limits[key.partition("-")[0]]
            if retry or (record["status"] == "timeout" and (limit is None or record["message"] != late(limit))):
                del records[key]
        if records:
            kept = sum(key in records for key in failed)
            failures = f" {kept:,} of them failed: --retry does those again." if kept else ""
            self.observer.note(f"Reusing {len(records):,} finished runs.{failures}")

    def _connect(self) -> Callable[[], Sequence[str]]:
        if not (self.client or self.placement.scheduler):
            return local_gpus
        from fracreg.study.execution.cluster import cluster_gpus, release_workers, remote_client

        client = self.client = self.client or self.exits.enter_context(remote_client(self.placement.scheduler or ""))
        self.exits.callback(release_workers, client, self.token)
        return cache(lambda: cluster_gpus(client))

    def _accept(self, records: Mapping[str, Record]) -> None:
        new = self.store.add(records)
        for key, record in new.items():
            self.counts[record["status"]] += self.copies[key]
        self._show(self.counts, {self.names[key]: record for key, record in new.items()})
        self.observer.advance(self.counts, self.study.count)

    def _compute(self, jobs: Sequence[Pending], gpus: Callable[[], Sequence[str]]) -> None:
        self.names = {
            key: run_name(job.label, seed) for job, keys, *_ in jobs for key, seed in zip(keys, job.seeds, strict=True)
        }
        used = sorted({device for each in jobs for device in each.devices})
        cuda, workers = [device for device in used if device != "cpu"], self.placement.workers
        if workers is None:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            workers = 0 if self.study.count == 1 else cores
        isolated = bool(self.client or workers)
        workers = min(workers, len(jobs)) if "cpu" in used else 0
        code = {name: loaded_digest(name) for each in code_of(self.study) for name in packages_of(each)}
        memory = (
            None if self.client else int(_MEMORY_SHARE * psutil.virtual_memory().total / max(workers + len(cuda), 1))
        )
        setting = Setting(self.token, Grids(self.study.grid, self.study.ranges), code, memory, isolated)
        if isolated and not self.client:
            # The children import their libraries while the graph is built and the cluster starts.
            for sandbox in [pool(self.token).take() for _ in range(workers + len(cuda))]:
                pool(self.token).give(sandbox)
        tasks = build_graph(jobs, setting, len(gpus()) if cuda else 0)
        if isolated:
            self._on_cluster(tasks, setting, workers, cuda)
        else:
            self._here(tasks)

    def _here(self, tasks: Sequence[Task]) -> None:
        from dask.local import get_sync

        def recorded(*arguments: Any) -> None:
            self._accept(run_batch(*arguments).open())

        self._accept({})
        graph = {task.key: (run_batch if task.is_reference else recorded, task.parcel, *task.needs) for task in tasks}
        get_sync(graph, [task.key for task in tasks if not task.is_reference])

    def _on_cluster(self, tasks: Sequence[Task], setting: Setting, workers: int, cuda: Sequence[str]) -> None:
        from fracreg.study.execution import cluster
        from fracreg.study.execution.dashboard import LivePage

        if client := self.client:
            cluster.check_workers(client, setting)
            if not client.nthreads():
                self.observer.note("The cluster has no workers yet. Waiting for some to join.")
        else:
            client = self.exits.enter_context(
                cluster.local_client(cluster.worker_resources(workers, cuda), self.placement.dashboard)
            )
            self.exits.callback(close_pool, self.token)  # Before the cluster closes, which waits for its tasks.
        page = LivePage(client, self.study.title, self.study.count, self.token)
        self._show = page.update
        self.observer.note(
            f"Dashboard: {client.dashboard_link}" + (f"\nLosses and errors: {page.address}" if page.address else "")
        )
        self._accept({})
        cluster.compute(client, tasks, setting, self._accept, is_local=not self.client)


def run(
    study: Source,
    output: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    client: Client | None = None,
    retry: bool = False,
) -> xr.Dataset:
    """Run a study, given as a path or a dictionary, and return its dataset.

    With `output` the dataset is saved there, and runs already there are reused. `workers` is the size of a local
    cluster, or 0 for this process; `client` is that of a Dask cluster of your own. A run that fails raises nothing:
    look at `status`. With `retry`, saved runs that failed are done again.
    """
    return Session(Study(study), Placement(workers, client), Observer()).run(
        Path(output).resolve() if output else None, retry
    )
