"""Search rows of one component each, trial by trial together, so that their tails vectorize."""

import math
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, aligned
from simcount.kernels.forecasting.bracket import MOST_TRIALS, with_tie_allowance
from simcount.kernels.forecasting.parts import Components, between
from simcount.kernels.forecasting.questions import Survey, record
from simcount.kernels.forecasting.rough import rough_quantile
from simcount.kernels.forecasting.search import Trial, refine
from simcount.kernels.forecasting.walk import Steps, set_rates
from simcount.kernels.jit import any_integer, inlined
from simcount.kernels.tails import many_tails


class Queue(NamedTuple):
    """The rows still to be answered, each with its trial."""

    lane: Ints
    values: Floats


def new_queue(lanes: int) -> Queue:
    return Queue(np.empty(lanes, np.int64), aligned(7, lanes))


@inlined
def search_rows(
    tile: Components,
    queue: Queue,
    steps: Steps,
    out: Survey,
    question: int,
    replicate: int,
    first: int,
) -> None:
    """Answer one question for the rows of a tile that their walk left open."""
    lane, values = queue
    count, low, high, target = values[0], values[1], values[2], values[3]
    mean, dispersion, mass = values[4], values[5], values[6]
    is_quantile, waiting = question < len(out.probability), 0
    for i in range(len(tile.mean)):
        where = question, replicate, first + i
        if math.isnan(out.at[where]):
            lane[waiting], count[waiting] = i, out.counts[where]
            if is_quantile:
                target[i], low[i], high[i] = (
                    with_tie_allowance(out.probability[where]),
                    -1.0,
                    np.inf,
                )
                count[waiting] = rough_quantile(between(tile, i, i + 1), target[i], steps)
            waiting += 1
    for number in range(MOST_TRIALS):
        if waiting == 0:
            break
        for k in range(waiting):
            mean[k], dispersion[k] = tile.mean[lane[k]], tile.dispersion[lane[k]]
        many_tails(count, mean[:waiting], dispersion, steps.cdf, steps.sf, mass, steps.lanes)
        tried, waiting = waiting, 0
        for k in range(tried):
            i = lane[k]
            trial, done = Trial(count[k], steps.cdf[k], mass[k], low[i], high[i]), True
            if is_quantile:
                steps.mass[0] = mass[k]
                set_rates(steps, any_integer(0), mean[k], dispersion[k])
                trial, done = refine(trial, target[i], number, steps, any_integer(1))
            if done:
                record(out, (question, replicate, first + i), trial.at, trial.cdf, trial.mass)
            else:
                lane[waiting], count[waiting], low[i], high[i] = i, trial.at, trial.low, trial.high
                waiting += 1
