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
from typing import Any, cast

import dask
from distributed import Client, Future, KilledWorker, Scheduler, Security, SpecCluster, Worker

from fracreg.components.contracts import caution
from fracreg.errors import StudyError
from fracreg.study.execution.graph import Key, Task
from fracreg.study.execution.sandbox import close_pool
from fracreg.study.execution.steps import News
from fracreg.study.execution.tasks import STUDY_TOPIC, Setting, run_batch, worker_device
from fracreg.study.runs.records import Record

LOOPBACK = "127.0.0.1"
_RESUBMISSIONS = 10
_WAKE_SECONDS = 0.2
"""On Windows, Ctrl-C takes effect only when a wait ends."""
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


def _local_network() -> dict[str, Any]:
    """Encrypted if Dask's settings demand it, with a key that only this process has."""
    if not dask.config.get("distributed.comm.require-encryption"):
        return {"host": LOOPBACK, "protocol": "tcp://"}
    try:
        return {"host": LOOPBACK, "protocol": "tls://", "security": Security.temporary()}
    except ImportError:
        raise StudyError(
            "Dask's distributed.comm.require-encryption is set, so a local cluster needs a key. Run "
            '"pip install cryptography" to have one made, or use --workers 0.'
        ) from None


@contextmanager
def local_client(resources: Mapping[str, Mapping[str, float]], dashboard: str) -> Iterator[Client]:
    """A cluster on loopback. Its workers are light, and live in this process; each one's runs do not."""
    host, _, port = dashboard.rpartition(":")
    network = _local_network()
    worker = network | {"nthreads": 1, "memory_limit": 0, "dashboard_address": f"{LOOPBACK}:0"}
    workers = {name: {"cls": Worker, "options": worker | {"resources": dict(each)}} for name, each in resources.items()}
    scheduler = {
        "cls": Scheduler,
        "options": network | {"port": 0, "dashboard": True, "dashboard_address": f"{host or LOOPBACK}:{port}"},
    }
    with dask.config.set(_LOCAL_CONFIG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Port \d+ is already in use")
        with (
            SpecCluster(workers, scheduler, security=network.get("security"), silence_logs=logging.CRITICAL) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client


def _require_security(scheduler: str, address: str) -> None:
    """Refuse an address that Dask's settings for encryption do not suit."""
    security, is_encrypted = Security(), address.startswith(("tls://", "wss://"))
    if security.require_encryption and address.startswith(("tcp://", "ws://")):
        raise StudyError(
            f"--scheduler {scheduler} is not encrypted, but Dask's distributed.comm.require-encryption is set. Give "
            "the tls:// address of a scheduler that has certificates."
        )
    try:
        has_certificate = security.get_connection_args("client")["ssl_context"] is not None
    except OSError as error:
        raise StudyError(f"Dask's distributed.comm.tls names a file that cannot be used: {error}. Check it.") from None
    if is_encrypted and not has_certificate:
        raise StudyError(
            f"--scheduler {scheduler} uses TLS, and this client has no certificate. In Dask's configuration, set "
            "distributed.comm.tls.ca-file, distributed.comm.tls.client.cert and distributed.comm.tls.client.key."
        )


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
    _require_security(scheduler, address)
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = "Check that it is running, and that its protocol and certificates are this client's."
        raise StudyError(f"--scheduler {scheduler} cannot be reached: {error}. {advice}") from None
    with client:
        yield client


def _next(arrivals: "queue.SimpleQueue[Any]") -> Any:
    while True:
        with suppress(queue.Empty):
            return arrivals.get(timeout=_WAKE_SECONDS)


def _await_worker(client: Client) -> None:
    """By giving it a task, since an adaptive cluster starts none without."""
    arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
    task = client.submit(int, pure=False)
    task.add_done_callback(arrivals.put)
    if _next(arrivals).cancelled():
        raise ConnectionError("the scheduler was lost")


def cluster_gpus(client: Client) -> list[str]:
    """The GPUs that the workers declare, as in `dask worker --resources GPU=1`, once there is a worker to ask."""
    if not client.nthreads():
        caution("The cluster has no workers yet. Waiting for the first, to see whether it has a GPU.")
        _await_worker(client)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    gpus = sorted({device for worker in workers if (device := worker_device(worker["resources"]))})
    if not gpus:
        caution("No worker that has joined so far declares a GPU, as with --resources GPU=1.")
    return gpus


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
    client: Client,
    tasks: Sequence[Task],
    token: str,
    accept: Callable[[dict[str, Record]], None],
    tell: Callable[[News], None],
    is_local: bool,
) -> None:
    """Pass on records as they arrive. There is no final gather, so a lost worker takes nothing finished with it."""
    arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
    futures: dict[Key, Future[Any]] = {}
    waiting = {task.key: task for task in tasks if not task.is_reference}
    retries = dict.fromkeys(waiting, 0)
    client.subscribe_topic(STUDY_TOPIC + token, lambda event: arrivals.put(event[1]))
    try:
        for order, task in enumerate(tasks):
            needs = [futures[key] for key in task.needs]
            futures[task.key] = client.submit(
                run_batch, task.parcel, *needs, key=task.key, resources=task.resources or None, priority=-order
            )
            if not task.is_reference:
                futures[task.key].add_done_callback(arrivals.put)
        while waiting:
            arrival = _next(arrivals)
            if isinstance(arrival, dict):
                tell(cast(News, arrival))
                continue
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
                client.unsubscribe_topic(STUDY_TOPIC + token)
                client.cancel(list(futures.values()))


def release_workers(client: Client, token: str) -> None:
    """End the child processes that a study started on the workers."""
    if client.status == "running":
        with suppress(Exception):
            client.run(close_pool, token, on_error="ignore")
