"""Data frames to columns and back, refusing values that cannot be meant."""

import numbers
import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from simcount import limits
from simcount.arrays import AnyArray, Bools, Floats
from simcount.data.arguments import COUNT_RULES
from simcount.data.columns import Column, Columns, Labels, label_of
from simcount.errors import InputError, listing, suggestion

_DATE = re.compile(
    r"(\d{4}([-/])\d\d\2\d\d|\d\d?(([-/.])\d\d?\4|[- ]?[a-z]{3}[- ]?)(\d{4}|\d\d))([ T]\d.*)?", re.I
)
_CENSORED = r"\s*([<>≤≥]=?|less than|under|over)\s*([-+]?[\d.,]+|LO[DQ])"
# Before pandas 3, writing to a frame changes every view of its columns.
_VIEWS_ARE_SAFE = int(pd.__version__.partition(".")[0]) >= 3
_KINDS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "empty"), "f"),
    **dict.fromkeys(("date", "datetime", "datetime64", "time", "period"), "M"),
    **dict.fromkeys(("timedelta", "timedelta64"), "m"),
    "boolean": "b",
}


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
        more = {0: "", 1: " So does one more."}.get(others, f" So do {others:,} more rows.")
        raise InputError(
            f"{name} has the value {shown} in {row_name(index, first)}: {cause}.{more}"
        )


def refuse_bad_counts(counts: Floats, index: pd.Index, name: str) -> None:
    for cause, holds in COUNT_RULES:
        refuse_rows(~holds(counts), counts, index, name, cause)
    limits.SUPPORT.check(counts.max(initial=0), name)


def refuse_stray_words(text: pd.Series, is_number: Bools, name: str) -> None:
    """Numbers with some words or some censored cells are damaged far more often than a factor."""
    words = text.notna().to_numpy() & ~is_number
    if not (is_number.any() and words.any()):
        return
    kinds = pd.Series(text[words].unique(), dtype=object).map(str)
    many_numbers = text[is_number].nunique() >= max(len(kinds), 2)
    censored = kinds.str.fullmatch(_CENSORED, case=False).all()
    if is_number.sum() >= words.sum() or many_numbers or censored:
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


def kind_of(series: pd.Series) -> str:
    """numpy's letter for what the values are, whatever holds them."""
    if series.dtype.kind != "O" or isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype):
        return series.dtype.kind
    present = series.dropna().to_numpy(object)
    found = pd.api.types.infer_dtype(present)
    if found.startswith("mixed") and all(isinstance(v, numbers.Real | Decimal) for v in present):
        return "f"
    return _KINDS.get(found, "O")


def _column(series: pd.Series, name: str, declared: bool) -> Column:
    kind = kind_of(series)
    if kind in "mM" and not declared:
        raise _dates_refused(name)
    if kind not in "biuf":
        return _labels(series, name, declared)
    if series.dtype.kind == "O":
        values = series.to_numpy(object, na_value=np.nan).astype(np.float64)
    elif isinstance(series.dtype, np.dtype):
        values = np.array(series.to_numpy(), np.float64, copy=None if _VIEWS_ARE_SAFE else True)
    else:
        values = series.to_numpy(np.float64, copy=True, na_value=np.nan)
    # Long identifiers would run together as floats.
    if declared and series.dtype.kind != "f" and (np.abs(values) >= 2**53).any():
        return _labels(series, name, declared)
    return values[None]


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


def as_trained(column: Column, levels: Sequence[str], name: str) -> Column:
    """A column of new rows, as labels, where the training rows had these.

    A reader that sees only a few rows takes the label "01" for 1, and "true" for a boolean.
    """
    if isinstance(column, Labels):
        return column
    words = pd.Series(levels, dtype=object).str.lower().replace({"true": "1", "false": "0"})
    meanings = pd.to_numeric(words, errors="coerce").to_numpy(float)
    codes, values = pd.factorize(column[0], sort=True)
    spellings: dict[float, list[str]] = {}
    for meaning, level in zip(meanings.tolist(), levels, strict=True):
        spellings.setdefault(meaning, []).append(level)
    found = [spellings.get(value, [label_of(value)]) for value in values.tolist()]
    for value, choices in zip(values, found, strict=True):
        if len(choices) > 1:
            raise InputError(
                f"{name!r} holds text in the training rows, and the number {label_of(value)} here "
                f"could be any of {listing(choices)}. Give it as text."
            )
    return Labels(codes[None], tuple(choices[0] for choices in found))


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
