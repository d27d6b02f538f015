"""Finer passes until two agree on log u. The solution keeps both, and gives no value on which they disagree."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from fracreg.api import Array, Problem
from fracreg.language.domain import Axis
from fracreg.language.landmarks import landmarks
from fracreg.language.switches import breakpoints
from fracreg.language.tree import ZERO, substitute, symbol, walk
from fracreg.model.log_density import LogDensity
from fracreg.model.profiles import RadialProfile
from fracreg_collocation.radial.data import following_data
from fracreg_collocation.radial.march import EARLY, Pass, is_visited, march
from fracreg_collocation.radial.nodes import MOST_NODES, SIDE, Nodes
from fracreg_collocation.radial.operator import RadialOperator

_FIRST_STEP = 0.1
_FIRST_REACH, _FURTHER = 1e7, 10.0
"""In widths. Each pass reaches further by the second, so that the cut shows in the estimate."""
_PASSES = 7
_ROUGH = 1e-4
"""The tolerance in time of the first pass, which only shows where nodes are needed."""
_SHARE = 0.1
"""Of the tolerance, for a node's roughness."""
_FINER, _FINEST = 0.85, 0.3
"""Each pass's steps are between these shares of the last one's."""
_TIMES = 24
_DOUBTFUL = 3
"""So many times the tolerance, by which the two passes may differ at a value that is given."""
_SUBDIVISIONS = np.linspace(-0.5, 0.5, 17)[:-1] + 1 / 32


