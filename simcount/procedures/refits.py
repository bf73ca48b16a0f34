"""Parametric refits: new counts from the fitted distribution, at the training covariates."""

from collections.abc import Iterator

import numpy as np

from simcount import limits
from simcount.arrays import Floats
from simcount.models.base import Fitted
from simcount.streams import Streams

_COUNTS_AT_ONCE = 2**18
NO_REFIT = "No parametric refit had a valid estimate."


def counts_from_fit(fits: Fitted, replicate: int, rng: np.random.Generator, samples: int) -> Floats:
    counts = fits.take(slice(replicate, replicate + 1)).simulated(rng, samples)
    # They are fitted again, so they must stay within the support.
    return np.minimum(counts, limits.SUPPORT.most, out=counts)


def parametric_refits(fits: Fitted, streams: Streams, refits: int) -> Iterator[tuple[int, Fitted]]:
    """Yields a replicate and some of its refits: those that are valid."""
    step = max(1, _COUNTS_AT_ONCE // max(fits.y.shape[1], fits.root.shape[1] ** 2))
    for replicate, rng in enumerate(streams.generators("refits")):
        rows = fits.rows.take(slice(replicate, replicate + 1))
        for start in range(0, refits, step):
            y = counts_from_fit(fits, replicate, rng, min(step, refits - start))
            refitted = fits.refit(rows, y)
            if refitted.valid.any():
                yield replicate, refitted.take(refitted.valid)
