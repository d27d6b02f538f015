import math

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fracreg.api import Axis, Program, Scope, StudyError, evaluate
from fracreg.language.switches import breakpoints
from fracreg.language.tree import walk
from fracreg.registry import registry

AXIS = Axis("x", 0, 3)
FUNCTIONS = {entry.component.name: entry.component for entry in registry().of_kind("function")}


def read(text, **parameters):
    return Scope([AXIS], ["y"], parameters).formula("key", text, unknowns=True)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2*3^2", 19),
        ("-x^2", -4),
        ("2^-1 + 2**3**2", 512.5),
        ("8/2/2 - 1 - 1", 0),
        ("−2·x² ÷ 4 + π", math.pi - 2),
        ("where(1 < x <= 2, 5, 7) + where(x > 2, 1, 0)", 5),
        ("min(x, 1, 3) + max(x, 1)", 3),
        ("mittag_leffler(-x, 1) + mittag_leffler(x^2, 2, 2)", math.exp(-2) + math.sinh(2) / 2),
        ("gamma(-0.5)", -2 * math.sqrt(math.pi)),
        ("diff(x^3*log(x), x, 2)", 12 * math.log(2) + 10),
        ("caputo(x^2.5 + 1, 1.5) + fractional_integral(1, 0.5)", 2 * math.gamma(3.5) + 2**0.5 / math.gamma(1.5)),
        ("caputo(sqrt(x), 0.25*x)", math.gamma(1.5)),
        ("riemann_liouville(1, 0.5)", 1 / math.sqrt(2 * math.pi)),
    ],
)
def test_values(text, value):
    assert evaluate(read(text), {"x": 2.0}) == pytest.approx(value, rel=1e-13, abs=1e-13)


def test_a_users_names_win_where_no_call_is_meant():
    formula = read("gamma*gamma(4) + e + lambda + α(x)", **{"α": "lambda*x", "gamma": 2, "e": 10, "lambda": 100})
    assert evaluate(formula, {"x": 2.0}) == 322


@pytest.mark.parametrize(
    "name", [name for name, each in FUNCTIONS.items() if len(getattr(each, "slopes", "")) == 1 and not each.jumps]
)
def test_each_function_has_the_right_slope_and_the_same_values_in_torch(name):
    x = np.array([0.3, 0.8]) + (name == "acosh")
    slope = (evaluate(read(f"{name}(x)"), {"x": x + 1e-6}) - evaluate(read(f"{name}(x)"), {"x": x - 1e-6})) / 2e-6
    np.testing.assert_allclose(evaluate(read(f"diff({name}(x), x)"), {"x": x}), slope, rtol=1e-7)
    program = Program([read(f"{name}(y)")], [read("y").content], torch=True)
    np.testing.assert_allclose(program(program.bind({}), [torch.tensor(x)])[0], FUNCTIONS[name].values(x), rtol=1e-14)


def test_the_slope_of_mittag_leffler():
    for z in (0.0, -1.5):
        series = mpmath.nsum(lambda k, z=z: k * mpmath.mpf(z) ** (k - 1) / mpmath.gamma(0.7 * k + 1), [1, 200])
        assert evaluate(read("diff(mittag_leffler(x, 0.7), x)"), {"x": z}) == pytest.approx(float(series), rel=1e-11)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2x", "Write * to multiply"),
        ("1,5", "decimals"),
        ("(1.5).real", "operator"),
        ("__import__('os')", "expected"),
        ("x # note", '"#"'),
        ("sinn(x)", "Did you mean sin?"),
        ("rate*y", "rate is not defined"),
        ("sin(x, 2)", "1 argument"),
        ("where(x, 1, 2)", "comparison"),
        ("1/0", "finite"),
        ("y(x - 1)", "history is missing"),
        ("y(7)", "outside"),
        ("caputo(y)", "order"),
        ("caputo(y, -0.5)", "within"),
        ("caputo(y, y)", "unknowns"),
        ("caputo(y^2, 0.5)", "add an unknown"),
        ("diff(caputo(y, 0.5), x)", "riemann_liouville"),
        ("diff(where(x < 1, 1, 2)*y', x)", "only an equation can hold"),
        ("fractional_laplacian(y, 2.5)", "(0, 2]"),
        ("(" * 100 + "x" + ")" * 100, "nest"),
        ("x+" * 20_000, "characters"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(text, words):
    with pytest.raises(StudyError) as refusal:
        read(text)
    assert words in str(refusal.value)
    assert str(refusal.value).startswith("key = ")


def test_a_long_sum_needs_no_recursion():
    assert evaluate(read("diff(" + "+".join(f"x^{k % 3}" for k in range(3000)) + ", x)"), {"x": 1.0}) == 3000


def test_breakpoints_are_exact_even_inside_a_narrow_window():
    nodes = walk(read("where(abs(x - 2) < 2^-30, 1, 0) + max(x, 0.5)"))
    assert breakpoints(nodes, [read("x/2.5")], AXIS).tolist() == [0.5, 2 - 2**-30, 2, 2 + 2**-30, 2.5]


WORDS = [
    *"xy+-*/^()',<=",
    "0",
    "1.5",
    "1e308",
    "where",
    "caputo",
    "diff",
    "gamma",
    "abs",
    "mittag_leffler",
    "integral",
    " ",
]


@given(st.lists(st.sampled_from(WORDS), max_size=14).map("".join) | st.text(max_size=12))
def test_any_text_is_read_or_refused(text):
    try:
        formula = read(text)
    except StudyError as refusal:
        assert str(refusal).startswith("key = ")
    else:
        assert formula is read(text)
