"""Densities in up to a hundred dimensions."""

import math

import numpy as np
import pytest
from scipy.special import gammaln

import fracreg
from drawn_cases import Draw
from fracreg.numerics.stable import draw_stable, stable_rule

RADIAL = {"name": "ffpl", "alpha": 1.95, "dimension": 10, "sigma": 1, "diffusion": 0, "t_max": 0.3}
RADIAL |= {"drift": "-x*tanh(norm(x)/sqrt(10))", "initial": "exp(-norm(x)^2/2)/(2*pi)^5"}
LINEAR = {"name": "ffpl", "alpha": 1.5, "sigma": 1, "diffusion": 0.5, "t_max": 0.5, "drift": "-x"}
FEW_PATHS = {"name": "monte-carlo", "paths": 8000, "steps": 8}


def unequal(dimension):
    variances = np.linspace(0.5, 2, dimension).round(4).tolist()
    initial = "exp(-sum(x^2/v + log(2*pi*v))/2)"
    return LINEAR | {"dimension": dimension, "parameters": {"v": variances}, "initial": initial}


def solve(equation, tolerance=1e-8, **tables):
    return fracreg.solve({"equation": equation, "tolerance": tolerance} | tables)


@pytest.mark.parametrize("beta", [0.2, 0.5, 0.99])
def test_the_positive_stable_law_has_its_transform(beta):
    logs, log_weights = stable_rule(beta, 10, 1, 14)
    draws = draw_stable(beta, 100_000, np.random.default_rng(0))
    for s in (0.3, 4):
        assert np.exp(log_weights - s * np.exp(logs)).sum() == pytest.approx(math.exp(-(s**beta)), rel=1e-11)
        assert np.exp(-s * draws).mean() == pytest.approx(math.exp(-(s**beta)), abs=5e-3)


def test_the_closed_form_in_a_hundred_dimensions_where_u_underflows():
    found = solve(unequal(100), solver="exact")["log(u)"](np.outer([0, 5, 1e4, 1e5], np.ones(100)), 0.5)
    np.testing.assert_allclose(found[:2], [-90.9468324254194, -308.27905892594], rtol=1e-11)
    assert found[2] - found[3] == pytest.approx(101.5 * math.log(10), abs=1e-3)


def test_the_closed_form_agrees_with_collocation_on_a_plane():
    tilted = LINEAR | {"dimension": 2, "drift": "0.3 - x", "initial": "exp(-(x[0] - 0.5)^2 - x[1]^2 + x[0]*x[1]/2)"}
    assert solve(tilted, 1e-4, solver="exact", reference={"tolerance": 1e-4}).scalars["max_error"] < 1e-4


def test_the_radial_drift_in_ten_dimensions():
    solution = solve(RADIAL, 1e-6)
    found = solution["log(u)"](np.outer([2, 3, 5, 10], np.ones(10) / math.sqrt(10)), 0.3)
    np.testing.assert_allclose(found, [-11.624967, -13.709354, -21.175369, -32.046379], atol=2e-6)
    assert solution.integral("u", np.array([0.3])) == pytest.approx(1, abs=1e-7)


def test_a_value_far_out_in_a_gaussian_tail_is_withheld():
    solution = solve(RADIAL | {"alpha": 2}, 1e-4)
    with pytest.warns(UserWarning, match="not within the tolerance"):
        assert np.isnan(solution["log(u)"](40 * np.eye(10)[0], 0.3))


@pytest.mark.parametrize("seed", range(4))
def test_a_radial_family_against_the_closed_form(seed):
    draw = Draw(seed)
    width, tolerance = draw.decades(-1, 1), draw.choice(1e-4, 1e-7)
    equation = {"name": "ffpl", "alpha": draw.uniform(0.5, 2), "dimension": draw.choice(4, 7, 10, 20)}
    equation |= {"drift": f"{draw.uniform(-2, 0.5)}*x", "diffusion": draw.choice(0, width**2), "sigma": width}
    solution = solve(equation | {"initial": f"{draw.decades(-9, 9)}*exp(-(norm(x)/{width})^2)"}, tolerance)
    assert solution.status == "ok"
    assert solution.scalars["max_error"] <= tolerance


def test_a_core_that_holds_none_of_the_mass_and_a_negative_part():
    equation = {"name": "ffpl", "alpha": 2, "dimension": 10, "drift": 0, "sigma": 0, "diffusion": 1e-6, "t_max": 0.01}
    solution = solve(equation | {"initial": "exp(-norm(x)^2/2) + -0.5*exp(-norm(x)^2/2e-6)"}, 1e-5)
    assert solution["u"](np.zeros(10), 0.01) == pytest.approx(1 - 0.5 * 1.02**-5, rel=1e-5)


