"""What a study's findings share: when a difference is real, and how a figure is put."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import bdtr, bdtrc, stdtrit

from simcount.results.views import cell_name, long_table, replicates_run, varied

MOST_SENTENCES = 8


def figures(result: xr.Dataset, name: str, **selection: object) -> pd.DataFrame:
    """A row for each place where the statistic has a value and an error."""
    counted = result.assign({"of all": replicates_run(result)})
    table = long_table(counted, name, f"{name}_n", "of all", **selection)
    # No varied setting can have these names.
    renamed = {name: "value", f"{name}_mcse": "mcse", f"{name}_n": "used"}
    return table.rename(columns=renamed).dropna(subset=["value", "mcse"])


def is_real(difference: pd.Series, error: pd.Series, used: pd.Series) -> pd.Series:
    """Beyond what chance gives any of these comparisons one time in twenty."""
    critical = stdtrit(used - 1, 1 - 0.025 / max(difference.notna().sum(), 1))
    return difference.abs() > critical * error + 1e-12


def real_misses(table: pd.DataFrame, nominal: float, binomial: bool) -> pd.Series:
    """How far each share is from nominal, or 0 where chance could explain it."""
    difference, used = table["value"] - nominal, table["used"]
    if binomial:
        # The exact tails, since with few replicates one or two misses are no surprise.
        hits, trials = (table["value"] * used).round().astype(int), used.astype(int)
        tail = np.minimum(bdtr(hits, trials, nominal), bdtrc(hits - 1, trials, nominal))
        return difference.where(tail < 0.025 / max(len(table), 1), 0)
    # A share that happens to be the same in every replicate still has an error.
    error = table["mcse"].where(table["mcse"] > 0, np.sqrt(nominal * (1 - nominal) / used))
    return difference.where(is_real(difference, error, used), 0)


def where(result: xr.Dataset, row: pd.Series) -> str:
    """The figure's cell, and its replicates if over a hundredth were left out."""
    cell = f" at {cell_name({dim: row[dim] for dim in varied(result)})}" if varied(result) else ""
    if row["used"] >= 0.99 * row["of all"]:
        return cell
    return f"{cell} (from {int(row['used']):,} of {int(row['of all']):,} replicates)"


def in_percent(row: pd.Series) -> str:
    return f"{100 * row['value']:.1f}% (± {100 * row['mcse']:.2f})"
