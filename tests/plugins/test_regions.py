"""Two and three dimensions, and eigenvalues."""

import math
import tracemalloc

import netCDF4
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.special import erf, gamma, jn_zeros

import fracreg
import region_families
from drawn_cases import Draw, excess
from fracreg_collocation.regions import budget
from support import FFPL, custom

LINE = {"x": [-1, 1]}
SQUARE = LINE | {"y": [-1, 1]}
CUBE = SQUARE | {"z": [-1, 1]}
PLANE, TORUS = {name: [-math.inf, math.inf] for name in "xy"}, {name: [0, 2 * math.pi] for name in "xy"}
STRIP = PLANE | {"y": [-1, 1]}
WRAPPED = {"periodic": ["x", "y"], "conditions": []}
WALLS = ["boundary(u) = 0"]
LOAD = "fractional_laplacian(u, 1) = 1"
DISK = custom(SQUARE, "fractional_laplacian(u, a) = 1", WALLS, "u", shape="ball", parameters={"a": 1.5})
HEAT = custom(
    SQUARE | {"t": [0, 1]}, "diff(u, t) = laplacian(u)/5", [*WALLS, "u(x, y, 0) = cos(pi*x/2)*sin(pi*y)"], "u"
)


CONVECTION = custom(
    {"x": [0, 40], "y": [0, 1]},
    ["laplacian(u) = m", "laplacian(m) + lam*diff(T, x, 2) = 0", "laplacian(T) + u = 0"],
    [f"boundary({name}) = 0" for name in "umT"],
    ["u", "m", "T"],
    periodic=["x"],
    eigenvalues={"name": "lam", "count": 1},
)


COUPLED = {
    "unknowns": ["u", "v"],
    "equations": ["-laplacian(u) + 1000*v = lam*u", "-laplacian(v) + 1000*u = lam*v"],
    "conditions": ["boundary(u) = 0", "boundary(v) = 0"],
}


def solve(equation, tolerance=1e-8, **tables):
    return fracreg.solve({"equation": equation, "tolerance": tolerance} | tables)


def modes(domain, operator, count, **more):
    return custom(domain, f"{operator} = lam*u", WALLS, "u", eigenvalues={"name": "lam", "count": count}, **more)


def exit_time(radius, alpha=1.5):
    """Getoor (1961), on the unit disk."""
    return (1 - radius**2) ** (alpha / 2) / (2**alpha * gamma(1 + alpha / 2) ** 2)


def heat(x, y, t):
    return np.cos(np.pi * x / 2) * np.sin(np.pi * y) * np.exp(-(np.pi**2) / 4 * t)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [(kind, seed) for kind in region_families.KINDS for seed in range(3 if kind in region_families.QUICK else 1)],
)
def test_families(kind, seed):
    case = kind(Draw(seed))
    assert excess(case, solve(case.equation, case.tolerance)) <= 1


@pytest.mark.parametrize(
    ("equation", "tolerance", "point", "value"),
    [
        (custom(SQUARE, LOAD, WALLS, "u"), 1e-7, (0, 0), 0.699709614),
        (custom(CUBE, LOAD, WALLS, "u"), 1e-3, (0, 0, 0), 0.592005),
        (FFPL | {"dimension": 2}, 1e-7, ([0.6, 0.8], 1), 0.278143002),
        (FFPL | {"dimension": 3}, 1e-7, ([0, 0, 0], 1), 0.227687035),
    ],
)
def test_values_on_which_two_other_methods_agree(equation, tolerance, point, value):
    assert solve(equation, tolerance)["u"](*point) == pytest.approx(value, abs=tolerance)


def test_the_error_falls_with_the_tolerance_while_the_grid_hardly_grows():
    wanted = "1/(1 + 9*(x - 0.2)^2 + 4*y^2)"
    equation = custom(SQUARE, "laplacian(u) = laplacian(w)", "boundary(u) = w", "u", parameters={"w": wanted})
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    sizes = []
    for tolerance in (1e-3, 1e-6, 1e-9):
        solution = solve(equation, tolerance)
        assert np.abs(solution["u"](x, y) - 1 / (1 + 9 * (x - 0.2) ** 2 + 4 * y**2)).max() < tolerance
        sizes.append(sum(each.size for each in solution.state().values()))
    assert sizes[2] < 3**2 * sizes[0], "three times the digits take at most three times the points along an axis"


