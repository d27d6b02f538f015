"""Orthogonal polynomial bases, whole or on graded elements."""

from fracreg.api import Basis, hookimpl
from fracreg_polynomials.families import Chebyshev, Laguerre, Legendre


@hookimpl
def fracreg_bases() -> list[type[Basis]]:
    """The bases."""
    return [Chebyshev, Laguerre, Legendre]
