"""What follows from a problem's mathematics: its orders, its features and its scales. Each is worked out once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fracreg.arrays import Array
from fracreg.language.domain import Axis, grid
from fracreg.language.from_end import FromEnd
from fracreg.language.functions import CLIPPED_POWER
from fracreg.language.landmarks import Feature, by_axis, features_of
from fracreg.language.named import KernelMemory
from fracreg.language.operators import Laplacian, Memory, Operator, RiemannLiouville
from fracreg.language.program import evaluate
from fracreg.language.pulses import Width, brief_pulses
from fracreg.language.sampling import Pieces, pieces_along
from fracreg.language.sharpness import is_sharp
from fracreg.language.survey import highest_value
from fracreg.language.switches import breakpoints
from fracreg.language.tree import ZERO, Expr, Term, rewrite, terms_of, walk, without_terms
from fracreg.language.vocabulary import is_periodic, switch_of
from fracreg.model.conditions import Condition
from fracreg.model.delays import delayed_terms, with_images
from fracreg.model.divisions import implicit_divisions
from fracreg.model.extent import bump_ends, extent_of
from fracreg.model.walls import WallCondition, is_total, wall_conditions
from fracreg.model.wells import mode_width, wells_of

if TYPE_CHECKING:
    from fracreg.model.problem import Problem

_NUDGE = 1e-3
_START_POINTS = 5
_SAME_POINT = 1e-8
"""Of a point's size. Sampling places a corner no more closely."""


def _merged(exact: Array, sampled: Array) -> Array:
    """Breakpoints of both kinds, with only the exact one where two are the same."""
    new = [point for point in sampled.tolist() if not np.isclose(exact, point, _SAME_POINT, 0).any()]
    return np.union1d(exact, new) if new else exact


def needed_levels(terms: Sequence[Term], axes: Sequence[Axis]) -> Mapping[tuple[str, int], int]:
    """For each unknown and axis, the highest ordinary derivative that its terms need, and at least 0."""
    levels: dict[tuple[str, int], int] = {}
    for term in terms:
        for axis, operator in enumerate(term.operators):
            levels[term.unknown, axis] = max(levels.get((term.unknown, axis), 0), operator.highest_level(axes))
    return levels


