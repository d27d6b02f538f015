"""A study, checked whole."""

import copy
import math
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fracreg.components.contracts import report
from fracreg.components.options import validate
from fracreg.errors import StudyError, blame, quote, suggest
from fracreg.language.domain import Axis
from fracreg.language.parser import NAME
from fracreg.language.tree import terms_of
from fracreg.model.checks import check_observed
from fracreg.model.output import Output
from fracreg.model.problem import Problem
from fracreg.model.quantities import Quantity
from fracreg.study.axes import SELECTION_WORDS
from fracreg.study.devices import require_torch
from fracreg.study.expansion import MAX_RUNS, WHOLE_STUDY, Expansion, Place
from fracreg.study.experiments import ONLY
from fracreg.study.fit import OWN_VARIABLES
from fracreg.study.inputs import Files
from fracreg.study.output import by_axis, output_grid
from fracreg.study.reader import Table, plain, read_study
from fracreg.study.report_keys import check_report, drawn_by
from fracreg.study.run import Run, read_run
from fracreg.study.search import BEST, SCORE, TRIAL, Search, Trial
from fracreg.study.settings import DEVICE, Whole

Source = str | os.PathLike[str] | Mapping[str, Any]
_OF_FILES = ("file", "sheet")
"""The keys whose text must stay as it is on the disk."""
_CHECKED = "Checked {:,} of {:,} settings"
MAX_VALUES = 500_000_000
_LONGEST_NAME = 200
"""In bytes of UTF-8. NetCDF takes 256, and a variable adds an ending."""
RESERVED = frozenset({
    "device_used", "error_estimate", "grid", "iteration", "layout", "log_error", "log_relative_error",
    "loss", "loss_history", "loss_stride", "max_error",
    "mean_error", "measured", "measurement", "message", "other_parameter", "parameter", "reference_error_estimate",
    "rms_error", "run_key", "seconds", "seed", "settings", "standard_error", "status", "trusted_until", "weight",
    "weights",
})  # fmt: skip
"""The names that a result file uses itself."""


class Cell(NamedTuple):
    """A run's settings, with its place on the axes in words."""

    label: str
    run: Run


