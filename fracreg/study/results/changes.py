"""Says why the runs that an earlier command left cannot be reused."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_MOST_NAMED, _MOST_COMPARED = 4, 200


class Origin(NamedTuple):
    """What made some runs."""

    attributes: Mapping[str, Any]
    settings: Sequence[str]
    """Of each cell, as JSON."""


def _flat(table: Any, key: str = "") -> dict[str, Any]:
    if not isinstance(table, dict) or "input" in table:
        return {key: table}
    return {k: v for name, each in table.items() for k, v in _flat(each, f"{key}.{name}".lstrip(".")).items()}


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def why_redone(earlier: Origin, attributes: Mapping[str, Any], settings: str) -> str:
    """For a run with these settings, in a study with these attributes."""
    old, new = (json.loads(each.get("code", "{}")) for each in (earlier.attributes, attributes))
    if not old:
        return "they come from an earlier release"
    if code := [name for name in _differing(old, new) if name in old and name in new]:
        return f"the code of {', '.join(code)} has changed, or cannot be shown to be the same"
    wanted = _flat(json.loads(settings))
    keys = min((_differing(_flat(json.loads(each)), wanted) for each in earlier.settings[:_MOST_COMPARED]), key=len)
    if not keys:
        return "their seeds, their data or the range of a fit's [output] differ"
    return f"they differ in {', '.join(keys[:_MOST_NAMED])}{' and more' if keys[_MOST_NAMED:] else ''}"
