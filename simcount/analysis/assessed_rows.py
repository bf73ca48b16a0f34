"""The rows that a forecast is set against, from arrays or from a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simcount.analysis.measuring import by_names, strata_in
from simcount.analysis.observed import Roles
from simcount.analysis.verdicts import times_in_order
from simcount.arrays import Floats
from simcount.config.settings import Measures
from simcount.data.arguments import AMOUNT, Rule, as_label_series, as_numbers, shared_index
from simcount.data.columns import Column, as_labels
from simcount.data.frames import read_columns, refuse_bad_counts
from simcount.data.strata import strata_of
from simcount.diagnosis.evidence import Data
from simcount.distributions.forecast import Forecast
from simcount.errors import InputError

# Labels for each row, or several sets of them by name.
type By = ArrayLike | pd.DataFrame | Mapping[str, ArrayLike] | Sequence[pd.Series]


def _name_of(values: Any, otherwise: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) else otherwise


def _by_name(by: By | None) -> dict[str, Any]:
    if by is None:
        return {}
    if isinstance(by, pd.DataFrame | Mapping):
        return {str(name): labels for name, labels in by.items()}
    if isinstance(by, list | tuple) and by and all(isinstance(one, pd.Series) for one in by):
        named = {_name_of(one, f"by {place}"): one for place, one in enumerate(by, 1)}
        if len(named) < len(by):
            raise InputError("Two of the columns in `by` have one name. Give them as a dict.")
        return named
    return {_name_of(by, "by"): by}


def _numbers(values: Any, shape: tuple[int, ...], name: str, rule: Rule | None = None) -> Floats:
    numbers = as_numbers(values, f"The {name}", rule)
    if numbers.shape != shape or numbers.size == 0:
        raise InputError(f"The {name} have shape {numbers.shape}, but the forecast has {shape}.")
    return numbers.ravel()


def _labels(values: Any, rows: int, option: str) -> Column:
    series = None if isinstance(values, str) else as_label_series(values, option)
    if series is None or len(series) != rows:
        raise InputError(f"{option} must give a label for each of the {rows} rows.")
    return read_columns(series.to_frame(option), [option], [option])[option]


def rows_of_arrays(
    forecast: Forecast,
    counts: ArrayLike,
    exposure: ArrayLike | None,
    by: By | None,
    time: ArrayLike | None,
    cluster: ArrayLike | None,
    bands: int,
) -> Data:
    named = _by_name(by)
    given = {"the counts": counts, "the exposure": exposure, "`time`": time, "`cluster`": cluster}
    given |= {f"`by` ({name})": labels for name, labels in named.items()}
    index = shared_index(given, forecast.index)
    y = _numbers(counts, forecast.shape, "counts")
    index = index if index is not None and len(index) == len(y) else pd.RangeIndex(len(y))
    refuse_bad_counts(y, index, "counts")
    exposures, times, time_name = np.ones(len(y)), None, None
    if exposure is not None:
        exposures = _numbers(exposure, forecast.shape, "exposures", AMOUNT)
    if time is not None:
        time_name = _name_of(time, "time")
        times = times_in_order(_labels(time, len(y), "`time`"), time_name, index)
    return Data(
        y,
        exposures,
        index,
        exposure_name=None if exposure is None else _name_of(exposure, "exposure"),
        by={n: strata_of(_labels(own, len(y), "`by`"), n, bands)[0] for n, own in named.items()},
        cluster=None
        if cluster is None
        else as_labels(_labels(cluster, len(y), "`cluster`")).codes[0],
        time_name=time_name,
        time=times,
    )


def rows_of_table(
    frame: pd.DataFrame,
    outcome: str,
    exposure: str | None,
    by: Sequence[str],
    time: str | None,
    cluster: str | None,
) -> tuple[Data, list[str]]:
    """The rows that a check would use, and notes on those that it would leave out."""
    roles = Roles.parse(f"`{outcome}` ~ 1", frame.columns, exposure, cluster)
    names = by_names(by, roles)
    observed = roles.for_fitting(frame, [time] if time else [], names)
    columns, bands = observed.columns, Measures.model_fields["groups"].default
    rows = Data(
        observed.y[0],
        observed.exposure[0],
        observed.index,
        exposure_name=exposure,
        by={name: strata_in(frame, observed, name, bands)[0] for name in names},
        cluster=as_labels(columns[cluster]).codes[0] if cluster else None,
        time_name=time,
        time=times_in_order(columns[time], time, observed.index) if time else None,
    )
    return rows, list(observed.notes())
