"""The lowest eigenvalues of a problem on one mesh.

Method: shift and invert. With A u = λ B u, the largest eigenvalues of (A - σB)⁻¹B belong to the λ nearest to σ. The
shift σ starts below the spectrum, and closes in on the lowest eigenvalue, which speeds the rest.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg.components.contracts import pulse
from fracreg.numerics.subspace import Ritz, Subspace
from fracreg_collocation.modes.shift import Shift
from fracreg_collocation.solution import CollocationSolution

_SPARE = 3
"""Vectors beyond those that are wanted, so that the last of those converges as fast as the others."""
_CLOSE = 1e-2
"""Eigenvalues within this share of each other belong together. Their modes are found as a set."""
ROUNDING = 1e-11
"""The share of an eigenvalue, or of the spectrum's scale, that rounding may leave uncertain."""
_GOAL_SHARE = 0.01
"""Of the tolerance, for a residual. A mode's error is that over the gap to the next eigenvalue."""
_LEAST_GOAL = 1e-14
_ROUNDS, _SHIFTS, _BEFORE_SHIFTING = 80, 60, 3
_TOO_FAR, _APPROACH = 2.0, 0.75
"""A shift that lies so many times further from the eigenvalues than they spread goes this share of the way to them."""
_COMPLEX = 1e-6
_NEARER = 0.99
"""A probe that finds an eigenvalue within this share of the distance to the known ones has found a new one."""
_PROBING_STEPS, _PROBING_ACCURACY = 48, 0.01
"""A mode that the shift would pass is nearer by a factor 4/3 at least, so these steps magnify it a million times."""
_DEPTHS = 5.0 ** np.arange(1, 11)
"""Times the spectrum's scale, below the lowest eigenvalue found. Any deeper one is near enough to one of them."""
_PAST = 1.2
"""Times the depth of a hidden eigenvalue, so that the shift does not land on it."""


class Discrete(ABC):
    """An eigenproblem on one mesh. A vector holds the states of all the unknowns."""

    weights: Array
    """That make the entries of a vector alike in size."""

    @abstractmethod
    def operator(self, shift: float, step: float) -> Callable[[Array, float], Array]:
        """(A - shift B)⁻¹B, to some relative accuracy. B may be found as a difference over a `step` in the shift."""

    @abstractmethod
    def taken_from(self, other: Any, vector: Array) -> Array:
        """A vector of the same problem on another mesh."""

    @abstractmethod
    def samples(self, vectors: Array) -> tuple[Array, Array]:
        """The outputs at the points, with a row for each vector, and those points' weights in an integral."""

    @abstractmethod
    def finer(self, vectors: Array, tolerance: float) -> "Discrete | None":
        """On a mesh that follows some vectors better, if they need one."""

    @abstractmethod
    def solution(self, vector: Array) -> CollocationSolution:
        """A vector as functions."""


class Found(NamedTuple):
    """The eigenvalues that are wanted, with any that are close to the last, and their modes."""

    discrete: Discrete
    values: Array
    vectors: Array
    spare: Array
    """Further vectors, to start the next search from."""
    shift: Shift
    error: float
    """The largest relative residual."""
    unreal: complex | None
    """One of the eigenvalues that is complex. A mesh that is too coarse may make a real one so."""


def together(values: Array, scale: float, share: float = _CLOSE) -> Array:
    """For each pair of eigenvalues, whether they are within a share of each other."""
    return np.asarray(np.abs(values[:, None] - values) <= share * np.maximum(np.abs(values[:, None]), scale))


def least_size(values: Array, scale: float) -> float:
    """What the error of a small one among some eigenvalues is relative to. If all are 0, that is the scale."""
    largest = float(np.abs(values).max())
    return min(scale, largest) if largest > ROUNDING * scale else scale


def ties_among(values: Array, count: int, scale: float, share: float) -> Array:
    """Which pairs count as one eigenvalue, being within a share of each other. The first `count` were asked for."""
    return together(values, least_size(values[:count], scale), share) | together(values, scale, ROUNDING)


def _wanted(values: Array, count: int, scale: float, tie: float, may_crowd: bool) -> int:
    """Those that were asked for, and any close to the last.

    On an infinite domain a continuum may follow, whose modes never converge. Close then means nearer than the rest.
    """
    last = min(count, len(values)) - 1
    is_close = together(values, min(scale, np.ptp(values[:count]) / count) if count > 1 else scale)[last]
    if may_crowd:
        is_close &= np.abs(values - values[last]) <= _CLOSE * abs(values[-1] - values[last])
        is_close |= ties_among(values, count, scale, tie)[last]
    return int(np.flatnonzero(is_close).max()) + 1


def _nearer(values: Array, shift: Shift) -> Shift | None:
    """A better shift, if the eigenvalues lie far above this one, or some lie below it."""
    heights = shift.direction * (values - shift.value)
    least, spread = heights.min(), max(np.ptp(heights), 1e-6 * shift.scale)
    if least > 0 and least <= _TOO_FAR * spread:
        return None
    move = _APPROACH * least if least > 0 else least - spread
    return shift._replace(value=shift.value + shift.direction * move)


