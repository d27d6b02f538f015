"""Seeded problems in time of the kinds that mislead solvers, with truths from closed forms or Laplace inversion."""

import math

import numpy as np
from scipy.special import gamma, hyp2f1

from drawn_cases import Case, decades, inverse_laplace
from support import custom


def early_forcing(draw):
    order, rate, stop = draw.uniform(0.2, 1), draw.decades(-1, 3), draw.decades(2, 7)
    equation = custom({"t": [0, stop]}, f"caputo(y, {order}) = {rate}^{order}*exp(-{rate}*t)", "y(0) = 1")
    t = decades(stop, 12)
    return Case(equation, [t], {"y": 1 + inverse_laplace(lambda s: (rate / s) ** order / (s + rate), t)})


def narrow_pulse(draw):
    stop = draw.decades(0, 4)
    centre, width = stop * draw.choice(1, draw.uniform(0.05, 0.99)), stop * draw.decades(-7, -3)
    shape, area = draw.choice(("exp(-{}^2)", math.sqrt(math.pi)), ("sech({})^2", 2), ("max(1 - abs({}), 0)", 1))
    pulse = shape.format(f"((t - {centre})/{width})")
    equation = custom({"t": [0, stop]}, f"y' = {pulse}/{width} + cos(3*t/{stop})/{stop}", "y(0) = 0")
    t = np.array([centre / 2, centre, stop])
    return Case(equation, [t], {"y": np.sin(3 * t / stop) / 3 + area * (1 + np.sign(t - centre)) / 2})


def window_in_the_state(draw):
    low, width, slow = draw.uniform(1, 8), draw.decades(-5, -1), draw.decades(-2, -0.5)
    test = draw.choice(f"{low} < y < {low} + {width}", f"abs(y - {low} - {width}/2) < {width}/2")
    equation = custom({"t": [0, 25]}, f"y' = where({test}, {slow}, 1)", "y(0) = 0")
    return Case(equation, [[0.5, 25]], {"y": [0.5, 25 - width * (1 / slow - 1)]})


def barrier(draw):
    """It reflects the particle, which then has its first speed again."""
    distance, height = draw.decades(1, 3.5), draw.uniform(0.7, 5)
    equation = custom(
        {"t": [0, 3 * distance]},
        ["y' = v", f"v' = {2 * height}*y*exp(-y^2)"],
        [f"y(0) = -{distance}", "v(0) = 1"],
        ["y", "v"],
    )
    return Case(equation, [[distance / 2, 3 * distance]], {"v": [1, -1]})


def brief_crossing(draw):
    margin = draw.decades(-6, -2)
    equation = custom(
        {"t": [0, 6]},
        ["y'' = -y", f"z' = where(y > 1 - {margin}, 1, 0)"],
        ["y(0) = 0", "y'(0) = 1", "z(0) = 1"],
        ["y", "z"],
    )
    return Case(equation, [[1, 6]], {"z": [1, 1 + 2 * math.acos(1 - margin)]}, 1e-7)


def regrowth(draw):
    depth, form = draw.uniform(20, 200), draw.choice("switch", "ramp", "sine")
    rate = {"switch": "where(t < 1, -1, 1)", "ramp": "2*(t - 1)", "sine": "-pi/2*sin(pi*t)"}[form]
    return Case(custom({"t": [0, 2]}, f"y' = {depth}*{rate}*y", "y(0) = 1"), [[2]], {"y": [1]})


def step_of_strain(draw):
    order, soft, stiff = draw.choice(1, draw.uniform(0.1, 1)), draw.uniform(0.5, 3), draw.uniform(3, 20)
    when = draw.choice(0, draw.uniform(0.5, 5))
    equation = custom(
        {"t": [0, 10]},
        f"s + caputo(s, {order}) = {soft}*strain + {stiff}*caputo(strain, {order})",
        "s(0) = 0",
        "s",
        parameters={"strain": draw.choice(f"where(t > {when}, 1, 0)", f"heaviside(t - {when})")},
    )
    since = decades(10 - when, 6)
    return Case(
        equation,
        [when + since],
        {"s": inverse_laplace(lambda s: (soft + stiff * s**order) / (1 + s**order) / s, since)},
    )


