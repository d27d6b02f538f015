"""Networks and collocation against DeepXDE, on its PyTorch back end, in float64."""

from timing import EXAMPLE_3, best, compare, header  # isort: skip

import contextlib
import io
import os

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde
import numpy as np
import torch
from scipy.linalg import toeplitz
from scipy.special import gamma, roots_jacobi

import fracreg
from fracreg.numerics.laplacian import centred_difference_weights

FFPL = {"name": "ffpl", "alpha": 1.75}


def train(geometry, residual, points, transform, error_of, target):
    """Two tanh layers of 50, 5,000 Adam steps, then L-BFGS until it reaches the target or ends."""
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)
    network = dde.nn.FNN([points.shape[1], 50, 50, 1], "tanh", "Glorot normal")
    network.apply_output_transform(transform)
    data = dde.data.PDE(geometry, lambda x, y: residual(network, x, y), [], anchors=points)
    model = dde.Model(data, network)

    class Stop(dde.callbacks.Callback):
        def on_epoch_end(self):
            model.stop_training = error_of(model) <= target

    with contextlib.redirect_stdout(io.StringIO()):
        model.compile("adam", lr=1e-3)
        model.train(iterations=5000, display_every=5000)
        model.compile("L-BFGS")
        model.train(callbacks=[Stop()])
    return error_of(model)


def lane_emden():
    """The Caputo derivative is a Gauss-Jacobi rule of 16 nodes at each of 64 points."""
    x = (1 - np.cos(np.pi * (np.arange(64) + 0.5) / 64)) / 2
    rest = 0.03 * x
    nodes, weights = np.array([roots_jacobi(16, each - 1, 0) for each in rest]).transpose(1, 0, 2)
    inner = torch.tensor(x[:, None] * (1 + nodes) / 2).reshape(-1, 1)
    rule = torch.tensor(weights * ((x / 2) ** rest / gamma(rest))[:, None])
    dense = np.linspace(0, 1, 2000)
    true = fracreg.solve({"equation": EXAMPLE_3, "tolerance": 1e-12})["y"](dense)

    def residual(network, x, y):
        s = inner.clone().requires_grad_()
        caputo = (rule * dde.grad.hessian(network(s), s).reshape(rule.shape)).sum(1, keepdim=True)
        return caputo + 2 / x * dde.grad.jacobian(y, x) + 4 * (2 * torch.exp(y) + torch.exp(y / 2))

    def error_of(model):
        return np.abs(model.predict(dense[:, None])[:, 0] - true).max()

    return best(
        lambda: train(dde.geometry.Interval(0, 1), residual, x[:, None], lambda x, y: 1 + x**2 * y, error_of, 1e-6), 1
    )


def fokker_planck():
    """The line is cut at ±6, with centred differences on 66 points in x, at 20 times."""
    x, t = np.linspace(-6, 6, 66), np.linspace(0, 1, 21)[1:]
    laplacian = torch.tensor(toeplitz(centred_difference_weights(1.75, len(x), x[1] - x[0])))
    dense = np.stack(np.meshgrid(np.linspace(-1, 1, 101), np.linspace(0, 1, 51)), -1).reshape(-1, 2)
    true = fracreg.solve({"equation": FFPL})["u"](*dense.T)

    def residual(network, point, u):
        slope = torch.tanh(point[:, :1].abs() / 2**0.5)
        drift, spread = -point[:, :1] * slope, -slope - point[:, :1].abs() * (1 - slope**2) / 2**0.5
        local = dde.grad.jacobian(u, point, j=1) + drift * dde.grad.jacobian(u, point, j=0) + spread * u
        return local - dde.grad.hessian(u, point) + 0.1 * (laplacian @ u.reshape(len(x), -1)).reshape(-1, 1)

    def start(point, y):
        return torch.exp(-(point[:, :1] ** 2)) + point[:, 1:] * (1 - (point[:, :1] / 6.2) ** 2) * y

    def error_of(model):
        return np.abs(model.predict(dense)[:, 0] - true).max()

    points = np.stack(np.meshgrid(x, t, indexing="ij"), -1).reshape(-1, 2)
    return best(lambda: train(dde.geometry.Rectangle([-6, 0], [6, 1]), residual, points, start, error_of, 2e-3), 1)


def ours(task, peer, study, repeats=1):
    seconds, solution = best(lambda: fracreg.solve(study), repeats)
    error = solution.scalars.get("max_error", solution.error_estimate)
    compare(task, peer[0], seconds, f", error {peer[1]:.1e}", f", error {error:.1e}")


def main():
    header("Task", "DeepXDE", "fracreg", "Ratio")
    ours("Lane–Emden Example 3, `mlp`", lane_emden(), {"equation": EXAMPLE_3, "basis": {"name": "mlp"}}, 2)
    peer = fokker_planck()
    ours("Fokker–Planck–Lévy, `mlp`", peer, {"equation": FFPL, "basis": {"name": "mlp"}})
    ours(
        "The same, `legendre` on elements", peer, {"equation": FFPL, "basis": {"name": "legendre", "elements": "auto"}}
    )
    ours("The same, `collocation` to 1e-8", peer, {"equation": FFPL}, 5)


if __name__ == "__main__":
    main()
