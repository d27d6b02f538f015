import math
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.special import erfcx

import families
import fracreg
from fracreg.api import evaluate
from support import FFPL, custom

KNOWN = tomllib.loads(Path(__file__).with_name("known_values.toml").read_text())
T, X, XT = {"t": [0, 10]}, {"x": [0, 1]}, {"x": [0, 1], "t": [0, 1]}
ONE, REST, SINE = ["y(0) = 1"], ["y(0) = 1", "y'(0) = 0"], ["u(0, t) = 0", "u(1, t) = 0", "u(x, 0) = sin(pi*x)"]


@pytest.mark.parametrize("case", KNOWN.values(), ids=KNOWN)
def test_known_values(case):
    solution = fracreg.solve({"equation": case["equation"], "tolerance": case["tolerance"]})
    for name, values in case["values"].items():
        error = np.abs(solution[name](*np.array(case["points"]).T) - values).max()
        assert error <= case["tolerance"] * np.abs(values).max()


@pytest.mark.parametrize("seed", range(140))
def test_the_estimate_is_honest_over_a_family(seed):
    equation, tolerance = families.problem(seed), (1e-6, 1e-8, 1e-10, 1e-11, 1e-4)[seed % 5]
    solution = fracreg.solve({"equation": equation, "tolerance": tolerance, "reference": {"name": "none"}})
    start, stop = equation["domain"]["t"]
    t = np.append(np.linspace(start, stop, 2000), start + (stop - start) * np.geomspace(1e-12, 0.1, 100))
    assert solution.status == "ok"
    for name, exact in solution.problem.exact.items():
        true = evaluate(exact, {"t": t})
        error = np.abs(solution[name](t) - true).max()
        assert error <= tolerance * np.abs(true).max()
        assert error <= 3 * solution.error_estimate + 1e-13