def _judged_times(found: Pass) -> Array:
    times = np.union1d(found.edges, (found.edges[1:] + found.edges[:-1]) / 2)
    times = np.append(EARLY * times[-1], times[times > EARLY * times[-1]])
    return np.union1d(times[:: len(times) // _TIMES + 1], times[-1])


class RadialDensity(LogDensity):
    """Two passes, of which the second is the finer."""

    def __init__(self, problem: Problem, passes: Sequence[Pass], tolerance: float) -> None:
        super().__init__(problem)
        (self.coarse, self.fine), self.tolerance = passes, tolerance
        self.advice = "Raise tolerance. An order near 0 or 2, a corner, or a drift that outgrows x limits the accuracy."

    def _trusted(self, radii: Array, t: float) -> Array:
        """log u, with NaN where the passes disagree."""
        with np.errstate(all="ignore"):
            logs = self.fine.logs(radii, t)
            return np.where(np.abs(logs - self.coarse.logs(radii, t)) <= _DOUBTFUL * self.tolerance, logs, np.nan)

    def log_at(self, x: Array, t: float) -> Array:
        """With a warning if any value is withheld."""
        logs = self._trusted(radii := np.linalg.norm(x, axis=0), t)
        if np.isnan(logs).any():
            place = f"norm(x) = {radii[np.isnan(logs)].min():.3g}, t = {t:.3g}"
            warnings.warn(f"log u is not within the tolerance at {place}, so it is NaN there.", stacklevel=2)
        return logs

    def doubt_at(self, points: Sequence[Array]) -> str:
        """On the saved plane."""
        radii, times = np.hypot(points[0][:, None], points[1]).ravel(), points[-1]
        for t in times[(times > 0) & self.inside(self.motion.dimension, times)].tolist():
            if (doubtful := np.isnan(self._trusted(radii, t))).any():
                return f"log u is not within the tolerance at norm(x) = {radii[doubtful].min():.3g}, t = {t:.3g}."
        return ""

    def difference(self) -> float:
        """The largest between the passes, wherever the process goes."""
        largest, nodes = 0.0, self.fine.nodes
        for t in _judged_times(self.fine).tolist():
            radii = nodes.radii[is_visited(nodes, self.motion.dimension, self.fine.at(t))]
            change = np.abs(self.fine.logs(radii, t) - self.coarse.logs(radii, t))
            largest = max(largest, np.nan_to_num(change, nan=math.inf).max())
        return float(largest)

    def _profile(self, t: float) -> RadialProfile:
        radii = self.fine.nodes.at(_SUBDIVISIONS)[0].ravel()
        with np.errstate(all="ignore"):
            return RadialProfile(self.motion.dimension, radii, np.nan_to_num(self.fine.logs(radii, t), nan=-np.inf))

    def draw(self, t: float, count: int, random: np.random.Generator) -> Array:
        """By the inverse of the mass within a radius."""
        return self._profile(t).draw(count, random)

    def mass(self, t: float) -> float:
        """By the midpoint rule in ξ, which converges as fast as the nodes do."""
        nodes, dimension = self.fine.nodes, self.motion.dimension
        shells = np.exp(nodes.log_envelope(nodes.radii) + (dimension - 1) * np.log(nodes.radii))
        sphere = 2 * math.pi ** (dimension / 2) / math.gamma(dimension / 2)
        return float(sphere * (shells * nodes.at(np.zeros(1))[1][:, 0]) @ self.fine.at(t))

    def state(self) -> dict[str, Array]:
        """Both passes."""
        state = {"scales": np.array([self.fine.nodes.width, self.fine.nodes.decay, self.tolerance])}
        for name, (nodes, edges, series) in {"coarse": self.coarse, "fine": self.fine}.items():
            state |= {f"{name}/steps": nodes.steps, f"{name}/edges": edges, f"{name}/series": series}
        return state

    @classmethod
    def restore(cls, problem: Problem, state: Mapping[str, Array]) -> Self:
        """The inverse of `state`."""
        width, decay, tolerance = state["scales"].tolist()
        passes = [
            Pass(Nodes(state[f"{name}/steps"], width, decay), state[f"{name}/edges"], state[f"{name}/series"])
            for name in ("coarse", "fine")
        ]
        return cls(problem, passes, tolerance)


def _marks(problem: Problem) -> tuple[Array, Array]:
    """The radii of the formulas' narrow features, and the times at which elements must end."""
    motion, time = problem.motion, problem.axes[-1]
    assert motion is not None
    on_ray = dict.fromkeys(map(symbol, motion.space[1:]), ZERO)
    formulas = [substitute(each, on_ray) for each in (motion.drift[0], motion.diffusion, motion.sigma, motion.initial)]
    ray = Axis(motion.space[0], 0, math.inf)
    found = zip(landmarks(formulas, [ray, time]), (ray, time), strict=True)
    radii, times = (np.union1d(own, breakpoints(walk(*formulas), [], axis)) for own, axis in found)
    return radii, np.append(times, time.stop)


def _first_nodes(problem: Problem, radii: Array) -> Nodes:
    """Fine across the initial density, and at any feature."""
    motion = problem.motion
    assert motion is not None
    width = RadialProfile.of(motion, motion.initial).median / math.sqrt(motion.dimension)
    bulk = math.asinh(2 * math.sqrt(motion.dimension) + 4)
    places, marks = np.linspace(0, 4 * bulk, 81), np.arcsinh(radii / width)
    steps = np.append(np.where(places < bulk, _FIRST_STEP / 2, np.inf), np.full(len(marks), _FIRST_STEP**3))
    order = np.argsort(places := np.append(places, marks))
    return Nodes.following(places[order], steps[order], _FIRST_REACH * width, width, motion.dimension + motion.alpha)


def _finer(found: Pass, dimension: int, tolerance: float, reach: float) -> Nodes:
    """With steps that bring each visited node's roughness within the tolerance."""
    nodes = found.nodes
    values = np.column_stack([found.at(t) for t in _judged_times(found).tolist()])
    judged = np.column_stack([is_visited(nodes, dimension, each) for each in values.T])
    excess = np.where(judged, nodes.roughness(values) / np.abs(values), 0).max(axis=1) / (_SHARE * tolerance)
    shares = np.clip(excess ** (-1 / (2 * SIDE)), _FINEST, _FINER)
    return Nodes.following(nodes.places, shares * nodes.steps, reach * nodes.width, nodes.width, nodes.decay)


def solve_radial(problem: Problem, tolerance: float) -> RadialDensity:
    """With its estimate, which is of the error in log u."""
    (radii, cuts), dimension = _marks(problem), problem.dimensions
    with np.errstate(all="ignore"):
        nodes = following_data(problem, _first_nodes(problem, radii), radii, tolerance)
        coarse = march(RadialOperator(problem, nodes), cuts, max(tolerance, _ROUGH))
        for number in range(1, _PASSES):
            nodes = _finer(coarse, dimension, tolerance, _FIRST_REACH * _FURTHER**number)
            if len(nodes) > MOST_NODES and number > 1:
                break
            fine = march(RadialOperator(problem, nodes), cuts, tolerance / 2**number)
            solution = RadialDensity(problem, (coarse, fine), tolerance)
            solution.relative_estimate = solution.error_estimate = solution.difference()
            if solution.relative_estimate <= tolerance:
                break
            coarse = fine
    solution.tolerance = max(tolerance, solution.difference())
    return solution
