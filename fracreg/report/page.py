"""The report: one page that needs nothing beside it."""

import base64
import io
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import matplotlib
import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader

from fracreg.errors import StudyError
from fracreg.report import comparisons, fields, solutions
from fracreg.report.export import to_csv, to_latex
from fracreg.report.nodes import node_table
from fracreg.report.searches import search_plots
from fracreg.report.style import SETTINGS, Plot
from fracreg.report.tables import Runs, display
from fracreg.report.trials import best_settings, importances
from fracreg.study.results.files import replacing

_ROWS = 100


def _main_figures(runs: Runs) -> Callable[[Runs, solutions.Shown], Iterator[Plot]]:
    if len(runs.space) > 1:
        return fields.fields
    if runs.has_modes:
        return fields.mode_curves
    return solutions.curves if len(runs.coordinates) == 1 else solutions.heat_maps


def plots(runs: Runs, shown: solutions.Shown) -> Iterator[Plot]:
    """Every figure that the study has the data for."""
    yield from search_plots(runs)
    if shown:
        for draw in (solutions.fits, _main_figures(runs), solutions.profiles, solutions.losses):
            yield from draw(runs, shown)
    for compare in (
        comparisons.against_settings,
        comparisons.over_seeds,
        comparisons.against_time,
        comparisons.fitted_values,
    ):
        yield from compare(runs)


def _write(path: Path, text: str) -> None:
    with replacing(path.resolve()) as partial:
        partial.write_text(text, encoding="utf-8")


def write_report(
    dataset: xr.Dataset, path: Path, figures: Sequence[str] = (), tables: Sequence[str] = (), nodes: Sequence[str] = ()
) -> list[Path]:
    """Write the page, and in a folder beside it any other formats. Returns those two paths, or the first."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise StudyError(f"the report's name, {path}, must end in .html.")
    runs, folder = Runs(dataset), path.with_name(f"{path.stem}-files")
    shown = solutions.choose(runs)
    frames = {
        "remarks": runs.remarks(),
        "summary": runs.summary(),
        "importance": importances(runs),
        "eigenvalues": runs.eigenvalues(),
        "nodes": node_table(runs, shown, nodes),
        "runs": runs.frame,
    }
    frames["runs"].attrs["labels"] = [*runs.dims, *runs.searched]
    if shown and "fit_correlation" in dataset and len(runs.fitted) > 1:
        frames["correlations"] = pd.DataFrame(shown[0][1]["fit_correlation"].to_pandas()).round(4).reset_index()
        frames["correlations"].attrs["labels"] = list(frames["correlations"].columns)
    (folder if figures or tables else path.parent).mkdir(parents=True, exist_ok=True)
    pictures = []
    with matplotlib.rc_context(SETTINGS):
        for plot in plots(runs, shown):
            buffer = io.BytesIO()
            plot.figure.savefig(buffer, format="png", dpi=150)
            pictures.append(
                (plot.caption, base64.b64encode(buffer.getvalue()).decode(), round(115 * plot.figure.get_figwidth()))
            )
            for suffix in figures:
                with replacing(folder / f"{plot.name}.{suffix}") as partial:
                    plot.figure.savefig(partial, format=suffix)
    for kind in tables:
        suffix, convert = {"csv": ("csv", to_csv), "latex": ("tex", to_latex)}[kind]
        for name, frame in frames.items():
            if len(frame):
                _write(folder / f"{name}.{suffix}", convert(frame))
    template = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("report.html")
    page = template.render(
        title=dataset.attrs["title"] or "fracreg report",
        tally=runs.tally(),
        tables={name: (display(frame.head(_ROWS)), len(frame)) for name, frame in frames.items() if name != "runs"},
        best=best_settings(runs),
        pictures=pictures,
        shown=len(shown),
        total=len(runs.frame),
        seeds=runs.shape[-1],
        study=json.dumps(json.loads(dataset.attrs["study"]), indent=2, ensure_ascii=False)[:100_000],
        versions={"fracreg": dataset.attrs["fracreg_version"], **json.loads(dataset.attrs["libraries"])},
    )
    _write(path, page)
    return [path, *([folder] if figures or tables else [])]
