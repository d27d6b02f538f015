"""Eigenproblems whose modes hide, tie or are nearly 0."""

import math

import numpy as np
import pytest

import fracreg
from support import custom

LINE = {"x": [-math.inf, math.inf]}


def modes(domain, equations, walls, count, unknowns="y", tolerance=1e-6, **more):
    equation = custom(domain, equations, walls, unknowns, eigenvalues={"name": "lam", "count": count}, **more)
    return fracreg.solve({"equation": equation, "tolerance": tolerance})


@pytest.mark.parametrize(("depth", "centre"), [(5, 0), (6, 0), (9, 0), (6, 3)])
def test_the_modes_of_a_double_well_are_even_and_odd(depth, centre):
    found = modes(LINE, f"-y'' + ((x - {centre})^2 - {depth})^2*y = lam*y", [], 2)
    left, right = found["y"](centre + math.sqrt(depth) * np.array([-1, 1])).T
    assert right == pytest.approx([1, -1] * left, rel=1e-6)


def test_a_slight_tilt_puts_each_mode_in_one_well():
    """It is far below the tolerance, and far above the splitting of 1e-14."""
    found = modes(LINE, "-y'' + ((x^2 - 9)^2 + 1e-7*x)*y = lam*y", [], 2, tolerance=1e-4)
    assert found["integral(y^2*(x > 0))"](0) == pytest.approx([0, 1], abs=1e-4)


def test_mathieus_functions_are_even_or_odd():
    found = modes({"x": [0, "2*pi"]}, "-y'' + cos(x)*y = lam*y", [], 9, periodic=["x"])
    assert np.abs(found["y"](1)) == pytest.approx(np.abs(found["y"](-1)), abs=1e-6)


def test_a_lone_small_eigenvalue_has_its_own_digits():
    """Kramers's rate of escape. The truth is the first root of 1F1(-lam/2, 1/2, 25)."""
    escape = {"x": [-1, 1]}, "-0.02*y'' + x*y' = lam*y", ["y(-1) = 0", "y(1) = 0"], 1
    assert modes(*escape, tolerance=1e-4).eigenvalues == pytest.approx([7.6717e-11], rel=1e-4, abs=0)
    with pytest.raises(fracreg.RunError, match="so near 0"):
        modes(*escape, tolerance=1e-9)


def test_a_lone_eigenvalue_of_zero():
    assert modes(LINE, "-y'' + (x^2 - 1)*y = lam*y", [], 1).eigenvalues == pytest.approx([0], abs=1e-10)


def test_a_mode_that_a_coupling_pulls_far_down_on_a_grid():
    square, walls = {"x": [0, "pi"], "z": [0, "pi"]}, ["boundary(y) = 0", "boundary(w) = 0"]
    found = modes(square, ["-laplacian(y) - w = lam*y", "-laplacian(w) + w = 2000*y"], walls, 1, ["y", "w"])
    assert found.eigenvalues == pytest.approx([2 - 2000 / 3], rel=1e-6)


@pytest.mark.parametrize("length", [1e-10, 1e-3, 1e4])
@pytest.mark.parametrize("energy", [1e-19, 1e6])
def test_units_do_not_matter(length, energy):
    units = {"parameters": {"a": length, "E": energy}}
    oscillator = modes(LINE, "E*(-a^2*y'' + (x/a)^2*y) = lam*y", [], 2, **units)
    assert oscillator.eigenvalues / energy == pytest.approx([1, 3], rel=1e-6)
    hydrogen = modes({"x": [0, math.inf]}, "E*(-a^2*y'' - 2*a/x*y) = lam*y", "y(0) = 0", 2, **units)
    assert hydrogen.eigenvalues / energy == pytest.approx([-1, -1 / 4], rel=1e-6)


