"""Parametric refits: new counts from the fitted distribution, at the training covariates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simcount import limits
from simcount.arrays import Floats
from simcount.distributions.mixture import draw_counts
from simcount.kernels.fitting.batch import BOUNDARY, Estimates
from simcount.models.fits import Fits, estimate, given_dispersion, take_estimates
from simcount.streams import Streams

_COUNTS_AT_ONCE = 2**18
NO_REFIT = "No parametric refit had a valid estimate."


class Refits(NamedTuple):
    """Some of one replicate's refits: those that are valid."""

    replicate: int
    estimates: Estimates


def counts_from_fit(fits: Fits, replicate: int, rng: np.random.Generator, samples: int) -> Floats:
    mean = np.broadcast_to(fits.fitted[replicate], (samples, fits.y.shape[1]))
    counts = draw_counts(rng, mean, fits.estimates.dispersion[replicate])
    # They are fitted again, so they must stay within the support.
    return np.minimum(counts, limits.SUPPORT.most, out=counts)


def parametric_refits(fits: Fits, streams: Streams, refits: int) -> Iterator[Refits]:
    step = max(1, _COUNTS_AT_ONCE // max(fits.y.shape[1], fits.root[0].size))
    for replicate, rng in enumerate(streams.generators("refits")):
        rows = fits.rows.take(slice(replicate, replicate + 1))
        for start in range(0, refits, step):
            y = counts_from_fit(fits, replicate, rng, min(step, refits - start))
            dispersion = given_dispersion(fits.options, len(y))
            estimates = estimate(rows.x, y, rows.exposure, dispersion, fits.options.firth)
            if (valid := estimates.status <= BOUNDARY).any():
                yield Refits(replicate, take_estimates(estimates, valid))
