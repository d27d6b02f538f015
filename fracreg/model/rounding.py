"""What rounding does to formulas in the unknowns, such as 1 - exp(-y) at y = 1e-18. No finer mesh would show it.

Method: interval arithmetic with rounding bounds the error of a formula along a solution. An equation is tested at a
few points. If it is in doubt there, mpmath gives the true error, which is set against the effect of an allowed change
in the unknowns.
Cost: a few array operations for each node, and none for an equation that is a polynomial in its unknowns.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, SUBTRACT, WHOLE_POWER
from fracreg.language.intervals import enclose
from fracreg.language.jumps import jumps_with_unknowns
from fracreg.language.precision import can_repair, precise_value
from fracreg.language.program import Program
from fracreg.language.sharpness import holding
from fracreg.language.tree import ZERO, Expr, Term, substitute, symbol, terms_of, walk
from fracreg.model.problem import Problem
from fracreg.model.solution import Solution

_SAMPLES = 5
"""Along each axis."""
_EQUATION_SAMPLES = (64, 16, 6, 5)
"""Along each axis, by the number of axes. A formula may matter only during a brief event, where the mesh is fine."""
_PESSIMISM = 10
"""About so many times do the bounds exceed the true errors."""
_EPSILON = float(np.finfo(float).eps)


def _has_no_bounds(node: Expr) -> bool:
    """A comparison may flip within any bound, and tables, mixtures of components and Python functions have none."""
    return not can_repair(node) or bool(node.function and node.function.jumps)


def _few(points: Sequence[Array], count: int = _SAMPLES) -> list[Array]:
    return [each[np.linspace(0, len(each) - 1, count).astype(int)] for each in points]


def _widths(formula: Expr, values: dict[str, Array], margins: dict[str, Array], unbounded: float = 0.0) -> Array:
    """Of the bounds, with a row for each row of the symbols' margins. An infinite one counts as `unbounded`."""
    leaves = {
        symbol(name): each + np.multiply.outer([-1, 1], margins.get(name, np.zeros((1, 1))))
        for name, each in values.items()
    }
    low, high = enclose(walk(formula), leaves, rounding=True)[formula]
    return np.asarray(np.nan_to_num(high - low - np.finfo(float).tiny, posinf=unbounded).clip(0))


def _unmended(formula: Expr) -> set[Expr]:
    """The parts that hold an unknown, a table or an operator. The others get more digits where they need them."""
    return holding([formula], (node for node in walk(formula) if node.has_terms or not can_repair(node)))


def _with_leaves(formula: Expr) -> tuple[Expr, dict[str, Expr]]:
    """A formula with symbols for what has no bounds, and for its parts that mend their own rounding."""
    nodes, unmended = walk(formula), _unmended(formula)
    parts = [arg for node in nodes if node in unmended for arg in node.args if arg.names and arg not in unmended]
    names = {leaf: symbol(f"leaf {index}") for index, leaf in enumerate([*filter(_has_no_bounds, nodes), *parts])}
    plain = substitute(formula, names)
    return plain, {name.content: leaf for leaf, name in names.items() if name.content in plain.names}


def _flips_sign(formula: Expr) -> bool:
    """As y/abs(y) does, which has no useful bounds beside its jump."""
    comparisons = [node for node in walk(formula) if node.function and node.function.jumps]
    return jumps_with_unknowns(substitute(formula, dict.fromkeys(comparisons, symbol("a comparison"))))


def _is_nearly_finite(formula: Expr, values: dict[str, Array], margins: dict[str, Array]) -> Array:
    """Whether a formula has a value once any one symbol is moved by its margin, as log(1 - y) has at y = 1."""
    program, found = Program([formula], repairs=False), np.False_
    for name, side in product(margins, (-1, 1)):
        moved = values | {name: values[name] + side * margins[name]}
        found = found | np.isfinite(program(program.bind(moved))[0])
    return np.asarray(found)


def _has_precise_value(formula: Expr, leaves: dict[str, Array], values: Array) -> Array:
    """Whether more digits give a value where floats gave none, as for log(1 - cos(y)). Only a few points are tried."""
    missing, found = np.flatnonzero(~np.isfinite(values)), np.zeros(values.shape, dtype=bool)
    for index in np.unique(_few([missing])[0]) if len(missing) else ():
        point = {name: (0.0, float(each[index])) for name, each in leaves.items()}
        if np.isfinite(list(point.values())).all():
            found.flat[index] = math.isfinite(precise_value(formula, point, limits=False))
    return found


