"""Expression trees. Equal trees are one object, so common parts are evaluated once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from fracreg.errors import StudyError
from fracreg.language.functions import COMPARISONS, FUNCTIONS

MAX_NODES = 200_000
_INTERNED: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


class Expr:
    """A node: a `number`, `symbol`, `term` or `known` leaf with a `value`, or a function of `args`.

    Build them with `number`, `symbol`, `apply` and Python's arithmetic operators.
    """

    __slots__ = ("__weakref__", "args", "has_terms", "names", "op", "value")
    op: str
    args: tuple[Expr, ...]
    value: Any
    names: frozenset[str]
    """The symbols that it mentions, apart from those inside terms."""
    has_terms: bool

    def __new__(cls, op: str, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
        """Find the existing equal node, or make it."""
        key = (op, args, value)
        node = _INTERNED.get(key)
        if node is None:
            node = object.__new__(cls)
            node.op, node.args, node.value = key
            node.has_terms = op == "term"
            node.names = frozenset([value] if op == "symbol" else value.names if op == "known" else ())
            for arg in args:
                node.has_terms |= arg.has_terms
                node.names |= arg.names
            _INTERNED[key] = node
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.op, self.args, self.value)

    @property
    def is_number(self) -> bool:
        """Whether it is a constant, held in `value`."""
        return self.op == "number"

    @property
    def switch(self) -> Expr | None:
        """The expression at whose zeros this node jumps or has a corner, if it can."""
        if self.op in (*COMPARISONS, "min", "max"):
            return self.args[0] - self.args[1]
        return self.args[0] if self.op in ("abs", "sign") else None

    def __add__(self, other: Expr | float) -> Expr:
        return apply("+", self, other)

    def __radd__(self, other: float) -> Expr:
        return apply("+", other, self)

    def __sub__(self, other: Expr | float) -> Expr:
        return apply("-", self, other)

    def __rsub__(self, other: float) -> Expr:
        return apply("-", other, self)

    def __mul__(self, other: Expr | float) -> Expr:
        return apply("*", self, other)

    def __rmul__(self, other: float) -> Expr:
        return apply("*", other, self)

    def __truediv__(self, other: Expr | float) -> Expr:
        return apply("/", self, other)

    def __pow__(self, other: Expr | float) -> Expr:
        exponent = other if isinstance(other, Expr) else number(other)
        whole = exponent.is_number and float(exponent.value).is_integer()
        return apply("^" if whole else "^clipped" if self.has_terms else "^real", self, exponent)

    def __neg__(self) -> Expr:
        return apply("*", -1, self)


def number(value: float) -> Expr:
    """A constant."""
    return Expr("number", value=float(value) + 0.0)


def symbol(name: str) -> Expr:
    """A coordinate."""
    return Expr("symbol", value=name)


ZERO, ONE = number(0), number(1)


class Operator(NamedTuple):
    """A linear operator along one axis.

    A `derivative` has any real order: Caputo's if fractional, a Riemann-Liouville integral if negative. With `at`
    it is taken at that point alone. An `integral` runs over the whole axis.
    """

    kind: Literal["derivative", "laplacian", "integral"] = "derivative"
    order: Expr = ZERO
    at: float | None = None

    @property
    def local_order(self) -> int | None:
        """Its order if it is an ordinary derivative, else None."""
        whole = self.kind == "derivative" and self.order.is_number and self.order.value.is_integer()
        return int(self.order.value) if whole and self.order.value >= 0 else None


IDENTITY = Operator()


class Term(NamedTuple):
    """An unknown under one operator for each axis."""

    unknown: str
    operators: tuple[Operator, ...]

    @property
    def expr(self) -> Expr:
        """The term as a leaf of a tree."""
        return Expr("term", value=self)

    def along(self, axis: int, operator: Operator) -> Term:
        """The same term with another operator on one axis."""
        return Term(self.unknown, (*self.operators[:axis], operator, *self.operators[axis + 1 :]))


class Known(NamedTuple):
    """A fractional derivative or integral of a formula, from `start`."""

    derivatives: tuple[Expr, ...]
    """The formula and its derivatives, up to the order's ceiling."""
    order: Expr
    coordinate: str
    start: float
    stop: float

    @property
    def names(self) -> frozenset[str]:
        """The coordinates that it depends on."""
        return self.derivatives[0].names | self.order.names | {self.coordinate}


def _simplify(op: str, left: Expr, right: Expr) -> Expr | None:
    if (right is ZERO and op in "+-") or (right is ONE and op in "*/^"):
        return left
    if (left is ZERO and op == "+") or (left is ONE and op == "*"):
        return right
    if (left is ZERO and op in "*/") or (right is ZERO and op == "*") or (left is right and op == "-"):
        return ZERO
    if right is ZERO and op == "^":
        return ONE
    if op == "*" and right.is_number:
        return apply("*", right, left)
    if op == "*" and left.is_number and right.op == "*" and right.args[0].is_number:
        return apply("*", left.value * right.args[0].value, right.args[1])
    return None


def apply(op: str, *arguments: Expr | float) -> Expr:
    """A function from the table, with constants folded."""
    args = tuple([argument if isinstance(argument, Expr) else number(argument) for argument in arguments])
    if op == "where" and (args[0].is_number or args[1] is args[2]):
        return args[1] if args[0].value else args[2]
    if all(arg.op == "number" for arg in args):
        if op in ("+", "-", "*") and math.isfinite(value := FUNCTIONS[op].numpy(args[0].value, args[1].value)):
            return number(value)
        with np.errstate(all="ignore"):
            value = float(FUNCTIONS[op].numpy(*[np.float64(arg.value) for arg in args]))
        if math.isfinite(value) or op in COMPARISONS:
            return number(value)
    elif len(op) == 1 and (simpler := _simplify(op, *args)) is not None:
        return simpler
    return Expr(op, args)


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
    return [node.value for node in walk(*expressions) if node.op == "term"]


def rewrite(root: Expr, leaf: Callable[[Expr], Expr], values: Mapping[Expr, Expr] | None = None) -> Expr:
    """Rebuild a tree with the nodes in `values` replaced, and each other leaf replaced by `leaf` of it."""
    new: dict[Expr, Expr] = {}
    for node in walk(root):
        if values and node in values:
            new[node] = values[node]
            continue
        args = [new[arg] for arg in node.args]
        new[node] = leaf(node) if not args else args[0] ** args[1] if node.op[0] == "^" else apply(node.op, *args)
    return new[root]


def substitute(root: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """Replace some nodes."""
    return rewrite(root, lambda leaf: leaf, values)
