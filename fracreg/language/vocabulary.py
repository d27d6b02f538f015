"""The names of pointwise formulas: constants, functions and the user's own."""

import math
from collections.abc import Callable, Mapping
from functools import reduce

from fracreg.errors import StudyError, suggest
from fracreg.language.functions import FUNCTIONS
from fracreg.language.tree import ONE, Expr, apply, number

_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_ALIASES = {"ln": "log", "Γ": "gamma"} | {f"arc{name}": f"a{name}" for name in _INVERSES}
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan", "sech": "cosh", "csch": "sinh", "coth": "tanh"}
_DERIVED: dict[str, Callable[[Expr], Expr]] = {
    "sqrt": lambda a: a**0.5,
    "log10": lambda a: apply("log", a) / math.log(10),
}


class Pointwise:
    """A vocabulary with no unknowns. The user's names win over built-in ones where no call is meant."""

    def __init__(self, names: Mapping[str, Expr]) -> None:
        self.names = dict(names)

    def functions(self) -> list[str]:
        """Every name that may be called."""
        return [*(name for name in FUNCTIONS if name[0].isalpha()), *_DERIVED, *_RECIPROCALS]

    def name(self, word: str) -> Expr:
        """A name on its own."""
        if word in self.names:
            return self.names[word]
        if word in _CONSTANTS:
            return number(_CONSTANTS[word])
        hint = f"Call it, as in {word}(...)," if word in self.functions() else suggest(word, [*self.names, "pi", "e"])
        raise StudyError(f"{word} is not defined. {hint} Or give it a value in equation.parameters.")

    def call(self, word: str, arguments: list[Expr]) -> Expr:
        """A name before brackets."""
        name = _ALIASES.get(word, word)
        if name in ("min", "max") and len(arguments) > 1:
            return reduce(lambda left, right: apply(name, left, right), arguments)
        if name == "mittag_leffler" and len(arguments) == 2:
            arguments = [*arguments, ONE]
        if name not in FUNCTIONS and name not in _DERIVED and name not in _RECIPROCALS:
            hint = f"Write {word}*(...) to multiply." if word in self.names else suggest(word, self.functions())
            raise StudyError(f"{word} is not a function. {hint}")
        wanted = len(FUNCTIONS[name].slopes) if name in FUNCTIONS else 1
        if len(arguments) != wanted:
            raise StudyError(f"{word} takes {wanted} argument{'s' * (wanted > 1)}, not {len(arguments)}.")
        if name == "polygamma" and not (arguments[0].is_number and arguments[0].value in range(30)):
            raise StudyError("polygamma(n, x) needs a whole number n from 0 to 29.")
        if name in _RECIPROCALS:
            return ONE / apply(_RECIPROCALS[name], *arguments)
        return _DERIVED[name](*arguments) if name in _DERIVED else apply(name, *arguments)

    def prime(self, operand: Expr) -> Expr:
        """The derivative that a prime stands for."""
        raise StudyError("a prime needs a problem in one variable. Write diff(u, x).")

    def at(self, operand: Expr, point: list[Expr]) -> Expr:
        """An expression before brackets."""
        raise StudyError("brackets follow a value. Write * to multiply.")