@pytest.mark.parametrize(
    ("equation", "tolerance", "eigenvalues"),
    [
        (modes(LINE, "fractional_laplacian(u, 1)", 4), 2e-8, [1.15777388, 2.75475474, 4.31680107, 5.89214747]),
        (modes(SQUARE, "fractional_laplacian(u, 1)", 1), 1e-5, [1.834308]),
        (modes(PLANE, "-laplacian(u) + ((x - 40)^2 + (y + 7)^2)*u", 1) | {"conditions": []}, 1e-6, [2]),
        (modes(STRIP, "-laplacian(u) + (x^2 - 150*exp(-(x - 10)^2))*u", 1), 1e-4, [-38.840 + math.pi**2 / 4]),
        (modes(TORUS, "diff(u, x, 4) + 288*diff(u, x, 2) - diff(u, y, 2)", 1) | WRAPPED, 1e-6, [-(144**2)]),
        (modes(TORUS, "laplacian(laplacian(u)) - laplacian(u) + 800*diff(diff(u, x), y)", 1) | WRAPPED, 1e-6, [-39800]),
        (CONVECTION, 1e-5, [(math.pi**2 + (0.7 * math.pi) ** 2) ** 3 / (0.7 * math.pi) ** 2]),
        (modes(LINE, "-laplacian(u)", 1) | {"conditions": "boundary(normal_derivative(u) - 300*u) = 0"}, 1e-6, [-9e4]),
        (modes(SQUARE, "", 1) | COUPLED, 1e-6, [math.pi**2 / 2 - 1000]),
        (modes(CUBE, "-laplacian(u)", 4), 1e-6, np.pi**2 / 4 * np.array([3, 6, 6, 6])),
        (modes(SQUARE, "-laplacian(u)", 3, shape="ball"), 1e-8, [jn_zeros(n, 1)[0] ** 2 for n in (0, 1, 1)]),
    ],
)
def test_eigenvalues(equation, tolerance, eigenvalues):
    np.testing.assert_allclose(solve(equation, tolerance).eigenvalues, eigenvalues, rtol=tolerance)


def test_no_angular_order_of_a_drum_is_skipped():
    roots = np.sort([root for n in range(-12, 13) for root in jn_zeros(abs(n), 5)])[:40]
    found = solve(modes(SQUARE, "-laplacian(u)", 40, shape="ball"), 1e-4).eigenvalues
    np.testing.assert_allclose(found, roots**2, rtol=1e-4)


def test_modes_are_saved_along_an_axis_and_their_squares_integrate_to_one():
    dataset = fracreg.run({"equation": modes(LINE, "-laplacian(u)", 3)}, "out.nc")
    waves = np.pi / 2 * np.arange(1, 4)
    np.testing.assert_allclose(dataset["eigenvalues"].squeeze(), waves**2)
    truth = np.sin(np.outer(waves, dataset["x"] + 1))
    np.testing.assert_allclose(np.abs(dataset["u"].squeeze().transpose("mode", "x")), np.abs(truth), atol=1e-7)
    np.testing.assert_allclose(fracreg.load("out.nc").eigenvalues, waves**2)


def test_a_disk_is_right_up_to_its_wall_and_nan_beyond():
    radii = 1 - np.geomspace(1e-12, 1, 30)
    found = solve(DISK)["u"]
    np.testing.assert_allclose(found(0, radii), exit_time(radii), atol=1e-8)
    assert np.isnan(found(0.8, 0.8))


def test_a_lopsided_term_that_only_acts_at_large_values():
    weak = custom(SQUARE, "-laplacian(u) = 1e-3*x*max(u - 200, 0)", "boundary(u) = 300", "u", shape="ball")
    assert solve(weak, 1e-7)["u"](0.5, 0) - 300 == pytest.approx(0.1 * 0.5 * (1 - 0.5**2) / 8, rel=1e-2)


def test_a_lopsided_forcing_that_is_zero_at_round_times():
    conditions = ["boundary(u) = 1 + x*sin(pi*t)^2*exp(-t/2)", "u(x, y, 0) = 1"]
    heated = custom(SQUARE | {"t": [0, 1000]}, "diff(u, t) = laplacian(u)", conditions, "u", shape="ball")
    assert solve(heated, 1e-3)["u"](1, 0, 0.5) == pytest.approx(1 + math.exp(-0.25), abs=2e-3)


def test_a_faint_wave_that_grows_by_resonance():
    conditions = ["u(x, 0) = cos(x) + 1e-5*cos(12*x)", "diff(u, t)(x, 0) = 0"]
    shaken = custom({"x": TORUS["x"], "t": [0, 6]}, "diff(u, t, 2) = (1 + 0.6*cos(24*t))*laplacian(u)", conditions, "u")

    def height(wave):
        def slopes(t, state):
            return state[1], -(wave**2) * (1 + 0.6 * np.cos(24 * t)) * state[0]

        return solve_ivp(slopes, (0, 6), [1, 0], "DOP853", rtol=1e-10, atol=1e-10).y[0, -1]

    found = solve(shaken | {"periodic": ["x"]}, 1e-3)["u"](0, 6)
    assert found == pytest.approx(height(1) + 1e-5 * height(12), abs=1e-3)


