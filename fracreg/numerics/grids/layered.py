"""A box whose `inverse` is exact for layers: for a conductance and a capacity that vary along a line.

Method: such a line takes the modes of -(a u')'/s, for its conductance a and its capacity s, in place of those of -u''.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fracreg.arrays import Array
from fracreg.numerics.grids.box import Box
from fracreg.numerics.grids.elements import Elements
from fracreg.numerics.grids.grid import Action, Walls
from fracreg.numerics.grids.line import Ends, Line, on_axis
from fracreg.numerics.spectral import Modes


class Layers(NamedTuple):
    """Positive values at the points of one line."""

    conductances: Array
    capacities: Array


class LayeredBox(Box):
    """It serves only for `averaged` and `inverse`, on equations that have been divided by the capacities."""

    def __init__(self, lines: Sequence[Line], layers: Mapping[int, Layers]) -> None:
        super().__init__(lines)
        self.layers = layers
        self._modes: dict[tuple[int, Ends], Modes] = {}

    def line_modes(self, index: int, line: Elements, ends: Ends) -> Modes:
        """Weighted, if the line has layers."""
        if index in self.layers and (index, ends) not in self._modes:
            self._modes[index, ends] = line.weighted_modes(ends, *self.layers[index])
        return self._modes.get((index, ends)) or super().line_modes(index, line, ends)

    def averaged(self, action: Action, factor: Any, walls: Walls) -> Any:
        """The modes already hold part of the factor of a second derivative."""
        for index, (conductances, capacities) in self.layers.items():
            if action.orders[index] == 2:
                factor = factor * on_axis(capacities / conductances, self.axis(index))
        return super().averaged(action, factor, walls)
