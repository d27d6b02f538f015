"""The whole language for one problem: its coordinates, unknowns and parameters, and the operators on them."""

import copy
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from fracreg.errors import StudyError, blame, quote
from fracreg.language.calculus import differentiate, expand, expand_exactly, impulse_axes
from fracreg.language.callees import Callees
from fracreg.language.delays import delayed
from fracreg.language.domain import Axis
from fracreg.language.fitted import FittedValue
from fracreg.language.from_end import FromEnd
from fracreg.language.inputs import Input, PythonFunction, Table, Values
from fracreg.language.jumps import steps_at_an_end
from fracreg.language.named import DummyOperator, NamedOperator
from fracreg.language.operations import Helper, distribute, memory_of, require_varying
from fracreg.language.operators import IDENTITY, MAX_ORDER, Derivative, Integral, Memory
from fracreg.language.parameters import in_order
from fracreg.language.parser import NAME, parse
from fracreg.language.points import held_at
from fracreg.language.ruled import Ruled
from fracreg.language.space import WORDS, call_in_space, holds_normal
from fracreg.language.survey import survey
from fracreg.language.tree import (
    ZERO,
    Expr,
    Term,
    components,
    number,
    symbol,
    terms_of,
    vector,
)
from fracreg.language.vectors import WrongForm, by_component, constant, total
from fracreg.language.vocabulary import Pointwise
from fracreg.numerics.orders import ROUNDING
from fracreg.registry import registry

Formula = str | float
Parameter = Formula | Input
MAX_COMPONENTS, MAX_WRITTEN_OUT = 1_000_000, 1000
"""Of all the unknowns together, if vectors are kept whole, and if they are not."""
_DECLARATION = re.compile(r"(.*?)\s*\[(.*)\]\s*")
_ON_VECTORS = ("sum", "norm")


def _require_one_meaning(word: str, kind: str, is_doubtful: bool) -> None:
    """A strain is often called gamma, and gamma(1 - a) is then still meant as the function."""
    if is_doubtful and registry().word(word):
        raise StudyError(f"here {word}(...) could mean your {kind} or the function. Rename the {kind}.")