def test_a_field_is_saved_in_chunks_and_restored():
    dataset = fracreg.run({"equation": HEAT}, "out.nc")
    assert float(np.abs(dataset["u"] - heat(dataset["x"], dataset["y"], dataset["t"])).max()) < 1e-8
    with netCDF4.Dataset("out.nc") as file:
        assert dict(zip(file["u"].dimensions, file["u"].chunking(), strict=True))["t"] == 1
    restored = fracreg.load("out.nc")
    assert restored["u"](0.123, 0.456, 0.789) == pytest.approx(heat(0.123, 0.456, 0.789), abs=1e-8)
    assert sum(bool(panel.get_title()) for panel in restored.plot().axes) >= 3


def test_a_density_in_the_plane_keeps_its_mass():
    study = {"equation": FFPL | {"dimension": 2}, "tolerance": 1e-6}
    np.testing.assert_allclose(fracreg.run(study, "out.nc")["mass"], np.pi, rtol=1e-5)


@pytest.mark.parametrize("centre", [0, 1e-5, 0.5])
def test_only_an_even_problem_is_taken_for_one(centre):
    box = {
        "name": "ffpl",
        "alpha": 2,
        "sigma": 0.5,
        "diffusion": 0.5,
        "drift": "0",
        "initial": f"abs(x - {centre}) < 1",
    }
    x = np.linspace(-3, 3, 13)
    truth = (erf((x - centre + 1) / 2) - erf((x - centre - 1) / 2)) / 2
    np.testing.assert_allclose(solve(box, 1e-7)["u"](x, 1), truth, atol=1e-7)


@pytest.mark.parametrize(
    ("equation", "basis", "point", "value", "error"),
    [
        (DISK, {"name": "legendre", "degree": 4}, (0.3, 0.4), exit_time(0.5), 1e-6),
        (DISK, {"name": "mlp", "hidden": [8]}, (0.3, 0.4), exit_time(0.5), 1e-5),
        (HEAT, {"name": "chebyshev", "degree": 6}, (0.3, 0.4, 0.5), heat(0.3, 0.4, 0.5), 2e-3),
    ],
)
def test_bases_train_and_are_restored(equation, basis, point, value, error):
    study = {"equation": equation, "basis": basis, "trainer": {"iterations": 30}, "tolerance": error}
    assert fracreg.run(study, "out.nc")["status"].item() == "ok"
    assert fracreg.load("out.nc")["u"](*point) == pytest.approx(value, abs=error)


@pytest.mark.parametrize("method", [{}, {"basis": {"name": "legendre", "degree": 2}}], ids=["collocation", "legendre"])
def test_fitting_a_diffusivity_and_an_order(method):
    x, y = np.random.default_rng(0).uniform(-0.7, 0.7, (2, 20))
    data = pd.DataFrame({"x": x, "y": y, "u": exit_time(np.hypot(x, y), 1.2) / 3})
    equation = DISK | {"equations": "k*fractional_laplacian(u, a) = 1", "parameters": {}}
    found = solve(equation, 1e-6, data=data, fit={"a": {"initial": 1.5, "bounds": [0.5, 1.9]}, "k": 1}, **method)
    assert found.parameters == pytest.approx({"a": 1.2, "k": 3}, rel=1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"conditions": ["u(-1, y) = 0", "u(1, y) = 0", "u(x, -1) = 0"]}, "missing one for u on .*y = 1"),
        ({"conditions": [*WALLS, "u(1, y) = 1"]}, "contradict each other on .*x = 1"),
        ({"conditions": [*WALLS, "u(1, y) = 0"], "periodic": ["x"]}, "x, which is periodic"),
        ({"conditions": ["u(1, y) = 0"], "shape": "ball"}, "not on the wall of the ball"),
        ({"equations": "fractional_laplacian(u, 1, x) = 1", "shape": "ball"}, "on a ball, fractional_laplacian"),
        ({"equations": "caputo(u, 1.5, x) + diff(u, y, 2) = 1"}, "caputo along x"),
        ({"equations": LOAD, "conditions": "boundary(normal_derivative(u)) = 0"}, "use spectral_laplacian"),
        ({"equations": "spectral_laplacian(u, 1) = 1", "conditions": "boundary(u) = 1"}, "0 on its right side"),
        ({"equations": "laplacian(u) = lam*u^2", "eigenvalues": {"name": "lam", "count": 1}}, "linear"),
    ],
)
def test_refusals_name_their_cause(change, words):
    with pytest.raises(fracreg.StudyError, match=words):
        solve(custom(SQUARE, "laplacian(u) = 1", WALLS, "u") | change)


def test_a_tolerance_past_the_memory_ends_with_the_best_result_so_far(monkeypatch):
    free = 1e8
    monkeypatch.setattr(budget, "free_memory", lambda: free)
    study = {"equation": custom(SQUARE, LOAD, WALLS, "u"), "tolerance": 1e-11}
    tracemalloc.start()
    dataset = fracreg.run(study, "out.nc")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < free
    assert dataset["status"].item() == "inaccurate"
    assert "more memory" in dataset["message"].item()
    assert math.isclose(dataset["u"].sel(x=0, y=0).item(), 0.699709614, abs_tol=1e-4)
