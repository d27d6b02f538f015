"""The shape of a study's result: its axes, and the key that identifies each run."""

import hashlib
import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

from fracreg.arrays import Array
from fracreg.components.contracts import Solver, report
from fracreg.model.measurements import Measurements
from fracreg.registry import OWN, WORDS, registry
from fracreg.study.experiments import ONLY
from fracreg.study.inputs import Archive
from fracreg.study.results.fingerprint import fingerprint
from fracreg.study.run import Run
from fracreg.study.search import TRIAL
from fracreg.study.study import Study

FORMAT_VERSION = 1
_NUMERICAL = ("numpy", "scipy", "mpmath", "pymittagleffler")
_LIBRARIES = (*_NUMERICAL, "xarray", "dask")
_JUDGE_LETTERS = 12
_BY_CELL = ("cell_keys", "settings", "reference_keys", "data_keys", "tried")


def digest(value: Any) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def grid_digest(grid: Mapping[str, Array]) -> str:
    """The same for the points of each coordinate."""
    return digest({name: hashlib.sha256(points.astype("<f8").data).hexdigest() for name, points in grid.items()})


def _data_digest(measurements: Measurements) -> str:
    total = hashlib.sha256()
    for name, (points, values, uncertainties) in measurements.items():
        total.update(name.encode())
        for array in (*points, values, *([] if uncertainties is None else [uncertainties])):
            total.update(array.tobytes())
    return total.hexdigest()


@dataclass(frozen=True)
class Plan:
    """JSON values for the journal, apart from the grid. Lists by cell have the last axis running fastest."""

    axes: dict[str, list[Any]]
    """The labels of each axis. A search's trial comes first, and the seed comes last."""
    grid: dict[str, Array]
    unknowns: list[str]
    parameters: list[str]
    cell_keys: list[str]
    settings: list[str]
    reference_keys: list[str]
    """Equal for cells that share their reference. Empty for a fit, whose reference is its own."""
    data_keys: list[str]
    attributes: dict[str, Any]
    sizes: dict[str, int] = field(default_factory=dict)
    """Of those unknowns that are vectors."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The numbers of the tables and the large arrays, as an `Archive` holds them."""
    experiments: list[str] = field(default_factory=list)
    tried: list[dict[str, Any]] = field(default_factory=list)
    """In a search, each cell's labels of the searched keys, by the name of their variable."""

    @property
    def keys(self) -> list[str]:
        """The key of each run."""
        return [f"{key}-{seed}" for key in self.cell_keys for seed in self.axes["seed"]]

    @cached_property
    def grid_key(self) -> str:
        """Identifies the output grid."""
        return grid_digest(self.grid)

    def without_trials(self) -> "Plan":
        """That of a search which has not begun."""
        empty: dict[str, Any] = {name: [] for name in _BY_CELL}
        return replace(self, axes=self.axes | {TRIAL: []}, **empty)

    def followed_by(self, batch: "Plan") -> "Plan":
        """That of a search, with a further batch of trials."""
        joined = {name: getattr(self, name) + getattr(batch, name) for name in _BY_CELL}
        axes = self.axes | {TRIAL: self.axes[TRIAL] + batch.axes[TRIAL]}
        return replace(self, axes=axes, inputs=self.inputs | batch.inputs, **joined)


def solved_part(run_key: str) -> str:
    """Equal for runs that have the same solution, however they are judged."""
    cell, _, seed = run_key.partition("-")
    return f"{cell.partition('.')[0]}-{seed}"


def _only_judging(run: Run) -> tuple[str, ...]:
    """The settings that can change without changing a run's solution. A fit's status rests on more than is saved."""
    if run.fit:
        return ()
    is_adaptive = isinstance(run.method, Solver) and run.method.adaptive
    return ("reference",) if is_adaptive else ("reference", "tolerance", "observe")


def _code_of(run: Run, with_reference: bool = True) -> list[Any]:
    """A class of the package, and the plugins' classes and functions that a run uses."""
    parts = [part for key, part in run.components.items() if with_reference or key != "reference"]
    return [Plan, *map(type, parts), *run.words]


