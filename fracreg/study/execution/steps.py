"""The units of work. Whatever goes wrong inside one becomes its result."""

import traceback
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from fracreg.errors import StudyError
from fracreg.registry import registry
from fracreg.study.execution.child import Send, reporter
from fracreg.study.runs.judge import Grids, Reference, solve_reference
from fracreg.study.runs.perform import Job, perform
from fracreg.study.runs.sealed import Sealed
from fracreg.study.runs.threads import one_thread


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
    for word in run.words:  # Those from a notebook come with the run.
        if registry().entry_of(word) is None:
            registry().add(word)
    try:
        with one_thread(run.trains), np.errstate(all="ignore"):
            if step.timeout:
                send("begun", None)
            if step.seeds:
                return perform(job, step.reference, grids, step.device, reporter(send))
            assert run.reference is not None
            return solve_reference(run.equation.problem(), run.reference)
    except StudyError as error:
        return step.failure("failed", str(error))
    except MemoryError:
        return step.failure("failed", "it ran out of memory. Use fewer points, a smaller basis, or fewer workers.")
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{place.name} ({PureWindowsPath(place.filename).name}, line {place.lineno})"
        return step.failure(
            "failed",
            f"{type(error).__name__} in {where}: {str(error)[:1000]}. Call fracreg.solve on this run to debug it.",
        )
