"""The log-likelihood of one data set, and its derivatives in the dispersion."""

from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, dense
from simcount.kernels.elementary import log
from simcount.kernels.fitting.newton import LOWEST_PREDICTOR, Data, Iterate
from simcount.kernels.jit import inlined, kernel, routine
from simcount.kernels.linalg import dot, largest_magnitude
from simcount.kernels.negbin import (
    deviance_parts,
    half_deviance,
    poisson_saturated,
    saturated_change,
    saturated_slope,
)

_SMALL = 64
_LANES = 8
# Up to this many in all, a sum of counts times their log means is rounded by less than 1e-7.
_MOST_EVENTS = 1e7


class Tally(NamedTuple):
    """The positive counts, small ones pooled: the gamma functions depend on nothing else."""

    value: Floats
    rows: Floats
    poisson_saturated: float
    total: float
    pooled: Ints  # room to count the small ones in


def new_tally(rows: int) -> Tally:
    values, multiplicities = np.empty((2, rows + _SMALL + _LANES))
    return Tally(values, multiplicities, 0.0, 0.0, np.empty(_SMALL, np.int64))


@routine
def tally_counts(y: Floats, room: Tally) -> Tally:
    # Integers, since adding floats to one slot again and again is several times slower.
    pooled, end = room.pooled, _SMALL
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
    ceiling = events = 0.0
    for j in range(used):
        events += room.rows[j] * room.value[j]
        ceiling += room.rows[j] * poisson_saturated(room.value[j])
    return Tally(room.value[:used], room.rows[:used], ceiling, events, pooled)


@inlined
def _saturated(tally: Tally, dispersion: float) -> tuple[float, float]:
    """The log-likelihood if every mean were its count, and its slope."""
    ceiling, slope = tally.poisson_saturated, 0.0
    if dispersion == 0.0:
        return ceiling, -0.5 * tally.total
    for j in range(len(tally.value)):
        ceiling += tally.rows[j] * saturated_change(tally.value[j], dispersion)
    for j in range(len(tally.value)):
        slope += tally.rows[j] * saturated_slope(tally.value[j], dispersion)
    return ceiling, slope


@inlined
def _deviance(data: Data, state: Iterate, dispersion: float) -> tuple[float, float]:
    deviance = slope = 0.0
    for i in range(len(data.y)):
        half, fall = half_deviance(data.y[i], state.mean[i], dispersion)
        deviance += half + data.y[i] * max(LOWEST_PREDICTOR - state.predictor[i], 0.0)
        slope += fall
    return deviance, slope


@routine
def evaluate(
    data: Data, state: Iterate, tally: Tally, dispersion: float
) -> tuple[float, float, float]:
    """The saturated log-likelihood, half the deviance, and the slope of their difference."""
    ceiling, slope = _saturated(tally, dispersion)
    # The constant lets the compiler drop all that concerns the size.
    deviance, fall = (
        _deviance(data, state, dispersion) if dispersion else _deviance(data, state, 0.0)
    )
    return ceiling, deviance, slope + fall


@routine
def deviance_constant(data: Data, tally: Tally) -> float:
    """The sum of count * log(count / exposure). NaN where it is too large to subtract from."""
    constant = 0.0
    for i in range(len(data.y)):
        constant += data.y[i] * log(data.y[i] / data.exposure[i]) if data.y[i] > 0.0 else 0.0
    return constant if tally.total <= _MOST_EVENTS else np.nan


@routine
def evaluate_roughly(
    data: Data, state: Iterate, tally: Tally, dispersion: float, constant: float
) -> tuple[float, float, float]:
    """The same with fewer digits, which saves a logarithm in each row, unless `constant` is NaN."""
    if np.isnan(constant):
        return evaluate(data, state, tally, dispersion)
    ceiling, slope = _saturated(tally, dispersion)
    deviance = constant
    for i in range(len(data.y)):
        _, score, _, log_ratio, fall = deviance_parts(data.y[i], state.mean[i], dispersion)
        deviance += dispersion * fall - score - data.y[i] * (state.predictor[i] + log_ratio)
        slope += fall
    return ceiling, deviance, slope


@routine
def dispersion_variance(
    data: Data, state: Iterate, tally: Tally, dispersion: float, slope: float
) -> float:
    """The inverse observed information for the dispersion; 2 / sum(m^2) at the boundary."""
    if dispersion > 0.0:
        nudge = 1e-6 * (dispersion + 1.0 / np.sqrt(dot(data.y, data.y)))
        information = (
            slope - evaluate_roughly(data, state, tally, dispersion + nudge, 0.0)[2]
        ) / nudge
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
