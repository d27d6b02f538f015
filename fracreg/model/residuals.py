"""Equations compiled together with their derivatives by each term, for Newton's method and for training."""

from collections.abc import Sequence
from typing import Any

from fracreg.language.calculus import partials
from fracreg.language.functions import CLIPPED_POWER
from fracreg.language.program import Program
from fracreg.language.tree import Expr, Term, terms_of, walk


def _is_steep(node: Expr) -> bool:
    """Whether a node is a power of the unknowns that may be infinite where they are 0."""
    return node.content is CLIPPED_POWER and not node.args[1].value > 0


class Residuals(Program):
    """A program that gives each residual, then a derivative for each of `entries`, then each of `extras`."""

    def __init__(
        self,
        residuals: Sequence[Expr],
        terms: Sequence[Term] | None = None,
        extras: Sequence[Expr] = (),
        torch: bool = False,
    ) -> None:
        self.terms = terms_of(residuals) if terms is None else list(terms)
        column = {term: index for index, term in enumerate(self.terms)}
        slopes = {
            (row, column[term]): slope
            for row, residual in enumerate(residuals)
            for term, slope in partials(residual).items()
        }
        self.count = len(residuals)
        self.entries = list(slopes)
        """The (equation, term) of each derivative."""
        self.slopes = list(slopes.values())
        self.steep = [index for index, slope in enumerate(self.slopes) if any(map(_is_steep, walk(slope)))]
        """The derivatives that may be infinite where the residual is not."""
        super().__init__([*residuals, *self.slopes, *extras], self.terms, torch)

    def split(self, outputs: Any) -> tuple[Any, Any, Any]:
        """The residuals, the derivatives and the extras."""
        middle = self.count + len(self.entries)
        return outputs[: self.count], outputs[self.count : middle], outputs[middle:]
