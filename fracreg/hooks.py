"""The hooks. A plugin implements any of them, each returning a list."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from fracreg.components.bases import Basis
    from fracreg.components.contracts import Equation, Solver
    from fracreg.components.trainers import Trainer
    from fracreg.language.functions import Abbreviation, Function
    from fracreg.language.named import NamedOperator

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


@_hookspec
def fracreg_functions() -> Iterable[Function | Abbreviation] | None:
    """Pointwise functions for formulas."""


@_hookspec
def fracreg_operators() -> Iterable[type[NamedOperator]] | None:
    """Classes of memory operators for formulas."""
