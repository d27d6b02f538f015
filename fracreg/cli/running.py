"""`fracreg run`."""

import logging
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fracreg.cli.checking import LOG_SECONDS, read
from fracreg.errors import printable
from fracreg.study.execution.observer import Observer

_SHOWN_RUNS = 4
"""Of those under way. The dashboard has room for the rest."""


class _Terminal(Observer):
    """A progress bar on a terminal, and a line every few seconds in a log. Both say how far long runs have come."""

    def __init__(self, exits: ExitStack) -> None:
        self._exits, self._due = exits, 0.0
        self._is_terminal = sys.stderr.isatty()
        self._display: Any = None
        self._counts: Mapping[str, int] = {}
        self._total = 0
        self._places: dict[str, str] = {}

    def advance(self, counts: Mapping[str, int], total: int) -> None:
        self._counts, self._total = counts, total
        self._show()

    def follow(self, run: str, place: str) -> None:
        if place:
            self._places[run] = place
        else:
            self._places.pop(run, None)
        if place or self._is_terminal:
            self._show()

    def _under_way(self) -> list[str]:
        if self._total == 1:
            return list(self._places.values())
        return [printable(f"{run}: {place}") for run, place in self._places.items()][:_SHOWN_RUNS]

    def _show(self) -> None:
        done = sum(self._counts.values())
        statuses = ", ".join(f"{count:,} {status}" for status, count in self._counts.items())
        if self._is_terminal:
            self._draw(done, statuses)
        elif time.monotonic() > self._due or done == self._total:
            self._due = time.monotonic() + LOG_SECONDS
            self.note("  ".join(filter(None, [f"{done:,}/{self._total:,} runs", statuses, *self._under_way()])))

    def _draw(self, done: int, statuses: str) -> None:
        from rich import console, live, progress, text

        if self._display is None:
            counters = progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), progress.TimeRemainingColumn()
            self._bar = progress.Progress(progress.BarColumn(), *counters, "{task.description}")
            self._task = self._bar.add_task("", total=self._total)
            self._display = self._exits.enter_context(live.Live(console=console.Console(stderr=True)))
        self._bar.update(self._task, completed=done, description=statuses)
        self._display.update(console.Group(self._bar, *map(text.Text, self._under_way())))


def run(options: Namespace) -> int:
    """Run the study and print its summary."""
    study = read(options)
    from fracreg.cli.showing import summarise
    from fracreg.study.execution.session import Placement, Session

    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # Dask leaves unread timeouts behind when it closes.
    output = options.output or Path(f"{options.study.stem}.nc")
    placement = Placement(options.workers, scheduler=options.scheduler, dashboard=options.dashboard)
    with ExitStack() as exits:
        dataset = Session(study, placement, _Terminal(exits)).run(output, options.retry)
    status = summarise(dataset)
    print(f"Saved {output}. For figures: fracreg report {output}")
    return status
