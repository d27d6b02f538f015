"""Fractional differential equations, from a short study to an answer with a known error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fracreg.errors import RunError, StudyError

if TYPE_CHECKING:
    from fracreg.hooks import hookimpl
    from fracreg.model.solution import Solution
    from fracreg.registry import register
    from fracreg.study.execution.session import run
    from fracreg.study.results.loading import load
    from fracreg.study.runs.single import solve

__version__ = "0.1.0"
__all__ = ["RunError", "Solution", "StudyError", "hookimpl", "load", "register", "run", "solve"]

_HOMES = {
    "Solution": "model.solution",
    "hookimpl": "hooks",
    "load": "study.results.loading",
    "register": "registry",
    "run": "study.execution.session",
    "solve": "study.runs.single",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fracreg' has no attribute {name!r}")
    return getattr(import_module(f"fracreg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
