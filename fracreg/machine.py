"""The cores and the memory that this process may use: the machine's, or less in a container or a batch job.

Docker, Kubernetes, systemd and SLURM all set their limits through Linux's control groups, of version 1 or 2. A limit
may be on the process's own group or on any above it.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
"""For each version: the limit, the use, and the line of `memory.stat` for cached files that the kernel would drop."""


class _Allowance(NamedTuple):
    """In bytes."""

    total: int
    free: int


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the groups that this process is in. A container may see only the topmost."""
    try:
        memberships = _MEMBERSHIPS.read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root = _GROUPS / controller if controllers else _GROUPS
        group = PurePosixPath(name.lstrip("/"))
        for each in (group, *group.parents):
            yield root / each


def _quotas() -> Iterator[float]:
    """In cores. A group with no limit says "max" or -1."""
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    yield quota / period


def _droppable(group: Path, key: str) -> int:
    with suppress(OSError, ValueError, KeyError):
        statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return int(statistics[key])
    return 0


def _allowances() -> Iterator[_Allowance]:
    machine = psutil.virtual_memory()
    yield _Allowance(machine.total, machine.available)
    for group in _groups("memory"):
        for limit_file, use_file, cache_key in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit = int((group / limit_file).read_text())
                if limit < machine.total:
                    used = int((group / use_file).read_text()) - _droppable(group, cache_key)
                    yield _Allowance(limit, max(limit - used, 0))


def usable_cores() -> int:
    """How many processes can compute at once. A part of a core counts as one."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *map(math.ceil, _quotas())])


def total_memory() -> float:
    """The bytes that this process and its children may hold."""
    return float(min(each.total for each in _allowances()))


def free_memory() -> float:
    """The bytes that can still be taken."""
    return float(min(each.free for each in _allowances()))
