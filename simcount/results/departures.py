"""Whether a study's figures depart from their targets by more than Monte Carlo error."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import bdtr, bdtrc, stdtr

from simcount.results.views import long_table, replicates_run

FALSE_ALARMS = 0.05


def figures(result: xr.Dataset, name: str, **selection: object) -> pd.DataFrame:
    """A row for each place where the statistic has a value."""
    counted = result.assign({"of all": replicates_run(result)})
    table = long_table(counted, name, f"{name}_n", "of all", **selection)
    # No varied setting can have these names, or any with a space.
    renamed = {name: "value", f"{name}_mcse": "mcse", f"{name}_n": "used"}
    return table.rename(columns=renamed).dropna(subset=["value"])


def against(table: pd.DataFrame, target: Any, error: Any = None) -> pd.DataFrame:
    """Adds a `p value` that allows for all the table's comparisons, and how far each figure is
    `off by`, which is 0 where chance could explain it."""
    error = table["mcse"] if error is None else error
    tail = stdtr(table["used"] - 1, -(table["value"] - target).abs() / (error + 1e-12))
    return _with_verdicts(table, target, tail)


def _with_verdicts(table: pd.DataFrame, target: Any, tail: Any) -> pd.DataFrame:
    table = table.assign(**{"p value": np.minimum(2 * len(table) * tail, 1)})
    real = table["p value"] < FALSE_ALARMS
    return table.assign(**{"off by": (table["value"] - target).where(real, 0)})


def share_errors(table: pd.DataFrame, nominal: float) -> pd.Series:
    """A share that happens to be the same in every replicate still has an error."""
    return table["mcse"].where(table["mcse"] > 0, np.sqrt(nominal * (1 - nominal) / table["used"]))


def shares_against(table: pd.DataFrame, nominal: float, binomial: bool) -> pd.DataFrame:
    if not binomial:
        return against(table, nominal, share_errors(table, nominal))
    # The exact tails, since with few replicates one or two misses are no surprise.
    hits, trials = (table["value"] * table["used"]).round().astype(int), table["used"].astype(int)
    tail = np.minimum(bdtr(hits, trials, nominal), bdtrc(hits - 1, trials, nominal))
    return _with_verdicts(table, nominal, tail)


def observed_against(result: xr.Dataset, observed: str, expected: str) -> pd.DataFrame:
    """Adds the `expected value`. The two errors are added, since their covariance is not kept."""
    names = [f"{observed}{twin}" for twin in ("", "_mcse", "_n")]
    result = result.assign({name: result[name].broadcast_like(result[expected]) for name in names})
    both = long_table(result, observed, expected, sample="test")
    table = figures(result, observed, sample="test").assign(**{"expected value": both[expected]})
    table = table[table["expected value"] > 0]
    error = table["mcse"] + both[f"{expected}_mcse"][table.index]
    # A category that no replicate reached has no spread to show, but a Poisson count's.
    error = error.where(table["mcse"] > 0, np.sqrt(table["expected value"] / table["used"]))
    return against(table, table["expected value"], error)
