"""The grammar. It builds trees through a vocabulary and never runs the text.

Method: recursive descent, with one method of `_Parser` for each level of precedence, the loosest first.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple, Protocol

from fracreg.errors import StudyError, quote
from fracreg.language.functions import COMPARISONS, DIVIDE, MULTIPLY, POWERS, WHERE
from fracreg.language.like_terms import CANCELLED, collected
from fracreg.language.precision import can_repair, precise_value
from fracreg.language.tree import UNDERFLOW, Expr, apply, components, number, symbol, walk
from fracreg.language.vectors import component, matmul

MAX_LENGTH = 20_000
MAX_DEPTH = 60
MAX_DUMMIES = 2
_DUMMY_COMMAS = 3
_LOW_POWER = 12
"""Up to this exponent, no power of a quantity in real units comes near the largest float."""

_PRINTED = str.maketrans(
    dict.fromkeys("−–‐‑", "-")
    | dict.fromkeys("·×⋅∗∙", "*")
    | dict.fromkeys("′’", "'")
    | dict.fromkeys("\u200b\ufeff", "")
    | {"″": "''", "‴": "'''", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(rf"(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)|(?P<name>{NAME})|\*\*|[<>=!]=|\S")


class Vocabulary(Protocol):
    """What the names in a formula mean."""

    def name(self, word: str) -> Expr:
        """A name on its own."""

    def call(self, word: str, arguments: list[Expr]) -> Expr:
        """A name before brackets."""

    def takes_dummy(self, word: str) -> bool:
        """Whether a name may be called as `word(body, dummy, low, high)`."""

    def over(self, word: str, body: Callable[[Expr], Expr], dummy: str, ends: Sequence[Expr]) -> Expr:
        """Such a call. `body` reads the first argument with a value for the dummy."""

    def prime(self, operand: Expr) -> Expr:
        """The derivative that a prime stands for."""

    def at(self, operand: Expr, point: list[Expr]) -> Expr:
        """An expression before brackets."""


class _Token(NamedTuple):
    kind: str | None
    text: str


@lru_cache(maxsize=1024)
def tokens_of(text: str) -> tuple[_Token, ...]:
    """The numbers, names and signs of a formula, and then its end."""
    if len(text) > MAX_LENGTH:
        raise StudyError(f"a formula may have {MAX_LENGTH:,} characters, and this has {len(text):,}.")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda raised: f"^{raised[0].translate(_RAISED)} ", text.translate(_PRINTED))
    return (*(_Token(found.lastgroup, found[0]) for found in _TOKEN.finditer(text)), _Token("end", ""))


def _is_comparison(node: Expr) -> bool:
    if node.kind == "vector":
        return any(map(_is_comparison, node.args))
    return node.function in COMPARISONS.values()


def _value(node: Expr) -> Expr:
    """As a number, a comparison is 1 where it holds and 0 elsewhere."""
    return apply(WHERE, node, 1, 0) if _is_comparison(node) else node


def _may_overflow(node: Expr) -> bool:
    """Whether it varies, and grows as an exponential or a high power does."""
    if node.function in POWERS:
        return not abs(node.args[1].value) <= _LOW_POWER
    return node.function is not None and node.function.name in ("exp", "sinh", "cosh", "gamma")


class _Parser:
    def __init__(self, tokens: Sequence[_Token], vocabulary: Vocabulary) -> None:
        self.tokens, self.vocabulary = tokens, vocabulary
        self.position = self.depth = 0
        self.dummies: dict[str, Expr] = {}
        self.constants: dict[str, tuple[float, ...]] | None = None
        """If set, each constant is read as a symbol, so that nothing folds, and its value is kept here."""

    def leaf(self, node: Expr) -> Expr:
        if self.constants is None or not node.is_number:
            return node
        self.constants[repr(node.value)] = (node.value,)
        return symbol(repr(node.value))

    def precisely(self, first: int, folded: Expr) -> Expr:
        """The constant that was read since a token, worked out again with more digits, if that can be done."""
        if self.constants is not None or folded.names or folded.has_terms or folded.parameters or folded.size:
            return folded
        again = _Parser([*self.tokens[first : self.position], self.tokens[-1]], self.vocabulary)
        again.constants, again.dummies = {}, self.dummies
        try:
            tree = again.sum()
        except StudyError:  # Something in it needs a plain number.
            return folded
        if not all(map(can_repair, walk(tree))) or tree.names - again.constants.keys():
            return folded
        value = precise_value(tree, again.constants, limits=False)
        if value == 0 and folded.function in (MULTIPLY, DIVIDE):
            return UNDERFLOW
        return number(value) if math.isfinite(value) else folded

    def take(self, *wanted: str) -> str | None:
        text = self.tokens[self.position].text
        if text not in wanted:
            return None
        self.position += 1
        return text

    def unexpected(self, wanted: str) -> StudyError:
        token = self.tokens[self.position]
        found = "the end" if token.kind == "end" else quote(token.text)
        after = f" after {quote(self.tokens[self.position - 1].text)}" if self.position > 0 else ""
        hints = {"name": " Write * to multiply.", "number": " Write * to multiply.", ",": " Write decimals as 1.5."}
        return StudyError(f"expected {wanted}{after}, but found {found}.{hints.get(token.kind or token.text, '')}")

    def finish(self) -> None:
        if self.tokens[self.position].kind != "end":
            raise self.unexpected("an operator")

    def nested(self, rule: Callable[[], Expr]) -> Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise StudyError(f"a formula may nest {MAX_DEPTH} deep. Simplify it.")
        node = rule()
        self.depth -= 1
        return node

    def comparison(self) -> Expr:
        left = self.sum()
        tests = []
        while sign := self.take("<", "<=", ">", ">=", "==", "!="):
            right = self.sum()
            smaller, larger = (right, left) if sign[0] == ">" else (left, right)
            tests.append(apply(COMPARISONS[sign.replace(">", "<")], _value(smaller), _value(larger)))
            left = right
        return reduce(_both, tests) if tests else left

    def sum(self) -> Expr:
        first, node = self.position, self.product()
        summands, signs = [_value(node)], ["+"]
        while sign := self.take("+", "-"):
            left, right = _value(node), _value(self.product())
            node = left + right if sign == "+" else left - right
            if abs(node.value) < CANCELLED * abs(left.value):
                node = self.precisely(first, node)
            summands.append(right)
            signs.append(sign)
        return collected(node, summands, signs) if len(summands) > 1 else node

    def product(self) -> Expr:
        first, node = self.position, self.matrix_product()
        factors = [node]
        while sign := self.take("*", "/"):
            left, right = _value(node), _value(self.matrix_product())
            factors.append(right)
            node = left * right if sign == "*" else left / right
        if node is UNDERFLOW and any(map(_may_overflow, walk(*factors))):
            raise StudyError(
                "a constant factor is too small for floats, and another may be as large. Join them in one exp."
            )
        return node if node.is_number else self.precisely(first, node)

    def matrix_product(self) -> Expr:
        node = self.signed()
        return matmul(_value(node), _value(self.nested(self.matrix_product))) if self.take("@") else node

    def signed(self) -> Expr:
        if sign := self.take("+", "-"):
            operand = _value(self.nested(self.signed))
            return -operand if sign == "-" else operand
        base = self.suffixed()
        return _value(base) ** _value(self.nested(self.signed)) if self.take("^", "**") else base

    def suffixed(self) -> Expr:
        node = self.atom()
        while suffix := self.take("'", "(", "["):
            if suffix == "'":
                node = self.vocabulary.prime(_value(node))
            elif suffix == "(":
                node = self.vocabulary.at(_value(node), self.arguments())
            else:
                node = component(_value(node), self.nested(self.sum))
                if not self.take("]"):
                    raise self.unexpected('"]"')
        return node

    def arguments(self, condition_first: bool = False) -> list[Expr]:
        found = [self.nested(self.comparison)]
        while self.take(","):
            found.append(self.nested(self.comparison))
        if not self.take(")"):
            raise self.unexpected('")"')
        if not condition_first:
            return [_value(node) for node in found]
        if not all(_is_comparison(each) or each.is_number for (each,) in components(found[0])):
            raise StudyError("where(condition, a, b) starts with a comparison, such as t < 1.")
        return [found[0], *(_value(node) for node in found[1:])]

    def commas(self) -> list[int]:
        """The places of those that part the arguments ahead."""
        found, depth = [], 0
        for place in range(self.position, len(self.tokens)):
            text = self.tokens[place].text
            depth += (text == "(") - (text == ")")
            if depth < 0:
                break
            if text == "," and not depth:
                found.append(place)
        return found

    def call_with_dummy(self, word: str, comma: int) -> Expr:
        """The body comes before the name that it mentions, so it is read last."""
        tokens, (kind, dummy) = [*self.tokens[self.position : comma], self.tokens[-1]], self.tokens[comma + 1]
        self.position = comma + 2
        if kind != "name" or not self.take(","):
            raise StudyError(f"{word} is called as {word}(f, a, 0, 1), with a name in second place.")
        if len(self.dummies) == MAX_DUMMIES:
            raise StudyError(f"integrals may nest {MAX_DUMMIES} deep.")

        def body(value: Expr) -> Expr:
            inner = _Parser(tokens, self.vocabulary)
            inner.depth, inner.dummies = self.depth, self.dummies | {dummy: value}
            node = _value(inner.nested(inner.comparison))
            inner.finish()
            return node

        return self.vocabulary.over(word, body, dummy, self.arguments())

    def atom(self) -> Expr:
        kind, text = self.tokens[self.position]
        if self.take("("):
            node = self.nested(self.comparison)
            if not self.take(")"):
                raise self.unexpected('")"')
            return node
        if kind not in ("number", "name"):
            raise self.unexpected("a number, a name or a bracket")
        self.position += 1
        if kind == "name":
            if not self.take("("):
                return self.leaf(self.dummies.get(text) or self.vocabulary.name(text))
            if self.vocabulary.takes_dummy(text) and len(commas := self.commas()) == _DUMMY_COMMAS:
                return self.call_with_dummy(text, commas[0])
            return self.vocabulary.call(text, self.arguments(condition_first=text == WHERE.name))
        if not math.isfinite(float(text)):
            raise StudyError(f"{quote(text)} is too large a number.")
        return self.leaf(number(float(text)))


def _both(first: Expr, second: Expr) -> Expr:
    """The comparison that holds where two others do, as for the chain 1 < t < 2."""
    flag = apply(WHERE, first, apply(WHERE, second, 1, 0), 0)
    return apply(COMPARISONS["!="], flag, 0)


def parse(text: str, vocabulary: Vocabulary, equation: bool = False, matrix: bool = False) -> Expr:
    """Read a formula, or an equation as its left side less its right. Only with `matrix` may it come to one."""
    parser = _Parser(tokens_of(text), vocabulary)
    node = _value(parser.sum() if equation else parser.comparison())
    if equation:
        if not parser.take("=", "=="):
            raise parser.unexpected('"="')
        sides = [node, _value(parser.sum())]
        node = collected(sides[0] - sides[1], sides, "+-")
    parser.finish()
    if node.is_matrix and not matrix:
        raise StudyError("a matrix multiplies a vector by @, as in A @ y.")
    return node
