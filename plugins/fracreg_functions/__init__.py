"""The built-in functions of the maths language."""

from fracreg.api import Abbreviation, Function, hookimpl
from fracreg_functions import elementary, mittag_leffler, special, steps


@hookimpl
def fracreg_functions() -> list[Function | Abbreviation]:
    """The functions."""
    return [*elementary.FUNCTIONS, *steps.FUNCTIONS, *special.FUNCTIONS, *mittag_leffler.FUNCTIONS]