def _probe(discrete: Discrete, apply: Callable[[Array, float], Array], vector: Array) -> tuple[Array, float]:
    """By the power method, the mode that is nearest to the shift, and about its distance from that.

    A narrow mode has so small a share of a random vector that a crowd of wide ones beyond it converges first.
    """
    vector, gain = vector * (discrete.weights > 0), 1.0
    for _ in range(_PROBING_STEPS):
        vector = apply(vector / gain, _PROBING_ACCURACY)
        gain = float(np.linalg.norm(vector * discrete.weights))
    return vector / gain, 1 / gain


def below_hidden_modes(found: Found) -> Shift | None:
    """A shift below any eigenvalue that lies far under those that were found, or None if there is none.

    Seen from the first shift, such a one is lost among the high eigenvalues. From a shift near it, it is the nearest.
    """
    discrete, shift, bottom = found.discrete, found.shift, found.values[0]
    vector = np.random.default_rng(0).standard_normal(len(discrete.weights))
    for depth in _DEPTHS[::-1] * shift.scale:
        apply = discrete.operator(bottom - shift.direction * depth, depth)
        _, distance = _probe(discrete, apply, vector)
        if distance < _APPROACH * depth:
            return shift._replace(value=bottom - shift.direction * _PAST * (depth + distance))
    return None


def orthonormal(discrete: Discrete, vectors: Array, ties: Array) -> Array:
    """With a square that integrates to 1, a first large value that is positive, and modes that tie made orthogonal."""
    samples, weights = discrete.samples(vectors)
    for index, (vector, own) in enumerate(zip(vectors, samples, strict=True)):
        for other in np.flatnonzero(ties[index, :index]):
            overlap = weights @ (own * samples[other])
            vector -= overlap * vectors[other]
            own -= overlap * samples[other]
        factor = np.sign(own[(np.abs(own) > np.abs(own).max() / np.pi).argmax()]) / np.sqrt(weights @ own**2)
        vector *= factor
        own *= factor
    return vectors


def lowest(
    problem: Problem, discrete: Discrete, shift: Shift, before: Found | None, tolerance: float, tie: float
) -> Found:
    """Starting from what was found on another mesh, if anything was. Eigenvalues within the share `tie` are one."""
    assert problem.eigenvalues is not None
    count, goal = problem.eigenvalues.number, max(_GOAL_SHARE * tolerance, _LEAST_GOAL)
    known = [] if before is None else [*before.vectors, *before.spare[: _SPARE - 1]]
    start = [discrete.taken_from(before.discrete, each) for each in known] if before else []
    may_crowd = not all(axis.bounded for axis in problem.axes)
    random, ritz = np.random.default_rng(0), Ritz(*np.empty((3, 0)))
    for _ in range(_SHIFTS):
        apply = discrete.operator(shift.value, shift.scale)
        # One vector is always new, so that a mode which the last mesh could not hold is found too.
        fresh = random.standard_normal((max(count + _SPARE - len(start), 1), len(discrete.weights)))
        start += [apply(apply(each * (discrete.weights > 0), 0.1), 0.1) for each in fresh]
        subspace = Subspace(apply, discrete.weights, np.array(start), goal)
        for done in range(_ROUNDS):
            pulse()
            ritz = subspace.ritz()
            if not (len(values := shift.value + 1 / ritz.values) and np.isfinite(values[:count]).all()):
                raise RunError(
                    "no eigenvalue was found. It must stand outside any operator, with a factor that keeps its sign. "
                    "Check the conditions too, and round off any pole in the potential."
                )
            wanted = _wanted(values.real, count, shift.scale, tie, may_crowd)
            has_converged = ritz.residuals[:wanted].max() <= goal and (done > 0 or len(known) < count)
            if (
                nearer := _nearer(values.real, shift) if done >= _BEFORE_SHIFTING or has_converged else None
            ) or has_converged:
                break
            subspace.improve(ritz, wanted)
        start = list(ritz.vectors)
        if nearer is None and (wanted < len(values) or len(values) > 2 * (count + _SPARE)):
            break
        if nearer is None:
            continue
        start = start[:-1]
        if (move := shift.direction * (nearer.value - shift.value)) > 0:
            probe, distance = _probe(discrete, apply, random.standard_normal(len(discrete.weights)))
            if _APPROACH * distance < _NEARER * move:
                start = [probe, *start[:-1]]
                nearer = shift._replace(value=shift.value + shift.direction * _APPROACH * distance)
        shift = nearer

    furthest = complex(values[np.abs(values[:wanted].imag).argmax()])
    is_unreal = has_converged and abs(furthest.imag) > _COMPLEX * max(np.abs(values[:wanted]).max(), shift.scale)
    vectors = orthonormal(discrete, ritz.vectors[:wanted], ties_among(values[:wanted].real, count, shift.scale, tie))
    error, unreal = ritz.residuals[:wanted].max(), furthest if is_unreal else None
    return Found(discrete, values[:wanted].real, vectors, ritz.vectors[wanted:], shift, error, unreal)
