import numpy as np
import pytest

import fracreg
from fracreg import registry as module
from fracreg.api import LinearBasis, PiecewiseSolution, Solver
from support import RELAXATION, ROOT, install, write

HEAD = "from fracreg.api import hookimpl\nfrom fracreg_polynomials import Legendre\n"


@pytest.fixture
def plugin(monkeypatch):
    def add(name, source):
        monkeypatch.syspath_prepend(install("site", name, source))
        fresh = module.Registry().discover()
        monkeypatch.setattr(module.registry(), "entries", fresh.entries)
        monkeypatch.setattr(module.registry(), "failures", fresh.failures)

    return add


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("lacking", "import not_installed", "ModuleNotFoundError"),
        ("exiting", "import sys; sys.exit(4)", "SystemExit"),
        ("misspelt", HEAD + "@hookimpl\ndef fracreg_basis(): return []", "Did you mean fracreg_bases?"),
        ("unmarked", "def fracreg_bases(): return []", "@hookimpl"),
        ("wrong", HEAD + "@hookimpl\ndef fracreg_bases(): return [int]", "not a subclass"),
    ],
)
def test_a_broken_plugin_stops_only_the_studies_that_need_it(plugin, command, name, source, words):
    plugin(name, source)
    assert command("run", write({"equation": RELAXATION}))[0] == 0
    assert words in command("plugins")[1]
    status, said = command("check", write({"equation": RELAXATION, "basis": {"name": "theirs"}}))
    assert status == 2
    assert words in said


def test_two_plugins_with_one_name_must_be_told_apart(plugin, command):
    plugin("rival", HEAD + "class Mine(Legendre): degree: int = 9\n@hookimpl\ndef fracreg_bases(): return [Mine]")
    with pytest.raises(fracreg.StudyError, match='"fracreg:legendre" or "rival:legendre"'):
        fracreg.solve({"equation": RELAXATION, "basis": {"name": "legendre"}})
    assert "More than one plugin gives the basis legendre" in command("plugins")[1]
    fracreg.run({"equation": RELAXATION, "basis": {"name": "rival:legendre"}}, "out.nc")
    assert fracreg.load("out.nc").resolved["degree"] == [9]


def test_a_notebooks_class_reaches_the_workers_and_an_edit_is_noticed():
    def define(count):
        @fracreg.register
        class Powers(LinearBasis):
            name = "powers"

            def functions(self, interval, points, derivative):
                return np.polynomial.polynomial.polyval(
                    points, np.polynomial.polynomial.polyder(np.eye(count), derivative)
                ).T

    study = {"seeds": 2, "equation": RELAXATION, "basis": {"name": "powers"}}
    define(4)
    coarse = fracreg.run(study, "out.nc", workers=1)["max_error"]
    define(9)
    assert (fracreg.run(study, "out.nc", workers=0)["max_error"] < coarse / 100).all()


def test_every_hook_is_documented():
    page = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    assert [hook for hook in module.HOOKS.values() if f"`{hook}`" not in page] == []


HEIGHT = 1.0


def test_a_notebooks_class_keeps_reading_its_own_globals(monkeypatch):
    @fracreg.register
    class Flat(Solver):
        name = "flat"

        def solve(self, problem, context):
            return PiecewiseSolution.interpolate(problem, [np.array([0.0, 2])], {"y": np.array([HEIGHT for _ in "ab"])})

    for height, workers in ((1.0, 1), (2.0, 0), (3.0, 0)):
        monkeypatch.setitem(globals(), "HEIGHT", height)
        assert (
            fracreg.run({"equation": RELAXATION, "solver": {"name": "flat"}}, "out.nc", workers)["y"] == height
        ).all()