CLOSED_FORMS = {
    "a very low order": custom(T, "caputo(y, 0.05) = -y", ONE, exact="mittag_leffler(-t^0.05, 0.05)"),
    "just above 1": custom(T, "caputo(y, 1.001) = -y", REST, exact="mittag_leffler(-t^1.001, 1.001)"),
    "stiff and long": custom({"t": [0, 1e9]}, "caputo(y, 0.5) = -1e6*y", ONE, exact="erfcx(1e6*sqrt(t))"),
    "stiff above 1": custom(T, "caputo(y, 1.5) = -1e8*(y - cos(t)) + caputo(cos(t), 1.5)", REST, exact="cos(t)"),
    "tiny units": custom({"t": [0, 1e-9]}, "caputo(y, 0.5) = -1e5*y", "y(0) = 1e-20", exact="1e-20*erfcx(1e5*sqrt(t))"),
    "growth": custom({"t": [0, 50]}, "caputo(y, 0.7) = y", ONE, exact="mittag_leffler(t^0.7, 0.7)"),
    "a narrow bump": custom(T, "y' = exp(-1e4*(t - 7.3)^2)", "y(0) = 0", exact="sqrt(pi)/200*(1 + erf(100*(t - 7.3)))"),
    "a short pulse": custom(
        T,
        "caputo(y, 0.5) = where(abs(t - 5) < 0.001, 1, 0)",
        "y(0) = 0",
        exact="(max(t - 4.999, 0)^0.5 - max(t - 5.001, 0)^0.5)/gamma(1.5)",
    ),
    "a switch in the state": custom(
        {"t": [0, 3]}, "y' = where(y < 1, 1, 3)", "y(0) = 0", exact="where(t < 1, t, 3*t - 2)"
    ),
    "Abel's equation": custom(T, "fractional_integral(y, 0.5) = t", [], exact="sqrt(t)/gamma(1.5)"),
    "a nonlinear integrand": custom(
        T, "y + fractional_integral(y^2, 0.5) = sqrt(t) + t^1.5/gamma(2.5)", [], exact="sqrt(t)"
    ),
    "an order that crosses 1 again and again": custom(
        {"t": [0, 6]},
        "caputo(y, a) + y = caputo(cos(t), a) + cos(t)",
        REST,
        parameters={"a": "1 + 0.5*sin(3*t)"},
        exact="cos(t)",
    ),
    "a boundary layer": custom(X, "1e-4*y'' = y'", ["y(0) = 0", "y(1) = 1"], exact="exp((x - 1)*1e4)"),
    "two ends, just above 1": custom(X, "caputo(y, 1.05) = gamma(2.05)", ["y(0) = 0", "y(1) = 0"], exact="x^1.05 - x"),
    "a half line": custom({"x": [0, math.inf]}, "y'' = y", ONE, exact="exp(-x)"),
    "the whole line": custom(
        {"x": [-math.inf, math.inf]}, "fractional_laplacian(y, 1) + y = 2/(1 + x^2)^2", [], exact="1/(1 + x^2)"
    ),
    "diffusion-wave": custom(
        XT,
        "caputo(u, 1.5, t) = diff(u, x, 2)",
        [*SINE, "diff(u, t)(x, 0) = 0"],
        "u",
        exact="mittag_leffler(-pi^2*t^1.5, 1.5)*sin(pi*x)",
    ),
    "an order in x and t, nonlinear": custom(
        XT,
        "caputo(u, a, t) - diff(u, x, 2) + u^2 = 2*t^(2 - a)/gamma(3 - a)*sin(pi*x) + pi^2*w + w^2",
        SINE,
        "u",
        parameters={"a": "0.5 + 0.3*x*t", "w": "(1 + t^2)*sin(pi*x)"},
        exact="w",
    ),
    "space-fractional": custom(
        XT,
        "diff(u, t) = caputo(u, 1.6, x) + x^3 - t*6*x^1.4/gamma(2.4)",
        ["u(0, t) = 0", "u(1, t) = t", "u(x, 0) = 0"],
        "u",
        exact="t*x^3",
    ),
    "time first, Neumann and Robin": custom(
        {"t": [0, 1], "x": [0, 1]},
        "diff(u, t) = diff(u, x, 2)",
        ["u(0, x) = cos(x)", "diff(u, x)(t, 0) = 0", "diff(u, x)(t, 1) + u(t, 1) = exp(-t)*(cos(1) - sin(1))"],
        "u",
        exact="exp(-t)*cos(x)",
    ),
    "a drifting Cauchy law": FFPL
    | {
        "alpha": 1,
        "sigma": 1,
        "diffusion": 0,
        "drift": 1,
        "initial": "1/(1 + x^2)",
        "exact": "(1 + t)/((1 + t)^2 + (x - t)^2)",
    },
}


@pytest.mark.parametrize("equation", CLOSED_FORMS.values(), ids=CLOSED_FORMS)
def test_closed_forms(equation):
    solution = fracreg.solve({"equation": equation})
    size = np.abs(
        solution.on_grid(
            solution.problem.outputs[0],
            [np.linspace(*ends, 99) for ends in solution.output.ranges(solution.problem.axes)],
        )
    ).max()
    assert solution.scalars["max_error"] <= 1e-8 * size


@pytest.mark.parametrize(
    ("equation", "status", "words"),
    [
        (custom(T, "y' = y^2", ONE), "diverged", "blows up near t = 1,"),
        (custom(T, "caputo(y, 0.8) = y^2", ONE), "diverged", "t = 0.6288"),
        (custom({"x": [0, 5]}, "y'' + 2/x*y' + y^1.5 = 0", REST), "failed", "leaves the real numbers near x = 3.654"),
        (custom(T, "y' = -1/y", ONE), "failed", "t = 0.5:"),
        (custom({"t": [0, 2]}, "caputo(y, 0.5 + 0.5*t) = -y", REST), "failed", "not smooth enough"),
        (custom(X, "y'' + 4*exp(y) = 0", ["y(0) = 0", "y(1) = 0"]), "failed", "no solution"),
        (custom({"t": [0, 40]}, "y'' = y", ["y(0) = 1", "y'(0) = -1"]), "inaccurate", "estimated"),
    ],
)
def test_a_problem_with_no_trustworthy_solution_says_so(equation, status, words):
    with pytest.raises(fracreg.RunError, match=words) as failure:
        fracreg.solve({"equation": equation})
    assert failure.value.status == status


