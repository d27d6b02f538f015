"""The integrals over a dummy that one problem has turned into sums.

Each rule holds only on the domain. A kernel is read over lags and a history before the start, so they need new ones.
"""

from collections.abc import Callable, Sequence

from fracreg.errors import StudyError
from fracreg.language.domain import Axis
from fracreg.language.tree import ZERO, Expr, rewrite, substitute, walk

Maker = Callable[[Sequence[Axis]], Expr]
"""Gives an integral as a sum that holds over some ranges."""


class Ruled:
    """Those that vary with the coordinates."""

    def __init__(self) -> None:
        self._makers: dict[Expr, Maker] = {}
        self._summands: set[Expr] = set()
        """The nodes that hold a rule's own numbers. They show a sum that has since been differentiated."""

    def add(self, total: Expr, body: Expr, make: Maker) -> None:
        """One more. A sum around another cannot be made anew."""
        if not total.names:
            return
        given = set(walk(body))
        if not given & self._summands:
            self._makers[total] = make
        self._summands |= {node for node in walk(total) if node.names and node not in given}

    def over(self, formula: Expr, axes: Sequence[Axis]) -> Expr:
        """A formula with rules for other ranges."""
        if self._summands & set(walk(substitute(formula, dict.fromkeys(self._makers, ZERO)))):
            raise StudyError(
                "a double integral over dummy names, or the derivative of one, holds only on the domain, and not over "
                "lags or before the start. Move the derivative inside the integral, or write its closed form."
            )
        return rewrite(formula, lambda node: self._makers[node](axes) if node in self._makers else None)
