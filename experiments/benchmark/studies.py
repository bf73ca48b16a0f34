"""`simcount.run`, in time for one replicate."""

from functools import partial

import numpy as np
import peers
from timing import COMPARISON, clock, in_r, raced, speed_study

import simcount

DRAWS = {"kind": "draws", "draws": 1000}
DEFAULTS = {"procedure": "integrated", "statistics": None}
# Its name, our replicates, the peers' replicates, and how it differs from configs/speed.toml.
WORKLOADS = [
    ("plug-in", 10_000, 200, {}),
    ("1,000 draws", 1000, 20, {"procedure": DRAWS}),
    ("a default study", 1000, 20, DEFAULTS),
    ("a default study, 30 rows", 1000, 40, DEFAULTS | {"rows": 30}),
    ("plug-in, 30 rows", 30_000, 200, {"rows": 30}),
    ("plug-in, means near 1,100", 2000, 100, {"intercept": 7}),
    ("1,000 draws, means near 1,100", 128, 20, {"intercept": 7, "procedure": DRAWS}),
    (
        "plug-in, 1,500 rows, 12 terms, size 0.6 (not tuned on)",
        1000,
        30,
        {"rows": 1500, "covariates": 11, "size": 0.6},
    ),
    (
        "plug-in, 75 rows, means near 40, size 15 (not tuned on)",
        10_000,
        200,
        {"rows": 75, "intercept": 3.6, "size": 15},
    ),
    (
        "1,000 draws, 45 rows, 6 terms, means near 12 (not tuned on)",
        1000,
        40,
        {"rows": 45, "covariates": 5, "intercept": 2.4, "procedure": DRAWS},
    ),
]


def rows():
    yield COMPARISON
    # The peer that has no safeguards must still be doing the same job.
    result = simcount.run(speed_study(), replications=2000)
    expected = [result.coverage.mean(), result.width.mean()]
    np.testing.assert_allclose(peers.numpy_study(2000, whole=False), expected, rtol=0.01)
    for name, replicates, few, changes in WORKLOADS:
        ours = clock(
            partial(simcount.run, speed_study(**changes), workers=1, replications=replicates),
            replicates,
        )
        design = {"rows": 200, "covariates": 3, "intercept": 1.0, "size": 2} | changes
        design.pop("statistics", None)
        draws = 1000 * bool(design.pop("procedure", None))
        others = {
            "statsmodels": clock(partial(peers.statsmodels_study, few, draws=draws, **design), few)
        }
        for library in () if draws else ("fastglm", "MASS"):
            others[f"R {library}"] = in_r("study", library, few // 2, *design.values())
        yield raced(name, ours, others)
        for whole, job in (
            () if changes else ((True, "the whole study"), (False, "only coverage and width"))
        ):
            by_hand = {"numpy and scipy": clock(partial(peers.numpy_study, 3000, whole), 3000)}
            yield raced(f"the same, beside {job} batched by hand with no safeguards", ours, by_hand)
