"""Numbers that say that they belong to a fit."""

from __future__ import annotations

from typing import Any


class FittedValue(float):
    """The value of a parameter that a fit sets."""

    @staticmethod
    def of(value: float) -> FittedValue:
        """Any float as one."""
        return value if isinstance(value, FittedValue) else FittedValue(value)


class FreeValue(FittedValue):
    """One that the fit still varies. It becomes a leaf of its own, so that solvers can differentiate by it."""

    name: str

    def __new__(cls, value: float, name: str) -> FreeValue:
        """A float that knows its name."""
        free = super().__new__(cls, value)
        free.name = name
        return free

    def __reduce__(self) -> tuple[Any, ...]:
        return FreeValue, (float(self), self.name)
