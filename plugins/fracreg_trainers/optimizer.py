"""Any optimiser of `torch.optim`, or one like them, on one seed's weights.

Method: the weights are split into parameters of the basis's own shapes, and a closure gives them their gradients.
Cost: one gradient for each call of the closure, which most optimisers make once a step and `LBFGS` up to 25 times.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fracreg.api import Context, Objective, StudyError, Trained
from fracreg.components.factories import seeded
from fracreg.components.trainers import Batch
from fracreg.errors import quote, suggest
from fracreg_trainers import TorchOptimizer

_REPORT_EVERY = 50


def _named(name: str) -> Any:
    classes = {key: each for key, each in vars(torch.optim).items() if isinstance(each, type) and key != "Optimizer"}
    found = [each for key, each in classes.items() if key.lower() == name.lower()]
    if not found:
        raise StudyError(f"trainer.optimizer = {quote(name)} is not a class of torch.optim. {suggest(name, classes)}")
    return found[0]


class _Stepper:
    """An optimiser with its parameters, and the scheduler that may come with it."""

    def __init__(self, options: TorchOptimizer, weights: Tensor, shapes: Sequence[tuple[int, ...]]) -> None:
        make = _named(options.optimizer) if isinstance(options.optimizer, str) else options.optimizer.code
        keywords = options.options | ({} if options.learning_rate is None else {"lr": options.learning_rate})
        self.sizes = [math.prod(shape) for shape in shapes]
        parts = [part.view(shape) for part, shape in zip(weights.split(self.sizes), shapes, strict=True)]
        self.parameters = [nn.Parameter(part.clone()) for part in parts]
        try:
            made = make(list(self.parameters), **keywords)
        except ValueError:  # Muon takes only matrices.
            self.parameters = [nn.Parameter(torch.atleast_2d(part).flatten(1).clone()) for part in parts]
            made = make(list(self.parameters), **keywords)
        self.optimizer, self.scheduler = made if isinstance(made, tuple | list) else (made, None)
        held = {id(each) for group in getattr(self.optimizer, "param_groups", []) for each in group["params"]}
        if not held & set(map(id, self.parameters)):
            raise StudyError(
                f"trainer.optimizer = {options.optimizer} must return an optimiser of the parameters that it is "
                "given, as in lambda parameters: torch.optim.AdamW(parameters)."
            )

    @property
    def weights(self) -> Tensor:
        """A flat copy of the parameters."""
        return torch.cat([each.detach().flatten() for each in self.parameters])

    def step(self, objective: Objective, batch: Batch | None) -> tuple[Tensor, float]:
        """Take one step. Gives the weights before it, and their loss."""
        losses: list[Tensor] = []
        start, is_sparse = self.weights, isinstance(self.optimizer, torch.optim.SparseAdam)

        def closure() -> Tensor:
            with torch.enable_grad():
                loss, gradient = objective.loss_and_gradient(self.weights[None], batch)
            for parameter, part in zip(self.parameters, gradient[0].split(self.sizes), strict=True):
                shaped = part.view(parameter.shape)
                parameter.grad = shaped.to_sparse() if is_sparse else shaped
            losses.append(loss[0])
            return loss[0]

        # The gradient is there before the step, for an optimiser that ignores its closure, and serves its first call.
        waiting = [closure()]
        self.optimizer.step(lambda: waiting.pop() if waiting and torch.equal(self.weights, start) else closure())
        loss = float(losses[0])
        if isinstance(self.scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            self.scheduler.step(loss)
        elif self.scheduler is not None:
            self.scheduler.step()
        return start, loss


def try_optimizer(options: TorchOptimizer) -> None:
    """Raise StudyError unless the optimiser can be made."""
    try:
        with seeded(0):
            _Stepper(options, torch.zeros(6, dtype=torch.float64), [(2, 2), (2,)])
    except StudyError:
        raise
    except Exception as error:
        raise StudyError(
            f"trainer.optimizer = {quote(options.optimizer)} must take a list of parameters, with any "
            f"trainer.learning_rate and trainer.options, but it raised {type(error).__name__}: {error}"
        ) from error


def minimise(options: TorchOptimizer, objective: Objective, weights: Tensor, seed: int, context: Context) -> Trained:
    """Gives the weights of the lowest full loss, or with batches the last ones."""
    is_whole = options.batch_size is None or options.batch_size >= objective.point_count
    random, losses = np.random.default_rng(seed), []
    best, lowest = weights, math.inf
    with seeded(seed):
        stepper = _Stepper(options, weights, objective.weight_shapes or [(len(weights),)])
        for step in range(1, options.epochs + 1):
            batch = None if is_whole else objective.draw_batch(options.batch_size or 1, random)
            start, loss = stepper.step(objective, batch)
            losses.append(loss)
            if not math.isfinite(loss):
                return Trained(best, np.array(losses))
            if loss < lowest:
                best, lowest = start, loss
            if objective.move_points(stepper.weights, step / options.epochs):
                lowest = math.inf
            if step % _REPORT_EVERY == 1:
                context.progress(step, loss)
    last = stepper.weights
    is_better = not is_whole or float(objective.residual(last).square().sum()) < lowest
    return Trained(last if is_better else best, np.array(losses))
