"""From held-out forecasts to the findings, residuals and summaries that a result carries."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from simcount.arrays import Floats, Ints
from simcount.data.columns import Column, Labels, as_labels
from simcount.data.times import time_order
from simcount.diagnosis.evidence import Data, HeldOut
from simcount.diagnosis.finding import NOTE, Finding
from simcount.diagnosis.summaries import summaries
from simcount.results.findings import store_findings, store_residuals
from simcount.statistics.evidence import Readings
from simcount.streams import generator


def times_in_order(column: Column, name: str, index: pd.Index) -> Labels:
    """For `Data.time`, from a batch of one."""
    _, examples, codes = np.unique(
        time_order(column, name, index), return_index=True, return_inverse=True
    )
    spelt = as_labels(column[:, examples])
    return Labels(codes, tuple(spelt.levels[code] for code in spelt.codes[0]))


def held_out_rows(positions: Ints, mean: Floats, read: Readings, level: int, seed: int) -> HeldOut:
    """`level` is the place of the level whose interval is kept. The mean is taken as exact."""
    assert read.lower is not None and read.upper is not None
    assert read.below is not None and read.at is not None
    uniform = generator("residuals", seed).random(len(mean))
    pit = read.below[0] + uniform * (read.at[0] - read.below[0])
    # A cdf near 1 has no digits beyond this.
    residual = ndtri(pit.clip(1e-15, 1 - 1e-15))
    ends = read.lower[level, 0], read.upper[level, 0]
    return HeldOut(positions, mean, mean, *ends, residual, np.zeros(len(mean)))


def _residual_table(label: str, data: Data, held: HeldOut) -> pd.DataFrame:
    columns = {"model": label, "observed": data.y[held.positions].astype(np.int64)}
    columns |= {name: getattr(held, name) for name in ("mean", "lower", "upper", "residual")}
    return pd.DataFrame(columns, data.index[held.positions]).iloc[held.positions.argsort()]


def with_verdicts(
    result: xr.Dataset,
    forecasts: Mapping[str, tuple[Data, HeldOut]],
    findings: Mapping[str, Sequence[Finding]],
) -> xr.Dataset:
    """Both are by model, in the order to be read. Notes about no one model have the label "".

    Every fault comes before any note. A result with no dimension of models gets none here.
    """
    models = result["model"].values.tolist() if "model" in result.dims else list(forecasts)
    figures = summaries(forecasts, models)
    if "model" not in result.dims:
        figures = figures.squeeze("model", drop=True)
    result = xr.Dataset({**result.variables, **figures.variables}, attrs=result.attrs)
    rows = [(label, *finding) for label, own in findings.items() for finding in own]
    store_findings(result, sorted(rows, key=lambda row: row[1] == NOTE))
    store_residuals(
        result, pd.concat(_residual_table(label, *pair) for label, pair in forecasts.items())
    )
    return result
