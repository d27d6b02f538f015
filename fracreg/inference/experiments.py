"""One test of a fit, and what its equation predicts as the parameters vary."""

import math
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
_CUTS, _TOO_LARGE = 6, 100
"""A step is cut, up to so many times, if it changes the model by so many times the share that was meant."""
_JUMP = 0.05
"""A tiny step that changes the model by this share of its size may have crossed a jump."""
_ROUNDING = 1e-14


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
        return self.with_tables({name: table for name, table in short.items() if table is not tables[name]})

    def with_tables(self, tables: Mapping[str, Table]) -> "Experiment":
        """With some of its tables replaced. With none, it is this one."""
        parameters = {**self.equation.parameters, **tables}
        return self._replace(equation=self.equation.model_copy(update={"parameters": parameters})) if tables else self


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
        self._effective = np.full(len(fit), math.inf)
        """For each parameter, the change that would last have changed the model by its own size."""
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
        """The derivatives of what is `read` from the solution, along a last axis.

        Each step is a share of its parameter's size, and is cut until it changes that by no more than about the share.
        """
        middle = read(self.at(values))
        size = _change(middle, np.zeros_like(middle))
        slopes, parameters = np.zeros((*middle.shape, len(values))), list(self.fit.values())
        pending = [index for index, name in enumerate(self.fit) if name in self.experiment.names]
        for _ in range(_CUTS):
            wanted = {
                index: share * parameters[index].size_at(values[index], self._effective[index]) for index in pending
            }
            steps = {index: difference_step(parameters[index], values[index], each) for index, each in wanted.items()}
            pending = []
            for index, (step, moved) in self._both_ways(values, steps, read, middle).items():
                change = _change(middle, moved)
                slopes[..., index] = (moved - middle) / step if change > _ROUNDING * size else 0
                self._effective[index] = abs(step) * size / change if change > _ROUNDING * size else math.inf
                if change > _TOO_LARGE * share * size > 0 and abs(step) <= 2 * wanted[index]:
                    pending.append(index)
            if not pending:
                break
        return slopes

    def _both_ways(
        self, values: Array, steps: Mapping[int, float], read: Callable[[Solution], Array], middle: Array
    ) -> dict[int, tuple[float, Array]]:
        """What each step gives. It is reversed if it has no solution, or if it crosses a jump."""
        try:
            moved = self._moved(values, steps, read)
        except (RunError, StudyError):  # One of the steps has no solution, so each is tried on its own.
            moved = {}
        found = {}
        for index, step in steps.items():
            own = moved.get(index)
            if own is not None and _change(middle, own) < _JUMP * _change(middle, np.zeros_like(middle)):
                found[index] = step, own
            else:
                found[index] = self._either_way(values, index, step, read, middle)
        return found

    def _either_way(
        self, values: Array, index: int, step: float, read: Callable[[Solution], Array], middle: Array
    ) -> tuple[float, Array]:
        tried, failure = [], None
        for each in (step, -step):
            try:
                tried.append((each, self._moved(values, {index: each}, read)[index]))
            except (RunError, StudyError) as error:
                failure = error
        if failure and not tried:
            raise failure
        return min(tried, key=lambda pair: _change(middle, pair[1]))


def _change(middle: Array, moved: Array) -> float:
    """The largest, where there were finite values before. It is infinite if one is finite no more."""
    return float(np.nan_to_num(np.abs(moved - middle)[np.isfinite(middle)], nan=np.inf, posinf=np.inf).max(initial=0))
