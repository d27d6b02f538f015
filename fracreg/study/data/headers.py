"""Which column holds what. A header that could mean two things is refused, never guessed."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fracreg.arrays import Array
from fracreg.errors import StudyError, quote, suggest
from fracreg.study.settings import FileOptions

_UNCERTAINTY = ("{}_sigma", "{}_std", "{}_stderr", "{}_sd", "{}_err", "{}_error", "{}_uncertainty", "sigma_{}")
_FOR_ALL = ("sigma", "uncertainty")
_UNIT = re.compile(r"(?:\s+[(\[]|\((?=\D)|\[(?=\D)|\s*/)\s*(.*?)[)\]]*\s*$")
_TIME_UNIT = re.compile(r"[nuµμmk]?s(ec(ond)?s?)?|min(ute)?s?|h(ou)?r?s?|d(ays?)?|w(ee)?ks?|months?|y(ea)?r?s?|a")


def uncertainty_names(name: str) -> list[str]:
    """The headers that an unknown's uncertainty may have, the most particular first."""
    return [*(pattern.format(name) for pattern in _UNCERTAINTY), *_FOR_ALL]


def _split(header: str) -> tuple[str, str]:
    """A header without its comment mark or spaces, and its unit, as in `t (s)`, `t [s]` or `t/s`."""
    header = header.strip(" \t\xa0#%\"'")
    unit = _UNIT.search(header, 1)
    return re.sub(r"[\s-]+", "_", header[: unit.start() if unit else None].strip()), unit[1] if unit else ""


class Columns(NamedTuple):
    """What was read."""

    values: dict[str, Array]
    """By our name. A gap is NaN."""
    first_line: int
    """Where in the file the first row stands."""
    sources: Mapping[str, str]
    """Each one's column, in words."""
    row_word: str = "line"


class Wanted(NamedTuple):
    """The columns that are sought."""

    coordinates: Sequence[str]
    measured: Sequence[str]
    options: FileOptions
    one_coordinate: bool = False
    """Whether any one of the coordinates will do, as for a table."""

    @property
    def names(self) -> list[str]:
        """With the uncertainties, which a table has no use for."""
        spreads = [each for name in self.measured for each in uncertainty_names(name) if not self.one_coordinate]
        return list(dict.fromkeys([*self.coordinates, *self.measured, *spreads]))

    @property
    def by_position(self) -> bool:
        """Whether `columns` says enough for a file with no header."""
        chosen = self.options.columns
        return self.is_enough(chosen) and all(isinstance(each, int) for each in chosen.values())

    def check(self) -> None:
        """Refuse a key of `columns` that names nothing."""
        for name in self.options.columns.keys() - set(self.names):
            raise StudyError(
                f"columns.{name} is not a coordinate, an unknown or an uncertainty. {suggest(name, self.names)}"
            )

    def is_enough(self, found: Mapping[str, object]) -> bool:
        """Whether there are coordinates, and something measured."""
        has = [name in found for name in self.coordinates]
        return (any(has) if self.one_coordinate else all(has)) and any(name in found for name in self.measured)

    def lacking(self, present: str) -> StudyError:
        """The refusal of a file without enough."""
        key = "columns" if self.one_coordinate else "data.columns"
        measured = ", ".join(str(self.options.columns.get(name, name)) for name in self.measured[:20])
        return StudyError(
            f"it needs a column named {(' or ' if self.one_coordinate else ' and ').join(self.coordinates)}, and one "
            f"for any of {measured}; {present}. Add such a header, or name yours in {key}, as in "
            f'{{ {self.coordinates[0]} = "Time" }}, or count them from 0, as in {{ {self.coordinates[0]} = 0 }}.'
        )

    def match(self, headers: Sequence[str]) -> dict[str, int]:
        """The column of each name that has one."""
        chosen, bare = self.options.columns, [_split(header)[0] for header in headers]
        found: dict[str, int] = {}
        for name in sorted(self.names, key=lambda name: name not in chosen):
            header = chosen.get(name, name)
            if isinstance(header, int):
                hits = [header] if header < len(headers) else []
            else:
                hits = self._hits(name, header, headers, bare)
                hits = hits if name in chosen else [each for each in hits if each not in found.values()]
            if len(hits) > 1:
                rivals = ", ".join(quote(headers[each].strip()) for each in hits[:5])
                raise StudyError(
                    f"{len(hits)} columns could be {name}: {rivals}. "
                    "Choose one in columns, by its header or its position from 0. Repeats go in rows of their own."
                )
            found |= {name: hits[0]} if hits else {}
        return found

    def _hits(self, name: str, header: str, headers: Sequence[str], bare: Sequence[str]) -> list[int]:
        """Letter case counts only where it tells two apart."""
        exact = [index for index, each in enumerate(headers) if each.strip() == header]
        if exact and name in self.options.columns:
            return exact
        own, unit = _split(header)
        alike = [index for index, each in enumerate(headers) if not unit or _split(each)[1] == unit]
        hits = [index for index in alike if bare[index] == own]
        return hits or [
            index for index in alike if bare[index].lower() == own.lower() and bare[index] not in self.names
        ]

    def settle(self, headers: Sequence[str], units: Sequence[str] = ()) -> dict[str, int]:
        """The columns of the header that will be used. `units` are those of a row of their own."""
        found, chosen = self.match(headers), self.options.columns
        for name in chosen.keys() - found.keys():
            raise StudyError(f"it has no column {quote(chosen[name])}. {suggest(str(chosen[name]), headers)}")
        others = [each for index, each in enumerate(headers) if index not in found.values() and each.strip()]
        for name in found.keys() & set(self.coordinates) - chosen.keys():
            own, unit = _split(headers[found[name]])
            unit = unit or "".join(units[found[name] : found[name] + 1]).strip(" ()[]")
            is_time = name == "t" and _TIME_UNIT.fullmatch(unit) and not any("time" in each.lower() for each in others)
            if own != name and not is_time and (others or (unit and name == "t")):
                raise StudyError(
                    f"the column {quote(headers[found[name]].strip())} may or may not be {name}. Name the right one in "
                    f"columns, as in {{ {name} = {quote((others or [headers[found[name]]])[0].strip())} }}."
                )
        return found
