"""Which devices each run may use."""

from collections.abc import Callable, Sequence
from functools import cache

from fracreg.errors import StudyError
from fracreg.study.run import Run

CPU = ("cpu",)
_GPU_WORK = 10_000_000
"""Residuals times weights in one step, above which arithmetic should outweigh the launching of kernels."""
Gpus = Callable[[], Sequence[str]]
"""Lists the GPUs. It is called only if a run might use one, since asking torch is slow."""


@cache
def local_gpus() -> list[str]:
    """This machine's GPUs."""
    import torch

    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def allowed_devices(run: Run, devices: Sequence[str], gpus: Gpus) -> tuple[str, ...]:
    """The devices that a run may be placed on. One that trains nothing stays on the CPU."""
    key, wanted = ("device", [run.general.device]) if run.general.device else ("devices", devices)
    if list(wanted) == ["auto"]:
        return tuple(gpus()) or CPU if run.work > _GPU_WORK else CPU
    found: list[str] = []
    for device in wanted:
        present = list(CPU) if device == "cpu" else [each for each in gpus() if device in ("cuda", each)]
        if not present:
            raise StudyError(
                f'{key} names "{device}", which is not present. Choose from {", ".join(["cpu", *gpus()])}.'
            )
        found += present
    return tuple(dict.fromkeys(found)) if run.trains else CPU