def overflowing_quotient(draw):
    rate, stop, times = draw.decades(-1, 1), draw.decades(2, 3.5), draw.choice(2, 3)
    equation = custom({"t": [0, stop]}, f"y' = diff(exp({rate}*t)/(1 + exp({rate}*t)), t, {times})", "y(0) = 0")
    t = decades(stop, 5)
    share = 1 / (1 + np.exp(-rate * t))
    slope = share * (1 - share)
    truth = rate * (slope - 0.25) if times == 2 else rate**2 * slope * (1 - 2 * share)
    return Case(equation, [t], {"y": truth}, size=0.09 * rate ** (times - 1))


def small_orders(draw):
    order, factor, stop = draw.uniform(0.03, 0.3), draw.choice(0, draw.uniform(0.2, 3)), draw.decades(-1, 3)
    lower = round(order * draw.uniform(0.2, 0.9), 4)
    equation = custom({"t": [0, stop]}, f"caputo(y, {order}) + {factor}*caputo(y, {lower}) + y = 1", "y(0) = 0")
    t = decades(stop, 13)
    return Case(equation, [t], {"y": inverse_laplace(lambda s: 1 / (s**order + factor * s**lower + 1) / s, t)})


def nearly_not_integrable(draw):
    power, order = draw.uniform(0.7, 0.98), draw.choice(1, 2)
    conditions = ["y(0) = 0", "y'(0) = 0"][:order]
    damping = 3 if order > 1 else 0
    equation = custom({"t": [0, 2]}, f"caputo(y, {order}) + {damping}*y' + y = t^-{power}", conditions)
    t = decades(2)
    truth = inverse_laplace(lambda s: gamma(1 - power) * s ** (power - 1) / (s**order + damping * s + 1), t)
    return Case(equation, [t], {"y": truth})


def removable_singularity(draw):
    order, rate = draw.uniform(1.2, 2), draw.uniform(0.5, 3)
    form, function = draw.choice(
        ("sin({0})/{0}", lambda z: np.sin(z) / z), ("(1 - cos({0}))/{0}^2", lambda z: 2 * (np.sin(z / 2) / z) ** 2)
    )
    equation = {"name": "lane-emden", "alpha": order, "nonlinearity": "y", "exact": form.format(f"({rate}*x)")}
    x = decades(1)
    return Case(equation, [x], {"y": function(rate * x)})


def unbounded_start(draw):
    order, power, rate = draw.uniform(0.15, 0.95), draw.uniform(0.05, 0.9), draw.uniform(0.2, 3)
    text, conditions, transform = draw.choice(
        (
            f"riemann_liouville(y, {order}) = -{rate}*y",
            f"fractional_integral(y, 1 - {order})(0) = 1",
            lambda s: 1 / (s**order + rate),
        ),
        (
            f"y + {rate}*fractional_integral(y, {order}) = t^-{power}/gamma(1 - {power})",
            [],
            lambda s: s ** (power - 1) / (1 + rate * s**-order),
        ),
        (f"fractional_integral(y, {order}) = exp(-{rate}*t)", [], lambda s: s**order / (s + rate)),
    )
    t = decades(3, 3)
    return Case(custom({"t": [0, 3]}, text, conditions), [t], {"y": inverse_laplace(transform, t)})


def drift_that_jumps(draw):
    """The density settles to Laplace's."""
    pull = draw.uniform(1, 3)
    equation = {"name": "ffpl", "alpha": 2, "sigma": 0, "drift": f"-{pull}*sign(x)", "t_max": 100}
    x = np.array([-1, 0, 0.3])
    return Case(equation, [x, np.full(3, 100)], {"u": math.sqrt(math.pi) * pull / 2 * np.exp(-pull * np.abs(x))}, 1e-6)


def paired_fronts(draw):
    stop, order = draw.decades(1, 3), draw.choice(1, draw.uniform(0.3, 1))
    on, width = stop * draw.uniform(0.2, 0.8), stop * draw.decades(-4, -2.5)
    steep = 40 / width
    rise, fall = f"{steep}*(t - {on})", f"{steep}*(t - {on + width})"
    pulse = draw.choice(f"(tanh({rise}) - tanh({fall}))/2", f"1/(1 + exp(-{rise}))/(1 + exp({fall}))")
    equation = custom(
        {"t": [0, stop]}, ["y' = " + pulse, f"caputo(z, {order}) = 1"], ["y(0) = 0", "z(0) = 0"], ["y", "z"]
    )
    return Case(equation, [[on / 2, stop]], {"y": np.array([0, width])})


