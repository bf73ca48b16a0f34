"""The levels of a column that results are reported within."""

import numpy as np

from simcount import limits
from simcount.arrays import AnyArray, Floats
from simcount.data.columns import Column, Labels, as_labels

_MOST_VALUES = 20
_MISSING = "(missing)"


def with_gaps_labelled(column: Column) -> Column:
    """Numbers keep their NaN, which `strata_of` deals with once it has banded the rest."""
    if not isinstance(column, Labels):
        return column
    return Labels(
        np.where(column.codes < 0, len(column.levels), column.codes), (*column.levels, _MISSING)
    )


def strata_of(column: Column, name: str, bands: int) -> Labels:
    """Labels as they are, and a number with many values in equal-count bands."""
    if not isinstance(column, Labels) and (gaps := np.isnan(column)).any():
        rest = strata_of(column[~gaps][None], name, bands)
        codes = np.full(column.shape, len(rest.levels))
        codes[~gaps] = rest.codes[0]
        return Labels(codes, (*rest.levels, _MISSING))
    if not isinstance(column, Labels) and len(np.unique(column)) > _MOST_VALUES:
        return _banded(column, bands)
    levels = levels_of(column, name)
    return Labels(as_labels(column).codes_among(levels), levels)


def levels_of(column: AnyArray | Labels, name: str) -> tuple[str, ...]:
    labels = as_labels(column)
    # A condition has both its levels, whichever occur here.
    levels = labels.present() if isinstance(column, Labels) else labels.levels
    limits.STRATA.check(len(levels), repr(name))
    return levels


def _banded(column: Floats, bands: int) -> Labels:
    cuts = np.unique(np.quantile(column, np.arange(1, bands) / bands, method="lower"))
    _, codes = np.unique(np.searchsorted(cuts, column), return_inverse=True)
    codes = codes.reshape(column.shape)
    members = (column[codes == code] for code in range(codes.max() + 1))
    ends = (dict.fromkeys(f"{end:.6g}" for end in (own.min(), own.max())) for own in members)
    return Labels(codes, tuple(map(" to ".join, ends)))
