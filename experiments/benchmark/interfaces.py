"""The functions that take data frames and numbers, each on a small and a large input."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from timing import COMPARISON, clock, compared, process, raced

import simcount

FORMULA, ENDS = "n ~ age + region + np.log(weight)", [[0.025], [0.975]]
TWO = ["poisson", "negbin"]
FIVE = [*TWO, "nb1", "zero_inflated", "hurdle"]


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


def peer_assess(mean, size, y):
    """Coverage, PIT, frequencies and the log score: fewer than `assess` gives."""
    forecast = law(mean, size)
    (lower, upper), at, mass = forecast.ppf(ENDS), forecast.cdf(y), forecast.pmf(y)
    pit = [((u - at) / mass + 1).clip(0, 1).mean() for u in np.linspace(0.1, 0.9, 9)]
    return (
        ((lower <= y) & (y <= upper)).mean(),
        pit,
        forecast.pmf([[0], [1], [2]]).sum(1),
        np.log(mass).mean(),
    )


def peer_parts(family, data):
    """Models whose log likelihoods add up to the family's."""
    x = np.c_[np.ones(len(data)), pd.get_dummies(data.region).iloc[:, 1:], data.age]
    x, y = np.c_[x, np.log(data.weight)].astype(float), data.n.to_numpy()
    years = data.years.to_numpy()
    if family == "nb1":
        return [sm.NegativeBinomialP(y, x, p=1, exposure=years)]
    if family == "zero_inflated":
        return [sm.ZeroInflatedNegativeBinomialP(y, x, exposure=years)]
    x = np.c_[x, np.log(years)]  # Its truncated model fails on an exposure.
    return [sm.Logit(y == 0, x), sm.TruncatedLFNegativeBinomialP(y, x)]


def peer_check(data, families):
    """Plug-in forecasts only, and beyond the negative binomial only their log score. `check` also
    has `integrated`, totals, tests and findings."""
    fold = np.arange(len(data)) % 5
    for family in families:
        for train, test in [(data, data), *((data[fold != k], data[fold == k]) for k in range(5))]:
            if family in TWO:
                fit, size = peer_fit(family, train)
                mean = fit.predict(test, exposure=test.years).to_numpy()
                peer_assess(mean, size, test.n.to_numpy())
                continue
            for seen, new in zip(peer_parts(family, train), peer_parts(family, test), strict=True):
                new.loglike(seen.fit(disp=0).params)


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
    yield pair(
        f"`assess`, {where}",
        lambda: simcount.assess(simcount.Forecast(mean, size), y),
        "scipy",
        lambda: peer_assess(mean, size, y),
    )


def command_line(rows):
    with tempfile.TemporaryDirectory() as folder:
        table(rows).to_csv(path := Path(folder, "data.csv"), index=False)
        model = "--formula", FORMULA, "--exposure", "years"
        for name, which, arguments in (
            ("predict", "", (path, path)),
            ("check", ", two models", (path, "--no-report", "--out", folder, "--model", *TWO)),
        ):
            ours = partial(process, [sys.executable, "-m", "simcount", name, *arguments, *model])
            theirs = partial(process, [sys.executable, __file__, name, path])
            work = f"`simcount {name}`{which}, {rows:,} rows"
            yield pair(work, ours, "a statsmodels script", theirs)


def rows():
    yield COMPARISON
    for size in (200, 200_000):
        yield from fit_and_predict(size)
    for size in (20, 5000):
        yield from draws_and_totals(size)
    for size, typical in ((50, 4), (300_000, 4), (100_000, 20_000)):
        yield from distributions(size, typical)
    for size in (500, 200_000):
        data = table(size)
        for which, families in (("the default five", FIVE), ("two", TWO)):
            yield pair(
                f"`check`, {which} models, {size:,} rows",
                partial(simcount.check, FORMULA, data, exposure="years", models=families),
                "statsmodels",
                partial(peer_check, data, families),
            )
        yield from command_line(size)


if __name__ == "__main__":
    frame = pd.read_csv(sys.argv[2])
    if sys.argv[1] == "check":
        peer_check(frame, TWO)
    else:
        frame[["lower", "upper"]] = peer_predict("negbin", frame, frame).T
        frame.to_csv(sys.stdout, index=False)
