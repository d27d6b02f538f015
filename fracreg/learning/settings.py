"""The tables of a study that shape the objective."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field, model_validator

from fracreg.components.bases import Basis
from fracreg.components.options import Formula, Options
from fracreg.learning.stages import Stages

Count = Annotated[int, Field(ge=2, le=1_000_000)]


class Points(Options):
    """Where the residual is taken. A key named after a coordinate gives its range, as in `x = [-1, 1]`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Any]
    count: Count | dict[str, Count] | None = Field(
        None, description="Points on each axis, or a table by coordinate. By default, enough for the basis."
    )
    distribution: Literal["gauss", "uniform", "chebyshev", "log", "adaptive"] = Field(
        "gauss",
        description="`gauss` follows the basis's elements and weights each point by its share of the range. "
        "`adaptive` starts so, and moves the points to where the residual is large.",
    )
    start: float | None = Field(None, description="The first point of a problem in one variable.")

    @model_validator(mode="after")
    def _ranges(self) -> "Points":
        for name, ends in (self.model_extra or {}).items():
            numbers = isinstance(ends, list | tuple) and all(type(end) in (int, float) for end in ends)
            if not (numbers and len(ends) == 2 and -1e100 < ends[0] < ends[1] < 1e100):
                raise ValueError(
                    f"{name} must be count, distribution, start, or a coordinate with a range such as [0, 1]."
                )
        return self

    @property
    def adapt(self) -> bool:
        """Whether they move."""
        return self.distribution == "adaptive"

    @property
    def starts_as_gauss(self) -> bool:
        """Whether the first points are Gauss's."""
        return self.distribution in ("gauss", "adaptive")

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The range of each coordinate that has one."""
        return {name: (float(low), float(high)) for name, (low, high) in (self.model_extra or {}).items()}


class Loss(Options):
    """The loss: weighted mean squares of the residuals, plus `l2` times the sum of squared weights."""

    weight: Formula = Field(1.0, description="A formula that weights the points. It is scaled to mean 1.")
    l2: float = Field(0, ge=0, description="The penalty on the weights.")
    physics: float = Field(1, ge=0, description="The weight of the equations.")
    data: float = Field(1, ge=0, description="The weight of `[data]`. In a fit, it defaults to 100.")
    conditions: float | None = Field(
        None, ge=0, description="The weight of conditions that are not built in. By default, that of the equations."
    )


class Operators(Options):
    """How operators are discretised in training."""

    fractional_laplacian: Literal["quadrature", "centred-difference", "point-sum"] = Field(
        "quadrature",
        description="The last two act on uniform points. `point-sum` is the FDM-APINN paper's, and does not converge.",
    )


class Training(NamedTuple):
    """Everything that a trained run is told."""

    basis: Basis
    trainer: Stages
    points: Points
    loss: Loss
    operators: Operators
    targets: dict[str, Formula]
    """Formulas that the data loss holds unknowns to, at the training points."""
