"""Score-fPINN (Hu, Zhang, Karniadakis and Kawaguchi, arXiv:2406.11676), in one dimension.

With q = log p, the score s = q_x, and the fractional score S, for which (-Δ)^(α/2) p = -(p S)_x, the equation is local:

    q_t = H[q_x],    s_t = H[s]_x,    H[s] = (G s)_x + G s² - A s - A_x,    A = f - σ S.

Three networks are trained in turn: s by score matching, S on the equation for s, and q on its own equation.
The paths are binned on a grid, so that every step sees all of them and derivatives are differences on that grid.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Array, Context, Mesh, PiecewiseSolution, RunError
from fracreg_stochastic.process import Process

_BINS = 140


class _Network:
    """Two tanh layers."""

    def __init__(self, width: int, outputs: int, generator: torch.Generator, tensor: Callable[[Array], Tensor]) -> None:
        shapes = [(rows + 1, columns) for rows, columns in pairwise([2, width, width, outputs])]
        draws = [
            torch.randn(shape, generator=generator, dtype=torch.float64).numpy() / shape[0] ** 0.5 for shape in shapes
        ]
        self.layers = [tensor(each).requires_grad_() for each in (*draws[:-1], 0.1 * draws[-1])]

    def __call__(self, values: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            values = torch.tanh(values @ layer[:-1] + layer[-1])
        return values @ self.layers[-1][:-1] + self.layers[-1][-1]


class _Method:
    """Arrays have a row for each time and a column for each bin."""

    def __init__(self, process: Process, paths: int, iterations: int, width: int, context: Context) -> None:
        self.process, self.iterations, self.width, self.context = process, iterations, width, context
        self.generator, self.times = torch.Generator().manual_seed(context.seed), process.times(None)
        self.losses: list[float] = []
        low, lower, upper, high = process.pilot(self.times, [0.01, 0.25, 0.75, 0.99]).T
        self.centre, self.scale = float(np.mean([lower, upper])), float(np.mean(upper - lower))
        reach = min(1.3 * max(high.max() - self.centre, self.centre - low.min()), 5 * self.scale)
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

    def inputs(self, x: Array, t: Array) -> Tensor:
        age = (t - self.times[0]) / np.ptp(self.times)
        return self.tensor(
            np.stack(
                np.broadcast_arrays(1.5 * np.arcsinh((x - self.centre) / self.scale), 2 * np.sqrt(age[:, None]) - 1), -1
            )
        )

    def log_density(self, network: _Network, x: Array, t: Array) -> Callable[[], Tensor]:
        """The initial density reshaped, plus a power-law part, which a bounded network could not form."""
        process, inputs, age = (
            self.process,
            self.inputs(x, t),
            self.tensor((t[:, None] - self.times[0]) / np.ptp(self.times)),
        )
        start = self.tensor(np.log((process.at(process.initial, x, 0.0) / process.mass).clip(1e-300)))
        tail = self.tensor(
            -(1 + process.alpha) / 2 * np.log1p(((x - self.centre) / self.scale) ** 2) - np.log(2 * self.scale)
        )
        tail = tail + age.clamp(min=1e-30).log()

        def values() -> Tensor:
            bulk, far = network(inputs).unbind(-1)
            return torch.logaddexp(start + 3 * age * bulk, tail + 2 * far)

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
        return (self.shares[1:] * self.gaps * huber)[:, 3:-3].sum() / self.gaps.sum()

    def train(self, outputs: int, loss_of: Callable[[_Network], Callable[[], Tensor]]) -> _Network:
        network = _Network(self.width, outputs, self.generator, self.tensor)
        loss = loss_of(network)
        optimiser = torch.optim.LBFGS(
            network.layers,
            max_iter=self.iterations,
            history_size=30,
            tolerance_grad=0,
            tolerance_change=0,
            line_search_fn="strong_wolfe",
        )

        def closure() -> Tensor:
            optimiser.zero_grad()
            value = loss()
            value.backward()
            self.losses.append(value.item())
            self.context.progress(len(self.losses), self.losses[-1])
            return value

        optimiser.step(closure)
        return network

    def score_matching(self, network: _Network) -> Callable[[], Tensor]:
        """E[s²/2 + s_x], summed by parts over the bins' faces, and shifted by a constant so that it is positive."""
        log_density = self.log_density(network, self.x, self.times)
        weights = (self.shares[:, 1:] + self.shares[:, :-1]) / 2
        counted = self.shares.diff(dim=1) / (self.step * weights.clamp(min=1e-30))
        return lambda: (weights * (log_density().diff(dim=1) / self.step - counted) ** 2).sum() / (2 * len(self.times))

    def solve(self) -> _Network:
        """The network of the log density."""
        inputs = self.inputs(self.x, self.times)
        score = self.slope(self.log_density(self.train(2, self.score_matching), self.x, self.times)().detach())
        offsets = self.tensor((self.x - self.centre) / self.scale)

        def fractional_of(network: _Network) -> Tensor:
            constant, linear = network(inputs).unbind(-1)
            return constant + offsets * linear

        def score_equation(network: _Network) -> Callable[[], Tensor]:
            return lambda: self.mean_square(
                score.diff(dim=0) / self.gaps - self.slope(self.generator_of(score, fractional_of(network)))
            )

        fractional = fractional_of(self.train(2, score_equation)).detach()

        def density_equation(network: _Network) -> Callable[[], Tensor]:
            log_density = self.log_density(network, self.x, self.times)

            def loss() -> Tensor:
                q = log_density()
                # The equation for s fixes H only up to a function of time, so the mass is held to that of the paths.
                mass = (q.exp().sum(1) * self.step - self.shares.sum(1)).square().mean()
                residual = q.diff(dim=0) / self.gaps - self.generator_of(self.slope(q), fractional)
                return self.mean_square(residual).add(mass, alpha=10)

            return loss

        return self.train(2, density_equation)


def solve(process: Process, paths: int, iterations: int, width: int, context: Context) -> PiecewiseSolution:
    """The density, as a piecewise polynomial through the last network."""
    method, problem = _Method(process, paths, iterations, width, context), process.problem
    network = method.solve()
    if not np.isfinite(method.losses[-1]):
        raise RunError("the loss stopped being finite. Try another seed, or monte-carlo.", "diverged")
    meshes = [
        Mesh(method.centre + method.scale * np.sinh(np.linspace(-7, 7, 57)), 6),
        Mesh(method.times[:: len(method.times) // 8 or 1], 5),
    ]
    meshes[1] = Mesh(np.union1d(meshes[1].edges, method.times[-1]), 5)
    density = (
        process.mass
        * method.log_density(network, meshes[0].nodes, meshes[1].nodes)().exp().detach().double().cpu().numpy()
    )
    solution = PiecewiseSolution.sample(
        problem, meshes[:: 1 if problem.time else -1], lambda *_: density.T if problem.time else density
    )
    solution.loss_history, solution.scalars["loss"] = np.array(method.losses), method.losses[-1]
    solution.advice = "Raise solver.paths and solver.iterations, or use collocation."
    return solution
