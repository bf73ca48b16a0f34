"""The functions that take data frames and numbers, each on a small and a large input."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats
from timing import COMPARISON, clock, compared, raced

import simcount

FORMULA, ENDS = "n ~ age + region + np.log(weight)", [[0.025], [0.975]]


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(45, 12, rows),
            "region": rng.choice(list("abcd"), rows),
            "weight": rng.lognormal(0, 0.4, rows),
            "years": rng.uniform(0.5, 3, rows),
        }
    )
    return frame.assign(
        n=rng.poisson(frame.years * np.exp(0.02 * frame.age) * rng.gamma(2, 0.5, rows))
    )


def law(mean, size):
    return stats.nbinom(size, size / (size + mean)) if size else stats.poisson(mean)


def peer_fit(family, data):
    fit = getattr(smf, "poisson" if family == "poisson" else "negativebinomial")(
        FORMULA, data, exposure=data.years
    ).fit(disp=0)
    return fit, None if family == "poisson" else 1 / fit.params["alpha"]


def peer_predict(family, data, new):
    fit, size = peer_fit(family, data)
    return law(fit.predict(new, exposure=new.years).to_numpy(), size).ppf(ENDS)


def our_predict(family, data, new, procedure):
    return (
        simcount.fit(FORMULA, data, family, exposure="years").predict(new, procedure).interval(0.95)
    )


def sampled_counts(fit, x, years, draws):
    rng = np.random.default_rng(0)
    coef = rng.multivariate_normal(fit.coef, fit.cov, draws)
    return rng.negative_binomial(fit.size, fit.size / (fit.size + years * np.exp(coef @ x.T)))


def pair(work, ours, name, theirs):
    """Quick work gets more rounds, and a very slow peer only one."""
    ours()
    if (once := clock(theirs)()) > 10:
        return compared(work, clock(ours)(), {name: once})
    return raced(work, clock(ours), {name: clock(theirs)}, int(np.clip(1 / once, 2, 500)))


def fit_and_predict(rows):
    data, new = table(rows), table(rows // 4, 1)
    for family, procedure in (
        ("poisson", "plugin"),
        ("negbin", "plugin"),
        ("negbin", "integrated"),
    ):
        work = f"`fit` and `predict`, {family}, {procedure}, {rows:,} rows"
        yield pair(
            work,
            partial(our_predict, family, data, new, procedure),
            "statsmodels plug-in",
            partial(peer_predict, family, data, new),
        )


def draws_and_totals(rows):
    fit, new = simcount.fit(FORMULA, table(300), exposure="years"), table(rows, 1)
    x = np.c_[np.ones(rows), new.age, *(new.region == level for level in "bcd"), np.log(new.weight)]
    sample = partial(sampled_counts, fit, x, new.years.to_numpy())
    yield pair(
        f"`predict` with 1,000 draws, {rows:,} rows",
        lambda: fit.predict(new, "draws").interval(0.95),
        "numpy sampling",
        lambda: np.quantile(sample(1000), np.ravel(ENDS), axis=0),
    )

    # 25,000 totals put a 2.5% point within 0.002 nineteen times in twenty.
    def totals():
        return np.quantile([sample(1000).sum(axis=1) for _ in range(25)], np.ravel(ENDS))

    yield pair(
        f"`total`, {rows:,} rows",
        lambda: fit.predict(new).total().interval(0.95),
        "numpy sampling",
        totals,
    )


def distributions(rows, typical):
    rng = np.random.default_rng(0)
    mean, size = typical * rng.lognormal(0, 0.7, rows), 3.0
    y, p = rng.negative_binomial(size, size / (size + mean)), size / (size + mean)
    where = f"{rows:,} means near {typical:,}"
    for method, theirs in (("logpmf", stats.nbinom.logpmf), ("cdf", stats.nbinom.cdf)):
        yield pair(
            f"`Forecast.{method}`, {where}",
            lambda method=method: getattr(simcount.Forecast(mean, size), method)(y),
            "scipy",
            partial(theirs, y, size, p),
        )
    yield pair(
        f"`Forecast.interval`, {where}",
        lambda: simcount.Forecast(mean, size).interval(0.95),
        "scipy",
        lambda: stats.nbinom.ppf(ENDS, size, p),
    )


def rows():
    yield COMPARISON
    for size in (200, 200_000):
        yield from fit_and_predict(size)
    for size in (20, 5000):
        yield from draws_and_totals(size)
    for size, typical in ((50, 4), (300_000, 4), (100_000, 20_000)):
        yield from distributions(size, typical)
