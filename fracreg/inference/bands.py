"""Confidence bands of a fitted solution.

Method: the covariance of the parameters is carried to each point by the solution's sensitivities there.
Cost: one solve and its sensitivities, when a band is first asked for.
Source: Seber and Wild, Nonlinear Regression, Wiley, 1989, section 5.1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fracreg.arrays import Array
from fracreg.components.building import default_solver
from fracreg.components.contracts import Context
from fracreg.errors import StudyError
from fracreg.inference.experiments import Experiment, Predictor
from fracreg.inference.parameters import Parameter
from fracreg.model.solution import Solution

_TOLERANCE, _STEP = 1e-7, 1e-5
"""Of the solve and of the differences, which then have about five digits."""


@dataclass
class Margins:
    """Gives the half-widths of the bands of one experiment's solution."""

    solution: Solution
    experiment: Experiment
    fit: Mapping[str, Parameter]
    errors: Array
    correlation: Array
    freedom: float
    """Of the estimate of the noise, and infinite if that is known."""

    @cached_property
    def _predictor(self) -> Predictor:
        if (solver := default_solver(self.solution.problem)) is None:
            raise StudyError("a band needs the default solver, which cannot solve this problem.")
        return Predictor(self.experiment, solver, self.fit, self.solution.observed, Context(_TOLERANCE))

    def __call__(self, text: str, coordinates: Sequence[ArrayLike], level: float) -> Array:
        """Infinite wherever the formula depends on a parameter that the data does not determine."""
        from scipy.special import stdtrit

        values = np.array([self.solution.parameters[name] for name in self.fit])
        with np.errstate(all="ignore"):
            slopes = self._predictor.slopes(values, _STEP, lambda solution: np.asarray(solution[text](*coordinates)))
        known = np.isfinite(self.errors)
        scaled = slopes[..., known] * self.errors[known]
        correlation = np.nan_to_num(self.correlation[np.ix_(known, known)])
        variance = ((scaled @ correlation) * scaled).sum(axis=-1).clip(0)
        margins = stdtrit(self.freedom, (1 + level) / 2) * np.sqrt(variance)
        return np.where(slopes[..., ~known].any(axis=-1), np.inf, margins)
