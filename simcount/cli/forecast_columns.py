"""Which of a file's columns hold the draws or the quantiles, and in what layout."""

import fnmatch
import re
import warnings
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from simcount.data.files import TableFile
from simcount.data.frames import refuse_rows, row_name
from simcount.data.sheets import folded
from simcount.errors import InputError, counted, listing

_NUMBER = re.compile(r"(0[_,]\d+|\d*\.\d+|\d+)\D*$")
# Hubs and their tools give each draw or quantile a row, and say which it is in such a column.
_WHICH = {
    "quantile": ("output_type_id", "quantile_level", "quantile"),
    "sample": ("output_type_id", "sample_id", "sample", "draw", ".draw"),
}
_TYPE = ("output_type", "type")


def matching(file: TableFile, pattern: str, taken: Collection[str]) -> list[str]:
    """A pattern with no wildcard is a whole name, or else the start of the names."""
    free = [name for name in file.names if name and folded(name) not in map(folded, taken)]
    if exact := [name for name in free if folded(name) == folded(pattern)]:
        return exact
    wild = pattern if re.search(r"[*?]", pattern) else f"{pattern}*"
    names = [name for name in free if fnmatch.fnmatchcase(name.lower(), wild.lower())]
    numbered = [name for name in names if _NUMBER.search(name)]
    if not numbered:
        raise InputError(
            f"No numbered column matches {pattern!r}. Give a pattern such as 'q*', in quotes. "
            f"The columns are {listing(file.names)}."
        )
    if others := [name for name in names if name not in numbered]:
        warnings.warn(f"Not read as forecasts, having no number: {listing(others)}.", stacklevel=1)
    return numbered


def probabilities_in(names: Sequence[str]) -> list[float]:
    """Each name's last number: q0.025, or in percent q2.5, or as the digits after 0. in q025."""
    texts = [re.sub("[_,]", ".", _NUMBER.findall(name)[0]) for name in names]
    numbers = np.array(texts, float)
    if numbers.max() < 1:
        return numbers.tolist()
    padded = [text for text in texts if re.fullmatch(r"0\d\d+", text)]
    if numbers.max() < 100 and not padded:
        return (numbers / 100).tolist()
    if numbers.max() > 100 and padded and all(re.fullmatch(r"\d\d+", text) for text in texts):
        return [float(f"0.{text}") for text in texts]
    raise InputError(
        f"The names {listing(names, 6)} do not make their probabilities clear. Name them as "
        "q0.025 and q0.975, or in percent as q2.5 and q97.5, strictly between 0 and 1 (or 100)."
    )


def one_to_a_row(file: TableFile, value: str, kind: str) -> pd.DataFrame:
    """From a row for each draw or quantile to a column for each.

    Rows that agree in all the other columns make one forecast, which takes the label of its first.
    """
    which = next(filter(file.has, _WHICH[kind]), None)
    if which is None:
        raise InputError(
            f"Only the column {value!r} matches. Give a pattern for several columns or, with a row "
            f"for each {kind}, say which it is in a column named one of {listing(_WHICH[kind])}."
        )
    long = file.frame([value], numbers=[value])
    written = file.as_written().set_axis(long.index).rename(columns=folded)
    types = [name for name in _TYPE if folded(name) in written][:1]
    wanted = np.ones(len(long), bool)
    if types and (named := written[folded(types[0])].astype(str).str.lower() == kind).any():
        wanted = named.to_numpy()
    if not wanted.all():
        rows = counted(int((~wanted).sum()), "row")
        warnings.warn(f"Left out {rows} whose {types[0]} is not {kind}.", stacklevel=1)
    long, written = long[wanted], written[wanted]
    label = written.pop(folded(which)).astype(str)
    if kind == "quantile":
        level = pd.to_numeric(label.str.replace(",", "."), errors="coerce")
        cause = "it must be the quantile's probability"
        refuse_rows(level.isna().to_numpy(), label.to_numpy(), long.index, repr(which), cause)
        label = level.round(9)
    keys = [column for name, column in written.items() if name != folded(value)]
    forecast = long.groupby(keys or np.zeros(len(long)), sort=False, dropna=False).ngroup()
    cells = pd.MultiIndex.from_arrays([forecast, label])
    if (repeated := cells.duplicated()).any():
        raise InputError(
            f"The {kind} in {row_name(long.index, int(repeated.argmax()))} is given twice. Add a "
            "column that tells the forecasts apart."
        )
    if (forecast.max() + 1) * label.nunique() > 2 * len(long):
        raise InputError(
            f"The rows that agree in all other columns do not have the same values of {which!r}. "
            f"Drop any column that differs between one forecast's {kind}s, or renumber them."
        )
    wide = long[value].set_axis(cells).unstack()
    return wide.set_axis(long.index[~forecast.duplicated().to_numpy()])
