"""Whether the rows that a forecast is assessed on are those that its fit saw."""

import warnings

import numpy as np
import pandas as pd

from simcount.analysis.fitted_forecast import FittedForecast
from simcount.arrays import Bools, Floats


def _fingerprints(y: Floats, mean: Floats, exposure: Floats) -> Floats:
    return np.concatenate([y, mean, exposure])


def _alike(first: Floats, second: Floats) -> Bools:
    return np.asarray(np.isclose(first, second, rtol=1e-9, atol=0).all(axis=0))


def _in_order(prints: Floats) -> Floats:
    """Rounding must not decide between rows whose means are equal."""
    return prints[:, np.lexsort((prints[2], prints[1].astype(np.float32), prints[0]))]


def _mere_positions(index: pd.Index) -> bool:
    return index.dtype.kind == "i" and index.sort_values().equals(pd.RangeIndex(len(index)))


def _fitted_rows(forecast: FittedForecast, y: Floats) -> Bools:
    """Which rows were fitted, with these very counts. Their order plays no part.

    A row is known by its label, and must agree with the training row of that label. Where labels
    were lost or repeat, the rows must be all the training rows.
    """
    fits, rows, index = forecast.fits, forecast.rows, forecast.index
    assert index is not None
    trained = _fingerprints(fits.y, fits.mean(fits.rows), fits.rows.exposure)
    own, exposed = _fingerprints(y, fits.mean(rows), rows.exposure), rows.exposure[0] > 0
    labels = forecast.training_index.to_flat_index()
    if labels.is_unique:
        place = labels.get_indexer(index.to_flat_index())
        same = (place >= 0) & _alike(own, trained[:, place])
        # Two tables may both count from 0, and then a few rows agree by chance.
        if same.any() and (same == (place >= 0)).all():
            return same | (~exposed & same[exposed].all())
    unlabelled = not labels.is_unique or _mere_positions(index) or _mere_positions(labels)
    if unlabelled and exposed.sum() == len(labels):
        return np.full(len(index), _alike(_in_order(own[:, exposed]), _in_order(trained)).all())
    return np.zeros(len(index), bool)


def is_in_sample(forecast: FittedForecast, y: Floats) -> bool:
    fitted = _fitted_rows(forecast, y)
    if fitted.any() and not fitted.all():
        warnings.warn(
            f"{fitted.sum():,} of the {len(fitted):,} rows were fitted, which flatters the "
            "forecast. All are tested as if they were new. Assess the two kinds apart.",
            stacklevel=2,
        )
    return bool(fitted.all())
