"""The matrix of a radial Fokker-Planck-Lévy equation, for u over the envelope.

Method: over a sphere of radius ρ, the kernel of (-Δ)^(α/2) has the closed form

    c M^(-d-α) (1 - z)^(-1-α) ₂F₁(-α/2, d/2 - 1 - α/2; d/2; z),   z = (m/M)²,

where m and M are the lesser and the larger of r and ρ. Each cell takes a Gauss rule, and a node's own cell the
kernel's moments. So a far row is right relative to its own size. The drift's stencils lean upstream.
Cost: the square of the nodes.
"""

import math

import numpy as np
from scipy.special import hyp2f1, roots_jacobi

from fracreg.api import Array, Problem
from fracreg.numerics.legendre import gauss
from fracreg.numerics.mesh import Mesh
from fracreg_collocation.radial.nodes import TAYLOR, Nodes

_CELL_NODES = 10
"""The singularity is half a cell from the next, so these leave 1e-11."""
_INNER_EDGES, _INNER_NODES = np.geomspace(1e-4, 0.5, 8), 10
"""From a node outward in its own cell. The part within the first edge takes a Jacobi rule."""
_KERNEL_EDGES, _KERNEL_TERMS = np.geomspace(1e-16, 1, 55), 14
"""₂F₁ is tabulated in 1 - z, on pieces that double, since it is singular at z = 1 and slow to compute."""


class _Kernel:
    """Times ρ^(d-1), and times the envelope at ρ over that at r."""

    def __init__(self, nodes: Nodes, dimension: int, alpha: float) -> None:
        from scipy.interpolate import PPoly

        self.nodes, self.dimension, self.alpha = nodes, dimension, alpha
        gammas = math.lgamma((dimension + alpha) / 2) - math.lgamma(dimension / 2) - math.lgamma(-alpha / 2)
        self.constant = 2 ** (alpha + 1) * math.exp(gammas)
        shares = (1 + gauss(_KERNEL_TERMS)[0]) / 2
        lengths = np.diff(_KERNEL_EDGES)
        values = hyp2f1(
            -alpha / 2, (dimension - alpha) / 2 - 1, dimension / 2, 1 - _KERNEL_EDGES[:-1] - np.outer(shares, lengths)
        )
        powers = np.arange(_KERNEL_TERMS)[::-1, None]
        self.smooth_part = PPoly(np.linalg.solve(np.vander(shares), values) / lengths**powers, _KERNEL_EDGES)

    def values(self, r: Array, rho: Array, gap: Array) -> Array:
        """Given |ρ - r| too, which would lose its digits as a difference."""
        larger = np.maximum(r, rho)
        closeness = gap * (r + rho) / larger**2
        power = (self.dimension - 1) * np.log(rho / larger) - (1 + self.alpha) * np.log(larger * closeness)
        return np.asarray(self.constant * self.smooth_part(closeness) * np.exp(power))

    def ratio(self, r: Array, rho: Array) -> Array:
        """The logarithm of the envelope at ρ over that at r."""
        return self.nodes.log_envelope(rho) - self.nodes.log_envelope(r)


def _other_cells(kernel: _Kernel) -> Array:
    nodes, (places, weights) = kernel.nodes, gauss(_CELL_NODES)
    cells, r = np.arange(len(nodes)), nodes.radii[:, None]
    rho, slopes = (each.ravel() for each in nodes.at(places / 2))
    entries = kernel.values(r, rho, np.abs(rho - r)) * slopes * np.tile(weights / 2, len(nodes))
    entries.reshape(len(nodes), len(nodes), -1)[cells, cells] = 0
    leaving = entries.sum(axis=1) + kernel.constant / kernel.alpha * nodes.at(np.array([0.5]))[0][-1] ** -kernel.alpha
    sampling = nodes.sampling(np.repeat(cells, _CELL_NODES), np.tile(places / 2, len(nodes)))
    return np.asarray(np.diag(leaving) - (entries * np.exp(kernel.ratio(r, rho))) @ sampling)


