"""Finds the components of installed plugins. A broken plugin is kept as data, and stops only those who need it."""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple, TypeVar

import pluggy

from fracreg.components import hooks
from fracreg.components.bases import Basis
from fracreg.components.contracts import Component, Equation, Solver, Trainer
from fracreg.components.options import validate
from fracreg.errors import StudyError, quote, suggest

KINDS: dict[str, tuple[type[Component], str]] = {
    "equation": (Equation, "fracreg_equations"),
    "basis": (Basis, "fracreg_bases"),
    "trainer": (Trainer, "fracreg_trainers"),
    "solver": (Solver, "fracreg_solvers"),
}
LOCAL = "local"
Kind = TypeVar("Kind", bound=Component)


class Entry(NamedTuple):
    """A registered class, and the package that gave it."""

    kind: str
    component: type[Component]
    package: str
    version: str


def canonical(name: str) -> str:
    """A name without the differences of case, dashes and accents that print brings."""
    return re.sub(r"[\s_\u2010-\u2015\u2212-]+", "-", name.strip().lower()).replace("ü", "u").replace("é", "e")


def kind_of(component: Any) -> str:
    """Which kind of component a class is. Raises TypeError if it is none, or is incomplete."""
    kinds = [kind for kind, (base, _) in KINDS.items() if inspect.isclass(component) and issubclass(component, base)]
    if not kinds:
        raise TypeError(f"{component!r} is not a subclass of Equation, LinearBasis, NetworkBasis, Trainer or Solver")
    if not isinstance(getattr(component, "name", None), str):
        raise TypeError(f'{component.__name__} has no name. Give it one, as in name = "mine"')
    if inspect.isabstract(component):
        raise TypeError(f"{component.__name__} lacks {', '.join(sorted(component.__abstractmethods__))}")
    return kinds[0]


class Registry:
    """Every component, by kind and name."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        for point in sorted(entry_points(group="fracreg"), key=lambda point: (point.name, point.value)):
            package, version = _origin(point)
            try:
                self.entries += [Entry(kind_of(each), each, package, version) for each in _load(point)]
            except (Exception, SystemExit) as error:
                self.failures[f"{point.name} ({package} {version})"] = f"{type(error).__name__}: {error}"

    def names(self, kind: str) -> list[str]:
        """The names of one kind of component."""
        return sorted({entry.component.name for entry in self.entries if entry.kind == kind})

    def find(self, kind: str, name: Any, key: str) -> Entry:
        """The one component with a name, which may be written `package:name`."""
        if not isinstance(name, str):
            fault = "is missing" if name is None else f"= {quote(name)} must be text"
            raise StudyError(f"{key}.name {fault}. Choose from {', '.join(self.names(kind))}.")
        package, _, wanted = canonical(name).rpartition(":")
        found = [entry for entry in self.entries if entry.kind == kind and canonical(entry.component.name) == wanted]
        found = [entry for entry in found if package in ("", canonical(entry.package))]
        if len(found) > 1:
            choices = " or ".join(
                quote(f"{entry.package}:{wanted}") for entry in sorted(found, key=lambda each: each.package)
            )
            raise StudyError(f"{key}.name = {quote(name)} is given by more than one plugin. Write {choices}.")
        if not found:
            broken = "".join(f" The plugin {who} failed to load: {why}." for who, why in self.failures.items())
            raise StudyError(
                f"{key}.name = {quote(name)} is no known {kind}. {suggest(name, self.names(kind))}{broken}"
            )
        return found[0]

    def spelling(self, component: Component) -> str:
        """The name by which a study finds a component, with its package if another has the same."""
        rivals = [entry for entry in self.entries if entry.component.name == component.name]
        own = next((entry for entry in rivals if entry.component is type(component)), None)
        shared = own is not None and sum(entry.kind == own.kind for entry in rivals) > 1
        return f"{own.package}:{component.name}" if own and shared else component.name

    def build(self, kind: str, table: Any, key: str) -> Any:
        """The component that a table of a study describes."""
        if not isinstance(table, Mapping):
            raise StudyError(f'{key} = {quote(table)} must be a table. Write [{key}], with name = "..." below it.')
        options = {name: value for name, value in table.items() if name != "name"}
        return validate(self.find(kind, table.get("name"), key).component, options, key)


@cache
def _versions(distribution: Any) -> tuple[str, str]:
    metadata = distribution.metadata
    return metadata["Name"], metadata["Version"]


def _origin(point: EntryPoint) -> tuple[str, str]:
    return _versions(point.dist) if point.dist else (point.module, "")


def _load(point: EntryPoint) -> list[Any]:
    manager = pluggy.PluginManager("fracreg")
    manager.add_hookspecs(hooks)
    plugin = point.load()
    manager.register(plugin)
    known = [hook for _, hook in KINDS.values()]
    for caller in manager.get_hookcallers(plugin) or []:
        if caller.name not in known:
            raise LookupError(f"{caller.name} is not a hook. {suggest(caller.name, known)}")
    classes = [each for hook in known for given in getattr(manager.hook, hook)() for each in given]
    if not classes:
        raise LookupError(f"it gives no component. Mark one of {', '.join(known)} with @hookimpl")
    return classes


@cache
def registry() -> Registry:
    """This process's registry."""
    return Registry()


def register(component: type[Kind]) -> type[Kind]:
    """Register a class from a script or a notebook, with no package. Doing so again replaces it."""
    entry, entries = Entry(kind_of(component), component, LOCAL, ""), registry().entries
    component.model_rebuild()
    component.__pydantic_parent_namespace__ = None  # The caller's local variables, which must not travel to workers.
    replaced = (entry.kind, component.name, LOCAL)
    entries[:] = [*(old for old in entries if (old.kind, old.component.name, old.package) != replaced), entry]
    return component
