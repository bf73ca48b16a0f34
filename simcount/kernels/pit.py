"""The pooled cdf of many randomized PIT values."""

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.jit import kernel

_TILE = 1024


@kernel
def _add_shares(low: Floats, inverse_width: Floats, points: Floats, out: Floats) -> None:
    for start in range(0, len(low), _TILE):
        lows, scales = low[start : start + _TILE], inverse_width[start:]
        for j in range(len(points)):
            point, shares = points[j], 0.0
            for i in range(len(lows)):
                share = (point - lows[i]) * scales[i]
                share = share if share > 0.0 else 0.0
                shares += share if share < 1.0 else 1.0
            out[j] += shares


def total_shares_below(low: Floats, high: Floats, points: Floats) -> Floats:
    """For each point, the sum over intervals [low, high] of the share that lies below it."""
    out, inverse_width = np.zeros(len(points)), 1 / np.maximum(high - low, 1e-300)
    _add_shares(dense(low).ravel(), inverse_width.ravel(), dense(points), out)
    return out
