"""The one record of a run with several experiments. What differs between them has a first axis, `experiment`."""

import json
from collections.abc import Mapping

import numpy as np

from fracreg.components.bases import Basis
from fracreg.components.contracts import Solver
from fracreg.inference.experiments import Experiment
from fracreg.model.solution import Solution
from fracreg.study.experiments import ONLY
from fracreg.study.runs.records import Field, Record, restore_solution

_WORST = {
    **dict.fromkeys(("max_error", "mean_error", "rms_error", "error_estimate", "reference_error_estimate"), max),
    "standard_error": max,
    "trusted_until": min,
}
"""The figures of which the run as a whole has the worst."""


def joined(records: Mapping[str, Record]) -> Record:
    """From the record of each experiment's solution."""
    if ONLY in records:
        return records[ONLY]
    whole: Record = {}
    for key, first in next(iter(records.values())).items():
        values = [record[key] for record in records.values() if key in record]
        if key == "weights":
            whole[key] = Field(first.dims, np.concatenate([each.values for each in values]))
        elif key in _WORST:
            whole[key] = _WORST[key](values)
        elif key in ("layout", "seconds") or key.startswith("fit_"):
            whole[key] = first
        elif len(values) == len(records):
            dims, arrays = (first.dims, [each.values for each in values]) if isinstance(first, Field) else ((), values)
            whole[key] = Field(("experiment", *dims), np.array(arrays))
    parts = {
        name: {key: record[key] for key in ("layout", *_WORST) if key in record}
        | {"weights": len(record["weights"].values) if "weights" in record else 0}
        for name, record in records.items()
    }
    return whole | {"layout": json.dumps({"experiments": parts})}


def split(record: Record) -> dict[str, Record]:
    """What each experiment's solution is restored from."""
    if not (parts := json.loads(record["layout"]).get("experiments")):
        return {ONLY: record}
    weights = record["weights"].values if "weights" in record else np.empty(0)
    pieces = np.split(weights, np.cumsum([part["weights"] for part in parts.values()])[:-1])
    return {
        name: record | part | {"weights": Field(("weight",), own)}
        for (name, part), own in zip(parts.items(), pieces, strict=True)
    }


def restore_solutions(
    record: Record, experiments: Mapping[str, Experiment], method: Basis | Solver
) -> dict[str, Solution]:
    """The solution of each experiment."""
    return {name: restore_solution(own, experiments[name], method) for name, own in split(record).items()}


def first_of(solutions: Mapping[str, Solution]) -> Solution:
    """The first experiment's solution, through which the others are reached."""
    first = next(iter(solutions.values()))
    first.experiments = {} if ONLY in solutions else dict(solutions)
    return first
