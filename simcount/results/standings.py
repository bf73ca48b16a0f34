"""Where each model and procedure's intervals hold, and where they fall short."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from simcount.results.departures import figures, share_errors, shares_against
from simcount.results.views import fair_coverage, long_table

HOLDS, UNCLEAR, SHORT = "holds", "too few replicates", "falls short"
# Widths this close, on the log scale, are as good as equal.
_SAME_WIDTH = 0.01


def tolerance(level: float) -> float:
    """A fifth more misses than nominal, which is one point at 95%. It is at most two points."""
    return min((1 - level) / 5, 0.02)


@dataclass(frozen=True)
class Standing:
    model: str
    procedure: str
    level: float
    cells: pd.DataFrame
    cells_run: int
    outscored: bool = False

    def count(self, verdict: str) -> int:
        return int((self.cells["its verdict"] == verdict).sum())

    @property
    def verdict(self) -> str:
        return SHORT if self.count(SHORT) else UNCLEAR if self.count(UNCLEAR) else HOLDS

    @property
    def holds_everywhere(self) -> bool:
        return self.count(HOLDS) == self.cells_run

    @property
    def log_width(self) -> float:
        return float(np.log1p(self.cells["its width"]).mean())

    @property
    def lowest(self) -> pd.Series:
        return self.cells.loc[self.cells["value"].idxmin()]

    @property
    def highest(self) -> pd.Series:
        return self.cells.loc[self.cells["value"].idxmax()]

    @property
    def too_wide(self) -> bool:
        return bool(self.cells["too wide"].any())

    @property
    def name(self) -> str:
        return f"{self.model} with {self.procedure}"


def _judged_cells(result: xr.Dataset, name: str, level: float) -> pd.DataFrame:
    place = {"level": level, "sample": "test"}
    fair = result.assign(fair_coverage(result, name))
    table = shares_against(figures(fair, name, **place), level, binomial=False)
    table["randomized"] = long_table(fair, "randomized", **place)["randomized"]
    width = "width" if name == "coverage" else "upper_limit"
    width = f"{width}_median" if f"{width}_median" in result else width
    table["its width"] = long_table(result, width, **place)[width]
    for column, variable in ("its score", "interval_score"), ("its error", "interval_score_mcse"):
        table[column] = np.nan
        if name == "coverage" and variable in result:
            table[column] = long_table(result, variable, **place)[variable]
    slack, reach = tolerance(level), 2 * share_errors(table, level)
    margin = table["value"] - (level - slack)
    holds = (margin >= reach) | ((margin >= 0) & (reach <= slack))
    table["its verdict"] = np.select([table["off by"] < -slack, holds], [SHORT, HOLDS], UNCLEAR)
    # Plain coverage is above nominal even for a true forecast.
    table["too wide"] = (table["off by"] > slack) & table["randomized"].astype(bool)
    return table


def _is_outscored(one: Standing, rival: Standing) -> bool:
    """A wrong model can hold on average with narrow intervals, by being too wide for some rows and
    too narrow for others. The interval score shows that."""
    (own, own_error), (other, other_error) = (
        standing.cells[["its score", "its error"]].to_numpy(float).T for standing in (one, rival)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        gap = (own - other) / (own + other)
        error = np.hypot(own_error, other_error) / (own + other)
    return bool(np.nansum(gap) > 2 * np.sqrt(np.nansum(error**2)))


def standings(result: xr.Dataset, level: float, name: str = "coverage") -> list[Standing]:
    """The best first: the narrowest that hold in every cell and are not outscored by another such,
    and last those that fall furthest short. Equals stay in the config's order."""
    table = _judged_cells(result, name, level)
    cells_run = int((result["fits"].isel(model=0).sum("status") > 0).sum())
    found = [
        Standing(model, procedure, level, cells, cells_run)
        for (model, procedure), cells in table.groupby(["model", "procedure"], sort=False)
    ]
    holding = [one for one in found if one.holds_everywhere]
    found = [
        replace(one, outscored=any(_is_outscored(one, rival) for rival in holding))
        if one.holds_everywhere
        else one
        for one in found
    ]
    widths = [one.log_width for one in found if one.holds_everywhere and not one.outscored]
    narrow_enough = min(widths, default=0.0) + _SAME_WIDTH

    def rank(one: Standing) -> tuple[float, ...]:
        missing = cells_run - len(one.cells)
        if one.verdict == HOLDS:
            return missing, 0, one.outscored, max(one.log_width, narrow_enough)
        return missing, 1, -one.lowest["value"]

    return sorted(found, key=rank)
