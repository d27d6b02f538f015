"""Adam on a stack of seeds, each with its own schedule and its own end."""

import math

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Context, Objective, Trained
from fracreg_trainers import Adam

_FIRST, _SECOND, _EPSILON = 0.9, 0.999, 1e-8


class _Watch:
    """One seed's rate and stopping, as the losses arrive. The plateau rule is that of torch's ReduceLROnPlateau."""

    def __init__(self, options: Adam) -> None:
        self.options, self.rate, self.active = options, options.learning_rate, True
        self.losses: list[float] = []
        self.lowest = self._plateau = self._mark = math.inf
        self._plateau_step = self._mark_step = 0

    def note(self, step: int, loss: float) -> bool:
        """Take in a loss, and say whether the rate changed."""
        options = self.options
        self.losses.append(loss)
        if loss < self._mark * (1 - options.min_improvement):
            self._mark, self._mark_step = loss, step
        elif not math.isfinite(loss) or step - self._mark_step == options.early_stopping:
            self.rate, self.active = 0.0, False
            return True
        if loss < self._plateau * (1 - 1e-4):
            self._plateau, self._plateau_step = loss, step
        elif step - self._plateau_step > options.plateau_patience and options.schedule == "plateau":
            self.rate, self._plateau_step = self.rate * options.plateau_factor, step
            return True
        return False


def minimise(
    options: Adam, objective: Objective, weights: Tensor, generator: torch.Generator, context: Context
) -> list[Trained]:
    """Train every row of `weights`."""
    watches = [_Watch(options) for _ in weights]
    rates = weights.new_full((len(weights), 1), options.learning_rate)
    mean, square, best = torch.zeros_like(weights), torch.zeros_like(weights), [weights] * len(weights)
    whole = options.batch_size is None or options.batch_size >= objective.point_count
    random = np.random.default_rng(generator.initial_seed())
    epsilon, running = weights.new_tensor(_EPSILON), list(enumerate(watches))
    for step in range(1, options.epochs + 1):
        batch = None if whole else objective.draw_batch(options.batch_size or 1, random)
        losses, gradient = objective.loss_and_gradient(weights, batch)
        values, changed = losses.tolist(), False
        for index, watch in running:
            changed |= watch.note(step, values[index])
            if values[index] < watch.lowest or not whole:
                watch.lowest, best[index] = values[index], weights
        mean.lerp_(gradient, 1 - _FIRST)
        square.lerp_(gradient.mul_(gradient), 1 - _SECOND)
        correction = math.sqrt(1 - _SECOND**step)
        decay = (1 + math.cos(math.pi * (step - 1) / options.epochs)) / 2 if options.schedule == "cosine" else 1.0
        size = square.sqrt().add_(epsilon, alpha=correction)
        weights = weights.addcdiv(mean * rates, size, value=-decay * correction / (1 - _FIRST**step))
        if changed:
            rates = weights.new_tensor([[watch.rate] for watch in watches])
            if not (running := [(index, watch) for index, watch in running if watch.active]):
                break
        if step % 50 == 1:
            context.progress(step, values[running[0][0]])
    return [Trained(best[index][index], np.array(watch.losses)) for index, watch in enumerate(watches)]
