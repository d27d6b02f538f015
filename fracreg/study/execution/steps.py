"""The units of work. Whatever goes wrong inside one becomes its result."""

import pickle
import traceback
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import cloudpickle
import numpy as np

from fracreg.errors import StudyError
from fracreg.study.execution.child import Send, reporter
from fracreg.study.runs.judge import Grids, Reference, solve_reference
from fracreg.study.runs.perform import Job, perform
from fracreg.study.runs.threads import one_thread

Content = TypeVar("Content")


class Sealed(Generic[Content]):
    """Something that travels as bytes, and is unpickled only by whoever opens it.

    Dask then does not search it, and a notebook's classes are never rebuilt in the process that defined them.
    """

    def __init__(self, content: Content) -> None:
        self._content: Content | None = content
        self._bytes = b""

    def __getstate__(self) -> dict[str, Any]:
        self._bytes = self._bytes or cloudpickle.dumps(self._content)
        return {"_content": None, "_bytes": self._bytes}

    def open(self) -> Content:
        """The content."""
        content: Content = pickle.loads(self._bytes) if self._content is None else self._content
        return content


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

    def failure(self, status: str, message: str) -> Any:
        """The result if it cannot be completed."""
        if not self.seeds:
            return Reference(status="unverified", message=message)
        return [{"status": status, "message": message, "device_used": self.device}] * len(self.seeds)


def carry_out(step: Step, grids: Grids, send: Send) -> Any:
    """A reference, or a record for each seed."""
    job = step.job.open()._replace(seeds=step.seeds)
    run = job.run
    try:
        with one_thread(run.trains), np.errstate(all="ignore"):
            if step.timeout:
                send("begun", None)
            if step.seeds:
                return perform(job, step.reference, grids, step.device, reporter(send))
            assert run.reference is not None
            return solve_reference(run.equation.problem(), run.reference, grids)
    except StudyError as error:
        return step.failure("failed", str(error))
    except MemoryError:
        return step.failure("failed", "it ran out of memory. Use fewer points, a smaller basis, or fewer workers.")
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{place.name} ({place.filename.replace(chr(92), '/').rpartition('/')[2]}, line {place.lineno})"
        return step.failure(
            "failed",
            f"{type(error).__name__} in {where}: {str(error)[:1000]}. Call fracreg.solve on this run to debug it.",
        )
