"""`fracreg check`."""

import sys
import time
from argparse import Namespace
from collections.abc import Sequence

from fracreg.errors import printable, quote
from fracreg.study.devices import allowed_devices, local_gpus
from fracreg.study.execution.observer import Observer
from fracreg.study.reader import parse_setting
from fracreg.study.study import Study

LOG_SECONDS = 5
"""Between lines of progress in a log."""
_QUIET_SECONDS = 1
"""A check that ends sooner shows no progress. On a terminal, this is also how often the line is redrawn."""


class _Counter(Observer):
    """Shows how far the check of a large sweep has come."""

    def __init__(self) -> None:
        self._due, self._width = time.monotonic() + _QUIET_SECONDS, 0

    def report(self, template: str, values: Sequence[object]) -> None:
        if time.monotonic() < self._due:
            return
        line = template.format(*values)
        if sys.stderr.isatty():
            self._due, self._width = time.monotonic() + _QUIET_SECONDS, len(line)
            print(line, end="\r", file=sys.stderr, flush=True)
        else:
            self._due = time.monotonic() + LOG_SECONDS
            self.note(line)

    def erase(self) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)


def read(options: Namespace) -> Study:
    """The study that the arguments name, with their overrides."""
    counter = _Counter()
    try:
        with counter.listening():
            return Study(options.study, dict(map(parse_setting, options.set)))
    finally:
        counter.erase()


def check(options: Namespace) -> int:
    """Print the axes and the number of runs."""
    study = read(options)
    if study.devices != ["auto"] or any(run.general.device for _, run in study.cells):
        with Observer().listening():
            for _, run in study.cells:
                allowed_devices(run, study.devices, local_gpus)
    axes = {dimension.name: dimension.labels for dimension in study.dimensions} | {"seed": study.seeds}
    lines = [f"{name} ({len(labels):,}): {quote(labels[:100])}" for name, labels in axes.items()]
    runs = f"{study.count:,} {'run' if study.count == 1 else 'runs'}"
    verdict = f"{runs}, all valid."
    if search := study.search:
        keys = [f"  {name}: {each}" for name, each in zip(search.names, search.space, strict=True)]
        lines = [f"trial ({search.options.trials:,}): to minimise {search.options.minimise}", *keys, *lines]
        verdict = f"{runs}. The ends of each range and all listed values are valid."
    print(printable("\n".join(filter(None, [study.title, *lines, *study.files.accounts, verdict]))))
    return 0
