"""Several trainers in turn, each going on from the weights of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass

from fracreg.components.trainers import Trainer


@dataclass(frozen=True)
class Stages:
    """What `[trainer]` describes: one table, or a list of them."""

    trainers: Sequence[Trainer]
    is_list: bool = False

    @property
    def by_key(self) -> dict[str, Trainer]:
        """Each trainer, under the key by which a study names it."""
        if not self.is_list:
            return {"trainer": self.trainers[0]}
        return {f"trainer.{index}": each for index, each in enumerate(self.trainers)}

    def step_rows(self, rows: int) -> int:
        """The most of so many residuals that any step looks at."""
        return max(each.step_rows(rows) for each in self.trainers)

    def stacks(self) -> bool:
        """Whether seeds gain from sharing a call. After the first stage, each goes on alone."""
        return self.trainers[0].stacks()
