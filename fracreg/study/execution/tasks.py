"""What Dask runs: a batch of jobs, or a reference, under supervision."""

import math
import pickle
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from fracreg.errors import StudyError
from fracreg.machine import total_memory
from fracreg.study.execution.sandbox import Sandbox, pool
from fracreg.study.execution.steps import DEBUG_ADVICE, News, Step, carry_out
from fracreg.study.runs.judge import Grids, Reference
from fracreg.study.runs.records import Record
from fracreg.study.runs.sealed import Sealed

PROGRESS_TOPIC = "fracreg-progress"
"""The news of all studies, for the dashboard."""
STUDY_TOPIC = "fracreg-study-"
"""With a study's token: its news and its early records, for its client."""
_LOOK_SECONDS = 0.25
"""Between looks at a run's memory."""
_HOLD_SECONDS = 0.8
"""For which finished records may wait for the rest of their batch."""
_CRASHES, _KILLS = 2, 4
"""How often a run's process may crash, or be killed as it might be from outside, before the run is blamed."""


class Setting(NamedTuple):
    """What all the tasks of a study share."""

    token: str
    grids: Grids
    code: dict[str, str]
    memory: int | None
    """The bytes that one run may hold, if the worker has no limit of its own."""


class Item(NamedTuple):
    """A job with its runs' keys, the devices it may use, and which of the task's references is its own."""

    step: Step
    keys: Sequence[str]
    devices: tuple[str, ...]
    reference: int | None


Parcel = Sealed[tuple[Setting, Sequence[Item]]]


class _Death(NamedTuple):
    """Why a sandbox must go, and how many such ends in a row prove that the step is at fault."""

    status: str
    cause: str
    proof: int = 1


def late(timeout: float) -> str:
    """The message of a run that passed its time limit."""
    return f"it passed its timeout of {timeout:g} s. Raise timeout, or ask for less."


def _death_by(code: int) -> _Death:
    if code >= 0:
        return _Death("failed", f"its process crashed, exiting with status {code}. {DEBUG_ADVICE}", _CRASHES)
    name = f"{signal.Signals(-code).name} ({signal.strsignal(-code)})"
    if -code in (signal.SIGKILL, signal.SIGTERM):
        cause = f"its process was killed by {name} each time, as happens when memory runs out."
        return _Death("failed", f"{cause} {DEBUG_ADVICE}", _KILLS)
    return _Death("failed", f"its process crashed with {name}. {DEBUG_ADVICE}", _CRASHES)


class _Supervisor:
    """Carries out steps in a sandbox, and turns its death into the failure of the one step at fault."""

    def __init__(self, setting: Setting, tell: Callable[[News], None], memory: float) -> None:
        self.setting, self.tell, self.memory, self.pool = setting, tell, memory, pool(setting.token)
        self.results: list[Any] = []
        self.idle: Callable[[], None] = lambda: None

    def run(self, steps: Sequence[Step]) -> list[Any]:
        deaths = 0
        while len(self.results) < len(steps):
            first, sandbox = len(self.results), self.pool.take()
            sandbox.ask((steps[first:], self.setting.grids, self.setting.code))
            death = self._follow(sandbox, steps)
            if death is None:
                self.pool.give(sandbox)
                break
            self.pool.discard(sandbox)
            self.pool.require_open()  # The end of the study is no fault of the run.
            step = steps[len(self.results)]
            self.tell(News(run=step.name, place=""))
            deaths = deaths + 1 if len(self.results) == first else 1
            if deaths >= death.proof:
                self.results.append(self._blame(step, death))
                deaths = 0
        return self.results

    def _blame(self, step: Step, death: _Death) -> Any:
        if len(step.seeds) <= 1:
            return step.failure(death.status, death.cause)
        singles = [step._replace(seeds=[seed]) for seed in step.seeds]
        return [record for (record,) in _Supervisor(self.setting, self.tell, self.memory).run(singles)]

    def _follow(self, sandbox: Sandbox, steps: Sequence[Step]) -> _Death | None:
        """Collect results until there are all, or until the sandbox must go."""
        deadline, look = math.inf, time.monotonic() + _LOOK_SECONDS
        while len(self.results) < len(steps):
            timeout = steps[len(self.results)].timeout or 0
            match sandbox.reply(min(look, deadline) - time.monotonic()):
                case "begun", seconds:
                    deadline = time.monotonic() + seconds
                case "done", result:
                    self.results.append(result)
                    deadline = math.inf
                case "news", news:
                    self.tell(news)
                case "refused", why:
                    raise StudyError(f"a worker cannot run this study: {why}. Install the same code on every worker.")
                case "ended", code:
                    return _death_by(code)
            if time.monotonic() >= deadline:
                return _Death("timeout", late(timeout))
            if time.monotonic() >= look and len(self.results) < len(steps):
                self.idle()
                look = time.monotonic() + _LOOK_SECONDS
                if sandbox.memory() > self.memory:
                    cause = f"it ran out of memory, passing {self.memory / 1e9:.3g} GB."
                    return _Death("failed", f"{cause} Ask for less, or use fewer workers.")
        return None


