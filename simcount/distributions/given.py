"""Draws and quantiles as users give them, checked."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simcount import limits
from simcount.arrays import Bools, Floats
from simcount.data.arguments import Rule, as_numbers
from simcount.data.frames import row_name
from simcount.distributions.quantiles import Quantiles
from simcount.distributions.samples import Samples
from simcount.errors import InputError

_INSIDE = Rule("strictly between 0 and 1", lambda p: (p > 0) & (p < 1))
_ROUNDING = 1e-9


def row_labels(values: ArrayLike) -> pd.Index | None:
    """The rows run along a frame's columns."""
    return values.columns if isinstance(values, pd.DataFrame) else None


def _refuse(bad: Bools, values: Floats, index: pd.Index | None, what: str, cause: str) -> None:
    if bad.any():
        row = int(bad.any(axis=0).argmax())
        where = row_name(pd.RangeIndex(bad.shape[1]) if index is None else index, row)
        raise InputError(f"{what} of {where} is {values[bad[:, row].argmax(), row]:g}: {cause}.")


def _by_row(values: Floats, index: pd.Index | None, what: str) -> Floats:
    """A copy, with all the rows on one axis."""
    if values.size == 0:
        raise InputError("A forecast needs at least one row.")
    values = np.array(values.reshape(len(values), -1), order="C")
    _refuse(~np.isfinite(values), values, index, what, "it must be given, and finite")
    _refuse(values < 0, values, index, what, "a count cannot be negative, so raise it to 0")
    limits.SUPPORT.check(values.max(), what)
    return values


def samples_of(draws: Floats, index: pd.Index | None) -> Samples:
    if draws.ndim == 0 or len(draws) < 2:
        raise InputError(f"Give 2 or more draws, as (draws, rows), not the shape {draws.shape}.")
    draws = _by_row(draws, index, "A draw")
    cause = (
        "draws must be whole counts. Round them if they stand for counts. Draws of the mean will "
        "not do, since they leave out the counts' own spread"
    )
    _refuse(draws != np.floor(draws), draws, index, "A draw", cause)
    return Samples(draws)


def quantiles_of(probabilities: ArrayLike, values: Floats, index: pd.Index | None) -> Quantiles:
    given = as_numbers(probabilities, "A quantile's probability", _INSIDE)
    if given.ndim != 1 or len(given) < 2:
        raise InputError("Give the probabilities as a list of 2 or more.")
    limits.LABELS.check(len(given), "probabilities")
    if values.shape[:1] != given.shape:
        raise InputError(
            f"The values must have the shape ({len(given)} probabilities, rows), not "
            f"{values.shape}. If each of their rows is one forecast, transpose them."
        )
    order = given.argsort()
    given, values = given[order], _by_row(values, index, "A quantile")[order]
    if len(repeated := given[1:][np.diff(given) < _ROUNDING]):
        raise InputError(f"The probability {repeated[0]:g} is given twice.")
    rising = np.maximum.accumulate(values)
    crossed = values < rising * (1 - _ROUNDING) - _ROUNDING
    if crossed.any():
        row, place = np.argwhere(crossed.T)[0]
        cause = (
            f"the {given[place - 1]:g} quantile is {values[place - 1, row]:g}, so they cross. If "
            "each was estimated apart, sort every row's quantiles"
        )
        _refuse(crossed, values, index, f"The {given[place]:g} quantile", cause)
    return Quantiles(given, rising)
