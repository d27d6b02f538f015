import math

import numpy as np
import pandas as pd
import pytest
from pymittagleffler import mittag_leffler

import fracreg
from fracreg.api import Context
from fracreg.components.building import build
from fracreg.study.study import Study
from support import RELAXATION, ROOT, custom, shipped

T = np.linspace(0.05, 2, 40)
Y = mittag_leffler((-1.3 * T**0.6).astype(complex), 0.6, 1.0).real
FIT = {"a": {"initial": 0.8, "bounds": [0.1, 1]}, "k": {"initial": 1, "bounds": [0.01, 10]}}


def study(equation=RELAXATION, fit=FIT, **columns):
    pd.DataFrame(columns or {"t": T, "y": Y}).to_csv("data.csv", index=False)
    return {"equation": equation, "data": {"file": "data.csv"}, "fit": fit}


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("viscoelastic", {"alpha": 0.62, "k": 1.4, "s0": 2.5}),
        ("epidemic", {"alpha": 0.85, "beta": 0.6, "gamma": 0.15}),
        ("lane-emden-order", {"a": 1.8, "b": -0.25}),
        ("levy-noise", {"alpha": 1.4, "sigma": 0.6}),
    ],
)
def test_the_gallery_recovers_its_parameters(name, truth):
    tables = {key: shipped(f"fits/{name}")[key] for key in ("equation", "fit")}
    assert fracreg.solve(
        tables | {"data": {"file": ROOT / "studies" / "fits" / f"{name}.csv"}}
    ).parameters == pytest.approx(truth, abs=1e-7)


def test_the_order_of_a_fractional_laplacian():
    x = np.linspace(-0.95, 0.95, 20)
    equation = custom({"x": [-1, 1]}, "fractional_laplacian(u, a) = gamma(3.8)*x", ["u(-1) = 0", "u(1) = 0"], "u")
    solution = fracreg.solve(study(equation, {"a": {"initial": 1.5, "bounds": [1, 2]}}, x=x, u=x * (1 - x**2) ** 0.9))
    assert solution.parameters["a"] == pytest.approx(1.8, abs=1e-7)


@pytest.mark.parametrize("noise", ["relative", "stated"])
def test_intervals_cover_the_truth(noise):
    covered = []
    for seed in range(200):
        spread = 0.01 * Y if noise == "relative" else np.linspace(0.002, 0.01, len(T))
        columns = {"t": T, "y": Y + spread * np.random.default_rng(seed).standard_normal(len(T))}
        found = fracreg.solve(
            study(**columns, **({"y_sigma": spread} if noise == "stated" else {})) | {"tolerance": 1e-5}
        )
        covered.append(
            [
                abs(found.parameters[name] - true) < 1.96 * found.scalars[f"fit_{name}_stderr"]
                for name, true in (("a", 0.6), ("k", 1.3))
            ]
        )
    assert all(0.9 <= share <= 0.99 for share in np.mean(covered, axis=0))


def test_the_result_holds_values_errors_correlations_and_residuals():
    y = Y + 0.003 * np.random.default_rng(0).standard_normal(len(T))
    dataset = fracreg.run(study(t=T, y=y) | {"seeds": 3}, "out.nc", workers=0)
    assert 0 < np.ptp(dataset["fit_a"].to_numpy()) < 1e-5
    assert dataset["measured"].dims == ("measurement",)
    np.testing.assert_allclose(np.diagonal(dataset["fit_correlation"][0]), 1)
    solution = fracreg.load("out.nc", seed=2)
    assert solution.parameters["k"] == dataset["fit_k"][2]
    np.testing.assert_allclose(dataset["fit_residuals"][2], y - solution["y"](T), atol=1e-14)
    assert fracreg.run(study(t=T, y=y) | {"seeds": 3}, "out.nc", workers=0).identical(dataset)


def test_parameters_that_the_data_cannot_separate_get_no_confident_number():
    equation = custom({"t": [0, 2]}, "caputo(y, a) = -k*c*y", "y(0) = 1")
    run = fracreg.run(study(equation, FIT | {"c": {"initial": 2}})).squeeze()
    assert run["status"] == "unverified"
    assert "cannot separate k and c" in run["message"].item()
    assert [math.isinf(run[f"fit_{name}_stderr"]) for name in "akc"] == [False, True, True]
    assert run["fit_a"] == pytest.approx(0.6, abs=1e-6)


@pytest.mark.parametrize(
    ("basis", "trainer", "error"),
    [
        ("legendre", {}, 1e-8),
        ("legendre", {"name": "lbfgs"}, 1e-3),
        ("legendre", {"name": "adam", "epochs": 1200}, 1e-2),
        ("mlp", {"iterations": 60}, 1e-4),
    ],
)
def test_a_basis_and_the_parameters_train_together(basis, trainer, error):
    solution = fracreg.solve(study() | {"basis": {"name": basis}, "trainer": trainer})
    assert solution.parameters == pytest.approx({"a": 0.6, "k": 1.3}, rel=error)
    assert solution.scalars["max_error"] < error


