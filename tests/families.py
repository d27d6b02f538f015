"""Seeded problems with known solutions. The forcing is written out by the power rule, not by fracreg's operators.

D^a t^p = Γ(p + 1) / Γ(p + 1 - a) t^(p - a), and Caputo's derivative of a whole power below the order is 0.
"""

import math

import numpy as np

KINDS = (
    "linear",
    "nonlinear",
    "terms",
    "variable",
    "high",
    "system",
    "stiff",
    "implicit",
    "integral",
    "jump",
    "singular",
    "ends",
    "liouville",
    "shifted",
)


class Powers:
    """A sum of c t^p."""

    def __init__(self, terms, base="t"):
        self.terms, self.base = terms, base

    def __str__(self):
        return "(" + " + ".join(f"{c!r}*{self.base}^{p!r}" for c, p in self.terms) + ")"

    def derivative(self, order, ceiling):
        """Of any order, given as text. `ceiling` is its ceiling."""
        kept = [(c, p) for c, p in self.terms if p != int(p) or p >= ceiling]
        return (
            "(0"
            + "".join(
                f" + {c * math.gamma(p + 1)!r}/gamma({p + 1!r} - ({order}))*{self.base}^({p!r} - ({order}))"
                for c, p in kept
            )
            + ")"
        )

    def at(self, t, k=0):
        return sum(
            c * math.prod(p - j for j in range(k)) * t ** (p - k) for c, p in self.terms if p != int(p) or p >= k
        )


def problem(seed):
    """An equation table, with `exact`."""
    random = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]

    def uniform(low, high):
        return round(float(random.uniform(low, high)), 3)

    start = uniform(-3, 3) if kind == "shifted" else 0.0
    span, base = uniform(0.5, 4), f"(t - {start})" if start else "t"

    def solution(order):
        whole = [(uniform(-1, 1), k) for k in range(math.ceil(order))]
        powers = [order + uniform(0, 0.6) * int(random.integers(2)), order + uniform(0.7, 3)]
        return Powers([*whole, *((uniform(0.2, 1) * int(random.choice([-1, 1])) / span**p, p) for p in powers)], base)

    def initial(name, y, order):
        primes = ["'" * k for k in range(math.ceil(order))]
        return [f"{name}{prime}({start}) = {y.terms[k][0] * math.factorial(k)!r}" for k, prime in enumerate(primes)]

    def caputo(y, order):
        return y.derivative(order, math.ceil(order))

    a = uniform(
        *{"high": (2.05, 3.9), "singular": (1.3, 1.99), "ends": (1.15, 1.99), "liouville": (0.2, 0.95)}.get(
            kind, (0.1, 1.95)
        )
    )
    a += 0.01 * (a == int(a))
    y, rate = solution(a), uniform(0.2, 3)
    unknowns, exact, conditions = ["y"], None, None
    if kind in ("linear", "high", "stiff", "shifted"):
        rate = 10 ** uniform(2, 6 if a < 1 else 3) if kind == "stiff" else rate
        equations = [f"caputo(y, {a}) + {rate}*y = {caputo(y, a)} + {rate}*{y}"]
    elif kind == "nonlinear":
        term = str(random.choice(["{}^3", "sin({})", "exp({})", "{0}*abs({0})", "tanh(2*{})"]))
        equations = [f"caputo(y, {a}) + {term.format('y')} = {caputo(y, a)} + {term.format(y)}"]
    elif kind == "terms":
        b, c = round(a * uniform(0.1, 0.9), 4), round(a * uniform(0.1, 0.9), 4)
        equations = [
            f"caputo(y, {a}) + {rate}*caputo(y, {b}) + (1 + t)*caputo(y, {c}) + y = {caputo(y, a)} + "
            f"{rate}*{caputo(y, b)} + (1 + t)*{caputo(y, c)} + {y}"
        ]
    elif kind == "variable":
        top, first, last = int(random.integers(1, 3)), uniform(0.05, 0.8), uniform(0.05, 0.8)
        order, a = f"{top - first!r} + {first - last!r}*sin(1.5*t/{span})", top - min(first, last)
        y = solution(a)
        equations = [f"caputo(y, {order}) + y^3 = {y.derivative(order, top)} + {y}^3"]
    elif kind == "system":
        b = uniform(0.2, 0.99)
        z = solution(b)
        unknowns, exact, conditions = ["y", "z"], [str(y), str(z)], initial("y", y, a) + initial("z", z, b)
        equations = [
            f"caputo(y, {a}) + y + sin(z) = {caputo(y, a)} + {y} + sin({z})",
            f"caputo(z, {b}) + z*(1 + y^2) = {caputo(z, b)} + {z}*(1 + {y}^2)",
        ]
    elif kind == "implicit":
        equations = [f"caputo(y, {a})^3 + caputo(y, {a}) + y = {caputo(y, a)}^3 + {caputo(y, a)} + {y}"]
    elif kind == "integral":
        b = uniform(0.1, 2.4)
        equations = [f"caputo(y, {a}) + fractional_integral(y, {b}) = {caputo(y, a)} + {y.derivative(-b, 0)}"]
    elif kind == "jump":
        when, a = round(span * uniform(0.2, 0.8), 3), max(a, 0.25)
        y = solution(a)
        exact = [f"({y} + where(t > {when}, abs(t - {when})^{a}/gamma({a + 1!r}), 0))"]
        equations = [f"caputo(y, {a}) + y = {caputo(y, a)} + where(t > {when}, 1, 0) + {exact[0]}"]
    elif kind == "singular":
        y = Powers(
            [
                (uniform(0.5, 1), 0),
                (0.0, 1),
                (uniform(-1, 1) / span**2, 2),
                (uniform(-1, 1) / span**3, 2 + uniform(0.1, 1)),
            ]
        )
        equations = [f"caputo(y, {a}) + {rate}/t*y' + exp(y) = {caputo(y, a)} + {rate}/t*{caputo(y, 1)} + exp({y})"]
    elif kind == "ends":
        slope, value = [(0, 1), (1, 2.0), (1, 0.5)][int(random.integers(3))]
        right = f"{slope}*y'({span}) + {value}*y({span}) = {slope * y.at(span, 1) + value * y.at(span)!r}"
        conditions = [
            f"y(0) - {rate + 1 / (a - 1)!r}*y'(0) = {y.terms[0][0] - (rate + 1 / (a - 1)) * y.terms[1][0]!r}",
            right,
        ]
        equations = [f"caputo(y, {a}) - 0.2*y - 0.1*sin(y) = {caputo(y, a)} - 0.2*{y} - 0.1*sin({y})"]
    else:
        equations = [f"riemann_liouville(y, {a}) + y = {y.derivative(a, 0)} + {y}"]
    return {
        "name": "custom",
        "domain": {"t": [start, start + span]},
        "unknowns": unknowns,
        "equations": equations,
        "conditions": conditions or initial("y", y, a),
        "exact": exact or [str(y)],
    }
