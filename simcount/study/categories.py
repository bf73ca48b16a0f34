"""Categories of counts for a study whose config sets none."""

import contextlib
from collections.abc import Iterable

import numpy as np

from simcount import limits
from simcount.analysis.measuring import categories_for
from simcount.errors import InputError
from simcount.truth.sample import Truth

MOST_CELLS_TRIED = 16
_SMALL_COUNTS = [0, 1, 2, 3]
_MOST_IN_THE_LAST = 0.25
_SHARES = np.linspace(0.005, 0.995, 100)


def suited_categories(truths: Iterable[Truth]) -> list[int]:
    """From the first replicate of each truth. Each has an equal say, whatever its rows."""
    counts = []
    for truth in truths:
        # The run itself reports a truth that cannot be drawn, and says where.
        with contextlib.suppress(InputError):
            counts.append(np.quantile(truth.sample(0, 1).y, _SHARES, method="nearest"))
    if all((own >= _SMALL_COUNTS[-1]).mean() <= _MOST_IN_THE_LAST for own in counts):
        return _SMALL_COUNTS
    return categories_for(np.concatenate(counts).clip(max=limits.SUPPORT.most))
