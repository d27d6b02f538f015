"""Seeded problems in space of the kinds that mislead solvers, with truths from closed forms or Laplace inversion."""

import math

import numpy as np
from scipy.special import gamma

from drawn_cases import Case, decades, inverse_laplace
from support import custom


def flashing_source(draw):
    stop, speed = draw.decades(1.3, 3), draw.choice(0, 0.1)
    when, where, sharp = stop * draw.uniform(0.1, 0.7), draw.uniform(0.4, 0.6), draw.decades(2.5, 3.5)
    source = f"exp(-{sharp}*((x - {where} - {speed}*(t - {when}))^2 + (t - {when})^2))"
    conditions = ["u(x, 0) = 0", "diff(u, x)(0, t) = 0", "diff(u, x)(1, t) = 0"]
    equation = custom({"x": [0, 1], "t": [0, stop]}, f"diff(u, t) = diff(u, x, 2) + {source}", conditions, "u")
    return Case(equation, [[0.2], [stop]], {"u": [math.pi / sharp]}, 1e-6, 3 * math.pi / sharp)


def thin_layer(draw):
    centre, width, ratio = draw.uniform(0.1, 0.9), draw.choice(0, draw.decades(-7, -2)), draw.decades(-3, 3)
    side = f"tanh((x - {centre})/{width})" if width else f"sign(x - {centre})"
    resistance = f"(1 + {ratio} + ({ratio} - 1)*{side})/2"
    equation = custom({"x": [0, 1]}, f"diff(y'/({resistance}), x) = 0", ["y(0) = 0", "y(1) = 1"])

    def total(x):
        distance = np.abs(x - centre)
        rounded = width * np.log1p(np.exp(-2 * distance / width)) if width else 0
        return (1 + ratio) * x + (ratio - 1) * (distance + rounded)

    x = np.append(np.linspace(0, 1, 11), centre + width * np.array([-1, 0, 2]))
    return Case(equation, [x], {"y": (total(x) - total(0)) / (total(1) - total(0))})


def narrow_start(draw):
    centre, width, stop = draw.choice(0, draw.decades(1, 4)), draw.decades(-3, 0), draw.decades(-1, 2)
    start = f"u(x, 0) = exp(-((x - {centre})/{width})^2)"
    equation = custom({"x": [-math.inf, math.inf], "t": [0, stop]}, "diff(u, t) = diff(u, x, 2)", start, "u")
    t = np.append(0, decades(stop, 7))
    spread = np.sqrt(width**2 + 4 * t)
    return Case(equation, [centre + 0.7 * spread, t], {"u": width / spread * math.exp(-0.49)}, 1e-6, 1)


def early_times(draw):
    order, stop = draw.choice(1, draw.uniform(0.4, 1)), draw.decades(0, 3)
    conditions = ["u(x, 0) = 1", "u(0, t) = 0", "diff(u, x)(1, t) = 0"]
    equation = custom({"x": [0, 1], "t": [0, stop]}, f"caputo(u, {order}, t) = diff(u, x, 2)", conditions, "u")
    t = decades(stop)
    x = np.minimum(t ** (order / 2), 0.5)

    def transform(s):
        root = s ** (order / 2)
        return (1 - (np.exp(-root * x[:, None]) + np.exp(-root * (2 - x[:, None]))) / (1 + np.exp(-2 * root))) / s

    return Case(equation, [x, t], {"u": inverse_laplace(transform, t)}, 1e-6, 1)


def cancelling_right_side(draw):
    order, rate = draw.uniform(0.1, 0.95), draw.uniform(0.2, 2)
    side, transform = draw.choice(
        (f"exp(-{rate}*x) - 1", lambda s: -rate / (s + rate) / s),
        (f"1 - exp(-{rate}*x)*(1 + {rate}*x)", lambda s: (rate / (s + rate)) ** 2 / s),
    )
    x = decades(1, 12)
    equation = custom({"x": [0, 1]}, f"fractional_integral(y, {order}) = {side}", [])
    return Case(equation, [x], {"y": inverse_laplace(lambda s: s**order * transform(s), x)})


def corner(draw):
    order, reach, place = draw.uniform(0.1, 0.9), draw.decades(-1, 1), draw.choice(0, 0, draw.uniform(-5, 5))
    equation = custom({"x": [place - reach, place + reach]}, f"y = caputo(abs(x - {place}), {order})", [])
    x = reach * np.array([-0.9, -0.1, 1e-4, 0.3, 0.99])
    truth = (2 * np.maximum(x, 0) ** (1 - order) - (x + reach) ** (1 - order)) / gamma(2 - order)
    return Case(equation, [place + x], {"y": truth})


