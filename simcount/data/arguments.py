"""What callers pass from Python, checked in one place: numbers, labels, seeds and their order."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simcount.arrays import AnyArray, Floats, Ints
from simcount.errors import InputError


class Rule(NamedTuple):
    words: str
    holds: Callable[[Floats], Any]


NUMBER = Rule("a number", lambda x: x == x)
NOT_NEGATIVE = Rule("0 or more", lambda x: x >= 0)
AMOUNT = Rule("finite and 0 or more", lambda x: (x >= 0) & (x < np.inf))
SIZE = Rule("positive", lambda x: x >= 1e-100)
PROBABILITY = Rule("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
COUNT_RULES = (
    Rule("a count must be finite", np.isfinite),
    Rule("a count cannot be negative", lambda x: x >= 0),
    Rule(
        "a count must be a whole number (for a rate, give the count and an exposure)",
        lambda x: x == np.floor(x),
    ),
)


def _with_any_mask(values: Any) -> AnyArray:
    """np.asarray would drop a mask, and use the values that it hides."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        return np.ma.asarray(values)
    return values if np.ma.isMaskedArray(values) else np.asarray(values)


def as_array(values: Any, name: str, gaps: bool = False) -> AnyArray:
    """Real numbers in their own type, not copied. With `gaps` a masked value becomes NaN."""
    try:
        array = _with_any_mask(values)
        if array.dtype.kind in "mMc":
            raise ValueError(f"they are of type {array.dtype}")
        if array.dtype.kind not in "biuf":
            array = array.copy()
            array[pd.isna(array)] = np.nan
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from None
    if not isinstance(array, np.ma.MaskedArray):
        return array
    if not np.ma.is_masked(array):
        return array.data
    if gaps:
        return np.ma.filled(array.astype(np.float64), np.nan)
    place = np.argwhere(np.ma.getmaskarray(array))[0].tolist()
    raise InputError(f"{name} has a masked value at {place}. Fill it in, or leave its row out.")


def as_numbers(values: Any, name: str, rule: Rule | None = None) -> Floats:
    floats = np.asarray(as_array(values, name), np.float64)
    if rule and not (good := rule.holds(floats)).all():
        raise InputError(f"{name} must be {rule.words}, not {floats[~good].flat[0]:g}.")
    return floats


def as_whole(value: Any, name: str, least: int | None = None) -> int:
    """A Python int, so that np.int64(1) and 1.0 hash, print and save as 1 does."""
    if not (isinstance(value, numbers.Real) and value % 1 == 0):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    whole = int(value)  # type: ignore[call-overload]
    if least is not None and whole < least:
        raise InputError(f"{name} must be {least} or more, not {whole}.")
    return whole


def as_generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise InputError(
            f"seed must be a whole number from 0, or a numpy Generator, not {seed!r}."
        ) from None


def as_label_series(values: Any, name: str) -> pd.Series:
    """One label for each entry, in C order, with none missing. A MultiIndex gives tuples."""
    if isinstance(values, pd.MultiIndex):
        series = pd.Series(values.to_flat_index())
        gaps = values.to_frame(index=False, allow_duplicates=True).isna().any(axis=1).to_numpy()
    else:
        if isinstance(values, list | tuple) and not any(map(np.ma.isMaskedArray, values)):
            # Among text, numpy would make a NaN the label "nan".
            values = np.array(values, object)
        if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
            values = _with_any_mask(values).ravel()
        series = pd.Series(values).infer_objects()
        gaps = series.isna().to_numpy()
    if gaps.any():
        raise InputError(
            f"{name} must give a label for each row, but is missing at position {gaps.argmax()}."
        )
    return series


def as_codes(values: Any, name: str) -> tuple[Ints, pd.Index]:
    """The labels, sorted, and each entry's place among them."""
    try:
        codes, labels = as_label_series(values, name).factorize(sort=True)
    except TypeError as error:
        raise InputError(f"{name} must hold labels: {error}.") from None
    if isinstance(values, pd.MultiIndex):
        labels = pd.MultiIndex.from_tuples(list(labels), names=values.names)
    return np.asarray(codes, np.int64), labels


def refuse_unless_names(**options: Any) -> None:
    for option, value in options.items():
        if not isinstance(value, str | None):
            raise InputError(
                f"{option} must be the name of a column, not a {type(value).__name__}."
            )


def refuse_other_order(values: Any, index: pd.Index | None, name: str) -> None:
    """Values go with rows by position. If their own index disagrees, either could be meant."""
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return
    own, index = values.index.to_flat_index(), index.to_flat_index()
    if len(own) != len(index) or own.equals(index):
        return
    if own.isin(index).all() and index.isin(own).all():
        raise InputError(
            f"The index of {name} has the data's rows in another order. Use .loc[data.index] to "
            "match them by label, or .to_numpy() to match them by position."
        )


def shared_index(arguments: Mapping[str, Any], index: pd.Index | None = None) -> pd.Index | None:
    """`index`, or else that of the first pandas argument. None may have it in another order."""
    for name, values in arguments.items():
        refuse_other_order(values, index, name)
        if index is None and isinstance(values, pd.Series | pd.DataFrame):
            index = values.index
    return index
