"""`fracreg plugins` and `fracreg schema`."""

import json
from argparse import Namespace
from collections import Counter

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from fracreg.registry import HOOKS, WORDS, canonical, registry
from fracreg.study.schema import option_rows, study_schema, summary


def plugins(options: Namespace) -> int:
    """List the components, and then whatever is wrong."""
    console, found = Console(markup=False, highlight=False, emoji=False), registry()
    entries = sorted(found.entries, key=lambda entry: (list(HOOKS).index(entry.kind), entry.component.name))
    for entry in entries:
        if entry.kind in WORDS:
            continue
        console.print(f"{entry.kind} {entry.component.name}  ({entry.package} {entry.version})", style="bold")
        console.print(Padding(summary(entry.component), (0, 2), expand=False))
        table = Table.grid(padding=(0, 2))
        for name, default, description in option_rows(entry.component):
            table.add_row(name, default, description)
        console.print(Padding(table, (0, 0, 1, 4), expand=False))
    words: dict[str, list[str]] = {}
    for entry in entries:
        if entry.kind in WORDS and not entry.component.name.startswith("_"):
            words.setdefault(f"{entry.kind}s  ({entry.package} {entry.version})", []).append(entry.component.name)
    for heading, listed in words.items():
        console.print(heading, style="bold")
        console.print(Padding(" ".join(listed), (0, 2, 1, 2), expand=False))
    names = Counter((entry.kind, canonical(entry.component.name)) for entry in entries)
    for (kind, name), count in names.items():
        if count > 1:
            remedy = "Uninstall one." if kind in WORDS else f'A study must write name = "PACKAGE:{name}".'
            print(f"More than one plugin gives the {kind} {name}. {remedy}")
    for plugin, reason in found.failures.items():
        print(f"The plugin {plugin} failed to load: {reason}")
    return 0


def schema(options: Namespace) -> int:
    """Print the schema."""
    print(json.dumps(study_schema(), indent=2, ensure_ascii=False))
    return 0
