"""`fit_many` in time for one fit, and one large fit with its memory."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import statsmodels.api as sm
from timing import COMPARISON, clock, compared, in_r, process, race, raced
lazy import jax
lazy from sklearn.linear_model import PoissonRegressor

import simcount

SIZES = {"poisson": np.inf, "negbin": 2}
SHAPES = [
    (200, 3, 10_000, ""),
    (25, 3, 20_000, " (not tuned on)"),
    (3000, 13, 200, " (not tuned on)"),
]


def by_statsmodels(family, x, y):
    poisson = sm.Poisson(y, x).fit(disp=0)
    return (
        poisson
        if family == "poisson"
        else sm.NegativeBinomial(y, x).fit(np.r_[poisson.params, 0.5], disp=0)
    )


def by_sklearn(solver, family, x, y):
    return PoissonRegressor(alpha=0, fit_intercept=False, solver=solver, tol=1e-6).fit(x, y)


def by_fit_many(family, x, y):
    return simcount.fit_many(x[None], y[None], family)


# scikit-learn cannot estimate a size.
ONE_AT_A_TIME = {
    "poisson": {
        "statsmodels": by_statsmodels,
        "scikit-learn Newton": partial(by_sklearn, "newton-cholesky"),
        "scikit-learn L-BFGS": partial(by_sklearn, "lbfgs"),
    },
    "negbin": {"statsmodels": by_statsmodels},
}


def bare_steps(x, y):
    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(jax.vmap(partial(peers.bare_poisson, jax.numpy)))
    on_device = jax.device_put((x, y))
    batches = [slice(start, start + 100) for start in range(0, len(x), 100)]
    return {
        "bare JAX steps": clock(lambda: compiled(*on_device).block_until_ready(), len(x)),
        "bare numpy steps": clock(
            lambda: [peers.bare_poisson(np, x[some], y[some]) for some in batches], len(x)
        ),
    }


def small_fits(family, rows, covariates, fits, note):
    x, y = peers.draw(
        np.random.default_rng(0), (fits, rows), size=SIZES[family], covariates=covariates
    )
    ours, few = clock(lambda: simcount.fit_many(x, y, family), fits), max(fits // 50, 20)
    others = {
        name: clock(lambda fit=fit: [fit(family, x[i], y[i]) for i in range(few)], few)
        for name, fit in ONE_AT_A_TIME[family].items()
    }
    design = rows, covariates, 1, SIZES[family]
    others["R fastglm"] = in_r(family, "fastglm", 5 * few, *design)
    others["R MASS"] = in_r(family, "MASS", few // 2, *design)
    yield raced(f"`fit_many`, {family}, {rows:,} rows, {covariates + 1} terms{note}", ours, others)
    if family == "poisson" and not note:
        yield raced(
            "the same, beside five Newton steps with no safeguards", ours, bare_steps(x, y), 8
        )


def memory(field):
    """In megabytes."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1e3


def one_large_fit(family, who):
    """Run in a process of its own, this prints the seconds and the megabytes beyond the data's."""
    x, y = peers.draw(np.random.default_rng(0), (1_000_000,), size=SIZES[family], covariates=29)
    fit = ({"fit_many": by_fit_many} | ONE_AT_A_TIME[family]).get(who)
    if who == "fit":
        x = pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=y)

        def fit(family, x, y):
            return simcount.fit("y ~ .", x, family)

    fit(family, x[:2000], y[:2000])
    # Forget the peak that making the data reached.
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    timed = clock(lambda: fit(family, x, y))
    first, megabytes = timed(), memory("VmHWM") - before
    # A virtual machine can be slow to supply pages that nothing has touched yet.
    print(min(first, timed()), megabytes)


def large_fits(family):
    megabytes = {}

    def in_a_process(who):
        seconds, megabytes[who] = map(
            float, process([sys.executable, __file__, family, who])[2].split()
        )
        return seconds

    clocks = {
        who: partial(in_a_process, who) for who in ("fit_many", "fit", *ONE_AT_A_TIME[family])
    }
    seconds = race(clocks | {"R fastglm": in_r(family, "fastglm", 1, 1e6, 29, 1, SIZES[family])}, 2)
    ours = {who: seconds.pop(who) for who in ("fit_many", "fit")}
    others = {
        f"{who} in {megabytes[who]:,.0f} MB" if who in megabytes else who: s
        for who, s in seconds.items()
    }
    for who, own in ours.items():
        work, taken, *rest = compared(f"`{who}`, {family}, 1,000,000 rows, 30 terms", own, others)
        yield [work, f"{taken} in {megabytes[who]:,.0f} MB", *rest]


def rows():
    yield COMPARISON
    for shape in SHAPES:
        for family in SIZES:
            yield from small_fits(family, *shape)
    for family in SIZES:
        yield from large_fits(family)


if __name__ == "__main__":
    one_large_fit(*sys.argv[1:])
