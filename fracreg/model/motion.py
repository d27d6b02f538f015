"""The random motion whose density an equation describes, for methods that have no grid.

dX = (f + ∇G) dt + √(2G) dW + σ^(1/α) dL lies behind u_t = -∇·(f u) + ∇·(G ∇u) - σ (-Δ)^(α/2) u.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fracreg.arrays import Array
from fracreg.language.functions import ADD, DIVIDE, MULTIPLY, POWERS
from fracreg.language.program import Program
from fracreg.language.tree import Expr, number, substitute, walk
from fracreg.language.vocabulary import call, switch_of

_PROBES = 512
_SAME = 1e-10
"""The share by which rounding may part two values of one formula in a hundred coordinates."""


class Motion(NamedTuple):
    """In all of space. Points are arrays with a row for each component."""

    space: tuple[str, ...]
    time: str
    drift: tuple[Expr, ...]
    diffusion: Expr
    sigma: Expr
    alpha: float
    initial: Expr

    @property
    def dimension(self) -> int:
        """That of space."""
        return len(self.space)

    @property
    def has_jumps(self) -> bool:
        """Whether its density has tails that fall as a power."""
        return self.alpha < 2 and self.sigma.value != 0

    def values(self, formulas: Sequence[Expr], x: Array, t: Array | float = 0.0) -> Array:
        """A row for each formula."""
        program, table = _program(tuple(formulas)), np.empty((len(formulas), *x.shape[1:]))
        with np.errstate(all="ignore"):
            outputs = program(program.bind({**dict(zip(self.space, x, strict=True)), self.time: t}))
        for row, output in enumerate(outputs):
            table[row] = output
        return table

    def log_initial(self, x: Array) -> Array:
        """Also where the initial density is too small for a float."""
        logs = np.logaddexp.reduce(self.values([logarithm(each) for each in summands(self.initial)], x))
        if np.isnan(logs).any():  # Some part of it is negative.
            logs = np.where(np.isnan(logs), self.values([call("log", self.initial)], x)[0], logs)
        return np.asarray(logs)

    def probes(self, width: float = 1.0) -> Array:
        """Points in every direction, and at distances over several decades around a width."""
        random = np.random.default_rng(0)
        return width * np.geomspace(1e-2, 1e2, _PROBES) * random.standard_normal((self.dimension, _PROBES))

    def on_ray(self, radii: Array) -> Array:
        """Points along the first axis."""
        return np.outer(np.eye(self.dimension)[0], radii)

    def is_round(self, formula: Expr, t: Array | float = 0.0, floor: float = 0.0) -> bool:
        """Whether a formula depends only on the distance from the origin. `floor` is that of `agree`."""
        x = self.probes()
        on_ray = self.on_ray(np.linalg.norm(x, axis=0))
        return agree(self.values([formula], x, t), self.values([formula], on_ray, t), floor)

    def is_radial(self, duration: float) -> bool:
        """Whether the density stays a function of that distance.

        Probes would miss a small bump off the centre, so each function's argument is tested too. They would miss a
        brief pulse, so each formula in time alone is replaced by a number of no special value.
        """
        random, x = np.random.default_rng(1), self.probes()
        t, radii = random.uniform(0, duration, _PROBES), np.linalg.norm(x, axis=0)
        formulas = [self.diffusion, self.sigma, *self.drift]
        in_time = [node for node in walk(*formulas) if node.args and node.names == {self.time}]
        numbers = {node: number(random.uniform(0.5, 1)) for node in in_time}
        diffusion, sigma, *drift = (substitute(each, numbers) for each in formulas)
        calls = [
            node for node in walk(*drift, diffusion, sigma, self.initial) if node.function and not node.function.tame
        ]
        inner = [switch_of(node) or node.args[0] for node in calls if node.content not in (DIVIDE, *POWERS)]
        is_plain = all(self.is_round(each, t) for each in (diffusion, sigma, *inner))
        is_plain = is_plain and agree(self.log_initial(x), self.log_initial(self.on_ray(radii)), 1)
        return is_plain and agree(self.values(drift, x, t) / x, self.values(drift[:1], self.on_ray(radii), t) / radii)


@lru_cache(maxsize=32)
def _program(formulas: tuple[Expr, ...]) -> Program:
    return Program(formulas, repairs=False)


def agree(first: Array, second: Array, floor: float = 0.0) -> bool:
    """Whether two sets of values differ only by the rounding of their size, or of a floor, as logarithms do of 1."""
    return bool(np.allclose(first, second, _SAME, _SAME * floor + np.finfo(float).tiny, equal_nan=True))


def summands(formula: Expr) -> list[Expr]:
    """Formulas that add up to one, with any constant factor multiplied in."""
    if formula.content is ADD:
        return [part for each in formula.args for part in summands(each)]
    if formula.content is MULTIPLY and formula.args[0].is_number:
        return [formula.args[0] * each for each in summands(formula.args[1])]
    if formula.content is DIVIDE and formula.args[1].is_number:
        return [each / formula.args[1] for each in summands(formula.args[0])]
    return [formula]


def logarithm(formula: Expr) -> Expr:
    """That of a positive formula, taken inside its products and exponentials."""
    if formula.function and formula.function.name == "exp":
        return formula.args[0]
    if formula.content in (MULTIPLY, DIVIDE) and all(map(_is_positive, formula.args)):
        first, second = map(logarithm, formula.args)
        return first + second if formula.content is MULTIPLY else first - second
    if formula.function in POWERS and (base := formula.args[0]).function and base.function.name == "exp":
        return formula.args[1] * base.args[0]
    if formula.function in POWERS and (formula.args[1].value < 0 or not formula.args[1].is_whole):
        return formula.args[1] * call("log", call("abs", formula.args[0]))
    return call("log", formula)


def _is_positive(factor: Expr) -> bool:
    """Whether a factor of a positive product may be taken to be so itself."""
    return not factor.value < 0
