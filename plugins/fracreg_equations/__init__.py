"""The built-in equations, and the solver that reads their closed forms."""

from fracreg.api import Equation, Solver, hookimpl
from fracreg_equations.custom import Custom
from fracreg_equations.exact import Exact
from fracreg_equations.ffpl import FokkerPlanckLevy
from fracreg_equations.lane_emden import LaneEmden


@hookimpl
def fracreg_equations() -> list[type[Equation]]:
    """The equations."""
    return [Custom, FokkerPlanckLevy, LaneEmden]


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """The solver."""
    return [Exact]
