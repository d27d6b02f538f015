"""Figures of fields in two or three dimensions, and of modes."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from fracreg.arrays import Array
from fracreg.model.maps import MOST_FRAMES, draw_maps, mode_titles, size_for, spread_over
from fracreg.report.solutions import MOST_MAPS, MOST_RUNS, MOST_UNKNOWNS, Shown, captioned, error_of
from fracreg.report.style import Plot, legend, literal, panels
from fracreg.report.tables import Runs


def _few(shown: Shown) -> Shown:
    return [shown[index] for index in np.unique(np.linspace(0, len(shown) - 1, MOST_MAPS).round().astype(int))]


def _eigenvalues(run: xr.Dataset, most: int) -> Array:
    return np.asarray(run["eigenvalues"].dropna("mode").to_numpy()[:most])


def _frames(runs: Runs, run: xr.Dataset, field: xr.DataArray) -> list[tuple[str, Array]]:
    if runs.has_modes:
        return list(zip(mode_titles(_eigenvalues(run, MOST_FRAMES)), field.to_numpy(), strict=False))
    if runs.time is None:
        return [("", field.to_numpy())]
    moments = [field.isel({runs.time: index}) for index in spread_over(run[runs.time].size)]
    return [(f"{runs.time} = {float(each[runs.time]):.3g}", each.to_numpy()) for each in moments]


def fields(runs: Runs, shown: Shown) -> Iterator[Plot]:
    """For a few runs: each unknown at several times, or its first modes, and then its error."""
    space = {name: runs.dataset[name].to_numpy() for name in runs.space}
    pairs = [(unknown, each) for unknown in runs.unknowns[:MOST_UNKNOWNS] for each in _few(shown)]
    for number, (unknown, (label, run)) in enumerate(pairs, 1):
        drawn = [("map", unknown, run[unknown])]
        if (error := error_of(run, unknown)) is not None and error.max() > 0:
            drawn.append(("error-map", f"absolute error of {unknown}", error))
        for name, words, field in drawn:
            frames = _frames(runs, run, field)
            figure = Figure(figsize=size_for(len(frames), len(space)), layout="constrained")
            draw_maps(figure, literal(words, 24), frames, space)
            yield Plot(f"{name}-{number}", captioned(f"{words}({', '.join(runs.coordinates)})", label), figure)


def mode_curves(runs: Runs, shown: Shown) -> Iterator[Plot]:
    """For a few runs of an eigenproblem on a line: the first modes of each unknown."""
    (name,) = runs.coordinates
    pairs = [(unknown, each) for unknown in runs.unknowns[:MOST_UNKNOWNS] for each in _few(shown)]
    for number, (unknown, (label, run)) in enumerate(pairs, 1):
        figure, (panel,) = panels(1)
        titles = mode_titles(_eigenvalues(run, MOST_RUNS))
        legend(figure, panel.plot(run[name], run[unknown][: len(titles)].T), titles)
        panel.set(xlabel=literal(name), ylabel=literal(unknown))
        yield Plot(f"modes-{number}", captioned(f"The modes of {unknown}, with their eigenvalues", label), figure)
