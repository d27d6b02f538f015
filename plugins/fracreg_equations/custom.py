"""Any equations, typed as on paper."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from fracreg.api import Axis, Equation, Expr, Formula, Problem, Scope, Statement, StudyError
from fracreg.components.options import Options, Texts
from fracreg.language.fitted import FreeValue
from fracreg.language.inputs import PythonFunction
from fracreg.language.ranges import read_axis
from fracreg.language.scope import MAX_WRITTEN_OUT
from fracreg.language.tree import components
from fracreg.language.vectors import WrongForm
from fracreg.model.problem import MOST_DIMENSIONS, Eigenvalues
from fracreg.model.reading import check_shape, read_condition, read_equation

_MOST_WRITTEN_OUT = 24
"""Components. Up to so many, an unknown for each is as quick, and every method can solve it.

Saved solutions are stored by those unknowns, so a change of this number, or of the next, needs a migration.
"""
_MOST_WITH_SWITCHES = 100
"""The same if components switch. Written out, a switch at a known time is a breakpoint and need not be searched for."""
_MOST_EIGENVALUES = 200


class Spectrum(Options):
    """Which eigenvalues to find."""

    name: str = Field(description="What the equations call the eigenvalue.")
    count: int = Field(1, ge=1, le=_MOST_EIGENVALUES, description="How many, from the lowest.")


class Custom(Equation):
    """Equations in the maths language, in time, in up to three coordinates of space, or in both."""

    name = "custom"
    is_default = True
    domain: dict[str, Any] = Field(
        min_length=1, max_length=MOST_DIMENSIONS + 1, description="Each coordinate's range: `{ t = [0, 5] }`."
    )
    unknowns: Texts = Field(
        min_length=1, max_length=MAX_WRITTEN_OUT, description="Their names, or for a vector, as `y[100]`."
    )
    equations: Texts = Field(description="One equation for each unknown.")
    conditions: Texts = Field([], description="Initial, boundary and integral conditions.")
    periodic: Texts = Field([], description="The coordinates that wrap around. They take no conditions.")
    shape: Literal["box", "ball"] = Field("box", description="`ball` is the disk or the ball inside the ranges.")
    eigenvalues: Spectrum | None = Field(
        None, description='Find the lowest eigenvalues, as in `{ name = "lam", count = 5 }`.'
    )
    history: dict[str, Formula | list[Formula]] | None = Field(
        None, description="For delays, a formula for each unknown before the start. It also gives initial values."
    )
    exact: dict[str, Formula] | list[Formula] | Formula | None = Field(
        None, description="The solution in closed form, as a table by unknown, to measure errors against."
    )

    def problem(self) -> Problem:
        """Read the formulas, with any vectors in the form that suits them best, or failing that in the other."""
        axes = [read_axis(f"equation.domain.{name}", name, ends, self.parameters) for name, ends in self.domain.items()]
        check_shape(axes, self.periodic, self.shape == "ball")
        in_space = len(axes) > 1 or self.periodic or self.eigenvalues
        if in_space or not any("[" in name for name in self.unknowns):
            parameters = self.parameters | self._eigenvalue()
            return self._read(Scope(axes, self.unknowns, parameters, periodic=self.periodic, ball=self.shape == "ball"))
        sizes = Scope(axes, self.unknowns, self.parameters, whole=True).declared.values()
        calls_python = any(isinstance(each, PythonFunction) for each in self.parameters.values())
        is_long = sum(sizes) > _MOST_WITH_SWITCHES or (sum(sizes) > _MOST_WRITTEN_OUT and not self._switches(axes))
        prefers_whole = calls_python or is_long
        refusals = {}
        for whole in (prefers_whole, not prefers_whole):
            try:
                return self._read(Scope(axes, self.unknowns, self.parameters, whole))
            except StudyError as error:
                refusals[whole] = error
        raise refusals[isinstance(refusals[False], WrongForm)]

    def statement(self) -> Statement:
        """The formulas as they were typed."""
        remarks = [f"It is periodic in {' and '.join(self.periodic)}."] if self.periodic else []
        if self.shape == "ball":
            remarks.append("The domain is the disk or ball inside these ranges.")
        if self.eigenvalues:
            remarks.append(f"The lowest {self.eigenvalues.count} values of {self.eigenvalues.name} are sought.")
        remarks += [f"Before the start, {name} = {formula}." for name, formula in (self.history or {}).items()]
        remarks += [f"The exact solution is {self.exact}."] if isinstance(self.exact, str) else []
        return Statement(self.equations, self.conditions, self.domain, " ".join(remarks))

    def _eigenvalue(self) -> dict[str, float]:
        """The eigenvalue as a parameter that stays a leaf of the formulas."""
        if self.eigenvalues is None:
            return {}
        if self.eigenvalues.name in self.parameters:
            raise StudyError(f"equation.parameters.{self.eigenvalues.name} is the eigenvalue. Remove it.")
        return {self.eigenvalues.name: FreeValue(1.0, self.eigenvalues.name)}

    def _switches(self, axes: Sequence[Axis]) -> bool:
        try:
            return bool(self._read(Scope(axes, self.unknowns, self.parameters, whole=True)).analysis.state_switches)
        except StudyError:  # It is refused again, with its cause, when it is read in earnest.
            return False

    def _read(self, scope: Scope) -> Problem:
        scope.history = dict(self.history or {})
        scope.eigenvalue = self.eigenvalues.name if self.eigenvalues else ""
        if strange := scope.history.keys() - scope.declared.keys():
            raise StudyError(f"equation.history.{min(strange)} is none of the unknowns ({', '.join(scope.declared)}).")
        conditions = [each for text in self.conditions for each in read_condition(scope, text)]
        residuals = [each for text in self.equations for each in read_equation(scope, text)]
        given, needed = sum(each.size or 1 for each in residuals), sum(size or 1 for size in scope.declared.values())
        if given != needed:
            counted = "components" if any(scope.declared.values()) else "names"
            raise StudyError(
                f"equation.equations has {given} for the {needed} {counted} in equation.unknowns. "
                "Give one equation for each unknown."
            )
        spectrum = self.eigenvalues
        wanted = Eigenvalues(scope.names[spectrum.name], spectrum.count) if spectrum else None
        return Problem(scope, residuals, conditions, self._exact(scope), eigenvalues=wanted)

    def _exact(self, scope: Scope) -> dict[str, Expr]:
        if self.exact is None:
            return {}
        given = self.exact if isinstance(self.exact, dict | list) else [self.exact]
        if len(given) != len(scope.declared) or (isinstance(given, dict) and given.keys() != scope.declared.keys()):
            raise StudyError(f"equation.exact needs one formula for each of {', '.join(scope.declared)}.")
        texts = given if isinstance(given, dict) else dict(zip(scope.declared, given, strict=True))
        exact: dict[str, Expr] = {}
        for name, text in texts.items():
            formula = scope.formula(f"equation.exact.{name}", text)
            if formula.size not in (0, scope.declared[name]):
                raise StudyError(f"equation.exact.{name} has {formula.size} components, which {name} has not.")
            exact |= {unknown.content.unknown: part for unknown, part in components(scope.names[name], formula)}
        return exact
