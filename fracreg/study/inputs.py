"""A study's arrays, tables and Python functions: from what the user gave, and to and from a result file."""

import base64
import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fracreg.arrays import Array
from fracreg.components.factories import Factory
from fracreg.components.options import validate
from fracreg.errors import StudyError, blame, quote
from fracreg.language.domain import Axis
from fracreg.language.inputs import Input, PythonFunction, Table, Values
from fracreg.model.measurements import Measurements
from fracreg.study.results.fingerprint import value_digest
from fracreg.study.settings import Data, InMemory, TableOptions

_MOST_LISTED = 100
"""Entries of an array that settings spell out. A larger one is stored as numbers, and named by its hash."""
_USUAL_COORDINATES = ("t", "x")


def as_input(value: Any) -> Input | None:
    """A Python object as a parameter, or None if it is no such kind."""
    if isinstance(value, Input):
        return value
    if hasattr(value, "tocsr") or (isinstance(value, np.ndarray) and value.ndim):
        return Values.of(value)
    if hasattr(value, "to_pandas"):  # One of xarray's.
        if value.ndim != 1 or value.dims[0] not in value.coords:
            return Values.of(value.to_numpy())
        value = value.to_pandas()
    if hasattr(value, "index") and hasattr(value, "to_numpy"):  # One of pandas'.
        if value.ndim > 1:
            return Values.of(value.to_numpy())
        return Table.of(value.index.to_numpy(), value.to_numpy(), coordinate=value.index.name)
    return PythonFunction(value, getattr(value, "__name__", type(value).__name__)) if callable(value) else None


class Files:
    """Reads a study's measurements, and the tables that its parameters describe, each once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.accounts: dict[str, None] = {}
        """Which columns and how many rows of each were used, in words."""
        self._read: dict[str, Table] = {}
        self._measured: dict[object, Measurements] = {}

    def measurements(self, axes: tuple[Axis, ...], names: tuple[str, ...], options: Data) -> Measurements:
        """Those of some unknowns or observed quantities."""
        from fracreg.study.data.reading import read_measurements

        key = axes, names, options.file, repr(options)
        if key not in self._measured:
            self._measured[key], account = read_measurements(self.folder, axes, names, options)
            self.accounts[account] = None
        return self._measured[key]

    def resolved(self, equation: Any) -> Any:
        """An equation's settings, with a `Table` for each parameter that describes one."""
        parameters = equation.get("parameters") if isinstance(equation, dict) else None
        if not (isinstance(parameters, dict) and any(isinstance(each, dict) for each in parameters.values())):
            return equation
        coordinates = list(equation["domain"]) if isinstance(equation.get("domain"), dict) else _USUAL_COORDINATES
        tables = {}
        for name, given in parameters.items():
            if isinstance(given, dict):
                key = json.dumps([name, given, coordinates], default=id)
                if key not in self._read:
                    self._read[key] = self._table(f"equation.parameters.{name}", name, given, coordinates)
                tables[name] = self._read[key]
        return equation | {"parameters": parameters | tables}

    def _table(self, key: str, name: str, given: Mapping[str, Any], coordinates: Any) -> Table:
        options = validate(TableOptions, given, key)
        if options.file is not None:
            from fracreg.study.data.reading import read_table

            with blame(f"{key}.file = {quote(options.file)}"):
                table, account = read_table(self.folder, name, coordinates, options)
            self.accounts[account] = None
            return table
        values, points = options.values, options.points
        with blame(key):
            if isinstance(values, Table):
                return Table.of(values.points, values.values, options.interpolation, values.coordinate)
            if values is None or points is None:
                raise StudyError("a table needs a file, or else points and values.")
            arrays = [each.array if isinstance(each, Values) else each for each in (points, values)]
            return Table.of(arrays[0], arrays[1], options.interpolation)


