"""How many rows fall in each category of counts."""

import numpy as np

from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import Case, Scene
from simcount.statistics.rowvalues import RowValues


@statistic("frequencies", "sample category")
def frequency_observed(scene: Scene) -> RowValues:
    """Rows whose count is in the category, which runs from its label up to the next."""
    return RowValues(scene.in_category, summed=True)


@statistic("frequencies", "procedure sample category", Needs.EDGES)
def frequency_expected(case: Case) -> RowValues | None:
    """Sum of the rows' forecast probabilities of the category."""
    if case.read.under_edge is None:
        return None
    chances = np.diff(case.read.under_edge, axis=0, append=1)
    return RowValues(chances, summed=True, expected=chances)
