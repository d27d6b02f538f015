import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import dask
import psutil
import pytest
from distributed import Client, LocalCluster
from playwright.sync_api import expect, sync_playwright

import fracreg
from fracreg.study import devices
from fracreg.study.execution import cluster, graph, session
from fracreg.study.execution.observer import Observer
from fracreg.study.study import Study
from support import COMMAND, EXAMPLE_3, RELAXATION, ROOT, install, wait_for, write

DASK = Path(COMMAND).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
PREFIX = ["--dashboard-prefix", "/team/dask"]


def puppets(seeds, **options):
    return {"seeds": seeds, "equation": RELAXATION, "reference": "none", "solver": {"name": "puppet", **options}}


def test_exactly_the_runs_that_crash_fail_even_with_resources(puppet, start, monkeypatch):
    faults = {"3": "segfault", "4": "abort", "30": "raise", "41": "exit"}
    monkeypatch.setattr(graph, "resources_for", lambda devices, gpus: {"GPU": 1})
    with cluster.local_client(cluster.worker_resources(0, ["cuda:0", "cuda:1"]), "0") as client:
        dataset = fracreg.run(puppets(42, faults=faults), client=client)
    failed = dataset["message"][dataset["status"] == "failed"]
    assert failed["seed"].to_numpy().tolist() == list(map(int, faults))
    for message, words in zip(failed.to_numpy(), ["SIGSEGV", "status 7", "as asked", "SystemExit"], strict=True):
        assert words in message
    assert (dataset["status"] == "unverified").sum() == 38


def test_time_and_memory_limits_harm_no_other_run(puppet, start):
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=1, threads_per_worker=2, memory_limit="500MB", **options) as own, Client(own) as client:
        dataset = fracreg.run(puppets(5, faults={"1": "hang", "3": "hoard"}) | {"timeout": 2}, client=client)
        assert not client.run(lambda: psutil.Process().children()).popitem()[1]
    assert dataset["status"].to_numpy().tolist() == ["unverified", "timeout", "unverified", "failed", "unverified"]
    assert "out of memory" in dataset["message"][3].item()
    for child in psutil.Process().children():  # Python's own tracker, which the cluster started.
        child.kill()


def test_runs_reach_the_workers_of_their_devices(puppet, monkeypatch):
    """The workers only claim their GPUs, and the solver never touches one."""
    from fracreg_puppet import Puppet

    monkeypatch.setattr(Puppet, "trains", True)
    study = puppets(2) | {"sweep": {"device": ["cpu", "cuda:0", "cuda:1"]}}
    with cluster.local_client(cluster.worker_resources(1, ["cuda:0", "cuda:1"]), "0") as client:
        dataset = fracreg.run(study, client=client)
        log = client.run(
            lambda dask_worker: (dask_worker.name, [each[0] for each in dask_worker.state.log if "executing" in each])
        )
    assert (dataset["device_used"] == dataset["device"]).all()
    placed = [(name, key[1]) for name, keys in log.values() for key in keys if "cuda" in key[1]]
    assert len(set(placed)) == 4
    assert all(f"device = {name}" in key for name, key in placed)


def test_each_distinct_reference_is_solved_once(puppet):
    study = {"seeds": 3, "equation": RELAXATION, "reference": {"name": "puppet", "log": "log.txt"}}
    fracreg.run(study | {"sweep": {"equation.parameters.k": [1, 2], "tolerance": [1e-3, 1e-4]}}, workers=2)
    assert len(Path("log.txt").read_text().splitlines()) == 2


def test_a_separate_scheduler_with_workers_that_come_and_go(puppet, start, command):
    quiet = {"stdout": subprocess.DEVNULL}
    start(DASK, "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", "scheduler.json", *PREFIX, **quiet)
    address = json.loads(wait_for(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text()))[
        "address"
    ]

    def worker(name, site):
        Path(name).mkdir()
        return start(
            DASK,
            "worker",
            address,
            *LOOPBACK,
            "--no-nanny",
            "--nthreads",
            1,
            "--name",
            name,
            cwd=name,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([site, str(ROOT), str(ROOT / "plugins")])},
            **quiet,
        )

    def count(name):
        return len(path.read_text().splitlines()) if (path := Path(name, "log.txt")).exists() else 0

    write(puppets(40, pause=0.1, log="log.txt"))
    edited = install("edited", "fracreg_puppet", (ROOT / "tests" / "puppet.py").read_text() + "# edited")
    first, *unfit = worker("first", puppet), worker("bare", "absent"), worker("stale", edited)
    with Client(address) as client:
        client.wait_for_workers(3, timeout=60)
        status, said = command("run", "study.toml", "--scheduler", address)
        assert status == 2
        assert re.search(r"worker bare \(\S+\), fracreg_puppet is missing", said)
        assert re.search(r"worker stale \(\S+\), fracreg_puppet is different", said)
        assert "first" not in said
        for process in unfit:
            process.kill()
        wait_for(lambda: len(client.nthreads()) == 1)

    process = start(COMMAND, "run", "study.toml", "--scheduler", "scheduler.json")
    links = (line.split()[-1] for line in process.stdout if "http://127.0.0.1" in line)
    for words in ("Dask", "Latest runs"):
        with urlopen(next(links)) as page:
            assert words in page.read().decode()
    wait_for(lambda: count("first"))
    worker("second", puppet)
    wait_for(lambda: count("second"))
    first.kill()
    assert "40 runs: 40 unverified" in process.communicate(timeout=60)[0]


