"""The built-in memory operators of the maths language."""

from fracreg.api import hookimpl
from fracreg.language.named import NamedOperator
from fracreg_operators.atangana_baleanu import AtanganaBaleanu
from fracreg_operators.caputo_fabrizio import CaputoFabrizio
from fracreg_operators.convolution import OwnKernel
from fracreg_operators.distributed import DummyIntegral
from fracreg_operators.fractional import Caputo, FractionalIntegral, RiemannLiouvilleDerivative
from fracreg_operators.hadamard import CaputoHadamard
from fracreg_operators.right_sided import CaputoRight, FractionalIntegralRight, RiemannLiouvilleRight
from fracreg_operators.tempered import TemperedCaputo


@hookimpl
def fracreg_operators() -> list[type[NamedOperator]]:
    """The operators."""
    return [
        *(Caputo, FractionalIntegral, RiemannLiouvilleDerivative),
        *(CaputoRight, FractionalIntegralRight, RiemannLiouvilleRight),
        *(TemperedCaputo, CaputoHadamard, CaputoFabrizio, AtanganaBaleanu, OwnKernel, DummyIntegral),
    ]
