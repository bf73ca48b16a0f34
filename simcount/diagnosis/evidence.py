"""What a diagnosis goes on. Arrays here are of one data set, with one entry for each row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from simcount.arrays import Bools, Floats, Ints
from simcount.data.columns import Column, Labels
from simcount.diagnosis.doubt import Doubt
from simcount.models.base import Fitted
from simcount.models.rows import Rows


@dataclass(frozen=True)
class Data:
    """The rows that are judged. Columns and labels are one-dimensional too."""

    y: Floats
    exposure: Floats
    index: pd.Index
    exposure_name: str | None = None
    covariates: Mapping[str, Column] = field(default_factory=dict)
    by: Mapping[str, Labels] = field(default_factory=dict)
    cluster: Ints | None = None
    time_name: str | None = None
    time: Labels | None = None  # its levels are in order
    is_test: Bools | None = None  # where one part was held out, and the rest fitted
    doubt: Doubt | None = None  # of a forecast that was given


@dataclass(frozen=True)
class HeldOut:
    """One model's forecasts of rows that it had not seen."""

    positions: Ints  # among the data's rows
    mean: Floats
    comparable_mean: Floats  # with every fold put on one overall level
    lower: Floats
    upper: Floats
    residual: Floats  # the normal deviate of the randomized PIT
    log_mean_se: Floats


@dataclass(frozen=True)
class Figures:
    """One model's statistics on the held-out rows."""

    levels: Floats
    coverage: Mapping[str, tuple[Floats, Floats]]  # by procedure, the plain and the randomized
    tests: Mapping[str, tuple[float, float]]  # z and the p-value
    slope: float
    categories: list[int]
    frequency_observed: Floats
    frequency_expected: Floats  # under the first procedure


@dataclass(frozen=True)
class Judged:
    """One model, or anyone's forecasts."""

    mean: Floats  # of every row of the data
    variance: Floats
    gradient: Floats  # (so many, rows): the moves of the log mean that fitting has already tried
    held_out: HeldOut
    figures: Figures
    fits: Fitted | None = None  # with `rows`, if simcount can fit it again
    rows: Rows | None = None
    trained_on: float = float("inf")  # rows behind a held-out forecast
