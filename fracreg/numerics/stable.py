"""The positive stable variable A with E exp(-sA) = exp(-s^β), for β in (0, 1).

Method: A = (K(θ)/W)^((1-β)/β), with θ uniform on (0, π) and W exponential. So the density of log A is an integral over
θ of positive terms, and keeps its digits far into the left tail. The right tail has a convergent series.
Source: Kanter, Annals of Probability 3, 1975.
"""

import math

import numpy as np

from fracreg.arrays import Array
from fracreg.numerics.mesh import Mesh

_SERIES_FROM, _SERIES_TERMS = 0.7, 60
"""Where β log A passes the first, the terms at least halve, and these reach rounding."""
_DEEPEST = 600.0
"""The left tail is followed down to a density of about e to minus this."""
_LOGIT_REACH, _LOGIT_STEP = 36.0, 0.2
"""θ/π is the logistic function of an even variable. Its step shrinks with 1 - β, as the integrand's peak does."""
_PANEL_GROWTH = 0.5
_LONGEST_LOG = 200.0
"""The logarithm of a variate is capped here, far beyond any range, so that its square stays a float."""


def _log_kanter(beta: float, angle: Array, rest: Array) -> Array:
    """log K(θ), given θ and π - θ."""
    sine = np.sin(np.minimum(angle, rest))
    return np.asarray(
        (beta * np.log(np.sin(beta * angle)) - np.log(sine)) / (1 - beta) + np.log(np.sin((1 - beta) * angle))
    )


def draw_stable(beta: float, count: int, random: np.random.Generator) -> Array:
    """So many variates."""
    angle = random.uniform(np.finfo(float).tiny, math.pi, count)
    logs = (1 - beta) / beta * (_log_kanter(beta, angle, math.pi - angle) - np.log(random.standard_exponential(count)))
    return np.asarray(np.exp(np.minimum(logs, _LONGEST_LOG)))


def _log_density(beta: float, logs: Array) -> Array:
    """That of log A."""
    from scipy.special import expit, gammaln, logsumexp

    spread, is_far, found = (1 - beta) / beta, beta * logs > _SERIES_FROM, np.empty(len(logs))
    n = np.arange(1, _SERIES_TERMS + 1)
    factors = np.exp(gammaln(n * beta + 1) - gammaln(n + 1)) * np.sin(math.pi * n * (1 - beta)) / math.pi
    found[is_far] = np.log(np.exp(-beta * np.outer(logs[is_far], n - 1)) @ factors) - beta * logs[is_far]

    fine = np.arange(-_LOGIT_REACH, _LOGIT_REACH, step := _LOGIT_STEP * min(1 - beta, 0.25))
    kanter = _log_kanter(beta, math.pi * expit(fine), math.pi * expit(-fine))
    log_shares = np.log(step * expit(fine) * expit(-fine) / spread)
    for index in np.flatnonzero(~is_far):
        log_wait = np.minimum(kanter - logs[index] / spread, math.log(_DEEPEST**2))
        found[index] = logsumexp(log_shares + log_wait - np.exp(log_wait))
    return found


def stable_rule(beta: float, highest: float, widest: float, nodes: int) -> tuple[Array, Array]:
    """Values of log A up to `highest` and the logarithms of their weights, from Gauss rules no longer than `widest`."""
    spread = (1 - beta) / beta
    steepest = spread * (beta / (1 - beta) * math.log(beta) + math.log(1 - beta))
    edges = [steepest - spread * math.log(_DEEPEST)]
    while edges[-1] < highest:
        # Left of its peak the density falls doubly exponentially, on the scale of the spread.
        edges.append(edges[-1] + min(max(spread / 2, _PANEL_GROWTH * (edges[-1] - steepest)), widest))
    mesh = Mesh(np.array(edges), nodes)
    return mesh.nodes, np.log(mesh.weights) + _log_density(beta, mesh.nodes)
