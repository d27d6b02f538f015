"""An option that takes Python code, such as the function that builds a module."""

import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fracreg.errors import RunError
from fracreg.language.inputs import PythonFunction


class Factory:
    """A user's function, class or callable object. In a study that was loaded from a file, only its name is left."""

    def __init__(self, function: Callable[..., Any] | None, name: str) -> None:
        self.function, self.name = function, name
        self.digest = ""
        """A hash of what it makes, if its component has tried it. Otherwise its code is hashed."""
        self.made: dict[Any, Any] = {}
        """What its component keeps of its products. That stays in this process."""

    @classmethod
    def of(cls, given: Any) -> "Factory | None":
        """From an option's value, or None if that is no code."""
        if isinstance(given, Factory):
            return given
        if isinstance(given, PythonFunction):
            return cls(given.function, given.name)
        return cls(given, getattr(given, "__name__", type(given).__name__)) if callable(given) else None

    @property
    def code(self) -> Callable[..., Any]:
        """What the user gave."""
        if self.function is None:
            raise RunError(f"this needs the Python object {self.name}, which a result file does not hold.")
        return self.function

    def required_arguments(self) -> int:
        """How many positional arguments have no default."""
        try:
            parameters = inspect.signature(self.code).parameters.values()
        except ValueError:  # Compiled code may have no signature.
            return 0
        positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        return sum(each.default is each.empty for each in positional)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"made": {}}

    def __repr__(self) -> str:
        return self.name


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python for a user's code, and put them back after it."""
    import torch

    of_numpy, of_python = np.random.get_state(), random.getstate()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(of_numpy)
            random.setstate(of_python)
