"""The expected information for the dispersion."""

import math

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.elementary import exp, log1p
from simcount.kernels.jit import kernel, routine

_EXACT_TERMS = 24
# Later terms vary slowly, so they are integrated in even steps of the log.
_STEP = 0.6
_beyond = np.exp(np.arange(-4, 30, _STEP))
_ORDERS = np.r_[np.arange(2, _EXACT_TERMS + 1), _EXACT_TERMS + 0.5 + _beyond]
_WIDTHS = np.r_[np.ones(_EXACT_TERMS - 1), _STEP * _beyond]


@routine
def _add_series(total: Floats, mean: Floats, size: float, log_ratio: Floats) -> None:
    for i in range(len(mean)):
        log_ratio[i] = -log1p(size / max(mean[i], 1e-200))
    log_beta, so_far = -math.log(size), 0.0
    for j in range(len(_ORDERS)):
        order, added = _ORDERS[j], 0.0
        if order <= _EXACT_TERMS:
            log_beta += math.log((order - 1.0) / (size + order - 1.0))
        else:
            log_beta = math.lgamma(order) + math.lgamma(size) - math.lgamma(order + size)
        log_scale, weight = 4.0 * math.log(size) + log_beta, _WIDTHS[j] / order
        for i in range(len(mean)):
            term = exp(max(log_scale + order * log_ratio[i], -600.0))
            total[i] += weight * term
            added += term
        so_far += weight * added
        if added < 1e-9 * so_far:
            break


@kernel
def _information(mean: Floats, dispersion: Floats, out: Floats, room: Floats) -> None:
    for replicate in range(len(mean)):
        own, start = dispersion[replicate], 0
        # Each run of rows with one dispersion shares its beta functions.
        for stop in range(1, len(own) + 1):
            if stop == len(own) or own[stop] != own[start]:
                size = 1.0 / max(own[start], 1e-8)
                _add_series(out[replicate][start:stop], mean[replicate][start:stop], size, room)
                start = stop


def dispersion_information(mean: Floats, dispersion: Floats) -> Floats:
    """Of each row. The dispersions broadcast against the means, (replicates, rows).

    With r the size and q = m / (m + r), a row has r^4 times the sum over j >= 2 of
    q^j B(j, r) / j. The first term alone is m^2 / 2 at the Poisson.
    """
    out, by_row = np.zeros(mean.shape), dense(np.broadcast_to(dispersion, mean.shape))
    _information(dense(mean), by_row, out, np.empty(mean.shape[1]))
    return out
