"""Finds the modes of the linearised equations that grow.

An implicit step much longer than such a mode's time scale damps it. If the mode is still far below the tolerance,
nothing shows the loss, in any pass. So steps are kept short enough to follow every growing mode, seen or not.

Method: with its coefficients frozen, the equations' symbol is Σ S_k λ^(order k). The orders are rounded to multiples
of one, q, which makes it a matrix polynomial in λ^q. Its roots are the eigenvalues of a companion matrix, and one with
an argument below qπ/2 is a mode that grows.
Cost: one small eigenvalue problem for each point at which the coefficients are frozen.
Source: Matignon, Computational Engineering in Systems Applications 2, 1996.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fracreg.api import Array
from fracreg.numerics.newton import finite
from fracreg.numerics.orders import ROUNDING
from fracreg_collocation.marching.response import Response
from fracreg_collocation.marching.system import Growth

_MOST_DEGREES = 12
_MOST_STATES = 150
"""The size of the companion matrix, beyond which the orders are rounded more coarsely."""
_ORDER_ERROR = 0.02
"""By which an order may be rounded. A mode's speed changes by a few percent, which the limit on steps absorbs."""
_NEAR_AXIS = 5
"""Such a rounding cannot make a mode grow unless its frequency is so many times its damping."""


@cache
def most_turn(count: int, tolerance: float) -> float:
    """The largest |λ| times the length at which so many Radau nodes follow exp(λt) to a tolerance."""
    constant = math.lgamma(2 * count + 1) + math.lgamma(2 * count) - math.lgamma(count + 1) - math.lgamma(count)
    return math.exp((math.log(tolerance) + constant) / (2 * count))


