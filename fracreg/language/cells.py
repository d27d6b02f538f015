"""The cells that are searched for hidden features, and what is found in them."""

from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.tree import Expr


class Side(NamedTuple):
    """Cells along one coordinate, and the nodes in [-1, 1] at which a method samples each."""

    name: str
    low: Array
    high: Array
    nodes: Array
    stretch: float = 1.0
    """The nodes are even in this power of the distance from `low`."""
    is_rough: bool = False
    """Whether the terms are no polynomials between the nodes, which are then even."""

    def place(self, cells: Array, references: Array) -> Array:
        """The coordinate at places in [-1, 1], with a row for each of some cells."""
        low, high = self.low[cells, None], self.high[cells, None]
        return np.asarray(low + (high - low) * ((1 + references) / 2) ** (1 / self.stretch))

    def inside(self, cells: Array, references: Array) -> Array:
        """The same, kept off the edges, where a formula may jump."""
        low, high = self.low[cells, None], self.high[cells, None]
        margin = 2 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
        return np.asarray(np.minimum(np.maximum(self.place(cells, references), low + margin), high - margin))


class Find(NamedTuple):
    """A point at which a function is far from what its samples on a cell suggest."""

    cell: int
    places: tuple[float, ...]
    """Along each side, in [-1, 1]."""
    node: Expr
    side: int
    """The side whose nodes are most to blame for missing it."""
