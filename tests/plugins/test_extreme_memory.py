"""Kernels and lags at the limits of floats. A truth with no source is a closed form."""

import math

import pytest

import fracreg
from support import custom


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


def test_a_varying_lag_far_from_zero():
    """The truth is by the method of steps in SciPy."""
    late = custom({"t": [1.7e9, 1.7e9 + 3]}, "y' = -y(t - 1 - 0.5*sin(t - 1.7e9))", [], history={"y": 1})
    assert solved(late, tolerance=1e-4)["y"](1.7e9 + 3) == pytest.approx(-0.66447, abs=1e-4)


def test_lags_that_floats_round_far_from_zero():
    late = custom({"t": [1.7e9, 1.7e9 + 3]}, "y' = -y(t - 0.3)", [], history={"y": 1})
    with pytest.raises(fracreg.RunError, match="count time from the start"):
        solved(late, tolerance=1e-9)


def test_a_growing_kernel_keeps_its_recent_past():
    found = solved(custom({"t": [0, 100]}, "y = 1 + convolution(sinh(t), y)", []), tolerance=1e-6)
    assert found["y"](100) == pytest.approx((1 + math.cosh(100 * math.sqrt(2))) / 2, rel=1e-6)


@pytest.mark.parametrize(
    ("kernel", "integral"), [("t^-0.95*log(t)", -1 / 0.05**2), ("t^-0.97 + t^-0.95", 1 / 0.03 + 1 / 0.05)]
)
def test_a_kernel_near_one_over_t_that_is_no_single_power(kernel, integral):
    found = solved(custom({"t": [0, 2]}, "y' = 0", "y(0) = 1"), observe={"sum": f"convolution({kernel}, y)"})
    assert found["sum"](1) == pytest.approx(integral, rel=1e-10)


def test_a_kernel_that_floats_cannot_follow_is_refused():
    with pytest.raises(fracreg.StudyError, match="no single power"):
        solved(custom({"t": [0, 2]}, "y' = convolution(t^-0.97*log(t), y)", "y(0) = 1"))


def test_a_peak_in_a_python_kernel():
    kernel = {"k": lambda t: math.exp(-t) + math.exp(-(((t - 71.3) / 0.1) ** 2))}
    found = solved(custom({"t": [0, 100]}, "y' = 0", "y(0) = 1", parameters=kernel))
    assert found["convolution(k(t), y)"](80) == pytest.approx(1 + 0.1 * math.sqrt(math.pi), rel=1e-8)


def test_a_kernel_whose_mass_cancels_a_local_term():
    exchange = custom({"t": [0, 1e4]}, "y' = -1000*y + convolution(1e6*exp(-1000*t), y)", "y(0) = 1")
    assert solved(exchange)["y"](1e4) == pytest.approx(0.5, abs=1e-8)
