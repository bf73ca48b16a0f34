"""How many rows fall in each category of counts."""

import numpy as np

from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import PredictedSample, ScoredForecast
from simcount.statistics.rowvalues import RowValues


@statistic("frequencies", "sample category")
def frequency_observed(sample: PredictedSample) -> RowValues:
    """Rows whose count is in the category, which runs from its label up to the next."""
    return RowValues(sample.in_category, summed=True)


@statistic("frequencies", "procedure sample category", Needs.EDGES)
def frequency_expected(scored: ScoredForecast) -> RowValues | None:
    """Sum of the rows' forecast probabilities of the category."""
    if (under := scored.read.under_edge) is None:
        return None
    chances = np.empty(under.shape)
    np.subtract(under[1:], under[:-1], out=chances[:-1])
    chances[-1] = 1 - under[-1]
    return RowValues(chances, summed=True, expected=chances)
