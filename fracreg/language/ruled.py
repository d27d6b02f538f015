"""The integrals over a dummy that one problem has turned into sums.

Each rule holds only on the domain. A kernel is read over lags and a history before the start, so they need new ones.
So does a derivative, which may weight the very part of the range that the integral hardly felt.
"""

from collections.abc import Callable, Mapping, Sequence

from fracreg.errors import StudyError
from fracreg.language.domain import Axis
from fracreg.language.tree import ZERO, Expr, rewrite, substitute, walk

Maker = Callable[[Sequence[Axis], Mapping[str, int]], Expr]
"""Gives an integral as a sum that holds over some ranges, and for its derivatives up to an order along some names."""
_IN_TURN = 4
"""Whole derivatives may be taken one after another, so a rule is made for so many if it can be."""


class Ruled:
    """Those that vary with the coordinates."""

    def __init__(self) -> None:
        self._makers: dict[Expr, Maker] = {}
        self._summands: set[Expr] = set()
        """The nodes that hold a rule's own numbers. They show a sum that has since been differentiated."""
        self._given: set[Expr] = set()
        """The nodes of the integrands as they were written."""

    def add(self, total: Expr, body: Expr, make: Maker) -> None:
        """One more. A sum around another cannot be made anew."""
        if not total.names:
            return
        given = set(walk(body))
        self._given |= given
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
        return rewrite(formula, lambda node: self._makers[node](axes, {}) if node in self._makers else None)

    def for_derivative(self, formula: Expr, axes: Sequence[Axis], name: str, order: int, is_whole: bool) -> Expr:
        """A formula with rules that also hold for a derivative, which `is_whole` or fractional."""

        def remade(node: Expr) -> Expr | None:
            if node not in self._makers or name not in node.names:
                return None
            try:
                total = self._makers[node](axes, {name: max(order, _IN_TURN * is_whole)})
            except StudyError:
                total = self._makers[node](axes, {name: order})
            self._summands |= {each for each in set(walk(total)) - self._given if each.names}
            return total

        return rewrite(formula, remade) if self._makers else formula
