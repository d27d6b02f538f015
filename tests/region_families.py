"""Seeded problems in two dimensions, with truths from closed forms, Laplace inversion or Hankel's transform."""

import math

import numpy as np
from scipy.integrate import quad_vec
from scipy.linalg import expm
from scipy.special import erf, gamma, j0, jn_zeros

from drawn_cases import Case, inverse_laplace
from support import custom

WHOLE = [-math.inf, math.inf]
TORUS = {"x": [0, "2*pi"], "y": [0, "2*pi"]}
ZERO_WALLS = "boundary(u) = 0"


def in_box(draw, *ranges):
    """Points anywhere, and some very near the walls."""
    shares = draw.random.random((len(ranges), 16))
    shares[0, :2], shares[1, 1:3] = (1e-3, 0.999), (0.999, 1e-3)
    return [low + (high - low) * each for (low, high), each in zip(ranges, shares, strict=True)]


def in_unit_disk(draw):
    radii, angles = np.append(draw.random.random(13), [0, 0.99, 1 - 1e-6]), 2 * np.pi * draw.random.random(16)
    return radii * np.cos(angles), radii * np.sin(angles)


def relaxed(order, rate, t):
    """E_order(-rate t^order)."""
    return inverse_laplace(lambda s: s ** (order - 1) / (s**order + rate), t)


def mixed_walls(draw):
    width, k, gain = draw.uniform(0.5, 3), draw.uniform(1, 4), draw.decades(-1, 1)
    w = f"exp({k}*(x - {width}))*cos({k}*y + 1)"
    kinds = ("u - w", "normal_derivative(u - w)", f"normal_derivative(u - w) + {gain}*(u - w)")
    conditions = [f"({draw.choice(*kinds)})({at}) = 0" for at in (f"{width}, y", "x, 0", "x, 1")]
    conditions.append("(u - w)(0, y) = 0")
    equation = custom({"x": [0, width], "y": [0, 1]}, "laplacian(u) = 0", conditions, "u", parameters={"w": w})
    x, y = in_box(draw, (0, width), (0, 1))
    return Case(equation, [x, y], {"u": np.exp(k * (x - width)) * np.cos(k * y + 1)}, 1e-8, 1)


def two_materials(draw):
    place, ratio = draw.uniform(0.2, 0.8), draw.decades(-2, 2)
    parameters = {"K": f"where(x < {place}, 1, {ratio})", "w": f"(x - {place})/K*y + y"}
    flux = "diff(K*diff(u, x), x) + diff(K*diff(u, y), y) = 0"
    equation = custom({"x": [0, 1], "y": [0, 1]}, flux, "boundary(u) = w", "u", parameters=parameters)
    x, y = in_box(draw, (0, 1), (0, 1))
    return Case(equation, [x, y], {"u": (x - place) / np.where(x < place, 1, ratio) * y + y}, 1e-6)


def narrow_source(draw):
    a, b, sharp = draw.uniform(-0.7, 0.7), draw.uniform(-0.7, 0.7), draw.decades(2, 5)
    square = f"((x - {a})^2 + (y - {b})^2)"
    source = f"4*{sharp}*({sharp}*{square} - 1)*exp(-{sharp}*{square})"
    walls = f"boundary(u) = x + exp(-{sharp}*{square})"
    equation = custom({"x": [-1, 1], "y": [-1, 1]}, f"laplacian(u) = {source}", walls, "u")
    x, y = in_box(draw, (-1, 1), (-1, 1))
    x[-1], y[-1] = a + 0.5 / math.sqrt(sharp), b
    return Case(equation, [x, y], {"u": x + np.exp(-sharp * ((x - a) ** 2 + (y - b) ** 2))}, 1e-5)


