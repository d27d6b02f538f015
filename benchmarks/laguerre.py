"""The Laguerre paper's recipe, against a plain PyTorch transcription of the paper."""

from timing import EXAMPLE_3, best, compare, header  # isort: skip

import math

import numpy as np
import torch

import fracreg

DEGREE, EPOCHS = 15, 8000
COEFFICIENTS = torch.tensor(
    [[math.comb(n, j) * (-1) ** j / math.factorial(j) for j in range(DEGREE + 1)] for n in range(DEGREE + 1)],
    dtype=torch.float64,
)


def vectorised(weights, x, alpha):
    """y, y' and the Caputo derivative of 1 + Σ w_n x² L_n(x), by broadcasting over the monomials."""
    k, x, alpha = torch.arange(2.0, DEGREE + 3, dtype=torch.float64), x[:, None], alpha[:, None]
    fractional = torch.exp(torch.lgamma(k + 1) - torch.lgamma(k + 1 - alpha)) * x ** (k - alpha)
    value, slope, caputo = (table @ COEFFICIENTS.T @ weights for table in (x**k, k * x ** (k - 1), fractional))
    return 1 + value, slope, caputo


def looped(weights, x, alpha):
    """The same, by Python loops over the polynomials and their monomials."""
    value, slope, caputo = 1, 0, 0
    for n in range(DEGREE + 1):
        for k in range(2, n + 3):
            factor = weights[n] * COEFFICIENTS[n, k - 2]
            value, slope = value + factor * x**k, slope + factor * k * x ** (k - 1)
            caputo = caputo + factor * torch.exp(math.lgamma(k + 1) - torch.lgamma(k + 1 - alpha)) * x ** (k - alpha)
    return value, slope, caputo


def baseline(count, seed=0, epochs=EPOCHS, forward=vectorised):
    """The loss at each epoch, on Example 3."""
    x = torch.linspace(0.01, 1, count, dtype=torch.float64)
    alpha = 2 - 0.03 * x
    weights = 0.01 * torch.randn(DEGREE + 1, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    optimiser = torch.optim.Adam([weights.requires_grad_()], lr=0.005)
    schedule, losses = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=500), []
    for _ in range(epochs):
        optimiser.zero_grad()
        y, slope, caputo = forward(weights, x, alpha)
        loss = ((caputo + 2 / x * slope + 4 * (2 * torch.exp(y) + torch.exp(y / 2))) ** 2).mean() + 1e-5 * (
            weights**2
        ).sum()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        schedule.step(losses[-1])
    return np.array(losses)


def recipe(count, seeds):
    study = {
        "seeds": seeds,
        "equation": EXAMPLE_3,
        "basis": {"name": "laguerre", "degree": DEGREE, "scale": 1},
        "trainer": {"name": "adam", "epochs": EPOCHS},
        "points": {"count": count, "distribution": "uniform", "start": 0.01},
        "loss": {"l2": 1e-5},
    }
    return fracreg.run(study, workers=0)["loss_history"].to_numpy()


def main():
    baseline(20, epochs=10)
    header("Task", "Plain PyTorch", "fracreg", "Ratio")
    theirs, plain = best(lambda: [baseline(20, seed) for seed in range(10)], 1)
    ours, losses = best(lambda: recipe(20, 10))
    np.testing.assert_allclose(losses[:, :1000], np.array(plain)[:, :1000], rtol=1e-6)
    np.testing.assert_allclose(losses.min(axis=1), np.min(plain, axis=1), rtol=0.02)
    compare("The recipe, ten seeds at 20 points", theirs, ours)

    loop, by_loops = best(lambda: baseline(20, epochs=200, forward=looped), 1)
    np.testing.assert_allclose(by_loops, plain[0][:200], rtol=1e-6)
    compare("The same by the paper's loops (timed on 200 epochs of one seed)", loop * 10 * EPOCHS / 200, ours)

    large, plain = best(lambda: baseline(10_000), 1)
    ours, losses = best(lambda: recipe(10_000, 1), 2)
    np.testing.assert_allclose(losses[0, :1000], plain[:1000], rtol=1e-6)
    compare("The recipe, one seed at 10,000 points", large, ours)

    example = EXAMPLE_3 | {"exact": "(2 - 0.03*x)*x^3", "x0": 0.01, "memory_from": 0}
    ours, solution = best(
        lambda: fracreg.solve({"equation": example, "basis": {"name": "legendre"}, "tolerance": 1e-12}), 10
    )
    compare(
        "Example 1 to 1e-12, against 8,000 epochs at 20 points",
        theirs / 10,
        ours,
        our_note=f", error {solution.scalars['max_error']:.0e}",
    )

    x = np.linspace(0, 1, 2000)
    for name in ("legendre", "laguerre"):
        y = fracreg.solve({"equation": EXAMPLE_3, "basis": {"name": name, "degree": DEGREE}})["y"]
        numpy = best(lambda: np.polynomial.legendre.legval(x, np.ones(DEGREE + 1)), 300)[0]
        compare(
            f"A `{name}` solution of degree 15 at 2,000 points, against `legval`", numpy, best(lambda y=y: y(x), 300)[0]
        )


if __name__ == "__main__":
    main()
