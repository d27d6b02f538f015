"""Study files, and settings given on the command line."""

import json
import re
import tomllib
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from typing import Any

import numpy as np

from fracreg.errors import StudyError, blame, quote
from fracreg.study.inputs import as_input
from fracreg.study.settings import InMemory

MAX_BYTES = 4_000_000
MAX_NESTING = 12
Table = dict[str, Any]
_METHOD_KEY = re.compile(r"(^|\.)(basis|trainer)(\.|\[|$)")
"""The options of these tables may be Python code."""
_HINTS = {
    "[\xa0\u2000-\u200b]": "The line has a non-breaking or invisible space. Type a plain one.",
    r"=\s*[-+]?\d+,\d": "Write decimals with a point, as in 1.5.",
    "[“”‘]": 'Use plain quotes (").',
    r"=\s*[-+]?\.\d|\d\.(\s|$|,|\])": "Write a digit on both sides of the point, as in 0.5.",
    r"^\s*[^\s\"'=]*[^\x00-\x7f][^\s=]*\s*=|[{,]\s*[^\x00-\x7f]\w*\s*=": 'Quote a key that is not ASCII, as in "α".',
    r"=\s*(True|False)": "Write true and false in lower case.",
    r"=\s*[^\s\"'\[{][^\"']*[a-zA-Z*/^]": "Put names and formulas in quotes.",
}


def read_study(path: Path) -> Table:
    """The tables of a study file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise StudyError(f"{path} is over {MAX_BYTES:,} bytes, too large for a study. Put tables in a data file.")
        return parse_study(content.decode(json.detect_encoding(content)))
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise StudyError(f"{path} is not UTF-8 or UTF-16 text at line {line}. Save it as UTF-8.") from None


def parse_study(text: str) -> Table:
    """The tables of a study's text."""
    lines = re.split(r"\r\n?|\n", text)
    if re.search(r"([\w\"'-]\s*\.\s*[\w\"'-]+){200}", text):
        raise StudyError(f"a key has too many dots. A study may nest {MAX_NESTING} deep.")
    try:
        return plain(tomllib.loads("\n".join(lines)))  # type: ignore[no-any-return]
    except RecursionError:
        raise StudyError(f"the study nests more than {MAX_NESTING} deep.") from None
    except StudyError:
        raise
    except ValueError as error:
        found = re.search(r"line (\d+)", str(error))
        line = lines[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, line[:200])), "")
        where = "" if found else f" (line {text.rstrip().count(chr(10)) + 1})"
        raise StudyError(f"the study is not valid TOML: {error}{where}: {line.strip()[:160]}\n{hint}".strip()) from None


def plain(value: Any, depth: int = 0, key: str = "") -> Any:
    """A copy made of dictionaries, lists, text, numbers and truth values, and of inputs where they may stand."""
    if depth > MAX_NESTING:
        raise StudyError(f"the study nests more than {MAX_NESTING} deep.")
    if type(value) in (str, float, bool):
        return value
    is_swept_list = key.startswith(("sweep.", "search.space.")) and not key.endswith("[]")
    is_of_method = bool(_METHOD_KEY.search(key)) and ".parameters." not in key
    if isinstance(value, Mapping) and not hasattr(value, "data_vars"):
        prefix = f"{key}." if key else ""
        return {
            str(name): plain(each, depth + 1, f"{prefix}{name}") for name, each in value.items() if each is not None
        }
    if isinstance(value, list | tuple | range):
        return [plain(each, depth + 1, f"{key}[]" if is_swept_list or is_of_method else "") for each in value]
    if key.endswith(("data", ".file")) and (hasattr(value, "columns") or hasattr(value, "data_vars")):
        return InMemory(value) if key.endswith(".file") else {"file": InMemory(value)}
    if isinstance(value, date | time) and key.endswith(".origin"):
        return value.isoformat()
    is_parameter = ".parameters." in key and not is_swept_list and not isinstance(value, int)
    if is_parameter or (is_of_method and callable(value)):
        with blame(key):
            if (found := as_input(value)) is not None:
                return found
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), depth + 1)
    if isinstance(value, Path | str):
        return str(value)
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    if is_of_method and not isinstance(value, int):
        raise StudyError(
            f"{key.replace('[]', '')} cannot be an object of the class {type(value).__name__}. Give text, a number, "
            "or the function or class that makes the object."
        )
    shown = "a number past 2^63" if isinstance(value, int) else quote(value)
    raise StudyError(f"a study holds text, numbers, lists and tables, but not {shown}. Put it in quotes if it is text.")


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where a value that is not TOML is taken as text."""
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise StudyError(f"--set {quote(text)} must have the form KEY=VALUE, as in --set basis.degree=20.")
    try:
        return key.strip(), parse_study(f"value = {value}")["value"]
    except StudyError:
        return key.strip(), value.strip()
