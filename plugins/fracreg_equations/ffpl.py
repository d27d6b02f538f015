"""The fractional Fokker-Planck-Lévy equation: u_t = -(f u)_x + (G u_x)_x - σ (-Δ)^(α/2) u."""

import math
from typing import Any

from pydantic import Field

from fracreg.api import Axis, Condition, Derivative, Equation, Expr, Formula, Output, Problem, Scope, StudyError
from fracreg.errors import blame, quote
from fracreg.language.ranges import read_axis
from fracreg.model.checks import check_decay

_PAPER_RANGE = (-1.0, 1.0)
"""Where the FDM-APINN paper shows its solution and measures its errors."""


class FokkerPlanckLevy(Equation):
    """The density `u(x, t)` of a process with drift, diffusion and stable jumps; `u(x)` when steady."""

    name = "ffpl"
    alpha: Formula = Field(description="The order of the jumps, in (0, 2].")
    sigma: Formula = Field(0.1, description="The strength of the jumps.")
    diffusion: Formula = Field(1.0, description="G(x, t), at least 0.")
    drift: Formula = Field("-x*tanh(abs(x)/sqrt(2))", description="f(x, t).")
    initial: Formula = Field("exp(-x^2)", description="u at t = 0. It is not rescaled.")
    t_max: float = Field(1, gt=0, description="The end of time.")
    steady: bool = Field(False, description="Solve for the steady density of unit mass, on the whole line.")
    domain: Any = Field([-math.inf, math.inf], description="The range of x. Finite ends absorb.")
    exact: Formula | None = Field(None, description="The solution in closed form, to measure errors against.")

    @classmethod
    def fittable(cls) -> list[str]:
        """The keys that a fit may learn."""
        return ["alpha", "sigma", "diffusion", "drift"]

    def _line(self) -> Axis:
        return read_axis("equation.domain", "x", self.domain, self.parameters)

    def output(self) -> Output:
        """The mass too, and on the whole line the paper's range."""
        return Output({} if self._line().finite_ends else {"x": _PAPER_RANGE}, {"mass": "u"})

    def _outflow(self, scope: Scope) -> Expr:
        """Minus the right side."""
        u = scope.names["u"]
        alpha = scope.formula("equation.alpha", self.alpha)
        if not (alpha.is_number and 0 < alpha.value <= 2):
            raise StudyError(f"equation.alpha must be a number in (0, 2], not {quote(self.alpha)}.")
        sigma = scope.within("equation.sigma", self.sigma, 0)
        diffusion = scope.within("equation.diffusion", self.diffusion, 0)
        drift = scope.formula("equation.drift", self.drift)
        with blame("equation.drift or equation.diffusion"):
            divergence = scope.apply(Derivative(1), drift * u - diffusion * scope.diff(u, 0), 0)
        return divergence + sigma * scope.call("fractional_laplacian", [u, alpha])

    def problem(self) -> Problem:
        """State the equation."""
        line = self._line()
        scope = Scope([line] if self.steady else [line, Axis("t", 0, self.t_max)], ["u"], self.parameters)
        u, outflow = scope.names["u"], self._outflow(scope)
        exact = {} if self.exact is None else {"u": scope.formula("equation.exact", self.exact)}
        if self.steady:
            if line.finite_ends:
                raise StudyError(
                    f"equation.steady needs the whole line: the ends of equation.domain = {self.domain} absorb all "
                    "the mass. Remove one of the two keys."
                )
            return Problem(scope, [outflow], [Condition("unit mass", scope.call("integral", [u]) - 1)], exact)

        initial = scope.fix(scope.formula("equation.initial", self.initial), 1, 0.0)
        check_decay(f"equation.initial = {quote(self.initial)}", initial, [line])
        conditions = [Condition(f"u = 0 at x = {end:g}", scope.fix(u, 0, end)) for end in line.finite_ends]
        conditions.append(Condition("equation.initial", scope.fix(u, 1, 0.0) - initial))
        return Problem(scope, [scope.diff(u, 1) + outflow], conditions, exact)
