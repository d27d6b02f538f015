"""Nodes that follow the formulas. Both passes would miss a core or a shell that lay between the first nodes."""

import math

import numpy as np

from fracreg.api import Array, Problem, RunError
from fracreg.model.profiles import RADII
from fracreg_collocation.radial.march import is_visited
from fracreg_collocation.radial.nodes import MOST_NODES, Nodes

_ROUNDS, _FINER = 30, 0.4
_COEFFICIENT_ERROR = 1e-2
"""Of a coefficient's size. Once the nodes see a feature of it, the solution's roughness asks for the rest."""
_INITIAL_MARGIN, _FINEST_START = 3, 1e-6
"""The initial density may err by the first times the tolerance, or times the second if that is more."""
_FAINT = 1e-9
"""Of its largest value over the envelope. Below that, its error is measured against this share."""
_THINNING = 4
_AROUND_MARKS = 1 + np.outer([-1, 1], np.geomspace(1e-9, 1e-3, 25)).ravel()


def following_data(problem: Problem, nodes: Nodes, marks: Array, tolerance: float) -> Nodes:
    """Finer ones, which interpolate the formulas at a dense set of radii, and around some marks."""
    assert problem.motion is not None
    motion, reach = problem.motion, nodes.radii[-1]

    def sampled(radii: Array) -> tuple[Array, Array]:
        x = motion.on_ray(radii)
        drift, diffusion = motion.values([motion.drift[0], motion.diffusion], x, problem.axes[-1].stop / math.pi)
        return np.exp(motion.log_initial(x) - nodes.log_envelope(radii)), np.array([drift / radii, diffusion])

    radii = np.union1d(RADII[::_THINNING], np.outer(marks[marks > 0], _AROUND_MARKS))
    radii = radii[radii <= nodes.radii[is_visited(nodes, motion.dimension, sampled(nodes.radii)[0])][-1]]
    start, coefficients = sampled(radii)
    allowed = _INITIAL_MARGIN * max(tolerance, _FINEST_START) * np.maximum(start, _FAINT * start.max())
    typical = np.abs(coefficients[:, radii > radii[-1] / 10]).mean(axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        cells, offsets = nodes.locate(radii)
        sampling, (own_start, own_coefficients) = nodes.sampling(cells, offsets), sampled(nodes.radii)
        errors = np.abs((sampling @ own_coefficients.T).T - coefficients)
        is_missed = (errors > _COEFFICIENT_ERROR * (np.abs(coefficients) + typical)).any(axis=0)
        is_missed |= np.abs(sampling @ own_start - start) > allowed
        if not is_missed.any():
            return nodes
        steps = nodes.steps * np.where(np.isin(np.arange(len(nodes)), cells[is_missed]), _FINER, 1)
        nodes = Nodes.following(nodes.places, steps, reach, nodes.width, nodes.decay)
        if len(nodes) > MOST_NODES / 2:
            break
    raise RunError(
        f"the formulas change too sharply near norm(x) = {radii[is_missed][0]:.3g} for log u to be followed. Smooth "
        "them, or use monte-carlo."
    )
