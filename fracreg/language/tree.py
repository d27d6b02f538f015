"""Expression trees. Equal trees are one object, so common parts are evaluated once."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from fracreg.errors import StudyError
from fracreg.language.fitted import FreeValue
from fracreg.language.functions import (
    ADD,
    CLIPPED_POWER,
    DIVIDE,
    MULTIPLY,
    POWERS,
    REAL_POWER,
    SIDE,
    SUBTRACT,
    WHERE,
    WHOLE_POWER,
    Function,
)

if TYPE_CHECKING:
    from fracreg.language.operators import Operator

MAX_NODES = 200_000
_BESIDE = 1 + 1e-6
Kind = Literal["number", "parameter", "symbol", "term", "known", "call", "flux", "vector", "array", "coupling"]
_INTERNED: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_NONE: frozenset[str] = frozenset()


class Expr:
    """A node of a formula. Build them with `number`, `symbol`, `apply` and Python's arithmetic operators.

    | `kind` | is | and its `content` is |
    |---|---|---|
    | number | a constant | the float |
    | parameter | a constant that a fit varies | its name and its value |
    | symbol | a coordinate | its name |
    | term | an unknown under linear operators | the `Term` |
    | known | a fractional operator on a formula | the `Known` |
    | call | a function of `args` | the `Function` |
    | flux | the derivative of its one argument, kept whole | the `Flux` |
    | vector | its `args`, as components | None |
    | array | a constant matrix, or a constant vector that is kept whole | the `Values` |
    | coupling | a function that mixes the components of whole vectors | the `Coupling` |
    """

    kind: Kind
    content: Any
    args: tuple[Expr, ...]
    names: frozenset[str]
    """The coordinates that it mentions, apart from those inside terms."""
    parameters: frozenset[str]
    """The fitted parameters that it mentions, apart from those inside terms."""
    has_terms: bool
    """Whether only a solver can give it values, since it holds terms or whole vectors."""
    size: int
    """The number of its components, or 0 if it is no vector."""
    is_matrix: bool
    is_opaque: bool
    """Whether it calls a Python function."""
    has_flux: bool
    is_number: bool
    """Whether it is a finite constant."""
    value: float
    """That constant, or else NaN."""

    def __new__(cls, kind: Kind, content: Any, args: tuple[Expr, ...] = ()) -> Expr:
        """Find the existing equal node, or make it."""
        key = (kind, content, args)
        node = _INTERNED.get(key)
        if node is None:
            node = object.__new__(cls)
            node.kind, node.content, node.args = key
            node._summarise()
            _INTERNED[key] = node
        return node

    def _summarise(self) -> None:
        kind, content = self.kind, self.content
        self.has_terms, self.has_flux = kind in ("term", "array", "coupling"), kind == "flux"
        self.is_opaque = kind in ("call", "coupling") and content.opaque
        self.is_matrix, self.size = kind == "array" and content.array.ndim == 2, self._find_size()
        self.names = self.parameters = _NONE
        self.value = math.nan
        if kind == "number":
            self.value = float(content)
        elif kind == "parameter":
            self.parameters, self.value = frozenset([content[0]]), content[1]
        elif kind == "symbol":
            self.names = frozenset([content])
        elif kind == "known":
            self.names, self.parameters = content.names, content.parameters
        for arg in self.args:
            self.has_terms |= arg.has_terms
            self.has_flux |= arg.has_flux
            self.is_matrix |= arg.is_matrix
            self.is_opaque |= arg.is_opaque
            self.names |= arg.names
            self.parameters |= arg.parameters
        if kind == "call" and self.parameters and all(arg.is_number for arg in self.args):
            self.value = _fold(content, self.args)
        self.is_number = kind == "number" or math.isfinite(self.value)

    def _find_size(self) -> int:
        if self.kind in ("term", "coupling"):
            return int(self.content.size)
        if self.kind == "array":
            return len(self.content.array) if self.content.array.ndim == 1 else 0
        return len(self.args) if self.kind == "vector" else _common_size(self.args)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.kind, self.content, self.args)

    @property
    def function(self) -> Function | None:
        """The function of a call, and None for any other node."""
        return self.content if self.kind == "call" else None

    @property
    def is_whole(self) -> bool:
        """Whether it is a whole number, and stays one during a fit."""
        return self.kind == "number" and self.value.is_integer()

    def with_args(self, args: Sequence[Expr]) -> Expr:
        """The same node, of other arguments."""
        if self.kind == "vector":
            return vector(args)
        if self.kind == "coupling":
            return ZERO if self.content.linear and args[0] is ZERO else Expr("coupling", self.content, tuple(args))
        if self.kind == "flux":
            return ZERO if args[0].is_number else Expr("flux", self.content, tuple(args))
        return args[0] ** args[1] if self.content in POWERS else apply(self.content, *args)

    def __add__(self, other: Expr | float) -> Expr:
        return apply(ADD, self, other)

    def __radd__(self, other: float) -> Expr:
        return apply(ADD, other, self)

    def __sub__(self, other: Expr | float) -> Expr:
        return apply(SUBTRACT, self, other)

    def __rsub__(self, other: float) -> Expr:
        return apply(SUBTRACT, other, self)

    def __mul__(self, other: Expr | float) -> Expr:
        return apply(MULTIPLY, self, other)

    def __rmul__(self, other: float) -> Expr:
        return apply(MULTIPLY, other, self)

    def __truediv__(self, other: Expr | float) -> Expr:
        return apply(DIVIDE, self, other)

    def __pow__(self, other: Expr | float) -> Expr:
        exponent = other if isinstance(other, Expr) else number(other)
        if "vector" in (self.kind, exponent.kind):
            return vector([base**each for base, each in components(self, exponent)])
        if exponent.is_whole:
            return apply(WHOLE_POWER, self, exponent)
        if self.content is WHOLE_POWER and self.args[1].value % 2 == 0 and exponent.is_number and not self.has_terms:
            base, inner = self.args  # The root of a square has a corner, which this form shows.
            return (base * apply(SIDE, base)) ** (inner * exponent)
        return apply(CLIPPED_POWER if self.has_terms else REAL_POWER, self, exponent)

    def __neg__(self) -> Expr:
        return apply(MULTIPLY, -1, self)


def number(value: float) -> Expr:
    """A constant."""
    if isinstance(value, FreeValue):
        return Expr("parameter", (value.name, float(value)))
    return Expr("number", float(value) + 0.0)  # Adding 0 makes -0 the same as 0.


def symbol(name: str) -> Expr:
    """A coordinate."""
    return Expr("symbol", name)


def vector(parts: Sequence[Expr]) -> Expr:
    """A vector that is written out."""
    return Expr("vector", None, tuple(parts))


def _common_size(args: Sequence[Expr]) -> int:
    size = 0
    for arg in args:
        if arg.size and size and arg.size != size:
            raise StudyError(f"a vector of {size} components meets one of {arg.size}.")
        size = size or arg.size
    return size


def components(*args: Expr) -> list[tuple[Expr, ...]]:
    """A row of arguments for each component of those that are written out. Any others stand in every row."""
    if not any(arg.kind == "vector" for arg in args):
        return [args]
    if any(arg.is_matrix for arg in args):
        raise StudyError("a matrix multiplies a vector by @, as in A @ y.")
    size = _common_size(args)
    return list(zip(*(arg.args if arg.kind == "vector" else [arg] * size for arg in args), strict=True))


ZERO, ONE = number(0), number(1)
UNDERFLOW = Expr("number", Fraction(1, 10**400))
"""A constant that is too small for floats. It acts as 0, but a product that holds it may have lost a value."""


class Term(NamedTuple):
    """An unknown under one operator for each axis."""

    unknown: str
    operators: tuple[Operator, ...]
    size: int = 0
    """The number of its components, if it is a vector that is kept whole."""

    @property
    def expr(self) -> Expr:
        """The term as a leaf of a tree."""
        return Expr("term", self)

    def along(self, axis: int, operator: Operator) -> Term:
        """The same term with another operator on one axis."""
        return Term(self.unknown, (*self.operators[:axis], operator, *self.operators[axis + 1 :]), self.size)


class Flux(NamedTuple):
    """Says along which axis a `flux` node differentiates, and whether its argument holds a formula that jumps."""

    axis: int
    coordinates: tuple[str, ...]
    jumps: bool


def _fold(function: Function, args: Sequence[Expr]) -> float:
    if function in (ADD, SUBTRACT, MULTIPLY):  # These cannot warn, and are most of the calls.
        return float(function.values(args[0].value, args[1].value))
    with np.errstate(all="ignore"):
        return float(function.values(*[np.float64(arg.value) for arg in args]))


def _underflows(function: Function, args: Sequence[Expr]) -> bool:
    """Whether a call of constants is 0 only in floats. A true zero of a smooth function has no others beside it."""
    if function.jumps or function.switch or function.knots is not None or function.opaque:
        return False
    if function in (ADD, SUBTRACT) or not all(arg.value for arg in args):
        return UNDERFLOW in args and (function is not MULTIPLY or ZERO not in args)
    return not _fold(function, [number(arg.value * _BESIDE) for arg in args])


def _multiply_exactly(first: Expr, second: Expr) -> bool:
    """A rounded product of constants would give the derivatives of (1 - cos(1.3 x))/x² a pole that they do not have."""
    if second.kind != "number":
        return False
    return (first.is_whole and second.is_whole) or 1 in (abs(first.value), abs(second.value))


def _simplify(function: Function, left: Expr, right: Expr) -> Expr | None:
    """What arithmetic with 0 or 1 comes to. A product's constants are gathered in front."""
    if UNDERFLOW in (left, right) and function in (ADD, SUBTRACT, MULTIPLY, DIVIDE):
        simpler = apply(function, *(ZERO if each is UNDERFLOW else each for each in (left, right)))
        return UNDERFLOW if simpler is ZERO else simpler
    if function is ADD:
        return left if right is ZERO else right if left is ZERO else None
    if function is SUBTRACT:
        return left if right is ZERO else ZERO if left is right else None
    if function is DIVIDE:
        return left if right is ONE or (left is ZERO and right is not ZERO) else None
    if function is WHOLE_POWER:
        return left if right is ONE else ONE if right is ZERO else None
    if function is not MULTIPLY:
        return None
    if right.kind == "number":
        left, right = right, left
    if left is ZERO or left is ONE:
        return right if left is ONE else ZERO
    if left.kind != "number":
        return None
    if right.content is MULTIPLY and _multiply_exactly(left, right.args[0]):
        return apply(MULTIPLY, left.value * right.args[0].value, right.args[1])
    return Expr("call", MULTIPLY, (left, right))


