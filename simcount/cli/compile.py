"""`simcount compile`: small jobs that between them call every kernel, on all cores."""

import multiprocessing
import warnings
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import simcount
from simcount.kernels.cache import folder, prepare_folder
from simcount.kernels.rehearsal import rehearse


def _table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=200), np.arange(200) % 10
    counts = rng.poisson(np.exp(1 + x / 2 + site / 10) * rng.gamma(2, 0.5, 200))
    return pd.DataFrame({"y": counts * (rng.random(200) > 0.2), "x": x, "site": site})


def _fits() -> None:
    simcount.fit("y ~ x", _table(), covariance="sandwich")
    simcount.fit_many(np.ones((2, 1)), [[1, 2]])


def _forecasts() -> None:
    rehearse()
    simcount.assess(simcount.Forecast([1e5, 2e5], size=2), [90_000, 250_000])
    forecast = simcount.Forecast([1.0, 40.0], size=2)
    forecast.interval(), forecast.logpmf(3), forecast.sf(3), forecast.total().interval()


def _checks() -> None:
    simcount.check("y ~ x", _table(), models=["negbin"])
    forecast = simcount.fit("y ~ x", _table()).predict()
    forecast.logpmf(3), forecast.sf(3), forecast.variance
    large = _table().assign(y=lambda table: 10_000 * table.y)
    simcount.assess(simcount.fit("y ~ x", large).predict(), large.y)
    for procedure in ("draws", "calibrated"):
        simcount.fit("y ~ x", _table()).predict(procedure=procedure).interval()
    simcount.assess(forecast, _table().y)
    simcount.assess(simcount.Forecast(forecast.mean), _table().y)


def _zero_parts() -> None:
    simcount.fit("y ~ x", _table(), "nb1", zero_inflation="1").table()
    simcount.check("y ~ x", _table(), models=["nb1", "zero_inflated", "hurdle"])


def _large_factors() -> None:
    table = pd.concat([_table()] * 30, ignore_index=True)
    table = table.assign(g=(table.index // 20).astype(str), y=table.y + 1)
    simcount.check("y ~ x + g", table, models=["negbin"])
    # A stray count makes a Newton step overshoot.
    simcount.fit("y ~ x + g", table.assign(y=table.y.where(table.index > 0, 10**6)))


def _random_intercepts() -> None:
    simcount.check("y ~ x + (1 | site)", _table())


# A round's jobs share few kernels, and find those of the round before in the cache.
ROUNDS = (_fits, _forecasts), (_zero_parts, _checks, _random_intercepts, _large_factors)


def _run(job: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):
        job()


def main(arguments: Namespace) -> None:
    prepare_folder()
    workers = min(max(map(len, ROUNDS)), multiprocessing.cpu_count())
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for jobs in ROUNDS:
            list(pool.map(_run, jobs))
    print(f"The kernels are ready, in {folder()}")
