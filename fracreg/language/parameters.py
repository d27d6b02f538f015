"""The order in which parameters that are formulas can be read."""

import re
from collections.abc import Collection, Iterator, Mapping

from fracreg.errors import StudyError, quote
from fracreg.language.parser import NAME
from fracreg.registry import registry

_MENTION = re.compile(NAME + r"\b(?!\s*\()")
_CALL = re.compile(NAME + r"(?=\s*\()")


def _refuse_unknowns(name: str, text: str, unknowns: Collection[str]) -> None:
    calls = [word for word in _CALL.findall(text) if registry().word(word) is None]
    if found := [word for word in (*_MENTION.findall(text), *calls) if word in unknowns]:
        raise StudyError(
            f"equation.parameters.{name} = {quote(text)} may not mention the unknown {found[0]}. Write that formula in "
            "the equation itself."
        )


def in_order(formulas: Mapping[str, str | float], unknowns: Collection[str]) -> Iterator[str]:
    """Each name after those that it mentions. In a circle, the first comes anyway, to be refused when it is read."""
    needs: dict[str, set[str]] = {name: set() for name in formulas}
    for name, text in formulas.items():
        if isinstance(text, str):
            _refuse_unknowns(name, text, [each for each in unknowns if each not in formulas])
            needs[name] = set(_MENTION.findall(text))
    while needs:
        for name in [name for name, own in needs.items() if own.isdisjoint(needs)] or list(needs):
            del needs[name]
            yield name
