"""How a solution changes with each fitted parameter, from one more pass over its elements.

Method: the collocation equations are linearised about the accepted solution. Each parameter's change then solves a
linear system with the element's own Jacobian, and all are marched together as further columns of each block. A step in
an order adds the operator of that order to the block, where it acts on a copy of the solution and shares its history.
Cost: less than one solve, however many parameters there are.
Source: Bock, in Modelling of Chemical Reaction Systems, Springer, 1981, where it is internal numerical differentiation.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fracreg.api import Array
from fracreg.numerics.newton import finite
from fracreg_collocation.marching.nodal import joined
from fracreg_collocation.marching.ordinary import OrdinaryEquations, OrdinarySystem
from fracreg_collocation.marching.replay import Accepted
from fracreg_collocation.marching.system import Block, Element, Equations, System


def _own_equations(accepted: Accepted) -> OrdinaryEquations:
    """An element's equations, with their terms and slopes at its solution."""
    equations = accepted.equations
    assert isinstance(equations, OrdinaryEquations)
    equations.residual(joined(accepted.free, 1).T)
    return equations


class TangentSystem(System):
    """Each block holds a copy of its columns, and then their change for each of some `others`."""

    def __init__(self, base: OrdinarySystem, others: Sequence[OrdinarySystem], accepted: Sequence[Accepted]) -> None:
        self.problem, self.base, self.others, self.copies = base.problem, base, others, 1 + len(others)
        self.blocks = [self._widened(index) for index in range(len(base.blocks))]
        self.places = np.array([self._places(system) for system in (base, *others)])
        """For each system and term, the row that holds it among all the blocks' operators and columns."""
        self.scatter = np.eye(base.size)[:, base.entry_rows]
        equations = [_own_equations(each) for each in accepted]
        self.sources = self._sources(equations)
        self._pending = zip(equations, self.sources, strict=True)

    def _widened(self, index: int) -> Block:
        block = self.base.blocks[index]
        operators = [each for system in (self.base, *self.others) for each in system.blocks[index].operators]
        return block._replace(operators=tuple(dict.fromkeys(operators)), width=self.copies * block.width)

    def _places(self, system: OrdinarySystem) -> list[int]:
        pairs = zip(self.blocks, system.blocks, strict=True)
        firsts = np.cumsum([0, *(len(wide.operators) * own.width for wide, own in pairs)]).tolist()
        places = []
        for term, (index, _) in zip(system.program.terms, system.keys, strict=True):
            operator, block = self.blocks[index].operators.index(term.operators[0]), system.blocks[index]
            places.append(firsts[index] + operator * block.width + block.unknowns.index(term.unknown))
        return places

    def _sources(self, equations: Sequence[OrdinaryEquations]) -> Array:
        """What each step does to the residuals while the terms are held: by element, step, equation and node."""
        each_own = [self.base.clock.coordinates(each.element) for each in equations]
        coordinates = {name: np.concatenate([own[name] for own in each_own]) for name in each_own[0]}
        terms = np.hstack([each.terms for each in equations])

        def residuals(system: OrdinarySystem) -> Array:
            outputs = system.program(system.program.bind(coordinates), terms)[: system.size]
            return np.array([np.broadcast_to(each, terms.shape[1]) for each in outputs])

        changes = np.array([residuals(other) for other in self.others]) - residuals(self.base)
        return np.asarray(changes.reshape(*changes.shape[:2], len(equations), -1).transpose(2, 0, 1, 3))

    def starts(self, block: int) -> Array:
        """The initial values, and their changes."""
        own = self.base.starts(block)
        return np.hstack([own, *(other.starts(block) - own for other in self.others)])

    def on(self, element: Element) -> TangentEquations:
        """The elements must come in their order, each once."""
        return TangentEquations(self, element, *next(self._pending))


class TangentEquations(Equations):
    """They are linear."""

    def __init__(self, system: TangentSystem, element: Element, own: OrdinaryEquations, sources: Array) -> None:
        self.system, self.element, self.own, self.sources = system, element, own, sources

    def solve(self, guess: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
        """`guess` is the accepted solution."""
        system, count = self.system, self.own.count
        if (solve := self.own.factorise()) is None:
            return None
        rows = []
        for matrices, known, free in zip(self.element.matrices, self.element.known, guess, strict=True):
            by_copy = known.reshape(len(known), count, system.copies, -1).copy()
            by_copy[:, :, 0] += matrices @ free
            rows.append(by_copy.transpose(2, 0, 3, 1).reshape(system.copies, -1, count))
        values, places = joined(rows, 1), system.places
        # Each term changes by what the earlier changes leave behind, and by the step in its own operator.
        changes = values[1:, places[0]] + (values[0, places[1:]] - values[0, places[0]])
        residuals = self.sources + system.scatter @ (finite(self.own.slopes) * changes[:, system.base.entry_terms])
        moves = -np.array([solve(each) for each in residuals])
        return [
            np.hstack([free, moves[:, columns].reshape(-1, count).T])
            for free, columns in zip(guess, system.base.columns, strict=True)
        ]


def is_alike(base: OrdinarySystem, other: OrdinarySystem) -> bool:
    """Whether two systems have the same terms in the same places."""
    return base.keys == other.keys and np.array_equal(base.owners, other.owners)