def _arrays_of(given: Values | Table) -> tuple[dict[str, Any], list[Array]]:
    """What an input is, and its numbers."""
    if isinstance(given, Table):
        facts = {"input": "table", "interpolation": given.interpolation, "coordinate": given.coordinate}
        return facts, [given.points, given.values]
    if given.is_sparse:
        entries = given.array.tocoo()
        return {"input": "sparse", "shape": entries.shape}, [entries.data, entries.row, entries.col]
    return {"input": "dense", "shape": given.array.shape}, [given.array.ravel()]


def _code_digest(code: Any) -> str:
    """A class that can be imported is pickled by its name alone, so the methods of those in use are hashed too."""
    used = inspect.getclosurevars(code) if inspect.isfunction(code) else None
    objects = [getattr(code, "func", code), *([*used.globals.values(), *used.nonlocals.values()] if used else [])]
    classes = [each for each in objects if inspect.isclass(each) and not each.__module__.startswith("torch.")]
    methods = [inspect.unwrap(each) for own in classes for each in vars(own).values() if inspect.isfunction(each)]
    return hashlib.sha256("".join(map(value_digest, [code, *methods])).encode()).hexdigest()[:24]


class Archive:
    """Writes settings as JSON, and gathers the numbers of their large inputs, each set once, under its hash."""

    def __init__(self) -> None:
        self.numbers: dict[str, str] = {}
        """In base 64, since a journal keeps them as JSON."""
        self._described: dict[Input | Factory, Any] = {}

    def dumps(self, settings: Any) -> str:
        """The JSON text."""
        return json.dumps(settings, ensure_ascii=False, default=self._describe)

    def _describe(self, given: Input | Factory | InMemory) -> Any:
        if isinstance(given, InMemory):
            return repr(given)
        if given not in self._described:
            self._described[given] = self._description(given)
        return self._described[given]

    def _description(self, given: Input | Factory) -> Any:
        if isinstance(given, Factory):
            return {"input": "function", "name": given.name, "hash": given.digest or _code_digest(given.code)}
        if isinstance(given, PythonFunction):
            return {"input": "function", "name": given.name, "hash": value_digest(given.function)}
        if isinstance(given, Values) and not given.is_sparse and given.array.size <= _MOST_LISTED:
            return given.array.tolist()
        facts, arrays = _arrays_of(given)
        content = np.concatenate(arrays).astype("<f8").tobytes()
        key = hashlib.sha256(content).hexdigest()[:24]
        self.numbers[key] = base64.b64encode(content).decode()
        return facts | {"hash": key}


def stored_numbers(text: str) -> Array:
    """One entry of an archive's `numbers`."""
    return np.frombuffer(base64.b64decode(text), "<f8")


def without_code(table: Mapping[str, Any]) -> dict[str, Any]:
    """A component's settings from an archive, which has only the name of any Python code among them."""
    is_code = {key: isinstance(each, dict) and each.get("input") == "function" for key, each in table.items()}
    return {key: Factory(None, each["name"]) if is_code[key] else each for key, each in table.items()}


def restored(equation: Mapping[str, Any], numbers: Callable[[str], Array], calls: Mapping[str, Any]) -> dict[str, Any]:
    """An equation's settings from an archive. `calls` has what each Python function gave while the problem was read."""

    def parameter(name: str, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given["input"] == "function":
            return PythonFunction(None, name, remembered=calls.get(name, {}))
        stored = numbers(given["hash"])
        if given["input"] == "table":
            points, values = stored.reshape(2, -1)
            return Table(points, values, given["interpolation"], given["coordinate"])
        if given["input"] == "dense":
            return Values(stored.reshape(given["shape"]))
        from scipy.sparse import csr_array

        entries, *places = stored.reshape(3, -1)
        return Values(csr_array((entries, np.array(places, dtype=int)), tuple(given["shape"])))

    parameters = {name: parameter(name, given) for name, given in equation.get("parameters", {}).items()}
    return {**equation, "parameters": parameters}
