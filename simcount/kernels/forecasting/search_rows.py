"""Search rows of one component each, trial by trial together, so that their tails vectorize."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned
from simcount.kernels.forecasting.bracket import MOST_TRIALS, with_tie_allowance
from simcount.kernels.forecasting.questions import Survey, record
from simcount.kernels.forecasting.rough import gamma_quantile
from simcount.kernels.forecasting.search import Trial, refine
from simcount.kernels.forecasting.walk import Steps, new_steps, set_rates
from simcount.kernels.jit import any_integer, inlined, kernel
from simcount.kernels.tails import many_tails

_TILE = 224


class _Queue(NamedTuple):
    """The rows still to be answered, each with its trial."""

    lane: Ints
    values: Floats


@inlined
def _search_tile(
    means: Floats,
    dispersions: Floats,
    first: int,
    out: Survey,
    question: int,
    queue: _Queue,
    steps: Steps,
) -> None:
    lane, values = queue
    count, low, high, target = values[0], values[1], values[2], values[3]
    mean, dispersion, mass = values[4], values[5], values[6]
    is_quantile, waiting = question < len(out.probability), 0
    for i in range(len(means)):
        where = question, first + i
        if math.isnan(out.at[where]):
            lane[waiting], count[waiting] = i, out.counts[where]
            if is_quantile:
                target[i], low[i], high[i] = (
                    with_tie_allowance(out.probability[where]),
                    -1.0,
                    np.inf,
                )
                count[waiting] = gamma_quantile(means[i], dispersions[i] + 1 / means[i], target[i])
            waiting += 1
    for number in range(MOST_TRIALS):
        if waiting == 0:
            break
        for k in range(waiting):
            mean[k], dispersion[k] = means[lane[k]], dispersions[lane[k]]
        many_tails(count, mean[:waiting], dispersion, steps.cdf, steps.sf, mass, steps.lanes, False)
        tried, waiting = waiting, 0
        for k in range(tried):
            i = lane[k]
            trial, done = Trial(count[k], steps.cdf[k], mass[k], low[i], high[i]), True
            if is_quantile:
                steps.mass[0] = mass[k]
                set_rates(steps, any_integer(0), mean[k], dispersion[k])
                trial, done = refine(trial, target[i], number, steps, any_integer(1))
            if done:
                record(out, (question, first + i), trial.at, trial.cdf, trial.mass)
            else:
                lane[waiting], count[waiting], low[i], high[i] = i, trial.at, trial.low, trial.high
                waiting += 1


@kernel
def _search_rows(
    mean: Floats, dispersion: Floats, out: Survey, queue: _Queue, steps: Steps
) -> None:
    for question in range(len(out.counts)):
        for first in range(0, len(mean), _TILE):
            tile = mean[first : first + _TILE]
            _search_tile(tile, dispersion[first:], first, out, question, queue, steps)


def search_rows(mean: Floats, dispersion: Floats, out: Survey) -> None:
    """Answer the questions that a walk left open, but for the score."""
    queue = _Queue(np.empty(_TILE, np.int64), aligned(7, _TILE))
    _search_rows(mean, dispersion, out, queue, new_steps(_TILE))
