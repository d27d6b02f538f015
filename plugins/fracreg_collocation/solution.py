"""The solution that collocation returns."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from fracreg.api import Array, PiecewiseSolution, Problem, Solution, Term, evaluate
from fracreg.language.operators import Delayed
from fracreg.model.exact import ExactSolution
from fracreg.model.piecewise import contract
from fracreg.model.solution import Shortfall
from fracreg.numerics.mesh import Mesh
from fracreg_collocation import flips, jumps
from fracreg_collocation.interfaces import on_one_side
from fracreg_collocation.series import SingularSeries
from fracreg_collocation.start_values import given_outright
from fracreg_collocation.strips import Strip, Zoom, solved_in

_JUST_AFTER = 1e-30
"""The share of a first element at which an unbounded unknown's sign is read."""
_DECADES = 10.0 ** -np.arange(1, 13)
"""The shares of a first element at which it is judged."""
_ROUNDED_START = 1e-7
"""Closer to a singular point than this share of its size, the rounding of that point shows in the solution."""


def _warned(complaint: str) -> float:
    warnings.warn(f"{complaint} Those values are NaN.", RuntimeWarning, stacklevel=6)
    return np.nan


class CollocationSolution(SingularSeries):
    """Its series, except at the start, at a jump, and in a strip, whose values are solved for when first asked for."""

    def __init__(
        self,
        problem: Problem,
        edges: Sequence[Array],
        coefficients: Mapping[str, Array],
        forms: Mapping[str, Array],
        zoom: Zoom,
    ) -> None:
        super().__init__(problem, edges, coefficients, forms)
        self.zoom = zoom
        self.strips: list[Strip] = []
        self.tolerance = 0.0
        """That was asked for, and that a strip is solved to."""
        self.plan: Any = None
        """The mesh in space, or else the system and its elements, for a nearly equal problem to reuse."""
        self.rival: CollocationSolution | None = None
        """The pass before it, if formulas are observed, which are then compared again where they are saved."""
        self.flips: Array = np.empty((0, 2))
        """The windows of time within which a switch in the unknowns flipped."""
        self.unsure_starts: frozenset[str] = frozenset()
        """The unknowns with no initial condition whose elements do not tell their limit at the start."""
        self._zoomed: dict[tuple[Strip, int], Solution | str] = {}

    def state(self) -> dict[str, Array]:
        """The edges, the coefficients, the forms, the strips, and any flips or unsure starts."""
        forms = {f"forms/{name}": self.forms[name] for name in self.problem.outputs if name in self.forms}
        strips = np.array([(*strip, self.tolerance) for strip in self.strips]).reshape(-1, len(Strip._fields) + 1)
        unsure = np.flatnonzero([name in self.unsure_starts for name in self.problem.outputs]).astype(float)
        rare = {key: each for key, each in (("flips", self.flips), ("unsure_starts", unsure)) if len(each)}
        return super().state() | forms | {"strips": strips} | rare

    @classmethod
    def restore_with(cls, problem: Problem, state: Mapping[str, Array], zoom: Zoom) -> Self:
        """The inverse of `state`."""
        plain = PiecewiseSolution.restore(problem, state)
        forms = {name: state[f"forms/{name}"] for name in problem.outputs if f"forms/{name}" in state}
        solution = cls(problem, plain.edge_parts, plain.coefficients, forms, zoom)
        for axis, point, reach, finer, solution.tolerance in state["strips"].tolist():
            solution.strips.append(Strip(int(axis), point, reach, finer))
        solution.flips = state.get("flips", solution.flips)
        solution.unsure_starts = frozenset(problem.outputs[int(index)] for index in state.get("unsure_starts", ()))
        return solution

    def take_over(self, finer: "CollocationSolution") -> None:
        """Become a finer solution of the same problem, but keep all that a run has noted of this one."""
        noted = vars(ExactSolution(self.problem)).keys() - {"error_estimate", "relative_estimate"}
        vars(self).update({name: value for name, value in vars(finer).items() if name not in noted})

    def _outline(self) -> Self:
        """The same with no strips."""
        outline = copy.copy(self)
        outline.strips = []
        return outline

    def term_on_grid(self, term: Term, points: Sequence[Array]) -> Array:
        """Inside a strip it is that of the finer solution. Elsewhere the strip adds too little to matter."""
        outline = self._outline()
        values = PiecewiseSolution.term_on_grid(outline, term, points)
        self.note_lost(*outline.lost)
        if self.from_after and self.problem.space is None:
            return jumps.with_infinite_limits(self, term, points[0], values)
        for axis, along in enumerate(points):
            operator = term.operators[axis]
            if operator.at is not None and axis == self.problem.time:
                along = np.full(len(along), operator.at)
            elif isinstance(operator, Delayed):
                self._read_delayed_strips(term, axis, points, values)
                continue
            elif operator.removes_coordinate:
                continue
            for chosen, source in self._exceptions(axis, along):
                part = [along[chosen] if index == axis else each for index, each in enumerate(points)]
                own: Any = (..., chosen, *(slice(None) for _ in points[axis + 1 :]))
                if source is not None:
                    values[own] = _warned(source) if isinstance(source, str) else source.term_on_grid(term, part)
                elif self._hides_limit(term, axis):
                    values[own] = np.nan
        return values

    def _read_delayed_strips(self, term: Term, time: int, points: Sequence[Array], values: Array) -> None:
        """Replace those values of a delayed term that come from inside a strip."""
        operator = term.operators[time]
        assert isinstance(operator, Delayed)
        earlier = evaluate(operator.argument, {self.problem.names[time]: points[time]})
        if (chosen := ~np.isin(earlier, self.readily_known(time, earlier)) & np.isfinite(earlier)).any():
            part = [*points[:time], earlier[chosen], *points[time + 1 :]]
            own: Any = (..., chosen, *(slice(None) for _ in points[time + 1 :]))
            values[own] = self.term_on_grid(term.along(time, operator.inner), part)

    def _anywhere(self, text: str, size: int, points: list[Array]) -> Array:
        """At a flip, whatever can jump is its limit from before. At a formula's jump, that says which limit it is."""
        problem, time = self.problem, self.problem.time
        if (
            time is not None
            and len(self.flips)
            and not (text in problem.outputs and problem.analysis.level(text, time))
        ):
            points[time] = flips.before(self.flips, points[time])
        values = super()._anywhere(text, size, self._on_one_side(text, points))
        if problem.space is None and (chosen := self._at_closed_starts(points[0])) is not None:
            values[..., chosen] = jumps.from_after(self)._anywhere(text, size, [points[0][chosen]])
        return values

    def on_named_side(self, term: Term, axis: int, points: Array) -> Array:
        """In a problem in time alone."""
        order = term.operators[axis].local_order
        if self.problem.space is not None or order is None or not jumps.can_jump(self.problem, term.unknown, order):
            return points
        points = jumps.onto_breakpoints(self, points)
        chosen = jumps.at_closed_starts(self, points)
        return points if chosen is None else np.where(chosen, np.nextafter(points, np.inf), points)

    def _on_one_side(self, text: str, points: Sequence[Array]) -> list[Array]:
        """An unknown can jump only along an axis of space on which it has no derivative."""
        problem, moved = self.problem, list(points)
        for axis, along in enumerate(points):
            if text not in problem.outputs:
                moved[axis] = on_one_side(self, self.quantity(text).formula, axis, along)
            elif axis != problem.time and not problem.analysis.level(text, axis):
                moved[axis] = on_one_side(self, problem.term(text).expr, axis, along)
        return moved

    def _at_closed_starts(self, times: Array) -> Array | None:
        return None if self.from_after else jumps.at_closed_starts(self, times)

    def _hides_limit(self, term: Term, time: int) -> bool:
        """Whether a derivative's limit at the start would have to be taken from inside a strip."""
        operator, start = term.operators[time], self.problem.axes[time].start
        is_given = (term.unknown, operator.local_order) in self.problem.initial
        return operator.order.value > 0 and not is_given and any(strip[:2] == (time, start) for strip in self.strips)

    def _exceptions(self, axis: int, points: Array) -> list[tuple[Array, Solution | str | None]]:
        """The points of an axis whose values come from elsewhere: another solution, or with None the initial values."""
        found: list[tuple[Array, Solution | str | None]] = []
        for strip in self.strips:
            if strip.axis == axis and (depths := strip.depths(points)).any():
                found += [
                    (depths == depth, self._zoom(strip, depth)) for depth in np.unique(depths[depths > 0]).tolist()
                ]
        if axis == self.problem.time and (at_start := points <= self.problem.axes[axis].start).any():
            found.append((at_start, None))
        is_field = axis == self.problem.time and self.problem.space is not None
        if is_field and (at_jumps := self._at_closed_starts(points)) is not None:
            found.append((at_jumps, jumps.AfterJump(self)))
        return found

    def _zoom(self, strip: Strip, depth: int) -> Solution | str:
        if (strip, depth) not in self._zoomed:
            self._zoomed[strip, depth] = solved_in(self, strip, depth, self.zoom, self.tolerance)
        return self._zoomed[strip, depth]

    def _from_elsewhere(self, source: Solution | str | None, unknown: str, points: Sequence[Array], grid: bool) -> Any:
        if isinstance(source, str):
            return _warned(source)
        if source is not None:
            return source.on_grid(unknown, points) if grid else source.values(unknown, points)
        formula = self.problem.initial.get((unknown, 0)) or given_outright(self.problem, unknown)
        coordinates = np.ix_(*points) if grid else points
        return evaluate(formula, dict(zip(self.problem.names, coordinates, strict=True))) if formula else np.nan

    def _starts_elsewhere(self, unknown: str) -> bool:
        """Whether its first value is not its elements'. The initial value of a loaded result may have called Python."""
        if (value := self.problem.initial.get((unknown, 0))) is None:
            return unknown in self.unsure_starts
        return not (value.is_opaque and self.problem.scope.callees.are_lost)

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """At scattered points."""
        with np.errstate(invalid="ignore"):
            values = super().values(unknown, points)
        for axis, along in enumerate(points):
            for chosen, source in self._exceptions(axis, along):
                if source is not None or self._starts_elsewhere(unknown):
                    values[..., chosen] = self._from_elsewhere(
                        source, unknown, [each[chosen] for each in points], grid=False
                    )
        return self._with_infinite_start(unknown, points, values) if unknown in self.forms else values

    def on_grid(self, unknown: str, points: Sequence[Array]) -> Array:
        """On a tensor grid."""
        if len(points) == 1:
            return self.at(unknown, points)
        with np.errstate(invalid="ignore"):
            values = super().on_grid(unknown, self._on_one_side(unknown, points))
        outside = np.isnan(values)
        for axis, along in enumerate(points):
            for chosen, source in self._exceptions(axis, along):
                if source is not None or self._starts_elsewhere(unknown):
                    part = [each[chosen] if index == axis else each for index, each in enumerate(points)]
                    values[(slice(None),) * axis + (chosen,)] = self._from_elsewhere(source, unknown, part, grid=True)
        return np.where(outside, np.nan, values)

    def integral(self, unknown: str, times: Array | None = None) -> Array:
        """A strip in space adds too little to need a finer solution."""
        outline = copy.copy(self)
        outline.strips = [strip for strip in self.strips if strip.axis == self.problem.time]
        return PiecewiseSolution.integral(outline, unknown, times)

    def _with_infinite_start(self, unknown: str, points: Sequence[Array], values: Array) -> Array:
        """An unbounded unknown is infinite at the start, with the sign that it has just after."""
        time = self.problem.time
        if (
            time is None
            or self.forms[unknown][0, 0] >= 0
            or (unknown, 0) in self.problem.initial
            or unknown in self.unsure_starts
        ):
            return values
        at_start = points[time] <= self.problem.axes[time].start
        just_after = [each[at_start] for each in points]
        just_after[time] = np.full(
            at_start.sum(), np.nextafter(self.edges[time][0], np.inf) + _JUST_AFTER * np.diff(self.edges[time][:2])
        )
        values[..., at_start] = np.copysign(np.inf, super().values(unknown, just_after))
        return values

    def doubt_at(self, points: Sequence[Array]) -> str:
        """Why a strip that holds some of the points could not be solved."""
        sources = [source for axis, along in enumerate(points) for _, source in self._exceptions(axis, along)]
        return next((source for source in sources if isinstance(source, str)), "")

    def resolve_observed(self, points: Sequence[Array], tolerance: float) -> Shortfall | None:
        """By solving again to a lower tolerance, if the last two passes differ there."""
        from fracreg_collocation.refinement import resolve_observed

        return resolve_observed(self, points, tolerance)

    def likely_error(self) -> float:
        """The tolerance, which a pass knows before it has an estimate."""
        return self.tolerance or super().likely_error()

    def size_of_parts(self, unknown: str, points: Sequence[Array]) -> Array | float:
        """Those of its series. In a strip they belong to another solution, and count as 0."""
        if self.problem.needs_grid:
            return 0.0
        sizes = np.abs(self.coefficients[unknown])
        for axis, along in enumerate(points):
            element, table = self.functions(unknown, axis, along)
            is_own = np.isin(along, self.readily_known(axis, along))
            sizes = contract(sizes, element, np.abs(table) * is_own[:, None])
        return sizes

    def telling_points(self, axis: int) -> Array:
        """Those outside its strips."""
        points = super().telling_points(axis)
        if axis == self.problem.time:  # A first element holds decades of a singular start.
            firsts, edges = self.singular_elements(), self.edges[axis]
            starts, offsets = np.broadcast_arrays(edges[firsts, None], np.diff(edges)[firsts, None] * _DECADES)
            points = np.union1d(points, (starts + offsets)[offsets > _ROUNDED_START * np.abs(starts)])
        return self.readily_known(axis, points)

    def initial_size(self, unknown: str) -> float:
        """The largest magnitude of an unknown's initial value, which a strip may hide."""
        value = self.problem.initial.get((unknown, 0))
        if value is None or self.problem.space is None:
            return abs(value.value) if value and value.is_number else 0.0
        points = Mesh(self.edges[self.problem.space], 3).nodes + self.origin
        return float(np.nan_to_num(np.abs(evaluate(value, {self.problem.names[self.problem.space]: points}))).max())

    def readily_known(self, axis: int, points: Array) -> Array:
        """Those of some points that need no finer solution."""
        for strip in self.strips:
            if strip.axis == axis:
                points = points[strip.depths(points) == 0]
        return points
