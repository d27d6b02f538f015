"""Who is told how a study goes."""

import sys
from collections.abc import Mapping

from fracreg.components.contracts import Listener
from fracreg.errors import printable


class Observer(Listener):
    """It prints notes, and ignores progress."""

    def note(self, message: str) -> None:
        """Something that the user should know."""
        print(printable(message), file=sys.stderr, flush=True)

    def advance(self, counts: Mapping[str, int], total: int) -> None:
        """How many runs have each status so far."""

    def follow(self, run: str, place: str) -> None:
        """How far a long run has come. The place is empty once it has ended."""
