"""The statistics of a study that need no truth, on one real data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from simcount.analysis.fitted_forecast import FittedForecast
from simcount.arrays import AnyArray, Floats
from simcount.config.schema import checked
from simcount.config.settings import Measures
from simcount.data.arguments import (
    AMOUNT,
    Rule,
    as_codes,
    as_label_series,
    as_numbers,
    shared_index,
)
from simcount.data.frames import read_columns, refuse_bad_counts
from simcount.data.strata import strata_of
from simcount.distributions.forecast import Forecast
from simcount.distributions.mixture import single_dispersion
from simcount.errors import InputError
from simcount.results.dataset import labelled, mark_by_construction
from simcount.statistics import chosen
from simcount.statistics.declare import Needs
from simcount.statistics.evaluate import Ledger, by_construction, own_coordinates
from simcount.statistics.evidence import Estimation, Scene

ON_REAL_DATA = ("coverage", "limits", "totals", "groups", "frequencies", "pit", "scores", "tests")
Variables = dict[str, tuple[Sequence[str], AnyArray, str]]


def real_data_variables(ledger: Ledger) -> Variables:
    """Each statistic of the one data set, with its standard error where rows give it one."""
    variables: Variables = {}
    for entry in ledger.statistics:
        name, errors = entry.name, ledger.errors[entry.name][..., 0]
        variables[name] = entry.dims, ledger.values[name][..., 0], entry.description
        if entry.group != "tests":
            about = f"Standard error of {name} from the sampling of rows, the fit held fixed."
            variables[f"{name}_mcse"] = entry.dims, errors, about
    return variables


def _by_row(values: Any, shape: tuple[int, ...], name: str, rule: Rule | None = None) -> Floats:
    numbers = as_numbers(values, f"The {name}", rule)
    if numbers.shape != shape or numbers.size == 0:
        raise InputError(f"The {name} have shape {numbers.shape}, but the forecast has {shape}.")
    return numbers.reshape(1, -1)


def assess(
    forecast: Forecast,
    counts: ArrayLike,
    *,
    levels: Sequence[float] = (0.95,),
    categories: Sequence[int] = (0, 1, 2, 3),
    groups: int = 5,
    bins: int = 10,
    statistics: Sequence[str] = ON_REAL_DATA,
    by: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
) -> xr.Dataset:
    """Set a forecast against the counts that came.

    Each statistic is a mean over the rows, as in a study, and `<name>_mcse` is its standard error,
    sd over the root of the number of rows. `by` gives a label for each row to report within.
    `exposure` is for the calibration slope of a forecast that was not made by `Fit.predict`.

    >>> found = assess(Forecast([0.5, 1, 1.5, 2, 2.5, 3]), [0, 0, 1, 2, 4, 3])
    >>> round(float(found.total_ratio), 4), found.frequency_expected.values.round(4)
    (0.9524, array([1.4647, 1.6311, 1.262 , 1.6422]))
    """
    if not isinstance(forecast, Forecast):
        raise InputError(
            "Expected a Forecast. Make one by Forecast(mean, size) or Forecast.from_distribution."
        )
    given = {
        "levels": np.atleast_1d(levels),
        "categories": categories,
        "groups": groups,
        "bins": bins,
    }
    measures = checked(
        Measures, given | {"statistics": statistics, "by": None if by is None else "by"}
    )
    shared_index({"the counts": counts, "`by`": by, "the exposure": exposure}, forecast.index)
    dispersion = single_dispersion(forecast.distribution)
    if forecast.shape == () and np.ndim(counts) and dispersion is not None:
        # One distribution for all the counts.
        size = 1 / max(dispersion.item(), 1e-300)
        forecast = Forecast(np.full(np.shape(counts), forecast.mean), size)
    y, mean = _by_row(counts, forecast.shape, "counts"), forecast.distribution.mean
    refuse_bad_counts(y[0], pd.RangeIndex(y.size), "counts")
    time = np.ones(y.shape)
    if exposure is not None:
        time = _by_row(exposure, forecast.shape, "exposures", AMOUNT)
    scene, marks = Scene(measures, y, mean, time, single_dispersion(forecast.distribution)), []
    if isinstance(forecast, FittedForecast):
        fits, rows = forecast.fits, forecast.rows
        seen = np.array_equal(rows.x, fits.rows.x) and np.array_equal(y, fits.y)
        scene.estimation = [Estimation(fits, rows, "in sample" if seen else "held out")]
        scene.exposure, scene.cluster = rows.exposure, rows.cluster
        scene.dispersion = fits.inverse_size
        marks = by_construction(fits.options, forecast.spans_constant) if seen else []
    else:
        scene.forecast = forecast.distribution
    if cluster is not None:
        scene.cluster = as_codes(cluster, "`cluster`")[0][None]
    coordinates = own_coordinates(measures) | {"model": [0], "procedure": [0], "sample": [0, 1]}
    if by is not None:
        column = read_columns(as_label_series(by, "`by`").to_frame("by"), ["by"], ["by"])["by"]
        if column.shape != y.shape:
            raise InputError(f"`by` must give a label for each of the {y.size} rows.")
        strata = strata_of(column, "by", groups)
        scene.strata = (strata.codes, len(strata.levels))
        coordinates["stratum"] = list(strata.levels)

    ledger = Ledger(chosen(measures, Needs.TRUTH), coordinates, 1, with_errors=True)
    ledger.enter_model(scene, 0, "test", slice(None))
    ledger.enter_forecasts(scene, [forecast.distribution], 0, 0, "test", slice(None))
    place = {"model": 0, "procedure": 0, "sample": 1}
    variables = {
        name: (
            [d for d in dims if d not in place],
            values[tuple(place.get(d, slice(None)) for d in dims)],
            about,
        )
        for name, (dims, values, about) in real_data_variables(ledger).items()
    }
    result = labelled(variables, coordinates, kind="assessment", rows=y.size)
    mark_by_construction(result, marks)
    return result
