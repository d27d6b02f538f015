"""Features that lie far out, on a grid, or among the components of a vector. Truths are closed forms."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import gamma, i0e

import fracreg
from fracreg_collocation.passes import Focus
from fracreg_collocation.refinement import _around_flips, _passes
from support import custom

RING = {"x": [0, 2 * math.pi]}


def solved(equation, **tables):
    return fracreg.solve({"equation": equation, **tables})


def test_a_narrow_coefficient_far_out_on_an_infinite_axis():
    cable = custom({"x": [0, math.inf]}, "y'' = (1e-8 + 0.05*exp(-((x - 7000)/0.005)^2))*y", "y(0) = 1")
    # So thin a leak acts as a point, and reflects by the Green's function of the half-line.
    strength, green = 0.05 * 0.005 * math.sqrt(math.pi), 1e4 * math.exp(-0.7) * math.sinh(0.7)
    assert solved(cable, tolerance=1e-5)["y"](8000) == pytest.approx(math.exp(-0.8) / (1 + strength * green), abs=1e-5)


def band(level):
    return 20 * np.exp(-(((level - 0.3) / 0.01) ** 2))


@pytest.mark.parametrize("source", ["20*exp(-((c - 0.3)/0.01)^2)", "f(c)"])
def test_a_standing_window_on_a_ring(source):
    more = {"parameters": {"f": band}} if source == "f(c)" else {}
    equations, given = ["diff(c, t) = 0", f"diff(v, t) = diff(v, x, 2) + {source}"], ["c(x, 0) = sin(x)", "v(x, 0) = 1"]
    found = solved(custom(RING | {"t": [0, 2]}, equations, given, ["c", "v"], periodic=["x"], **more), tolerance=1e-4)
    gain = 2 * quad(lambda x: band(math.sin(x)), 0.2, 0.4)[0]
    assert found["integral(v, x)"](0, 2) == pytest.approx(2 * math.pi + 2 * gain, rel=1e-4)


def test_a_window_that_moves_with_the_coordinate_on_a_steady_ring():
    equations = [
        "c - c'' = 2*sin(x)",
        "fractional_laplacian(y, 1.5) + y = 1 + 20*exp(-((c - 0.3 - 0.1*cos(x))/0.01)^2)",
    ]
    found = solved(custom(RING, equations, [], ["c", "y"], periodic=["x"]), tolerance=1e-4)
    gain = 2 * quad(lambda x: band(math.sqrt(1.01) * math.sin(x)), 0.2, 0.4)[0]
    assert found["integral(y)"](0) == pytest.approx(2 * math.pi + gain, rel=1e-4)


def test_every_spike_of_a_train_on_a_ring():
    comb = custom(RING, "fractional_laplacian(y, 1.5) + y = 1 + 50*exp(-1e4*sin(3*x - 1)^2)", [], periodic=["x"])
    assert solved(comb, tolerance=1e-3)["integral(y)"](0) == pytest.approx(2 * math.pi * (1 + 50 * i0e(5e3)), rel=1e-3)


def test_a_pulse_between_a_front_in_a_long_vector_and_one_in_its_mean():
    pulse = "25*(sum(tanh((z - 37)/0.002))/25 - tanh((sum(z)/25 - 37.02)/0.002))"
    equation = custom(
        {"t": [0, 100]}, ["z' = 1", f"caputo(y, 0.7) = 1 + {pulse}"], ["z(0) = 0", "y(0) = 0"], ["z[25]", "y"]
    )
    true = (40**0.7 + 50 * (3**0.7 - 2.98**0.7)) / gamma(1.7)
    assert solved(equation)["y"](40) == pytest.approx(true, rel=1e-8)


def test_an_observed_pulse_counts_wherever_the_nodes_fall():
    ramp, starts = solved(custom({"t": [0, 100]}, "y' = 1", "y(0) = 0")), 46 + 6.1 * np.arange(8)
    pulses = " + ".join(f"tanh((y - {start})/0.002) - tanh((y - {start} - 0.02)/0.002)" for start in starts)
    assert ramp[f"fractional_integral(1 + 25*({pulses}), 1)"](100) == pytest.approx(108, rel=1e-8)


def test_many_flips_leave_something_to_compare():
    passes = _passes(solved(custom({"t": [0, 1]}, "y' = 1", "y(0) = 0")).problem, 1e-3, Focus())
    passes.flips = np.linspace(0, 1, 2000).tolist()
    assert np.diff(_around_flips(passes, 1e-3)).sum() < 0.05
