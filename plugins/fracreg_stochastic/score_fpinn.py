"""Score-fPINN, in one dimension.

With q = log p, the score s = q_x, and the fractional score S, for which (-Δ)^(α/2) p = -(p S)_x, the equation is local:

    q_t = H[q_x],    s_t = H[s]_x,    H[s] = (G s)_x + G s² - A s - A_x,    A = f - σ S.

Method: three networks are trained in turn: s by score matching, S on the equation for s, and q on its own equation.
The paths are binned on a grid, so that every step sees all of them and derivatives are differences on that grid.
Cost: that of the paths, and for each network its steps times the bins times the times.
Source: Hu, Zhang, Karniadakis and Kawaguchi, arXiv:2406.11676.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Array, Context, PiecewiseSolution, RunError
from fracreg.language.tree import symbol
from fracreg.numerics.mesh import Mesh
from fracreg_mlp.inputs import COORDINATES
from fracreg_mlp.perceptron import Perceptron
from fracreg_stochastic.process import Process
from fracreg_trainers import lbfgs

OfWeights = Callable[[Tensor], Tensor]

_BINS = 140
_COVERED, _MARGIN, _WIDEST = 0.01, 1.3, 5
"""The bins pass all but this share of the paths on each side by this factor, up to so many quartile ranges."""
_EDGE_BINS = 3
"""At each side, where the one-sided differences of two derivatives are left out of the loss."""
_STRETCH = 1.5
"""Of the input asinh(x/scale), so that the bulk spans the range in which tanh bends."""
_BULK_GAIN, _TAIL_GAIN = 3, 2
"""Of the two outputs, which must move the log density by some units from small starting weights."""
_MASS_WEIGHT = 10
_HISTORY = 30
_SAVED_EDGES = np.sinh(np.linspace(-7, 7, 57))
"""In quartile ranges, so out to 550 of them."""
_SAVED_TERMS, _SAVED_TIMES, _SAVED_TIME_TERMS = 6, 8, 5
_LEAST = 1e-30
"""Keeps a logarithm or a quotient finite, in single precision too."""


class _Method:
    """Arrays have a row for each time and a column for each bin."""

    def __init__(self, process: Process, paths: int, iterations: int, width: int, context: Context) -> None:
        self.process, self.iterations, self.context = process, iterations, context
        self.network = Perceptron([symbol(name) for name in COORDINATES[:2]], [2, width, width, 2], "tanh")
        self.generator, self.times = torch.Generator().manual_seed(context.seed), process.times(None)
        self.losses: list[float] = []
        low, lower, upper, high = process.pilot(self.times, [_COVERED, 0.25, 0.75, 1 - _COVERED]).T
        self.centre, self.scale = float(np.mean([lower, upper])), float(np.mean(upper - lower))
        reach = min(_MARGIN * max(high.max() - self.centre, self.centre - low.min()), _WIDEST * self.scale)
        edges = self.centre + np.linspace(-reach, reach, _BINS + 1)
        self.step, self.x = edges[1] - edges[0], (edges[1:] + edges[:-1]) / 2
        self.shares = self.tensor(process.histograms(paths, self.times, edges, context.seed))
        self.gaps = self.tensor(np.diff(self.times)[:, None])
        self.drift, self.diffusion, self.sigma = (
            self.tensor(process.at(each, self.x, self.times[:, None]))
            for each in (process.drift, process.diffusion, process.sigma)
        )

    def tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=getattr(torch, self.context.dtype), device=self.context.device)

    def ages(self, t: Array) -> Array:
        return np.asarray((t[:, None] - self.times[0]) / np.ptp(self.times))

    def outputs(self, x: Array, t: Array) -> Callable[[Tensor], tuple[Tensor, ...]]:
        """The network's two outputs on a grid, as a function of its weights."""
        inputs = np.broadcast_arrays(
            _STRETCH * np.arcsinh((x - self.centre) / self.scale), 2 * np.sqrt(self.ages(t)) - 1
        )
        points = self.tensor(np.stack(inputs, -1).reshape(-1, 2))
        return lambda weights: self.network.outputs(weights, points, [(0, 0)])[0].view(len(t), len(x), 2).unbind(-1)

    def log_density(self, x: Array, t: Array) -> OfWeights:
        """The initial density reshaped, plus a power-law part, which a bounded network could not form."""
        process, outputs, age = self.process, self.outputs(x, t), self.tensor(self.ages(t))
        start = self.tensor(np.log((process.at(process.initial, x, 0.0) / process.mass).clip(np.finfo(float).tiny)))
        decay = 1 + process.problem.analysis.tail_order()
        tail = self.tensor(-decay / 2 * np.log1p(((x - self.centre) / self.scale) ** 2) - np.log(2 * self.scale))
        tail = tail + age.clamp(min=_LEAST).log()

        def values(weights: Tensor) -> Tensor:
            bulk, far = outputs(weights)
            return torch.logaddexp(start + _BULK_GAIN * age * bulk, tail + _TAIL_GAIN * far)

        return values

    def slope(self, values: Tensor) -> Tensor:
        return torch.gradient(values, spacing=float(self.step), dim=1)[0]

    def generator_of(self, score: Tensor, fractional: Tensor) -> Tensor:
        """H, halfway between the times."""
        flux = self.diffusion * score - self.drift + self.sigma * fractional
        values = self.slope(flux) + flux * score
        return (values[1:] + values[:-1]) / 2

    def mean_square(self, residual: Tensor) -> Tensor:
        """The Huber loss, in expectation over the paths."""
        huber = torch.nn.functional.huber_loss(residual, torch.zeros_like(residual), reduction="none")
        return (self.shares[1:] * self.gaps * huber)[:, _EDGE_BINS:-_EDGE_BINS].sum() / self.gaps.sum()

    def train(self, loss: OfWeights) -> Tensor:
        """The weights that minimise a loss."""

        def loss_and_gradient(stack: Tensor) -> tuple[Tensor, Tensor]:
            weights = stack[0].detach().requires_grad_()
            value = loss(weights)
            return value.detach()[None], torch.autograd.grad(value, weights)[0][None]

        earlier = len(self.losses)
        context = replace(self.context, progress=lambda step, value: self.context.progress(earlier + step, value))
        start = self.network.initial(self.generator).to(self.shares)
        weights, losses = lbfgs.minimise(loss_and_gradient, start, self.iterations, _HISTORY, context)
        self.losses += losses.tolist()
        return weights

    def match_score(self) -> Tensor:
        """Minimise E[s²/2 + s_x], summed by parts over the bins' faces, and shifted by a constant to be positive."""
        log_density = self.log_density(self.x, self.times)
        shares = (self.shares[:, 1:] + self.shares[:, :-1]) / 2
        counted = self.shares.diff(dim=1) / (self.step * shares.clamp(min=_LEAST))

        def loss(weights: Tensor) -> Tensor:
            misfit = log_density(weights).diff(dim=1) / self.step - counted
            total: Tensor = (shares * misfit**2).sum()
            return total / (2 * len(self.times))

        return self.slope(log_density(self.train(loss)))

    def fit_fractional_score(self, score: Tensor) -> Tensor:
        """It grows linearly in the tails, so the network gives a constant and a slope."""
        outputs, offsets = self.outputs(self.x, self.times), self.tensor((self.x - self.centre) / self.scale)

        def fractional(weights: Tensor) -> Tensor:
            constant, slope = outputs(weights)
            return constant + offsets * slope

        def loss(weights: Tensor) -> Tensor:
            return self.mean_square(
                score.diff(dim=0) / self.gaps - self.slope(self.generator_of(score, fractional(weights)))
            )

        return fractional(self.train(loss))

    def fit_log_density(self, fractional: Tensor) -> Tensor:
        """Its weights. The equation for s fixes H only up to a function of time, so the mass is held to the paths'."""
        log_density = self.log_density(self.x, self.times)

        def loss(weights: Tensor) -> Tensor:
            q = log_density(weights)
            mass = (q.exp().sum(1) * self.step - self.shares.sum(1)).square().mean()
            residual = q.diff(dim=0) / self.gaps - self.generator_of(self.slope(q), fractional)
            return self.mean_square(residual).add(mass, alpha=_MASS_WEIGHT)

        return self.train(loss)


