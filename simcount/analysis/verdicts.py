"""From held-out forecasts to the findings, residuals and summaries that a result carries."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from simcount.arrays import Floats, Ints
from simcount.data.columns import Column, Labels, as_labels
from simcount.data.times import time_order
from simcount.diagnosis.evidence import Data, HeldOut
from simcount.diagnosis.finding import NOTE, Finding
from simcount.diagnosis.summaries import first_times, summaries
from simcount.results.dataset import Variables, labelled
from simcount.results.findings import store_findings, store_residuals
from simcount.results.views import nearest_to_95
from simcount.statistics.evaluate import Coordinates
from simcount.statistics.evidence import Readings
from simcount.streams import generator


class Verdicts(NamedTuple):
    """Both are by model, in the order to be read. Notes about no one model have an empty label."""

    forecasts: Mapping[str, tuple[Data, HeldOut]]
    findings: Mapping[str, Sequence[Finding]]


def times_in_order(column: Column, name: str, index: pd.Index) -> Labels:
    """For `Data.time`, from a batch of one."""
    _, examples, codes = np.unique(
        time_order(column, name, index), return_index=True, return_inverse=True
    )
    spelt = as_labels(column[:, examples])
    return Labels(codes, tuple(spelt.levels[code] for code in spelt.codes[0]))


def held_out_rows(
    positions: Ints, mean: Floats, read: Readings, levels: list[float], seed: int
) -> HeldOut:
    """With the interval of the main level. The mean is taken as exact."""
    assert read.lower is not None and read.upper is not None
    assert read.below is not None and read.at is not None
    uniform = generator("residuals", seed).random(len(mean))
    pit = read.below[0] + uniform * (read.at[0] - read.below[0])
    # A cdf near 1 has no digits beyond this.
    residual = ndtri(pit.clip(1e-15, 1 - 1e-15))
    level = levels.index(nearest_to_95(levels))
    ends = read.lower[level, 0], read.upper[level, 0]
    return HeldOut(positions, mean, mean, *ends, residual, np.zeros(len(mean)))


def _residual_table(label: str, data: Data, held: HeldOut) -> pd.DataFrame:
    order = held.positions.argsort()
    positions = held.positions[order]
    columns = {"model": label, "observed": data.y[positions].astype(np.int64)}
    for name in ("mean", "lower", "upper", "residual"):
        columns[name] = getattr(held, name)[order]
    return pd.DataFrame(columns, data.index[positions])


def with_verdicts(
    variables: Variables,
    coordinates: Coordinates,
    attributes: Mapping[str, Any],
    verdicts: Verdicts,
) -> xr.Dataset:
    """The result. Every fault comes before any note. Without a model among the coordinates, there
    is one forecast, and no such dimension."""
    forecasts, findings = verdicts
    figures, labels = summaries(forecasts, coordinates.get("model", list(forecasts)))
    if "model" not in coordinates:
        figures = {
            name: (dims[1:], values[0], about) for name, (dims, values, about) in figures.items()
        }
    result = labelled(variables | figures, coordinates | labels, **attributes)
    times = first_times(*next(iter(forecasts.values())))
    result.variables["band_center"].attrs["times"] = json.dumps(times)
    rows = [(label, *finding) for label, own in findings.items() for finding in own]
    store_findings(result, sorted(rows, key=lambda row: row[1] == NOTE))
    tables = [_residual_table(label, *pair) for label, pair in forecasts.items()]
    store_residuals(result, pd.concat(tables) if len(tables) > 1 else tables[0])
    return result
