"""Call the trainers: stage after stage, in well-scaled variables if they need them, on points that may move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Generator, Tensor

from fracreg.components.contracts import Context
from fracreg.components.trainers import Objective, Trained, Trainer
from fracreg.learning.adaptive import Adaptive, Movable
from fracreg.learning.ansatz import Ansatz
from fracreg.learning.candidates import Candidates
from fracreg.learning.settings import Training
from fracreg.learning.whitening import MAX_ENTRIES, MAX_WEIGHTS, Whitened

_ROUNDS = 4
"""How often a trainer that does not move adaptive points itself is called, with a move in between."""


def _one_call(
    training: Training,
    trainer: Trainer,
    objective: Objective,
    weights: Tensor,
    generators: list[Generator],
    context: Context,
    warm: bool,
) -> list[Trained]:
    size = weights.shape[1]
    affordable = size <= MAX_WEIGHTS and size * objective.point_count <= MAX_ENTRIES
    if trainer.scale_free or not (training.basis.wants_preconditioning() and affordable):
        return trainer.train(objective, weights, generators, context)
    # Warm weights become the origin of the new variables. Random ones serve as random variables about 0.
    origin, variables = (weights[0], torch.zeros_like(weights)) if warm else (torch.zeros_like(weights[0]), weights)
    whitened = Whitened(objective, origin)
    found = trainer.train(whitened, variables, generators, context)
    return [Trained(whitened.weights(each), losses) for each, losses in found]


def _counting_from(context: Context, first: int) -> Context:
    return replace(context, progress=lambda step, loss: context.progress(first + step, loss))


def _go_on(
    training: Training,
    trainers: Sequence[Trainer],
    objective: Objective,
    so_far: Trained,
    generator: Generator,
    context: Context,
    warm: bool,
) -> Trained:
    """One seed through some stages, with one history of its losses."""
    weights, losses = so_far
    for trainer in trainers:
        in_rounds = isinstance(objective, Adaptive) and not trainer.moves_points
        for _ in range(_ROUNDS if in_rounds else 1):
            if not np.isfinite(losses).all():
                return Trained(weights, losses)
            if isinstance(objective, Adaptive) and in_rounds and len(losses):
                objective.move_now(weights)
            own, is_warm = _counting_from(context, len(losses)), warm or len(losses) > 0
            ((weights, more),) = _one_call(
                training, trainer, objective, weights[None].clone(), [generator], own, is_warm
            )
            losses = np.append(losses, more)
        if isinstance(objective, Adaptive):
            weights = objective.end_stage(weights)
    return Trained(weights, losses)


def minimise(
    training: Training,
    ansatz: Ansatz,
    objective: Movable,
    weights: Tensor,
    generators: list[Generator],
    context: Context,
    warm: bool = False,
) -> list[Trained]:
    """Train each row of `weights`. `warm` weights are a good start already."""
    trainers = training.trainer.trainers
    objectives: Sequence[Objective]
    if training.points.adapt:
        candidates = Candidates(ansatz, training.points)
        dense = objective.moved(candidates.placement)
        objectives = [Adaptive(objective, dense, candidates, each.initial_seed()) for each in generators]
        starts = [Trained(row, np.empty(0)) for row in weights]
    else:  # The first stage takes all the seeds at once, so that they may share its steps.
        starts = _one_call(training, trainers[0], objective, weights, generators, context, warm)
        objectives, trainers = [objective] * len(starts), trainers[1:]
    return [
        _go_on(training, trainers, *each, context, warm) for each in zip(objectives, starts, generators, strict=True)
    ]
