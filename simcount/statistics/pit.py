"""The probability integral transform."""

import numpy as np

from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import ScoredForecast
from simcount.statistics.rowvalues import RowValues


@statistic("pit", "procedure sample bin", Needs.PIT)
def pit(scored: ScoredForecast) -> RowValues | None:
    """Non-randomized PIT histogram: each row spreads evenly over [F(y - 1), F(y)]. It sums to 1,
    and is flat for a true forecast."""
    if (below := scored.pit_cdf) is None:
        return None
    bins = scored.sample.measures.bins
    shares = np.empty((bins, *scored.sample.y.shape))
    so_far = np.zeros(scored.sample.y.shape)
    for edge in range(1, bins + 1):
        reached = below(edge / bins) if edge < bins else np.ones(so_far.shape)
        np.subtract(reached, so_far, out=shares[edge - 1])
        so_far = reached
    return RowValues(shares)
