"""Figures over all the runs: error against settings, seeds and time, and fitted values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fracreg.report.style import COLOURS, Plot, legend, literal, panels, positive
from fracreg.report.tables import Runs, label_text

_MOST_LABELS, _MOST_MARKED = 24, 40


def _line_style(numeric: bool, count: int) -> str:
    """Labels that are words are not joined, and many numbers are not marked."""
    if not numeric:
        return "o"
    return "-o" if count < _MOST_MARKED else "-"


def _errors(runs: Runs) -> tuple["pd.Series[float]", str] | None:
    """Each run's measured error, or else its estimate, or for want of both its loss."""
    found = runs.frame.reindex(columns=["max_error", "error_estimate", "loss"]).apply(positive)
    errors = found["max_error"].fillna(found["error_estimate"])
    if errors.isna().all():
        return None if found["loss"].isna().all() else (found["loss"], "loss")
    kinds = found["max_error"].notna().any(), (found["max_error"].isna() & errors.notna()).any()
    return errors, "max error, or its estimate" if all(kinds) else "max error" if kinds[0] else "error estimate"


def _grouping(runs: Runs, other_than: str = "") -> str | None:
    """An axis with few enough labels for each to have a colour."""
    return next((dim for dim in runs.swept if dim != other_than and 1 < runs.dataset[dim].size <= len(COLOURS)), None)


def _groups(runs: Runs, dim: str | None) -> list[tuple[str, "pd.Series[bool]"]]:
    if dim is None:
        return [("", pd.Series(True, runs.frame.index))]
    return [
        (f"{dim} = {label_text(label)}", runs.frame[dim] == label) for label in runs.dataset[dim].to_numpy().tolist()
    ]


def name_ticks(panel: Axes, labels: list[str]) -> None:
    """Put labels at 0, 1, 2 and so on, as many as fit."""
    places = range(0, len(labels), -(-len(labels) // _MOST_LABELS))
    crowded = sum(len(labels[place]) + 2 for place in places) > 70
    panel.set_xticks(
        places,
        [literal(labels[place][:40], 40) for place in places],
        rotation=35 * crowded,
        ha="right" if crowded else "center",
    )
    panel.set_xlim(-0.5, len(labels) - 0.5)


def against_settings(runs: Runs) -> Iterator[Plot]:
    """For each axis, the median error over the others, with its range."""
    if (found := _errors(runs)) is None:
        return
    errors, what = found
    for number, dim in enumerate((dim for dim in runs.swept if runs.dataset[dim].size > 1), 1):
        labels, groups = runs.dataset[dim].to_numpy(), _groups(runs, _grouping(runs, dim))
        numeric = labels.dtype.kind in "fi" and bool(np.isfinite(labels).all())
        labels = np.sort(labels) if numeric else labels
        (figure, (panel,)), lines = panels(1), []
        for index, ((_, chosen), colour) in enumerate(zip(groups, COLOURS, strict=False)):
            stats = errors[chosen].groupby(runs.frame[dim][chosen]).agg(["median", "min", "max"]).reindex(labels)
            x = labels if numeric else np.arange(len(labels)) + 0.5 * (index - (len(groups) - 1) / 2) / len(groups)
            lines += panel.plot(x, stats["median"], _line_style(numeric, len(labels)), color=colour, markersize=4)
            (panel.fill_between if len(labels) >= 40 else panel.vlines)(
                x, stats["min"], stats["max"], color=colour, alpha=0.3 if len(labels) >= 40 else 0.7
            )
        panel.set(yscale="log", xlabel=literal(dim), ylabel=what)
        if not numeric:
            name_ticks(panel, [label_text(label) for label in labels.tolist()])
        elif labels[-1] >= 8 * labels[0] > 0 and labels[len(labels) // 2] < 0.4 * labels[-1]:
            panel.set_xscale("log")
        legend(figure, lines, [name for name, _ in groups])
        yield Plot(f"sweep-{number}", f"The {what} against {dim}: median and range", figure)


def over_seeds(runs: Runs) -> Iterator[Plot]:
    """The error of every seed, cell by cell."""
    if (found := _errors(runs)) is None or runs.shape[-1] == 1:
        return
    table = found[0].to_numpy().reshape(-1, runs.shape[-1])
    figure, (panel,) = panels(1)
    if len(table) == 1:
        panel.semilogy(
            runs.dataset["seed"], table[0], "o", markersize=4 if table.size < 200 else 1.5, rasterized=table.size > 2000
        )
        panel.locator_params(axis="x", integer=True)
        panel.set(xlabel="seed", ylabel=found[1])
    elif len(table) <= _MOST_LABELS:
        places = np.arange(len(table))[:, None] + np.linspace(-0.2, 0.2, table.shape[1])
        panel.semilogy(places.ravel(), table.ravel(), "o", markersize=3, alpha=0.7, rasterized=table.size > 2000)
        varying = [dim for dim in runs.axes if runs.dataset[dim].size > 1]
        name_ticks(
            panel,
            [
                ", ".join(map(label_text, row))
                for row in runs.frame[varying].iloc[:: table.shape[1]].itertuples(index=False)
            ],
        )
        panel.set(xlabel=literal(", ".join(varying)), ylabel=found[1])
    else:
        frame = pd.DataFrame(table)
        panel.hist(np.log10(frame.max(axis=1) / frame.min(axis=1)).dropna(), 30)
        panel.set(xlabel=f"decades between a cell's best and worst {found[1]}", ylabel="cells")
    yield Plot("seeds", "The spread over seeds", figure)


def against_time(runs: Runs) -> Iterator[Plot]:
    """Each run's error against its time."""
    if (found := _errors(runs)) is None or len(runs.frame) == 1 or "seconds" not in runs.frame:
        return
    (figure, (panel,)), groups, many = panels(1), _groups(runs, _grouping(runs)), len(runs.frame) > 500
    style = {"markersize": 2 if many else 5, "alpha": 0.4 if many else 0.8, "rasterized": many}
    lines = [panel.loglog(runs.frame["seconds"][chosen], found[0][chosen], "o", **style)[0] for _, chosen in groups]
    panel.set(xlabel="seconds", ylabel=found[1])
    legend(figure, lines, [name for name, _ in groups])
    yield Plot("time", f"The {found[1]} against the time of each run", figure)


def fitted_values(runs: Runs) -> Iterator[Plot]:
    """Each run's fitted values, with 95% intervals."""
    if not runs.fitted or len(runs.frame) == 1:
        return
    figure, squares = panels(len(runs.fitted[:8]), height=2.2)
    for panel, name in zip(squares, runs.fitted, strict=False):
        values, errors = runs.frame[name], positive(runs.frame[f"{name}_stderr"])
        if len(values) > 300:
            panel.hist(values.dropna(), 40)
        else:
            panel.errorbar(np.arange(len(values)), values, 1.96 * errors, fmt="o", markersize=3, linewidth=0.8)
            panel.set_xlabel("run")
            panel.locator_params(axis="x", integer=True)
            (low, high), middle = panel.get_ylim(), float(np.mean(panel.get_ylim()))
            panel.set_ylim(min(low, middle - 1e-4 * abs(middle)), max(high, middle + 1e-4 * abs(middle)))
            panel.ticklabel_format(useOffset=False)
        panel.set_title(literal(name.removeprefix("fit_")))
    yield Plot("parameters", "The fitted values of every run, with 95% intervals", figure)
