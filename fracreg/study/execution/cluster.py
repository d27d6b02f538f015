"""Starting a local cluster, joining another, and feeding either one a study's tasks."""

import json
import logging
import pickle
import queue
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, Scheduler, SpecCluster, Worker

from fracreg.errors import StudyError
from fracreg.study.execution.graph import Key, Task
from fracreg.study.execution.sandbox import close_pool
from fracreg.study.execution.tasks import Setting, run_batch, worker_device
from fracreg.study.runs.records import Record

LOOPBACK = "127.0.0.1"
_RESUBMISSIONS = 10
_LOCAL_CONFIG = {
    # The runs happen in child processes, so a worker has nothing to profile, and is never short of memory itself.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.worker-saturation": 1.0,
}


def worker_resources(workers: int, gpus: Sequence[str]) -> dict[str, dict[str, float]]:
    """The name and resources of each local worker: some for the CPU, and one for each GPU."""
    return {f"cpu-{index}": {} for index in range(workers)} | {gpu: {"GPU": 1, gpu: 1} for gpu in gpus}


@contextmanager
def local_client(resources: Mapping[str, Mapping[str, float]], dashboard: str) -> Iterator[Client]:
    """A cluster on loopback. Its workers are light, and live in this process; each one's runs do not."""
    host, _, port = dashboard.rpartition(":")
    network = {"host": LOOPBACK, "protocol": "tcp://"}
    worker = network | {"nthreads": 1, "memory_limit": 0, "dashboard_address": f"{LOOPBACK}:0"}
    workers = {name: {"cls": Worker, "options": worker | {"resources": dict(each)}} for name, each in resources.items()}
    scheduler = {
        "cls": Scheduler,
        "options": network | {"port": 0, "dashboard": True, "dashboard_address": f"{host or LOOPBACK}:{port}"},
    }
    with dask.config.set(_LOCAL_CONFIG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Port \d+ is already in use")
        with (
            SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client


@contextmanager
def remote_client(scheduler: str) -> Iterator[Client]:
    """A client of the scheduler at an address, or named in a scheduler file."""
    address = scheduler
    if Path(scheduler).is_file():
        try:
            address = str(json.loads(Path(scheduler).read_bytes())["address"])
        except (ValueError, LookupError, TypeError):
            address = ""
    if ":" not in address:
        raise StudyError(
            f"--scheduler {scheduler} is neither a scheduler file nor an address such as tcp://{LOOPBACK}:8786."
        )
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StudyError(f"--scheduler {scheduler} cannot be reached: {error}. Check that it is running.") from None
    with client:
        yield client


def cluster_gpus(client: Client) -> list[str]:
    """The GPUs that the workers declare, as in `dask worker --resources GPU=1`."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return sorted({device for worker in workers if (device := worker_device(worker["resources"]))})


def check_workers(client: Client, setting: Setting) -> None:
    """Name every worker whose code is missing or different."""
    token, code = setting.token, setting.code

    def differences() -> str:
        """It is sent by value, so that it runs even where fracreg is missing."""
        from importlib import import_module

        try:
            return str(import_module("fracreg.study.execution.tasks").code_differences(token, code))
        except ImportError as error:
            return f"{error.name} is missing"

    names = {address: worker["name"] for address, worker in client.scheduler_info(n_workers=-1)["workers"].items()}
    found = client.run(differences, on_error="ignore")
    if faults := [
        f"on worker {names.get(address, '')} ({address}), {fault}" for address, fault in sorted(found.items()) if fault
    ]:
        raise StudyError(
            f"the workers do not all have this study's code: {'; '.join(faults[:20])}. Install the same "
            "versions everywhere."
        )


def compute(
    client: Client, tasks: Sequence[Task], setting: Setting, accept: Callable[[dict[str, Record]], None], is_local: bool
) -> None:
    """Pass on records as they arrive. There is no final gather, so a lost worker takes nothing finished with it."""
    arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
    futures: dict[Key, Future[Any]] = {}
    waiting = {task.key: task for task in tasks if not task.is_reference}
    retries = dict.fromkeys(waiting, 0)
    client.subscribe_topic(setting.token, lambda event: arrivals.put(event[1]))
    try:
        for order, task in enumerate(tasks):
            needs = [futures[key] for key in task.needs]
            futures[task.key] = client.submit(
                run_batch, task.parcel, *needs, key=task.key, resources=task.resources or None, priority=-order
            )
            if not task.is_reference:
                futures[task.key].add_done_callback(arrivals.put)
        while waiting:
            arrival = arrivals.get()
            if isinstance(arrival, bytes):
                accept(pickle.loads(arrival))
                continue
            try:
                records = arrival.result().open()
            except KilledWorker:
                # Runs cannot kill a worker, so the task was only unlucky.
                retries[arrival.key] += 1
                if retries[arrival.key] > _RESUBMISSIONS:
                    raise ConnectionError("the cluster's workers keep dying") from None
                arrival.retry()
                arrival.add_done_callback(arrivals.put)
                continue
            except CancelledError:
                raise ConnectionError("the scheduler was lost") from None
            accept(records)
            del waiting[arrival.key]
            # Held results keep their place in the dashboard's bars, but Dask would redo those of a lost worker.
            if not is_local:
                futures.pop(arrival.key).release()
    finally:
        if client.status == "running":
            with suppress(Exception):
                client.unsubscribe_topic(setting.token)
                client.cancel(list(futures.values()))


def release_workers(client: Client, token: str) -> None:
    """End the child processes that a study started on the workers."""
    if client.status == "running":
        with suppress(Exception):
            client.run(close_pool, token, on_error="ignore")