def test_auto_waits_to_see_the_first_worker_of_an_adaptive_cluster(monkeypatch, capsys, puppet):
    from fracreg_puppet import Puppet

    monkeypatch.setattr(Puppet, "trains", True)
    monkeypatch.setattr(devices, "_GPU_WORK", -1)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp://", resources={"GPU": 1}, **loopback) as own:
        own.adapt(minimum=0, maximum=1, interval="100ms", wait_count=1000)
        with Client(own) as client:
            assert fracreg.run(puppets(1), client=client)["device_used"].item() == "cuda:0"
    assert "Waiting for the first" in capsys.readouterr().err


def test_an_encrypted_cluster_passes_on_progress_and_keeps_no_records(puppet, command):
    class Follower(Observer):
        def follow(self, run, place):
            places.append(place)

    places = []
    study = Study({"equation": RELAXATION, "solver": {"name": "grunwald-letnikov", "steps": 40_000}})
    encrypted = {"distributed.comm.require-encryption": True}
    with dask.config.set(encrypted), cluster.local_client({"only": {}}, "0") as client:
        session.Session(study, session.Placement(client=client), Follower()).run(None)
        assert client.scheduler.address.startswith("tls://127.0.0.1")
        assert not [topic for topic in client.get_events() if topic.startswith("fracreg-study")]
        client.write_scheduler_file("scheduler.json")
        status, said = command("run", write(puppets(1)), "--scheduler", "scheduler.json")
    assert (status, "distributed.comm.tls.client.cert" in said) == (2, True)
    assert re.fullmatch(r"step [\d,]+ of 40,000", places[0])
    assert places[-1] == ""


@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        ({"require-encryption": True}, ["--scheduler", "tcp://127.0.0.1:0"], "is not encrypted"),
        ({"require-encryption": True}, ["--workers", 1], "pip install cryptography"),
        ({"tls.ca-file": "a.pem", "tls.client.cert": "a.pem"}, ["--scheduler", "tls://127.0.0.1:0"], "cannot be used"),
    ],
)
def test_unfit_settings_for_encryption_are_refused(command, monkeypatch, settings, arguments, words):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    with dask.config.set({f"distributed.comm.{key}": value for key, value in settings.items()}):
        status, said = command("run", write({"equation": RELAXATION}), *arguments)
    assert (status, words in said) == (2, True)


def test_everything_listens_on_loopback():
    class Probe(Observer):
        def advance(self, counts, total):
            hosts.update(each.laddr.ip for each in psutil.Process().net_connections() if each.status == "LISTEN")

    hosts = set()
    session.Session(Study({"seeds": 2, "equation": RELAXATION}), session.Placement(1), Probe()).run(None)
    assert hosts == {"127.0.0.1"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_dashboard_in_a_browser(start):
    title = "<img src=x onerror=alert(1)> & more"
    trainer = {"name": "adam", "schedule": "constant"}
    study = {
        "title": title,
        "equation": EXAMPLE_3,
        "basis": {"name": "legendre"},
        "trainer": trainer,
        "sweep": {"trainer.epochs": [300, 400, 10**7]},
    }
    process = start(COMMAND, "run", write(study), "--workers", 1, "--dashboard", 0)
    status, live = (re.search(r"http://127\.0\.0\.1\S+", process.stdout.readline())[0] for _ in range(2))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(status)
        names = (
            "window.Bokeh?.documents[0] && [...Bokeh.documents[0].all_models].flatMap(model => "
            "[...model.data?.name ?? []])"
        )
        page.wait_for_function(f"({names})?.includes('legendre_adam')")
        page.get_by_role("link", name="fracreg").click()
        assert page.url == live
        expect(page.locator("#losses polyline")).to_have_count(3, timeout=30_000)
        expect(page.locator("#errors circle")).to_have_count(2)
        expect(page.locator("#places")).to_contain_text(re.compile(r"epochs = 10000000.*step [\d,]+, loss"))
        expect(page.locator("h1")).to_have_text(title)
        expect(page.locator("#counts")).to_contain_text("2 of 3 runs")
