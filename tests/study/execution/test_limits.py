from pathlib import Path

import psutil
import pytest

import fracreg
from fracreg import machine
from support import RELAXATION

MB = 1_000_000
VERSION_2 = {
    "job/cpu.max": "50000 100000",
    "job/memory.max": 300 * MB,
    "job/memory.current": 200 * MB,
    "job/memory.stat": f"anon 1\ninactive_file {50 * MB}",
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": 100000,
    "cpu/cpu.cfs_period_us": 100000,
    "memory/memory.limit_in_bytes": 300 * MB,
    "memory/memory.usage_in_bytes": 200 * MB,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {50 * MB}",
}
UNLIMITED = VERSION_1 | {"cpu/cpu.cfs_quota_us": -1, "memory/memory.limit_in_bytes": 2**63 - 4096}
IN_DOCKER = "4:memory:/docker/unseen\n2:cpu,cpuacct:/docker/unseen\n1:name=systemd:/"


@pytest.fixture
def confine(monkeypatch):
    """Lay out control groups as the kernel does, on a machine of 64 cores."""

    def lay_out(memberships, files):
        for name, content in {"cgroup": memberships, **files}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f"{content}\n")

    monkeypatch.setattr(machine, "_MEMBERSHIPS", Path("cgroup"))
    monkeypatch.setattr(machine, "_GROUPS", Path())
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda process: range(64), raising=False)
    return lay_out


@pytest.mark.parametrize(("memberships", "files"), [("0::/job/step", VERSION_2), (IN_DOCKER, VERSION_1)])
def test_the_limits_of_a_container(confine, memberships, files):
    confine(memberships, files)
    assert (machine.usable_cores(), machine.total_memory(), machine.free_memory()) == (1, 300 * MB, 150 * MB)


def test_with_no_limits_the_whole_machine_is_used(confine):
    whole = (64, psutil.virtual_memory().total)
    assert (machine.usable_cores(), machine.total_memory()) == whole
    confine(IN_DOCKER, UNLIMITED)
    assert (machine.usable_cores(), machine.total_memory()) == whole


def test_a_local_cluster_keeps_within_its_container(confine, puppet):
    confine("0::/job/step", VERSION_2)
    solver = {"name": "puppet", "faults": {"1": "hoard"}}
    dataset = fracreg.run({"seeds": 2, "equation": RELAXATION, "reference": "none", "solver": solver})
    assert dataset["status"].to_numpy().tolist() == ["unverified", "failed"]
    assert "passing 0.27 GB" in dataset["message"][1].item()  # The share of a single worker.
