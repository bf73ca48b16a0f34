"""Answer the questions that a walk left open."""

import math

from simcount.arrays import Floats
from simcount.kernels.forecasting.bracket import with_tie_allowance
from simcount.kernels.forecasting.parts import Components, between
from simcount.kernels.forecasting.questions import Survey, record
from simcount.kernels.forecasting.rps import wide_rps
from simcount.kernels.forecasting.search import mixture_tails, search
from simcount.kernels.forecasting.search_rows import Queue, search_rows
from simcount.kernels.forecasting.walk import Steps
from simcount.kernels.jit import routine


@routine
def search_rest(
    components: Components,
    head: Floats,
    steps: Steps,
    queue: Queue,
    out: Survey,
    replicate: int,
    first: int,
) -> None:
    """`head` is the walk's table, with a lane for each row."""
    is_tile = head.shape[1] > 1
    for question in range(len(out.counts)):
        where = question, replicate, first
        if is_tile:
            search_rows(components, queue, steps, out, question, replicate, first)
        elif math.isnan(out.at[where]):
            count = out.counts[where]
            if question < len(out.probability):
                count, cdf, mass = search(
                    components, with_tie_allowance(out.probability[where]), steps
                )
            else:
                cdf, _, mass = mixture_tails(components, count, steps)
            record(out, where, count, cdf, mass)
    for i in range((len(components.mean) if is_tile else 1) * len(out.rps)):
        if math.isnan(out.rps[0, replicate, first + i]):
            own = between(components, i, i + 1) if is_tile else components
            count = out.counts[-1, replicate, first + i]
            out.rps[0, replicate, first + i] = wide_rps(own, count, head, steps)
