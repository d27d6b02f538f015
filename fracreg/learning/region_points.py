"""Training points in a region and on its walls. Each point is a row, and has a share of the loss, of mean 1."""

import math
from collections.abc import Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Region
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.points import axis_points, point_count
from fracreg.learning.settings import Points
from fracreg.model.walls import Wall
from fracreg.numerics.grids.sphere import Sphere, sphere
from fracreg.numerics.mesh import Mesh

_RINGS, _HARMONICS = 0.55, 0.7
"""In a ball, for each point that an axis of its box would have. That gives about as many points as the box."""
_DISK_RINGS, _DISK_HARMONICS = 0.8, 1.45
"""On a disk, products of polynomials have twice their degree along a ring, and would hide errors between fewer."""


def _product(axes: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    points = np.meshgrid(*(own for own, _ in axes), indexing="ij")
    shares = math.prod(np.ix_(*(own for _, own in axes)), start=np.ones(1))
    return np.column_stack([each.ravel() for each in points]), shares.ravel()


def _rings(ansatz: Ansatz, settings: Points) -> tuple[Mesh, Sphere]:
    """The radii of a unit ball's rings, and the directions on each."""
    problem = ansatz.problem
    count = max(point_count(ansatz, settings, axis) for axis in problem.domain.space.indices)
    is_dense = problem.dimensions == 2 and ansatz.basis.linear
    rings, harmonics = (_DISK_RINGS, _DISK_HARMONICS) if is_dense else (_RINGS, _HARMONICS)
    return Mesh(np.array([0.0, 1.0]), math.ceil(rings * count)), sphere(
        problem.dimensions, math.ceil(harmonics * count)
    )


def _on_rings(region: Region, shell: Sphere, radii: Array, weights: Array) -> tuple[Array, Array]:
    points = region.radius * np.multiply.outer(radii, shell.directions.T).reshape(-1, shell.dimension) + region.centre
    shares = np.outer(weights * radii ** (shell.dimension - 1), shell.shares).ravel()
    return points, shares / shares.mean()


def _strewn(ansatz: Ansatz, settings: Points) -> tuple[Array, Array]:
    """Halton's points, crowded toward walls as Gauss's are. A network would hide errors between the lines of a grid."""
    from scipy.stats.qmc import Halton

    region = ansatz.problem.domain.space
    count = math.prod(point_count(ansatz, settings, axis) for axis in region.indices)
    fractions = Halton(len(region.axes), scramble=False).random(count + 1)[1:]  # The first is a corner.
    columns, shares = [], np.ones(count)
    for axis, along in zip(region.indices, fractions.T, strict=True):
        interval = ansatz.intervals[axis]
        if not (interval.mapped or interval.periodic):
            margin = 1 / point_count(ansatz, settings, axis)  # Nearer to a wall, a singular residual would rule.
            along = margin + (1 - 2 * margin) * along
            along, shares = (1 - np.cos(np.pi * along)) / 2, shares * np.sin(np.pi * along)
        columns.append(ansatz.charts[axis].preimage(interval.start + (interval.stop - interval.start) * along))
    return np.column_stack(columns), shares / shares.mean()


def inner_points(ansatz: Ansatz, settings: Points) -> tuple[Array, Array]:
    """The product of each axis's points. By default they lie on rings in a ball, and a network's are strewn."""
    region = ansatz.problem.domain.space
    is_default = settings.starts_as_gauss and not any(axis.name in settings.ranges for axis in region.axes)
    if is_default and ansatz.basis.smooth and not region.ball:
        return _strewn(ansatz, settings)
    if is_default and region.ball:
        radius, shell = _rings(ansatz, settings)
        return _on_rings(region, shell, radius.nodes, radius.weights)
    points, shares = _product([axis_points(ansatz, settings, axis) for axis in region.indices])
    if region.ball:
        inside = np.linalg.norm(points - region.centre, axis=1) < region.radius
        points, shares = points[inside], shares[inside]
    return points, shares / shares.mean()


def wall_points(ansatz: Ansatz, settings: Points, wall: Wall) -> tuple[Array, Array]:
    """On one wall, or at one end of a periodic axis."""
    region = ansatz.problem.domain.space
    if region.ball:
        return _on_rings(region, _rings(ansatz, settings)[1], np.ones(1), np.ones(1))
    axes = [axis_points(ansatz, settings, axis) for axis in region.indices]
    axes[wall.direction] = np.array([region.axes[wall.direction][1 + wall.end]]), np.ones(1)
    return _product(axes)


def training_points(ansatz: Ansatz, settings: Points) -> list[tuple[Array, Array]]:
    """Those of each of an ansatz's groups of axes."""
    if not ansatz.problem.needs_grid:
        return [axis_points(ansatz, settings, axis) for (axis,) in ansatz.groups]
    return [inner_points(ansatz, settings), *(axis_points(ansatz, settings, axis) for (axis,) in ansatz.groups[1:])]
