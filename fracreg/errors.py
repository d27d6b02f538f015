"""The two ways in which work ends early: the input is refused, or a run fails."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class StudyError(ValueError):
    """The input is refused. The message names the key, the value and the remedy."""


class RunError(RuntimeError):
    """A run ended without an answer to trust. `status` is the word that a result file records."""

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


def suggest(word: str, known: Iterable[str]) -> str:
    """Say what was probably meant, or else what is allowed."""
    names = {name.lower(): name for name in sorted(known)}
    if close := difflib.get_close_matches(word[:80].lower(), names, n=1, cutoff=0.7):
        return f"Did you mean {names[close[0]]}?"
    return f"Known here: {', '.join(list(names.values())[:50]) or 'none'}."


def quote(value: object) -> str:
    """Show a user's value in a message, shortened."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    text = text if len(text) <= 160 else f"{text[:157]}..."
    return f'"{text}"' if isinstance(value, str) else text


@contextmanager
def blame(key: str) -> Iterator[None]:
    """Put `key` in front of any refusal raised inside."""
    try:
        yield
    except StudyError as error:
        raise type(error)(f"{key}: {error}") from None


def printable(text: str) -> str:
    """Text without the control characters that a terminal would act on."""
    return "".join(" " if each != "\n" and unicodedata.category(each) in ("Cc", "Cs") else each for each in text)
