"""Hashes of code, so that a run is reused only if the code that made it is unchanged."""

import hashlib
import inspect
import pickle
import secrets
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from fracreg.registry import LOCAL, registry

_DEEPEST = 12
"""How far references are followed from a notebook's class."""


def package_digest(name: str) -> str:
    """The hash of every source file of a top-level package or module."""
    module, total = import_module(name), hashlib.sha256()
    folders = [Path(folder) for folder in getattr(module, "__path__", [])]
    for path in sorted(path for folder in folders for path in folder.rglob("*.py")) or [Path(module.__file__ or "")]:
        total.update(path.name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return total.hexdigest()


@cache
def loaded_digest(name: str) -> str:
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
    if depth == 0 and is_dataclass(value):  # A function of the language.
        return [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, property | cached_property | classmethod | staticmethod):
        return [getattr(value, name, None) for name in ("fget", "func", "__func__")]
    return list(value.items()) if isinstance(value, dict) else list(value) if isinstance(value, tuple | list) else None


def _describe(value: Any, seen: set[int], depth: int = 0) -> str:
    """What a class from a notebook does, with the plain values and helpers that it refers to."""
    if isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, np.ufunc):
        return value.__name__
    if depth > _DEEPEST or (callable(value) and id(value) in seen):
        return ""
    seen.add(id(value) if callable(value) else 0)
    parts = _parts(value, depth)
    if parts is None and type(value).__module__.partition(".")[0] in ("scipy", "pandas", "xarray", "numpy"):
        return _pickled(value)
    return f"({','.join(_describe(each, seen, depth + 1) for each in parts or ())})"


def _pickled(value: Any) -> str:
    import cloudpickle

    try:
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    except (TypeError, pickle.PicklingError):  # Nothing shows that it is unchanged, so no earlier run may be reused.
        return secrets.token_hex()


def function_digest(function: Any) -> str:
    """The hash of a user's function: its code, and the data that it holds or refers to."""
    code = getattr(function, "func", None) or (function if inspect.isroutine(function) else type(function))
    described = _describe(getattr(code, "__func__", code), set())
    return hashlib.sha256((described + _pickled(function)).encode()).hexdigest()[:24]


def packages_of(component: Any) -> list[str]:
    """The top-level packages whose code a component runs. It has none if a script registered it.

    The plugins of one distribution may call each other, so they all count.
    """
    entry = registry().entry_of(component)
    if entry is None:
        return [component.__module__.partition(".")[0]]
    if entry.package == LOCAL:
        return []
    modules = [each.module for each in registry().entries if each.package == entry.package]
    if inspect.isclass(component):
        modules.append(component.__module__)
    return sorted({module.partition(".")[0] for module in modules})


def fingerprint(component: Any) -> str:
    """The hash of the code behind a component."""
    described = "".join(map(loaded_digest, packages_of(component))) or _describe(component, set())
    return hashlib.sha256(described.encode()).hexdigest()
