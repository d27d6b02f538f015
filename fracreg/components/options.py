"""Option models, and their validation errors in a study's own terms."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from fracreg.errors import StudyError, quote, suggest
from fracreg.language.inputs import Input, Values


class Options(BaseModel):
    """Frozen, typed options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _no_truth_values(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number or a formula")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _parameter(value: Any) -> Any:
    """Tables and Python functions have been read by now. Lists are vectors or matrices."""
    if isinstance(value, Input):
        return value
    if isinstance(value, list):
        return Values.of(value)
    if isinstance(value, str) or (isinstance(value, int | float) and type(value) is not bool and math.isfinite(value)):
        return value if isinstance(value, str | float) else float(value)
    raise ValueError("it must be a finite number, a formula, a list, or a table with file and column")


_PARAMETER_FORMS = float | str | list[float] | list[list[float]] | dict[str, Any]
Formula = Annotated[float | str, BeforeValidator(_no_truth_values)]
Parameter = Annotated[Any, BeforeValidator(_parameter, json_schema_input_type=_PARAMETER_FORMS)]
Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Model = TypeVar("Model", bound=BaseModel)


def _explain(error: Mapping[str, Any], model: type[BaseModel], table: Mapping[str, Any], prefix: str) -> str:
    path: list[str] = []
    inner: Any = table
    for part in error["loc"]:
        # Pydantic's locations also hold the names of union members, which the study never wrote.
        if isinstance(inner, Mapping) and part in inner:
            path, inner = [*path, str(part)], inner[part]
    key = prefix + ".".join(path)
    if error["type"] == "missing":
        return f"{prefix}{'.'.join([*path, str(error['loc'][-1])])} is missing. Add it."
    if error["type"] == "extra_forbidden":
        hint = suggest(path[0], model.model_fields) if len(path) == 1 else ""
        return f"{key} is not an option. {hint}".strip()
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return (
        f"{key} = {quote(inner)} is not allowed: {reason[0].lower()}{reason[1:].rstrip('.')}."
        if path
        else f"{prefix}{reason}"
    )


def validate(model: type[Model], table: Any, key: str = "") -> Model:
    """Read a table of a study as `model`, or refuse it by name."""
    if not isinstance(table, Mapping):
        raise StudyError(f"{key} = {quote(table)} must be a table. Write [{key}] with its keys below.")
    prefix = f"{key}." if key else ""
    for name, value in table.items():
        field = model.model_fields.get(name)
        if isinstance(value, bool) and field is not None and field.annotation not in (bool, bool | None):
            raise StudyError(f"{prefix}{name} = {quote(value)} is not allowed: it is not a switch.")
    try:
        return model.model_validate(table)
    except ValidationError as failure:
        errors = sorted(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise StudyError(_explain(errors[0], model, table, prefix)) from None
