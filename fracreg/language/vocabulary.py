"""The names of pointwise formulas: constants, the plugins' functions, and the user's own."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

from fracreg.errors import StudyError, suggest
from fracreg.language.functions import ARGUMENTS, SIDE, UNKNOWN_SLOPE, WHERE, Abbreviation, Function
from fracreg.language.parser import parse
from fracreg.language.tree import Expr, apply, number, substitute, symbol
from fracreg.registry import WORDS, registry

_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_GRAMMAR = {function.name: function for function in (WHERE, SIDE, UNKNOWN_SLOPE)}


class Pointwise:
    """A vocabulary with no unknowns. The user's names win over built-in ones where no call is meant."""

    def __init__(self, names: Mapping[str, Expr]) -> None:
        self.names = dict(names)
        self.called: set[Any] = set()
        """The plugins' functions and operators that formulas have called."""

    def callable_names(self) -> list[str]:
        """Every name that may be called. One that starts with _ only serves in the slopes of others."""
        names = [WHERE.name, *(name for kind in WORDS for name in registry().names(kind))]
        return [name for name in names if not name.startswith("_")]

    def name(self, word: str) -> Expr:
        """A name on its own."""
        if word in self.names:
            return self.names[word]
        if word in _CONSTANTS:
            return number(_CONSTANTS[word])
        if word in self.callable_names():
            hint = f"Call it, as in {word}(...), or"
        else:
            hint = f"{suggest(word, [*self.names, 'pi', 'e'])} Or"
        raise StudyError(f"{word} is not defined. {hint} give it a value in equation.parameters.")

    def lookup(self, word: str) -> Any:
        """The function or the operator that a name before brackets stands for, or None."""
        entry = registry().word(word)
        if entry is None:
            return _GRAMMAR.get(word)
        self.called.add(entry.component)
        return entry.component

    def call(self, word: str, arguments: list[Expr]) -> Expr:
        """A name before brackets."""
        function = self.lookup(word)
        if isinstance(function, Abbreviation):
            _require_count(word, function.arguments, len(arguments))
            return fill_in(function.formula, arguments)
        if isinstance(function, Function):
            return _call(function, arguments)
        hint = f"Write {word}*(...) to multiply." if word in self.names else suggest(word, self.callable_names())
        if word in self.names and self.names[word].args and self.names[word].names:
            hint = f"A formula cannot be shifted or scaled, so write it out there. Or write {word}*(...) to multiply."
        raise StudyError(f"{word} is not a function. {hint}{registry().broken()}")

    def takes_dummy(self, word: str) -> bool:
        """Whether a name may be called with a dummy."""
        return False

    def over(self, word: str, body: Callable[[Expr], Expr], dummy: str, ends: Sequence[Expr]) -> Expr:
        """Such a call."""
        raise StudyError(f"here {word} takes no dummy name.")

    def prime(self, operand: Expr) -> Expr:
        """The derivative that a prime stands for."""
        raise StudyError("a prime needs a problem in one variable. Write diff(u, x).")

    def at(self, operand: Expr, point: list[Expr]) -> Expr:
        """An expression before brackets."""
        raise StudyError("brackets follow a value. Write * to multiply.")


def _require_count(word: str, wanted: int, given: int) -> None:
    if given != wanted:
        raise StudyError(f"{word} takes {wanted} {'argument' if wanted == 1 else 'arguments'}, not {given}.")


def _call(function: Function, arguments: list[Expr]) -> Expr:
    if function.associative and len(arguments) > 2:
        return reduce(lambda left, right: apply(function, left, right), arguments)
    missing = len(function.slopes) - len(arguments)
    if 0 < missing <= len(function.defaults):
        arguments = [*arguments, *map(number, function.defaults[-missing:])]
    _require_count(function.name, len(function.slopes), len(arguments))
    if function.check:
        function.check(*(argument.value if argument.is_number else None for argument in arguments))
    inner = arguments[0]
    if inner.function and inner.function.name in function.after:
        return fill_in(function.after[inner.function.name], inner.args)
    return apply(function, *arguments)


def call(word: str, *arguments: Expr | float) -> Expr:
    """A call of a registered function, as a formula would make it."""
    return Pointwise({}).call(word, [each if isinstance(each, Expr) else number(each) for each in arguments])


_PLACEHOLDERS = {name: symbol(f"argument {name}") for name in ARGUMENTS}


class _Template(Pointwise):
    """Reads a function's own formulas, whose arguments are checked only when they are filled in."""

    def call(self, word: str, arguments: list[Expr]) -> Expr:
        function = self.lookup(word)
        if isinstance(function, Function) and len(arguments) == len(function.slopes) and not function.after:
            return apply(function, *arguments)
        return super().call(word, arguments)


@lru_cache(maxsize=512)
def _template(formula: str, _newest: Any) -> Expr:
    return parse(formula, _Template(_PLACEHOLDERS))


def fill_in(formula: str, arguments: Sequence[Expr]) -> Expr:
    """One of a function's formulas in a, b, c and d, with these arguments in their place."""
    # A notebook may define a function again, and the templates that call it must then be read again.
    newest = registry().entries[-1].component
    return substitute(_template(formula, newest), dict(zip(_PLACEHOLDERS.values(), arguments, strict=False)))


def is_periodic(node: Expr) -> bool:
    """Whether a node calls a function that has a period."""
    return bool(node.function and node.content.period)


def switch_of(node: Expr) -> Expr | None:
    """The expression at whose zeros a node jumps or has a corner, if it can."""
    if node.kind == "call" and node.content.switch:
        return fill_in(node.content.switch, node.args)
    return None
