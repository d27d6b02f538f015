"""Any operator of the language as matrices on a mesh."""

from collections.abc import Mapping

import numpy as np

from fracreg.arrays import Array
from fracreg.language.program import evaluate
from fracreg.language.tree import Operator
from fracreg.numerics.laplacian import laplacian_matrix
from fracreg.numerics.mesh import Mesh


def operator_matrices(mesh: Mesh, operator: Operator, where: Mapping[str, Array], name: str) -> dict[int, Array]:
    """For each derivative that an operator needs, the matrix that acts on that derivative's Legendre coefficients.

    There is a row for each point of `where`, or one row if the operator removes its coordinate, `name`.
    """
    if operator.kind == "integral":
        return {0: mesh.integral()}
    where = where if operator.at is None else {name: np.array([operator.at]).clip(*mesh.edges[[0, -1]])}
    points = where[name]
    if operator.kind == "laplacian":
        alpha = operator.order.value
        return {0: laplacian_matrix(mesh, points, alpha)} if alpha < 2 else {2: -mesh.values(points)}
    if operator.local_order is not None:
        return {operator.local_order: mesh.values(points)}
    orders = evaluate(operator.order, where)
    levels = np.ceil(orders - 1e-13).clip(0)
    matrix = mesh.memory(points, (levels - orders).clip(0))
    return {int(level): matrix * (levels == level)[:, None] for level in np.unique(levels)}
