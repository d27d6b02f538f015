"""An example plugin, with one component of each kind."""

from fracreg.api import Basis, Equation, Function, MemoryOperator, Solver, Trainer, hookimpl
from fracreg_hermite.basis import Hermite
from fracreg_hermite.equation import Logistic
from fracreg_hermite.function import SOFTPLUS
from fracreg_hermite.operator import Maxwell
from fracreg_hermite.solver import Rectangles
from fracreg_hermite.trainer import PlainNewton


@hookimpl
def fracreg_bases() -> list[type[Basis]]:
    """For `[basis]`."""
    return [Hermite]


@hookimpl
def fracreg_equations() -> list[type[Equation]]:
    """For `[equation]`."""
    return [Logistic]


@hookimpl
def fracreg_trainers() -> list[type[Trainer]]:
    """For `[trainer]`."""
    return [PlainNewton]


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """For `[solver]` and `[reference]`."""
    return [Rectangles]


@hookimpl
def fracreg_functions() -> list[Function]:
    """For formulas."""
    return [SOFTPLUS]


@hookimpl
def fracreg_operators() -> list[type[MemoryOperator]]:
    """For formulas."""
    return [Maxwell]
