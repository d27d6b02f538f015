"""The units of work. Whatever goes wrong inside one becomes its result."""

import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from fracreg.components.contracts import Listener
from fracreg.errors import StudyError
from fracreg.registry import registry
from fracreg.study.runs.judge import Grids, Reference, solve_reference
from fracreg.study.runs.perform import Job, perform, run_name
from fracreg.study.runs.sealed import Sealed
from fracreg.study.runs.threads import one_thread

DEBUG_ADVICE = "Call fracreg.solve on this run to debug it."
_NEWS_SECONDS = 0.5
"""Between two reports of a run. One that ends sooner sends none."""
_NEWS_POINTS = 20
"""Of a loss curve, in each report."""
_REFERENCE_TIMEOUTS, _LEAST_REFERENCE_SECONDS = 10, 60
"""A reference serves several runs and works to more digits, so its time limit is longer than theirs."""

Send = Callable[[str, Any], None]


class News(TypedDict):
    """Of a run under way: where it is (nowhere, once it has ended), its latest losses, or a note for the user."""

    run: str
    place: NotRequired[str]
    points: NotRequired[list[tuple[int, float]]]
    note: NotRequired[str]


class Step(NamedTuple):
    """A job for some seeds, or with no seeds, its reference alone."""

    job: Sealed[Job]
    label: str
    seeds: Sequence[int]
    timeout: float | None
    device: str = "cpu"
    reference: Reference | None = None

    @classmethod
    def of(cls, job: Job) -> "Step":
        """The step for a whole job."""
        return cls(Sealed(job), job.label, job.seeds, job.run.general.timeout)

    @property
    def name(self) -> str:
        """In words."""
        return run_name(self.label, self.seeds[0]) if self.seeds else f"the reference of {self.label or 'the study'}"

    def failure(self, status: str, message: str) -> Any:
        """The result if it cannot be completed."""
        if not self.seeds:
            return Reference(status="unverified", message=message)
        return [{"status": status, "message": message, "device_used": self.device}] * len(self.seeds)


class _Reporter(Listener):
    """Sends the news of one step."""

    def __init__(self, run: str, send: Send) -> None:
        self._run, self._send, self._due = run, send, time.monotonic() + _NEWS_SECONDS
        self._points: list[tuple[int, float]] = []
        self._template = "starting"
        self._values: Sequence[object] = ()
        self._has_reported = self._has_noted = False

    def report(self, template: str, values: Sequence[object]) -> None:
        self._template, self._values = template, values
        self.pulse()

    def pulse(self) -> None:
        if time.monotonic() > self._due:
            points = self._points[:: len(self._points) // _NEWS_POINTS + 1]
            self._send("news", News(run=self._run, place=self._template.format(*self._values), points=points))
            self._points, self._due, self._has_reported = [], time.monotonic() + _NEWS_SECONDS, True

    def loss(self, step: int, loss: float) -> None:
        self._points.append((int(step), float(loss)))
        self.report("step {:,}, loss {:.2e}", self._points[-1])

    def note(self, message: str) -> None:
        if not self._has_noted:  # A fit would repeat it for each of its solves.
            self._send("news", News(run=self._run, note=message))
        self._has_noted = True

    def end(self) -> None:
        if self._has_reported:
            self._send("news", News(run=self._run, place=""))


def carry_out(step: Step, grids: Grids, send: Send) -> Any:
    """A reference, or a record for each seed."""
    job = step.job.open()._replace(seeds=step.seeds)
    run = job.run
    for word in run.words:  # Those from a notebook come with the run.
        if registry().entry_of(word) is None:
            registry().add(word)
    reporter = _Reporter(step.name, send)
    try:
        with one_thread(run.trains), np.errstate(all="ignore"), reporter.listening():
            if step.timeout:
                longer = max(_REFERENCE_TIMEOUTS * step.timeout, _LEAST_REFERENCE_SECONDS)
                send("begun", step.timeout if step.seeds else longer)
            if step.seeds:
                return perform(job, step.reference, grids, step.device, reporter.loss)
            assert run.reference is not None
            return solve_reference(run.equation.problem(), run.reference)
    except StudyError as error:
        return step.failure("failed", str(error))
    except MemoryError:
        return step.failure("failed", "it ran out of memory. Use fewer points, a smaller basis, or fewer workers.")
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{place.name} ({PureWindowsPath(place.filename).name}, line {place.lineno})"
        return step.failure("failed", f"{type(error).__name__} in {where}: {str(error)[:1000]}. {DEBUG_ADVICE}")
    finally:
        reporter.end()
