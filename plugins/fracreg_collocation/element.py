"""What the march through time and the equations on one element tell each other."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from fracreg.api import Array, Term


class Element(NamedTuple):
    """A trial step."""

    start: float
    offsets: Array
    """The nodes' distances from `start`, which keep their digits when `times` cannot."""
    times: Array
    length: float
    operators: Sequence[tuple[Array, Any]]
    """For each term, the matrix and the offset that give it from its unknown's lead derivative."""
    leads: Sequence[int]

    def since(self, time: float) -> Array:
        """The nodes less some time. The last stays just short of the element's end, where a formula may jump."""
        return self.start - time + self.offsets * (1 - 1e-15)


class System(Protocol):
    """The equations on one element."""

    terms: list[Term]
    positions: Any

    def starts(self, unknown: str) -> Array:
        """An unknown's initial values."""

    def judged(self, unknown: str, values: Array) -> Array:
        """The part of an unknown's values that the step size answers for."""

    def prepare(self, element: Element) -> None:
        """Set up an element."""

    def solve(self, guess: Sequence[Array], weights: Mapping[str, float], first: bool) -> Sequence[Array] | None:
        """The values that satisfy the equations, or None."""

    def watched(self, free: Sequence[Array]) -> Array:
        """The radicands and then the switches, with a column for each node."""
