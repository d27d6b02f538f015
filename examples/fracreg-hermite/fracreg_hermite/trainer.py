"""A trainer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from fracreg.api import Context, Objective, Trained, Trainer

if TYPE_CHECKING:
    from torch import Generator, Tensor


class PlainNewton(Trainer):
    """A fixed number of Gauss-Newton steps, each cut short by the same share."""

    name = "plain-newton"
    steps: int = Field(40, ge=1, description="How many steps.")
    share: float = Field(0.5, gt=0, le=1, description="How much of each is taken.")

    def train(
        self, objective: Objective, weights: Tensor, generators: list[Generator], context: Context
    ) -> list[Trained]:
        """Train each row of `weights`."""
        import torch

        trained = []
        for row in weights:
            losses = []
            for step in range(self.steps):
                residual, jacobian = objective.linearise(row)
                row = row - self.share * torch.linalg.pinv(jacobian) @ residual
                losses.append(float(residual @ residual))
                context.progress(step, losses[-1])
            trained.append(Trained(row, np.array(losses)))
        return trained