def test_a_cauchy_density_under_a_strength_that_varies():
    equation = {"name": "ffpl", "alpha": 1, "dimension": 5, "drift": 0, "diffusion": 0, "sigma": "1 + cos(3*t)"}
    radii, scale = np.array([0, 1, 30, 1e4]), 2 + math.sin(3) / 3
    found = solve(equation | {"initial": "(1 + norm(x)^2)^-3"}, 1e-7)["log(u)"](np.outer(radii, np.eye(5)[2]), 1)
    np.testing.assert_allclose(found, np.log(scale / (scale**2 + radii**2) ** 3), atol=1e-7)


def test_the_error_of_paths_falls_as_their_root():
    few, many = (solve(unequal(10), 1, solver=FEW_PATHS | {"paths": n}).scalars["log_error"] for n in (1000, 16_000))
    assert 2 < few / many < 6
    assert many < 0.1


def test_paths_find_a_correlation():
    equation = LINEAR | {"dimension": 4, "initial": "exp(-norm(x)^2 + 1.5*x[0]*x[1])"}
    assert solve(equation, 0.1, solver=FEW_PATHS).status == "ok"


def test_the_network_learns_what_the_mixture_cannot_hold():
    shell = LINEAR | {"dimension": 4, "diffusion": 0.1, "sigma": 0.1, "drift": "x*(2 - norm(x))"}
    shell["initial"] = "(0.5 + norm(x)^4)*exp(-norm(x)^2)"
    study = {"equation": shell, "tolerance": 0.2, "output": {"x": {"count": 5}}}
    study["variants"] = {
        "by": {
            "paths": {"solver": FEW_PATHS},
            "score": {"solver": {"name": "score-fpinn", "paths": 1500, "iterations": 200}},
        }
    }
    dataset = fracreg.run(study, "out.nc", workers=0).squeeze()
    assert dataset["status"].values.tolist() == ["inaccurate", "ok"]
    restored, saved = fracreg.load("out.nc", by="score"), dataset.sel(by="score", t=0.5)
    assert restored["u"]([1.5, -1.5, 0, 0], 0.5) == pytest.approx(saved["u"].sel(x0=1.5, x1=-1.5).item())
    assert restored["u"]([0.75] * 4, 0.5) == pytest.approx(saved["u_line"].sel(x0=1.5).item())
    assert len(restored.plot("log(u)").axes) >= 4


@pytest.mark.parametrize(
    ("initial", "log_mass"),
    [
        ("exp(-sum(abs(x)))", 5 * math.log(2)),
        ("norm(x) < 1", 2.5 * math.log(math.pi) - gammaln(3.5)),
        ("(exp(-norm(x - 1)^2) + 3*exp(-norm(x + 1)^2))/4", 2.5 * math.log(math.pi)),
    ],
)
def test_a_run_with_no_reference_is_unverified_and_has_the_mass_of_its_start(initial, log_mass):
    solution = solve(
        LINEAR | {"dimension": 5, "initial": initial, "drift": "-x^3"}, 1, solver=FEW_PATHS | {"paths": 500}
    )
    assert solution.status == "unverified"
    assert math.log(solution.integral("u", np.array([0.5]))[0]) == pytest.approx(log_mass, abs=2e-3)


@pytest.mark.parametrize(
    ("equation", "tables", "words"),
    [
        (unequal(5), {}, 'only on norm.*Use solver.name = "exact"'),
        (RADIAL | {"initial": "exp(-norm(x)^2) + exp(-1e4*norm(x - 1)^2)"}, {}, "only on norm"),
        (RADIAL | {"drift": "-x*(1 + exp(-1e4*norm(x - 1)^2))"}, {}, "only on norm"),
        (LINEAR | {"dimension": 4, "drift": [0, "1000*(0.3 < t < 0.3001)", 0, 0]}, {}, "only on norm"),
        (LINEAR | {"dimension": 4, "drift": "-1e-11*k*x", "parameters": {"k": [1, 1, 1, 5]}}, {}, "only on norm"),
        (RADIAL | {"initial": "exp(-norm(x)^2)/1e-31^10"}, {}, "beyond the range of floats"),
        (RADIAL | {"dimension": 21}, {}, "at most 20 dimensions"),
        (RADIAL, {"observe": {"rate": "diff(u, t)"}}, "observe.rate may hold no derivative"),
        (RADIAL, {"solver": "exact"}, "drift -k"),
        (RADIAL, {"basis": {"name": "mlp"}}, "at most 3 dimensions"),
        (RADIAL | {"initial": "exp(-x[0]^2)"}, {}, "does not decay"),
        (RADIAL | {"diffusion": "1 - norm(x)"}, {}, "equation.diffusion"),
        (RADIAL | {"domain": [-1, 1]}, {}, "finite domain"),
        (RADIAL | {"initial": "exp(-norm(x)^2 - x[0]^2*x[1]^2)"}, {"solver": "monte-carlo"}, "needs an initial"),
    ],
)
def test_refusals(equation, tables, words):
    with pytest.raises(fracreg.StudyError, match=words):
        solve(equation, **tables)
