"""Changes of a problem that must not change its answer. They need no oracle."""

import math
import re

import numpy as np
import pytest

import fracreg
from drawn_cases import Draw
from support import custom

TOLERANCE = 1e-7
LOADS = (
    "exp(-30*{t} - 1)",
    "exp(-((({t}) - 0.6)/0.002)^2 - 1)/0.002",
    "where(0.3 < {t} < 0.31, 40, 0)/[1 + {t}]",
    "abs({t} - 0.45)^0.5/[2 + sin(9*{t})]",
)
RESPONSES = ("{y}", "{y}^3", "{y}/[1 + {y}^2]", "max({y} - 0.7, 0)", "{y}*exp(-{y} - 1)")


def in_time(draw):
    """A function that solves a changed problem, and gives its answer in the first problem's terms."""
    order, load, response = draw.uniform(0.2, 1.9), draw.choice(*LOADS), draw.choice(*RESPONSES)

    def changed(shift=0.0, stretch=1.0, size=1.0, longer=1.0, rewrite=plainly):
        t, y = f"((t - {shift})/{stretch})", f"(y/{size})"
        text = f"{stretch**order}*caputo(y, {order})/{size} + {response.format(y=y)} = {load.format(t=t)}"
        conditions = [f"y({shift}) = {size / 2}", f"y'({shift}) = 0"][: math.ceil(order)]
        solution = solve(custom({"t": [shift, shift + stretch * longer]}, rewrite(text), conditions))
        return solution["y"](shift + stretch * np.linspace(0.013, 0.99, 40)) / size

    return changed


def with_memory(draw):
    order, load, lag = draw.uniform(0.3, 1), draw.choice(*LOADS), draw.uniform(0.1, 0.6)
    kernel = draw.choice("exp(-3*{t} - 1)/sqrt({t})", "cos(9*{t})/[1 + {t}]")

    def changed(shift=0.0, stretch=1.0, size=1.0, longer=1.0, rewrite=plainly):
        t, lags = f"((t - {shift})/{stretch})", f"(t/{stretch})"
        memory = f"convolution({kernel.format(t=lags)}, y)/{stretch} + y(t - {lag * stretch})"
        text = f"({stretch**order}*tempered_caputo(y, {order}, {1 / stretch}) + {memory})/{size} = {load.format(t=t)}"
        history = {"y": f"{size}*cos({t})"}
        solution = solve(custom({"t": [shift, shift + stretch * longer]}, rewrite(text), [], history=history))
        return solution["y"](shift + stretch * np.linspace(0.013, 0.99, 40)) / size

    return changed


def in_space(draw):
    load, response = draw.choice(*LOADS), draw.choice(*RESPONSES[:3])
    conductivity = draw.choice("1", "where({t} < 0.7, 1, 9)", "2 + tanh(({t} - 0.2)/1e-4)")

    def changed(shift=0.0, stretch=1.0, size=1.0, longer=1.0, rewrite=plainly):
        x, y = f"((x - {shift})/{stretch})", f"(y/{size})"
        flux = f"({conductivity.format(t=x)})*y'"
        text = f"-{stretch**2}*diff({flux}, x)/{size} + {response.format(y=y)} = {load.format(t=x)}"
        conditions = [f"y({shift}) = {size / 2}", f"y'({shift + stretch}) = 0"]
        solution = solve(custom({"x": [shift, shift + stretch]}, rewrite(text), conditions))
        return solution["y"](shift + stretch * np.linspace(0.013, 0.99, 40)) / size

    return changed


def in_the_plane(draw):
    load, response = draw.choice(*LOADS[:1], "sin(9*{t})/[2 + {t}]"), draw.choice(*RESPONSES[:3])
    shape = draw.choice("box", "ball")

    def changed(shift=0.0, stretch=1.0, size=1.0, longer=1.0, rewrite=plainly):
        x, y, u = f"((x - {shift})/{stretch})", f"((y + {shift})/{stretch})", f"(u/{size})"
        text = f"-{stretch**2}*laplacian(u)/{size} + {response.format(y=u)} = {load.format(t=x)}*(1 + {y})"
        wall = f"boundary({stretch}*normal_derivative(u) + u) = {size / 2}"
        domain = {"x": [shift, shift + stretch], "y": [-shift, stretch - shift]}
        solution = solve(custom(domain, rewrite(text), wall, "u", shape=shape))
        along = stretch * np.linspace(0.16, 0.84, 40)
        return solution["u"](along + shift, along - shift) / size

    return changed


def solve(equation):
    return fracreg.solve({"equation": equation, "tolerance": TOLERANCE})


def respelt(text):
    """With exp(a - 1) as a product, and quotients as powers."""
    return re.sub(r"/\[(.*?)\]", r"*(\1)^-1", text).replace(" - 1)", ")*exp(-1)")


def plainly(text):
    return text.replace("[", "(").replace("]", ")")


@pytest.mark.parametrize(
    ("family", "seed"),
    [(in_time, seed) for seed in range(8)]
    + [(each, seed) for each in (in_space, with_memory, in_the_plane) for seed in range(3)],
)
def test_the_answer_stays(family, seed):
    draw = Draw(seed)
    changed = family(draw)
    plain = changed()
    for change in (
        {"shift": draw.uniform(-300, 300)},
        {"stretch": draw.decades(-8, 8)},
        {"size": draw.decades(-20, 20)},
        {"longer": draw.decades(0.5, 1.3)},
        {"rewrite": respelt},
    ):
        found = changed(**change)
        assert np.abs(found - plain).max() <= 10 * TOLERANCE * np.abs(plain).max(), change
