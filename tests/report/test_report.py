import re
from pathlib import Path

import pandas as pd
import pytest

import fracreg
from support import EXAMPLE_3, FFPL, ROOT, custom, shipped

FIT = shipped("fits/viscoelastic") | {"seeds": 2, "data": {"file": ROOT / "studies" / "fits" / "viscoelastic.csv"}}
SQUARE, MODES = {"x": [0, 1], "y": [0, 1]}, {"name": "k", "count": 2}
TRAINED = {"seeds": 2, "equation": EXAMPLE_3, "basis": {"name": "legendre"}, "sweep": {"basis.degree": [0, 6, 12]}}


@pytest.fixture
def report(command):
    def make(study, *flags):
        fracreg.run(study, "out.nc", workers=0)
        assert command("report", "out.nc", *flags)[0] == 0
        return Path("out.html").read_text(encoding="utf-8")

    return make


@pytest.mark.parametrize(
    ("study", "figures"),
    [
        (TRAINED, {"solution-1", "order-1", "loss", "sweep-1", "seeds", "time"}),
        (
            {"equation": FFPL, "solver": {"name": "finite-difference", "steps": 100}, "reference": {"tolerance": 1e-4}},
            {"map-1", "mass"},
        ),
        (FIT, {"fit-1", "solution-1", "seeds", "time", "parameters"}),
        ({"equation": custom({"t": [0, 2]}, "y' = y^2", "y(0) = 1")}, set()),
        ({"equation": custom(SQUARE, "laplacian(u) = 1", "boundary(u) = 0", "u"), "tolerance": 1e-3}, {"map-1"}),
        ({"equation": custom(SQUARE, "-laplacian(u) = k*u", "boundary(u) = 0", "u", eigenvalues=MODES)}, {"map-1"}),
    ],
    ids=["trained", "PDE", "fit", "failed", "field", "modes"],
)
def test_every_kind_of_study_gets_its_figures(report, study, figures):
    page = report(study, "--figures", "svg")
    assert {path.stem for path in Path("out-files").iterdir()} == figures
    assert page.count("<figure>") == len(figures)
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_failures_come_first_and_tables_export(report):
    page = report(
        TRAINED | {"sweep": {"basis.degree": [12, 0]}}, "--tables", "csv", "--tables", "latex", "--at", "0.56,1"
    )
    assert (
        page.index("inaccurate</td>")
        < page.index("<h2>Summary")
        < page.index("2 inaccurate</td>")
        < page.index("2 ok</td>")
    )
    nodes = pd.read_csv("out-files/nodes.csv")
    assert nodes["x"].tolist() == [0.56, 1]
    assert nodes["error of y: basis_degree = 12"].between(1e-12, 1e-6).all()
    assert re.search(r"basis\\_degree & status.*\\times 10\^\{-", Path("out-files/summary.tex").read_text(), re.DOTALL)


def test_users_text_stays_text(report):
    labels = ["=1+1", "$\\nonsense{$ <b>", "_hidden & 100%"]
    study = {
        "title": "<script>alert(1)</script>",
        "equation": EXAMPLE_3,
        "variants": {"v": {label: {} for label in labels}},
    }
    page = report(study, "--tables", "csv", "--tables", "latex", "--figures", "pdf", "--figures", "png")
    assert "<script>" not in page
    assert "<b>" not in page
    assert pd.read_csv("out-files/summary.csv")["v"].tolist() == ["'=1+1", *labels[1:]]
    assert r"\$\textbackslash{}nonsense\{\$" in Path("out-files/summary.tex").read_text()
    assert Path("out-files/solution-1.pdf").read_bytes().startswith(b"%PDF")
