"""Hashes of code, so that a run is reused only if the code that made it is unchanged."""

import hashlib
import inspect
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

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


def _describe(value: Any, depth: int = 0) -> str:
    """What a class or function from a notebook does, with the plain values and helpers that it refers to."""
    value = getattr(value, "__func__", value)
    if inspect.iscode(value):
        return f"{value.co_code.hex()}{value.co_names}{[_describe(each, depth) for each in value.co_consts]}"
    if inspect.isfunction(value) and depth < 4 and value.__module__.partition(".")[0] not in ("pydantic", "fracreg"):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        return str(
            [_describe(each, depth + 1) for each in (value.__code__, *(value.__defaults__ or ()), *cells, *named)]
        )
    if inspect.isclass(value) and depth < 3 and (depth == 0 or value.__module__ == "__main__"):
        members = {
            name: each
            for base in reversed(value.__mro__)
            for name, each in vars(base).items()
            if inspect.isroutine(each)
        }
        return str([_describe(each, depth + 1) for _, each in sorted(members.items())])
    if isinstance(value, tuple | list):
        return str([_describe(each, depth + 1) for each in value])
    return (
        repr(value)
        if isinstance(value, str | int | float)
        else hashlib.sha256(value.tobytes()).hexdigest()
        if hasattr(value, "tobytes") and not inspect.isclass(value)
        else ""
    )


def origin(component: type) -> str:
    """The top-level package of a class, or its own name after a colon if it was registered with no package."""
    local = any(entry.component is component and entry.package == LOCAL for entry in registry().entries)
    return f":{component.__qualname__}" if local else component.__module__.partition(".")[0]


def fingerprint(component: type) -> str:
    """The hash of the code behind a class."""
    name = origin(component)
    return hashlib.sha256(_describe(component).encode()).hexdigest() if name.startswith(":") else _loaded_digest(name)