class ObservedRounding:
    """The absolute error that rounding leaves in a formula of a solution. `grid` should span the domain."""

    def __init__(self, solution: Solution, text: str, grid: Sequence[Array]) -> None:
        self.solution, self.quantity, self.few = solution, solution.quantity(text), _few(grid)

    def at(self, points: Sequence[Array], values: Array) -> Array:
        """On the tensor product of some points, given its values there. It is infinite where rounding took those."""
        formula = self.quantity.formula
        with np.errstate(all="ignore"):
            if formula.kind != "vector":
                return self._floors(formula, points, values)
            return np.array([self._floors(part, points, own) for part, own in zip(formula.args, values, strict=True)])

    def _floors(self, formula: Expr, points: Sequence[Array], values: Array) -> Array:
        if formula.kind == "term" and not formula.size:
            return np.nan_to_num(self._from_operand(formula.content, values), posinf=0)
        if not _unmended(formula) or _flips_sign(formula):
            return np.zeros(values.shape)
        plain, leaves = _with_leaves(formula)
        own = {name: self._values(leaf, points) for name, leaf in leaves.items()}
        margins = {name: self._margins(leaf, points, own[name]) for name, leaf in leaves.items() if leaf.has_terms}
        own, margins = (
            {name: np.broadcast_to(each, values.shape) for name, each in part.items()} for part in (own, margins)
        )
        flat, flat_margins = ({name: each.ravel() for name, each in part.items()} for part in (own, margins))
        widths = _widths(plain, flat, {name: each[None] for name, each in flat_margins.items()}, math.inf)
        errors = {name: each + self._solver_error(points) for name, each in margins.items()}
        is_lost = _is_nearly_finite(plain, own, errors) | _has_precise_value(plain, flat, values)
        lost = np.where(is_lost, math.inf, 0)
        return np.where(np.isfinite(values), widths.reshape(values.shape) / _PESSIMISM, lost)

    def _solver_error(self, points: Sequence[Array]) -> Array:
        """In the tail of an infinite axis, a 0 is no exact value, but one that is below the estimate."""
        problem, error = self.solution.problem, self.solution.error_estimate
        in_tail = np.zeros([len(each) for each in points], dtype=bool)
        for axis in (index for index, each in enumerate(problem.axes) if not each.bounded and index != problem.time):
            low, high = problem.analysis.extents()[problem.domain.space.indices.index(axis)]
            np.moveaxis(in_tail, axis, 0)[(points[axis] < low) | (points[axis] > high)] = True
        return in_tail * (error if error and math.isfinite(error) else 0.0)

    def _values(self, formula: Expr, points: Sequence[Array]) -> Array:
        inside = self.solution.holds(np.ix_(*points))
        if inside.all():
            return self.quantity.on_grid(self.solution, points, formula)
        values, grid = (
            np.full((formula.size, *inside.shape)[not formula.size :], np.nan),
            np.meshgrid(*points, indexing="ij"),
        )
        values[..., inside] = self.quantity.at(self.solution, [each[inside] for each in grid], formula)
        return values

    def _margins(self, leaf: Expr, points: Sequence[Array], values: Array) -> Array:
        """A value that is the sum of far larger parts has their rounding."""
        if leaf.kind == "coupling" and not leaf.size and leaf.content.linear:
            (operand,) = leaf.args
            return np.asarray(_PESSIMISM * self._floors(operand, points, self._values(operand, points)).sum(axis=0))
        if leaf.kind != "term" or leaf.size:
            return np.asarray(_EPSILON * np.abs(values) * (leaf.kind == "term"))
        term = leaf.content
        is_unknown = term.unknown in self.solution.problem.outputs and term == self.solution.problem.term(term.unknown)
        parts = self.solution.size_of_parts(term.unknown, points) if is_unknown else 0.0
        return np.asarray(_EPSILON * np.fmax(np.abs(values), parts) + _PESSIMISM * self._from_operand(term, values))

    def _from_operand(self, term: Term, values: Array) -> Array:
        """An operator on an expression is spoilt by the share that the expression is. If that is 0, by its bound."""
        helper = self.quantity.scope.helpers.get(term.unknown)
        if helper is None or helper.meaning.size:
            return np.zeros(values.shape)
        operand = self.quantity.lowered(helper.meaning)
        own = self._values(operand, self.few)
        known = np.isfinite(own)
        if not known.any():
            return np.zeros(values.shape)
        floor, size = np.median(self._floors(operand, self.few, own)[known]), np.abs(own[known]).max()
        return np.asarray(np.abs(values) * floor / size) if size else np.full(values.shape, floor)


