"""Forty trials on the Laguerre paper's Example 3, against the paper's settings and against forty random trials."""

from timing import header, row  # isort: skip

import statistics
import tomllib
from pathlib import Path

import fracreg

STUDY = tomllib.loads((Path(__file__).parents[1] / "studies" / "lane-emden" / "search.toml").read_text("utf-8"))
PAPER = {"basis.degree": [15], "trainer.learning_rate": [0.005], "loss.weight": ["1"]}
SPACES = {
    "`lane-emden/search`": STUDY["search"]["space"],
    "Degree to 30, rate to 0.1, weight 1 or x": {
        "basis.degree": {"low": 4, "high": 30},
        "trainer.learning_rate": {"low": 1e-4, "high": 0.1, "log": True},
        "loss.weight": ["1", "x"],
    },
}
SEEDS = range(5)


def least_error(**options):
    result = fracreg.run(STUDY | {"search": STUDY["search"] | options}, workers=0)
    return float(result["max_error"].min())


def main():
    paper = least_error(space=PAPER, trials=1)
    print(f"The paper's settings give {paper:.1e}.")
    header("Space", "Sampler", *(f"Seed {seed}" for seed in SEEDS), "Median", "Within a tenth of the paper's")
    for name, space in SPACES.items():
        for sampler in ("tpe", "random"):
            errors = [least_error(space=space, sampler=sampler, seed=seed) for seed in SEEDS]
            within = sum(error <= paper / 10 for error in errors)
            figures = [f"{error:.1e}" for error in (*errors, statistics.median(errors))]
            row(name, f"`{sampler}`", *figures, f"{within} of {len(errors)}")


if __name__ == "__main__":
    main()