def test_the_number_of_elements_grows_linearly_with_the_range():
    def elements(end):
        equation = custom({"t": [0, end]}, "caputo(y, 0.5) + y = cos(t)", ONE)
        return len(fracreg.solve({"equation": equation, "tolerance": 1e-9}).edges[0])

    assert elements(5000) < 11 * elements(500)


def test_a_chain_of_equations_matches_its_modes():
    from pymittagleffler import mittag_leffler

    names, shape = [f"y{i}" for i in range(100)], np.sin(20 * np.pi * np.arange(1, 101) / 101)
    equations = [
        f"caputo({y}, 0.8) = {a} - 2*{y} + {b}"
        for a, y, b in zip(["0", *names[:-1]], names, [*names[1:], "0"], strict=True)
    ]
    solution = fracreg.solve(
        {"equation": custom(T, equations, [f"{y}(0) = {v}" for y, v in zip(names, shape, strict=True)], names)}
    )
    decay = mittag_leffler(complex(-4 * math.sin(10 * math.pi / 101) ** 2 * 10**0.8), 0.8, 1.0).real
    np.testing.assert_allclose([solution[y](10) for y in names], decay * shape, atol=1e-9)


def test_mass_is_kept_on_the_line_and_lost_on_an_interval():
    dataset = fracreg.run(
        {
            "equation": FFPL,
            "tolerance": 1e-6,
            "variants": {"ends": {"none": {}, "absorbing": {"equation": {"domain": [-4, 4]}}}},
        },
        workers=0,
    )
    np.testing.assert_allclose(dataset["mass"].sel(ends="none"), math.sqrt(math.pi), rtol=1e-6)
    assert (dataset["mass"].sel(ends="absorbing").diff("t") < 0).all()


@pytest.mark.parametrize(
    ("equation", "point", "value"),
    [
        (custom({"t": [0, 200]}, "caputo(y, 0.5) = caputo(sin(t), 0.5)", "y(0) = 0"), [200], math.sin(200)),
        (custom(T, "y = fractional_integral(where(t > 1, 1, 0), 0.5)", []), [10], 3 / math.gamma(1.5)),
        (custom(T, "caputo(y, 0.5) = caputo(abs(t - 1), 0.5)", ONE), [10], 9),
        (
            custom({"t": [0, 30]}, "y' = where(sin(2*pi*t) > 0.99999, 1, 0)", "y(0) = 0"),
            [30],
            30 * math.acos(0.99999) / math.pi,
        ),
        (custom({"t": [0, 100]}, "y' = 1e4*exp(-((t - 33.3333)/1e-4)^2)", ONE), [100], 1 + math.sqrt(math.pi)),
        (custom(T, "caputo(y, 0.02) = gamma(1.02)", ONE), [10], 1 + 10**0.02),
        (custom(X, "y'' = log(y - 2) - log(1 + x)", ["y(0) = 3", "y(1) = 4"]), [0.5], 3.5),
        (custom(XT, "diff(u, t) = riemann_liouville(diff(u, x, 2), 0.5, t)", SINE, "u"), [0.5, 1], erfcx(math.pi**2)),
        (
            custom(XT, "caputo(u, 0.5, t) = diff(u, x, 2)", ["u(x, 0) = 0", "u(0, t) = 1", "u(1, t) = 0"], "u"),
            [0.5, 1],
            0.5 - sum(2 * (-1) ** (n // 2) / (n * math.pi) * erfcx((n * math.pi) ** 2) for n in range(1, 4000, 2)),
        ),
    ],
)
def test_what_a_fixed_rule_or_scan_would_miss(equation, point, value):
    solution = fracreg.solve({"equation": equation})
    assert solution[solution.problem.outputs[0]](*point) == pytest.approx(value, rel=3e-8)


@pytest.mark.parametrize(
    "equation",
    [
        FFPL | {"alpha": 1.5, "drift": 0, "steady": True},
        custom({"x": [0, math.inf]}, "y'' = 0", ONE),
        custom({"x": [0, "pi"]}, "y'' = -y", ["y(0) = 0", "y(pi) = 0"]),
    ],
)
def test_a_problem_with_no_single_solution_is_never_ok(equation):
    with pytest.raises(fracreg.RunError):
        fracreg.solve({"equation": equation, "tolerance": 1e-3})
