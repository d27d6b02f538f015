"""The keys of a study that belong to no plugin."""

import math
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from fracreg.components.options import Options, Texts

DEVICE = r"^(auto|cpu|cuda(:[0-9]{1,4})?)$"
Device = Annotated[str, Field(pattern=DEVICE)]
Tolerance = Annotated[float, Field(gt=0, allow_inf_nan=True)]
Seed = Annotated[int, Field(ge=0, strict=True)]


class Whole(Options):
    """Keys of the whole study."""

    title: str = Field("", description="Shown above tables and reports.")
    seeds: Annotated[int, Field(ge=1)] | Annotated[list[Seed], Field(min_length=1)] = Field(
        1, description="A count from 0, or a list."
    )
    devices: Texts = Field(
        ["auto"], min_length=1, description="Where runs may be placed: `cpu`, `cuda`, `cuda:N` or `auto`."
    )
    output: dict[str, Any] = Field(
        {}, description="Each coordinate's saved points: a list, or `{ start, stop, count }`."
    )


class Range(Options):
    """Evenly spaced output points."""

    start: float | None = Field(None, description="By default, the domain's start.")
    stop: float | None = Field(None, description="By default, its end.")
    count: int | None = Field(None, ge=1, le=10_000_000, description="By default 201, or 101 in space and time.")


class General(Options):
    """Top-level keys that may differ between runs."""

    tolerance: Tolerance | None = Field(
        None,
        description="The largest acceptable error, relative to each unknown's largest magnitude: by default 1e-8 for "
        "adaptive solvers, which work to it, and 1e-2 for other runs, which it only judges.",
    )
    device: Device | None = Field(None, description="One device for the run. Sweep it to compare devices.")
    dtype: Literal["float64", "float32"] = Field("float64", description="The precision of training.")
    timeout: float | None = Field(None, gt=0, description="Seconds for each run.")


class Data(Options):
    """Measurements. A key named after an unknown gives a formula instead, taken at the training points."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | str]
    file: str | None = Field(None, pattern=r"^[^\x00]+$", description="A CSV, TSV or NetCDF file, beside the study.")
    columns: dict[str, str] = Field({}, description='The file\'s own headers, as in `{ t = "Time (s)" }`.')
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where the file leaves it in doubt.")


class Fitted(Options):
    """One parameter to learn."""

    initial: float | None = Field(None, description="The start for seed 0: by default, the equation's own value.")
    bounds: Annotated[list[Annotated[float, Field(allow_inf_nan=True)]], Field(min_length=2, max_length=2)] = Field(
        [-math.inf, math.inf], description="The range that it stays in. Other seeds start at random within it."
    )

    @model_validator(mode="after")
    def _ordered(self) -> "Fitted":
        if not self.bounds[0] < self.bounds[1]:
            raise ValueError(f"bounds = {self.bounds} must go from low to high.")
        return self
