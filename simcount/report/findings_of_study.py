"""What a study found. A difference is called real only when it exceeds its Monte Carlo error."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from simcount.results.views import cell_name, fair_coverage, long_table, main_level, percent, varied

_MOST_SENTENCES = 8


def real(result: xr.Dataset, difference: pd.Series, error: pd.Series) -> pd.Series:
    """Beyond what chance gives any of these comparisons one time in twenty."""
    critical = stdtrit(
        result.attrs["replications"] - 1, 1 - 0.025 / max(difference.notna().sum(), 1)
    )
    return difference.abs() > critical * error + 1e-12


def _at(result: xr.Dataset, row: pd.Series) -> str:
    return f" at {cell_name({dim: row[dim] for dim in varied(result)})}" if varied(result) else ""


def _figure(value: float, error: float) -> str:
    return f"{100 * value:.1f}% (± {100 * error:.2f})"


def _verdict(result: xr.Dataset, cells: pd.DataFrame) -> str:
    """How one model and procedure stand against the level."""
    parts = []
    for sign, verb, extreme in ((-1, "falls short", "down"), (1, "is above nominal", "up")):
        side = cells[cells["is real"] & (sign * cells["off by"] > 0)]
        if len(side):
            worst = side.loc[side["off by"].abs().idxmax()]
            figure = _figure(worst["coverage"], worst["coverage_mcse"])
            spread = (
                f" in {len(side)} of {len(cells)} cells, {extreme} to" if len(cells) > 1 else ", at"
            )
            parts.append(f"{verb}{spread} {figure}{_at(result, worst)}")
    return ", and ".join(parts) or "is nominal within Monte Carlo error"


def _coverage(result: xr.Dataset, level: float) -> Iterator[str]:
    table = long_table(fair_coverage(result), "coverage", "randomized", level=level, sample="test")
    table = table.dropna(subset=["coverage", "coverage_mcse"])
    # These names have spaces, so no varied setting can share them.
    table["off by"] = table["coverage"] - level
    # A share that happens to be the same in every replicate still has an error.
    floor = np.sqrt(level * (1 - level) / result.attrs["replications"])
    error = table["coverage_mcse"].where(table["coverage_mcse"] > 0, floor)
    table["is real"] = real(result, table["off by"], error)
    models = list(table.groupby("model", sort=False))
    for model, own in models[:_MOST_SENTENCES]:
        verdicts = [
            f"With {procedure}{'' if cells['randomized'].any() else ' (not randomized)'} it "
            f"{_verdict(result, cells)}."
            for procedure, cells in own.groupby("procedure", sort=False)
        ]
        yield (
            f"Model {model}, held-out randomized coverage of {percent(level)} intervals. "
            f"{' '.join(verdicts)}"
        )
    if len(models) > _MOST_SENTENCES:
        yield f"The tables have {len(models) - _MOST_SENTENCES} more models."
    oracle = 100 * result["coverage_oracle"].sel(level=level)
    if float(oracle.max()) > 100 * level + 0.5:
        span = " to ".join(
            dict.fromkeys(f"{float(end):.1f}%" for end in (oracle.min(), oracle.max()))
        )
        yield (
            f"Because counts are whole, the true distribution's own {percent(level)} interval "
            f"covers {span}. Plain coverage can therefore look fine where randomized coverage "
            "does not."
        )


def _optimism(result: xr.Dataset, level: float | None) -> Iterator[str]:
    name, sign = ("coverage_gap", -1) if "coverage_gap" in result else ("log_score_gap", 1)
    table = long_table(result, name, level=level).dropna()
    flattered = table[real(result, table[name], table[f"{name}_mcse"]) & (sign * table[name] > 0)]
    what = "coverage" if sign < 0 else "log score"
    if len(flattered):
        worst = flattered.loc[flattered[name].abs().idxmax()]
        scale, unit = (100, " points") if sign < 0 else (1, "")
        yield (
            f"An in-sample check flatters: held-out {what} is worse by up to "
            f"{scale * abs(worst[name]):.3g}{unit} "
            f"(± {scale * worst[f'{name}_mcse']:.2g}), for {worst['model']} with "
            f"{worst['procedure']}{_at(result, worst)}."
        )
    elif len(table):
        yield f"Held-out {what} is nowhere worse than in-sample by more than Monte Carlo error."


def _totals(result: xr.Dataset, level: float) -> Iterator[str]:
    table = long_table(result, "total_coverage", level=level).dropna()
    # Its error is binomial, and is taken at the nominal level as a test should.
    used = long_table(result, "total_coverage_n", level=level)["total_coverage_n"][table.index]
    short = table[
        real(result, table["total_coverage"] - level, np.sqrt(level * (1 - level) / used))
        & (table["total_coverage"] < level)
    ]
    worst = short.loc[short.groupby(["model", "procedure"], sort=False)["total_coverage"].idxmin()]
    lows = [
        f"{row['model']} with {row['procedure']} ({100 * row['total_coverage']:.1f}%)"
        for _, row in worst.iterrows()
    ]
    if lows:
        yield (
            "Intervals for the held-out total fall short, at worst, for "
            f"{', '.join(lows[:_MOST_SENTENCES])}."
        )
    elif len(table):
        yield (
            f"No interval for the held-out total falls short of {percent(level)} by more than "
            "Monte Carlo error."
        )


def _bias(result: xr.Dataset) -> Iterator[str]:
    table = long_table(result, "bias", "empirical_se").dropna()
    biased = table[real(result, table["bias"], table["bias_mcse"])]
    if len(biased):
        worst = biased.loc[(biased["bias"].abs() / biased["empirical_se"]).idxmax()]
        yield (
            f"Relative to its spread, the largest real bias is {worst['bias']:.3g} (± "
            f"{worst['bias_mcse']:.2g}), "
            f"in {worst['term']} of {worst['model']}{_at(result, worst)}."
        )
    elif len(table):
        yield "No coefficient is biased by more than Monte Carlo error."


def failures(result: xr.Dataset) -> Iterator[str]:
    fits = result["fits"]
    invalid = int(fits.sum() - fits.sel(status=["ok", "boundary"]).sum())
    forecasts = int(result["forecasts_failed"].sum())
    if invalid:
        yield (
            f"{invalid:,} of {int(fits.sum()):,} fits had no valid estimate. Their models' "
            "figures describe only the rest."
        )
    if forecasts:
        yield (
            f"In {forecasts:,} cases a procedure could not forecast a valid fit. Its figures "
            "describe only the rest."
        )
    if not (invalid or forecasts):
        yield f"All {int(fits.sum()):,} fits were valid."


def failure_messages(result: xr.Dataset) -> list[str]:
    return [
        f"{key}: {message}"
        for key, message in json.loads(result.attrs.get("failures", "{}")).items()
    ]


def precision(result: xr.Dataset) -> Iterator[str]:
    """How many replicates a smaller Monte Carlo error would take."""
    replications = int(result.attrs["replications"])
    if "coverage" not in result or result["coverage_mcse"].sel(sample="test").isnull().all():
        yield f"Halving the Monte Carlo errors would take {4 * replications:,} replications."
        return
    largest = 100 * float(result["coverage_mcse"].sel(sample="test").max())
    if largest > 0:
        target = next(
            goal
            for power in range(1, -12, -1)
            for goal in (5 * 10.0**power, 10.0**power)
            if goal < 0.8 * largest
        )
        needed = float(f"{replications * (largest / target) ** 2:.2g}")
        yield (
            f"With {replications:,} replications, the largest Monte Carlo error of held-out "
            f"coverage is {largest:.2g} points. Bringing it to {target:g} would take about "
            f"{needed:,.0f}."
        )


def study_findings(result: xr.Dataset) -> Iterator[str]:
    level = main_level(result) if "level" in result.dims else None
    if level and "coverage" in result:
        yield from _coverage(result, level)
    if "coverage_gap" in result or "log_score_gap" in result:
        yield from _optimism(result, level)
    if level and "total_coverage" in result:
        yield from _totals(result, level)
    if "bias" in result and "coverage" not in result:
        yield from _bias(result)
    yield from failures(result)
