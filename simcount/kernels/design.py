"""Batches of designs, each stored as (terms, rows)."""

import numpy as np

from simcount.arrays import Floats, aligned, dense
from simcount.kernels.elementary import exp
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.kernels.jit import kernel
from simcount.kernels.linalg import combine, largest_magnitude

_TILE = 256


@kernel
def _means(x: Floats, coef: Floats, exposure: Floats, out: Floats) -> None:
    for fit in range(len(out)):
        mean, scale = out[fit], exposure[fit * len(exposure) // len(out)]
        combine(mean, coef[fit], x[fit * len(x) // len(out)])
        for i in range(len(mean)):
            mean[i] = scale[i] * exp(mean[i])


def means(x: Floats, coef: Floats, exposure: Floats) -> Floats:
    """exposure * exp(x'coef), as (fits, rows). Equal rows get exactly equal means.

    As in `fit_batch`, an input with fewer entries is shared by consecutive fits.
    """
    out = np.empty((len(coef), x.shape[2]))
    _means(dense(x), dense(coef), dense(exposure), out)
    return out


@kernel
def _arrange(x: Floats, y: Floats, exposure: Floats, out: Floats) -> bool:
    faults = 0
    for fit in range(len(x)):
        source, counts, time = x[fit], y[fit], exposure[fit]
        for start in range(0, len(source), _TILE):
            tile = source[start : start + _TILE]
            for term in range(source.shape[1]):
                target = out[fit, term][start:]
                for i in range(len(tile)):
                    target[i] = tile[i, term]
        for term in range(source.shape[1]):
            faults += not largest_magnitude(out[fit, term]) < np.inf
        for i in range(len(counts)):
            possible = LARGEST_MEAN if time[i] > 0.0 else 0.0
            whole = (
                (counts[i] >= 0.0) & (counts[i] <= possible) & (counts[i] == np.floor(counts[i]))
            )
            faults += not (whole & (time[i] >= 0.0) & (time[i] < np.inf))
    return faults == 0


def arrange(x: Floats, y: Floats, exposure: Floats) -> tuple[Floats, bool]:
    """Transpose designs from (rows, terms), and say whether all the values are possible."""
    out = aligned(len(x), x.shape[2], x.shape[1])
    return out, _arrange(dense(x), dense(y), dense(exposure), out)