def test_close_modes_need_not_be_orthogonal():
    """With a slow exchange, one mode has u = 3v and the other u = -v."""
    equations = ["-u'' + 1e-6*u - 3e-6*v = lam*u", "-v'' - 1e-6*u + 3e-6*v = lam*v"]
    found = modes({"x": [0, 1]}, equations, ["boundary(u) = 0", "boundary(v) = 0"], 2, ["u", "v"], tolerance=1e-7)
    assert found["u"](0.5) / found["v"](0.5) == pytest.approx([3, -1], rel=1e-6)


def test_small_eigenvalues_do_not_tie_because_the_others_are_large():
    equations = ["-u'' + 1e-4*u - 3e-4*v = lam*u", "-v'' - 1e-4*u + 3e-4*v = lam*v"]
    walls = [f"{name}'({wall}) = 0" for name in "uv" for wall in (0, 1)]
    found = modes({"x": [0, 1]}, equations, walls, 2, ["u", "v"], tolerance=1e-4)
    assert found["u"](0.5) / found["v"](0.5) == pytest.approx([3, -1], rel=1e-4)


def test_a_mode_that_the_end_of_a_beam_holds():
    """The truth is a root of the exact determinant."""
    walls = ["y(0) = 0", "y'(0) = 0", "y''(1) = 0", "y'''(1) = -1e4*y(1)"]
    assert modes({"x": [0, 1]}, "diff(y, x, 4) = lam*y", walls, 1).eigenvalues == pytest.approx([-341995.19], rel=1e-6)


@pytest.mark.parametrize(
    ("equation", "gain", "lowest"),
    [
        ("-diff((1 + 50*exp(-10*x))*y', x) = lam*y", 10, -7209.607),
        ("-y'' + 200*exp(-10*x)*y' = lam*y", 10, -2005.791),
        ("-y'' = lam*(0.01 + x^2)*y", 20, -36297.10),
    ],
)
def test_a_mode_that_clings_to_a_wall_where_the_coefficients_differ(equation, gain, lowest):
    """The truths are by shooting."""
    found = modes({"x": [0, 1]}, equation, [f"y'(0) + {gain}*y(0) = 0", "y(1) = 0"], 1)
    assert found.eigenvalues == pytest.approx([lowest], rel=1e-6)


def test_modes_with_power_law_tails():
    """Those of the Benjamin-Ono soliton, which have closed forms."""
    found = modes(LINE, "fractional_laplacian(y, 1) - 4*y/(1 + x^2) = lam*y", [], 3, tolerance=1e-5)
    assert found.eigenvalues == pytest.approx([-(3 + math.sqrt(5)) / 2, -1, -(3 - math.sqrt(5)) / 2], rel=1e-5)


def test_a_well_that_is_the_derivative_of_a_jump():
    well, drift = "-y'' - diff(b*y, x) + b*y' = lam*y", {"b": "100*(x > 0.5)"}
    found = modes({"x": [0, 1]}, well, ["y(0) = 0", "y(1) = 0"], 1, parameters=drift)
    assert found.eigenvalues == pytest.approx([-2500], rel=1e-6)


def test_eight_states_of_hydrogen():
    atom = custom({"x": [0, math.inf]}, "-y'' - 2/x*y = lam*y", "y(0) = 0", eigenvalues={"name": "lam", "count": 8})
    found = fracreg.solve({"equation": atom, "tolerance": 1e-6}).eigenvalues
    np.testing.assert_allclose(found, -1 / np.arange(1, 9) ** 2, rtol=1e-6)


def test_the_levels_of_morse_whose_potential_overflows():
    found = modes(LINE, "-y'' + 25*(exp(-2*x) - 2*exp(-x))*y = lam*y", [], 3)
    assert found.eigenvalues == pytest.approx([-(4.5**2), -(3.5**2), -(2.5**2)], rel=1e-6)


@pytest.mark.parametrize("strength", [0.05, 0.2])
def test_the_one_state_of_a_shallow_well_just_below_its_continuum(strength):
    """The potential is that of Pöschl and Teller."""
    found = modes(LINE, f"-y'' - {strength}*(1 + {strength})/cosh(x)^2*y = lam*y", [], 1)
    assert found.eigenvalues == pytest.approx([-(strength**2)], rel=1e-6)
