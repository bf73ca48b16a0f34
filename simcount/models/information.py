"""The expected information for the dispersion."""

import numpy as np
from scipy.special import gammaln

from simcount.arrays import Floats

_EXACT_TERMS = 24
# Later terms vary slowly, so they are integrated in even steps of the log.
_STEP = 0.6
_beyond = np.exp(np.arange(-4, 30, _STEP))
_ORDERS = np.r_[np.arange(2, _EXACT_TERMS + 1), _EXACT_TERMS + 0.5 + _beyond]
_WIDTHS = np.r_[np.ones(_EXACT_TERMS - 1), _STEP * _beyond]


def dispersion_information(mean: Floats, dispersion: Floats) -> Floats:
    """Of each row. The dispersions broadcast against the means, (replicates, rows).

    With r the size and q = m / (m + r), a row has r^4 times the sum over j >= 2 of
    q^j B(j, r) / j. The first term alone is m^2 / 2 at the Poisson.
    """
    shared = (dispersion == dispersion[:, :1]).all()
    size = 1 / (dispersion[:, :1] if shared else dispersion).clip(1e-8)
    log_ratio = -np.log1p(size / mean.clip(1e-300))
    total = np.zeros(mean.shape)
    for order, width in zip(_ORDERS, _WIDTHS, strict=True):
        log_scale = 4 * np.log(size) + gammaln(order) + gammaln(size) - gammaln(order + size)
        term = np.exp((log_scale + order * log_ratio).clip(-700)) / order
        total += width * term
        if (order * term.sum(axis=1) < 1e-12 * total.sum(axis=1)).all():
            break
    return total