def dose_train(draw):
    order, period = draw.uniform(0.2, 0.9), draw.choice(12, 0.7, 24, 1.3)
    equation = custom(
        {"t": [0, 5.5 * period]}, f"caputo(y, {order}) = where(mod(t, {period}) < {period / 8}, 1, 0)", "y(0) = 0"
    )
    doses = np.round(period * np.arange(6), 10)
    since = np.maximum(doses[:, None] - doses, 0)
    truth = (since**order - np.maximum(since - period / 8, 0) ** order).sum(axis=1) / gamma(1 + order)
    return Case(equation, [doses], {"y": truth})


def singular_slope(draw):
    power, share = draw.uniform(0.1, 0.9), draw.decades(-5, 1)
    equation = custom({"t": [0, 3]}, f"y' = 1 + {share}*t^-{power}", "y(0) = 0")
    t = decades(3)
    return Case(equation, [t], {"y": t + share * t ** (1 - power) / (1 - power)}, draw.choice(1e-4, 1e-8))


def relay(draw):
    height = draw.uniform(0.5, 3)
    quarter = math.sqrt(2 * height)
    equation = custom({"t": [0, 9 * quarter]}, "y'' = -sign(y)", [f"y(0) = {height}", "y'(0) = 0"])
    return Case(equation, [quarter * np.arange(9)], {"y": height * np.cos(np.pi / 2 * np.arange(9))})


def rest_on_a_switch(draw):
    rate, t = draw.uniform(0.15, 2), np.linspace(0, 10, 21)
    equation = custom({"t": [0, 10]}, f"y' = -where(y > 0, {rate}, 0)", "y(0) = 1")
    return Case(equation, [t], {"y": np.maximum(1 - rate * t, 0)})


def waves_and_ramps(draw):
    speed, t = draw.uniform(0.5, 4), np.linspace(0.03, 5, 12)
    wave, truth = draw.choice(
        ("asin(sin({}))", lambda x: np.arcsin(np.sin(x))),
        ("acos(sin({}))", lambda x: np.arccos(np.sin(x))),
        ("floor({})", np.floor),
        ("log(1 + exp(400*({} - 1)))", lambda x: np.logaddexp(0, 400 * (x - 1))),
    )
    equation = custom({"t": [0, 5]}, f"y' = diff({wave.format(f'{speed}*t')}, t)", f"y(0) = {truth(0)}")
    return Case(equation, [t], {"y": truth(speed * t)})


def rounded_corners(draw):
    stop = draw.decades(1, 2.5)
    start, width = stop * draw.uniform(0.1, 0.9), stop * draw.decades(-3, -2)
    ramp = draw.choice("log(1 + exp(50*{0}))/50", "(sqrt({0}^2 + 1e-16) + {0})/2")
    ramps = [ramp.format(f"((t - {start + k * width})/{width})") for k in range(3)]
    equation = custom({"t": [0, stop]}, "y' = {} - 2*({}) + {}".format(*ramps), "y(0) = 0")
    return Case(equation, [[start / 2, stop]], {"y": np.array([0, width])}, 1e-6)


def late_feature(draw):
    order, gap = draw.uniform(0.2, 0.9), draw.choice(0, draw.decades(-4, -1))
    equation = custom({"t": [0, 1]}, f"y = fractional_integral(sqrt({1 + gap} - t), {order})", [])
    t = np.array([0.3, 0.9, 0.99, 1])
    truth = math.sqrt(1 + gap) * t**order / gamma(1 + order) * hyp2f1(-0.5, 1, 1 + order, t / (1 + gap))
    return Case(equation, [t], {"y": truth})


def regrowth_through_a_constraint(draw):
    rate, turn = draw.uniform(1, 3), draw.uniform(40, 80)
    equations = [f"a' = where(t < {turn}, -{rate}, {rate})*a + l", "b' = -l", "a = b"]
    equation = custom({"t": [0, 2 * turn]}, equations, ["a(0) = 1", "b(0) = 1"], ["a", "b", "l"])
    return Case(equation, [[0, 2 * turn]], {"a": np.ones(2)}, 1e-6)


