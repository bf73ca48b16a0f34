"""Held-out rows in aggregate, for figures. They can be stored, since they give away no row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from simcount.arrays import Floats, Ints, dense
from simcount.data.columns import Labels
from simcount.diagnosis.evidence import Data, HeldOut
from simcount.results.dataset import Variables

BANDS = 10
_FEWEST_IN_A_BAND = 5
_PROBABILITIES = ndtr(np.linspace(-3.5, 3.5, 57))
PREDICTED_MEAN = "predicted mean"

_BANDED = "covariate", "band"
_VARIABLES = {
    "residual_quantile": (
        ["probability"],
        "Quantile of the held-out randomized quantile residuals.",
    ),
    "band_center": (_BANDED, "Mean of the covariate in an equal-count band. Times count from 0."),
    "band_residual": (_BANDED, "Mean quantile residual in that band."),
    "band_rows": (_BANDED, "Its rows. A true model's mean residual has a variance near 1 / rows."),
    "lift_observed": (["band"], "Observed rate, in bands of equal exposure by the predicted rate."),
    "lift_predicted": (["band"], "Predicted rate in the same bands."),
    "by_observed": (["by_level"], "Held-out total in each level of each `by` column."),
    "by_observed_mcse": (["by_level"], "Its standard error, which is at least a Poisson count's."),
    "by_expected": (["by_level"], "Its predicted total."),
    "by_exposure": (["by_level"], "Its exposure."),
}


def _bands(values: Floats, weights: Floats) -> Ints:
    """Of about equal weight, lowest first. Values that tie, or nearly, stay together."""
    bands = int(np.clip(len(values) // _FEWEST_IN_A_BAND, 1, BANDS))
    order = values.argsort()
    reached = weights[order].cumsum()
    cuts = values[order][reached.searchsorted(reached[-1] * np.arange(1, bands) / bands)]
    return np.searchsorted(cuts + 1e-9 * np.abs(cuts), values)


def _ratio(codes: Ints, top: Floats, bottom: Floats) -> Floats:
    sums, weights = (np.bincount(codes, values, BANDS) for values in (top, bottom))
    return sums / np.where(weights > 0, weights, np.nan)


def _against(data: Data, held: HeldOut) -> dict[str, Floats]:
    columns = {PREDICTED_MEAN: held.mean}
    for name, column in data.covariates.items():
        if not isinstance(column, Labels):
            columns[name] = column[held.positions]
    if data.time is not None and data.time_name:
        columns.setdefault(data.time_name, dense(data.time.codes[held.positions]))
    return columns


def _by_level(data: Data, held: HeldOut, values: Floats) -> Floats:
    sums = [
        np.bincount(by.codes[held.positions], values, len(by.levels)) for by in data.by.values()
    ]
    return np.concatenate(sums)


def _total_errors(data: Data, held: HeldOut, by: Labels) -> Floats:
    """From the spread of rows, or of clusters, around their level's own rate."""
    y, codes, levels = data.y[held.positions], by.codes[held.positions], len(by.levels)
    observed, expected = (np.bincount(codes, values, levels) for values in (y, held.mean))
    residuals = y - held.mean * (observed / expected.clip(1e-300))[codes]
    if data.cluster is not None:
        pairs = data.cluster[held.positions] * np.int64(levels) + codes
        pairs, unit = np.unique(pairs, return_inverse=True)
        residuals, codes = np.bincount(unit, residuals), pairs % levels
    return np.sqrt(np.maximum(np.bincount(codes, residuals**2, levels), expected))


def _of_model(data: Data, held: HeldOut, covariates: list[str]) -> dict[str, Floats]:
    y, exposure, ones = (
        data.y[held.positions],
        data.exposure[held.positions],
        np.ones(len(held.mean)),
    )
    # Beyond these there are too few rows for a quantile.
    within = np.minimum(_PROBABILITIES, 1 - _PROBABILITIES) * len(y) >= 0.5
    center, residual, rows = np.full((3, len(covariates), BANDS), np.nan)
    for name, values in _against(data, held).items():
        place, codes = covariates.index(name), _bands(values, ones)
        center[place], residual[place] = (
            _ratio(codes, values, ones),
            _ratio(codes, held.residual, ones),
        )
        rows[place] = np.bincount(codes, ones, BANDS)
    lift = _bands(held.comparable_mean / exposure.clip(1e-300), exposure)
    found = {
        "residual_quantile": np.where(within, np.quantile(held.residual, _PROBABILITIES), np.nan),
        "band_center": center,
        "band_residual": residual,
        "band_rows": rows,
        "lift_observed": _ratio(lift, y, exposure),
        "lift_predicted": _ratio(lift, held.mean, exposure),
    }
    if data.by:
        for name, values in (("observed", y), ("expected", held.mean), ("exposure", exposure)):
            found[f"by_{name}"] = _by_level(data, held, values)
        found["by_observed_mcse"] = np.concatenate(
            [_total_errors(data, held, by) for by in data.by.values()]
        )
    return found


def first_times(data: Data, held: HeldOut) -> dict[str, list[str]]:
    """Of each band of time, as the data spell them. A time that is a covariate has numbers."""
    name = data.time_name
    if data.time is None or name is None or isinstance(data.covariates.get(name), np.ndarray):
        return {}
    codes = data.time.codes[held.positions]
    bands = _bands(dense(codes), np.ones(len(codes)))
    return {name: [data.time.levels[codes[bands == band].min()] for band in np.unique(bands)]}


def summaries(
    forecasts: Mapping[str, tuple[Data, HeldOut]], models: Sequence[str]
) -> tuple[Variables, dict[str, Any]]:
    """The variables, by model, and their coordinates. A model with no forecasts gets NaN."""
    covariates = list(
        dict.fromkeys(name for pair in forecasts.values() for name in _against(*pair))
    )
    found = {label: _of_model(*pair, covariates) for label, pair in forecasts.items()}
    variables: Variables = {}
    for name, example in next(iter(found.values())).items():
        values = [found[label][name] if label in found else np.nan * example for label in models]
        dims, about = _VARIABLES[name]
        variables[name] = ["model", *dims], np.array(values), about
    by = next(iter(forecasts.values()))[0].by
    coordinates: dict[str, Any] = {
        "probability": _PROBABILITIES,
        "covariate": covariates,
        "band": np.arange(1, BANDS + 1),
        "by_level": [f"{name} = {level}" for name, labels in by.items() for level in labels.levels],
    }
    return variables, coordinates
