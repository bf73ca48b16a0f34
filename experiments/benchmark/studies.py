"""`simcount.run`, in time for one replicate."""

from functools import partial

import numpy as np
import peers
from timing import COMPARISON, best, compared, in_r, speed_study

import simcount

DRAWS = {"kind": "draws", "draws": 1000}
# Its name, our replicates, the peers' replicates, and how it differs from configs/speed.toml.
WORKLOADS = [
    ("plug-in", 20_000, 200, {}),
    ("1,000 draws", 1000, 20, {"procedure": DRAWS}),
    ("plug-in, 30 rows", 40_000, 200, {"rows": 30}),
    ("plug-in, means near 1,100", 2000, 100, {"intercept": 7}),
    ("1,000 draws, means near 1,100", 128, 20, {"intercept": 7, "procedure": DRAWS}),
    ("plug-in, 1,500 rows, 12 terms, size 0.6 (not tuned on)", 1000, 30, {"rows": 1500, "covariates": 11, "size": 0.6}),
    ("plug-in, 75 rows, means near 40, size 15 (not tuned on)", 10_000, 200, {"rows": 75, "intercept": 3.6, "size": 15}),
    ("1,000 draws, 45 rows, 6 terms, means near 12 (not tuned on)", 1000, 40, {"rows": 45, "covariates": 5, "intercept": 2.4, "procedure": DRAWS}),
]


def rows():
    yield COMPARISON
    # The peer that has no safeguards must still be doing the same job.
    ours = simcount.run(speed_study(), replications=2000)
    np.testing.assert_allclose(peers.numpy_study(2000), [ours.coverage.mean(), ours.width.mean()], rtol=0.01)
    for name, replicates, few, changes in WORKLOADS:
        seconds = best(partial(simcount.run, speed_study(**changes), workers=1, replications=replicates), replicates)
        design = {"rows": 200, "covariates": 3, "intercept": 1.0, "size": 2} | changes
        draws = 1000 * bool(design.pop("procedure", None))
        others = {"statsmodels": best(partial(peers.statsmodels_study, few, draws=draws, **design), few, 2)}
        if not draws:
            others |= {f"R {library}": in_r("study", library, few, *design.values()) for library in ("fastglm", "MASS")}
        if not changes:
            others["numpy by hand"] = best(partial(peers.numpy_study, 3000), 3000)
        yield compared(name, seconds, others)