def slow_decay_times_a_huge_amount(draw):
    rate = draw.decades(-19, -9)
    equation = custom({"t": [0, 3600]}, f"y' = (1 - exp(-{rate}*t))*{1 / rate}", "y(0) = 0")
    t = np.linspace(0, 3600, 7)
    return Case(equation, [t], {"y": t**2 / 2 * (1 - rate * t / 3 + (rate * t) ** 2 / 12)})


def tight_binding(draw):
    constant, t = draw.decades(-13, -5), np.linspace(0, 3, 10) + 0.05
    equations = ["B' = 1", f"(1 - c)*(B - c) = {constant}*c"]
    equation = custom({"t": [0, 3.1]}, equations, "B(0) = 0", ["B", "c"])
    total = 1 + t + constant
    return Case(equation, [t], {"c": 2 * t / (total + np.sqrt(total**2 - 4 * t))}, 1e-6)


def jump_beside_a_low_power(draw):
    step, power, t = draw.decades(-3, 0), draw.uniform(0.05, 0.5), np.array([0.5, 1.5, 3])
    equation = custom({"t": [0, 3]}, f"y' = diff(where(t > 1, {step} + (t - 1)^{power}, 0), t)", "y(0) = 0")
    return Case(equation, [t], {"y": (t > 1) * (step + np.abs(t - 1) ** power)})


def jump_in_the_unknowns(draw):
    speed, t = draw.uniform(0.7, 2), np.linspace(0.013, 3, 9)
    equation = custom(
        {"t": [0, 3]}, [f"p' = {speed}", "v' = diff(floor(p), t)"], ["p(0) = 0.5", "v(0) = 0"], ["p", "v"]
    )
    return Case(equation, [t], {"v": np.floor(0.5 + speed * t)})


def weak_resonance(draw):
    force, t = draw.decades(-11, -9), np.linspace(0, 3000, 50)
    equation = custom({"t": [0, 3000]}, f"y'' + y = 1 + {force}*cos(t)", ["y(0) = 1", "y'(0) = 0"])
    return Case(equation, [t], {"y": 1 + force * t * np.sin(t) / 2})


def twin_constraints(draw):
    constant, t = draw.decades(-13, -6), np.linspace(0.05, 3, 10)
    equations = ["B' = t", f"(1 - c)*(B' - c) = {constant}*c", f"(1 - d)*(t - d) = {2 * constant}*d"]
    total = 1 + t + constant
    equation = custom({"t": [0, 3.1]}, equations, "B(0) = 0", ["B", "c", "d"])
    return Case(equation, [t], {"c": 2 * t / (total + np.sqrt(total**2 - 4 * t))}, 1e-6)


def constants_that_cancel_or_overflow(draw):
    small, large = draw.decades(-17, -9), draw.uniform(800, 3000)
    rate, truth = draw.choice(
        (f"(1 - exp(-{small}))/{small}", 1 - small / 2),
        (f"1 - sqrt(1 - {small})", small / 2 + small**2 / 8),
        (f"exp({large})/exp({large} - 1)", math.e),
        (f"{large}*sinh({large}*t)/cosh({large})", 1),
    )
    return Case(custom({"t": [0, 1]}, f"y' = {rate}", "y(0) = 0"), [[1]], {"y": [truth]})


KINDS = [
    early_forcing,
    narrow_pulse,
    window_in_the_state,
    barrier,
    brief_crossing,
    regrowth,
    step_of_strain,
    overflowing_quotient,
    small_orders,
    nearly_not_integrable,
    removable_singularity,
    unbounded_start,
    drift_that_jumps,
    paired_fronts,
    dose_train,
    singular_slope,
    relay,
    rest_on_a_switch,
    waves_and_ramps,
    rounded_corners,
    late_feature,
    regrowth_through_a_constraint,
    slow_decay_times_a_huge_amount,
    tight_binding,
    jump_beside_a_low_power,
    jump_in_the_unknowns,
    weak_resonance,
    twin_constraints,
    constants_that_cancel_or_overflow,
]
