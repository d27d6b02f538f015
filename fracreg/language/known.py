"""Fractional derivatives and integrals of formulas, as functions of the coordinates.

Method: Gauss rules on even panels between the start and the point, with tanh-sinh on the first for a singular start,
and the kernel's own moments on the last. A formula that no such rule follows becomes an unknown instead.
Cost: 20 evaluations of the formula for each panel and point.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import differentiate
from fracreg.language.domain import Axis
from fracreg.language.jumps import telling_points
from fracreg.language.landmarks import landmarks
from fracreg.language.program import evaluate
from fracreg.language.tree import Expr, symbol
from fracreg.numerics import legendre
from fracreg.numerics.orders import ceilings
from fracreg.numerics.quadrature import PANEL_NODES, early_panels, fractional_rule

PANELS = (6, 24, 96, 384)
_PANEL_POINTS = 100_000
"""Points times panels in one evaluation, which bounds its memory to some tens of MB for each node of the formula."""
_SINGULAR_START = 1e-12
"""A node this close to the start may round onto it, where the formula is infinite. Its weight is negligible."""
_TRIAL_SHARES = np.array([0.371, 0.713, 1.0])
"""Of the range. A rule is tried up to these points, which no symmetry of a formula is likely to favour."""
_TRIAL_TOLERANCE, _TAIL = 2e-13, 1e-12


class Known(NamedTuple):
    """Caputo's derivative of a formula, or for a negative order its fractional integral, from `start`."""

    derivatives: tuple[Expr, ...]
    """The formula and its derivatives, up to the order's ceiling."""
    order: Expr
    coordinate: str
    start: float
    panels: int
    elapsed: str = ""
    """A further coordinate that gives the distance from the start, with the digits that a difference would lose."""

    @property
    def names(self) -> frozenset[str]:
        """The coordinates that it depends on."""
        return self.derivatives[0].names | self.order.names | {self.coordinate, self.elapsed or self.coordinate}

    @property
    def parameters(self) -> frozenset[str]:
        """The fitted parameters that it depends on."""
        return self.derivatives[0].parameters | self.order.parameters

    def values(self, coordinates: Mapping[str, Any]) -> Array:
        """Its values at points that broadcast together."""
        arrays = np.broadcast_arrays(*(coordinates[name] for name in self.names))
        points = {name: array.ravel() for name, array in zip(self.names, arrays, strict=True)}
        orders = evaluate(self.order, points)
        levels = ceilings(orders).clip(0, len(self.derivatives) - 1)
        result = np.zeros(orders.shape)
        for level in np.unique(levels).tolist():
            every = np.flatnonzero(levels == level)
            for rows in np.array_split(every, len(every) * self.panels // _PANEL_POINTS + 1):
                rest = np.maximum(level - (orders[:1] if self.order.is_number else orders[rows]), 0)
                result[rows] = self._integrate(
                    level, rest[:, None], {n: each[rows, None] for n, each in points.items()}
                )
        return result.reshape(arrays[0].shape)

    def _integrate(self, level: int, order: Array, points: dict[str, Array]) -> Array:
        """The fractional integral of one derivative, for a column of points."""
        nodes, weights = fractional_rule(order, self.panels)
        lengths = points[self.elapsed] if self.elapsed else points[self.coordinate] - self.start
        samples = evaluate(self.derivatives[level], points | {self.coordinate: self.start + lengths * nodes})
        samples[np.isinf(samples) & (nodes < _SINGULAR_START)] = 0
        return np.asarray((lengths**order * weights * samples).sum(axis=1))


@lru_cache(maxsize=256)
def panels_for(derivatives: tuple[Expr, ...], axis: Axis, others: Sequence[Axis]) -> int | None:
    """The fewest panels that integrate the last of a formula's derivatives, or None if no even ones do.

    A rule passes if it integrates a derivative back to its function, no feature hides between its nodes, and the
    formula is a polynomial on each panel.
    """
    name, start, stop = axis
    if any(map(len, landmarks(derivatives, [axis, *others]))):
        return None
    if len(derivatives) > 1:
        whole, slope = derivatives[-2:]
    else:  # The formula may be infinite at the start, but this product is 0 there.
        whole = (symbol(name) - start) * derivatives[0]
        try:
            slope = differentiate(whole, name)
        except StudyError:  # It holds a fractional operator itself, and an unknown takes that as well.
            return None
    across = _where_finite(whole, axis, telling_points(derivatives[0], [axis, *others], axis))
    lengths = (stop - start) * _TRIAL_SHARES[:, None]
    at_start = evaluate(whole, across | {name: start}) if len(derivatives) > 1 else 0.0
    for panels in PANELS:
        nodes, weights = early_panels(panels)
        parts = lengths * weights * evaluate(slope, across | {name: start + lengths * nodes})
        parts[~np.isfinite(parts) & (nodes < _SINGULAR_START)] = 0
        at_end = evaluate(whole, across | {name: start + lengths * (1 - 1 / panels)})
        error = np.abs(parts.sum(axis=-1, keepdims=True) - (at_end - at_start))
        integrates = error <= _TRIAL_TOLERANCE * (np.abs(parts).sum(axis=-1, keepdims=True) + np.abs(at_end))
        if integrates.all() and all(_is_polynomial(each, axis, across, panels) for each in derivatives):
            return panels
    return None


def _where_finite(formula: Expr, axis: Axis, points: Mapping[str, Array]) -> dict[str, Array]:
    """Those points across an axis at which a formula has a value, as 1/x has not at 0. Each gets a table of its own."""
    is_finite = np.isfinite(evaluate(formula, {**points, axis.name: axis.stop}))
    return {name: each[is_finite | ~is_finite.any(), None, None] for name, each in points.items()}


def _is_polynomial(formula: Expr, axis: Axis, across: Mapping[str, Array], panels: int) -> bool:
    """On every panel but the first, and on those halfway between. The last panel of any point must interpolate it."""
    starts = np.arange(1, panels - 0.75, 0.5)[:, None]
    shares = (starts + (1 + legendre.gauss(PANEL_NODES)[0]) / 2) / panels
    values = evaluate(formula, {**across, axis.name: axis.start + (axis.stop - axis.start) * shares})
    tails = np.abs(values @ legendre.analysis(PANEL_NODES)[-2:].T)
    return bool(tails.max() <= _TAIL * np.abs(values).max())