def load_on_a_disk(draw):
    """Dyda, Fractional Calculus and Applied Analysis 15 (2012). A faint tilt must not pass for a radial load."""
    alpha, radius, middle, tilt = draw.uniform(0.2, 1.95), draw.decades(-1, 1), draw.uniform(-3, 3), draw.decades(-5, 0)
    scale = (2 / radius) ** alpha * gamma(1 + alpha / 2)
    load = f"{scale * gamma(1 + alpha / 2)} + {tilt * scale * gamma(2 + alpha / 2)}*y/{radius}"
    domain = {"x": [middle - radius, middle + radius], "y": [-radius, radius]}
    equation = custom(domain, f"fractional_laplacian(u, {alpha}) = {load}", ZERO_WALLS, "u", shape="ball")
    x, y = in_unit_disk(draw)
    return Case(
        equation, [middle + radius * x, radius * y], {"u": (1 - x**2 - y**2) ** (alpha / 2) * (1 + tilt * y)}, 1e-7
    )


def channel(draw):
    alpha = draw.uniform(0.4, 1.9)
    load = f"fractional_laplacian(u, {alpha}) = {gamma(1 + alpha)}"
    equation = custom({"x": [0, draw.uniform(1, 5)], "y": [-1, 1]}, load, ZERO_WALLS, "u", periodic=["x"])
    x, y = in_box(draw, (0, 1), (-1, 1))
    return Case(equation, [x, y], {"u": (1 - y**2) ** (alpha / 2)}, 1e-5)


def screened_plane(draw):
    alpha, shift = draw.uniform(0.5, 1.9), draw.choice(0, draw.uniform(-20, 20))
    text = f"fractional_laplacian(u, {alpha}) + u = exp(-(x - {shift})^2 - y^2)"
    x, y = in_box(draw, (-6, 6), (-3, 3))
    radii = np.append(np.hypot(x, y), 0)
    truth = quad_vec(lambda k: k * j0(k * radii) * np.exp(-k * k / 4) / (2 + 2 * k**alpha), 0, 13, epsabs=1e-11)[0]
    return Case(custom({"x": WHOLE, "y": WHOLE}, text, [], "u"), [x + shift, y], {"u": truth[:-1]}, 1e-6, truth[-1])


def nonlinear_system(draw):
    k = draw.uniform(0.5, 2)
    equations = [f"-laplacian(u) + u^3 + v = 2*{k}^2*w + w^3 + x*y", "-laplacian(v) + u*v = w*x*y"]
    shape, parameters = draw.choice("box", "ball"), {"w": f"sin({k}*(x + y))"}
    walls = ["boundary(u) = w", "boundary(v) = x*y"]
    equation = custom({"x": [-1, 1], "y": [-1, 1]}, equations, walls, ["u", "v"], shape=shape, parameters=parameters)
    x, y = in_unit_disk(draw)
    return Case(equation, [x, y], {"u": np.sin(k * (x + y)), "v": x * y}, 1e-7, 0.5)


def subdiffusion(draw):
    order, alpha, width = draw.uniform(0.3, 1), draw.uniform(0.5, 2), draw.uniform(1, 3)
    wave, walls = draw.choice(("sin", ZERO_WALLS), ("cos", "boundary(normal_derivative(u)) = 0"))
    conditions = [walls, f"u(x, y, 0) = {wave}(pi*x/{width})*{wave}(2*pi*y)"]
    text = f"caputo(u, {order}, t) = -0.1*spectral_laplacian(u, {alpha})"
    equation = custom({"x": [0, width], "y": [0, 1], "t": [0, 2]}, text, conditions, "u")
    (x, y), t, wave = in_box(draw, (0, width), (0, 1)), np.geomspace(1e-6, 2, 16), getattr(np, wave)
    rate = 0.1 * (np.pi**2 * (width**-2 + 4)) ** (alpha / 2)
    return Case(
        equation, [x, y, t], {"u": wave(np.pi * x / width) * wave(2 * np.pi * y) * relaxed(order, rate, t)}, 1e-6, 1
    )


