"""The log-likelihood of one data set, and its derivatives in the dispersion."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.fitting.newton import LOWEST_PREDICTOR, Data, Iterate
from simcount.kernels.jit import inlined, kernel, routine
from simcount.kernels.linalg import dot, largest_magnitude
from simcount.kernels.negbin import (
    half_deviance,
    poisson_saturated,
    saturated_change,
    saturated_slope,
)

_SMALL = 64
_LANES = 8


class Tally(NamedTuple):
    """The positive counts, small ones pooled: the gamma functions depend on nothing else."""

    value: Floats
    rows: Floats
    poisson_saturated: float


def new_tally(rows: int) -> Tally:
    values, multiplicities = np.empty((2, rows + _SMALL + _LANES))
    return Tally(values, multiplicities, 0.0)


@routine
def tally_counts(y: Floats, room: Tally) -> Tally:
    # Integers, since adding floats to one slot again and again is several times slower.
    pooled, end = room.rows[:_SMALL].view(np.int64), _SMALL
    for slot in range(_SMALL):
        pooled[slot] = 0
    for i in range(len(y)):
        if y[i] < _SMALL:
            pooled[np.uint32(y[i])] += 1
        else:
            room.value[end] = y[i]
            end += 1
    used = 0
    for slot in range(1, end if end > _SMALL else int(largest_magnitude(y)) + 1):
        room.value[used] = slot if slot < _SMALL else room.value[slot]
        room.rows[used] = rows = pooled[slot] if slot < _SMALL else 1
        used += rows > 0
    # Padding to whole vectors is cheaper than finishing a loop one entry at a time.
    while used % _LANES:
        room.value[used], room.rows[used] = 1.0, 0.0
        used += 1
    ceiling = 0.0
    for j in range(used):
        ceiling += room.rows[j] * poisson_saturated(room.value[j])
    return Tally(room.value[:used], room.rows[:used], ceiling)


@inlined
def _evaluate(
    data: Data, state: Iterate, tally: Tally, dispersion: float
) -> tuple[float, float, float]:
    ceiling, deviance, slope = tally.poisson_saturated, 0.0, 0.0
    for j in range(len(tally.value)):
        ceiling += (
            tally.rows[j] * saturated_change(tally.value[j], dispersion) if dispersion else 0.0
        )
        slope += tally.rows[j] * saturated_slope(tally.value[j], dispersion)
    for i in range(len(data.y)):
        half, fall = half_deviance(data.y[i], state.mean[i], dispersion)
        deviance += half + data.y[i] * max(LOWEST_PREDICTOR - state.predictor[i], 0.0)
        slope += fall
    return ceiling, deviance, slope


@routine
def evaluate(
    data: Data, state: Iterate, tally: Tally, dispersion: float
) -> tuple[float, float, float]:
    """The saturated log-likelihood, half the deviance, and the slope of their difference."""
    if dispersion == 0.0:
        # The constant lets the compiler drop all that concerns the size.
        return _evaluate(data, state, tally, 0.0)
    return _evaluate(data, state, tally, dispersion)


@routine
def dispersion_variance(
    data: Data, state: Iterate, tally: Tally, dispersion: float, slope: float
) -> float:
    """The inverse observed information for the dispersion; 2 / sum(m^2) at the boundary."""
    if dispersion > 0.0:
        nudge = 1e-6 * (dispersion + 1.0 / np.sqrt(dot(data.y, data.y)))
        information = (slope - evaluate(data, state, tally, dispersion + nudge)[2]) / nudge
        if information > 0.0:
            return 1.0 / information
    return 2.0 / dot(state.mean, state.mean)


@kernel
def _scores(y: Floats, mean: Floats, dispersion: Floats, out: Floats) -> None:
    for i in range(len(out)):
        ceiling = saturated_slope(y[i], dispersion[i]) if y[i] > 0.0 else 0.0
        out[i] = ceiling + half_deviance(y[i], mean[i], dispersion[i])[1]


def dispersion_scores(y: Floats, mean: Floats, dispersion: Floats) -> Floats:
    """Each row's derivative of its log probability in the dispersion."""
    out = np.empty(y.size)
    by_row = dense(np.broadcast_to(dispersion, y.shape))
    _scores(dense(y).ravel(), dense(mean).ravel(), by_row.ravel(), out)
    return out.reshape(y.shape)
