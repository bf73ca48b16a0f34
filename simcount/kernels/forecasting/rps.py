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
from simcount.kernels.forecasting.parts import Components
from simcount.kernels.forecasting.search import mixture_tails
from simcount.kernels.forecasting.squared_tails import plus_squared_tails
from simcount.kernels.forecasting.walk import Steps
from simcount.kernels.jit import routine


@routine
def wide_rps(components: Components, count: float, head: Floats, steps: Steps) -> float:
    """`head` tabulates the first cdf values."""
    mean, dispersion, _ = components
    mixture_tails(components, count, steps)
    distance = capped = 0.0
    for i in range(len(mean)):
        cdf, sf = steps.cdf[i], steps.sf[i]
        shortfall = steps.mass[i] * mean[i] * (1.0 + dispersion[i] * count)
        distance += (count - mean[i]) * (cdf - sf) + 2.0 * shortfall
        capped += count * sf + mean[i] * cdf - shortfall
    if len(mean) == 1:
        return distance - half_mean_difference(mean[0], dispersion[0])
    score = less_half_mean_difference(distance, components, steps)
    if math.isnan(score):
        return plus_squared_tails(components, head, count - 2.0 * capped, steps)
    return score
