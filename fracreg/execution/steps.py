"""The units of work. Whatever goes wrong inside one becomes its result."""

import traceback
from typing import Any, NamedTuple

import numpy as np

from fracreg.errors import StudyError
from fracreg.execution.child import Send, reporter
from fracreg.runs.judge import Grids, Reference, solve_reference
from fracreg.runs.perform import Job, perform
from fracreg.runs.threads import one_thread


class Step(NamedTuple):
    """A job, or if it has no seeds, its reference alone."""

    job: Job
    grids: Grids
    device: str = "cpu"
    reference: Reference | None = None

    def failure(self, status: str, message: str) -> Any:
        """The result if it cannot be completed."""
        if not self.job.seeds:
            return Reference(status="unverified", message=message)
        return [{"status": status, "message": message, "device_used": self.device}] * len(self.job.seeds)


def carry_out(step: Step, send: Send) -> Any:
    """A reference, or a record for each seed."""
    run = step.job.run
    try:
        with one_thread(run.trains), np.errstate(all="ignore"):
            send("begun", None)
            if step.job.seeds:
                return perform(step.job, step.reference, step.grids, step.device, reporter(send))
            assert run.reference is not None
            return solve_reference(run.equation.problem(), run.reference, step.grids)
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
