"""From columns, real or simulated, to the rows that a model sees."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simcount.arrays import Floats
from simcount.coded import Coded
from simcount.data.columns import Columns, as_labels
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.data.grouping import cluster_codes
from simcount.data.zero_formula import log_odds_offset
from simcount.models.rows import Rows


def rows_of(
    design: Design, learnt: Learnt, columns: Columns, exposure: Floats, cluster: str | None
) -> Rows:
    """An empty `learnt` learns from these rows."""
    x, codes = design.matrix(columns, exposure.shape, learnt), None
    if grouping := design.formula.grouping:
        codes = cluster_codes(grouping, columns, learnt)
    elif cluster and cluster in columns:
        codes = as_labels(columns[cluster]).codes
    rows = Rows(x, exposure, codes)
    return with_zero_columns(rows, design.zero, learnt, columns) if design.zero else rows


def with_zero_columns(rows: Rows, zero: Design, learnt: Learnt, columns: Columns) -> Rows:
    shape = rows.exposure.shape
    offset = log_odds_offset(zero.formula, columns, shape)
    return replace(rows, z=zero.matrix(columns, shape, learnt), zero_offset=offset)


def terms_not_finite(design: Design, x: Floats) -> Iterator[tuple[str, Floats]]:
    """The name and the values of each term that has a value which is not finite."""
    with np.errstate(all="ignore"):
        sums = x.sums(np.ones(x.rows)) if isinstance(x, Coded) else np.einsum("rti->t", x)
    for term in np.flatnonzero(~np.isfinite(sums)):
        if not np.isfinite(values := np.asarray(x.take([term], axis=1))[:, 0]).all():
            yield design.names[term], values
