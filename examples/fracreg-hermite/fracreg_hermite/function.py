"""A function for formulas."""

import numpy as np

from fracreg.api import Function

SOFTPLUS = Function(
    "softplus",
    values=lambda a: np.logaddexp(0, a),
    slopes=["exp(a - softplus(a))"],
    turns=[],
    description="log(1 + exp(a)), a ramp with a rounded corner.",
)
