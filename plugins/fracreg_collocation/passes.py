"""Successive solutions of one problem, each on a finer mesh that shares no edges with the last but its breakpoints."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from fracreg.api import Expr, Integral, Problem
from fracreg.language.sharpness import is_sharp
from fracreg.language.switches import breakpoints
from fracreg.language.tree import terms_of, walk
from fracreg.language.vocabulary import is_periodic
from fracreg.model.extent import bump_ends
from fracreg.model.quantities import Quantity
from fracreg_collocation import shared_rounding
from fracreg_collocation.cusps import worst
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.strips import Strip, Zoom

CLOSE_PASSES = 1.5
"""In space and time, the second pass is only three times finer. Its error was seen to be 1.3 times the difference."""
BEYOND = 10
"""Times the distance of the furthest place that is observed, to which a tail reaches."""
_MAGNIFYING = 5.0
"""Errors that can be magnified by more than exp of this call for the precautions of later passes."""


class Focus(NamedTuple):
    """The part of a problem that a solution for a strip, or for a far tail, is about."""

    stop: float | None = None
    """The end of time."""
    wall: float | None = None
    wall_strip: float | None = None
    """A wall of the fractional Laplacian, and the share of the width next to it that may be left unresolved.
    On a grid, that share holds for all the walls.
    """
    places: tuple[float, ...] = ()
    """On an infinite line, at which an observed formula is saved."""


def focus_on(problem: Problem, strip: Strip, depth: int, outer: Focus) -> Focus:
    """That for some depth of a strip, in a solution that has the `outer` one."""
    reach = strip.reach * strip.finer ** (depth - 1)
    if strip.axis == problem.time:
        return outer._replace(stop=math.nextafter(strip.point + reach, math.inf))
    low, high = problem.analysis.extents()[problem.domain.space.indices.index(strip.axis)]
    return outer._replace(wall=strip.point, wall_strip=abs(reach) * strip.finer / (high - low))


class Passes(ABC):
    """Solves a problem more finely each time it is asked."""

    shares: Sequence[float]
    """Of the tolerance, to which each pass works."""

    def __init__(self, problem: Problem, tolerance: float, focus: Focus, zoom: Zoom) -> None:
        self.problem, self.tolerance, self.focus, self.zoom = problem, tolerance, focus, zoom
        self.flips: list[float] = []
        """The times at which a switch in the unknowns has flipped, in any pass."""
        self.growth = 0.0
        """The logarithm of the most by which an error can be magnified."""
        self.own_error = 0.0
        """A relative error that no comparison would show: what Newton's method may leave, or what rounding does."""
        self.disagreement = 0.0
        """The relative difference between the last two passes."""
        self.culprit = ""
        """Names the observed formula that it lies in, if any, and says why."""
        self.observed: Sequence[str] = ()
        """Formulas of the solution that are judged too. One such as log(y) needs the digits of a decay."""
        self.keeps_elements = False
        """Whether its solutions should carry what a replay needs."""
        self.most_elements = math.inf
        """In time, beyond which a pass gives up."""
        self.exhausted = False
        """Whether no further pass could be finer."""
        self.caution = 1.0
        """By which the difference between two passes may understate their error."""
        self.is_deep = False
        """Whether the last pass worked nearly to rounding, and so lost nothing for being faint."""
        self.caveat = ""
        """Why a pass worked to less than it was asked."""
        self.pulse_error = shared_rounding.of_layers(problem, tolerance)
        """The share by which the width of a pulse may be off."""
        self.cusp = worst([])
        """That at which the last pass errs most."""

    @property
    def unseen_error(self) -> float:
        """The largest of the relative errors that no comparison would show."""
        return max(self.own_error, self.pulse_error, self.cusp.error)

    @abstractmethod
    def solve(self, index: int) -> CollocationSolution:
        """The pass with this number."""

    @property
    def cusp_advice(self) -> str:
        """What to say if a cusp that floats cannot follow explains an estimate above the tolerance."""
        return self.cusp.advice(self.problem) if self.cusp.is_beyond(self.tolerance) else ""

    @property
    def is_erratic(self) -> bool:
        """Whether errors fall unevenly from pass to pass."""
        return self.caution > CLOSE_PASSES

    @property
    def doubts_pulses(self) -> bool:
        """Whether the rounding of a pulse's width explains an estimate above the tolerance."""
        return self.pulse_error > self.tolerance

    @cached_property
    def _observed_parts(self) -> list[Expr]:
        """The observed formulas, and whatever stands under an operator in them."""
        quantities = [Quantity(self.problem.scope, "formula", text) for text in self.observed]
        formulas = [each.formula for each in quantities]
        return formulas + [helper.meaning for each in quantities for helper in each.scope.helpers.values()]

    @cached_property
    def observes_derivatives(self) -> bool:
        """Whether an observed formula holds one. A layer then counts, however low it is in the unknowns."""
        operators = [operator for term in terms_of(self._observed_parts) for operator in term.operators]
        return any(not operator.order.value <= 0 for operator in operators)

    @cached_property
    def observes_integrals(self) -> bool:
        """Whether an observed formula holds one over space, to which a faint tail may add much."""
        return any(isinstance(each, Integral) for term in terms_of(self._observed_parts) for each in term.operators)

    @cached_property
    def observed_places(self) -> list[float]:
        """Where on an infinite line an observed formula is saved, reads a value, or cuts off or weighs an integral."""
        axes, line, parts = self.problem.axes, self.problem.domain.line, self._observed_parts
        if axes[line].bounded:
            return []
        held = [place for term in terms_of(parts) if (place := term.operators[line].at) is not None]
        given = [node for node in walk(*parts) if not (node.has_terms or any(map(is_periodic, walk(node))))]
        weighed = [
            end
            for node in given
            if is_sharp(node) and axes[line].name in node.names
            for end in bump_ends(node, axes, line)
        ]
        return [*self.focus.places, *held, *breakpoints(given, [], axes[line]).tolist(), *weighed]

    @property
    def magnifies(self) -> bool:
        """Whether small errors can grow into large ones."""
        return self.growth > _MAGNIFYING
