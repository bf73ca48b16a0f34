"""Call the kernels that most forecasts need, in the order in which they are first used."""

import numpy as np

from simcount.kernels.forecasting import pointwise
from simcount.kernels.forecasting.parts import Mixtures
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.forecasting.survey import survey
from simcount.kernels.totals.survey import Clusters, survey_totals


def _one_row(mean: float, spread: bool) -> Mixtures:
    one, no_terms = np.ones((1, 1)), np.empty((1, 0, 1))
    spreads = 0.1 * one if spread else np.empty((1, 0))
    return Mixtures(mean * one, 0 * one, one, one, no_terms, no_terms, spreads, 0 * one)


def _questions(scored: bool = False) -> Survey:
    counts, below, at = np.ones((3, 2, 1, 1))
    return Survey(np.full((1, 1, 1), 0.5), counts, below, at, np.empty((int(scored), 1, 1)))


def rehearse() -> None:
    small, large = _one_row(1, spread=True), _one_row(1e6, spread=True)
    survey(small, _questions(), quick=False)
    survey(large, _questions(), quick=False)
    independent = Clusters(np.empty(0, np.int64), np.zeros((1, 1)))
    survey_totals(_one_row(1, spread=False), independent, _questions(), quick=False)
    pointwise.variances(small)
    pointwise.log_pmfs(small, np.zeros(1, np.int64), np.ones(1))
    survey(large, _questions(scored=True), quick=False)
    survey(_one_row(1e6, spread=False), _questions(), quick=False)


if __name__ == "__main__":
    rehearse()
