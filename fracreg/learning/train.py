"""Train a basis from one or more seeds."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from fracreg.components.bases import LinearBasis, NetworkBasis
from fracreg.components.contracts import Context, Objective, Trained
from fracreg.errors import RunError
from fracreg.learning.objective import PhysicsObjective
from fracreg.learning.settings import Training
from fracreg.learning.solution import TrainedSolution
from fracreg.learning.trial import Trial
from fracreg.learning.whitening import MAX_ENTRIES, MAX_WEIGHTS, Whitened
from fracreg.model.measurements import Measurements
from fracreg.model.problem import Problem

_INITIAL_SPREAD = 0.01


def initial_weights(trial: Trial, generator: torch.Generator, context: Context) -> torch.Tensor:
    """Random weights, drawn on the CPU so that a seed starts alike on every device."""
    unknowns = trial.problem.unknowns
    if isinstance(trial.basis, NetworkBasis):
        network = trial.basis.network(trial.intervals)
        weights = torch.cat([network.initial(generator) for _ in unknowns])
    else:
        size = len(unknowns) * math.prod(trial.shape)
        weights = _INITIAL_SPREAD * torch.randn(size, generator=generator, dtype=torch.float64)
        # Functions that are large, such as Laguerre polynomials far out, start with smaller weights.
        weights /= torch.from_numpy(np.tile(trial.magnitudes.clip(1), len(unknowns)))
    return weights.to(context.device, getattr(torch, context.dtype))


def conclude(trial: Trial, objective: Objective, trained: Trained) -> TrainedSolution | RunError:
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
    solution = TrainedSolution(trial, trained.weights.detach().cpu().numpy())
    solution.scalars["loss"], solution.loss_history = loss, trained.losses
    solution.advice = 'Try a higher basis.degree with basis.elements = "auto", more points, or longer training.'
    if isinstance(trial.basis, NetworkBasis):
        solution.advice = "Try a wider network, more points, or longer training."
    return solution


def train(
    problem: Problem, training: Training, measurements: Measurements | None, seeds: Sequence[int], context: Context
) -> list[TrainedSolution | RunError]:
    """The outcome for each seed."""
    trial = Trial(problem, training.basis, training.points.ranges)
    objective = PhysicsObjective(trial, training, measurements, context)
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    weights = torch.stack([initial_weights(trial, generator, context) for generator in generators])
    for row in weights:  # Random weights may carry the solution out of where the equation is real.
        for _ in range(6):
            if objective.residual(row).isfinite().all():
                break
            row *= 0.03
    return [conclude(trial, objective, each) for each in minimise(training, objective, weights, generators, context)]


def minimise(
    training: Training,
    objective: Objective,
    weights: torch.Tensor,
    generators: list[torch.Generator],
    context: Context,
    warm: bool = False,
) -> list[Trained]:
    """Call the trainer, in well-scaled variables if it needs them. `warm` weights are a good start already."""
    if not _whitens(training, objective, weights.shape[1]):
        return training.trainer.train(objective, weights, generators, context)
    whitened = Whitened(objective, weights[0] * warm)
    found = training.trainer.train(whitened, weights * (not warm), generators, context)
    return [Trained(whitened.weights(variables), losses) for variables, losses in found]


def _whitens(training: Training, objective: Objective, size: int) -> bool:
    basis = training.basis
    if training.trainer.scale_free or not isinstance(basis, LinearBasis):
        return False
    wanted = "auto" in basis.model_dump().values() if basis.precondition is None else basis.precondition
    return wanted and size <= MAX_WEIGHTS and size * objective.point_count <= MAX_ENTRIES