def _own_cells(kernel: _Kernel) -> Array:
    """The principal value, with the two sides taken together. Their sum is a smooth function times offset^(1-α)."""
    nodes, alpha, mesh = kernel.nodes, kernel.alpha, Mesh(_INNER_EDGES, _INNER_NODES)
    places, weights = roots_jacobi(2, 0, 1 - alpha)
    half = _INNER_EDGES[0] / 2
    offsets = np.append(half * (1 + places), mesh.nodes)
    weights = np.append(half * weights / (1 + places) ** (1 - alpha), mesh.weights)
    r, y = nodes.radii[:, None], nodes.places[:, None]
    moments = np.zeros((len(nodes), len(TAYLOR)))
    for signed in (offsets, -offsets):
        rho, slopes = nodes.at(signed)
        gap = 2 * nodes.width * np.cosh(y + (rise := nodes.rises(signed)) / 2) * np.sinh(rise / 2)
        entries = kernel.values(r, rho, np.abs(gap)) * slopes * weights
        change = np.expm1(-nodes.decay / 2 * np.log1p(gap * (r + rho) / (nodes.decay * nodes.width**2 + r**2)))
        moments[:, 0] += (entries * change).sum(axis=1)
        moments[:, 1:] += (entries * (1 + change)) @ signed[:, None] ** np.arange(1, len(TAYLOR))
    return np.asarray(-nodes.stencils(np.arange(len(nodes)), moments @ TAYLOR).toarray())


class RadialOperator:
    """The right side of the equation, at any time."""

    def __init__(self, problem: Problem, nodes: Nodes) -> None:
        assert problem.motion is not None
        self.motion, self.nodes = motion, _ = problem.motion, nodes
        self.formulas = [motion.drift[0], motion.diffusion, motion.sigma]
        self.formulas += [problem.scope.diff(each, 0) for each in self.formulas[:2]]
        self.varies = any(motion.time in each.names for each in self.formulas)
        r, cells, zero = nodes.radii, np.arange(len(nodes)), np.zeros(1)
        stretch = nodes.at(zero)[1]
        bend = nodes.rises(zero, 2) / nodes.rises(zero, 1) + np.tanh(nodes.places[:, None]) * nodes.rises(zero, 1)
        # These act on u over the envelope, and give the derivatives of u over the envelope.
        scale = nodes.decay * nodes.width**2 + r**2
        tilt, curve = -nodes.decay * r / scale, -nodes.decay * (scale - 2 * r**2) / scale**2
        behind, centred, ahead = (
            nodes.sampling(cells + shift, np.full(len(cells), -shift), 1).toarray() / stretch for shift in (-1, 0, 1)
        )
        second = (nodes.sampling(cells, 0 * r, 2).toarray() / stretch - bend * centred) / stretch
        self.slopes = [each + np.diag(tilt) for each in (behind, centred, ahead)]
        self.laplacian = second + 2 * tilt[:, None] * centred + np.diag(tilt**2 + curve)
        self.laplacian += (motion.dimension - 1) / r[:, None] * self.slopes[1]
        self.jumps = -self.laplacian
        if motion.has_jumps:
            kernel = _Kernel(nodes, motion.dimension, motion.alpha)
            self.jumps = _other_cells(kernel) + _own_cells(kernel)

    def at(self, t: float) -> Array:
        """Its matrix."""
        motion, r, (behind, centred, ahead) = self.motion, self.nodes.radii, self.slopes
        drift, diffusion, sigma, drift_slope, diffusion_slope = motion.values(self.formulas, motion.on_ray(r), t)[
            ..., None
        ]
        divergence = drift_slope[:, 0] + (motion.dimension - 1) * drift[:, 0] / r
        carried = drift * np.where(drift > 0, behind, ahead) + np.diag(divergence)
        return np.asarray(diffusion * self.laplacian + diffusion_slope * centred - carried - sigma * self.jumps)
