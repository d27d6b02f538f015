"""`fracreg show` and `fracreg report`."""

import sys
from argparse import Namespace

import pandas as pd
import xarray as xr

from fracreg.errors import printable
from fracreg.report.tables import Runs, display
from fracreg.report.trials import best_settings
from fracreg.study.results.loading import read_result
from fracreg.study.runs.single import ACCEPTED

_ROWS = 60


def _print_table(frame: pd.DataFrame) -> None:
    cells = [
        [printable(text) for text in row]
        for row in [list(frame.columns), *display(frame.head(_ROWS)).to_numpy().tolist()]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    print(lines[0], "  ".join("-" * width for width in widths), *lines[1:], sep="\n")
    if len(frame) > _ROWS:
        print(f"... and {len(frame) - _ROWS:,} more rows.")


def summarise(dataset: xr.Dataset) -> int:
    """Print the table, and what the runs had to say. Returns the exit status that they earn."""
    runs = Runs(dataset)
    if dataset.attrs["title"]:
        print(printable(dataset.attrs["title"]))
    _print_table(runs.summary())
    if len(eigenvalues := runs.eigenvalues()):
        _print_table(eigenvalues)
    remarks = runs.remarks()
    for remark in remarks.head(10).itertuples():
        print(printable(f"{remark.status} ({remark.runs}): {remark.message}"))
    if len(remarks) > 10:
        print(f"... and {len(remarks) - 10:,} more messages, in the report.")
    print(runs.tally())
    for sentence, settings in best_settings(runs):
        print(printable("\n  ".join([sentence, *settings])))
    sys.stdout.flush()
    return int(runs.trials_left > 0 or not runs.frame["status"].isin(ACCEPTED).all())


def show(options: Namespace) -> int:
    """Print the summary."""
    with read_result(options.result) as dataset:
        return summarise(dataset)


def report(options: Namespace) -> int:
    """Write the page, and any figures and tables beside it."""
    from fracreg.report.page import write_report

    with read_result(options.result) as dataset:
        written = write_report(
            dataset, options.output or options.result.with_suffix(".html"), options.figures, options.tables, options.at
        )
    print(f"Saved {' and '.join(map(str, written))}.")
    return 0
