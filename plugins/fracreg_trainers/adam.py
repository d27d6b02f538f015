"""Adam on a stack of seeds, each with its own schedule and its own end.

Method: steps along a running mean of the gradient, over the root of a running mean of its square.
Cost: one gradient a step, shared by the whole stack.
Source: Kingma and Ba, arXiv:1412.6980, whose constants these are.
"""

import math

import numpy as np
import torch
from torch import Tensor

from fracreg.api import Context, Objective, Trained
from fracreg_trainers import Adam

_FIRST, _SECOND, _EPSILON = 0.9, 0.999, 1e-8
_PLATEAU_THRESHOLD = 1e-4
"""The share by which the loss must fall to leave a plateau: the default of torch's ReduceLROnPlateau."""
_REPORT_EVERY = 50


class _Schedule:
    """One seed's rate and stopping, as the losses arrive. The plateau rule is that of torch's ReduceLROnPlateau."""

    def __init__(self, options: Adam) -> None:
        self.options, self.rate, self.active = options, options.learning_rate, True
        self.losses: list[float] = []
        self.lowest = self._plateau = self._mark = math.inf
        self._plateau_step = self._mark_step = 0

    def start_anew(self, step: int) -> None:
        """Forget the losses so far, which were taken at other points."""
        self.lowest = self._plateau = self._mark = math.inf
        self._plateau_step = self._mark_step = step

    def note(self, step: int, loss: float) -> bool:
        """Take in a loss, and say whether the rate changed."""
        options = self.options
        self.losses.append(loss)
        if loss < self._mark * (1 - options.min_improvement):
            self._mark, self._mark_step = loss, step
        elif not math.isfinite(loss) or step - self._mark_step == options.early_stopping:
            self.rate, self.active = 0.0, False
            return True
        if loss < self._plateau * (1 - _PLATEAU_THRESHOLD):
            self._plateau, self._plateau_step = loss, step
        elif step - self._plateau_step > options.plateau_patience and options.schedule == "plateau":
            self.rate, self._plateau_step = self.rate * options.plateau_factor, step
            return True
        return False


def minimise(
    options: Adam, objective: Objective, weights: Tensor, generator: torch.Generator, context: Context
) -> list[Trained]:
    """Train every row of `weights`."""
    schedules = [_Schedule(options) for _ in weights]
    rates = weights.new_full((len(weights), 1), options.learning_rate)
    mean, square, best = torch.zeros_like(weights), torch.zeros_like(weights), [weights] * len(weights)
    whole = options.batch_size is None or options.batch_size >= objective.point_count
    random = np.random.default_rng(generator.initial_seed())
    epsilon, running = weights.new_tensor(_EPSILON), list(enumerate(schedules))
    for step in range(1, options.epochs + 1):
        batch = None if whole else objective.draw_batch(options.batch_size or 1, random)
        losses, gradient = objective.loss_and_gradient(weights, batch)
        values, changed = losses.tolist(), False
        for index, schedule in running:
            changed |= schedule.note(step, values[index])
            if values[index] < schedule.lowest or not whole:
                schedule.lowest, best[index] = values[index], weights
        mean.lerp_(gradient, 1 - _FIRST)
        square.lerp_(gradient.mul_(gradient), 1 - _SECOND)
        correction = math.sqrt(1 - _SECOND**step)
        decay = (1 + math.cos(math.pi * (step - 1) / options.epochs)) / 2 if options.schedule == "cosine" else 1.0
        size = square.sqrt().add_(epsilon, alpha=correction)
        weights = weights.addcdiv(mean * rates, size, value=-decay * correction / (1 - _FIRST**step))
        if changed:
            rates = weights.new_tensor([[schedule.rate] for schedule in schedules])
            if not (running := [(index, schedule) for index, schedule in running if schedule.active]):
                break
        if objective.move_points(weights[0], step / options.epochs):  # Adaptive points train one seed at a time.
            schedules[0].start_anew(step)
        if step % _REPORT_EVERY == 1:
            context.progress(step, values[running[0][0]])
    return [Trained(best[index][index], np.array(schedule.losses)) for index, schedule in enumerate(schedules)]
