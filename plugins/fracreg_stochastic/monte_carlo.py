"""The density of simulated paths.

Method: a histogram, smoothed by a Gaussian kernel of fourth order whose bias is well below its standard error. At an
absorbing end the histogram is continued by its negative mirror image.
Cost: that of the paths.
Source: Wand and Jones, Kernel Smoothing, Chapman and Hall, 1995, section 2.8.
"""

import math

import numpy as np
from scipy.signal import fftconvolve

from fracreg.api import Array, PiecewiseSolution
from fracreg_stochastic.process import Process

_BINS_PER_BANDWIDTH = 8
_MOST_BINS = 20_000
_BANDWIDTH, _AT_PATHS, _NARROWING = 0.15, 1e6, -1 / 7
"""The bandwidth over the narrowest quartile range at so many paths, and its power of their number. The optimum, -1/9,
would let the bias keep pace with the standard error."""
_REACH = 30
"""Of the bins beyond the quartiles, in quartile ranges."""
_KERNEL_REACH = 6
_STANDARD_ERRORS = 3
"""So many make the error estimate."""


def _smooth(shares: Array, kernel: Array, mirrors: tuple[int, int]) -> Array:
    """Convolve each row, continued past each end by its mirror image times -1, 0 or 1. Gives values at the edges."""
    reach = len(kernel) // 2
    padded = np.pad(shares, ((0, 0), (reach, reach)), "symmetric")
    padded[:, :reach] *= mirrors[0]
    padded[:, -reach:] *= mirrors[1]
    return np.asarray(fftconvolve(padded, kernel[None], "valid", axes=1))


def solve(process: Process, paths: int, steps: int | None, seed: int) -> PiecewiseSolution:
    """The estimate, with its standard error as a field."""
    problem, times, (_, start, stop) = process.problem, process.times(steps), process.space
    quartiles = process.pilot(times, [0.25, 0.75])
    bandwidth = _BANDWIDTH * np.diff(quartiles).min() * (paths / _AT_PATHS) ** _NARROWING
    reach = _REACH * np.diff(quartiles).max()
    low, high = start, stop
    if not process.space.bounded:
        low, high = max(start, quartiles.min() - reach), min(stop, quartiles.max() + reach)
    edges = np.linspace(low, high, min(math.ceil((high - low) / bandwidth * _BINS_PER_BANDWIDTH), _MOST_BINS) + 1)
    bandwidth = max(bandwidth, 2 * (edges[1] - edges[0]))
    half = math.ceil(_KERNEL_REACH * bandwidth / (edges[1] - edges[0]))
    z = (np.arange(-half, half) + 0.5) * (edges[1] - edges[0]) / bandwidth
    kernel = (3 - z**2) / 2 * np.exp(-(z**2) / 2) / (math.sqrt(2 * math.pi) * bandwidth)

    shares, absorbing = process.histograms(paths, times, edges, seed), (int(low == start), int(high == stop))
    density = _smooth(shares, kernel, (-absorbing[0], -absorbing[1]))
    error = process.mass * np.sqrt((_smooth(shares, kernel**2, absorbing) - density**2).clip(0) / paths)

    def field(values: Array) -> PiecewiseSolution:
        points, values = ([edges, times], values.T) if problem.time else ([times, edges], values)
        return PiecewiseSolution.interpolate(problem, points, {problem.unknowns[0]: values})

    solution = field(process.mass * density)
    solution.standard_error = field(error)
    solution.error_estimate = solution.scalars["standard_error"] = float(error.max())
    solution.relative_estimate = _STANDARD_ERRORS * float(error.max() / (process.mass * density.max()))
    solution.advice = "Raise solver.paths and solver.steps, or use collocation."
    return solution
