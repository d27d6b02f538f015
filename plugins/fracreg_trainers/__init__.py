"""The trainers' options. Their loops import torch, and so are loaded only when they run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PlainValidator

from fracreg.api import Context, Factory, Objective, StudyError, Trained, Trainer, hookimpl

if TYPE_CHECKING:
    from torch import Generator, Tensor

MAX_JACOBIAN = 250_000_000
"""Entries, which is 2 GB."""
MAX_STEPS = 100_000_000
_LINEAR_STEPS, _NETWORK_STEPS = 100, 180
"""A linear basis converges long before the first. After the second, a default network gains a digit only in minutes."""
_SMALL_JACOBIAN, _SMALL_NETWORK_STEPS = 100_000, 300
"""With so few entries a step takes milliseconds, and a network may need the extra ones to form a thin layer."""


class GaussNewton(Trainer):
    """Damped Gauss-Newton (Levenberg-Marquardt). Far more accurate than the others, for up to some thousand weights."""

    name = "gauss-newton"
    is_default = scale_free = moves_points = True
    iterations: int | None = Field(
        None,
        ge=1,
        le=MAX_STEPS,
        description="The most steps: by default 100. A network gets 180, or 300 on few points.",
    )

    def check(self, rows: int, weights: int) -> None:
        """The Jacobian is held whole."""
        if rows * weights > MAX_JACOBIAN:
            raise StudyError(
                f"{rows:,} residuals by {weights:,} weights is too large a Jacobian (at most {MAX_JACOBIAN:,} "
                'entries). Use fewer points or a smaller basis, or trainer.name = "adam".'
            )

    def held_entries(self, rows: int, weights: int) -> int:
        """The Jacobian and its Gram matrix, each with its factors and a copy."""
        return 3 * (rows * weights + min(rows, weights) ** 2)

    def train(
        self, objective: Objective, weights: Tensor, generators: list[Generator], context: Context
    ) -> list[Trained]:
        """One seed after another."""
        from fracreg_trainers.gauss_newton import minimise

        is_small = objective.point_count * weights.shape[1] <= _SMALL_JACOBIAN
        for_network = _SMALL_NETWORK_STEPS if is_small else _NETWORK_STEPS
        limit = self.iterations or (_LINEAR_STEPS if objective.linear_basis else for_network)
        return [minimise(objective, row, limit, context) for row in weights]


class Adam(Trainer):
    """Adam, with the Laguerre paper's recipe as its defaults. It returns the weights of the lowest full loss."""

    name = "adam"
    moves_points = True
    epochs: int = Field(8000, ge=1, le=MAX_STEPS, description="The number of steps.")
    learning_rate: float = Field(0.005, gt=0, description="The rate at the start.")
    schedule: Literal["plateau", "constant", "cosine"] = Field("plateau", description="How the rate falls.")
    plateau_patience: int = Field(500, ge=0, description="Steps without improvement before the rate falls.")
    plateau_factor: float = Field(0.5, gt=0, lt=1, description="What the rate is then multiplied by.")
    batch_size: int | None = Field(None, ge=1, description="Points drawn for each step. By default, all of them.")
    early_stopping: int | None = Field(None, ge=1, description="Stop after this many steps without `min_improvement`.")
    min_improvement: float = Field(1e-3, ge=0, lt=1, description="The share by which the best loss must fall.")

    def step_rows(self, rows: int) -> int:
        """Those of one batch."""
        return min(rows, self.batch_size or rows)

    def stacks(self) -> bool:
        """Seeds share a step unless each draws its own batches."""
        return self.batch_size is None

    def train(
        self, objective: Objective, weights: Tensor, generators: list[Generator], context: Context
    ) -> list[Trained]:
        """All seeds at once, if they stack."""
        from fracreg_trainers.adam import minimise

        if self.stacks():
            return minimise(self, objective, weights, generators[0], context)
        return [
            minimise(self, objective, row[None], own, context)[0] for row, own in zip(weights, generators, strict=True)
        ]


class Lbfgs(Trainer):
    """Limited-memory BFGS, with a line search for the strong Wolfe conditions."""

    name = "lbfgs"
    moves_points = True
    iterations: int = Field(2000, ge=1, le=MAX_STEPS, description="The most steps.")
    history: int = Field(50, ge=1, le=1000, description="How many past steps model the curvature.")

    def held_entries(self, rows: int, weights: int) -> int:
        """The steps and the changes of the gradient, and a copy of each."""
        return 4 * self.history * weights + super().held_entries(rows, weights)

    def train(
        self, objective: Objective, weights: Tensor, generators: list[Generator], context: Context
    ) -> list[Trained]:
        """One seed after another."""
        from fracreg_trainers.lbfgs import minimise

        return [
            minimise(objective.loss_and_gradient, row, self.iterations, self.history, context, objective.move_points)
            for row in weights
        ]


def _optimizer(given: Any) -> Factory | str:
    if isinstance(given, str):
        return given
    if (factory := Factory.of(given)) is None:
        raise ValueError('it must be the name of a class in torch.optim, such as "AdamW", or a function or a class')
    return factory


class TorchOptimizer(Trainer):
    """Any optimiser of `torch.optim`, or one like them. It returns the weights of the lowest full loss."""

    name = "torch"
    moves_points = True
    optimizer: Annotated[Factory | str, PlainValidator(_optimizer, json_schema_input_type=str)] = Field(
        description="The name of a class in `torch.optim`. In Python, also a class, or a function of the parameters "
        "that returns an optimiser, or an optimiser and its scheduler."
    )
    epochs: int = Field(2000, ge=1, le=MAX_STEPS, description="How many times its `step` is called.")
    learning_rate: float | None = Field(None, gt=0, description="Passed to it as `lr`. By default, its own.")
    options: dict[str, Any] = Field({}, description="Further keywords for it, such as `weight_decay`.")
    batch_size: int | None = Field(None, ge=1, description="Points drawn for each step. By default, all of them.")

    def check(self, rows: int, weights: int) -> None:
        """The optimiser is made once, so this trainer alone imports torch to check a study."""
        from fracreg_trainers.optimizer import try_optimizer

        try_optimizer(self)

    def step_rows(self, rows: int) -> int:
        """Those of one batch."""
        return min(rows, self.batch_size or rows)

    def train(
        self, objective: Objective, weights: Tensor, generators: list[Generator], context: Context
    ) -> list[Trained]:
        """One seed after another."""
        from fracreg_trainers.optimizer import minimise

        seeds = [each.initial_seed() for each in generators]
        return [minimise(self, objective, row, seed, context) for row, seed in zip(weights, seeds, strict=True)]


@hookimpl
def fracreg_trainers() -> list[type[Trainer]]:
    """The trainers."""
    return [Adam, GaussNewton, Lbfgs, TorchOptimizer]
