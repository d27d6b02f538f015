"""Studies and tools that several test files use."""

import json
import math
import sys
import time
import tomllib
from pathlib import Path

import fracreg

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("fracreg"))
EXAMPLE_3 = {"name": "lane-emden", "alpha": "2 - 0.03*x"}
FFPL = {"name": "ffpl", "alpha": 1.75}


def custom(domain, equations, conditions, unknowns="y", **more):
    return {
        "name": "custom",
        "domain": domain,
        "unknowns": unknowns,
        "equations": equations,
        "conditions": conditions,
    } | more


RELAXATION = custom({"t": [0, 2]}, "caputo(y, a) = -k*y", "y(0) = 1", parameters={"a": 0.6, "k": 1})


def shipped(name):
    return tomllib.loads((ROOT / "studies" / f"{name}.toml").read_text(encoding="utf-8"))


def error_of(equation, **tables):
    """The measured maximum error, however large."""
    return fracreg.solve({"equation": equation, "tolerance": math.inf} | tables).scalars["max_error"]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + "}"
    return (
        f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value).replace("Infinity", "inf")
    )


def write(study, name="study.toml"):
    Path(name).write_text("\n".join(f"{key} = {toml(value)}" for key, value in study.items()), encoding="utf-8")
    return name


def install(folder, name, source):
    """Lay out a one-module plugin as pip would, in a folder that goes on the path."""
    info = Path(folder, f"{name}-1.0.dist-info")
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[fracreg]\nplugin = {name}\n")
    Path(folder, f"{name}.py").write_text(source)
    return str(Path(folder).resolve())


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.03)
    return found
