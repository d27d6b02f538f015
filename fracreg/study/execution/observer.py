"""Who is told how a study goes."""

import sys
from collections.abc import Mapping


class Observer:
    """It prints notes, and ignores progress."""

    def note(self, message: str) -> None:
        """Something that the user should know."""
        print(message, file=sys.stderr, flush=True)

    def advance(self, counts: Mapping[str, int], total: int) -> None:
        """How many runs have each status so far."""