def two_layers(draw):
    order, edge, second = draw.choice(1, draw.uniform(0.4, 1)), draw.uniform(0.2, 0.8), draw.decades(-2, 1)
    when = draw.choice(0, draw.uniform(0.1, 0.6))
    equation = custom(
        {"x": [0, 1], "t": [0, 1]},
        f"caputo(u, {order}, t) = diff(where(x < {edge}, 1, {second})*diff(u, x), x)",
        ["u(x, 0) = 0", f"u(0, t) = heaviside(t - {when})", "u(1, t) = 0"],
        "u",
    )

    def at_the_edge(s):
        root = s ** (order / 2)
        intake = math.sqrt(second) / np.tanh(root * (1 - edge) / math.sqrt(second))
        return 1 / (np.cosh(root * edge) + intake * np.sinh(root * edge)) / s

    since = decades(1 - when, 3)
    return Case(equation, [np.full(3, edge), when + since], {"u": inverse_laplace(at_the_edge, since)}, 1e-6, 1)


def nonlinear_diffusion(draw):
    """In the end, u + k u³/3 is a straight line."""
    factor = draw.uniform(1, 20)
    equation = custom(
        {"x": [0, 1], "t": [0, 5]},
        f"diff(u, t) = diff((1 + {factor}*u^2)*diff(u, x), x)",
        [f"u(x, 0) = {draw.choice(0, 1)}", "u(0, t) = 0", "u(1, t) = 1"],
        "u",
    )
    u = np.array([0.1, 0.5, 0.9])
    return Case(equation, [(u + factor * u**3 / 3) / (1 + factor / 3), np.full(3, 5)], {"u": u}, 1e-5, 1)


def degenerate_diffusion(draw):
    """Barenblatt's solution, with the equation in either form."""
    height = draw.uniform(0.5, 1.2)
    right = draw.choice("diff(u^2, x, 2)", "diff(2*u*diff(u, x), x)")
    conditions = [f"u(x, 1) = max({height} - x^2/12, 0)", "u(-5, t) = 0", "u(5, t) = 0"]
    equation = custom({"x": [-5, 5], "t": [1, 1.5]}, f"diff(u, t) = {right}", conditions, "u")
    x, spread = np.linspace(0, 5, 21), 1.5 ** (1 / 3)
    truth = np.maximum(height - (x / spread) ** 2 / 12, 0) / spread
    return Case(equation, [x, np.full(21, 1.5)], {"u": truth}, 5e-3, height)


def thin_front(draw):
    width = draw.decades(-2.2, -1.7)
    equation = custom(
        {"x": [0, 1], "t": [0, 0.6]},
        f"diff(u, t) + u*diff(u, x) = {width / 4}*diff(u, x, 2)",
        [f"u(x, 0) = (1 - tanh((x - 0.3)/{width}))/2", "u(0, t) = 1", "u(1, t) = 0"],
        "u",
    )
    offsets = np.array([-3, -0.5, 0, 1])
    return Case(equation, [0.6 + width * offsets, np.full(4, 0.6)], {"u": (1 - np.tanh(offsets)) / 2}, 1e-4)


def beam_with_a_patch_load(draw):
    length, half = draw.decades(-1, 2), draw.decades(-4, -1)
    ends = [f"y({end}) = 0" for end in (0, length)] + [f"y''({end}) = 0" for end in (0, length)]
    load = f"where(abs(x/{length} - 0.5) < {half}, 1, 0)"
    equation = custom({"x": [0, length]}, f"diff(y, x, 4) = {load}", ends)
    return Case(equation, [[length / 2]], {"y": [length**4 * half * (1 - 2 * half**2 + half**3) / 24]})


def neck(draw):
    """A conductance that vanishes at a wall, in each form that hides it."""
    power, x = draw.uniform(0.2, 0.8), np.array([0, 1e-30, 1e-12, 1e-4, 0.5, 1])
    text, unknowns, truth = draw.choice(
        (f"diff(x^{power}*(1 + y)*y', x) = 0", "y", np.sqrt(1 + 3 * x ** (1 - power)) - 1),
        ([f"x^{power}*y' = q", "q' = 0"], ["y", "q"], x ** (1 - power)),
    )
    equation = custom({"x": [0, 1]}, text, ["y(0) = 0", "y(1) = 1"], unknowns)
    return Case(equation, [x], {"y": truth}, draw.decades(-7, -3))


def source_with_a_pole(draw):
    rest, x = draw.uniform(0.2, 0.8), np.array([0, 0.5])
    equation = custom({"x": [0, 1]}, f"-y'' = x^({rest} - 1)", ["y'(0) = 0", "y(1) = 0"])
    return Case(equation, [x], {"y": (1 - x ** (1 + rest)) / rest / (1 + rest)}, draw.decades(-8, -3))


KINDS = [
    flashing_source,
    thin_layer,
    narrow_start,
    early_times,
    cancelling_right_side,
    corner,
    two_layers,
    nonlinear_diffusion,
    degenerate_diffusion,
    thin_front,
    beam_with_a_patch_load,
    neck,
    source_with_a_pole,
]