class Study:
    """The axes, the seeds, the output grid, and a run for each cell.

    A search does not know its cells beforehand. It has those that probe the ends of its space, which set the grid, and
    `of_trials` gives the real ones.
    """

    def __init__(self, source: Source, overrides: Mapping[str, Any] | None = None) -> None:
        path = None if isinstance(source, Mapping) else Path(source)
        self.table: Table = _composed(read_study(path) if path else plain(source))
        self.overrides, self.folder = _composed(plain(overrides or {})), path.parent if path else Path()
        expansion = self._expansion = Expansion(self.table, self.overrides)
        whole = validate(Whole, expansion.whole)
        self.title, self.dimensions = whole.title, expansion.dimensions
        self.devices = _devices(whole.devices)
        swept = [dimension.key for dimension in self.dimensions]
        self.search = None if expansion.search is None else Search(expansion.search, swept)
        self._varied = [*filter(None, swept), *self.overrides, *(self.search.options.space if self.search else ())]
        self.count = expansion.count * (whole.seeds if isinstance(whole.seeds, int) else len(whole.seeds))
        self.count *= self.search.options.trials if self.search else 1
        if self.count > MAX_RUNS:
            causes = f"{'search.trials, ' if self.search else ''}seeds, sweep and variants"
            raise StudyError(f"{causes} make {self.count:,} runs, and the limit is {MAX_RUNS:,}. Split the study.")
        self.seeds = list(range(whole.seeds)) if isinstance(whole.seeds, int) else whole.seeds
        if len(set(self.seeds)) < len(self.seeds):
            raise StudyError(f"seeds = {quote(self.seeds)} repeats a seed.")

        self.places = list(expansion.places())
        self.cells: list[Cell] = []
        self.trials: dict[int, Sequence[Trial]] = {}
        """In a batch of a search: by number, the trial at each place."""
        self.refusals: dict[int, str] = {}
        """In a batch of a search: why a cell cannot be run, by its index. It then holds a probe's run."""
        self.unknowns: dict[str, int] = {}
        """The largest size of each unknown and each observed quantity, which is 0 if it is no vector."""
        self._integrals: set[str] = set()
        self._windows: list[Axis] = []
        self._domains: list[Axis] = []
        self._modes = 0
        self.files = Files(self.folder)
        if self.search:
            probes = list(product(self.places, self.search.probes()))
            for place, trials in probes:
                report(_CHECKED, len(self.cells), len(probes))
                self._add_probe(place, trials)
            self.search.check_figure([run for _, run in self.cells])
        else:
            for place in self.places:
                report(_CHECKED, len(self.cells), len(self.places))
                self._add_cell(place, {})
        output = by_axis(whole.output, self.problem)
        self.grid = output_grid(output, self.problem, self._windows, self._domains)
        given = [name for name, each in output.items() if isinstance(each, list) or each.keys() - {"count", "spacing"}]
        self.ranges = {name: (self.grid[name][0], self.grid[name][-1]) for name in given}
        """The ranges that `[output]` sets. Errors are measured there, and otherwise over each run's own window."""
        self.asked = self.grid if whole.output else {}
        """The grid, if the study asks for one itself."""
        self._check_result()
        if whole.report:
            observed = self.cells[-1].run.observed
            check_report(whole.report, self.problem, observed, self.unknowns, self.dimensions, self.seeds)
        self.drawn = drawn_by(expansion.base | expansion.whole)
        """What its figures show."""

    @property
    def resolved(self) -> Table:
        """The study with its overrides applied. If it has no axes, every default is filled in."""
        table = self._expansion.table()
        if self.dimensions or self.search:
            return table
        as_given = [*WHOLE_STUDY, "data", *(["equation", "fit", "experiments"] if "experiments" in table else [])]
        return self.cells[0].run.settings() | {key: table[key] for key in as_given if key in table}

    def of_trials(self, first: int, trials: Sequence[Sequence[Trial]]) -> "Study":
        """A batch of a search, numbered from `first`, given each trial's values at each place."""
        batch = copy.copy(self)
        batch.cells, batch.trials, batch.refusals = [], dict(enumerate(trials, first)), {}
        for number, values in batch.trials.items():
            for place, trial in zip(self.places, values, strict=True):
                try:
                    with np.errstate(all="ignore"):
                        run, _ = read_run(self._expansion.cell(place, trial), self.files)
                except StudyError as error:
                    run = self.cells[0].run
                    batch.refusals[len(batch.cells)] = str(error)
                batch.cells.append(Cell(self._label(place, {TRIAL: number}), run))
        return batch

    def _label(self, place: Place, more: Mapping[str, Any]) -> str:
        parts = [*(f"{key} = {quote(value)}" for key, value in more.items()), self._expansion.label(place)]
        return ", ".join(filter(None, parts))

    def _add_cell(self, place: Place, trial: Trial) -> None:
        label = self._label(place, trial)
        try:
            table = self._expansion.cell(place, trial)
            with np.errstate(all="ignore"):
                run, problems = read_run(table, self.files)
            require_torch(run)
            self.problem = problems[0]
            for problem, experiment in zip(problems, run.experiments.values(), strict=True):
                self._cover(problem, experiment.equation.output())
                self._note_sizes(problem, run.observed)
            if self.cells and list(run.experiments) != list(self.cells[0].run.experiments):
                raise StudyError("all the runs of a study must have the same [experiments]. Split the study.")
            self._check_parameters(table["equation"])
        except StudyError as error:
            raise StudyError(f"{error} (In the run with {label[:300]}.)" if label else str(error)) from None
        self.cells.append(Cell(label, run))

    def _add_probe(self, place: Place, trials: Sequence[Trial]) -> None:
        """Add the first of some trials that is valid, or else refuse the first."""
        refusals = []
        for trial in trials:
            try:
                return self._add_cell(place, trial)
            except StudyError as error:
                refusals.append(error)
        raise refusals[0]

    def _check_parameters(self, equation: Table) -> None:
        """A varied or overridden parameter that no formula mentions is a slip, and would give identical runs."""
        for key in self._varied:
            if not key.startswith("equation.parameters."):
                continue
            name = key.split(".")[2]
            in_domain = re.search(rf"\b{re.escape(name)}\b", str(equation.get("domain")))
            if name not in self.problem.scope.used and not in_domain:
                known = self.problem.scope.used & equation["parameters"].keys()
                raise StudyError(f"{key} is set, but the equation never mentions {name}. {suggest(name, known)}")

    def _cover(self, problem: Problem, output: Output) -> None:
        """Widen the study's ranges to hold a run's."""
        axes = problem.saved_axes
        windows = [Axis(axis.name, *ends) for axis, ends in zip(axes, output.ranges(axes), strict=True)]
        modes = problem.eigenvalues.number if problem.eigenvalues else 0
        if not self._windows:
            self._windows, self._domains, self._modes = windows, list(axes), modes
        if [axis.name for axis in axes] != [axis.name for axis in self._windows]:
            raise StudyError("equation: all the runs of a study must have the same coordinates. Split the study.")
        if bool(modes) != bool(self._modes):
            raise StudyError("equation.eigenvalues must be in all the runs of a study, or in none. Split the study.")
        self._modes = max(self._modes, modes)
        for known, new in ((self._windows, windows), (self._domains, axes)):
            known[:] = [
                Axis(a.name, min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(known, new, strict=True)
            ]
        self._integrals |= output.integrals.keys()

    def _note_sizes(self, problem: Problem, observed: Mapping[str, str]) -> None:
        sizes = dict(problem.scope.declared)
        for name, text in observed.items():
            if name in sizes or name in problem.names or not re.fullmatch(NAME, name):
                raise StudyError(f"observe.{name} needs a name of its own, of letters, digits and _.")
            quantity = Quantity(problem.scope, f"observe.{name}", text)
            if problem.is_vast and set(terms_of([quantity.formula])) - {problem.term(problem.density)}:
                raise StudyError(f"observe.{name} may hold no derivative or integral above three dimensions.")
            with blame(f"observe.{name} = {quote(text)}"):
                check_observed(problem, quantity)
            sizes[name] = quantity.size
        for name, size in sizes.items():
            if bool(self.unknowns.get(name, size)) != bool(size):
                raise StudyError(f"{name} is a vector in only some runs. Write {name}[1], or split the study.")
            self.unknowns[name] = max(self.unknowns.get(name, 0), size)

    def _check_result(self) -> None:
        taken = {*RESERVED, *self._integrals, *(f"{name}_reference" for name in self.unknowns)}
        taken |= {f"{name}_component" for name, size in self.unknowns.items() if size}
        taken |= {f"fit_{name}{end}" for _, run in self.cells for name in run.fit for end in ("", "_stderr")}
        taken |= set() if ONLY in self.cells[0].run.experiments else {"experiment"}
        taken |= {"mode", "eigenvalues"} if self._modes else set()
        taken |= {f"fit_{name}" for name in OWN_VARIABLES}
        taken |= {f"{name}_standard_error" for name in self.unknowns}
        taken |= {TRIAL, SCORE, BEST} if self.search else set()
        varied = [*(dimension.name for dimension in self.dimensions), *(self.search.names if self.search else ())]
        for name in [*self.grid, *self.unknowns, *varied]:
            if len(name.encode()) > _LONGEST_NAME:
                raise StudyError(f"{quote(name)} is too long a name for the result file. Shorten it.")
            if (
                name in taken
                or re.match(r"measured_|order_\d", name)
                or (name in SELECTION_WORDS and name in self.grid)
            ):
                raise StudyError(
                    f"{quote(name)} cannot name an unknown, a coordinate or an axis: the result file uses "
                    "it. Rename it."
                )
            taken.add(name)
        fields = self.count * (self._modes or 1) * sum(size or 1 for size in self.unknowns.values())
        values = fields * math.prod(map(len, self.grid.values()))
        if values > MAX_VALUES:
            raise StudyError(
                f"{self.count:,} runs on this output grid make {values:,} values, and the limit is "
                f"{MAX_VALUES:,}. Set a coarser [output]."
            )


def _composed(value: Any) -> Any:
    """With text in Unicode's composed form, to which NetCDF changes every name: the ohm sign becomes an omega."""
    if isinstance(value, dict):
        return {_composed(key): each if key.endswith(_OF_FILES) else _composed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_composed(each) for each in value]
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def _devices(devices: list[str]) -> list[str]:
    if "auto" in devices and len(devices) > 1:
        raise StudyError(f'devices = {quote(devices)} mixes "auto" with others. Keep one kind.')
    for device in devices:
        if not re.fullmatch(DEVICE, device):
            raise StudyError(f'devices has {quote(device)}. Choose from "cpu", "cuda", "cuda:0" and so on, or "auto".')
    return list(dict.fromkeys(devices))
