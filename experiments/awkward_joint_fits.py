"""Fit NB1, zero-inflated and hurdle models to small awkward data sets, and check what comes back.

    python experiments/awkward_joint_fits.py [DATA_SETS]

The data sets are those of awkward_fits.py, and in most of them some counts are then set to 0. The
zero part has an intercept and up to two of the other terms. One batch in ten is also refitted at
each dispersion on a grid, none of which may beat the estimate.
"""

import sys
import time
from collections import Counter

import numpy as np
from awkward_fits import BATCH, awkward_batch

import simcount

MODELS = [
    ("nb1", None),
    *(
        (family, part)
        for part in ("zero_inflation", "hurdle")
        for family in ("poisson", "negbin", "nb1")
    ),
]
GRIDS = {
    "poisson": [],
    "negbin": [{"size": size} for size in np.geomspace(1e-3, 1e5, 9)],
    "nb1": [{"variance_ratio": 1 + excess} for excess in np.geomspace(1e-2, 1e6, 9)],
}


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
        if batch % 10 == 0 and GRIDS[family]:
            x, y = x[:200], y[:200]
            options = {name: values[:200] for name, values in options.items()}
            held = [
                simcount.fit_many(x, y, family, **options, **one).loglik for one in GRIDS[family]
            ]
            counts["beaten"] += (np.array(held) > fits.loglik[:200] + 1e-4).any(axis=0).sum()
            counts["refitted"] += valid[:200].sum()
    return counts


if __name__ == "__main__":
    for family, part in MODELS:
        began = time.process_time()
        counts = check(family, part, int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
        found = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        seconds = time.process_time() - began
        print(f"{family}, {part}: {found} ({seconds:.0f} s)")
