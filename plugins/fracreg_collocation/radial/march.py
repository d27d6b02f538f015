"""One pass through time, by Radau collocation.

Method: the nodes of an element are uncoupled by the eigenvectors of its integration matrix, with the equation's
matrix frozen. Iterating on the residual then restores both its change in time and the digits of the small values.
Cost: four complex factorisations an element.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from fracreg.api import Array, RunError
from fracreg.components.contracts import report
from fracreg.numerics import legendre
from fracreg_collocation.radial.nodes import Nodes
from fracreg_collocation.radial.operator import RadialOperator

_STAGES = 8
_SHARES = (1 + legendre.radau(_STAGES)) / 2
_TO_SERIES = np.linalg.inv(legendre.vandermonde(2 * np.append(0, _SHARES) - 1, _STAGES + 1))
_SLOPES = (
    2 * legendre.vandermonde(2 * _SHARES - 1, _STAGES + 1) @ legendre.differentiation(_STAGES + 1, 1) @ _TO_SERIES
)[:, 1:]
"""From the changes at the nodes of an element of length 1 to the slopes there."""
VISITED = 1e-6
"""Values are judged out to where the mass in a decade of radius is this share of its largest."""
EARLY = 1e-2
"""And from this share of the time. Before it, the tail of the jumps meets that of the start too sharply."""
_SHORTEST = 1e-9
_SWEEPS, _MOST_ELEMENTS = 12, 2000
_MOST_GROWTH, _LEAST_GROWTH, _SAFETY = 4.0, 0.2, 0.8


class Pass(NamedTuple):
    """u over the envelope, as a Legendre series on each element of time, by element, term and node."""

    nodes: Nodes
    edges: Array
    series: Array

    def at(self, t: float) -> Array:
        """At the nodes."""
        element = int(np.searchsorted(self.edges[1:-1], t))
        place = 2 * (t - self.edges[element]) / (self.edges[element + 1] - self.edges[element]) - 1
        return np.asarray(legendre.vandermonde(np.array([place]), _STAGES + 1)[0] @ self.series[element])

    def logs(self, radii: Array, t: float) -> Array:
        """log u, which is NaN where u is not positive."""
        return np.asarray(
            np.log(self.nodes.sampling(*self.nodes.locate(radii)) @ self.at(t)) + self.nodes.log_envelope(radii)
        )


def is_visited(nodes: Nodes, dimension: int, values: Array) -> Array:
    """Whether each node lies inside the furthest one that holds a share of the mass."""
    masses = np.log(np.abs(values)) + nodes.log_envelope(nodes.radii) + dimension * np.log(nodes.radii)
    return np.asarray(np.arange(len(nodes)) <= np.flatnonzero(masses >= masses.max() + np.log(VISITED))[-1])


def _element(
    operator: RadialOperator, start: Array, t: float, length: float, judged: Array, goal: float
) -> Array | None:
    """The values at the start and at each node, or None if the iteration does not settle."""
    frozen = operator.at(t + length / 2)
    matrices = [operator.at(t + length * share) for share in _SHARES] if operator.varies else [frozen] * _STAGES
    rates, vectors = np.linalg.eig(_SLOPES / length)
    upper = rates.imag > 0
    factors = [lu_factor(rate * np.eye(len(start)) - frozen, check_finite=False) for rate in rates[upper]]
    into, changes = np.linalg.inv(vectors)[upper], np.zeros((_STAGES, len(start)))
    for _ in range(_SWEEPS):
        residual = (
            np.array([each @ own for each, own in zip(matrices, start + changes, strict=True)])
            - _SLOPES @ changes / length
        )
        parts = [lu_solve(each, own, check_finite=False) for each, own in zip(factors, into @ residual, strict=True)]
        changes += (step := 2 * (vectors[:, upper] @ parts).real)
        if (np.abs(step[-1]) <= goal * np.abs(start + changes[-1]))[judged].all():
            return np.vstack([start, start + changes])
    return None


def march(operator: RadialOperator, cuts: Array, tolerance: float) -> Pass:
    """From the initial density. Elements end at `cuts`, the last of which is the end of time."""
    motion, nodes, end = operator.motion, operator.nodes, cuts[-1]
    state = np.exp(motion.log_initial(motion.on_ray(nodes.radii)) - nodes.log_envelope(nodes.radii))
    edges, series, length = [0.0], [], EARLY * end / 2
    while (t := edges[-1]) < end:
        report("{:,} radii, t = {:.4g} of {:.4g}", len(nodes), t, end)
        stop = cuts[cuts > t][0]
        stop = stop if t + length / _SAFETY > stop else t + length
        judged, excess = is_visited(nodes, motion.dimension, state), np.inf
        if (values := _element(operator, state, t, stop - t, judged, tolerance)) is not None:
            own, judged = _TO_SERIES @ values, is_visited(nodes, motion.dimension, values[-1])
            allowed = tolerance * max(EARLY * end / stop, 1) * np.abs(values).max(axis=0)
            excess = float(np.max(np.abs(own[-1, judged]) / allowed[judged]))
            if excess <= 1 or stop - t < _SHORTEST * end:
                state = values[-1]
                edges.append(stop)
                series.append(own)
        if (
            not np.isfinite(state).all()
            or len(edges) > _MOST_ELEMENTS
            or (values is None and stop - t < _SHORTEST * end)
        ):
            raise RunError(f"log u could not be followed past t = {t:.4g}. Raise tolerance, or smooth the formulas.")
        length = (stop - t) * np.clip(
            _SAFETY * np.nan_to_num(excess, nan=np.inf) ** (-1 / _STAGES), _LEAST_GROWTH, _MOST_GROWTH
        )
    return Pass(nodes, np.array(edges), np.array(series))
