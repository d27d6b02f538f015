"""Fractional differential equations, from a short study to an answer with a known error."""

TYPE_CHECKING = False  # Even `typing` takes a while to import, and the command cannot yet catch Ctrl-C.
if TYPE_CHECKING:
    from typing import Any

    from fracreg.errors import RunError, StudyError
    from fracreg.hooks import hookimpl
    from fracreg.model.samples import evaluate
    from fracreg.model.solution import Solution
    from fracreg.registry import register
    from fracreg.study.execution.session import run
    from fracreg.study.results.loading import load
    from fracreg.study.runs.ivp import solve_ivp
    from fracreg.study.runs.single import solve

__version__ = "0.1.0"
__all__ = [
    "RunError",
    "Solution",
    "StudyError",
    "evaluate",
    "hookimpl",
    "load",
    "register",
    "run",
    "solve",
    "solve_ivp",
]

_HOMES = {
    "RunError": "errors",
    "Solution": "model.solution",
    "StudyError": "errors",
    "evaluate": "model.samples",
    "hookimpl": "hooks",
    "load": "study.results.loading",
    "register": "registry",
    "run": "study.execution.session",
    "solve": "study.runs.single",
    "solve_ivp": "study.runs.ivp",
}


def __getattr__(name: str) -> "Any":
    """Import on first use, so that the command line starts quickly."""
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'fracreg' has no attribute {name!r}")
    return getattr(import_module(f"fracreg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
