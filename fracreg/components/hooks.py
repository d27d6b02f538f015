"""The hooks. A plugin implements any of them, each returning a list of classes."""

from collections.abc import Iterable

import pluggy

from fracreg.components.bases import Basis
from fracreg.components.contracts import Equation, Solver, Trainer

hookimpl = pluggy.HookimplMarker("fracreg")
_hookspec = pluggy.HookspecMarker("fracreg")


@_hookspec
def fracreg_equations() -> Iterable[type[Equation]] | None:
    """Classes for `[equation]`."""


@_hookspec
def fracreg_bases() -> Iterable[type[Basis]] | None:
    """Classes for `[basis]`."""


@_hookspec
def fracreg_trainers() -> Iterable[type[Trainer]] | None:
    """Classes for `[trainer]`."""


@_hookspec
def fracreg_solvers() -> Iterable[type[Solver]] | None:
    """Classes for `[solver]` and `[reference]`."""
