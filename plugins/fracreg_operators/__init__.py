"""The built-in memory operators of the maths language."""

from fracreg.api import hookimpl
from fracreg.language.named import NamedOperator
from fracreg_operators.fractional import Caputo, FractionalIntegral, RiemannLiouvilleDerivative


@hookimpl
def fracreg_operators() -> list[type[NamedOperator]]:
    """The operators."""
    return [Caputo, FractionalIntegral, RiemannLiouvilleDerivative]
