"""A result's runs as data frames."""

import json
import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fracreg.arrays import Array
from fracreg.model.output import component_names, shown_components
from fracreg.study.results.dataset import grid_dims, run_dims, search_of, time_dim
from fracreg.study.runs.judge import SEVERITY
from fracreg.study.search import SCORE, TRIAL

_FIGURES = (
    "log_error",
    "max_error",
    "rms_error",
    "error_estimate",
    "standard_error",
    "loss",
    "fit_rms",
    "fit_aic",
    "seconds",
)


def _by_component(dataset: xr.Dataset) -> tuple[xr.Dataset, dict[str, int]]:
    """With a few components of each vector, and any that were measured, as unknowns of their own.

    Also the names of all those unknowns, each with the number by which `measured_unknown` refers to it.
    """
    measured = set(np.unique(dataset["measured_unknown"])) if "measured_unknown" in dataset else set()
    numbers, first = {}, 0
    for name in json.loads(dataset.attrs["unknowns"]):
        dim = f"{name}_component"
        size = dataset.sizes[dim] if dim in dataset[name].dims else 0
        for index, own in enumerate(component_names(name, size)):
            if size and index not in shown_components(size) and first + index not in measured:
                continue
            numbers[own] = first + index
            for end in [end for end in ("", "_reference") if size and name + end in dataset]:
                dataset = dataset.assign({own + end: dataset[name + end].isel({dim: index}, drop=True)})
        first += size or 1
    return dataset, numbers


def _by_experiment(dataset: xr.Dataset, numbers: dict[str, int]) -> tuple[xr.Dataset, dict[str, int]]:
    """With each experiment's unknowns as unknowns of their own, and their numbers."""
    if "measured_experiment" not in dataset:
        return dataset, numbers
    labels, apart, renumbered = dataset["experiment"].to_numpy().tolist(), {}, {}
    for (name, number), (index, label) in product(numbers.items(), enumerate(labels)):
        renumbered[f"{name} ({label})"] = number * len(labels) + index
        for end in [end for end in ("", "_reference") if name + end in dataset]:
            apart[f"{name} ({label}){end}"] = dataset[name + end].isel(experiment=index, drop=True)
    apart["measured_unknown"] = dataset["measured_unknown"] * len(labels) + dataset["measured_experiment"]
    return dataset.isel(experiment=0, drop=True).assign(apart), renumbered


