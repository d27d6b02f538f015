"""One test of a fit, and what its equation predicts as the parameters vary."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.components.contracts import Context, Equation, Solver
from fracreg.errors import RunError, StudyError
from fracreg.inference.parameters import Parameter
from fracreg.inference.starts import difference_step
from fracreg.language.fitted import FreeValue
from fracreg.language.inputs import Table
from fracreg.model.measurements import Measurements
from fracreg.model.problem import Problem
from fracreg.model.solution import Solution

_SKETCH_ROWS, _SKETCH_ERROR = 64, 0.1
"""While a fit explores, a long table is cut to so many rows, if those follow it to this share of its range."""
_CLOSE_SKETCH = 0.03
"""Fewer rows serve if they come this close. Further ones would mostly follow noise."""
_LONG = 3 * _SKETCH_ROWS


def _sketch(table: Table) -> Table:
    """The rows that matter most, since each costs a step. Each one added is that which the others miss by most."""
    kept = [0, len(table.points) - 1]
    for _ in range(_SKETCH_ROWS):
        sketch = replace(table, points=table.points[kept], values=table.values[kept])
        errors = np.abs(sketch.function.values(table.points) - table.values)
        if errors.max() <= _CLOSE_SKETCH * np.ptp(table.values):
            break
        kept = sorted({*kept, int(errors.argmax())})
    return sketch if errors.max() <= _SKETCH_ERROR * np.ptp(table.values) else table


class Experiment(NamedTuple):
    """An equation and its measurements."""

    equation: Equation
    measurements: Measurements
    names: Mapping[str, str]
    """For each of the fit's parameters that it uses, the equation's own name for it."""

    def equation_at(self, values: Mapping[str, float]) -> Equation:
        """With some values of the fit's parameters."""
        return self.equation.with_parameters({own: values[name] for name, own in self.names.items()})

    def sketched(self) -> "Experiment":
        """One that is quicker to solve, and has its minima in about the same places. It may be this one."""
        tables = {name: each for name, each in self.equation.parameters.items() if isinstance(each, Table)}
        short = {name: _sketch(table) for name, table in tables.items() if len(table.points) > _LONG}
        if all(table is tables[name] for name, table in short.items()):
            return self
        return self._replace(equation=self.equation.model_copy(update={"parameters": self.equation.parameters | short}))


class Predictor:
    """Solves one experiment for values of all the fit's parameters, with no error estimate."""

    def __init__(
        self,
        experiment: Experiment,
        solver: Solver,
        fit: Mapping[str, Parameter],
        observed: Mapping[str, str],
        context: Context,
    ) -> None:
        self.experiment, self.solver, self.fit, self.observed = experiment, solver, fit, observed
        self.context = replace(context, verify=False, like=None)
        self._last: tuple[list[float], Solution] | None = None

    def _problem(self, values: Array) -> Problem:
        leaves = {name: FreeValue(value, name) for name, value in zip(self.fit, values.tolist(), strict=True)}
        return self.experiment.equation_at(leaves).problem()

    def at(self, values: Array) -> Solution:
        """The solution."""
        own = [value for name, value in zip(self.fit, values.tolist(), strict=True) if name in self.experiment.names]
        if self._last is None or own != self._last[0]:
            solution = self.solver.solve(self._problem(values), self.context)
            solution.observed = self.observed
            self.context = replace(self.context, like=self.context.like or solution)
            self._last = own, solution
        return self._last[1]

    def _moved(self, values: Array, steps: Mapping[int, float], read: Callable[[Solution], Array]) -> dict[int, Array]:
        problems = [self._problem(values + step * np.eye(len(values))[index]) for index, step in steps.items()]
        solutions = self.solver.nearby(self.at(values), problems, self.context)
        for solution in solutions:
            solution.observed = self.observed
        return dict(zip(steps, map(read, solutions), strict=True))

    def slopes(self, values: Array, share: float, read: Callable[[Solution], Array]) -> Array:
        """The derivatives of what is `read` from the solution, along a last axis. Each step is a share of its value."""
        middle = read(self.at(values))
        steps = {
            index: difference_step(parameter, values[index], share)
            for index, (name, parameter) in enumerate(self.fit.items())
            if name in self.experiment.names
        }
        try:
            moved = self._moved(values, steps, read)
        except (RunError, StudyError):  # One of the steps has no solution, so each is tried on its own.
            moved = {}
        slopes = np.zeros((*middle.shape, len(values)))
        for index, step in steps.items():
            if index not in moved or (np.isfinite(middle) & ~np.isfinite(moved[index])).any():
                step, moved[index] = self._either_way(values, index, step, read)
            slopes[..., index] = (moved[index] - middle) / step
        return slopes

    def _either_way(
        self, values: Array, index: int, step: float, read: Callable[[Solution], Array]
    ) -> tuple[float, Array]:
        try:
            moved = self._moved(values, {index: step}, read)[index]
        except (RunError, StudyError):
            moved = np.array(np.nan)
        return (step, moved) if np.isfinite(moved).all() else (-step, self._moved(values, {index: -step}, read)[index])
