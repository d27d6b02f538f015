"""Everything that a plugin needs. The built-in plugins import nothing else from fracreg."""

from fracreg.arrays import Array
from fracreg.components.bases import Basis, Interval, LinearBasis, Network, NetworkBasis, Orders
from fracreg.components.contracts import Batch, Context, Equation, Objective, Solver, Trained, Trainer
from fracreg.components.hooks import hookimpl
from fracreg.components.options import Formula, Texts
from fracreg.errors import RunError, StudyError, blame, quote
from fracreg.language.calculus import differentiate
from fracreg.language.domain import Axis, survey
from fracreg.language.program import Program, evaluate
from fracreg.language.scope import Scope, read_axis
from fracreg.language.switches import narrow_peaks
from fracreg.language.tree import ZERO, Expr, Operator, Term, apply, number, substitute, symbol, terms_of
from fracreg.operators import legendre
from fracreg.operators.laplacian import centred_difference_weights, laplacian_matrix
from fracreg.operators.mesh import Mesh, graded
from fracreg.problem.checks import check_decay, require_real
from fracreg.problem.conditions import Condition
from fracreg.problem.piecewise import PiecewiseSolution
from fracreg.problem.problem import Problem
from fracreg.problem.residuals import Residuals
from fracreg.problem.rules import operator_matrices
from fracreg.problem.solution import ExactSolution, Solution

__all__ = [
    "ZERO",
    "Array",
    "Axis",
    "Basis",
    "Batch",
    "Condition",
    "Context",
    "Equation",
    "ExactSolution",
    "Expr",
    "Formula",
    "Interval",
    "LinearBasis",
    "Mesh",
    "Network",
    "NetworkBasis",
    "Objective",
    "Operator",
    "Orders",
    "PiecewiseSolution",
    "Problem",
    "Program",
    "Residuals",
    "RunError",
    "Scope",
    "Solution",
    "Solver",
    "StudyError",
    "Term",
    "Texts",
    "Trained",
    "Trainer",
    "apply",
    "blame",
    "centred_difference_weights",
    "check_decay",
    "differentiate",
    "evaluate",
    "graded",
    "hookimpl",
    "laplacian_matrix",
    "legendre",
    "narrow_peaks",
    "number",
    "operator_matrices",
    "quote",
    "read_axis",
    "require_real",
    "substitute",
    "survey",
    "symbol",
    "terms_of",
]
