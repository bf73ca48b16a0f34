"""`assess`, `check` and the commands, each on a small and a large input."""

import compileall
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from interfaces import ENDS, FORMULA, law, pair, peer_fit, peer_predict, table
from timing import COMPARISON, process

import simcount

TWO = ["poisson", "negbin"]
FIVE = [*TWO, "nb1", "zero_inflated", "hurdle"]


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


def assessments(rows):
    rng = np.random.default_rng(0)
    mean, size = 4 * rng.lognormal(0, 0.7, rows), 3.0
    y = rng.negative_binomial(size, size / (size + mean))
    yield pair(
        f"`assess`, {rows:,} rows",
        lambda: simcount.assess(simcount.Forecast(mean, size), y),
        "scipy",
        lambda: peer_assess(mean, size, y),
    )


def command_line(rows):
    # As pip does for the peers. A checkout may have no bytecode, and be unable to write any.
    compileall.compile_dir(Path(simcount.__file__).parent, quiet=1)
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
    for size in (500, 50_000):
        data = table(size)
        for which, families in (("the default five", FIVE), ("two", TWO)):
            yield pair(
                f"`check`, {which} models, {size:,} rows",
                partial(simcount.check, FORMULA, data, exposure="years", models=families),
                "statsmodels",
                partial(peer_check, data, families),
            )
        yield from assessments(size)
    yield from command_line(500)
    yield from command_line(50_000)


if __name__ == "__main__":
    frame = pd.read_csv(sys.argv[2])
    if sys.argv[1] == "check":
        peer_check(frame, TWO)
    else:
        frame[["lower", "upper"]] = peer_predict("negbin", frame, frame).T
        frame.to_csv(sys.stdout, index=False)
