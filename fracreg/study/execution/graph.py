"""The runs that are left to do, as Dask tasks. Each reference that several runs share is a task of its own."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from fracreg.learning.settings import Training
from fracreg.study.execution.steps import Step
from fracreg.study.execution.tasks import Item, Parcel, Setting
from fracreg.study.results.plan import Plan
from fracreg.study.run import Run
from fracreg.study.runs.perform import Job, run_name
from fracreg.study.runs.records import Record
from fracreg.study.runs.sealed import Sealed
from fracreg.study.study import Study

_STACK = 16
_STACKED_WORK = 20_000
"""Residuals times weights, up to which a step's time is mostly overhead that a stack of seeds can share."""
_BATCH = 100
_TASKS = 100
"""Studies of up to this many jobs get a task for each. A task costs milliseconds, so larger ones are batched."""

Key = tuple[str, str]


class Task(NamedTuple):
    """`run_batch(parcel, *needs)`, on a worker with these resources."""

    key: Key
    parcel: Parcel
    needs: list[Key]
    resources: dict[str, float]
    is_reference: bool = False


class Pending(NamedTuple):
    """A job that is yet to be placed in a task."""

    job: Job
    keys: list[str]
    devices: tuple[str, ...]
    reference_key: str


def resources_for(devices: Sequence[str], gpus: int) -> dict[str, float]:
    """What a worker must have to take a run that is allowed on `devices`, out of so many GPUs."""
    if "cpu" in devices:
        return {}
    return {devices[0]: 1} if len(devices) == 1 and gpus > 1 else {"GPU": 1}


def _stack_size(run: Run) -> int:
    """How many of a run's seeds train side by side."""
    if not (isinstance(run.method, Training) and run.method.basis.linear and run.method.trainer.stacks()):
        return 1
    if run.fit or run.general.timeout or run.work > _STACKED_WORK:
        return 1
    return _STACK if len(run.equation.problem().axes) == 1 else 1


def pending_jobs(
    study: Study, plan: Plan, devices: Sequence[tuple[str, ...]], done: Mapping[str, Record]
) -> list[Pending]:
    """A job for each run or stack of seeds that has no record on this grid."""
    jobs, seen, grid = [], set(), plan.grid_key
    for (label, run), key, allowed, reference in zip(
        study.cells, plan.cell_keys, devices, plan.reference_keys, strict=True
    ):
        if key in seen:
            continue
        seen.add(key)
        seeds, size = [seed for seed in study.seeds if f"{key}-{seed}" not in done], _stack_size(run)
        own = [Job(label, run, seeds[first : first + size]) for first in range(0, len(seeds), size)]
        earlier = {seed: done.get(f"{key}-{seed}") for seed in study.seeds}
        own += [
            Job(label, run, [seed], record) for seed, record in earlier.items() if record and record["grid"] != grid
        ]
        jobs += [
            Pending(job, [f"{key}-{seed}" for seed in job.seeds], allowed, reference if run.reference else "")
            for job in own
        ]
    return jobs


def _family(run: Run) -> str:
    return "_".join(
        part.name.replace("-", "_") for key, part in run.components.items() if key not in ("equation", "reference")
    )


def build_graph(jobs: Sequence[Pending], setting: Setting, gpus: int, batched: bool) -> list[Task]:
    """The tasks, with references before those that need them. A key's first part names its bar on the dashboard."""
    uses, references = Counter(each.reference_key for each in jobs), {}
    for job, _, _, key in jobs:
        if key and key not in references and (uses[key] > 1 or job.run.general.timeout):
            alone = Item(Step.of(Job(job.label, job.run, [])), [], ("cpu",), None)
            references[key] = Task(
                ("reference", f"{job.label or key} #{setting.token}"), Sealed((setting, [alone])), [], {}, True
            )
    tasks, size = list(references.values()), min(_BATCH, math.ceil(len(jobs) / _TASKS)) if batched else 1

    def kind(each: Pending) -> tuple[str, tuple[str, ...]]:
        return _family(each.job.run), each.devices

    for (family, devices), members in groupby(sorted(jobs, key=kind), kind):
        group = list(members)
        for first in range(0, len(group), size):
            batch = group[first : first + size]
            needs = list(dict.fromkeys(each.reference_key for each in batch if each.reference_key in references))
            items = [
                Item(Step.of(job), keys, devices, needs.index(key) if key in needs else None)
                for job, keys, _, key in batch
            ]
            more = sum(len(each.keys) for each in batch) - 1
            others = f" and {more} more" if more else ""
            name = f"{run_name(batch[0].job.label, batch[0].job.seeds[0])}{others} #{setting.token}"
            tasks.append(
                Task(
                    (family, name),
                    Sealed((setting, items)),
                    [references[key].key for key in needs],
                    resources_for(devices, gpus),
                )
            )
    return tasks