def _in_values(residual: Expr) -> Expr:
    """With 0 for every term that is not an unknown itself, unless it stands in a function."""
    inside = terms_of(_functions_in(residual))
    others = [term for term in terms_of([residual]) if any(each.local_order != 0 for each in term.operators)]
    return substitute(residual, {term.expr: ZERO for term in others if term not in inside})


def _is_polynomial(node: Expr) -> bool:
    """Whether a node only adds or multiplies unknowns. Its rounding is then that of a slight change in those."""
    if (node.content is WHOLE_POWER and node.args[0].kind == "term") or (
        node.content is DIVIDE and node.args[1].is_number
    ):
        return True
    if node.content is MULTIPLY and all(arg.has_terms and arg.content in (ADD, SUBTRACT) for arg in node.args):
        return False  # As in (1 + y)*(1 + y) - 1.
    return not node.function or node.content in (ADD, SUBTRACT, MULTIPLY) or _has_no_bounds(node)


def _functions_in(formula: Expr) -> list[Expr]:
    """The parts that may lose digits unnoticed."""
    unmended = _unmended(formula)
    return [node for node in walk(formula) if node in unmended and not _is_polynomial(node)]


def _sampled(solution: Solution, leaves: dict[str, Expr], points: Sequence[Array]) -> dict[str, Array]:
    """Some leaves at a few points, and for a few of the components of any vectors."""
    few, terms = _few(points, _EQUATION_SAMPLES[len(points) - 1]), terms_of(leaves.values())
    flat = [each.ravel() for each in np.meshgrid(*few, indexing="ij")]
    source = partial(solution.quantity(solution.problem.outputs[0].partition("[")[0]).source, solution)
    given = [source(term).term_on_grid(term, few).reshape((term.size, -1) if term.size else -1) for term in terms]
    program = Program(list(leaves.values()), terms)
    found = program(program.bind(dict(zip(solution.problem.names, flat, strict=True))), given)
    tables = np.broadcast_arrays(flat[0][None], *found)[1:]
    return {
        name: each[np.unique(_few([np.arange(len(each))]))].ravel() for name, each in zip(leaves, tables, strict=True)
    }


@np.errstate(all="ignore")
def spoilt_share(solution: Solution, residual: Expr, points: Sequence[Array], tolerance: float) -> float:
    """The share of one of `may_cancel` that rounding spoils along a solution, if that is felt at a tolerance, or 0."""
    formula, leaves = _with_leaves(residual)
    values = _sampled(solution, leaves, points)
    terms = [name for name, leaf in leaves.items() if leaf.kind == "term"]
    allowed = {
        name: np.array([[0], [tolerance * np.nanmax(np.abs(values[name]), initial=0) * (name in terms)]])
        for name in leaves
    }
    rounding, with_change = _widths(formula, values, allowed)
    program = Program([formula], repairs=False)
    floats = np.broadcast_to(program(program.bind(values))[0], rounding.shape)
    unfelt = np.maximum(with_change - rounding, tolerance * np.nanmax(np.abs(floats), initial=0))
    if not len(doubted := np.flatnonzero(rounding > _PESSIMISM * unfelt)):
        return 0.0
    places = [{name: (0.0, float(each[index])) for name, each in values.items()} for index in doubted]
    precise = np.array([precise_value(formula, place, limits=False) for place in places])
    size = np.nanmax(np.abs(np.append(floats, precise)), initial=0)
    errors = np.abs(floats[doubted] - precise)
    return float((errors[errors > np.maximum(unfelt[doubted], tolerance * size)] / size).max(initial=0))


def may_cancel(problem: Problem) -> list[Expr]:
    """The parts of the equations and the conditions whose rounding may exceed a slight change in the unknowns."""
    conditions = [each.residual for each in problem.conditions if each.axis != problem.time and not problem.needs_grid]
    mixed = [arg for node in walk(*problem.residuals) if node.kind == "coupling" for arg in node.args]
    starts = [each for each in problem.initial.values() if each.names]
    saved = {*problem.outputs, *problem.scope.helpers}
    formulas = [_in_values(each) for each in (*problem.residuals, *conditions, *mixed, *starts) if _functions_in(each)]
    return [
        each for each in formulas if not each.is_number and saved.issuperset(term.unknown for term in terms_of([each]))
    ]
