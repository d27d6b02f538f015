"""The first line of Fourier modes around a periodic axis."""

from itertools import compress, product

import numpy as np

from fracreg.api import Array, Axis, Problem, RunError, evaluate
from fracreg.language.domain import grid
from fracreg.language.landmarks import by_axis
from fracreg.numerics.grids.line import Fourier
from fracreg_collocation.regions.data import Data
from fracreg_collocation.regions.plan import fourier_up_to
from fracreg_collocation.regions.wavenumbers import needed_waves

_FIRST_WAVES = 4
_ROUNDING = 1e-15
_PERIODIC_SAMPLES, _PERIODIC_SHARE = 2048, 1e-2
"""Data are smooth across a seam if the upper half of so many samples' modes is below this share of what is allowed."""
_DISPERSIVE_SHARE = 0.5
"""In place of that, where elements are unstable. A jump at the seam that passes is below the tolerance."""
_ACROSS = np.array([0.13, 0.29, 0.5, 0.61, 0.87])
"""The shares of each other axis at which those samples are taken."""
_MOST_LINES = 12
"""So many more go through narrow features."""
_LONE = 30
"""A lone wave is so many times the size of those below it, and of rounding."""


def _last_lone_wave(amplitudes: Array, rounding: float) -> int:
    """The highest that stands far above the octave below it. However faint, it could grow, or pass for a long one."""
    waves = np.flatnonzero(amplitudes > _LONE * rounding).tolist()
    return next(
        (k for k in waves[::-1] if k > 1 and amplitudes[k] > _LONE * amplitudes[k // 2 + 1 : k].max(initial=0)), 0
    )


def _sampling(data: Data, axis: Axis) -> tuple[Fourier, dict[str, Array]]:
    """A fine line around an axis, and the coordinates of a few copies of it."""
    line, region = Fourier(axis.start, axis.stop - axis.start, _PERIODIC_SAMPLES), data.problem.domain.space
    marks = by_axis([*data.features, *data.peaks][:_MOST_LINES], region.axes)
    across = {
        each.name: np.union1d(low + (high - low) * _ACROSS, own)
        for each, (low, high), own in zip(region.axes, data.problem.analysis.extents(), marks, strict=True)
        if each != axis
    }
    return line, grid([*across, axis.name], [*across.values(), line.points])


def faintest_seed(problem: Problem, tolerance: float) -> float:
    """The share of the initial values that their faintest lone wave has, if it might grow unseen, and otherwise 1.

    Where coefficients vary in time, a wave may grow by resonance, although no frozen equation has a mode that grows.
    """
    region, time = problem.domain.space, problem.names[problem.time or 0]
    if not (any(region.periodic) and any(time in each.names for row in problem.partials for each in row.values())):
        return 1.0
    data, least = Data(problem, tolerance), 1.0
    for axis, value in product(compress(region.axes, region.periodic), problem.initial.values()):
        line, where = _sampling(data, axis)
        values = np.nan_to_num(evaluate(value, where))
        amplitudes = line.amplitudes(values / (np.abs(values).max() or 1), -1)
        if wave := _last_lone_wave(amplitudes, _ROUNDING):
            least = min(least, float(amplitudes[wave]))
    return least


def fourier_line(data: Data, axis: Axis) -> Fourier | None:
    """A line that follows the data, if they are smooth all the way around."""
    line, where = _sampling(data, axis)
    values = data.scaled(where)
    amplitudes = line.amplitudes(values, -1) if len(values) else np.zeros(_PERIODIC_SAMPLES // 2 + 1)
    rounding = _ROUNDING * np.abs(values).max(initial=0)
    left_out = np.cumsum(np.where(amplitudes > rounding, amplitudes, 0)[::-1])[::-1]
    disperses = data.problem.analysis.disperses(data.problem.axes.index(axis))
    if left_out[_PERIODIC_SAMPLES // 4] > (_DISPERSIVE_SHARE if disperses else _PERIODIC_SHARE):
        if disperses:
            raise RunError(
                f"under an odd derivative above the first, the data must be smooth all the way round {axis.name}, and "
                "they are not. Lengthen the domain until they join at its ends, or raise tolerance."
            )
        return None
    needed = needed_waves(data.problem, data.names.index(axis.name))
    highest = max(int((left_out > 1).sum()), _last_lone_wave(amplitudes, rounding)) + 2
    return fourier_up_to(line, max(highest, needed, _FIRST_WAVES))