class Runs:
    """One row of `frame` for each run, in the dataset's order."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dims, self.coordinates = run_dims(dataset), grid_dims(dataset)
        self.time = time_dim(dataset)
        self.space = [name for name in self.coordinates if name != self.time]
        self.has_modes = "eigenvalues" in dataset and "mode" in dataset["eigenvalues"].dims
        dataset, self.numbers = _by_experiment(*_by_component(dataset))
        self.dataset, self.unknowns = dataset, list(self.numbers)
        self.axes = [dim for dim in self.dims if dim != "seed"]
        self.fitted = [str(name) for name in dataset.data_vars if f"{name}_stderr" in dataset]
        self.shape = dataset["status"].shape
        places = np.unravel_index(np.arange(math.prod(self.shape)), self.shape)
        columns = {dim: dataset[dim].to_numpy()[place] for dim, place in zip(self.dims, places, strict=True)}
        self.search = search_of(dataset) or {}
        self.swept = self.axes[1:] if self.search else self.axes
        """The axes of the sweep and the variants."""
        self.searched = list(self.search.get("space", ()))
        columns |= {name: dataset[name].to_numpy().repeat(self.shape[-1]) for name in self.searched}
        self.figures = list(dict.fromkeys([self.search["minimise"], *_FIGURES] if self.search else _FIGURES))
        wanted = [
            "status",
            *self.figures,
            "mean_error",
            *(name + end for name in self.fitted for end in ("", "_stderr")),
            "fit_noise",
            "message",
        ]
        columns |= {name: dataset[name].to_numpy().ravel() for name in wanted if name in dataset}
        empty = [name for name in (*_FIGURES, "mean_error") if name in columns and np.isnan(columns[name]).all()]
        self.frame = pd.DataFrame({name: values for name, values in columns.items() if name not in empty})

    def label(self, index: int, seed: bool = True) -> str:
        """A run's place on the axes that have more than one label. A label that is a word speaks for itself."""
        dims = [dim for dim, size in zip(self.dims, self.shape, strict=True) if size > 1 and (seed or dim != "seed")]
        texts = {dim: label_text(self.frame[dim].iloc[index]) for dim in dims}
        return ", ".join(
            text
            if re.fullmatch(r"[A-Za-z][A-Za-z -]{2,}", text)
            else f"{dim.removeprefix('equation_parameters_')} = {text}"
            for dim, text in texts.items()
        )

    def select(self, index: int) -> xr.Dataset:
        """One run."""
        return self.dataset.isel(dict(zip(self.dims, np.unravel_index(index, self.shape), strict=True)))

    def tally(self) -> str:
        """Text such as '12 runs: 11 ok, 1 failed.'"""
        counts = self.frame["status"].value_counts()
        parts = ", ".join(f"{counts[status]:,} {status}" for status in reversed(SEVERITY) if status in counts)
        tally = f"{len(self.frame):,} {'run' if len(self.frame) == 1 else 'runs'}: {parts}."
        if self.trials_left:
            return f"{tally} {self.trials_left:,} of the {self.search['trials']:,} trials are yet to be chosen."
        return tally

    @property
    def trials_left(self) -> int:
        """How many trials a search in progress has not come to."""
        return int(self.search["trials"] - self.dataset.sizes[TRIAL]) if self.search else 0

    def best_fits(self) -> Array | None:
        """The run of each cell whose fit is the likeliest, if the study has fits."""
        if "fit_aic" not in self.frame:
            return None
        criteria = self.frame["fit_aic"].fillna(np.inf).to_numpy().reshape(-1, self.shape[-1])
        return np.asarray(criteria.argmin(axis=1) + self.shape[-1] * np.arange(len(criteria)))

    def best_trials(self, count: int) -> Array:
        """The cells of the best few trials of each search. Every search's best comes before any second best."""
        scores = self.dataset[SCORE].to_numpy().reshape(self.shape[0], -1)
        cells = (scores.argsort(axis=0, kind="stable")[:count] * scores.shape[1] + np.arange(scores.shape[1])).ravel()
        return np.asarray(cells[~np.isnan(scores.ravel()[cells])])

    def summary(self) -> pd.DataFrame:
        """A row for each cell, with the best fit or else medians over the seeds.

        The worst statuses come first, or in a search the best trials.
        """
        seeds, frame = self.shape[-1], self.frame
        statuses = frame["status"].to_numpy().reshape(-1, seeds)
        counts = np.stack([(statuses == status).sum(axis=1) for status in SEVERITY], axis=1)
        table = frame[[*self.axes, *self.searched]].iloc[::seeds].reset_index(drop=True)
        table["status"] = [
            ", ".join(f"{n} {s}" if seeds > 1 else s for s, n in zip(SEVERITY, row, strict=True) if n)
            for row in counts.tolist()
        ]
        best = self.best_fits()
        if best is not None and "fit_noise" in frame:
            table["fit_noise"] = frame["fit_noise"].to_numpy()[best]
        for name in [*(name + end for name in self.fitted for end in ("", "_stderr")), *self.figures]:
            if name in frame:
                groups = frame[name].groupby(np.arange(len(frame)) // seeds) if seeds > 1 else None
                table[name] = frame[name] if groups is None else groups.median()
                if name.startswith("fit_") and best is not None and name != self.search.get("minimise"):
                    table[name] = frame[name].to_numpy()[best]
                if groups is not None and name in ("max_error", *self.fitted):
                    table[f"{name} spread"] = groups.max() - groups.min()
        worst = np.minimum((counts > 0).argmax(axis=1), SEVERITY.index("unverified"))
        order = self.dataset[SCORE].to_numpy().ravel() if self.search else worst
        table.attrs["labels"] = [*self.axes, *self.searched]
        return table.iloc[np.argsort(order, kind="stable")]

    def eigenvalues(self) -> pd.DataFrame:
        """A row for each mode of each run that found any."""
        if not self.has_modes:
            return pd.DataFrame()
        frame = self.dataset["eigenvalues"].to_series().dropna().rename("eigenvalue").reset_index()
        frame = frame.drop(columns="seed") if self.shape[-1] == 1 else frame
        frame.attrs["labels"] = list(frame.columns)
        return frame

    def _first_of(self, runs: Sequence[int]) -> str:
        first = self.label(runs[0]) or "the run"
        return f"{first} and {len(runs) - 1:,} more" if len(runs) > 1 else first

    def _expected(self) -> set[int]:
        """The runs that need no remark: a search must try poor settings, and only its best is meant to be accurate."""
        if not self.search or not len(best := self.best_trials(1)):
            return set()
        inaccurate = np.flatnonzero(self.frame["status"] == "inaccurate")
        return set(inaccurate[~np.isin(inaccurate // self.shape[-1], best)].tolist())

    def remarks(self) -> pd.DataFrame:
        """Each distinct message, with the runs that gave it, the gravest first."""
        found: dict[tuple[str, str], list[int]] = {}
        expected = self._expected()
        for index, pair in enumerate(zip(self.frame["status"].tolist(), self.frame["message"].tolist(), strict=True)):
            if pair[1] and index not in expected:
                found.setdefault(pair, []).append(index)
        rows = [
            (status, self._first_of(runs), message)
            for (status, message), runs in sorted(found.items(), key=lambda item: SEVERITY.index(item[0][0]))
        ]
        return pd.DataFrame(rows, columns=["status", "runs", "message"])


def label_text(value: Any) -> str:
    """An axis's label, as the study wrote it."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _number(value: float, column: str, labels: Sequence[str]) -> str:
    if math.isnan(value):
        return ""
    if column in labels or (column.startswith("fit_") and not column.endswith(("_stderr", " spread", "_rms"))):
        return f"{value:.8g}"
    return f"{value:.3g}" if column == "seconds" else f"{value:.2e}"


def display(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame of text. Columns named in its `labels` attribute keep their digits."""
    labels = frame.attrs.get("labels", ())
    return pd.DataFrame({
        name: [_number(each, str(name), labels) if isinstance(each, float) else str(each) for each in column.tolist()]
        for name, column in frame.items()
    })  # fmt: skip
