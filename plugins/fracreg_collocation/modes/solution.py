"""The modes of an eigenproblem, as one solution."""

import copy
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fracreg.api import Array, Problem, Solution
from fracreg.language.tree import number, substitute
from fracreg_collocation.solution import CollocationSolution


def _for_mode(problem: Problem, value: float) -> Problem:
    """A problem whose formulas read one eigenvalue."""
    assert problem.eigenvalues is not None
    own, known = copy.copy(problem), {problem.eigenvalues.leaf: number(value)}
    own.scope = copy.copy(problem.scope)
    own.scope.names = {name: substitute(each, known) for name, each in problem.scope.names.items()}
    return own


class Modes(Solution):
    """Any unknown or formula has a first axis of modes. The squares of each mode's unknowns integrate to 1."""

    def __init__(self, problem: Problem, eigenvalues: Array, modes: Sequence[CollocationSolution]) -> None:
        super().__init__(problem)
        self.eigenvalues, self.modes = eigenvalues, list(modes)
        for mode, value in zip(modes, eigenvalues.tolist(), strict=True):
            mode.problem = _for_mode(problem, value)

    def state(self) -> dict[str, Array]:
        """The eigenvalues, and each mode's own."""
        assert self.eigenvalues is not None
        states = {f"{index}/{key}": each for index, mode in enumerate(self.modes) for key, each in mode.state().items()}
        return states | {"eigenvalues": self.eigenvalues}

    @classmethod
    def restore(
        cls, problem: Problem, state: Mapping[str, Array], restore: Callable[[Mapping[str, Array]], CollocationSolution]
    ) -> "Modes":
        """The inverse of `state`, given that of a mode's."""
        prefixes = [f"{index}/" for index in range(len(state["eigenvalues"]))]
        parts = [
            {key.removeprefix(each): values for key, values in state.items() if key.startswith(each)}
            for each in prefixes
        ]
        return cls(problem, state["eigenvalues"], list(map(restore, parts)))

    def values(self, unknown: str, points: Sequence[Array]) -> Array:
        """Of each mode."""
        return np.array([mode.values(unknown, points) for mode in self.modes])

    def at(self, text: str, coordinates: Sequence[ArrayLike]) -> Array:
        """Of each mode."""
        return np.array([mode.at(self.observed.get(text, text), coordinates) for mode in self.modes])

    def doubt_at(self, points: Sequence[Array]) -> str:
        """That of any mode."""
        return next(filter(None, (mode.doubt_at(points) for mode in self.modes)), "")
