"""The whole language: coordinates, unknowns, parameters and the operators on them."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from fracreg.errors import StudyError, blame, quote
from fracreg.language.calculus import MAX_ORDER, differentiate, partials
from fracreg.language.domain import Axis, describe_point, survey
from fracreg.language.parser import NAME, parse
from fracreg.language.switches import breakpoints, first_jump
from fracreg.language.tree import IDENTITY, ZERO, Expr, Known, Operator, Term, apply, number, rewrite, symbol, walk
from fracreg.language.vocabulary import Pointwise

Formula = str | float
_MENTION = re.compile(NAME + r"\b(?!\s*\()")
_OPERATORS = ("diff", "caputo", "riemann_liouville", "fractional_integral", "fractional_laplacian", "integral")


def read_axis(key: str, name: str, ends: object, parameters: Mapping[str, Formula]) -> Axis:
    """A range written as [start, stop], whose ends may be infinite or formulas such as "2*pi"."""
    if not (isinstance(ends, list | tuple) and len(ends) == 2 and all(type(end) is not bool for end in ends)):
        raise StudyError(f"{key} = {quote(ends)} must be a range with both ends, such as [0, 5].")
    scope = Scope([], (), {word: value for word, value in parameters.items() if not isinstance(value, str)})
    infinite = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
    if not all(isinstance(end, str | int | float) for end in ends):
        raise StudyError(f"{key} = {quote(ends)} must hold numbers.")
    start, stop = (infinite.get(str(end)) or scope.constant(key, end) for end in ends)
    if not start < stop or any(1e100 < abs(end) < math.inf for end in (start, stop)):
        raise StudyError(f"{key} = {quote(ends)} must go from a lower end to a higher one, within 1e100 of 0.")
    if stop - start <= max(1e-100, 1e-9 * min(abs(start), abs(stop), 1e300)):
        raise StudyError(f"{key} = {quote(ends)} is too short for floating point. Shift or rescale {name}.")
    return Axis(name, start, stop)


class Scope(Pointwise):
    """Reads the formulas of one problem. Parameters become numbers as they are read."""

    def __init__(
        self, axes: Sequence[Axis], unknowns: Sequence[str] = (), parameters: Mapping[str, Formula] | None = None
    ) -> None:
        super().__init__({})
        self.axes, self.unknowns = tuple(axes), tuple(unknowns)
        self.coordinates = [axis.name for axis in axes]
        self.used: set[str] = set()
        """The user's names that some formula has mentioned."""
        self.helpers: dict[str, Expr] = {}
        """Unknowns made for the integrands of fractional integrals, with what each stands for."""
        for name in self.coordinates:
            self.define("equation.domain", name, symbol(name))
        self._define_parameters(dict(parameters or {}))
        for name in unknowns:
            self.define("equation.unknowns", name, self._unknown(name))

    def _unknown(self, name: str) -> Expr:
        return Term(name, (IDENTITY,) * len(self.axes)).expr

    def _define_parameters(self, waiting: dict[str, Formula]) -> None:
        """Define each parameter after those that it mentions, whatever order they were written in."""
        needs = {
            name: set(_MENTION.findall(value) if isinstance(value, str) else ()) for name, value in waiting.items()
        }
        while waiting:
            ready = [name for name in waiting if needs[name].isdisjoint(waiting)] or list(waiting)
            for name in ready:
                value = self.formula(f"equation.parameters.{name}", waiting.pop(name))
                self.define("equation.parameters", name, value)

    def define(self, key: str, name: str, value: Expr) -> None:
        """Give a name a meaning. `key` says where the study set it."""
        if not re.fullmatch(NAME, name):
            raise StudyError(f"{key}: {quote(name)} is not a name. Use letters, digits and _, starting with a letter.")
        if name in self.names:
            raise StudyError(f"{key}: {name} names two things. Rename one of them.")
        self.names[name] = value

    def formula(self, key: str, text: Formula, unknowns: bool = False) -> Expr:
        """Read a formula or a number. `key` says where the study set it."""
        with blame(f"{key} = {quote(text)}"):
            node = parse(text, self) if isinstance(text, str) else number(text)
            if node.has_terms and not unknowns:
                raise StudyError("this may not mention the unknowns.")
            if not (node.names or node.has_terms or (node.is_number and math.isfinite(node.value))):
                raise StudyError("this is not a finite real number.")
        return node

    def constant(self, key: str, text: Formula) -> float:
        """Read a formula that must come to a number."""
        node = self.formula(key, text)
        if not node.is_number:
            raise StudyError(f"{key} = {quote(text)} must be a constant, but depends on {min(node.names)}.")
        return float(node.value)

    def within(self, key: str, text: Formula, low: float, high: float = math.inf) -> Expr:
        """Read a formula whose values must stay in [low, high] on the domain."""
        node = self.formula(key, text)
        self._require_range(node, low, high, f"{key} must stay within [{low:g}, {high:g}], but {quote(text)} is")
        return node

    def equation(self, key: str, text: str) -> Expr:
        """Read an equation or a condition as its left side less its right."""
        with blame(f"{key} {quote(text)}"):
            node = parse(text, self, equation=True)
            if not node.has_terms:
                raise StudyError(f"it holds none of the unknowns ({', '.join(self.unknowns)}).")
        return node

    def _require_range(self, node: Expr, low: float, high: float, complaint: str) -> float:
        if node.is_number and low <= node.value <= high:
            return float(node.value)
        values, points = survey(node, self.axes)
        excess = np.where(
            np.isfinite(values), np.abs(np.nan_to_num(values) - np.nan_to_num(values).clip(low, high)), np.inf
        )
        if excess.max() > 1e-12:
            worst = int(excess.argmax())
            raise StudyError(f"{complaint} {values.flat[worst]:.6g}{describe_point(points, values.shape, worst)}.")
        return float(values.max())

    def name(self, word: str) -> Expr:
        """A name on its own."""
        self.used.add(word)
        return super().name(word)

    def functions(self) -> list[str]:
        """Every name that may be called."""
        return [*super().functions(), *_OPERATORS]

    def prime(self, operand: Expr) -> Expr:
        """The derivative along the only coordinate."""
        return self.diff(operand, 0, checked=True) if len(self.axes) == 1 else super().prime(operand)

    def diff(self, operand: Expr, axis: int, times: int = 1, checked: bool = False) -> Expr:
        """An ordinary derivative of any expression. A jump is refused if it multiplies an unknown, or if `checked`."""
        for _ in range(times):
            if (checked or operand.has_terms) and (place := first_jump(operand, self.axes, axis)) is not None:
                raise StudyError(
                    f"a formula that jumps at {self.coordinates[axis]} = {place:g} is differentiated, which makes a "
                    "point source. Smooth the jump, as with tanh(x/0.01)."
                )
            operand = differentiate(operand, self.coordinates[axis], self.coordinates)
        return operand

    def call(self, word: str, arguments: list[Expr]) -> Expr:
        """A name before brackets."""
        if word in self.unknowns:
            return self.at(self.names[word], arguments)
        if word not in _OPERATORS:
            # A parameter that is a function of the coordinates may be written as on paper: alpha(t).
            written_out = all(node.op == "symbol" for node in arguments) and word not in super().functions()
            if written_out and word in self.names and self.names[word].names and word not in self.coordinates:
                return self.name(word)
            return super().call(word, arguments)
        operand, *rest = arguments
        if word == "diff":
            times = rest.pop().value if rest and rest[-1].is_number else 1
            if times not in range(MAX_ORDER + 1):
                raise StudyError(f"diff takes a whole order up to {MAX_ORDER}. Use caputo for other orders.")
            return self.diff(operand, self._axis(word, rest), int(times), checked=True)
        if word == "integral":
            return self._distribute(word, operand, self._axis(word, rest), Operator("integral"))
        if not rest or rest[0].has_terms:
            raise StudyError(f"{word} needs an order that does not mention the unknowns, as in {word}(y, 0.5).")
        operation = {
            "caputo": self.caputo,
            "riemann_liouville": self._riemann_liouville,
            "fractional_integral": self._fractional_integral,
            "fractional_laplacian": self.laplacian,
        }[word]
        return operation(operand, rest[0], self._axis(word, rest[1:]))

    def _axis(self, word: str, arguments: list[Expr]) -> int:
        if len(arguments) == 1 and arguments[0].op == "symbol":
            return self.coordinates.index(arguments[0].value)
        if not arguments and len(self.axes) == 1:
            return 0
        if not arguments and "t" in self.coordinates and word != "diff":
            in_space = word in ("fractional_laplacian", "integral")
            return int(self.coordinates.index("t") != in_space)
        raise StudyError(f"{word} needs one coordinate to act along: {' or '.join(self.coordinates)}.")

    def caputo(self, operand: Expr, order: Expr, axis: int, start: float | None = None) -> Expr:
        """The Caputo derivative. One of a formula may run from a `start` other than the domain's."""
        top = self._require_range(order, 0, MAX_ORDER, f"an order must stay within [0, {MAX_ORDER}], but this one is")
        if order.is_number and order.value.is_integer():
            return self.diff(operand, axis, int(order.value), checked=True)
        return self._memory("caputo", operand, order, axis, math.ceil(top - 1e-12), start)

    def _fractional_integral(self, operand: Expr, order: Expr, axis: int) -> Expr:
        self._require_range(order, 0, MAX_ORDER, f"an order must stay within [0, {MAX_ORDER}], but this one is")
        plain = operand.op == "term" and operand.value.operators[axis] == IDENTITY
        if operand.has_terms and not plain and order is not ZERO:
            operand = self._helper(operand)
        return operand if order is ZERO else self._memory("fractional_integral", operand, -order, axis, 0, None)

    def _helper(self, meaning: Expr) -> Expr:
        """An unknown of its own that equals an expression."""
        name = next(
            (name for name, each in self.helpers.items() if each is meaning), f"integrand {len(self.helpers) + 1}"
        )
        self.helpers[name] = meaning
        return self._unknown(name)

    def _memory(self, word: str, operand: Expr, order: Expr, axis: int, level: int, start: float | None) -> Expr:
        name, first, stop = self.axes[axis]
        if not self.axes[axis].bounded:
            raise StudyError(f"{word} needs a finite range of {name}. Change equation.domain.")
        if operand.has_terms:
            rest = rewrite(operand, lambda leaf: ZERO if leaf.op == "term" else leaf)
            linear = self._distribute(word, operand, axis, Operator("derivative", order), rest)
            return linear + self._memory(word, rest, order, axis, level, start)
        if operand is ZERO:
            return ZERO
        derivatives = tuple(self.diff(operand, axis, k, checked=True) for k in range(level + 1))
        if len(breakpoints(walk(operand), [], self.axes[axis])):  # No fixed rule can integrate across a corner.
            if not order.is_number or start is not None:
                raise StudyError(
                    f"{word} of a formula with a corner needs a constant order. Write out its closed form."
                )
            return self._fractional_integral(self._helper(derivatives[-1]), level - order, axis)
        return Expr("known", value=Known(derivatives, order, name, first if start is None else start, stop))

    def _riemann_liouville(self, operand: Expr, order: Expr, axis: int) -> Expr:
        if not order.is_number:
            raise StudyError("riemann_liouville needs a constant order. Use caputo for one that varies.")
        total = self.caputo(operand, order, axis)
        name, start, _ = self.axes[axis]
        for k in range(0 if order.value.is_integer() else math.ceil(order.value)):
            initial = self.fix(self.diff(operand, axis, k), axis, start)
            total += initial * apply("rgamma", k + 1 - order) * (symbol(name) - start) ** (k - order)
        return total

    def laplacian(self, operand: Expr, order: Expr, axis: int) -> Expr:
        """The fractional Laplacian, with Fourier symbol abs(k)^order."""
        if not (order.is_number and 0 < order.value <= 2):
            given = f"{order.value:g}" if order.is_number else "a formula"
            raise StudyError(f"fractional_laplacian needs a constant order in (0, 2], not {given}.")
        return self._distribute("fractional_laplacian", operand, axis, Operator("laplacian", order))

    def _distribute(self, word: str, operand: Expr, axis: int, operator: Operator, rest: Expr = ZERO) -> Expr:
        """Apply an operator to each term of a linear combination, which must come to `rest` without its terms."""
        total = ZERO
        linear = operand.has_terms and rewrite(operand, lambda leaf: ZERO if leaf.op == "term" else leaf) is rest
        for term, factor in partials(operand).items():
            inner = term.operators[axis]
            plain = inner == IDENTITY or (word == "caputo" and inner.local_order is not None and inner.at is None)
            linear &= plain and not factor.has_terms and self.coordinates[axis] not in factor.names
            total += factor * term.along(axis, operator._replace(order=operator.order + inner.order)).expr
        if not linear:
            raise StudyError(
                f"{word} acts on unknowns with constant factors. For anything else, add an unknown that equals it."
            )
        return total

    def at(self, operand: Expr, point: list[Expr]) -> Expr:
        """An expression at a point, as in y'(0) or u(x, 0)."""
        if not operand.has_terms:
            return super().at(operand, point)
        if len(point) != len(self.axes):
            raise StudyError(f"a point has the form ({', '.join(self.coordinates)}). To multiply, write *.")
        for index, (axis, position) in enumerate(zip(self.axes, point, strict=True)):
            if position.is_number:
                operand = self.fix(operand, index, position.value)
            elif position is not symbol(axis.name):
                raise StudyError(
                    f"argument {index + 1} must be {axis.name} or a number, since a point has the form "
                    f"({', '.join(self.coordinates)}) and delays are not supported. To multiply, write *."
                )
        return operand

    def fix(self, operand: Expr, axis: int, position: float) -> Expr:
        """An expression with one coordinate held at `position`."""
        name, start, stop = self.axes[axis]
        position = next((end for end in (start, stop) if math.isclose(position, end, rel_tol=1e-12)), position)
        if not start <= position <= stop:
            raise StudyError(f"{name} = {position:.15g} lies outside equation.domain, [{start:.15g}, {stop:.15g}].")

        def leaf(node: Expr) -> Expr:
            if node.op == "term" and node.value.operators[axis].at is None:
                operator = node.value.operators[axis]
                if operator.kind == "laplacian" or any(name in each.order.names for each in node.value.operators):
                    raise StudyError("a fractional Laplacian or a variable order cannot be taken at one point.")
                fixed: Term = node.value.along(axis, operator._replace(at=position))
                return node if operator.kind == "integral" else fixed.expr
            if node.op == "known" and name in node.names:
                raise StudyError("a fractional operator on a formula cannot be taken at one point.")
            return number(position) if name in node.names else node

        return rewrite(operand, leaf)
