"""Hashes of code, so that a run is reused only if the code that made it is unchanged."""

import hashlib
import inspect
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from fracreg.components.registry import LOCAL, registry


def package_digest(name: str) -> str:
    """The hash of every source file of a top-level package or module."""
    module, total = import_module(name), hashlib.sha256()
    folders = [Path(folder) for folder in getattr(module, "__path__", [])]
    for path in sorted(path for folder in folders for path in folder.rglob("*.py")) or [Path(module.__file__ or "")]:
        total.update(path.name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return total.hexdigest()


@cache
def _loaded_digest(name: str) -> str:
    """Kept from first use, since a later edit does not reach the code that this process has loaded."""
    return package_digest(name)


def _names_in(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for each in code.co_consts if inspect.iscode(each) for name in _names_in(each))]


def _parts(value: Any, depth: int) -> list[Any] | None:
    """What a class, function or container is made of, or None for anything else."""
    if inspect.iscode(value):
        return [value.co_code.hex(), *value.co_names, *value.co_consts]
    if inspect.isfunction(value) and value.__module__.partition(".")[0] not in ("pydantic", "fracreg"):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *named]
    if inspect.isclass(value) and (depth == 0 or value.__module__ == "__main__"):
        members = {name: each for base in reversed(value.__mro__) for name, each in vars(base).items()}
        return [(name, each) for name, each in sorted(members.items()) if name[:2] != "__" or inspect.isfunction(each)]
    if isinstance(value, property | cached_property | classmethod | staticmethod):
        return [getattr(value, name, None) for name in ("fget", "func", "__func__")]
    return list(value.items()) if isinstance(value, dict) else list(value) if isinstance(value, tuple | list) else None


def _describe(value: Any, seen: set[int], depth: int = 0) -> str:
    """What a class from a notebook does, with the plain values and helpers that it refers to."""
    if isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if depth > 12 or (callable(value) and id(value) in seen):
        return ""
    seen.add(id(value) if callable(value) else 0)
    return f"({','.join(_describe(each, seen, depth + 1) for each in _parts(value, depth) or ())})"


def origin(component: type) -> str:
    """The top-level package of a class, or its own name after a colon if it was registered with no package."""
    local = any(entry.component is component and entry.package == LOCAL for entry in registry().entries)
    return f":{component.__qualname__}" if local else component.__module__.partition(".")[0]


def fingerprint(component: type) -> str:
    """The hash of the code behind a class."""
    name = origin(component)
    return (
        hashlib.sha256(_describe(component, set()).encode()).hexdigest()
        if name.startswith(":")
        else _loaded_digest(name)
    )