def drum(draw):
    order, root = draw.choice(2, draw.uniform(1.1, 1.5)), float(jn_zeros(0, 1)[0])
    conditions = [ZERO_WALLS, f"u(x, y, 0) = besselj(0, {root}*sqrt(x^2 + y^2))", "diff(u, t)(x, y, 0) = 0"]
    text = f"caputo(u, {order}, t) = laplacian(u)"
    equation = custom({"x": [-1, 1], "y": [-1, 1], "t": [0, 1]}, text, conditions, "u", shape="ball")
    (x, y), t = in_unit_disk(draw), draw.random.random(16)
    swing = sum((-(root**2) * t**order) ** n / gamma(order * n + 1) for n in range(60))
    return Case(equation, [x, y, t], {"u": j0(root * np.hypot(x, y)) * swing}, 1e-6, 1)


def travelling_wave(draw):
    alpha, speed, k = draw.uniform(0.3, 2), draw.uniform(-2, 2), draw.choice(1, 2, 3)
    text = f"diff(u, t) + {speed}*diff(u, y) = -0.2*fractional_laplacian(u, {alpha})"
    domain = {"t": [0, 2], "x": [0, "2*pi"], "y": ["-pi", "pi"]}
    equation = custom(domain, text, f"u(0, x, y) = 1 + sin(x + {k}*y)", "u", periodic=["x", "y"])
    t, x, y = in_box(draw, (0, 2), (-9, 9), (-9, 9))
    truth = 1 + np.sin(x + k * (y - speed * t)) * np.exp(-0.2 * (1 + k * k) ** (alpha / 2) * t)
    return Case(equation, [t, x, y], {"u": truth}, 1e-7)


def quenched_square(draw):
    rate = draw.decades(-2, -1)
    domain, conditions = {"x": [0, 1], "y": [0, 1], "t": [0, 1]}, [ZERO_WALLS, "u(x, y, 0) = 1"]
    equation = custom(domain, f"diff(u, t) = {rate}*laplacian(u)", conditions, "u")
    (x, y), t = in_box(draw, (0, 1), (0, 1)), np.geomspace(2e-3, 1, 16)

    def slab(x):
        spread = 2 * np.sqrt(rate * t)
        return sum((-1) ** n * (erf((x - n) / spread) - erf((x - n - 1) / spread)) / 2 for n in range(-5, 6))

    return Case(equation, [x, y, t], {"u": slab(x) * slab(y)}, 1e-4, 1)


def spiral(draw):
    """The drift turns and shrinks the plane, so the density stays round about a moving centre."""
    alpha, pull, turn, start = draw.uniform(1.1, 1.9), draw.uniform(0.3, 1), draw.uniform(-2, 2), draw.uniform(0, 1)
    matrix, t = [[-pull, -turn], [turn, -pull]], draw.uniform(0.2, 1)
    equation = {"name": "ffpl", "dimension": 2, "alpha": alpha, "sigma": 0.5, "diffusion": 0.2, "drift": "A @ x"}
    equation |= {"parameters": {"A": matrix}, "initial": f"exp(-(x[0] - {start})^2 - x[1]^2)"}
    points = np.column_stack(in_box(draw, (-4, 4), (-4, 4)))
    radii = np.linalg.norm(points - expm(t * np.array(matrix)) @ [start, 0], axis=1)
    spread = math.exp(-2 * pull * t) / 4 - 0.2 * math.expm1(-2 * pull * t) / (2 * pull)
    jumps = -0.5 * math.expm1(-alpha * pull * t) / (alpha * pull)
    truth = quad_vec(lambda k: k * j0(k * radii) * np.exp(-spread * k * k - jumps * k**alpha) / 2, 0, 20, epsabs=1e-10)[
        0
    ]
    return Case(equation, [points, t], {"u": truth}, 1e-4, 1)


def ripples_on_a_wall(draw):
    waves = draw.choice(8, 16, 24, 40)
    wall = f"boundary(u) = 1 + cos({waves}*acos(x))"
    x, y = in_unit_disk(draw)
    equation = custom({"x": [-1, 1], "y": [-1, 1]}, "laplacian(u) = 0", wall, "u", shape="ball")
    return Case(equation, [x, y], {"u": 1 + ((x + 1j * y) ** waves).real}, 1e-6, 2)


