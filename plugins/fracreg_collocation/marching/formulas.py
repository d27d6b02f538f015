"""Formulas on an element that lies closer to a breakpoint than the spacing of floats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fracreg.api import Array, Expr, Problem
from fracreg.language.functions import ADD, SUBTRACT
from fracreg.language.program import Anchors
from fracreg.language.switches import linear_zero
from fracreg.language.tree import substitute, symbol
from fracreg_collocation.marching.system import Element

_SAME_POINT = 1e-15
_SHORT_OF_THE_END = 1e-15
"""The last node stays back by this share, since a formula may jump or be infinite at the element's end."""
_FAR = 1e-6
"""Of the time. A longer distance loses few digits to the rounding of that."""


class Clock:
    """Just after a breakpoint c, t - c would round to 0. So the distance from c comes in as a coordinate of its own."""

    def __init__(self, problem: Problem) -> None:
        assert problem.time is not None
        self.name, start, stop = problem.axes[problem.time]
        cuts = np.concatenate([[start, stop], problem.analysis.breakpoints[problem.time]])
        self._replacements: dict[Expr, Expr] = {}
        self._cuts: dict[str, float] = {}
        for node in problem.analysis.nodes:
            if node.content in (ADD, SUBTRACT) and any(arg.is_number for arg in node.args) and not node.parameters:
                zero, slope = linear_zero(node, self.name) or (0.0, 0.0)
                cut = float(cuts[np.abs(cuts - zero).argmin()])
                if zero and abs(cut - zero) <= _SAME_POINT * abs(cut):
                    self._cuts[f"since {cut!r}"] = cut
                    self._replacements[node] = slope * symbol(f"since {cut!r}")
            elif node.kind == "known" and node.content.coordinate == self.name and node.content.start == start != 0:
                self._cuts[f"since {start!r}"] = start
                self._replacements[node] = Expr("known", node.content._replace(elapsed=f"since {start!r}"))

    def rewritten(self, expressions: Sequence[Expr]) -> list[Expr]:
        """Expressions with those distances as coordinates."""
        return [substitute(each, self._replacements) if self._replacements else each for each in expressions]

    def coordinates(self, element: Element) -> dict[str, Array]:
        """Time and the distances, at an element's nodes."""
        found = {self.name: element.times}
        for name, cut in self._cuts.items():
            exact = (element.start - cut) + element.offsets
            exact[-1] -= _SHORT_OF_THE_END * element.length
            # Near another breakpoint the times are kept on its proper side, and so must a distance be that it reads.
            is_kept = element.times != element.start + element.offsets
            is_far = np.abs(exact) > _FAR * np.abs(element.times)
            found[name] = np.where(is_kept & is_far, element.times - cut, exact)
        return found

    def anchors(self, element: Element, shape: tuple[Any, ...] = (-1,)) -> Anchors | None:
        """Time as the element's start plus offsets, where formulas must be right relative to their own size."""
        return {self.name: (element.start, element.offsets.reshape(shape))} if element.delicate else None
