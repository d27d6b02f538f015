from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fracreg
from fracreg.study.study import Study
from support import RELAXATION


def read(content, name="data.csv", **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    study = Study({"equation": RELAXATION, "data": {"file": name, **options}, "fit": {"k": {}}})
    return study.cells[0].run.measurements["y"]


@pytest.mark.parametrize(
    "content",
    [
        "t,y\n0.5,0.625\n1,0.25\n1,-0.125\n",
        "\ufefft,y\r\n0.5,0.625\r\n1,0.25\r\n1,-0.125",
        "t;y\n0,5;0,625\n1;0,25\n1;-0,125\n",
        "sep=;\nt;y\n0.5;0.625\n1;0.25\n1;−0.125\n",
        't,y\n"0,5","0,625"\n1,"0,25"\n1,"-0,125"\n',
        "T\tY\n0,5\t0,625\n1\t0,25\n1\t-0,125\n",
        " y , t \n 0.625 , 0.5\n\n,\n0.25,1\n,1.5\nNaN,1.7\n-1.25E-1,1\n\n",
        'Run 7, y against t\n\nnote,t (s),Y [mm],\n"a, b",0.5,0.625,\n,1,0.25,\nc,1,-0.125,\n',
        "# columns: note, t, y\nrun,t,y\nA,0.5,0.625\n#2,1,0.25\n#N/A,1,-0.125\n",
        "Test 4\r\nt\ty\r\n[s]\t[1/Pa]\r\n0.5\t0.625\r\n1\t0.25\r\n1\t-0.125\r\n".encode("utf-16"),
        "t/s;y / µm;T (°C)\r0,5;0,625;20\r1;0,25;21\r1;-0,125;22\r".encode("cp1252"),
        "# t y\n0.5  0.625\n# paused\n  1 0.25\n1 -0.125\n",
    ],
)
def test_files_as_people_save_them(content):
    (t,), y, uncertainties = read(content)
    assert (t.tolist(), y.tolist(), uncertainties) == ([0.5, 1, 1], [0.625, 0.25, -0.125], None)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("t,y\n0.5,1\n\n3,1\n", "line 4 has t = 3, but every value needs one in the domain"),
        ("t,y\n0.5,1\n,2\n", "line 3 has no t"),
        ("t,y\n0.5,1\n1,<0.01\n", 'line 3 has "<0.01"'),
        ("t,y\n0,5,0,625\n", "line 2 has more cells"),
        ("t;y\n0,5;1\n1.5;2\n", "line 2.*line 3.*decimal mark"),
        ("t\ty\n1\t1,250\n2\t3\n", "line 2.*data.decimal"),
        ("t,y,y\n1,2,3\n", "line 1: 2 columns"),
        ("t,y,sigma\n1,2,0\n", "line 2 has sigma = 0"),
        ("time,y\n1,2\n", "data.columns"),
        ('t,y,note\n0.2,1,"\n0.3,2,"\n', "line 2 opens a quote"),
        ("t k y\n0.1 1 2\n0.2   3\n", "line 3 has fewer cells"),
        ("t,y,,\n0,5,0,7\n", "line 2 has more cells"),
        ("t,y,note,who\n0,5,0,7\n", "line 2 on may hold decimal commas"),
        ("Time (s),T (K),y\n1,2,3\n", "may or may not be t"),
        ("t;y\n1;2,186\n2;900\n", "decimal mark is in doubt"),
        ("t,y,y (repeat)\n1,2,3\n", "2 columns could be y"),
        ("t,y\n01/02/2020,1\n02/02/2020,2\n", "day and month could be swapped"),
        ("t,y\n", "no measurements"),
        (None, "cannot be read"),
    ],
)
def test_doubtful_files_are_refused_with_the_line(content, words):
    with pytest.raises(fracreg.StudyError, match=words):
        read(content)


def test_options_settle_doubts():
    assert read("time\ty\n1\t1,250\n", decimal=",", columns={"t": "time"}).values.tolist() == [1.25]
    assert read("t\ty\ty_std\n1\t1,250\t3\n", decimal=".")[1:] == ([1250], [3])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("0;3\n0,5;4\n2;5\n9;6\n", {"columns": {"t": 0, "y": 1}, "window": {"t": [0, 2]}}),
        ("date,y\n2020-02-28,3\n2020-02-28T12:00,4\n2020-03-01,5\n", {"columns": {"t": "date"}}),
        ("t,y\n28.02.2020 00:00,3\n28.02.2020 12:00,4\n01.03.2020 00:00,5\n", {}),
        ("t,y\n2/28/20,3\n2/28/20 12:00 PM,4\n3/1/20,5\n", {"origin": "2020-02-28"}),
        ("t,y\n09:59:59,3\n09:59:59.5,4\n10:00:01,5\n", {}),
    ],
)
def test_positions_windows_and_dates(content, options):
    (t,), y, _ = read(content, **options)
    assert (t.tolist(), y.tolist()) == ([0, 0.5, 2], [3, 4, 5])


def test_workbooks_and_frames():
    frame = pd.DataFrame({"t": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03"]), "y": [1.25, np.nan, 3]})
    frame.to_excel("data.xlsx", startrow=2, index=False)
    for data in ({"file": "data.xlsx"}, frame, frame.set_index("t"), frame.set_index("t").to_xarray()):
        study = Study({"equation": RELAXATION, "data": data, "fit": {"k": {}}})
        (t,), y, _ = study.cells[0].run.measurements["y"]
        assert (t.tolist(), y.tolist()) == ([0, 2], [1.25, 3])
        assert '2 rows, with t from "t" in days from the first, y from "y"' in next(iter(study.files.accounts))


def test_netcdf():
    xr.Dataset({"y": (("t", "repeat"), [[1, 2], [3, np.nan]])}, {"t": [0.5, 1]}).to_netcdf("data.nc")
    (t,), y, _ = read(None, "data.nc")
    assert (t.tolist(), y.tolist()) == ([0.5, 0.5, 1], [1, 2, 3])
