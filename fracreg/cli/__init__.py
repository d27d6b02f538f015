"""The command line. Each command imports what it needs when it runs, so that the others start quickly."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from fracreg import __version__
from fracreg.errors import StudyError, printable


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fracreg",
        description="Solve fractional differential equations from a study file.",
        epilog="Start with: fracreg examples gallery/relaxation > study.toml && fracreg run study.toml",
    )
    parser.add_argument("--version", action="version", version=f"fracreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        found = commands.add_parser(name, help=summary, description=summary)
        found.set_defaults(module=module)
        return found

    run = command("run", "running", "Run a study, or what is left of it, and write a NetCDF file.")
    check = command("check", "checking", "Validate every run of a study, solving nothing.")
    for each in (run, check):
        each.add_argument("study", type=Path, help="a TOML file")
        each.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="override a setting")
    run.add_argument("-o", "--output", type=Path, metavar="OUT.nc", help="by default, the study's name with .nc")
    run.add_argument("--workers", type=int, metavar="N", help="by default one for each core; 0 runs in this process")
    run.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler's address, or its scheduler file")
    run.add_argument("--dashboard", default="8787", metavar="[HOST:]PORT", help="by default 8787, on loopback")
    run.add_argument("--retry", action="store_true", help="do failed and timed-out runs again")

    show = command("show", "showing", "Print the summary table of a result, finished or in progress.")
    report = command("report", "showing", "Write a self-contained page of figures and tables.")
    for each in (show, report):
        each.add_argument("result", type=Path, metavar="OUT.nc")
    report.add_argument(
        "-o", "--output", type=Path, metavar="REPORT.html", help="by default, the result's name with .html"
    )
    report.add_argument(
        "--figures", choices=["png", "svg", "pdf"], action="append", default=[], help="also save each figure"
    )
    report.add_argument("--tables", choices=["csv", "latex"], action="append", default=[], help="also save each table")
    report.add_argument("--at", action="append", default=[], metavar="X[,T]", help="a node for the table of errors")

    examples = command("examples", "examples", "List the shipped studies, print one, or copy it with its data.")
    examples.add_argument("name", nargs="?")
    examples.add_argument("-o", "--output", type=Path, metavar="DIR", help="copy into this folder")
    command("plugins", "catalogue", "List what is registered, by whom, with its options.")
    command("schema", "catalogue", "Print a JSON Schema of study files, for editors.")
    return parser


def _stop(message: str, status: int) -> int:
    print(f"fracreg: {printable(message)}", file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 if every run is ok or unverified, 1 if not, 2 if the input is refused, 130 on interrupt."""
    options = _parser().parse_args(arguments)
    if arguments is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # Imports and large studies make many lasting objects, which the collector would search again and again.
        gc.set_threshold(200_000, 20, 100)
        atexit.register(gc.freeze)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them reads every installed package.
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    again = " Finished runs are kept: the same command does the rest." if options.command == "run" else ""
    try:
        return int(getattr(import_module(f"fracreg.cli.{options.module}"), options.command)(options))
    except StudyError as error:
        return _stop(str(error), 2)
    except KeyboardInterrupt:
        return _stop(f"interrupted.{again}", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _stop(f"{error}.{again}", 1)