def apply(function: Function, *arguments: Expr | float) -> Expr:
    """A call of a function, with constants folded."""
    args = tuple([argument if isinstance(argument, Expr) else number(argument) for argument in arguments])
    if any(arg.kind == "vector" for arg in args):
        return vector([apply(function, *row) for row in components(*args)])
    if function is WHERE and (args[0].kind == "number" or args[1] is args[2]):
        return args[1] if args[0].value else args[2]
    if all(arg.kind == "number" for arg in args):
        if math.isfinite(value := _fold(function, args)):
            return UNDERFLOW if not value and _underflows(function, args) else number(value)
    elif len(args) == 2 and (simpler := _simplify(function, *args)) is not None:
        return simpler
    return Expr("call", function, args)


def walk(*roots: Expr) -> list[Expr]:
    """Every distinct node, each after its arguments."""
    seen: dict[Expr, None] = {}
    pending = list(reversed(roots))
    while pending:
        node = pending[-1]
        if waiting := [arg for arg in node.args if arg not in seen]:
            pending += reversed(waiting)
        else:
            seen[pending.pop()] = None
    if len(seen) > MAX_NODES:
        raise StudyError(f"the formulas and their derivatives have over {MAX_NODES:,} parts. Simplify them.")
    return list(seen)


def terms_of(expressions: Iterable[Expr]) -> list[Term]:
    """The distinct terms, in order of appearance."""
    return [node.content for node in walk(*expressions) if node.kind == "term"]


def operands(node: Expr, functions: Collection[Function]) -> list[Expr]:
    """What some operations combine into a node, as the factors of a product are."""
    found, waiting, seen = [], [node], set()
    while waiting:
        if (each := waiting.pop()).function not in functions:
            found.append(each)
        elif each not in seen:
            seen.add(each)
            waiting += each.args[::-1]
    return found


def rewrite(root: Expr, replace: Callable[[Expr], Expr | None]) -> Expr:
    """Rebuild a tree from the leaves up. Each node for which `replace` gives another is swapped for that."""
    new: dict[Expr, Expr] = {}
    for node in walk(root):
        replacement = replace(node)
        if replacement is None:
            args = tuple([new[arg] for arg in node.args])
            replacement = node if args == node.args else node.with_args(args)
        new[node] = replacement
    return new[root]


def substitute(root: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """Replace some nodes."""
    return rewrite(root, values.get)


def without_terms(root: Expr) -> Expr:
    """An expression with all its terms set to 0."""
    return rewrite(root, lambda node: ZERO if node.kind == "term" else None)
