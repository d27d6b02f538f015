"""How fine a grid the machine's memory allows, and what was refused for that reason."""

from fracreg.api import Problem
from fracreg.machine import free_memory
from fracreg_collocation.regions.plan import Plan, Refinement

_SHARE = 0.6
"""Of the memory that is free when a solve begins."""
_BYTES = {"steady": 1500, "evolving": 12_000}
"""Measured, for each entry of a state: GMRES's vectors, the values at the points, and in time the history."""
_MOST_ENTRIES = {"steady": 4_000_000, "evolving": 600_000}
"""Beyond these a pass takes many minutes."""
_STORED_BYTES = 48
"""For each free value of an element in time: it is copied into the solution, and the last pass's is still held."""
_FIRST_SHARE = 0.4
"""Of the cost, which the first pass may take, so that the second has room."""


class OutOfRoom(Exception):
    """A march would store more than the memory holds."""


class Budget:
    """For the passes of one problem."""

    def __init__(self, problem: Problem) -> None:
        kind, self.memory = "steady" if problem.time is None else "evolving", _SHARE * free_memory()
        vectors = 1 + (problem.eigenvalues.number / 4 if problem.eigenvalues else 0)
        by_memory = self.memory / _BYTES[kind] / vectors
        self._most = min(by_memory, _MOST_ENTRIES[kind]) / len(problem.unknowns)
        self._is_line = len(problem.domain.space.axes) == 1
        self._bytes = _BYTES[kind] * len(problem.unknowns)
        self.lacks_memory = by_memory < _MOST_ENTRIES[kind]
        """Whether it is memory, and not time, that sets the limit."""
        self.begin(0)

    def begin(self, number: int, adapt: bool = True) -> None:
        """A pass."""
        self.most, self.adapt = self._most * (1 if number else _FIRST_SHARE), adapt
        self.refused = 0.0
        """The largest error, over the allowed one, that no finer grid was granted for."""
        self._stored = self._largest = 0.0

    @property
    def caveat(self) -> str:
        """What to say if it was not enough."""
        if self.lacks_memory:
            return f"A finer grid would need more memory than the {self.memory / _SHARE / 1e9:.2g} GB that are free."
        if self._is_line:
            return "A finer grid would take too long. Perhaps the problem has a jump that moves, or many narrow peaks."
        return (
            "A finer grid would take too long, or too much memory. Perhaps the solution has a front or a corner that "
            "does not lie along an axis."
        )

    def granted(self, refinement: Refinement) -> Plan | None:
        """The finer plan, if it is within the budget."""
        if not self.adapt:
            return None
        if refinement.plan is None or refinement.plan.cost > self.most:
            self.refused = max(self.refused, refinement.excess, float(refinement.at_cut))
            return None
        self._largest = max(self._largest, refinement.plan.cost)
        return refinement.plan

    def store(self, values: int) -> None:
        """Note an element that the march keeps."""
        self._stored += _STORED_BYTES * values
        if self._stored + self._bytes * self._largest > self.memory:
            self.lacks_memory = True
            raise OutOfRoom
