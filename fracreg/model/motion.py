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
from fracreg.language.tree import Expr, walk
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
        return np.asarray(np.logaddexp.reduce(self.values([logarithm(each) for each in summands(self.initial)], x)))

    def probes(self, width: float = 1.0) -> Array:
        """Points in every direction, and at distances over several decades around a width."""
        random = np.random.default_rng(0)
        return width * np.geomspace(1e-2, 1e2, _PROBES) * random.standard_normal((self.dimension, _PROBES))

    def on_ray(self, radii: Array) -> Array:
        """Points along the first axis."""
        return np.outer(np.eye(self.dimension)[0], radii)

    def is_round(self, formula: Expr, t: Array | float = 0.0) -> bool:
        """Whether a formula depends only on the distance from the origin."""
        x = self.probes()
        return agree(self.values([formula], x, t), self.values([formula], self.on_ray(np.linalg.norm(x, axis=0)), t))

    def is_radial(self, duration: float) -> bool:
        """Whether the density stays a function of that distance.

        Probes would miss a small bump off the centre, so each function's argument is tested too.
        """
        x, t = self.probes(), np.random.default_rng(1).uniform(0, duration, _PROBES)
        radii, scalars = np.linalg.norm(x, axis=0), [self.diffusion, self.sigma, logarithm(self.initial)]
        along = self.values(self.drift[:1], self.on_ray(radii), t)
        calls = [node for node in walk(*self.drift, *scalars) if node.function and not node.function.tame]
        inner = [switch_of(node) or node.args[0] for node in calls if node.content not in (DIVIDE, *POWERS)]
        is_plain = all(self.is_round(each, t) for each in (*scalars, *inner))
        return is_plain and agree(self.values(self.drift, x, t) / x, along / radii)


@lru_cache(maxsize=32)
def _program(formulas: tuple[Expr, ...]) -> Program:
    return Program(formulas, repairs=False)


def agree(first: Array, second: Array) -> bool:
    """Whether two sets of values differ only by rounding."""
    return bool(np.allclose(first, second, _SAME, _SAME, equal_nan=True))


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
    if formula.function in POWERS and (formula.args[1].value < 0 or not formula.args[1].is_whole):
        return formula.args[1] * call("log", call("abs", formula.args[0]))
    return call("log", formula)


def _is_positive(factor: Expr) -> bool:
    """Whether a factor of a positive product may be taken to be so itself."""
    return not factor.value < 0
