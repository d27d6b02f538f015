"""The parameters of one problem that formulas call: its tables and its Python functions."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fracreg.errors import StudyError
from fracreg.language.calculus import partial
from fracreg.language.calls import Calls, VectorCall
from fracreg.language.inputs import PythonFunction, Table, falls_short
from fracreg.language.program import evaluate
from fracreg.language.switches import linear_zero
from fracreg.language.tree import ZERO, Expr, apply, rewrite, symbol, terms_of, without_terms
from fracreg.language.vectors import WrongForm

if TYPE_CHECKING:
    from fracreg.language.scope import Scope

_PROBE = 1e-3
"""The share of the range after its start at which a function is tried, to learn the size of its result."""


class Callees:
    """By their names."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.tables: dict[str, Table] = {}
        self.functions: dict[str, Calls] = {}
        self._starts: dict[str, Expr] = {}

    def like(self, scope: Scope) -> Callees:
        """The same ones, for a scope with other ranges."""
        other = copy.copy(self)
        other.scope = scope
        return other

    def __contains__(self, word: str) -> bool:
        return word in self.tables or word in self.functions

    @property
    def are_lost(self) -> bool:
        """Whether the Python functions are gone, since the problem was read from a result file."""
        return any(calls.python.function is None for calls in self.functions.values())

    def add(self, name: str, given: Table | PythonFunction) -> None:
        """One more."""
        if isinstance(given, Table):
            self.tables[name] = given
        else:
            self.functions[name] = Calls(name, given)

    def note_start(self, condition: Expr) -> None:
        """If a condition gives an unknown's value, a function may be tried with that."""
        if not (self.functions and self.scope.whole):
            return
        term, *others = terms_of([condition])
        operator = term.operators[0]
        if not others and operator.at is not None and operator.local_order == 0:
            self._starts[term.unknown] = -without_terms(condition) / partial(condition, term.expr)

    def call(self, word: str, arguments: list[Expr] | None) -> Expr:
        """A name with its arguments, or with None on its own."""
        if word in self.tables:
            return self._table(word, arguments)
        if arguments is None:
            raise StudyError(f"{word} is a function. Call it, as in {word}({', '.join(self.scope.coordinates)}).")
        calls, sizes = self.functions[word], [each.size for each in arguments]
        if any(each.is_matrix for each in arguments):
            raise StudyError(f"{word} cannot take a matrix. Let the function hold it.")
        if any(sizes) and not self.scope.whole:
            raise WrongForm(f"{word} can take a vector only in an initial-value problem. Give it the components.")
        size = calls.size_at([self._probe(each) for each in arguments]) if self.scope.whole else 0
        if size or any(sizes):
            return Expr("coupling", VectorCall(calls, sizes, size), tuple(arguments))
        return apply(calls.pointwise(len(arguments)), *arguments)

    def _probe(self, argument: Expr) -> object:
        def at_start(node: Expr) -> Expr | None:
            if node.kind != "term":
                return None
            return self._starts.get(node.content.unknown, ZERO) if node.content.operators[0].local_order == 0 else ZERO

        name, start, stop = self.scope.axes[0]
        values = evaluate(rewrite(argument, at_start), {name: start + _PROBE * (stop - start)})
        return np.array(np.broadcast_to(values, argument.size)) if argument.size else values[()]

    def _table(self, word: str, arguments: list[Expr] | None) -> Expr:
        table, coordinates = self.tables[word], self.scope.coordinates
        if arguments is None:
            name = table.coordinate if table.coordinate in coordinates else None
            if name is None and len(coordinates) > 1:
                raise StudyError(f"say which coordinate {word} lies along, as in {word}({coordinates[0]}).")
            arguments = [symbol(name or coordinates[0])]
        argument = arguments[0]
        if len(arguments) == 1 and argument.is_number:
            _require_cover(word, table, argument.value, argument.value)
            return apply(table.function, argument)
        name = min(argument.names, default="")
        if len(arguments) > 1 or (line := linear_zero(argument, name)) is None:
            raise StudyError(
                f"the table {word} is a function of one coordinate, which may be shifted or scaled, as in "
                f"{word}({coordinates[-1]}/60). For a function of anything else, give a Python function."
            )
        zero, slope = line
        _, start, stop = self.scope.axes[coordinates.index(name)]
        _require_cover(word, table, *sorted([slope * (start - zero), slope * (stop - zero)]))
        if (zero, slope) != (0, 1):
            if slope < 0:
                raise StudyError(f"the table {word} cannot be read backward. Reverse its rows.")
            table = replace(table, points=zero + table.points / slope)
        return apply(table.function, symbol(name))


def _require_cover(word: str, table: Table, low: float, high: float) -> None:
    first, last = table.points[[0, -1]]
    if falls_short(table.points, low, high):
        raise StudyError(
            f"the table {word} covers [{first:.10g}, {last:.10g}], but is needed on [{low:.10g}, {high:.10g}]. "
            "Extend the table, or shorten equation.domain."
        )