def solve(process: Process, paths: int, iterations: int, width: int, context: Context) -> PiecewiseSolution:
    """The density, as a piecewise polynomial through the last network."""
    method, problem = _Method(process, paths, iterations, width, context), process.problem
    weights = method.fit_log_density(method.fit_fractional_score(method.match_score()))
    if not np.isfinite(method.losses[-1]):
        raise RunError("the loss stopped being finite. Try another seed, or monte-carlo.", "diverged")
    in_space = Mesh(method.centre + method.scale * _SAVED_EDGES, _SAVED_TERMS)
    stride = max(len(method.times) // _SAVED_TIMES, 1)
    in_time = Mesh(np.union1d(method.times[::stride], method.times[-1]), _SAVED_TIME_TERMS)
    density = process.mass * method.log_density(in_space.nodes, in_time.nodes)(weights).exp().double().cpu().numpy()
    if problem.time == 0:
        solution = PiecewiseSolution.sample(problem, [in_time, in_space], lambda *_: density)
    else:
        solution = PiecewiseSolution.sample(problem, [in_space, in_time], lambda *_: density.T)
    solution.loss_history, solution.scalars["loss"] = np.array(method.losses), method.losses[-1]
    solution.advice = "Raise solver.paths and solver.iterations, or use collocation."
    return solution
