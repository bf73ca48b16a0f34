"""Fit a million small awkward data sets, and check what comes back.

    python experiments/awkward_fits.py [DATA_SETS]

Each has 8 to 50 rows, 1 to 4 terms, means spread over up to about ten orders of magnitude, and a
size from 0.01 to inf. A quarter of them are also refitted at every size on a grid, none of which
may beat the estimate.
"""

import sys
import time
from collections import Counter

import numpy as np

import simcount

BATCH = 1000
GRID = np.geomspace(1e-3, 1e7, 61)


def awkward_batch(rng):
    rows, terms = rng.integers(8, 51), rng.integers(1, 5)
    shape = (BATCH, rows)
    kinds = (
        lambda: rng.normal(size=shape),
        lambda: rng.standard_t(2, size=shape).clip(-30, 30),
        lambda: 1.0 * (rng.random(shape) < rng.uniform(0.1, 0.5)),
        lambda: rng.integers(-2, 3, shape) * 1.0,
    )
    x = np.stack([np.ones(shape), *(kinds[rng.integers(4)]() for _ in range(terms - 1))], axis=-1)
    coef = rng.normal(size=(BATCH, terms)) * rng.choice([0.3, 1, 2], (BATCH, 1))
    coef[:, 0] = rng.uniform(-2, 8, BATCH)
    exposure = np.exp(rng.normal(size=shape) * rng.choice([0, 0, 1, 3], (BATCH, 1)))
    mean = np.minimum(exposure * np.exp(np.einsum("frt,ft->fr", x, coef).clip(-50, 50)), 1e8)
    size = np.where(rng.random((BATCH, 1)) < 0.2, 1e30, 10 ** rng.uniform(-2, 4, (BATCH, 1)))
    return x, rng.poisson(mean * rng.gamma(size, 1 / size, shape)), exposure


def main(data_sets):
    rng, began = np.random.default_rng(2027), time.perf_counter()
    statuses = {"poisson": Counter(), "negbin": Counter()}
    not_finite = beaten = gridded = 0
    for batch in range(data_sets // BATCH):
        x, y, exposure = awkward_batch(rng)
        for family, counter in statuses.items():
            fits = simcount.fit_many(x, y, family, exposure=exposure)
            counter.update(fits.status.tolist())
            valid = np.isin(fits.status, ["ok", "boundary"])
            figures = np.c_[fits.coef, fits.se, fits.loglik, 1 / fits.size]
            not_finite += (~np.isfinite(figures[valid]).all(axis=1)).sum()
        if batch % 4 == 0:
            x, y, exposure = x[valid], y[valid], exposure[valid]
            held = [
                simcount.fit_many(x, y, "negbin", exposure=exposure, size=s).loglik for s in GRID
            ]
            beaten += (np.nanmax(held, axis=0) > fits.loglik[valid] + 1e-6).sum()
            gridded += valid.sum()
    for family, counter in statuses.items():
        print(family, dict(counter.most_common()), f"failed: {counter['failed']}")
    print(f"valid fits with a NaN or infinite figure: {not_finite}")
    print(f"estimates beaten by a size on the grid: {beaten} of {gridded:,}")
    print(f"{time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
