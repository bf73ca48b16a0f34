"""How real rows are grouped for reporting: by their counts, and by the user's columns."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from simcount.analysis.observed import Observed, Roles
from simcount.arrays import Floats
from simcount.data.arguments import refuse_unless_names
from simcount.data.columns import CONDITION_LEVELS, Labels
from simcount.data.frames import is_boolean
from simcount.data.strata import strata_of
from simcount.errors import InputError

_MOST_SINGLE_COUNTS = 12
_EDGE_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def categories_for(counts: Floats) -> list[int]:
    """Every count while they are few; otherwise 0, and edges that share out the rest."""
    edges = np.quantile(counts, _EDGE_SHARES, method="higher").astype(int).tolist()
    if edges[-1] <= _MOST_SINGLE_COUNTS:
        return list(range(max(edges[-1], 2) + 1))
    # Round edges read better, and a test would be misled by one that sits on an observed count.
    units = [10 ** (len(str(high - low)) - 1) for low, high in itertools.pairwise([0, *edges])]
    return sorted({0, 1, *(edge - edge % unit for edge, unit in zip(edges, units, strict=True))})


def by_names(given: Any, roles: Roles) -> list[str]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for name in names:
        refuse_unless_names(by=name)
        if roles.formula.outcome and name in roles.formula.outcome.variables:
            raise InputError(
                f"{name!r} is the outcome. Grouped by it, even a true model over-predicts the low "
                "counts and under-predicts the high. Report by another column."
            )
    return list(dict.fromkeys(names))


def strata_in(frame: pd.DataFrame, observed: Observed, name: str, bands: int) -> Labels:
    strata = strata_of(observed.columns[name], name, bands)
    if not is_boolean(frame, name):
        return strata
    words = dict(zip("01", CONDITION_LEVELS, strict=True))
    return Labels(strata.codes, tuple(words.get(level, level) for level in strata.levels))
