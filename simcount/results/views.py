"""Ways of reading a result that its tables, figures and findings share."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from simcount.arrays import Bools

# The statistics that are a test's size or its power, and the dimension of what is tested.
TESTED = {"power": "term", "hypothesis_power": "hypothesis"}

# The label of an assessment's one model.
FORECAST = "forecast"
# Marks a randomized coverage that rests on a curve drawn through given quantiles.
INTERPOLATED = "interpolated"

type AnyVariable = xr.Variable[Any, Any, Any]


def is_study(result: xr.Dataset) -> bool:
    return result.attrs.get("kind") == "study"


def config_of(result: xr.Dataset) -> dict[str, Any]:
    """A study's, as it was written. Any other result's is empty."""
    return tomllib.loads(result.attrs["config"]) if is_study(result) else {}


def settings_of(result: xr.Dataset) -> dict[str, Any]:
    """Of any kind of result."""
    return config_of(result) if is_study(result) else json.loads(result.attrs.get("config", "{}"))


def _by_columns(result: xr.Dataset) -> list[str]:
    by = settings_of(result).get("by") or []
    return [by] if isinstance(by, str) else by


def stratum_name(result: xr.Dataset) -> str:
    """The column whose levels are the strata."""
    return [*_by_columns(result), "stratum"][0]


def by_levels(result: xr.Dataset) -> dict[str, dict[str, str]]:
    """For each `by` column, its labels along `by_level` and the levels that they stand for."""
    labels = result["by_level"].values.tolist() if "by_level" in result.dims else []
    found = {
        name: {one: one[len(name) + 3 :] for one in labels if one.startswith(f"{name} = ")}
        for name in _by_columns(result)
    }
    return {name: levels for name, levels in found.items() if levels}


def own_statistics(result: xr.Dataset) -> list[str]:
    return [name for name in config_of(result).get("own_statistics", ()) if name in result]


def is_null(result: xr.Dataset, name: str) -> xr.DataArray:
    """Where what one of `TESTED` tests is known to be true, so that it is a size."""
    if name == "power" and "true_coefficient" in result:
        return result["true_coefficient"] == 0
    if name == "hypothesis_power" and "hypothesis_true" in result:
        return result["hypothesis_true"] == 1
    return xr.zeros_like(result[name], bool)


def as_check(result: xr.Dataset) -> xr.Dataset:
    """An assessment, laid out as a check of one model that was never fitted. Others as they are."""
    if result.attrs.get("kind") != "assessment" or "model" in result.dims:
        return result
    statuses = ["ok", "boundary", "rank_deficient", "separated", "failed"]
    place = {"model": [FORECAST], "procedure": ["given"], "sample": ["test"], "status": statuses}
    variables = {
        "rows": xr.Variable("sample", [result.attrs["rows"]]),
        "fits": xr.Variable(("model", "status"), [[0] * len(statuses)]),
        "forecasts_failed": xr.Variable(("model", "procedure"), [[0]]),
    }
    for name, figure in result.items():
        dims = figure.attrs.get("dims_in_a_check", "").split() or ["model", *figure.dims]
        variables[str(name)] = figure.variable.set_dims(dims).copy()
    whole = xr.Dataset(variables, {**result.coords, **place}, result.attrs)
    return whole.reindex(sample=["train", "test"])


def varied(result: xr.Dataset) -> list[str]:
    return (
        [str(dim) for dim in result["fits"].dims if dim not in ("model", "fold", "status")]
        if "fits" in result
        else []
    )


def label(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)


def cell_name(cell: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {label(value)}" for name, value in cell.items())


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def nearest_to_95(levels: Iterable[float]) -> float:
    return float(min(levels, key=lambda level: abs(level - 0.95)))


def main_level(result: xr.Dataset) -> float:
    """The level nearest 95%, of those that have any interval: `conformal` may lack some."""
    levels = result["level"]
    if levels.size > 1 and "coverage" in result and result["coverage"].notnull().any():
        levels = result["coverage"].dropna("level", how="all")["level"]
    return nearest_to_95(levels.values.ravel())


def long_table(result: xr.Dataset, *names: str, **selection: Any) -> pd.DataFrame:
    """Variables and their errors side by side, one row for each place in the first."""
    chosen = result.sel({dim: at for dim, at in selection.items() if dim in result.dims}, drop=True)
    twins = [twin for name in names for twin in (name, f"{name}_mcse") if twin in chosen]
    order = chosen[names[0]].dims
    if not order:
        return pd.DataFrame({name: [chosen[name].item()] for name in twins})
    return chosen[twins].to_dataframe(dim_order=order).reset_index()


def holds_by_construction(variable: xr.DataArray) -> Bools:
    marked = np.zeros(variable.shape, bool)
    for place in json.loads(variable.attrs.get("by_construction", "[]")):
        labels = [
            variable[dim].values == place[dim] if dim in place else np.ones(size, bool)
            for dim, size in variable.sizes.items()
        ]
        marked[np.ix_(*labels)] = True
    return marked


def dominated(result: xr.Dataset, name: str) -> Bools:
    """Where one replicate supplies over a tenth of the sum, and ten times its fair share."""
    if f"{name}_dominance" not in result:
        return np.zeros(result[name].shape, bool)
    share = result[f"{name}_dominance"].values
    return (share > 0.1) & (share * result[f"{name}_n"].values > 10)


def is_yes_or_no(value: Any, error: Any, used: Any) -> Any:
    """Whether every replicate gave 0 or 1, which is when a mean has the binomial's error."""
    return np.isclose(error**2 * (used - 1), value * (1 - value), rtol=1e-9, atol=1e-15)


def replicates_run(result: xr.Dataset) -> xr.DataArray:
    """In each cell: 0 if it was excluded, and under `precision` as many as it took."""
    return result["fits"].isel(model=0, drop=True).sum("status")


def fair_coverage(result: xr.Dataset, name: str = "coverage") -> xr.Dataset:
    """Randomized coverage, whose target is the level itself, or plain coverage where there are only
    intervals or quantiles. It has the plain one's name, and `randomized` says which it is."""
    randomized = result[f"{name}_randomized"].notnull()
    if INTERPOLATED in result[f"{name}_randomized"].attrs:
        randomized = xr.zeros_like(randomized)
    pairs = {
        f"{name}{twin}": result[f"{name}_randomized{twin}"].where(
            randomized, result[f"{name}{twin}"]
        )
        for twin in ("", "_mcse", "_n")
        if f"{name}{twin}" in result
    }
    return xr.Dataset(pairs | {"randomized": randomized})


def worst_cell(result: xr.Dataset) -> dict[str, Any]:
    """The cell whose held-out coverage is furthest from nominal; without coverage, the first."""
    dims = varied(result)
    place = [0] * len(dims)
    if dims:
        score = replicates_run(result).clip(max=1)
        if "coverage" in result:
            coverage = fair_coverage(result)["coverage"].sel(sample="test")
            error = abs(coverage - result["level"]).fillna(0)
            score = score + error.max([dim for dim in error.dims if dim not in dims])
        by_cell = score.transpose(*dims)
        place = [int(i) for i in np.unravel_index(by_cell.values.argmax(), by_cell.shape)]
    return {dim: result[dim].values.tolist()[i] for dim, i in zip(dims, place, strict=True)}
