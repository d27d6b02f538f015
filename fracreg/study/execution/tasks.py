"""What Dask runs: a batch of jobs, or a reference, under supervision."""

import pickle
import queue
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fracreg.errors import StudyError
from fracreg.machine import total_memory
from fracreg.study.execution.sandbox import Sandbox, pool
from fracreg.study.execution.steps import Step, carry_out
from fracreg.study.runs.judge import Grids, Reference
from fracreg.study.runs.perform import run_name
from fracreg.study.runs.records import Record
from fracreg.study.runs.sealed import Sealed

LOSS_TOPIC = "fracreg-loss"
_PATIENCE = 0.25
"""The seconds between looks at a run's memory."""
_HOLD = 0.8
"""The seconds for which finished records may wait for the rest of their batch."""
_KILLS = 4
"""How often a run's process may be killed, as it might be from outside, before the run is blamed."""


class Setting(NamedTuple):
    """What all the tasks of a study share."""

    token: str
    grids: Grids
    code: dict[str, str]
    memory: int | None
    """The bytes that one run may hold, if the worker has no limit of its own."""
    isolated: bool
    """Whether every run gets a child process. One with a time limit always does."""


class Item(NamedTuple):
    """A job with its runs' keys, the devices it may use, and which of the task's references is its own."""

    step: Step
    keys: Sequence[str]
    devices: tuple[str, ...]
    reference: int | None


Parcel = Sealed[tuple[Setting, Sequence[Item]]]


def worker_device(resources: Mapping[str, float]) -> str | None:
    """The GPU of a worker: the one that a resource names, or the first that it can see."""
    return next((name for name in resources if name.startswith("cuda:")), "cuda:0" if "GPU" in resources else None)


def _worker() -> Any:
    from distributed import get_worker

    return get_worker()


class _Supervisor:
    """Carries out steps in a sandbox, and turns its death into the failure of the one step at fault."""

    def __init__(self, setting: Setting, publish: Callable[[str, Any], None], memory: float) -> None:
        self.setting, self.publish, self.memory, self.pool = setting, publish, memory, pool(setting.token)
        self.results: list[Any] = []
        self.idle: Callable[[], None] = lambda: None

    def run(self, steps: Sequence[Step]) -> None:
        deaths = 0
        while len(self.results) < len(steps):
            first, sandbox = len(self.results), self.pool.take()
            sandbox.ask((steps[first:], self.setting.grids, self.setting.code))
            status, cause, chances = self._follow(sandbox, steps)
            if status == "ok":
                return self.pool.give(sandbox)
            self.pool.discard(sandbox)
            deaths = deaths + 1 if len(self.results) == first else 1
            if deaths >= chances:
                self.pool.give(self.pool.take())  # Raises if the study was cancelled, which is no fault of the run.
                self.results.append(self._blame(steps[len(self.results)], status, cause))
                deaths = 0
        return None

    def _blame(self, step: Step, status: str, cause: str) -> Any:
        if len(step.seeds) <= 1:
            return step.failure(status, cause)
        alone = _Supervisor(self.setting, self.publish, self.memory)
        alone.run([step._replace(seeds=[seed]) for seed in step.seeds])
        return [record for (record,) in alone.results]

    def _follow(self, sandbox: Sandbox, steps: Sequence[Step]) -> tuple[str, str, int]:
        """Collect results. Gives a status, and for a failure its cause and how many of them prove the fault."""
        deadline, look = None, time.monotonic() + _PATIENCE
        while len(self.results) < len(steps):
            step = steps[len(self.results)]
            try:
                kind, content = sandbox.replies.get(timeout=max(0, min(look, deadline or look) - time.monotonic()))
            except queue.Empty:
                kind, content = "", None
            now, timeout = time.monotonic(), step.timeout
            if kind == "begun" and timeout:
                deadline = now + (timeout if step.seeds else max(10 * timeout, 60))
            elif kind == "done":
                self.results.append(content)
                deadline = None
            elif kind == "progress":
                self.publish(
                    LOSS_TOPIC,
                    {"study": self.setting.token, "run": run_name(step.label, step.seeds[0]), "points": content},
                )
            elif kind == "refused":
                raise StudyError(f"a worker cannot run this study: {content}. Install the same code on every worker.")
            elif kind == "ended":
                return "failed", *_cause_of_death(content)
            if deadline is not None and now >= deadline:
                return "timeout", late(timeout or 0), 1
            if now >= look:
                self.idle()
                look = now + _PATIENCE
                if sandbox.memory() > self.memory:
                    return (
                        "failed",
                        f"it ran out of memory, passing {self.memory / 1e9:.3g} GB. Ask for less, or use "
                        "fewer workers.",
                        1,
                    )
        return "ok", "", 0


def late(timeout: float) -> str:
    """The message of a run that passed its time limit."""
    return f"it passed its timeout of {timeout:g} s. Raise timeout, or ask for less."


def _cause_of_death(code: int) -> tuple[str, int]:
    advice = "Call fracreg.solve on this run to debug it."
    if code >= 0:
        return f"its process crashed, exiting with status {code}. {advice}", 2
    name = f"{signal.Signals(-code).name} ({signal.strsignal(-code)})"
    if -code in (signal.SIGKILL, signal.SIGTERM):
        return f"its process was killed by {name} each time, as happens when memory runs out. {advice}", _KILLS
    return f"its process crashed with {name}. {advice}", 2


def run_batch(parcel: Parcel, *references: Reference) -> Any:
    """Sealed records by key, or for a job with no seeds its reference."""
    setting, items = parcel.open()
    worker = _worker() if setting.isolated else None
    gpu = worker_device(worker.state.total_resources) if worker else None
    steps = [
        step._replace(
            device=gpu if gpu and gpu in devices else devices[0], reference=None if index is None else references[index]
        )
        for step, _, devices, index in items
    ]
    memory = (worker and worker.memory_manager.memory_limit) or setting.memory or total_memory()
    supervisor = _Supervisor(setting, worker.log_event if worker else lambda topic, message: None, memory)
    sent, started = 0, time.monotonic()

    def records(first: int) -> dict[str, Record]:
        pairs = zip(items[first:], supervisor.results[first:], strict=False)
        return {key: record for item, found in pairs for key, record in zip(item.keys, found, strict=True)}

    def flush() -> None:
        """A slow run must not keep the finished ones of its batch from the journal."""
        nonlocal sent
        if worker and sent < len(supervisor.results) and time.monotonic() > started + _HOLD:
            worker.log_event(setting.token, pickle.dumps(records(sent)))
            sent = len(supervisor.results)

    supervisor.idle = flush
    if worker or steps[0].timeout:
        supervisor.run(steps)
    else:
        supervisor.results = [carry_out(step, setting.grids, lambda kind, content: None) for step in steps]
    return Sealed(records(0)) if steps[0].seeds else supervisor.results[0]


def code_differences(token: str, code: dict[str, str]) -> str:
    """How the code that this worker would run differs from the client's."""
    sandbox = pool(token).take()
    sandbox.ask(([], None, code))
    kind, content = sandbox.replies.get()
    pool(token).give(sandbox)
    return "" if kind == "ready" else str(content) if kind == "refused" else "its Python cannot import fracreg"
