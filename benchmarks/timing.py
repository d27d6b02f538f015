"""What the benchmarks share. Import it before NumPy or torch: it limits them to one thread."""

import os
import sys
import time
from pathlib import Path

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
COMMAND = str(Path(sys.executable).with_name("fracreg"))
EXAMPLE_3 = {"name": "lane-emden", "alpha": "2 - 0.03*x"}


def best(function, repeats=3):
    """The least time of some calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def custom(domain, equations, conditions, unknowns="y", **more):
    """The table of a custom equation."""
    return {
        "name": "custom",
        "domain": domain,
        "unknowns": unknowns,
        "equations": equations,
        "conditions": conditions,
    } | more


def duration(seconds):
    """Three digits, in a fitting unit."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def row(*cells):
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    """Start a Markdown table."""
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def compare(task, theirs, ours, their_note="", our_note=""):
    """A row with two times and their ratio."""
    row(
        task,
        f"{duration(theirs)}{their_note}",
        f"{duration(ours)}{our_note}",
        f"{theirs / ours:.3g}×" if theirs < 999 * ours else f"{theirs / ours:,.0f}×",
    )