class Symbol:
    """The layout of the companion matrix, for entries that each have an equation, an unknown and an order in time."""

    def __init__(
        self,
        equations: ArrayLike,
        unknowns: ArrayLike,
        orders: Sequence[float],
        responses: Sequence[Response | None] = (),
    ) -> None:
        self._responses = {entry: each for entry, each in enumerate(responses) if each}
        rows, columns = (np.unique(each, return_inverse=True)[1] for each in (equations, unknowns))
        self.size = int(columns.max(initial=-1)) + 1
        shifted = np.array(orders) - min(0, *orders, 0)
        self.is_void = not shifted.any() or rows.max(initial=-1) + 1 != self.size
        if self.is_void:
            return
        self._is_passive_if_alike = self.size == 1 and shifted.max() <= 2 and not self._responses
        """For Re λ > 0, powers of λ up to the square lie in one half-plane, so with one sign they cannot cancel."""
        for degree in range(1, max(min(_MOST_DEGREES, _MOST_STATES // self.size), 1) + 1):
            self.base = shifted.max() / degree
            degrees = np.round(shifted / self.base).astype(int)
            if np.abs(shifted - self.base * degrees).max() <= _ORDER_ERROR:
                break
        self._residues = shifted - self.base * degrees
        tops = np.zeros(self.size, dtype=int)
        np.maximum.at(tops, columns, degrees)
        firsts = np.cumsum(tops) - tops
        self.states = int(tops.sum())
        # Each entry goes to the matrix of the highest powers, or else to the column of its unknown's lower power.
        places = np.where(degrees == tops[columns], columns, self.size + firsts[columns] + degrees)
        self._places = rows * (self.size + self.states) + places
        self._evolving, self._last_states = np.flatnonzero(tops), (firsts + tops - 1)[tops > 0]
        self._shift = np.eye(self.states, k=1)

    def modes(self, slopes: Array, fading: bool = False) -> Array:
        """The λ that grow, or else 0, for each row of the entries' coefficients. With `fading`, all the others too."""
        if self.is_void or (not fading and self._is_passive_if_alike and _are_alike(slopes)):
            return np.zeros((len(slopes), 1))
        if self.size == self.states == 1 and self.base <= 1 and not fading and not np.iscomplexobj(slopes):
            table = self._table(slopes)
            roots = finite(-table[:, 0, 1:] / table[:, 0, :1])
            return np.asarray(np.maximum(roots, 0) ** (1 / self.base))
        roots = self._roots(slopes)
        if fading:
            return _on_principal_sheet(roots, self.base)
        return np.hstack([_growing(roots, self.base), self._tipped(slopes, roots)])

    def _tipped(self, slopes: Array, roots: Array) -> Array:
        """Modes that ring, and grow only by the phase that a term loses when its order is rounded or is a kernel's."""
        if np.abs(self._residues).max() <= ROUNDING and not self._responses:
            return roots[:, :0]
        modes = _ringing(_on_principal_sheet(roots, self.base))
        for _ in range(2 if self._responses else 1):  # A kernel may also move the frequency.
            frequencies = modes.imag.max(axis=1)
            if not (rings := frequencies > 0).any():
                break
            turned = slopes[rings] * (1j * frequencies[rings, None]) ** self._residues
            for entry, response in self._responses.items():
                turned[:, entry] *= response(frequencies[rings])
            modes[rings] = _on_principal_sheet(self._roots(finite(turned)), self.base)
        return np.where((modes.real > 0) & (modes.imag > modes.real), modes, 0)

    def magnitudes(self, slopes: Array) -> Array:
        """Those of all the λ, on any sheet."""
        return np.zeros((len(slopes), 1)) if self.is_void else np.abs(self._roots(slopes)) ** (1 / self.base)

    def _table(self, slopes: Array) -> Array:
        """For each row of coefficients, the matrix of the highest powers beside that of the lower ones."""
        if np.iscomplexobj(slopes):
            return np.asarray(self._table(slopes.real) + 1j * self._table(slopes.imag))
        width = self.size * (self.size + self.states)
        places = self._places + width * np.arange(len(slopes))[:, None]
        return np.bincount(places.ravel(), slopes.ravel(), width * len(slopes)).reshape(len(slopes), self.size, -1)

    def _roots(self, slopes: Array) -> Array:
        """In λ^q. They are 0 where the highest derivatives are tied by a constraint, and this form does not hold."""
        table = self._table(slopes)
        companion = np.repeat(self._shift[None].astype(table.dtype), len(slopes), axis=0)
        try:
            highest = -np.linalg.solve(table[..., : self.size], table[..., self.size :])
            companion[:, self._last_states] = highest[:, self._evolving]
            return np.linalg.eigvals(companion).astype(complex)
        except np.linalg.LinAlgError:
            roots = np.zeros((len(slopes), self.states), complex)
            is_regular = np.linalg.det(table[..., : self.size]) != 0
            if is_regular.any() and not is_regular.all():
                roots[is_regular] = self._roots(slopes[is_regular])
            return roots


def _are_alike(slopes: Array) -> bool:
    """Whether they are real, with one sign."""
    return not np.iscomplexobj(slopes) and bool(slopes.min() >= 0 or slopes.max() <= 0)


def _on_principal_sheet(roots: Array, order: float) -> Array:
    """The λ with λ^order among some complex roots, for those that have one, and 0 for the others."""
    return np.where(np.abs(np.angle(roots)) <= order * np.pi, roots ** (1 / order), 0)


def _ringing(modes: Array) -> Array:
    """Those of some λ that lie near the upper half of the imaginary axis, and 0 for the others."""
    return np.where(modes.imag > _NEAR_AXIS * np.abs(modes.real), modes, 0)


def _growing(roots: Array, order: float) -> Array:
    """The λ with λ^order among some complex roots, for those that grow, and 0 for the others."""
    return np.where(np.abs(np.angle(roots)) < order * np.pi / 2, roots ** (1 / order), 0)


def fastest_growing(modes: Array, horizon: float) -> float:
    """The largest |λ| among the modes that grow by more than a factor e within a time."""
    return float(np.abs(modes[modes.real * horizon > 1]).max(initial=0))


def growth_of(modes: Array, horizon: float) -> Growth:
    """What some modes amount to."""
    rate = max(float(modes.real.max()), 0.0)
    return Growth(fastest_growing(modes, horizon) if rate > 0 else 0.0, rate)


SHARP = 10.0
"""A resonance of this quality magnifies by as much, which uses up the margin that error control leaves."""


def resonant(modes: Array) -> Array:
    """Which modes ring at nearly the frequency of another in their row, which may drive them to grow as t."""
    reach = np.abs(modes.imag) / SHARP
    is_near = np.abs(modes[..., None] - modes[..., None, :]) < reach[..., None]
    return np.asarray((is_near.sum(axis=-1) > 1) & (-modes.real < reach))


_POWER_STEPS, _NORM_MARGIN = 6, 1.2
"""So many steps of the power method come within this factor of a matrix's norm."""
_UNCHANGED = 0.01
"""A matrix that has changed by less than this share of its norm keeps its eigenvalues."""
_ROUNDING = 1e-10
"""Of a matrix's largest entry. A real part below this feeds nothing in."""
_MOST_TURNS = 2000
"""Gershgorin's discs may overstate growth greatly. This limit on speed times time lets them force some 100 steps."""


class LargeSymbol:
    """For a system too large for a companion matrix. It is taken as D^a y = M y, without its middle derivatives.

    If those may feed energy in, as negative damping does, every mode is taken to grow.

    If M is sparse, its eigenvalues are bounded by Gershgorin's and Bendixson's theorems. If it is dense they are
    bounded by its norm, and are computed only if that bound would shorten the step.
    """

    def __init__(self) -> None:
        self._matrix: Any = 0.0
        self._eigenvalues = np.zeros(1, complex)

    def growth(self, parts: Sequence[Any], orders: Array, horizon: float, harmless: float) -> Growth:
        """`parts` are the Jacobians by each operator, the identity first, and `orders` theirs in each column.

        A speed below `harmless` need not be known any better.
        """
        highest = orders.max(axis=0)
        if not (evolving := highest > 0).any():
            return Growth(0.0, 0.0)
        lead: Any = sum(part * (orders.argmax(axis=0) == slot) for slot, part in enumerate(parts) if slot)
        equations, pivots = (each[evolving] for each in _largest_in_columns(lead))
        matrix, *others = (-finite(1 / pivots)[:, None] * part[equations][:, evolving] for part in parts)
        least, most = highest[evolving].min(), highest.max()

        for part, gaps in zip(others, (highest - orders[1:])[:, evolving], strict=True):
            is_middle = (gaps > 0) & (gaps < highest[evolving])
            if is_middle.any() and (feed := _feed(part * is_middle)):
                speed = max(feed ** (1 / gaps[is_middle].min()), abs(matrix).sum(axis=0).max() ** (1 / most))
                return _at_most(speed, horizon)

        is_dense = isinstance(matrix, np.ndarray)
        radius = _norm(matrix) if is_dense else _growing_radius(matrix, most)
        speed = max(radius ** (1 / least), radius ** (1 / most))
        if not is_dense or speed <= harmless:
            return _at_most(speed, horizon)
        if _norm(matrix - self._matrix) > _UNCHANGED * radius:
            self._matrix, self._eigenvalues = matrix, np.linalg.eigvals(matrix).astype(complex)
        return growth_of(np.concatenate([_growing(self._eigenvalues, each) for each in (least, most)]), horizon)


def _at_most(speed: float, horizon: float) -> Growth:
    """From a bound on the speed of the modes that grow."""
    speed = min(speed, _MOST_TURNS / horizon)
    return Growth(speed if speed * horizon > 1 else 0.0, speed)


def _feed(matrix: Any) -> float:
    """A bound on the real parts of a matrix's eigenvalues, or 0 if none is positive beyond rounding."""
    if isinstance(matrix, np.ndarray):
        try:  # This succeeds just if the symmetric part is negative definite.
            np.linalg.cholesky(_ROUNDING * np.abs(matrix).max() * np.eye(len(matrix)) - matrix - matrix.T)
        except np.linalg.LinAlgError:
            return _norm(matrix)
        return 0.0
    right = _rightmost(matrix)
    return right if right > _ROUNDING * abs(matrix).max() else 0.0


def _rightmost(matrix: Any) -> float:
    """Gershgorin's bound on the real parts of a sparse matrix's eigenvalues, and at least 0."""
    diagonal, magnitudes = matrix.diagonal(), abs(matrix)
    sums = magnitudes.sum(axis=0), magnitudes.sum(axis=1), abs(matrix + matrix.T).sum(axis=0) / 2
    return float(max(min((each + diagonal - np.abs(diagonal)).max() for each in sums), 0.0))


def _largest_in_columns(matrix: Any) -> tuple[Array, Array]:
    """The row and the value of each column's largest entry."""
    from scipy.sparse import coo_array

    entries = coo_array(matrix)
    rising = np.argsort(np.abs(entries.data))
    rows, values = np.zeros(entries.shape[1], int), np.zeros(entries.shape[1])
    rows[entries.col[rising]], values[entries.col[rising]] = entries.row[rising], entries.data[rising]
    return rows, values


def _norm(matrix: Array) -> float:
    vector, length = np.random.default_rng(0).standard_normal(len(matrix)), 0.0
    for _ in range(_POWER_STEPS):
        vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1)))
        length = float(np.linalg.norm(vector))
    return _NORM_MARGIN * math.sqrt(length)


def _growing_radius(matrix: Any, order: float) -> float:
    """A bound on the magnitude of those eigenvalues of a sparse matrix whose modes grow."""
    right = _rightmost(matrix)
    height, slope = abs(matrix - matrix.T).sum(axis=0).max() / 2, abs(math.tan(order * math.pi / 2))
    if order <= 1:
        return math.hypot(right, min(height, right * slope))
    return float(min(math.hypot(max(right, height / slope), height), abs(matrix).sum(axis=0).max()))
