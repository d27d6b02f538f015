"""Any equations, typed as on paper."""

from typing import Any

from pydantic import Field

from fracreg.api import Condition, Equation, Formula, Problem, Scope, StudyError
from fracreg.components.options import Texts
from fracreg.language.scope import read_axis

MAX_UNKNOWNS = 1000


class Custom(Equation):
    """Equations in the maths language, in one variable or in space and time."""

    name = "custom"
    is_default = True
    domain: dict[str, Any] = Field(min_length=1, max_length=2, description="Each coordinate's range: `{ t = [0, 5] }`.")
    unknowns: Texts = Field(min_length=1, max_length=MAX_UNKNOWNS, description="The names of the unknown functions.")
    equations: Texts = Field(description="One equation for each unknown.")
    conditions: Texts = Field([], description="Initial, boundary and integral conditions.")
    exact: dict[str, Formula] | list[Formula] | Formula | None = Field(
        None, description="The solution in closed form, as a table by unknown, to measure errors against."
    )

    def problem(self) -> Problem:
        """Read the formulas."""
        axes = [read_axis(f"equation.domain.{name}", name, ends, self.parameters) for name, ends in self.domain.items()]
        scope = Scope(axes, self.unknowns, self.parameters)
        if len(self.equations) != len(self.unknowns):
            raise StudyError(
                f"equation.equations has {len(self.equations)} for the {len(self.unknowns)} names in "
                "equation.unknowns. Give one equation for each unknown."
            )
        residuals = [scope.equation("equation.equations", text) for text in self.equations]
        conditions = [Condition(text, scope.equation("equation.conditions", text)) for text in self.conditions]
        exact = {name: scope.formula(f"equation.exact.{name}", text) for name, text in self._exact().items()}
        return Problem(scope, residuals, conditions, exact)

    def _exact(self) -> dict[str, Formula]:
        if self.exact is None:
            return {}
        given = self.exact if isinstance(self.exact, dict | list) else [self.exact]
        if len(given) != len(self.unknowns) or (isinstance(given, dict) and set(given) != set(self.unknowns)):
            raise StudyError(f"equation.exact needs one formula for each of {', '.join(self.unknowns)}.")
        return given if isinstance(given, dict) else dict(zip(self.unknowns, given, strict=True))
