"""Figures of a few runs: solutions, errors, orders, masses, fits and losses."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from fracreg.arrays import Array
from fracreg.report.style import COLOURS, Plot, legend, literal, panels, positive
from fracreg.report.tables import Runs

MOST_RUNS, MOST_MAPS, MOST_UNKNOWNS = 8, 4, 6
_ONLY_RUN = "solution"
_BEST_TRIALS = 3
_MOST_MARKED, _MOST_DRAWN = 25, 2000
"""Points. A curve with fewer than the first shows each one, and data with more than the second is thinned."""
_ERROR_RANGE = 1e-4
"""Of its largest value, down to which a map of the error has colours."""
Shown = Sequence[tuple[str, xr.Dataset]]


def choose(runs: Runs) -> Shown:
    """The best fit or the first solved seed of each cell, thinned evenly to a number that can be read, with labels.

    Of a search, the first seed of its best trials.
    """
    if runs.search and len(cells := runs.best_trials(_BEST_TRIALS)):
        firsts = cells[:MOST_RUNS] * runs.shape[-1]
        return [(runs.label(index, seed=False) or _ONLY_RUN, runs.select(index)) for index in firsts]
    solved = np.flatnonzero(runs.dataset["layout"].to_numpy().ravel() != "")
    first = solved[np.unique(solved // runs.shape[-1], return_index=True)[1]]
    if (best := runs.best_fits()) is not None and np.isin(best, solved).any():
        first = np.intersect1d(best, solved)
        solved = np.append(first, np.setdiff1d(solved, first))
    pool = first if len(first) > 1 else solved
    picked = pool[np.unique(np.linspace(0, len(pool) - 1, min(len(pool), MOST_RUNS)).round().astype(int))]
    return [(runs.label(index, seed=len(first) == 1) or _ONLY_RUN, runs.select(index)) for index in picked]


def error_of(run: xr.Dataset, unknown: str) -> xr.DataArray | None:
    """The absolute error, if the run has a reference."""
    error = abs(run[unknown] - run[f"{unknown}_reference"]) if f"{unknown}_reference" in run else None
    return error if error is not None and error.notnull().any() else None


def captioned(caption: str, label: str) -> str:
    """A caption with its run, if there are several."""
    return caption if label == _ONLY_RUN else f"{caption}: {label}"


def _finish(panel: Axes, x: str, y: str) -> None:
    panel.set(xlabel=literal(x), ylabel=literal(y))


def curves(runs: Runs, shown: Shown) -> Iterator[Plot]:
    """Each unknown of a problem in one variable, beside its error."""
    (name,) = runs.coordinates
    for number, unknown in enumerate(runs.unknowns[:MOST_UNKNOWNS], 1):
        errors = [error_of(run, unknown) for _, run in shown]
        judged = any(error is not None and (error > 0).any() for error in errors)
        figure, (left, *right) = panels(2 if judged else 1)
        lines, labels = [], [label for label, _ in shown]
        for (_, run), error, colour in zip(shown, errors, COLOURS, strict=False):
            lines += left.plot(
                run[name], run[unknown], color=colour, marker="o" if run[name].size < _MOST_MARKED else ""
            )
            if error is not None and judged:
                right[0].semilogy(run[name], positive(error), color=colour, linewidth=1)
        references = [run for (_, run), error in zip(shown, errors, strict=True) if error is not None]
        dashed = [left.plot(run[name], run[f"{unknown}_reference"], "k--", linewidth=0.9)[0] for run in references]
        _finish(left, name, unknown)
        for panel in right:
            _finish(panel, name, f"absolute error of {unknown}")
        if len(lines) + len(dashed) > 1:
            legend(figure, lines + dashed[:1], labels + (["reference"] if dashed else []))
        caption = f"{unknown}({name}), and its error against the reference" if judged else f"{unknown}({name})"
        yield Plot(f"solution-{number}", caption, figure)


def heat_maps(runs: Runs, shown: Shown) -> Iterator[Plot]:
    """For a few runs of a problem in space and time: the solution, its error, and some profiles."""
    time, (space,) = runs.time, runs.space
    picked = np.unique(np.linspace(0, len(shown) - 1, MOST_MAPS).round().astype(int))
    pairs = [(unknown, shown[index]) for unknown in runs.unknowns[:2] for index in picked]
    for number, (unknown, (label, run)) in enumerate(pairs, 1):
        values, error = run[unknown].transpose(time, space), error_of(run, unknown)
        maps: list[tuple[str, Array, dict[str, Any]]] = [(unknown, values.to_numpy(), {})]
        if error is not None and (top := float(error.max())) > 0:
            maps.append(
                (
                    "absolute error",
                    error.transpose(time, space).to_numpy().clip(top * _ERROR_RANGE),
                    {"norm": LogNorm(), "cmap": "magma"},
                )
            )
        figure, (*squares, profiles) = panels(len(maps) + 1, 3, 2.3)
        for panel, (title, array, style) in zip(squares, maps, strict=True):
            panel.grid(False)
            figure.colorbar(panel.pcolormesh(run[space], run[time], array, rasterized=True, **style))
            panel.set(title=literal(title), xlabel=literal(space), ylabel=literal(time))
        for index in np.unique((np.array([0, 0.1, 0.4, 1]) * (run[time].size - 1)).round().astype(int)):
            profiles.plot(run[space], values[index], label=literal(f"{time} = {float(run[time][index]):.3g}"))
            if error is not None:
                profiles.plot(run[space], run[f"{unknown}_reference"].isel({time: index}), "k--", linewidth=0.7)
        profiles.set(title="profiles" if error is None else "profiles (reference dashed)", xlabel=literal(space))
        figure.legend(loc="outside lower right", ncols=4)
        yield Plot(f"map-{number}", captioned(f"{unknown}({', '.join(runs.coordinates)})", label), figure)


def profiles(runs: Runs, shown: Shown) -> Iterator[Plot]:
    """Variable orders and the mass, along whichever coordinate they vary in."""
    for name in map(str, runs.dataset.data_vars):
        dims = [dim for dim in runs.coordinates if dim in runs.dataset[name].dims]
        if not (dims and (name == "mass" or name.startswith("order_")) and name not in runs.unknowns):
            continue
        along = max(
            dims, key=lambda dim: float(np.nan_to_num(np.ptp(shown[0][1][name].to_numpy(), axis=dims.index(dim))).max())
        )
        middle = {dim: runs.dataset[dim].size // 2 for dim in dims if dim != along}
        figure, (panel,) = panels(1, height=2.2)
        drawn = [run[name].isel(middle) for _, run in shown]
        alike = all(np.array_equal(each, drawn[0], equal_nan=True) for each in drawn)
        lines = [panel.plot(runs.dataset[along], each)[0] for each in drawn[: 1 if alike else None]]
        _finish(panel, along, "mass" if name == "mass" else "order")
        if name == "mass":  # From 0, so that rounding does not look like a leak.
            panel.set_ylim(min(0, panel.get_ylim()[0]), 1.08 * panel.get_ylim()[1])
        legend(figure, lines, [] if alike else [label for label, _ in shown])
        yield Plot(
            name.replace("_", "-"), f"The {'mass' if name == 'mass' else 'variable order'} along {along}", figure
        )


def _measured(run: xr.Dataset, name: str, index: int) -> Array:
    return np.asarray(run[name].to_numpy()[run["measured_unknown"].to_numpy() == index])


def _against_data(unknown: str, values: Array, misfit: Array) -> Figure:
    """For a field, which no curve can show."""
    figure, (left, right) = panels(2)
    stride = len(values) // _MOST_DRAWN + 1
    fitted = (values - misfit)[::stride]
    left.plot(fitted, values[::stride], "o", markersize=3)
    left.axline((fitted[0], fitted[0]), slope=1, color="k", linewidth=0.9)
    right.plot(fitted, misfit[::stride], "o", markersize=3)
    right.axhline(0, color="k", linewidth=0.9)
    _finish(left, f"fitted {unknown}", f"measured {unknown}")
    _finish(right, f"fitted {unknown}", "measured less fitted")
    return figure


def fits(runs: Runs, shown: Shown) -> Iterator[Plot]:
    """The fitted solution over its data, beside the residuals."""
    if "fit_residuals" not in runs.dataset:
        return
    label, run = shown[0]
    x = (runs.space or runs.coordinates)[0]
    other = runs.time if runs.space else None
    for unknown, index in runs.numbers.items():
        points, values, misfit = (
            _measured(run, name, index) for name in (f"measured_{x}", "measured", "fit_residuals")
        )
        if not len(points):
            continue
        if len(runs.space) > 1:
            caption = captioned(f"The fit of {unknown} against its data", label)
            yield Plot(f"fit-{index + 1}", caption, _against_data(unknown, values, misfit))
            continue
        figure, (left, right) = panels(2)
        times = _measured(run, f"measured_{other}", index) if other else np.zeros(len(points))
        levels = np.unique(times)
        for level, colour in zip(levels if len(levels) <= len(COLOURS) else [None], COLOURS, strict=False):
            here = np.flatnonzero((times == level) | (level is None))
            here = here[:: len(here) // _MOST_DRAWN + 1]
            bars = _measured(run, "measured_uncertainty", index)[here] if "measured_uncertainty" in run else None
            name = literal(f"{other} = {level:g}") if other and level is not None else "measured"
            left.errorbar(
                points[here], values[here], bars, fmt="o", color=colour, markersize=3, linewidth=0.8, label=name
            )
            right.plot(points[here], misfit[here], "o", color=colour, markersize=3)
            if level is not None:
                left.plot(run[x], run[unknown].interp({other: level}) if other else run[unknown], "k", linewidth=0.9)
        right.axhline(0, color="k", linewidth=0.9)
        left.legend()
        _finish(left, x, unknown)
        _finish(right, x, "measured less fitted")
        yield Plot(f"fit-{index + 1}", captioned(f"The fit of {unknown} (black) over its data", label), figure)


def losses(runs: Runs, shown: Shown) -> Iterator[Plot]:
    """Loss against step, and how often each loss occurred."""
    histories = [
        (label, run, positive(run["loss_history"].dropna("iteration"))) for label, run in shown if "loss_history" in run
    ]
    histories = [each for each in histories if np.isfinite(each[2]).any()]
    if not histories:
        return
    figure, (left, right) = panels(2)
    every, lines = np.concatenate([history for *_, history in histories]), []
    bins = np.geomspace(np.nanmin(every) / 1.1, np.nanmax(every) * 1.1, 50)
    for label, run, history in histories:
        colour = COLOURS[[each for each, _ in shown].index(label)]
        steps = np.arange(len(history)) * float(run["loss_stride"])
        lines += left.semilogy(
            steps, history, color=colour, linewidth=0.9, alpha=0.85, rasterized=len(history) > _MOST_DRAWN
        )
        right.hist(history[np.isfinite(history)], bins.tolist(), histtype="step", color=colour)
    if max(len(history) for *_, history in histories) > 30 * min(len(history) for *_, history in histories):
        left.set_xscale("symlog", linthresh=1)
        left.set_xlim(left=0)
    _finish(left, "step", "loss")
    right.set(xscale="log", xlabel="loss", ylabel="steps")
    legend(figure, lines, [label for label, *_ in histories if len(shown) > 1])
    yield Plot("loss", "The loss during training, and its histogram", figure)
