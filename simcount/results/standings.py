"""Where each model and procedure's intervals hold, and where they fall short."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from simcount.results.departures import figures, share_errors, shares_against
from simcount.results.views import fair_coverage, long_table

HOLDS, UNCLEAR, SHORT = "holds", "too few replicates", "falls short"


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

    def count(self, verdict: str) -> int:
        return int((self.cells["its verdict"] == verdict).sum())

    @property
    def verdict(self) -> str:
        return SHORT if self.count(SHORT) else UNCLEAR if self.count(UNCLEAR) else HOLDS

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
    slack, reach = tolerance(level), 2 * share_errors(table, level)
    margin = table["value"] - (level - slack)
    holds = (margin >= reach) | ((margin >= 0) & (reach <= slack))
    table["its verdict"] = np.select([table["off by"] < -slack, holds], [SHORT, HOLDS], UNCLEAR)
    # Plain coverage is above nominal even for a true forecast.
    table["too wide"] = (table["off by"] > slack) & table["randomized"].astype(bool)
    return table


def standings(result: xr.Dataset, level: float, name: str = "coverage") -> list[Standing]:
    """The best first: of those that hold in every cell the narrowest, and then the nearest."""
    table = _judged_cells(result, name, level)
    cells_run = int((result["fits"].isel(model=0).sum("status") > 0).sum())
    found = [
        Standing(model, procedure, level, cells, cells_run)
        for (model, procedure), cells in table.groupby(["model", "procedure"], sort=False)
    ]

    def rank(one: Standing) -> tuple[float, ...]:
        missing = cells_run - len(one.cells)
        if one.verdict == HOLDS:
            return missing, 0, float(np.log1p(one.cells["its width"]).mean())
        return missing, 1, -one.lowest["value"]

    return sorted(found, key=rank)
