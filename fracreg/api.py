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
from fracreg.model.checks import check_decay, require_real
from fracreg.model.conditions import Condition
from fracreg.model.piecewise import PiecewiseSolution
from fracreg.model.problem import Problem
from fracreg.model.residuals import Residuals
from fracreg.model.rules import operator_matrices
from fracreg.model.solution import ExactSolution, Solution
from fracreg.numerics import legendre
from fracreg.numerics.laplacian import centred_difference_weights, laplacian_matrix
from fracreg.numerics.mesh import Mesh, graded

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
