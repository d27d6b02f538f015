"""`fracreg run`."""

import logging
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fracreg.cli.checking import read
from fracreg.study.execution.observer import Observer


class _Terminal(Observer):
    """A progress bar on a terminal, and a line every few seconds in a log."""

    def __init__(self, exits: ExitStack) -> None:
        self._exits, self._due = exits, 0.0
        self._bar: Any = None

    def advance(self, counts: Mapping[str, int], total: int) -> None:
        done, statuses = sum(counts.values()), ", ".join(f"{count:,} {status}" for status, count in counts.items())
        if sys.stderr.isatty():
            self._bar = self._bar or self._start_bar(total)
            self._bar.update(self._bar.task_ids[0], completed=done, description=statuses)
        elif time.monotonic() > self._due or done == total:
            self._due = time.monotonic() + 5
            self.note(f"{done:,}/{total:,} runs  {statuses}".strip())

    def _start_bar(self, total: int) -> Any:
        from rich import console, progress

        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
        )
        bar = progress.Progress(
            *columns, "{task.description}", console=console.Console(stderr=True), refresh_per_second=4
        )
        bar.add_task("", total=total)
        return self._exits.enter_context(bar)


def run(options: Namespace) -> int:
    """Run the study and print its summary."""
    study = read(options)
    from fracreg.cli.showing import summarise
    from fracreg.study.execution.session import Placement, Session

    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # Dask leaves unread timeouts behind when it closes.
    output = options.output or Path(f"{options.study.stem}.nc")
    placement = Placement(options.workers, scheduler=options.scheduler, dashboard=options.dashboard)
    with ExitStack() as exits:
        dataset = Session(study, placement, _Terminal(exits)).run(output.resolve(), options.retry)
    status = summarise(dataset)
    print(f"Saved {output}. For figures: fracreg report {output}")
    return status
