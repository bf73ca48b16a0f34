"""`fit` with one large factor, beside glum, and a `check` of such a model.

Both start from one data frame, with the factor as a categorical column. Each has a process of its
own, so that its peak memory can be seen. glum has no build for Python 3.15 yet, so GLUM_PYTHON
names an interpreter that has it, and this file keeps to syntax that an older one can read.
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from timing import duration, process, times

SHAPES = [(100_000, 100), (100_000, 1000), (1_000_000, 100), (100_000, 5000), (1_000_000, 5000)]
NUMBERS, SIZE = ["x1", "x2", "x3"], 2.0
FORMULA = " + ".join(["y ~ g", *NUMBERS])


def table(rows, levels, family):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in NUMBERS})
    codes = rng.permutation(rows) % levels
    frame["g"] = pd.Categorical.from_codes(codes, [f"g{level}" for level in range(levels)])
    mean = np.exp(1 + rng.normal(0, 0.4, levels)[codes] + 0.3 * frame.x1 - 0.2 * frame.x2)
    if family == "negbin":
        mean *= rng.gamma(SIZE, 1 / SIZE, rows)
    return frame.assign(y=rng.poisson(mean))


def by_simcount(frame, family, size=None):
    import simcount  # noqa: PLC0415  Neither library's memory is to count against the other.

    fit = simcount.fit(FORMULA, frame, family, size=size)
    return fit.coef["x1"], fit.se


def by_given(frame, family):
    return by_simcount(frame, family, SIZE)


def by_glum(frame, family):
    import glum  # noqa: PLC0415

    law = glum.NegativeBinomialDistribution(1 / SIZE) if family == "negbin" else family
    model = glum.GeneralizedLinearRegressor(family=law, alpha=0, drop_first=True)
    return model.fit(frame[[*NUMBERS, "g"]], frame.y).coef_[0], None


def by_check(frame, family):
    import simcount  # noqa: PLC0415

    found = simcount.findings(result := simcount.check(FORMULA, frame))
    assert result.attrs["recommended"] == family
    assert (found.kind[found.model == family] == "note").all()
    return 0.0, None


def memory(field):
    """In megabytes."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1e3


def here(name, rows, levels, family):
    """The least seconds, the peak megabytes, those beyond the data's, and a coefficient."""
    warnings.simplefilter("ignore")
    work, laps, peaks = globals()[f"by_{name}"], [], []
    work(table(20_000, 200, family), family)
    frame = table(int(rows), int(levels), family)
    # Forget the peak that making the data reached.
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    while len(laps) < 4 and sum(laps) < 2:
        began = time.perf_counter()
        slope = work(frame, family)[0]
        laps.append(time.perf_counter() - began)
        peaks.append(memory("VmHWM"))
    print(min(laps), peaks[0], peaks[0] - before, slope)


def apart(name, *arguments):
    python = os.environ.get("GLUM_PYTHON", sys.executable) if name == "glum" else sys.executable
    seconds, peak, added, slope = map(
        float, process([python, __file__, name, *arguments])[2].split()
    )
    return seconds, f"{duration(seconds)}, {peak:,.0f} MB ({added:,.0f})", slope


def rows():
    yield ["work", "rows", "levels", "simcount", "glum", "ratio"]
    # So that no process below has to compile.
    apart("check", 20_000, 200, "negbin")
    for family, shapes, ways in (
        ("poisson", SHAPES, {"simcount": ""}),
        ("negbin", SHAPES[:3], {"given": ", size given", "simcount": ", size estimated"}),
    ):
        for shape in shapes:
            theirs = apart("glum", *shape, family)
            for name, how in ways.items():
                ours, sizes = apart(name, *shape, family), (f"{count:,}" for count in shape)
                assert abs(ours[2] - theirs[2]) < 1e-3
                ratio = times(theirs[0] / ours[0])
                yield [f"`fit`, {family}{how}", *sizes, ours[1], theirs[1], ratio]
    yield ["`check`", "500,000", "2,000", apart("check", 500_000, 2000, "negbin")[1], "", ""]


if __name__ == "__main__":
    here(*sys.argv[1:])
