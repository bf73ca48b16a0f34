"""The ranked probability score, the sum over k of (F(k) - [count <= k])^2, for wide forecasts.

With Y' an independent copy, it equals E|Y - count| - E|Y - Y'| / 2, and also
count - 2 E min(Y, count) + E min(Y, Y'). In each, only the last term lacks a closed form.
"""

import math

from simcount.arrays import Floats
from simcount.kernels.forecasting.mean_difference import (
    half_mean_difference,
    less_half_mean_difference,
)
from simcount.kernels.forecasting.parts import Components, RowComponents, between, in_whole_vectors
from simcount.kernels.forecasting.questions import Survey
from simcount.kernels.forecasting.search import mixture_tails
from simcount.kernels.forecasting.squared_tails import plus_squared_tails
from simcount.kernels.forecasting.walk import Steps, begin, walk_mixture
from simcount.kernels.jit import any_boolean, any_integer, formula, kernel, routine
from simcount.kernels.tails import tails

# A score that is left to quadrature still sums its first terms one by one.
HEAD = 17


@formula
def _shortfall(count: float, mass: float, mean: float, dispersion: float) -> float:
    """The sum of (mean - k) P(k) over k up to the count."""
    return mass * mean * (1.0 + dispersion * count)


@routine
def _distance_and_capped(components: Components, count: float, steps: Steps) -> tuple[float, float]:
    """E|Y - count| and E min(Y, count)."""
    mean, dispersion, _ = components
    mixture_tails(components, count, steps, any_boolean(False))
    distance = capped = 0.0
    for i in range(len(mean)):
        cdf, sf = steps.cdf[i], steps.sf[i]
        shortfall = _shortfall(count, steps.mass[i], mean[i], dispersion[i])
        distance += (count - mean[i]) * (cdf - sf) + 2.0 * shortfall
        capped += count * sf + mean[i] * cdf - shortfall
    return distance, capped


@kernel
def score_rows(mean: Floats, dispersion: Floats, out: Survey) -> None:
    """Find the scores that a walk left open, for rows of one component each."""
    for i in range(len(mean)):
        if math.isnan(out.rps[0, i]):
            count = out.counts[-1, i]
            cdf, sf, mass = tails(count, mean[i], dispersion[i])
            shortfall = _shortfall(count, mass, mean[i], dispersion[i])
            distance = (count - mean[i]) * (cdf - sf) + 2.0 * shortfall
            out.rps[0, i] = distance - half_mean_difference(mean[i], dispersion[i])


@kernel
def score_mixtures(
    run: RowComponents, first: int, rows: int, out: Survey, steps: Steps, head: Floats
) -> None:
    """The same for mixtures. `head` is room for a table of the first cdf values."""
    zero = any_integer(0)
    for i in range(rows):
        if not math.isnan(out.rps[0, first + i]):
            continue
        start, stop, count = run.start[i], run.stop[i], out.counts[-1, first + i]
        components = between(run.components, start, stop)
        distance, capped = _distance_and_capped(components, count, steps)
        score = less_half_mean_difference(distance, components, steps)
        if math.isnan(score):
            padded = in_whole_vectors(stop - start)
            begin(steps, between(run.components, start, start + padded))
            walk_mixture(head, zero, steps, zero, padded, 0.0, math.inf)
            score = plus_squared_tails(components, head, count - 2.0 * capped, steps)
        out.rps[0, first + i] = score
