"""Data frames to columns and back, refusing values that cannot be meant."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from simcount import limits
from simcount.arrays import AnyArray, Bools, Floats
from simcount.data.columns import Column, Columns, Labels, label_of
from simcount.errors import InputError, suggestion

_DATE = re.compile(
    r"(\d{4}([-/])\d\d\2\d\d|\d\d?(([-/.])\d\d?\4|[- ]?[a-z]{3}[- ]?)(\d{4}|\d\d))([ T]\d.*)?", re.I
)


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame, a dict of columns, or another library's frame that can become one."""
    if isinstance(data, pd.DataFrame):
        return data
    try:
        return data.to_pandas() if hasattr(data, "to_pandas") else pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise InputError(f"Expected a data frame, not {type(data).__name__}: {error}") from None


def row_name(index: pd.Index, position: int) -> str:
    """A frame read from a file is indexed by its lines, so messages point into the file."""
    return f"row {index[position]}" + (f" of {index.name}" if index.name else "")


def refuse_rows(bad: Bools, values: AnyArray, index: pd.Index, name: str, cause: str) -> None:
    """Raise for the first bad row, if there is one."""
    if bad.any():
        first, others = int(bad.argmax()), int(bad.sum()) - 1
        value = values.ravel()[first]
        shown = repr(str(value)) if isinstance(value, str) else label_of(value)
        more = f" So do {others:,} more rows." if others > 1 else " So does one more." * others
        raise InputError(
            f"{name} has the value {shown} in {row_name(index, first)}: {cause}.{more}"
        )


def refuse_unless_names(**options: Any) -> None:
    for option, value in options.items():
        if not isinstance(value, str | None):
            raise InputError(
                f"{option} must be the name of a column, not a {type(value).__name__}."
            )


def refuse_other_order(values: Any, index: pd.Index, name: str) -> None:
    """Values go with rows by position. If a Series' index disagrees, either could be meant."""
    if not isinstance(values, pd.Series) or len(values) != len(index):
        return
    own, index = values.index.to_flat_index(), index.to_flat_index()
    if not own.equals(index) and own.isin(index).all() and index.isin(own).all():
        raise InputError(
            f"The index of {name} has the data's rows in another order. Use .loc[data.index] to "
            "match them by label, or .to_numpy() to match them by position."
        )


def refuse_bad_counts(counts: Floats, index: pd.Index, name: str) -> None:
    refuse_rows(~np.isfinite(counts), counts, index, name, "a count must be finite")
    refuse_rows(counts < 0, counts, index, name, "a count cannot be negative")
    whole = "a count must be a whole number (for a rate, give the count and an exposure)"
    refuse_rows(counts != np.floor(counts), counts, index, name, whole)
    limits.SUPPORT.check(counts.max(initial=0), name)


def refuse_stray_words(text: pd.Series, is_number: Bools, name: str) -> None:
    """Mostly numbers with some words is a damaged column far more often than a factor."""
    words = text.notna().to_numpy() & ~is_number
    if is_number.sum() >= words.sum():
        cause = (
            f"the column otherwise holds numbers. Mend it, or write C({name}) if they are labels"
        )
        refuse_rows(words, text.to_numpy(object), text.index, repr(name), cause)


def _dates_refused(name: str) -> InputError:
    return InputError(f"{name!r} holds dates or times. Make it a number, or write C({name}).")


def refuse_dates_as_text(column: Column, name: str) -> None:
    """As a factor they would give every day a coefficient."""
    if isinstance(column, Labels):
        dates = sum(bool(_DATE.fullmatch(level)) for level in column.levels)
        if dates > len(column.levels) / 2:
            raise _dates_refused(name)


def _labels(series: pd.Series, name: str, declared: bool) -> Labels:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, levels = series.cat.codes.to_numpy(np.int64), series.cat.categories
    else:
        codes, levels = pd.factorize(series, sort=True)
        if not declared and any(str(level)[-1:].isdigit() for level in levels):
            numeric = np.append(pd.notna(pd.to_numeric(levels, errors="coerce")), False)
            refuse_stray_words(series, numeric[codes], name)
    labels = Labels(codes[None], tuple(map(label_of, levels)))
    distinct = tuple(dict.fromkeys(labels.levels))
    return Labels(np.where(codes < 0, -1, labels.codes_among(distinct)), distinct)


def _column(series: pd.Series, name: str, declared: bool) -> Column:
    kind = series.dtype.kind
    if series.dtype == object:
        numeric = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
        kind = "f" if pd.api.types.infer_dtype(series) in numeric else kind
    # Long identifiers would run together as floats.
    if declared and kind in "iu" and series.abs().max() > 2**53:
        return _labels(series, name, declared)
    if kind in "biuf":
        plain = isinstance(series.dtype, np.dtype) and series.dtype != object
        values = series.to_numpy() if plain else series.to_numpy(float, na_value=np.nan)
        return np.asarray(values, np.float64)[None]
    if kind in "mM" and not declared:
        raise _dates_refused(name)
    return _labels(series, name, declared)


def series_named(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        raise InputError(f"There is no column {name!r}. {suggestion(name, frame.columns)}")
    series = frame[name]
    if isinstance(series, pd.DataFrame):
        raise InputError(f"More than one column is named {name!r}.")
    return series


def is_boolean(frame: pd.DataFrame, name: str) -> bool:
    return name in frame and pd.api.types.infer_dtype(series_named(frame, name)) == "boolean"


def read_columns(
    frame: pd.DataFrame, names: Iterable[str], labels: Collection[str] = ()
) -> Columns:
    """The named columns as a batch of one. Those in `labels` may mix numbers and words."""
    limits.ROWS.check(len(frame), "data")
    return {name: _column(series_named(frame, name), name, name in labels) for name in names}


def is_missing(column: Column) -> Bools:
    return column.codes[0] < 0 if isinstance(column, Labels) else np.isnan(column[0])


def to_frame(columns: Columns, replicate: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(column.codes[replicate], pd.Index(column.levels))
            if isinstance(column, Labels)
            else column[replicate]
            for name, column in columns.items()
        }
    )
