"""The functions in some formulas that an audit must test, and what each is tested for."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from fracreg.arrays import Array
from fracreg.language.fronts import can_bend, folded
from fracreg.language.removable import removable_quotients
from fracreg.language.sharpness import (
    gates_among,
    holding,
    is_quotient,
    is_sharp,
    opposed_products,
    rounded_corners,
    smoothed_switches,
    windows_of,
)
from fracreg.language.tree import ONE, Expr
from fracreg.language.vocabulary import switch_of


def _never_stepping(nodes: Sequence[Expr], steep: Sequence[Expr], switched: set[Expr], terms_move: bool) -> set[Expr]:
    """Those `steep` functions whose every front is resolved. What may truly jump never could be."""
    jumping = holding(nodes, (node for node in nodes if node.function and node.function.jumps and node in switched))
    standing = {node for node in steep if len(node.names) <= 1 and not (node.has_terms and terms_move)}
    return {node for node in standing | folded(nodes, steep) if not (node in jumping or node.is_opaque)}


class Suspects:
    """An audit's tables have a row for each of `tested`: first the switches, then the steep functions, then others.

    A switch counts if it holds unknowns or two coordinates, or if `known_switches`; the others are breakpoints.
    A method that does not stop at each flip asks for `windows` too: for what lies between a flip and another, or a
    front. Without `pairs`, two fronts between the same nodes are not sought.
    """

    def __init__(self, nodes: Iterable[Expr], known_switches: bool, windows: bool, pairs: bool) -> None:
        nodes = list(nodes)
        switches = [switch for node in nodes if (switch := switch_of(node)) and not switch.is_number]
        switches += smoothed_switches(nodes) if windows else []
        own = list(dict.fromkeys(each for each in switches if each.has_terms or len(each.names) > 1 or known_switches))
        self.passed = own if windows else []
        """The switches that may flip inside a cell. They come first."""
        self.windows = windows_of(self.passed)
        self.switches = [*own, *self.windows]

        switched = holding(nodes, (node for node in nodes if switch_of(node) in own)) if self.passed else set()
        gates = gates_among(nodes, switched) if switched else []
        removable = removable_quotients(nodes)
        functions = [*(node for node in nodes if is_sharp(node) and node not in removable), *gates]
        # The bounds on a/b are far too wide if a and b share a leaf. But only b can make it sharp, so 1/b must agree.
        quotients = list(filter(is_quotient, functions))
        self.steep = [*functions, *(ONE / node.args[1] for node in quotients)]
        self.tested = [*self.switches, *self.steep, *opposed_products(nodes), *rounded_corners(nodes, windows)]
        self.steep_rows = slice(len(self.switches), len(self.switches) + len(self.steep))
        self.quotient_rows = [len(self.switches) + functions.index(node) for node in quotients]
        self.reciprocal_rows = slice(len(self.switches) + len(functions), self.steep_rows.stop)

        self.is_smooth = ~self._among_steep(switched)
        """By steep function: whether it holds no switch that may flip."""
        self.is_gate = self._among_steep(gates)
        """A gate jumps wherever its switch flips, which is no front of its own."""
        self.is_lone = self._among_steep(_never_stepping(nodes, functions, switched, windows))
        """Whether it may not have a step between two nodes, even with no other front beside it."""
        self.is_lone[len(functions) :] = False

        bending = list(filter(can_bend, nodes))
        may_pair = pairs and len(self.steep) + len(bending) + bool(self.passed) > 1
        self.seeks_fronts = may_pair or bool(self.is_lone.any())
        self.bending = bending if self.seeks_fronts else []

    def _among_steep(self, chosen: Collection[Expr]) -> Array:
        return np.array([node in chosen for node in self.steep], dtype=bool)
