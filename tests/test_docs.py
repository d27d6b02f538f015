"""Every example in the manual runs, and every link leads somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import fracreg
from fracreg import api
from fracreg.study.execution.cluster import local_client
from support import COMMAND, RELAXATION, ROOT, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [
    pytest.param(*block, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, block in enumerate(
        re.findall(r"(?:<!-- (\S+) -->\n)?```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    )
    if block[1] in ("toml", "python", "sh") and not block[0].startswith("tutorial/")
]


@pytest.fixture
def slurm(monkeypatch):
    """A local cluster in the place of SLURM's."""

    class Cluster:
        def __init__(self, **options):
            self.context = local_client({"only": {}}, "0")

        def __enter__(self):
            cluster = self.context.__enter__().cluster
            scale = cluster.scale  # Closing calls it too, to stop the workers before the scheduler.
            cluster.scale = lambda n=None, jobs=None: None if jobs else scale(n)
            return cluster

        def __exit__(self, *error):
            return self.context.__exit__(*error)

    monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=Cluster))
    write({"seeds": 2, "equation": RELAXATION})


@pytest.mark.parametrize(("source", "language", "text"), BLOCKS)
def test_examples(source, language, text, slurm):
    shutil.copy(ROOT / "studies" / "fits" / "viscoelastic.csv", ".")
    if source:  # Other tests run the file that it is copied from.
        assert text == (ROOT / source).read_text("utf-8")
    elif language == "toml":
        Path("study.toml").write_text(text, "utf-8")
        assert (fracreg.run("study.toml", workers=0)["status"] == "ok").all()
    elif language == "python":
        exec(text, {"__name__": "__main__"})
    else:
        path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["sh", "-ec", text], env=os.environ | {"PATH": path}, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_options_page_is_current():
    made = subprocess.check_output([sys.executable, ROOT / "docs" / "options.py"], encoding="utf-8")
    assert made == (ROOT / "docs" / "options.md").read_text("utf-8"), "run: make docs"


def test_every_name_of_the_api_is_in_the_manual():
    prose = " ".join(re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")) for page in PAGES)
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", prose))))
    assert set(api.__all__) - named == set()
