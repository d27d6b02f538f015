"""Seeded problems with delays and with every kernel. The truths are closed forms or Laplace inversions."""

import math

import numpy as np
from scipy.special import gamma

from drawn_cases import Case, decades, inverse_laplace
from support import custom


def _driven(operator, symbol, draw, stop=None):
    """operator + k y = t exp(-t/tau) from rest, given the operator's Laplace symbol."""
    stop, rate = stop or draw.decades(-1, 3), draw.decades(-1, 1)
    tau = stop * draw.decades(-3, 0)
    equation = custom({"t": [0, stop]}, f"{operator} + {rate}*y = t*exp(-t/{tau})", "y(0) = 0")
    t = np.append(decades(stop), stop * np.array([0.003, 0.03, 0.3]))
    return Case(equation, [t], {"y": inverse_laplace(lambda s: (s + 1 / tau) ** -2 / (symbol(s) + rate), t)})


def tempered(draw):
    order, rate = draw.uniform(0.05, 0.99), draw.decades(-3, 2)
    return _driven(f"tempered_caputo(y, {order}, {rate})", lambda s: (s + rate) ** order, draw)


def caputo_fabrizio(draw):
    order = draw.uniform(0.02, 0.999)
    return _driven(f"caputo_fabrizio(y, {order})", lambda s: s / (s + order * (1 - s)), draw)


def atangana_baleanu(draw):
    order = draw.uniform(0.02, 0.999)
    return _driven(f"atangana_baleanu(y, {order})", lambda s: 1 / (1 - order + order * s**-order), draw)


def distributed(draw):
    low, high, tilt = draw.choice(0, draw.uniform(0, 0.4)), draw.choice(1, draw.uniform(0.5, 1)), draw.uniform(-5, 5)

    def symbol(s):
        return (np.exp(high * (np.log(s) + tilt)) - np.exp(low * (np.log(s) + tilt))) / (np.log(s) + tilt)

    return _driven(f"integral(exp({tilt}*a)*caputo(y, a), a, {low}, {high})", symbol, draw)


def own_kernel(draw):
    power, rate = draw.choice(0.97, draw.uniform(0.05, 0.95)), draw.decades(-2, 1)
    operator = f"convolution(exp(-{rate}*t)*t^-{power}/{gamma(1 - power)}, y')"
    return _driven(operator, lambda s: s * (s + rate) ** (power - 1), draw)


def brief_kernel(draw):
    rate, stop = draw.decades(2, 7), draw.decades(0, 1)
    equation = custom({"t": [0, stop]}, f"y' + y + convolution({rate}*exp(-{rate}*t), y) = 0", "y(0) = 1")
    t = np.append(decades(stop), stop / 3)
    return Case(equation, [t], {"y": inverse_laplace(lambda s: 1 / (s + 1 + rate / (s + rate)), t)})


def oscillating_kernel(draw):
    omega, gain, stop = draw.decades(0, 1.3), draw.decades(-0.5, 1), draw.uniform(2, 8)
    equation = custom({"t": [0, stop]}, f"y' = -{gain}*convolution(cos({omega}*t), y)", "y(0) = 1")
    t, square = np.linspace(0, stop, 23), omega**2 + gain
    return Case(equation, [t], {"y": (omega**2 + gain * np.cos(math.sqrt(square) * t)) / square})


def hadamard(draw):
    order, start, rate = draw.uniform(0.1, 0.99), draw.decades(-3, 3), draw.decades(-1, 1)
    logarithms = decades(draw.uniform(0.5, 20), 5)
    t = start * np.exp(logarithms)
    equation = custom({"t": [start, t[-1]]}, f"caputo_hadamard(y, {order}) = -{rate}*y", f"y({start}) = 1")
    return Case(equation, [t], {"y": inverse_laplace(lambda s: s ** (order - 1) / (s**order + rate), logarithms)})


def _by_steps(order, rate, lag, history, t):
    """D^order y = -rate y(t - lag) from 1, after a constant history."""
    total = 1 + 0 * t
    for step in range(1, int(t.max() / lag) + 2):
        for share, begun in ((history, step - 1), (1 - history, step)):
            total += (
                share * (-rate) ** step * np.maximum(t - begun * lag, 0) ** (step * order) / gamma(step * order + 1)
            )
    return total