def code_of(study: Study) -> list[Any]:
    """The same for all of a study's runs."""
    return list(dict.fromkeys(each for _, run in study.cells for each in _code_of(run)))


def _tried(study: Study) -> list[dict[str, Any]]:
    if not study.search:
        return []
    space = dict(zip(study.search.names, study.search.space, strict=True))
    trials = [trial for at_places in study.trials.values() for trial in at_places]
    return [{name: each.label(trial[each.key]) for name, each in space.items()} for trial in trials]


def make_plan(study: Study, archive: Archive | None = None) -> Plan:
    """A cell's key has two parts: all that decides its solution, and then what only judges that."""
    code = {each: fingerprint(each) for each in code_of(study)}
    numerical = {name: version(name) for name in _NUMERICAL}
    of_training = {"torch": version("torch")} if any(run.trains for _, run in study.cells) else {}
    data_digests: dict[int, str] = {}
    keys, settings, references, data = [], [], [], []
    archive = archive or Archive()
    for number, (_, run) in enumerate(study.cells):
        report("{:,} of {:,} runs compared with earlier ones", number, len(study.cells))
        settings.append(archive.dumps(run.settings()))
        table = json.loads(settings[-1])
        measured = [each.measurements for each in run.experiments.values() if each.measurements]
        data_digests |= {id(each): _data_digest(each) for each in measured if id(each) not in data_digests}
        data.append("".join(data_digests[id(each)] for each in measured))
        judging = {key: table.pop(key, None) for key in _only_judging(run)}
        judge = [judging, study.ranges, run.reference and code[type(run.reference.solver)]]
        used = [[code[each] for each in _code_of(run, bool(run.fit))], numerical, of_training if run.trains else {}]
        solved = digest([table | {"timeout": None}, data[-1], used, study.ranges if run.fit else None])
        keys.append(f"{solved}.{digest(judge)[:_JUDGE_LETTERS]}")
        table |= judging
        shared = digest([table["equation"], table["reference"], table.get("observe")]) if run.reference else "none"
        references.append("" if run.fit else shared)
    for index, refusal in study.refusals.items():
        keys[index], settings[index] = digest(["refused", refusal]), "{}"
    entries = [
        entry
        for entry in registry().entries
        if entry.component in code and not (entry.kind in WORDS and entry.package == OWN)
    ]
    libraries = list(_LIBRARIES)
    if any(run.trains for _, run in study.cells):
        libraries.append("torch")
    if study.search:
        libraries.append("optuna")
    attributes = {
        "format_version": FORMAT_VERSION,
        "title": study.title,
        "unknowns": json.dumps(list(study.unknowns), ensure_ascii=False),
        "coordinates_order": json.dumps(list(study.grid), ensure_ascii=False),
        "time_coordinate": "" if study.problem.time is None else study.problem.names[study.problem.time],
        "study": archive.dumps(study.resolved),
        "fracreg_version": version("fracreg"),
        "code": json.dumps(dict(sorted(code.values())) | numerical | of_training, ensure_ascii=False),
        "plugins": json.dumps(
            dict(sorted((f"{e.kind} {e.component.name}", f"{e.package} {e.version}".strip()) for e in entries))
        ),
        "libraries": json.dumps({"python": platform.python_version()} | {name: version(name) for name in libraries}),
    }
    axes = {dimension.name: dimension.labels for dimension in study.dimensions} | {"seed": study.seeds}
    if study.search:
        attributes["search"] = study.search.description()
        axes = {TRIAL: list(study.trials)} | axes
    parameters = list({name: None for _, run in study.cells for name in run.fit})
    sizes = {name: size for name, size in study.unknowns.items() if size}
    unknowns = list(study.unknowns)
    experiments = [name for name in study.cells[0].run.experiments if name != ONLY]
    return Plan(
        axes,
        study.grid,
        unknowns,
        parameters,
        keys,
        settings,
        references,
        data,
        attributes,
        sizes,
        archive.numbers,
        experiments,
        _tried(study),
    )
