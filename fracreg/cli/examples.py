"""`fracreg examples`."""

import sys
import tomllib
from argparse import Namespace
from difflib import get_close_matches
from pathlib import Path

from fracreg.errors import StudyError, quote


def shipped() -> dict[str, Path]:
    """The studies, by name. A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "studies" if (package / "studies").is_dir() else package.parent / "studies"
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.toml"))}


def examples(options: Namespace) -> int:
    """List, print or copy."""
    studies = shipped()
    if options.name is None and options.output is None:
        width = max(map(len, studies))
        for name, path in studies.items():
            print(f"{name:{width}}  {tomllib.loads(path.read_text(encoding='utf-8'))['title']}")
        return 0
    wanted = (options.name or "").removesuffix(".toml")
    found = [name for name in studies if name == wanted] or [name for name in studies if name.endswith(f"/{wanted}")]
    if len(found) != 1:
        close = get_close_matches(wanted.rpartition("/")[2], [name.rpartition("/")[2] for name in studies], n=1)
        found = found or [name for name in studies if close and name.endswith(f"/{close[0]}")]
        hint = f"Did you mean {' or '.join(found)}?" if found else 'For the list, run "fracreg examples".'
        raise StudyError(f"{quote(wanted)} does not name one example. {hint}")
    path = studies[found[0]]
    text = path.read_text(encoding="utf-8")
    study = tomllib.loads(text)
    tables = [study.get("data"), *study.get("equation", {}).get("parameters", {}).values()]
    data = sorted({each["file"] for each in tables if isinstance(each, dict) and "file" in each})
    if options.output is None:
        print(text, end="")
        if data:
            print(
                f"This study reads {', '.join(data)}. Copy all with: fracreg examples {found[0]} -o DIR",
                file=sys.stderr,
            )
        return 0
    copies = {options.output / source.name: source.read_bytes() for source in (path, *map(path.with_name, data))}
    for target, content in copies.items():
        if target.exists() and target.read_bytes() != content:
            raise StudyError(f"{target} exists and differs, and was left alone. Choose another folder.")
    options.output.mkdir(parents=True, exist_ok=True)
    for target, content in copies.items():
        target.write_bytes(content)
        print(f"Saved {target}.")
    return 0
