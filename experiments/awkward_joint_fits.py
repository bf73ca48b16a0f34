"""Fit NB1, zero-inflated and hurdle models to small awkward data sets, and check what comes back.

    python experiments/awkward_joint_fits.py [DATA_SETS]

The data sets are those of awkward_fits.py, and in most of them some counts are then set to 0. The
zero part has an intercept and up to two of the other terms. The first ten of each batch are also
fitted by many_starts.py, which should not beat the estimate.
"""

import sys
import time
from collections import Counter

import numpy as np
from awkward_fits import BATCH, awkward_batch
from many_starts import highest

import simcount

MODELS = [
    ("nb1", None),
    *(
        (family, part)
        for part in ("zero_inflation", "hurdle")
        for family in ("poisson", "negbin", "nb1")
    ),
]
COMPARED = 10


def with_zeros(rng, x, y):
    z = x[..., : rng.integers(1, 4)]
    log_odds = np.einsum("frt,ft->fr", z, rng.normal(-0.5, 1, (BATCH, z.shape[2])))
    extra = rng.logistic(size=y.shape) < log_odds
    return z, np.where(extra & (rng.random((BATCH, 1)) < 0.7), 0, y)


def check(family, part, data_sets):
    rng, counts = np.random.default_rng(2027), Counter(failed=0)
    for batch in range(data_sets // BATCH):
        x, y, exposure = awkward_batch(rng)
        z, y = with_zeros(rng, x, y)
        options = {"exposure": exposure} | ({part: z} if part else {})
        fits = simcount.fit_many(x, y, family, **options)
        counts.update(fits.status.tolist())
        valid = np.isin(fits.status, ["ok", "boundary"])
        figures = np.c_[fits.coef, fits.se, fits.loglik, 1 / fits.size, fits.variance_ratio]
        counts["not finite"] += (~np.isfinite(figures[valid]).all(axis=1)).sum()
        some = (values[:COMPARED] for values in (x, z if part else z[..., :0], y, exposure))
        best = highest(family, part, *some, np.random.default_rng(batch))
        gap = (best - fits.loglik[:COMPARED])[valid[:COMPARED]]
        counts.update(compared=len(gap), matched=sum(abs(gap) < 1e-3), beaten=sum(gap > 1e-4))
    return counts


if __name__ == "__main__":
    for family, part in MODELS:
        began = time.process_time()
        counts = check(family, part, int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
        found = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        seconds = time.process_time() - began
        print(f"{family}, {part}: {found} ({seconds:.0f} s)")