def constant_delay(draw):
    order, lag, history = draw.choice(1, draw.uniform(0.15, 1)), draw.decades(-3, 3), draw.choice(1, 0, -0.5)
    rate, stop = draw.uniform(0.2, 1.5) / lag**order, lag * draw.uniform(1.5, 7)
    equation = custom(
        {"t": [0, stop]}, f"caputo(y, {order}) = -{rate}*y(t - {lag})", "y(0) = 1", history={"y": history}
    )
    t = np.append(np.linspace(0, stop, 17), lag * 1.0001)
    return Case(equation, [t], {"y": _by_steps(order, rate, lag, history, t)})


def pantograph(draw):
    order, share, stop = draw.uniform(0.2, 1), draw.uniform(0.1, 0.9), draw.uniform(0.5, 3)
    equation = custom({"t": [0, stop]}, f"caputo(y, {order}) = -y({share}*t)", "y(0) = 1")
    t, n = decades(stop), np.arange(90)[:, None]
    terms = (-(t**order)) ** n * share ** (order * n * (n - 1) / 2) / gamma(order * n + 1)
    return Case(equation, [t], {"y": terms.sum(axis=0)})


def varying_delay(draw):
    order, swing = draw.uniform(0.2, 1), draw.uniform(0.1, 0.9)
    argument = f"t - {draw.choice(swing, 1)} - {swing}*sin({draw.uniform(0.5, 3)}*t)"
    equation = f"caputo(y, {order}) + y({argument})^2 = caputo(cos(t), {order}) + cos({argument})^2"
    t = np.linspace(0, 4, 17)
    return Case(custom({"t": [0, 4]}, equation, [], history={"y": "cos(t)"}), [t], {"y": np.cos(t)})


def echo_of_a_pulse(draw):
    lag, centre, width = draw.uniform(20, 70), draw.uniform(1, 25), draw.decades(-3, -1)
    equations = [f"y = exp(-((t - {centre})/{width})^2)", f"z' = y(t - {lag})/{width}"]
    equation = custom({"t": [0, 100]}, equations, "z(0) = 0", ["y", "z"], history={"y": 0})
    return Case(equation, [[lag + centre, 100]], {"z": math.sqrt(math.pi) * np.array([0.5, 1])})


def delay_in_space(draw):
    order, lag, rate = draw.uniform(0.3, 1), draw.uniform(0.3, 1), draw.uniform(0.3, 1.5)
    equation = f"caputo(u, {order}) = diff(u, x, 2) + u - {rate}*u(x, t - {lag})"
    equation = custom(
        {"x": [0, "pi"], "t": [0, 2]}, equation, ["u(0, t) = 0", "u(pi, t) = 0"], "u", history={"u": "sin(x)"}
    )
    t = np.linspace(0.1, 2, 9)
    return Case(equation, [np.full(9, math.pi / 2), t], {"u": _by_steps(order, rate, lag, 1, t)}, 1e-6)


def two_sided(draw):
    """Under a constant load the solution is x^left (1 - x)^right (Ervin, Heuer and Roop, Math. Comp. 87, 2018)."""
    order = draw.uniform(1.4, 1.9)
    left = order - 1 + (2 - order) * draw.uniform(0.05, 0.95)
    right = order - left
    share = math.sin(math.pi * left) / (math.sin(math.pi * left) + math.sin(math.pi * right))
    load = -gamma(order + 1) * math.sin(math.pi * order) / (math.sin(math.pi * left) + math.sin(math.pi * right))
    equation = f"{share}*riemann_liouville(y, {order}) + {1 - share}*riemann_liouville_right(y, {order}) = {-load}"
    x = np.array([0.001, 0.2, 0.5, 0.9, 0.999])
    return Case(custom({"x": [0, 1]}, equation, ["y(0) = 0", "y(1) = 0"]), [x], {"y": x**left * (1 - x) ** right}, 1e-7)


def right_sided(draw):
    order, rate, stop = draw.uniform(0.5, 0.99), draw.decades(-1, 1), draw.uniform(0.5, 5)
    equation = custom({"x": [0, stop]}, f"caputo_right(y, {order}) = -{rate}*y", f"y({stop}) = 1")
    gaps = stop * np.array([0.001, 0.1, 0.5, 1])
    return Case(
        equation, [stop - gaps], {"y": inverse_laplace(lambda s: s ** (order - 1) / (s**order + rate), gaps)}, size=1
    )


KINDS = [
    tempered,
    caputo_fabrizio,
    atangana_baleanu,
    distributed,
    own_kernel,
    brief_kernel,
    oscillating_kernel,
    hadamard,
    constant_delay,
    pantograph,
    varying_delay,
    echo_of_a_pulse,
    delay_in_space,
    two_sided,
    right_sided,
]