def test_training_that_stops_short_of_the_best_fit_is_inaccurate():
    run = fracreg.run(
        study() | {"basis": {"name": "legendre"}, "trainer": {"name": "lbfgs", "iterations": 1}}
    ).squeeze()
    assert run["status"] == "inaccurate"
    assert "fitted better near a = " in run["message"].item()


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        ({"a": {"initial": 0.7, "bounds": [0.5, 1.5]}}, "straddle"),
        ({"kk": {"initial": 1}}, "fit.kk appears in no equation"),
        ({"a": {"initial": 2, "bounds": [0, 1]}}, "within its bounds"),
        ({"a": {"bounds": [1, 0]}}, "low to high"),
    ],
)
def test_refusals(fit, words):
    with pytest.raises(fracreg.StudyError, match=words):
        Study(study(fit=fit))


def test_a_false_minimum_and_a_wall_are_doubted():
    wave = custom({"t": [0, 2]}, "y'' = -w^2*y", ["y(0) = 1", "y'(0) = 0"])
    assert "variance" in fracreg.solve(study(wave, {"w": 1}, t=T, y=np.cos(15 * T))).message
    beyond = fracreg.solve(
        study(fit={"a": 1, "k": 1}, t=T, y=mittag_leffler((-2 * T**1.3).astype(complex), 1.3, 1.0).real)
    )
    assert (beyond.status, "stopped at a = " in beyond.message) == ("unverified", True)


def test_wide_bounds_change_nothing():
    solution = fracreg.solve(study(fit=FIT | {"k": {"initial": 1, "bounds": [0, 1e10]}}))
    assert (solution.parameters["k"], solution.message) == (pytest.approx(1.3, abs=1e-7), "")


def test_a_rough_solvers_bias_counts_as_error():
    solution = fracreg.solve(study() | {"solver": {"name": "grunwald-letnikov", "steps": 2000}})
    assert abs(solution.parameters["k"] - 1.3) < 2 * solution.scalars["fit_k_stderr"] < 0.02


def test_a_fit_to_an_observed_quantity_with_a_factor_of_its_own():
    settings = study(fit=FIT | {"gain": 1}, t=T, signal=-1.3 * 4 * Y) | {"observe": {"signal": "gain*caputo(y, a)"}}
    assert fracreg.solve(settings).parameters == pytest.approx({"a": 0.6, "k": 1.3, "gain": 4}, abs=1e-6)


def test_sensitivities_share_the_accepted_elements():
    def solve(rate, **context):
        equation = build("equation", RELAXATION).with_parameters({"a": 1 - 1e-13, "k": rate})
        return build("solver", {"name": "collocation"}).solve(
            equation.problem(), Context(1e-4, verify=False, **context)
        )

    first = solve(30.0)
    second = solve(30.00001, like=first, same_mesh=True)
    np.testing.assert_array_equal(first.edges[0], second.edges[0])
    np.testing.assert_allclose((second["y"](T) - first["y"](T)) / 1e-5, -T * np.exp(-30 * T), atol=1e-6)


@pytest.mark.parametrize("start", [0.6, 2, 4.7])
def test_a_poor_start_does_not_decide_the_result(start):
    t = np.linspace(0, 20, 150)
    y = np.cos(3.1 * t) + 0.4 * t + 0.05 * np.random.default_rng(0).standard_normal(len(t))
    wave = custom({"t": [0, 20]}, "y'' = -w^2*(y - v*t)", ["y(0) = 1", "y'(0) = v"])
    found = fracreg.solve(study(wave, {"w": {"initial": start, "bounds": [0.5, 5]}, "v": 1}, t=t, y=y))
    assert (found.status, found.parameters) == ("ok", pytest.approx({"w": 3.1, "v": 0.4}, abs=2e-3))


@pytest.mark.parametrize("noise", ["absolute", "relative", "poisson"])
def test_the_noise_model(noise):
    random, truth = np.random.default_rng(1), 5000 * np.exp(-2.5 * T)
    scatter = {"absolute": 5, "relative": 0.03 * truth}.get(noise)
    y = random.poisson(truth) if scatter is None else truth + scatter * random.standard_normal(len(T))
    settings = study(custom({"t": [0, 2]}, "y' = -k*y", "y(0) = c"), {"k": 1, "c": 1}, t=T, y=y)
    settings["data"] |= {"noise": "poisson"} if scatter is None else {}
    run = fracreg.run(settings, "out.nc").squeeze()
    assert (run["status"], run["fit_noise"]) == ("ok", noise)
    assert abs(run["fit_k"] - 2.5) < 3 * run["fit_k_stderr"] < 0.05
    assert run["fit_rms"] == pytest.approx(float(np.sqrt((run["fit_residuals"] ** 2).mean())))


def test_a_wrong_model_is_never_ok_and_loses_by_its_criterion():
    settings = study(fit={"k": 1}, t=T, y=Y + 1e-3 * np.random.default_rng(0).standard_normal(len(T)))
    dataset = fracreg.run(settings | {"sweep": {"equation.parameters.a": [0.6, 0.9]}}, workers=0).squeeze()
    assert dataset["status"].to_numpy().tolist() == ["ok", "unverified"]
    assert "pattern" in dataset["message"][1].item()
    assert dataset["fit_aic"][0] < dataset["fit_aic"][1] - 100