class Scope(Pointwise):
    """Reads the formulas of one problem. Each method that takes a `key` names it in its refusals.

    An unknown such as "y[3]" is a vector. Unless those are kept `whole`, each component is an unknown of its own.
    `periodic` coordinates wrap. With `ball`, space is the ball inside its box. `position` may name the vector of the
    coordinates of space.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        unknowns: Sequence[str] = (),
        parameters: Mapping[str, Parameter] | None = None,
        whole: bool = False,
        periodic: Sequence[str] = (),
        ball: bool = False,
        position: str = "",
    ) -> None:
        super().__init__({})
        self.axes, self.whole, self.periodic, self.ball = tuple(axes), whole, tuple(periodic), ball
        self.names_boundary = False
        """Whether the last equation that it read called `boundary`."""
        self.unknowns: tuple[str, ...] = ()
        self.declared: dict[str, int] = {}
        """The size of each of the user's unknowns, which is 0 for one that is no vector."""
        self.callees = Callees(self)
        self.observing = False
        """Whether its formulas are about a solution that is known, so that any operator can act on anything."""
        self.is_fitted = any(isinstance(each, FittedValue) for each in (parameters or {}).values())
        self.coordinates = [axis.name for axis in axes]
        self.used: set[str] = set()
        """The user's names that some formula has mentioned."""
        self.history: dict[str, Formula | list[Formula]] = {}
        """For some of the user's unknowns, their values before the start."""
        self.helpers: dict[str, Helper] = {}
        self.doubtful_starts: set[int] = set()
        """The axes along which a formula such as t >= 0 is differentiated, which may mean a step or a constant."""
        self.impulses_at_ends: set[tuple[int, str]] = set()
        """For each differentiated formula that jumps at an end: the axis, and any unknown that it multiplies."""
        self.dummies: list[Axis] = []
        """Those of the integrals whose bodies are being read."""
        self.ruled = Ruled()
        self.eigenvalue = ""
        """Its name, if the equations have one."""
        self.position = position
        self.time = "t"
        """The name of time. Another is known only once the conditions have been read."""
        self.spans_space = False
        """Whether an operator has acted along all of space."""
        self._in_parameters: frozenset[str] = frozenset()
        """The names that the formulas of parameters mention."""
        for name in self.coordinates:
            self.define("equation.domain", name, symbol(name))
        if position:
            self.define("equation.domain", position, vector([symbol(self.coordinates[axis]) for axis in self.space]))
        self._define_parameters(parameters or {}, [each.partition("[")[0].strip() for each in unknowns])
        self._in_parameters = frozenset(self.used)
        for declaration in unknowns:
            self._declare(declaration)

    @property
    def space(self) -> tuple[int, ...]:
        """The axes that an operator such as `laplacian` acts along: all but time, unless that is the only one."""
        return tuple(index for index, name in enumerate(self.coordinates) if name != self.time) or (0,)

    def _declare(self, declaration: str) -> None:
        name, size = declaration, 0.0
        if found := _DECLARATION.fullmatch(declaration):
            name, size = found[1], self.constant(f"the size of {found[1]} in equation.unknowns", found[2])
            if not (size >= 1 and size.is_integer()):
                raise StudyError(f"equation.unknowns: the size in {quote(declaration)} must be a whole number from 1.")
        self.declared[name] = int(size)
        most = MAX_COMPONENTS if self.whole else MAX_WRITTEN_OUT
        if size and sum(each or 1 for each in self.declared.values()) > most:
            raise WrongForm(f"equation.unknowns may have {most:,} components in a problem like this.")
        parts = [name] if self.whole or not size else [f"{name}[{index}]" for index in range(int(size))]
        self.unknowns += tuple(parts)
        terms = [self.term(part).expr for part in parts]
        self.define("equation.unknowns", name, terms[0] if parts == [name] else vector(terms))

    def for_observing(self) -> "Scope":
        """A copy for formulas of a solution, which leave this one as it is."""
        other = copy.copy(self)
        other.observing, other.helpers, other.doubtful_starts = True, dict(self.helpers), set()
        other.impulses_at_ends = set()
        return other

    def term(self, unknown: str) -> Term:
        """An unknown itself."""
        size = self.helpers[unknown].meaning.size if unknown in self.helpers else self.declared.get(unknown, 0)
        return Term(unknown, (IDENTITY,) * len(self.axes), size)

    def helper(self, helper: Helper) -> Expr:
        """The unknown that stands for an expression."""
        name = next((name for name, each in self.helpers.items() if each == helper), None)
        name = name or f"integrand {len(self.helpers) + 1}"
        self.helpers[name] = helper
        return self.term(name).expr

    def _define_parameters(self, parameters: Mapping[str, Parameter], unknowns: Sequence[str]) -> None:
        waiting: dict[str, Formula] = {}
        for name, given in parameters.items():
            if isinstance(given, Values):
                self.define("equation.parameters", name, constant(given, self.whole))
            elif isinstance(given, Table | PythonFunction):
                self.define("equation.parameters", name, ZERO)  # This only reserves the name.
                self.callees.add(name, given)
            else:
                waiting[name] = given
        for name in in_order(waiting, unknowns):
            value = self.forcing(f"equation.parameters.{name}", waiting[name], matrix=True)
            self.define("equation.parameters", name, value)

    def define(self, key: str, name: str, value: Expr) -> None:
        """Give a name a meaning."""
        if not re.fullmatch(NAME, name):
            raise StudyError(f"{key}: {quote(name)} is not a name. Use letters, digits and _, starting with a letter.")
        if name in self.names:
            raise StudyError(f"{key}: {name} names two things. Rename one of them.")
        self.names[name] = value

    def forcing(self, key: str, text: Formula, unknowns: bool = False, matrix: bool = False) -> Expr:
        """Read a formula that goes into an equation, and so may hold operators that only a solver can work out."""
        with blame(f"{key} = {quote(text)}"):
            node = parse(text, self, matrix=matrix) if isinstance(text, str) else number(text)
            if holds_normal(node, self.coordinates):
                raise StudyError("normal_derivative stands only in a condition on a wall.")
            if not unknowns and node.has_terms and any(term.unknown in self.unknowns for term in terms_of([node])):
                raise StudyError("this may not mention the unknowns.")
            if not all(part.names or part.has_terms or math.isfinite(part.value) for (part,) in components(node)):
                raise StudyError("this is not a finite real number.")
        return node

    def formula(self, key: str, text: Formula, unknowns: bool = False) -> Expr:
        """Read a formula or a number, to be evaluated as it stands."""
        node = self.forcing(key, text, unknowns)
        if impulse_axes(node) or (node.has_terms and not unknowns and terms_of([node])):
            raise StudyError(
                f"{key} = {quote(text)}: an operator acts on a formula that jumps, has a corner or is narrow, which "
                "only an equation can hold. Write out its closed form."
            )
        return expand(node)

    def constant(self, key: str, text: Formula) -> float:
        """Read a formula that must come to a number."""
        node = self.formula(key, text)
        if not node.is_number:
            fault = f"depends on {min(node.names)}" if node.names else "is a vector"
            raise StudyError(f"{key} = {quote(text)} must be a constant, but {fault}.")
        return node.value

    def within(self, key: str, text: Formula, low: float, high: float = math.inf) -> Expr:
        """Read a formula whose values must stay in [low, high] on the domain."""
        node = self.formula(key, text)
        self.require_range(node, low, high, f"{key} must stay within [{low:g}, {high:g}], but {quote(text)} is")
        return node

    def equation(self, key: str, text: str) -> Expr:
        """Read an equation or a condition as its left side less its right."""
        self.names_boundary = False
        with blame(f"{key} {quote(text)}"):
            node = parse(text, self, equation=True)
            if not all(part.has_terms and (not self.whole or terms_of([part])) for (part,) in components(node)):
                raise StudyError(f"it holds none of the unknowns ({', '.join(self.declared)}).")
        self.callees.note_start(node)
        return node

    def require_range(self, node: Expr, low: float, high: float, complaint: str) -> None:
        """Refuse a formula that leaves a range anywhere on the domain."""
        if node.is_number and low <= node.value <= high:
            return
        found = survey(node, self.axes, narrow=True)
        excess = np.where(np.isfinite(found.values), np.maximum(low - found.values, found.values - high), np.inf)
        if excess.max() > ROUNDING:
            raise StudyError(f"{complaint} {found.values.flat[excess.argmax()]:.6g}{found.place(excess.argmax())}.")

    def name(self, word: str) -> Expr:
        """A name on its own."""
        self.used.add(word)
        return self.callees.call(word, None) if word in self.callees else super().name(word)

    def callable_names(self) -> list[str]:
        """Every name that may be called."""
        return [*super().callable_names(), "diff", *WORDS, *_ON_VECTORS]

    def prime(self, operand: Expr) -> Expr:
        """The derivative along the only coordinate."""
        return self.apply(Derivative(1), operand, 0) if len(self.axes) == 1 else super().prime(operand)

    def diff(self, operand: Expr, axis: int, times: int = 1) -> Expr:
        """An ordinary derivative of any expression, written out. It holds away from any jumps."""
        return differentiate(operand, self.coordinates[axis], self.coordinates, times)

    def apply(
        self, operator: Memory | Derivative | FromEnd, operand: Expr, axis: int, start: float | None = None
    ) -> Expr:
        """A derivative or a memory operator on any expression, as a formula would apply it."""
        if (level := operator.highest_level(self.axes)) > 0:
            is_whole = isinstance(operator, Derivative)
            operand = self.ruled.for_derivative(operand, self.axes, self.coordinates[axis], level, is_whole)
            require_varying(self, operand, axis)
            if isinstance(operator, Derivative):
                self.impulses_at_ends |= {(axis, each) for each in steps_at_an_end(operand, self.axes, axis)}
        return by_component(lambda part: memory_of(self, operator, part, axis, start), operand)

    def integral(self, operand: Expr, *axes: int) -> Expr:
        """Over some whole axes."""
        if operand is ZERO:
            return ZERO
        if not (self.observing and len(axes) == 1 and impulse_axes(operand) <= set(axes)):
            operand = expand_exactly(operand, "an integral")
        for axis in axes:
            operand = distribute(self, Integral(), operand, axis)
        return operand

    def call(self, word: str, arguments: list[Expr]) -> Expr:
        """A name before brackets."""
        if word in self.declared:
            is_inner = len(arguments) == 1 and arguments[0].is_number and arguments[0].value not in self.axes[0][1:]
            _require_one_meaning(word, "unknown", is_inner)
            return self.at(self.names[word], arguments)
        if word in self.callees:
            is_worked_out = any(each.kind != "symbol" and not each.has_terms for each in arguments)
            _require_one_meaning(word, "parameter", is_worked_out)
            self.used.add(word)
            return self.callees.call(word, arguments)
        if word in _ON_VECTORS and len(arguments) == 1:
            if self.whole and not arguments[0].size and arguments[0] is not ZERO:
                raise WrongForm(
                    f"{word} needs a vector. In so long a one, a factor of 0 leaves a number: use 1e-300 in its place."
                )
            return total(arguments[0]) if word == "sum" else total(arguments[0] ** 2) ** 0.5
        if any(each.is_matrix for each in arguments):
            raise StudyError(f"{word} cannot take a matrix.")
        return by_component(lambda *parts: self._call(word, list(parts)), *arguments)

    def over(self, word: str, body: Callable[[Expr], Expr], dummy: str, ends: Sequence[Expr]) -> Expr:
        """A call whose first argument mentions a dummy name. `body` reads that argument with a value for the name."""
        definition = self.lookup(word)
        if dummy in self.coordinates or dummy in self.declared:
            raise StudyError(
                f"{word} needs a new name to run over, and {dummy} is taken. For the area under y from the start to "
                "12, write fractional_integral(y, 1)(12)."
            )
        if dummy in self._in_parameters:
            raise StudyError(
                f"{word} runs over {dummy}, but another parameter's formula holds {dummy} as a constant. Write that "
                f"formula out inside {word}, or run over a new name."
            )
        if any(map(self.holds_dummy, ends)):
            raise StudyError(f"the limits of {word} may not depend on another dummy. Change its variable.")
        if not (ends[0].is_number and ends[1].is_number and ends[0].value < ends[1].value):
            raise StudyError(
                f"the limits of {word} must be finite constants, the lower first. For the past, use convolution."
            )
        return definition().over(self, body, Axis(dummy, ends[0].value, ends[1].value))  # type: ignore[no-any-return]

    def holds_dummy(self, expression: Expr) -> bool:
        """Whether an expression mentions the name of an integral that is being read."""
        return any(each.name in expression.parameters for each in self.dummies)

    def takes_dummy(self, word: str) -> bool:
        """Whether a name may be called with a dummy."""
        entry = registry().word(word)
        return entry is not None and entry.kind == "operator" and issubclass(entry.component, DummyOperator)

    def _call(self, word: str, arguments: list[Expr]) -> Expr:
        operand, *rest = arguments
        if word == "diff":
            times = rest.pop().value if rest and rest[-1].is_number else 1
            if times not in range(MAX_ORDER + 1):
                raise StudyError(f"diff takes a whole order up to {MAX_ORDER}. Use caputo for other orders.")
            return self.apply(Derivative(int(times)), operand, self.axis_named(word, rest))
        if word in WORDS:
            return call_in_space(self, word, arguments)
        found = self.lookup(word)
        if isinstance(found, type) and issubclass(found, NamedOperator):
            return found().call(self, arguments)
        if found is None and self._is_written_out(word, arguments):
            return self.name(word)
        return super().call(word, arguments)

    def _is_written_out(self, word: str, arguments: list[Expr]) -> bool:
        """Whether a call is a parameter that depends on the coordinates, written as on paper: alpha(t)."""
        varies = word in self.names and word not in self.coordinates and bool(self.names[word].names)
        if not (varies and all(node.kind == "symbol" for node in arguments)):
            return False
        own, given = self.names[word].names, {node.content for node in arguments}
        if not (own <= given or given <= own):
            raise StudyError(
                f"{word} is a formula in {' and '.join(sorted(own))}, and cannot take {min(given - own)}. "
                "Define another parameter for that."
            )
        return True

    def axis_named(self, word: str, arguments: Sequence[Expr], in_space: bool = False) -> int:
        """The axis that an operator's last arguments name, or else its usual one."""
        if len(arguments) == 1 and arguments[0].kind == "symbol":
            return self.coordinates.index(arguments[0].content)
        if not arguments and len(self.axes) == 1:
            return 0
        if not arguments and "t" in self.coordinates and word != "diff":
            if not in_space:
                return self.coordinates.index("t")
            if len(self.space) == 1:
                return self.space[0]
        raise StudyError(f"{word} needs one coordinate to act along: {' or '.join(self.coordinates)}.")

    def at(self, operand: Expr, point: list[Expr]) -> Expr:
        """An expression at a point, as in y'(0) or u(x, 0)."""
        if not terms_of([operand]):
            return super().at(operand, point)
        form = f"({', '.join(self.coordinates)})"
        if len(point) != len(self.axes):
            raise StudyError(f"a point has the form {form}. To multiply, write *.")
        if any(map(self.holds_dummy, point)):
            raise StudyError("a dummy name may not stand in a point or a lag. For a spread of lags, use convolution.")
        for index, (axis, position) in enumerate(zip(self.axes, point, strict=True)):
            if not (position.is_number or position is symbol(axis.name)):
                operand = by_component(partial(delayed, self, index), position, operand)
        for index, position in enumerate(point):
            operand = self.fix(operand, index, position.value) if position.is_number else operand
        return operand

    def fix(self, operand: Expr, axis: int, position: float) -> Expr:
        """An expression with one coordinate held at `position`."""
        return by_component(lambda part: held_at(self, part, axis, position), operand)
