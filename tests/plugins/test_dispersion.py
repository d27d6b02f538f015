"""Odd derivatives above the first, against the soliton of Korteweg and de Vries."""

import numpy as np
import pytest

import fracreg
from support import custom

KDV = "diff(u, t) + 6*u*diff(u, x) + diff(u, x, 3) = 0"


def soliton(ends, tolerance, start="2/cosh(x)^2", **more):
    equation = custom({"x": ends, "t": [0, 0.25]}, KDV, f"u(x, 0) = {start}", "u", **more)
    return fracreg.solve({"equation": equation, "tolerance": tolerance})["u"]


@pytest.mark.parametrize("start", ["2/cosh(x)^2", "2*sech(x)^2", "8*exp(2*x)/(1 + exp(2*x))^2"])
@pytest.mark.parametrize(("ends", "tolerance"), [([-20, 20], 1e-8), ([-10, 10], 1e-8), ([-8, 12], 1e-6)])
def test_a_soliton_on_a_ring_whose_parts_are_not_periodic(start, ends, tolerance):
    found, x = soliton(ends, tolerance, start, periodic=["x"]), np.linspace(-5, 5, 21)
    assert found(x, 0.25) == pytest.approx(2 / np.cosh(x - 1) ** 2, abs=2 * tolerance)


def test_data_that_do_not_join_are_refused():
    with pytest.raises(fracreg.RunError, match="Lengthen the domain until they join"):
        soliton([-4, 6], 1e-6, periodic=["x"])


def test_an_infinite_line_is_told_what_to_do():
    with pytest.raises(fracreg.RunError, match="make it periodic"):
        soliton(["-inf", "inf"], 1e-4)