def lopsided_pulse(draw):
    """The problem is radial at all other times."""
    moment, width = draw.uniform(0.5, 0.9), draw.decades(-2, -1.4)
    wanted = {"w": f"(1 - x^2 - y^2)*(1 + x*exp(-((t - {moment})/{width})^2))"}
    text, conditions = "diff(u - w, t) = laplacian(u - w)", [ZERO_WALLS, "u(x, y, 0) = 1 - x^2 - y^2"]
    equation = custom({"x": [-1, 1], "y": [-1, 1], "t": [0, 1]}, text, conditions, "u", shape="ball", parameters=wanted)
    x, y = in_unit_disk(draw)
    return Case(equation, [x, y, moment], {"u": (1 - x**2 - y**2) * (1 + x)}, 1e-4, 1)


def periodic_spot(draw):
    a, b, sharp = draw.uniform(0, 6), draw.uniform(0, 6), draw.decades(2, 3)
    wanted = {"w": f"exp({sharp}*(cos(x - {a}) + cos(y - {b}) - 2))"}
    equation = custom(TORUS, "laplacian(w - u) + u - w = 1", [], "u", periodic=["x", "y"], parameters=wanted)
    return Case(equation, [[a, a + 3], [b, b]], {"u": np.array([2, 1])}, 1e-4)


def faint_wave(draw):
    waves, height = draw.choice(23, 24, 48), draw.decades(-7, -5)
    text = f"0.001*u - laplacian(u) = cos(y) + {height}*cos({waves}*x)"
    x, y = in_box(draw, (0, 6), (0, 6))
    truth = np.cos(y) / 1.001 + height * np.cos(waves * x) / (waves**2 + 0.001)
    return Case(custom(TORUS, text, [], "u", periodic=["x", "y"]), [x, y], {"u": truth}, 1e-6, 1)


def turing_seed(draw):
    waves, seed = draw.choice(9, 10, 12), draw.decades(-7, -6)
    equations = ["diff(u, t) = 0.002*laplacian(u) + u - 2*v", "diff(v, t) = 0.1*laplacian(v) + 2*u - 3*v"]
    conditions = [f"u(x, y, 0) = cos(y) + {seed}*cos({waves}*x)", "v(x, y, 0) = 0"]
    equation = custom(TORUS | {"t": [0, 30]}, equations, conditions, ["u", "v"], periodic=["x", "y"])
    long, short = (expm(30 * np.array([[1 - 0.002 * k**2, -2], [2, -3 - 0.1 * k**2]]))[0, 0] for k in (1, waves))
    x, y = in_box(draw, (0, 6), (0, 6))
    return Case(equation, [x, y, 30], {"u": long * np.cos(y) + seed * short * np.cos(waves * x)}, 1e-4, 1)


def coated_plate(draw):
    """A thin layer whose resistance is a good share of the whole, on a wall or inside."""
    low, resistance, place = draw.decades(-6, -2), draw.decades(-2, 0), draw.choice(0, 0.4)
    thickness, walls = low * resistance, ["u(0, y) = 0", "u(1, y) = 1", "diff(u, y)(x, 0) = 0", "diff(u, y)(x, 1) = 0"]
    named = {"K": f"where(x < {place}, 1, where(x < {place + thickness}, {low}, 1))"}
    text = "diff(K*diff(u, x), x) + diff(K*diff(u, y), y) = 0"
    x, y = in_box(draw, (0, 1), (0, 1))
    truth = (x + (x - place).clip(0, thickness) * (1 / low - 1)) / (1 - thickness + resistance)
    equation = custom({"x": [0, 1], "y": [0, 1]}, text, walls, "u", parameters=named)
    return Case(equation, [x, y], {"u": truth}, draw.choice(1e-3, 1e-6), 1)


HIDDEN = (ripples_on_a_wall, lopsided_pulse, periodic_spot, faint_wave, turing_seed)
QUICK = (mixed_walls, two_materials, channel, screened_plane, nonlinear_system, travelling_wave, coated_plate)
KINDS = (*QUICK, *HIDDEN, load_on_a_disk, narrow_source, subdiffusion, drum, quenched_square, spiral)
