"""An expression under an operator, in a formula of a solution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fracreg.arrays import Array
from fracreg.errors import StudyError
from fracreg.language.calculus import differentiate
from fracreg.language.jumps import jumps_with_unknowns
from fracreg.language.landmarks import features_of, landmarks
from fracreg.language.named import KernelMemory
from fracreg.language.operators import IDENTITY, Delayed
from fracreg.language.sides import CLEAR, flips_between, gap_at, steps_along
from fracreg.language.survey import highest_value
from fracreg.language.switches import breakpoints, reaching
from fracreg.language.tree import Expr, Term, rewrite, terms_of, walk
from fracreg.language.vocabulary import switch_of
from fracreg.model.crossings import with_crossings
from fracreg.model.impulses import Impulses, Source, antiderivative, impulses_of, sources_of
from fracreg.model.riemann_liouville import as_caputo
from fracreg.model.solution import Solution
from fracreg.numerics.mesh import Mesh

if TYPE_CHECKING:
    from fracreg.model.quantities import Quantity
    from fracreg.numerics.grids.grid import Grid

_ERROR = 1e-6
"""Of a term's size. The solver's error is taken to be no more."""


def _may_jump(solution: Solution, axis: int, term: Term) -> bool:
    """Whether a term of a solution is likely to jump along an axis, away from the start and the walls."""
    problem, operator = solution.problem, term.operators[axis]
    if operator.removes_coordinate:
        return False
    analysis, continuous = problem.analysis, 0.0
    if term.unknown in problem.unknowns and operator.local_order is not None:
        own = [each.operators[axis].order for each in problem.terms if each.unknown == term.unknown]
        continuous = max(highest_value(order, problem.axes) for order in own) - operator.local_order
    if analysis.differentiates_jumps(axis):  # On a grid, only the highest derivatives hold impulses.
        return continuous <= 1 or not problem.needs_grid or axis == problem.time
    return continuous <= 0 and bool(len(analysis.breakpoints[axis]) or analysis.state_switches)


class Operand(Solution):
    """As if it were an unknown that had been solved for."""

    def __init__(self, quantity: Quantity, solution: Solution, name: str) -> None:
        super().__init__(solution.problem.without_initial_values())
        self.owner, self.solution, self.helper = quantity, solution, quantity.scope.helpers[name]
        self.meaning = quantity.lowered(self.helper.meaning)
        self._sizes: dict[Term, float] = {}
        self._sources: dict[tuple[int, bool], list[Source]] = {}

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """On the tensor product of the points."""
        return self.owner.on_grid(self.solution, points, self.meaning, self._positive)

    def _positive(self, term: Term, values: Array) -> Array:
        """A density that is 0 or negative only by its error is tiny instead, so that u log u has an integral."""
        size = self._sizes[term] = np.fmax.reduce(np.abs(values), None, initial=self._sizes.get(term, 0.0))
        return np.where((values <= 0) & (values >= -_ERROR * size), np.finfo(float).tiny - values, values)

    def term_at(self, term: Term, points: Sequence[Array]) -> Array:
        """At scattered points."""
        if all(each == IDENTITY for each in term.operators):
            return self.owner.at(self.solution, points, self.meaning, self._positive)
        return super().term_at(term, points)

    def own_grid(self) -> Grid:
        """That of the solution."""
        return self.solution.own_grid()

    def on_named_side(self, term: Term, axis: int, points: Array) -> Array:
        """Where a formula in it jumps, that and its terms are all read from before."""
        line = self.problem.axes[axis]
        if not (self.meaning.has_terms and (steps := steps_along(walk(self.meaning), line.name))):
            return points
        is_jump = flips_between(steps, line.name, np.nextafter(points, -np.inf), np.nextafter(points, np.inf))
        return np.where(is_jump & (points > line.start), points - CLEAR * gap_at(line, points), points)

    def fits_grid(self) -> bool:
        """Not if it has corners or features of its own in space, which that grid knows nothing of.

        Nor if it may jump at a periodic seam. On a line, a mesh of its own costs little.
        """
        problem = self.problem
        axes, names = problem.domain.space.indices, {problem.names[axis] for axis in problem.domain.space.indices}
        if len(axes) == 1 or self.meaning.names & names & set(problem.scope.periodic):
            return False
        if jumps_with_unknowns(self.meaning):  # The nodes could miss it, and to follow it takes minutes.
            raise StudyError(
                "an integral over a whole region may not hold a jump in the unknowns, such as u > 0.5. Sample the "
                "solution on a fine grid and count, or integrate along one axis."
            )
        given = set(problem.analysis.nodes)
        own = [node for node in walk(self.meaning) if node.names & names and not node.has_terms and node not in given]
        return not (any(map(switch_of, own)) or features_of(own, problem.axes))

    def state(self) -> dict[str, Array]:
        """That of the solution."""
        return self.solution.state()

    def derivative_on_grid(self, unknown: str, orders: Sequence[int], points: Sequence[Array]) -> Array:
        """Of its meaning, written out."""
        if not any(orders):
            return self.values(unknown, points)
        formula, names = self.meaning, self.problem.names
        for name, times in zip(names, orders, strict=True):
            formula = differentiate(formula, name, names, times)
        values = self.owner.on_grid(self.solution, points, formula)
        return np.repeat(values[None], self.meaning.size, axis=0) if self.meaning.size > formula.size else values

    def starts_from_zero(self, unknown: str, axis: int) -> bool:
        """As under Riemann and Liouville's derivative."""
        return self.helper.from_zero and self.helper.axis == axis

    def sources(self, axis: int, likely: bool = False) -> list[Source]:
        """The derivatives in it that may hold impulses along an axis. In time any may, at a wall or the start."""
        if (axis, likely) not in self._sources:
            whole = rewrite(self.helper.meaning, lambda node: as_caputo(self.owner.scope, node))
            is_any = axis == self.problem.time and not likely
            may_jump = partial(_may_jump, self.solution, axis)
            self._sources[axis, likely] = sources_of(whole, axis, (lambda _: True) if is_any else may_jump)
        return self._sources[axis, likely]

    def _hides_sources(self, axis: int) -> bool:
        """Whether it likely holds an impulse that is delayed, or inside an expression under another operator."""
        for term in terms_of([self.meaning]):
            operator, inner = term.operators[axis], self.owner.source(self.solution, term)
            if isinstance(operator, Delayed) and (below := antiderivative(term.along(axis, operator.inner).expr, axis)):
                if _may_jump(self.solution, axis, below.content):
                    return True
            elif isinstance(inner, Operand) and operator == IDENTITY and inner._likely_has_impulses(axis):
                return True
        return False

    def _likely_has_impulses(self, axis: int) -> bool:
        return bool(self.sources(axis, likely=True)) or self._hides_sources(axis)

    def impulses(self, term: Term, axis: int, points: Sequence[Array]) -> Callable[[Array], Impulses] | None:
        """Those of the derivatives in it."""
        is_alone = all(each == IDENTITY for index, each in enumerate(term.operators) if index != axis)
        if self._hides_sources(axis) or (self.sources(axis, likely=True) and not is_alone):
            raise StudyError(
                f"the formula may hold an impulse along {self.problem.names[axis]}, under a delay or an operator "
                "along another coordinate. Smooth the jump with tanh, or integrate by parts."
            )
        sample = partial(self._on_lines, axis, points)
        return partial(impulses_of, self.sources(axis), sample) if is_alone and self.sources(axis) else None

    def _parts(self, axis: int) -> list[Expr]:
        """Its meaning, and whatever that differentiates. Written out, the derivative of a step has lost its edge."""
        return [self.meaning, *(part for each in self.sources(axis) for part in (each.antiderivative, *each.smooth))]

    def _on_lines(self, axis: int, points: Sequence[Array], formula: Expr, along: Array) -> Array:
        values = self.owner.on_grid(self.solution, [*points[:axis], along, *points[axis + 1 :]], formula)
        return np.moveaxis(values, axis - len(points), 0).reshape(len(along), -1)

    def _own_breakpoints(self, axis: int) -> Array:
        return breakpoints(walk(*self._parts(axis), *self._arguments()), [], self.problem.axes[axis])

    def _arguments(self) -> list[Expr]:
        """The orders and the lags of its terms."""
        operators = [operator for term in terms_of([self.meaning]) for operator in term.operators]
        return [each for operator in operators for each in operator.arguments if each.names]

    def quadrature(self, axis: int) -> Mesh:
        """The solution's, with edges at its own corners and features."""
        mesh = self.solution.quadrature(axis)
        narrow = landmarks([self.meaning, *self._arguments()], self.problem.axes)[axis]
        carried = np.append(self._carried(axis, lambda source: source.quadrature(axis).edges), self._echoes(axis))
        return Mesh(np.unique(np.concatenate([mesh.edges, self._own_breakpoints(axis), narrow, carried])), mesh.count)

    def _echoes(self, axis: int) -> Array:
        """Where the narrow peak of a kernel brings back the elements of what it acts on."""
        (_, start, stop), found = self.problem.axes[axis], [np.empty(0)]
        for term in terms_of([self.meaning]):
            operator = term.operators[axis]
            if isinstance(operator, KernelMemory) and not operator.removes_coordinate:
                edges = self.owner.source(self.solution, term).quadrature(axis).edges
                found.append(operator.echoes(edges, start, stop))
        return np.concatenate(found)

    def _carried(self, axis: int, points_of: Callable[[Solution], Array]) -> Array:
        """Where some points of its terms' own solutions come to lie, if a term is delayed or is an expression."""
        line, found = self.problem.axes[axis], [np.empty(0)]
        for term in terms_of([self.meaning]):
            operator, source = term.operators[axis], self.owner.source(self.solution, term)
            if isinstance(operator, Delayed):
                found.append(reaching(operator.argument, points_of(source), line))
            elif source is not self.solution and not operator.removes_coordinate:
                found.append(points_of(source))
        points = np.concatenate(found)
        return np.asarray(points[(points > line.start) & (points < line.stop)])

    def cells(self, axis: int, points: Sequence[Array]) -> tuple[Array, Array]:
        """Also where it switches with the unknowns, and at every peak of it or of an order or a lag in it."""
        (edges, singular), sample = super().cells(axis, points), partial(self._on_lines, axis, points)
        found = np.union1d(edges, self._carried(axis, lambda source: source.cells(axis, points)[0])), singular
        for part in (*self._parts(axis), *self._arguments()):
            found = with_crossings(part, self.problem.names[axis], sample, *found)
        return found

    def has_moving_edges(self) -> bool:
        """A switch in the unknowns may, and so does a switch or a narrow feature in two coordinates."""
        nodes = walk(self.meaning, *self._arguments())
        if any(switch.has_terms or len(switch.names) > 1 for node in nodes if (switch := switch_of(node))):
            return True
        return bool(
            features_of([node for node in nodes if len(node.names) > 1 and not node.has_terms], self.problem.axes)
        )

    def note_lost(self, share: float, cause: str) -> None:
        """The solution keeps the note."""
        self.solution.note_lost(share, cause)

    def singular_points(self, axis: int) -> Array:
        """Also its own breakpoints."""
        carried = self._carried(axis, lambda source: source.singular_points(axis))
        return np.unique(np.concatenate([self.solution.singular_points(axis), self._own_breakpoints(axis), carried]))
