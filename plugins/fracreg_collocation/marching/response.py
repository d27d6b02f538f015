"""What a kernel does to an oscillation. Its order tells that only for the fastest ones.

Method: the Laplace transform just right of the imaginary axis, by Gauss rules on each radian of the oscillation.
Cost: some 3,000 values of the kernel for each frequency, of which there are twelve in a decade.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fracreg.api import Array, Problem
from fracreg.language.named import KernelMemory
from fracreg.language.operators import Operator
from fracreg.numerics.mesh import Mesh
from fracreg.numerics.quadrature import endpoint_rule

Response = Callable[[Array], Array]
"""For some frequencies, the factors by which an operator differs from the power that its order stands for."""

_SPACING = 0.2
"""Between the logarithms of the frequencies that are worked out."""
_RADIANS, _NODES, _FADING = 750, 4, 15
"""Over so many radians, the oscillation is faded out by the factor exp(-15). That turns its phase by a degree."""


@lru_cache(maxsize=4096)
def _response(operator: KernelMemory, span: float, frequency: float) -> complex:
    rule, radians = endpoint_rule(), max(min(_RADIANS, math.floor(frequency * span)), 2)
    later = Mesh(np.arange(1.0, radians + 1), _NODES)
    phases, weights = np.append(rule.gaps, later.nodes), np.append(rule.weights, later.weights)
    masses = weights / frequency * operator.own_kernel.values(np.minimum(phases / frequency, span))
    transform = masses @ np.exp(-(1j + _FADING / radians) * phases)
    return complex(transform * (1j * frequency) ** (operator.level - operator.order.value))


def response_of(problem: Problem, operator: Operator) -> Response | None:
    """That of an operator in time, unless it is a power."""
    if not isinstance(operator, KernelMemory):
        return None
    assert problem.time is not None
    _, start, stop = problem.axes[problem.time]

    def response(frequencies: Array) -> Array:
        nearest, places = np.unique(np.exp(_SPACING * np.round(np.log(frequencies) / _SPACING)), return_inverse=True)
        return np.asarray(np.array([_response(operator, stop - start, each) for each in nearest.tolist()])[places])

    return response