def worker_device(resources: Mapping[str, float]) -> str | None:
    """The GPU of a worker: the one that a resource names, or the first that it can see."""
    return next((name for name in resources if name.startswith("cuda:")), "cuda:0" if "GPU" in resources else None)


def _steps(items: Sequence[Item], references: Sequence[Reference], gpu: str | None) -> list[Step]:
    return [
        step._replace(
            device=gpu if gpu and gpu in devices else devices[0], reference=None if index is None else references[index]
        )
        for step, _, devices, index in items
    ]


def _records(items: Sequence[Item], results: Sequence[Any]) -> dict[str, Record]:
    pairs = zip(items, results, strict=False)
    return {key: record for item, found in pairs for key, record in zip(item.keys, found, strict=True)}


def run_here(
    accept: Callable[[dict[str, Record]], None], tell: Callable[[News], None], parcel: Parcel, *references: Reference
) -> Reference | None:
    """A task of one job, in this process unless it has a time limit. Gives the reference, if the job is one."""
    setting, items = parcel.open()
    (step,) = _steps(items, references, None)
    if step.timeout:
        (result,) = _Supervisor(setting, tell, setting.memory or math.inf).run([step])
    else:
        result = carry_out(step, setting.grids, lambda kind, news: tell(news))
    if isinstance(result, Reference):
        return result
    accept(_records(items, [result]))
    return None


def run_batch(parcel: Parcel, *references: Reference) -> Any:
    """On a worker: sealed records by key, or for a job with no seeds its reference."""
    from distributed import get_worker

    worker, (setting, items) = get_worker(), parcel.open()
    publish = partial(worker.log_event, STUDY_TOPIC + setting.token)
    sent, started = 0, time.monotonic()

    def tell(news: News) -> None:
        publish(news)
        worker.log_event(PROGRESS_TOPIC, {"study": setting.token, **news})

    def flush() -> None:
        """A slow run must not keep the finished ones of its batch from the journal."""
        nonlocal sent
        if sent < len(supervisor.results) and time.monotonic() > started + _HOLD_SECONDS:
            publish(pickle.dumps(_records(items[sent:], supervisor.results[sent:])))
            sent = len(supervisor.results)

    supervisor = _Supervisor(setting, tell, worker.memory_manager.memory_limit or setting.memory or total_memory())
    supervisor.idle = flush
    results = supervisor.run(_steps(items, references, worker_device(worker.state.total_resources)))
    return Sealed(_records(items, results)) if items[0].step.seeds else results[0]


def code_differences(token: str, code: dict[str, str]) -> str:
    """How the code that this worker would run differs from the client's."""
    sandbox = pool(token).take()
    sandbox.ask(([], None, code))
    kind, content = sandbox.replies.get()
    pool(token).give(sandbox)
    return "its Python cannot import fracreg" if kind == "ended" else str(content or "")
