"""Train a basis from one or more seeds."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch

from fracreg.arrays import Array
from fracreg.components.bases import LinearBasis, NetworkBasis
from fracreg.components.contracts import Context
from fracreg.components.trainers import Objective, Trained
from fracreg.errors import RunError
from fracreg.language.program import evaluate
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.minimising import minimise
from fracreg.learning.objective import PhysicsObjective
from fracreg.learning.settings import Training
from fracreg.learning.solution import TrainedSolution
from fracreg.model.measurements import Measurements
from fracreg.model.problem import Problem

_INITIAL_SPREAD = 0.01
"""Of a linear basis's random weights: small, so that training starts near the lift."""
_MAGNITUDE_SAMPLES = 33
_SHRINK, _SHRINKS = 0.03, 6
"""Weights at which the loss is not finite are scaled down, until they are 1e-9 of what they were."""


def _magnitudes(ansatz: Ansatz) -> Array:
    """The largest value of each function of a linear basis, times the factor."""
    basis, problem, sizes = cast(LinearBasis, ansatz.basis), ansatz.problem, []
    for index in ansatz.order:
        chart, interval = ansatz.charts[index], ansatz.intervals[index]
        images = np.linspace(interval.start, interval.stop, _MAGNITUDE_SAMPLES + 2)[1:-1]
        factor = evaluate(ansatz.factor(problem.unknowns[0], index), {chart.name: chart.preimage(images)})
        sizes.append(np.abs(factor[:, None] * basis.functions(interval, images, 0)).max(axis=0))
    return np.asarray(math.prod(np.ix_(*sizes))).ravel()


def initial_weights(ansatz: Ansatz, generators: Sequence[torch.Generator], context: Context) -> torch.Tensor:
    """A row of random weights for each generator, drawn on the CPU so that a seed starts alike on every device."""
    unknowns = ansatz.problem.unknowns
    if ansatz.basis.linear:
        # Functions that are large, such as Laguerre polynomials far out, start with smaller weights.
        sizes = torch.from_numpy(np.tile(_magnitudes(ansatz).clip(1), len(unknowns)))
        draws = [torch.randn(len(sizes), generator=generator, dtype=torch.float64) for generator in generators]
        rows = [_INITIAL_SPREAD * draw / sizes for draw in draws]
    else:
        network = cast(NetworkBasis, ansatz.basis).network(ansatz.inputs)
        rows = [torch.cat([network.initial(generator) for _ in unknowns]) for generator in generators]
    return torch.stack(rows).to(context.device, getattr(torch, context.dtype))


def conclude(ansatz: Ansatz, objective: Objective, trained: Trained) -> TrainedSolution | RunError:
    """The solution for trained weights, or why there is none."""
    # A copy, because the last bits of a product depend on where its operands lie in memory.
    loss = float(objective.residual(trained.weights.clone()).square().sum())
    if not math.isfinite(loss) or not np.isfinite(trained.losses).all():
        if len(trained.losses) and math.isfinite(trained.losses[0]):
            step = int(np.isfinite(trained.losses).sum())
            return RunError(f"the loss stopped being finite at step {step}. Lower trainer.learning_rate.", "diverged")
        return RunError(
            "the loss is not finite at the start. Keep the training points off singular points, with points.start.",
            "diverged",
        )
    solution = TrainedSolution(ansatz, trained.weights.detach().cpu().numpy())
    solution.scalars["loss"], solution.loss_history = loss, trained.losses
    return solution


def train(
    problem: Problem, training: Training, measurements: Measurements | None, seeds: Sequence[int], context: Context
) -> list[TrainedSolution | RunError]:
    """The outcome for each seed."""
    ansatz = Ansatz.choose(problem, training.basis, training.points.ranges, sharp=training.points.adapt)
    objective = PhysicsObjective(ansatz, training, measurements, context)
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    weights = initial_weights(ansatz, generators, context)
    for row in weights:  # Random weights may carry the solution out of where the equation is real.
        for _ in range(_SHRINKS):
            if objective.residual(row).isfinite().all():
                break
            row *= _SHRINK
    trained = minimise(training, ansatz, objective, weights, generators, context)
    return [conclude(ansatz, objective, each) for each in trained]
