"""The table of values and errors at chosen nodes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.report.solutions import Shown
from fracreg.report.tables import Runs


def _nodes(runs: Runs, chosen: Sequence[str]) -> dict[str, Array]:
    """The saved points nearest to those chosen, or eleven along the diagonal."""
    grids = {name: runs.dataset[name].to_numpy() for name in runs.coordinates}
    if not chosen:
        shares = np.linspace(0, 1, min(11, max(map(len, grids.values()))))
        return {name: grid[(shares * (len(grid) - 1)).round().astype(int)] for name, grid in grids.items()}
    try:
        points = np.array([text.split(",") for text in chosen], dtype=float)
        pairs = list(zip(grids.items(), points.T if len(grids) > 1 else [points.ravel()], strict=True))
    except ValueError:
        raise StudyError(f"--at {' '.join(chosen)} must give numbers for {','.join(grids)}.") from None
    for (name, grid), wanted in pairs:
        if not ((wanted >= grid[0]) & (wanted <= grid[-1])).all():
            raise StudyError(f"--at must keep {name} within the saved range, [{grid[0]:g}, {grid[-1]:g}].")
    return {name: grid[np.abs(grid - wanted[:, None]).argmin(axis=1)] for (name, grid), wanted in pairs}


def node_table(runs: Runs, shown: Shown, chosen: Sequence[str]) -> pd.DataFrame:
    """A row for each node. With several runs, a column of errors for each, or of values if they have no reference."""
    nodes = _nodes(runs, chosen)
    table, labels, where = dict(nodes), list(nodes), {name: xr.DataArray(points) for name, points in nodes.items()}
    where |= {"mode": xr.DataArray(0)} if runs.has_modes else {}
    for unknown in runs.unknowns[:3]:
        for label, run in shown:
            values = run[unknown].sel(where).to_numpy()
            error = (
                np.abs(values - run[f"{unknown}_reference"].sel(where).to_numpy())
                if f"{unknown}_reference" in run
                else None
            )
            suffix = f": {label}" if len(shown) > 1 else ""
            suffix = f", mode 0{suffix}" if runs.has_modes else suffix
            if len(shown) == 1 or error is None or np.isnan(error).all():
                table[unknown + suffix] = values
                labels.append(unknown + suffix)
            if error is not None and not np.isnan(error).all():
                table[f"error of {unknown}{suffix}"] = error
    frame = pd.DataFrame(table)
    frame.attrs["labels"] = labels
    return frame
