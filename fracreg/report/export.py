"""Tables as CSV and LaTeX, in which a user's text stays text."""

import re
from typing import Any

import pandas as pd

from fracreg.report.tables import display

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_LATEX |= {chr(ord("α") + index): f"$\\{name}$" for index, name in enumerate(_GREEK.split()) if name != "o"}
_LATEX |= {"−": "$-$", "·": r"$\cdot$"}


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@]|[\t\r]", cell) else cell


def to_csv(frame: pd.DataFrame) -> str:
    """With every digit."""
    return frame.map(_inert).rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def _typeset(text: str) -> str:
    if number := re.fullmatch(r"(-?\d(?:\.\d+)?)e([-+]\d+)", text):
        return rf"${number[1]} \times 10^{{{int(number[2])}}}$"
    return "".join(_LATEX.get(character, character) for character in text)


def to_latex(frame: pd.DataFrame) -> str:
    """A tabular for the booktabs package."""
    header, *rows = (
        " & ".join(map(_typeset, row)) + r" \\" for row in [list(frame.columns), *display(frame).to_numpy().tolist()]
    )
    alignment = "".join("r" if dtype.kind in "fi" else "l" for dtype in frame.dtypes)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )
