"""Figures of a search: progress by trial, which keys mattered, and the score against each key."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fracreg.report.comparisons import name_ticks
from fracreg.report.style import COLOURS, Plot, legend, literal, panels
from fracreg.report.tables import Runs, label_text
from fracreg.report.trials import Course, courses, importances
from fracreg.study.search import SCORE, TRIAL

_MOST_KEYS = 12
_JITTER = 0.25
"""How far the trials of one listed value are spread to each side, so that they do not hide each other."""


def _score_axis(panel: Axes, runs: Runs) -> None:
    is_positive = runs.dataset[SCORE].min() > 0
    panel.set(yscale="log" if is_positive else "linear", ylabel=literal(runs.search["minimise"]))


def _progress(runs: Runs, drawn: Sequence[Course]) -> Plot:
    figure, (panel,) = panels(1)
    keys = {}
    for course, colour in zip(drawn, COLOURS, strict=False):
        trials = course.finished
        panel.plot(trials[TRIAL], trials[SCORE], "o", color=colour, markersize=4, alpha=0.6)
        (keys[course.label or "best so far"],) = panel.step(
            trials[TRIAL], np.fmin.accumulate(trials[SCORE].to_numpy()), where="post", color=colour
        )
        if len(failed := trials[TRIAL][trials[SCORE].isna()]):
            edge = panel.get_xaxis_transform()  # In it, a height of 1 is the top.
            (keys["no score"],) = panel.plot(
                failed, np.ones(len(failed)), "x", color=colour, transform=edge, clip_on=False
            )
    _score_axis(panel, runs)
    panel.set_xlabel(TRIAL)
    panel.locator_params(axis="x", integer=True)
    legend(figure, list(keys.values()), list(keys))
    return Plot("search-progress", "Progress by trial", figure)


def _importances(runs: Runs) -> Iterator[Plot]:
    shares = importances(runs)
    if shares.empty:
        return
    shares = shares.set_index("key").iloc[:, : len(COLOURS)]
    figure, (panel,) = panels(1, height=0.5 + 0.1 * len(shares) * (2 + shares.shape[1]))
    thickness, groups = 0.7 / shares.shape[1], []
    for index, ((_, column), colour) in enumerate(zip(shares.items(), COLOURS, strict=False)):
        places = np.arange(len(shares)) + thickness * (index - (shares.shape[1] - 1) / 2)
        groups.append(panel.barh(places, column, thickness, color=colour))
        *_, unexplained = groups[-1]
        unexplained.set_alpha(0.35)
        panel.bar_label(groups[-1], fmt="{:.0%}", padding=3)
    panel.set_yticks(range(len(shares)), [literal(key, 40) for key in shares.index])
    panel.set(xlim=(0, 1.08), xlabel="share of the variance between trials")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.invert_yaxis()
    panel.grid(False, axis="y")
    legend(figure, groups, list(shares.columns) if len(groups) > 1 else [])
    yield Plot("search-importance", "Which keys mattered", figure)


def _against_keys(runs: Runs, drawn: Sequence[Course]) -> Plot:
    space = list(runs.search["space"].items())[:_MOST_KEYS]
    figure, squares = panels(len(space), 2 if len(space) in (2, 4) else 3, 2.4)
    for panel, (name, searched) in zip(squares, space, strict=True):
        dots = []
        for course, colour in zip(drawn, COLOURS, strict=False):
            x, scores = course.scored[name].to_numpy(), course.scored[SCORE].to_numpy()
            if "labels" in searched:
                offsets = _JITTER * (2 * course.scored[TRIAL].to_numpy() / runs.search["trials"] - 1)
                x = offsets + [searched["labels"].index(label) for label in x]
            dots += panel.plot(x, scores, "o", color=colour, markersize=4, alpha=0.6)
            panel.plot(x[:1], scores[:1], "*", color=colour, markersize=12, markeredgecolor="k", markeredgewidth=0.6)
        if "labels" in searched:
            name_ticks(panel, [label_text(label) for label in searched["labels"]])
        elif searched["log"]:
            panel.set_xscale("log")
        else:
            panel.locator_params(axis="x", integer=searched["is_whole"])
        _score_axis(panel, runs)
        panel.set_xlabel(literal(searched["key"], 36))
    legend(figure, dots, [course.label for course in drawn])
    return Plot("search-keys", f"The {runs.search['minimise']} against each key, with the best trial starred", figure)


def search_plots(runs: Runs) -> Iterator[Plot]:
    """Of as many searches as there are colours."""
    drawn = courses(runs)[: len(COLOURS)]
    if any(len(course.scored) for course in drawn):
        yield _progress(runs, drawn)
        yield from _importances(runs)
        yield _against_keys(runs, drawn)
