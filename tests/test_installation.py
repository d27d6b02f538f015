"""Install the wheel and the example plugin outside the checkout, and use them as a stranger would."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import ROOT

EXAMPLE = ROOT / "examples" / "fracreg-hermite"


def call(*arguments):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def programs():
    """A new environment that borrows this one's libraries, but not its editable fracreg."""
    venv.create("env")
    site = Path(sysconfig.get_path("purelib", vars={"base": Path("env").resolve()}))
    borrowed = Path("borrowed").resolve()
    borrowed.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "fracreg" not in path.name:
            (borrowed / path.name).symlink_to(path)
    (site / "borrowed.pth").write_text(str(borrowed))
    return Path("env/bin").resolve()


def install(programs, source):
    call(
        programs / "python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
        source,
    )


def first_study(programs):
    assert str(ROOT) not in call(programs / "python", "-c", "import fracreg, fracreg_mlp; print(fracreg, fracreg_mlp)")
    Path("study.toml").write_text(call(programs / "fracreg", "examples", "gallery/relaxation"), encoding="utf-8")
    assert "1 ok" in call(programs / "fracreg", "run", "study.toml")


def test_the_wheel_with_the_example_plugin(programs):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
    install(programs, *Path("dist").glob("*.whl"))
    first_study(programs)
    call(programs / "fracreg", "report", "study.nc")
    assert "viscoelastic.csv" in call(programs / "fracreg", "examples", "fits/viscoelastic", "-o", "fit")

    install(programs, EXAMPLE)
    assert "6 runs: 6 ok" in call(
        programs / "fracreg", "run", EXAMPLE / "study.toml", "-o", "plugin.nc", "--workers", 2, "--dashboard", 0
    )
    assert "basis hermite  (fracreg-hermite 1.0.0)" in call(programs / "fracreg", "plugins")
    assert (
        "plain-newton"
        in json.loads(call(programs / "fracreg", "schema"))["properties"]["trainer"]["properties"]["name"]["enum"]
    )
    shutil.copytree(EXAMPLE / "tests", "tests")
    assert "6 passed" in call(programs / "python", "-m", "pytest", "tests")
    for name in ("basis", "function", "operator"):
        assert len((EXAMPLE / "fracreg_hermite" / f"{name}.py").read_text().splitlines()) < 40


def test_the_tutorials_files_as_printed(programs):
    page = (ROOT / "docs" / "plugins.md").read_text("utf-8")
    for name, text in re.findall(r"(?s)<!-- (tutorial/\S+) -->\n```\w+\n(.*?)```", page):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
    install(programs, ROOT)
    install(programs, "./tutorial")
    assert "1 ok" in call(programs / "fracreg", "run", "tutorial/study.toml")
    assert "1 passed" in call(programs / "python", "-m", "pytest", "tutorial/tests")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url(programs):
    install(programs, f"git+{ROOT.as_uri()}")
    first_study(programs)