class Analysis:
    """Facts about one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._extents: dict[float, list[tuple[float, float]]] = {}

    @cached_property
    def _levels(self) -> Mapping[tuple[str, int], int]:
        return needed_levels(self.problem.terms, self.problem.axes)

    def level(self, unknown: str, axis: int) -> int:
        """The highest ordinary derivative that an unknown's terms need along an axis."""
        return self._levels[unknown, axis]

    def order(self, unknown: str, axis: int) -> int:
        """How many conditions an unknown needs along a bounded axis: the ceiling of its highest order there.

        A fractional Laplacian counts as 2. On an infinite axis the count is made even, since decay holds at each end.
        """
        order = self.level(unknown, axis)
        return order if self.problem.axes[axis].bounded else order + order % 2

    def disperses(self, axis: int) -> bool:
        """Whether a problem evolves, and an unknown's highest derivative along an axis of space is odd and above 1."""
        levels = [self.level(name, axis) for name in self.problem.unknowns]
        return self.problem.time not in (None, axis) and any(level > 1 and level % 2 for level in levels)

    def operators(self, axis: int) -> list[Operator]:
        """The distinct operators along one axis."""
        return list(dict.fromkeys(term.operators[axis] for term in self.problem.terms))

    def has_memory(self, axis: int) -> bool:
        """Whether a memory operator acts along an axis, from either end."""
        return any(isinstance(operator, Memory | FromEnd) for operator in self.operators(axis))

    def looks_ahead(self, axis: int) -> bool:
        """Whether one acts from its far end."""
        return any(isinstance(operator, FromEnd) for operator in self.operators(axis))

    @cached_property
    def has_delays(self) -> bool:
        """Whether an equation or a condition holds an unknown at an earlier time."""
        return self.problem.time is not None and bool(delayed_terms(self.all_terms, self.problem.time))

    @cached_property
    def walls(self) -> dict[float, float]:
        """The ends of space that a solution leaves as a root of the distance, each with the lowest such power.

        So it does under a fractional Laplacian, a right-sided operator, or Riemann and Liouville's derivative.
        """
        if self.problem.needs_grid:
            return {}
        problem, space = self.problem, self.problem.domain.line
        axis, operators = problem.axes[space], self.operators(space)
        walls = dict.fromkeys(axis.finite_ends if self.laplacian_order() else [], self.tail_order() / 2)
        is_riemann_liouville = any(each.at == axis.start or isinstance(each, RiemannLiouville) for each in operators)
        for end, kind in ((axis.start, Memory), (axis.stop, FromEnd)):
            orders = [highest_value(each.order, problem.axes) for each in operators if isinstance(each, kind)]
            if orders and (kind is FromEnd or is_riemann_liouville or self.looks_ahead(space)):
                walls[end] = min(abs(max(orders)) % 1 or 1.0, walls.get(end, 1.0))
        return walls

    def laplacian_order(self, unknown: str | None = None) -> float | None:
        """The lowest order below 2 of a fractional Laplacian, on one unknown or on any."""
        operators = [each for term in self.problem.terms if unknown in (None, term.unknown) for each in term.operators]
        orders = [each.order.value for each in operators if isinstance(each, Laplacian) and each.order.value < 2]
        return min(orders, default=None)

    def tail_order(self, unknown: str | None = None) -> float:
        """The power with which the mass beyond a distance falls, at worst. The density falls one power faster.

        It is the order of a fractional Laplacian. Other tails fall faster than any power, and count as order 2.
        """
        return self.laplacian_order(unknown) or 2.0

    @cached_property
    def is_linear(self) -> bool:
        """Whether the equations and conditions are linear in the unknowns."""
        rows = [*self.problem.partials, *(condition.factors for condition in self.problem.conditions)]
        on_walls = walk(*(condition.residual for condition in self.problem.conditions))
        if self.state_switches or any(switch.has_terms for node in on_walls if (switch := switch_of(node))):
            return False
        return not any(factor.has_terms for row in rows for factor in row.values())

    @cached_property
    def varies_in_time(self) -> bool:
        """Whether a coefficient of the equations or the conditions depends on time itself."""
        problem = self.problem
        rows = [*problem.partials, *(condition.factors for condition in problem.conditions)]
        names = {name for row in rows for factor in row.values() for name in factor.names}
        return problem.time is not None and problem.names[problem.time] in names

    @cached_property
    def nodes(self) -> list[Expr]:
        """Every part of the equations, the conditions and the operators' arguments."""
        problem = self.problem
        arguments = [each for term in problem.terms for operator in term.operators for each in operator.arguments]
        fluxes = [node.args[0] for node in self.fluxes if not node.args[0].has_flux]
        conditions = [condition.residual for condition in problem.conditions]
        # Written out, the derivative of a step is 0, and takes its factors with it.
        around = [node for node in walk(*problem.conservative) if node.has_flux] if self.fluxes else []
        factors = [arg for node in around for arg in node.args if not (arg.has_flux or arg.has_terms)]
        return walk(*problem.residuals, *fluxes, *conditions, *arguments, *factors, *self.divisions)

    @cached_property
    def divisions(self) -> list[Expr]:
        """One over those factors by which the equations are in effect divided."""
        return implicit_divisions(self.problem)

    @cached_property
    def all_terms(self) -> list[Term]:
        """The terms of the equations, of their fluxes, and of the conditions that do not hold at the start of time."""
        problem = self.problem
        conditions = [each.residual for each in problem.conditions if each.axis != problem.time]
        return terms_of([*problem.residuals, *(node.args[0] for node in self.fluxes), *conditions])

    @cached_property
    def fluxes(self) -> list[Expr]:
        """The derivatives that are kept whole, the inner ones first."""
        whole = [residual for residual in self.problem.conservative if residual.has_flux]
        return [node for node in walk(*whole) if node.kind == "flux"]

    def differentiates_jumps(self, axis: int) -> bool:
        """Whether a derivative along an axis acts on a formula that jumps."""
        helpers = self.problem.scope.helpers.values()
        by_helper = any(helper.jumps and helper.axis == axis for helper in helpers)
        return by_helper or any(node.content.jumps and node.content.axis == axis for node in self.fluxes)

    @cached_property
    def state_switches(self) -> list[Expr]:
        """Expressions in the unknowns at whose zeros the equations jump or have a corner."""
        switches = [switch_of(node) for node in walk(*self.problem.residuals) if node.has_terms]
        return list(dict.fromkeys(switch for switch in switches if switch and switch.has_terms))

    @cached_property
    def radicands(self) -> list[Expr]:
        """Expressions in the unknowns that real powers need to be at least 0."""
        powers = [node for node in walk(*self.problem.residuals) if node.content is CLIPPED_POWER]
        return list(dict.fromkeys(node.args[0] for node in powers))

    @cached_property
    def breakpoints(self) -> list[Array]:
        """For each axis, the inner points where a formula jumps or has a corner, or an order crosses an integer.

        Along time, also those at which a delay meets such a point.
        """
        orders = {operator.order for term in self.problem.terms for operator in term.operators}
        found = [breakpoints(self.nodes, orders, axis) for axis in self.problem.axes]
        found = [_merged(own, pieces.singular) for own, pieces in zip(found, self.sampled, strict=True)]
        return [with_images(self.problem, axis, own) for axis, own in enumerate(found)]

    def brief_pulses(self, axis: int, tolerance: float) -> dict[float, Width]:
        """Those along an axis whose width floats round by enough to matter, each by where it starts."""
        return brief_pulses(self.nodes, self.problem.axes[axis], self.breakpoints[axis], tolerance)

    @cached_property
    def python_calls(self) -> list[Expr]:
        """The calls of Python functions."""
        return [node for node in self.nodes if node.kind in ("call", "coupling") and node.content.opaque]

    @cached_property
    def python_formulas(self) -> list[Expr]:
        """The calls that hold unknowns, and the largest formulas in time alone that hold the others."""
        time = self.problem.time
        if time is None or not self.python_calls:
            return []
        name, opaque = self.problem.names[time], [node for node in self.nodes if node.is_opaque]
        in_time = {node for node in opaque if node.names == {name} and not terms_of([node])}
        largest = [arg for node in opaque if node not in in_time for arg in node.args if arg in in_time]
        return list(dict.fromkeys([*(call for call in self.python_calls if terms_of([call])), *largest]))

    @cached_property
    def sampled(self) -> list[Pieces]:
        """For each axis, how the Python functions vary along it while the unknowns stay near their initial values."""
        frozen = [self.near_start(node) for node in self.python_calls]
        return [
            pieces_along([each for each in frozen if axis.name in each.names], self.problem.axes, axis)
            for axis in self.problem.axes
        ]

    def near_start(self, formula: Expr) -> Expr:
        """A formula with the unknowns near their initial values, and their derivatives near 0."""
        return rewrite(formula, self._near_start)

    def _near_start(self, node: Expr) -> Expr | None:
        """An unknown is moved a little, since a factor that is 0 at the start would hide what it multiplies."""
        if node.kind != "term":
            return None
        is_plain = node.content == self.problem.term(node.content.unknown)
        start = self.problem.initial.get((node.content.unknown, 0), ZERO) if is_plain else ZERO
        return (1 - _NUDGE) * start + _NUDGE**2

    @cached_property
    def features(self) -> list[Feature]:
        """Those of the formulas that a coarse mesh would miss. A grid keeps fluxes whole, and so needs no slopes."""
        problem = self.problem
        if not problem.needs_grid:
            return features_of([node for node in self.nodes if not node.has_terms], problem.axes)
        orders = [each.order for term in problem.terms for each in term.operators]
        roots = [*problem.conservative, *(each.residual for each in problem.conditions), *orders, *self.divisions]
        return features_of([node for node in walk(*roots) if not (node.has_terms or node.has_flux)], problem.axes)

    @cached_property
    def landmarks(self) -> list[Array]:
        """For each axis, the points at which those lie."""
        found = by_axis(self.features, self.problem.axes)
        found = [np.union1d(own, pieces.edges) for own, pieces in zip(found, self.sampled, strict=True)]
        return [own if axis == self.problem.time else self._with_echoes(axis, own) for axis, own in enumerate(found)]

    def _with_echoes(self, axis: int, marks: Array) -> Array:
        """With the points in space to which a kernel's narrow peak carries those, the breakpoints and the start."""
        _, start, stop = self.problem.axes[axis]
        for operator in self.operators(axis):
            if isinstance(operator, KernelMemory) and not operator.removes_coordinate:
                sources = np.concatenate([marks, self.breakpoints[axis], [start]])
                marks = np.union1d(marks, operator.echoes(sources, start, stop))
        return marks

    def scan(self, axis: int, points: Array) -> Array:
        """Some points of an axis, and more that leave out no narrow feature and no piece between breakpoints."""
        cuts = np.union1d(self.breakpoints[axis], self.problem.axes[axis].finite_ends)
        return np.unique(np.concatenate([points, self.landmarks[axis], (cuts[1:] + cuts[:-1]) / 2]))

    @cached_property
    def unbounded_starts(self) -> set[str]:
        """The unknowns whose initial value is infinite at a wall or a breakpoint, and so has no size."""
        problem, space = self.problem, self.problem.domain.space
        points = [
            np.concatenate([axis.finite_ends, self.breakpoints[index], np.linspace(*extent, _START_POINTS)])
            for index, axis, extent in zip(space.indices, space.axes, self.extents(), strict=True)
        ]
        where = grid([axis.name for axis in space.axes], points)
        starts = {name: value for (name, level), value in problem.initial.items() if not (level or value.is_opaque)}
        return {name for name, value in starts.items() if np.isinf(evaluate(value, where)).any()}

    @cached_property
    def profiles(self) -> list[Expr]:
        """The formulas that drive the solution: its initial values, its sources, and what a probe or a total feeds."""
        problem = self.problem
        formulas = [*problem.initial.values(), *map(without_terms, problem.residuals)]
        for term, factor in (entry for row in problem.partials for entry in row.items()):
            if not factor.has_terms and any(
                term.operators[axis].removes_coordinate for axis in problem.domain.space.indices
            ):
                formulas.append(factor)
        return [formula for formula in dict.fromkeys(formulas) if formula is not ZERO]

    @cached_property
    def bumps(self) -> dict[Expr, tuple[float, ...]]:
        """On an infinite line: the equations' steep functions, with the ends of any stretch where each is raised."""
        line, axes = self.problem.domain.line, self.problem.axes
        own = [node for node in walk(*self.problem.residuals) if axes[line].name in node.names and not node.has_terms]
        steep = [node for node in own if is_sharp(node) and not any(map(is_periodic, walk(node)))]
        return {} if axes[line].bounded else {node: bump_ends(node, axes, line) for node in steep}

    @cached_property
    def wells(self) -> Array:
        """A row of coordinates for each of the lowest, if it is an eigenproblem on an infinite domain."""
        if self.problem.eigenvalues and not all(axis.bounded for axis in self.problem.axes):
            return wells_of(self.problem)
        return np.empty((0, len(self.problem.axes)))

    def extents(self, share: float = 0.1) -> list[tuple[float, float]]:
        """Each axis of space, or if it is infinite, the part where some profile is above a share of its peak."""
        if share not in self._extents:
            self._extents[share] = [self._extent(axis, share) for axis in self.problem.domain.space.indices]
        return self._extents[share]

    def _extent(self, axis: int, share: float) -> tuple[float, float]:
        problem = self.problem
        width = (
            mode_width(problem, axis, self.wells) if problem.eigenvalues and not problem.axes[axis].bounded else None
        )
        return extent_of(self.profiles, problem.axes, axis, share, self.wells[:, axis], width)

    def extent(self, share: float = 0.1) -> tuple[float, float]:
        """The same for the only one."""
        (only,) = self.extents(share)
        return only

    @cached_property
    def wall_conditions(self) -> list[WallCondition]:
        """For a problem that needs a grid: what holds for each unknown on each wall."""
        return wall_conditions(self.problem)

    @cached_property
    def normalisation(self) -> Condition | None:
        """An integral condition beyond the count of conditions, which sets the size of a homogeneous solution."""
        conditions = self.problem.conditions
        if self.problem.time is not None:
            return None
        if self.problem.needs_grid:
            return next((each for each in conditions if is_total(each)), None)
        if len(conditions) != self.boundary_count + 1:
            return None
        return next((condition for condition in conditions if condition.positions == {None}), None)

    @property
    def boundary_count(self) -> int:
        """How many conditions the axis of space needs. Decay stands in for half of them at an infinite end."""
        space = self.problem.domain.line
        ends = len(self.problem.axes[space].finite_ends)
        return sum(self.order(name, space) for name in self.problem.unknowns) * ends // 2
