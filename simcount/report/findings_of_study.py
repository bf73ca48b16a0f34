"""What a study found. A difference is called real only when it exceeds its Monte Carlo error."""

import json
from collections.abc import Iterator

import pandas as pd
import xarray as xr

from simcount.report.findings_of_estimates import estimate_findings
from simcount.report.sentences import (
    MOST_SENTENCES,
    figures,
    in_percent,
    is_real,
    real_misses,
    where,
)
from simcount.results.views import (
    cell_name,
    config_of,
    fair_coverage,
    long_table,
    main_level,
    own_statistics,
    percent,
    replicates_run,
    varied,
)


def _verdict(result: xr.Dataset, cells: pd.DataFrame) -> str:
    """How one model and procedure stand against the level."""
    parts = []
    for sign, verb, extreme in ((-1, "falls short", "down"), (1, "is above nominal", "up")):
        side = cells[sign * cells["off by"] > 0]
        if len(side):
            worst = side.loc[side["off by"].abs().idxmax()]
            figure = in_percent(worst)
            spread = (
                f" in {len(side)} of {len(cells)} cells, {extreme} to" if len(cells) > 1 else ", at"
            )
            parts.append(f"{verb}{spread} {figure}{where(result, worst)}")
    return ", and ".join(parts) or "is nominal within Monte Carlo error"


def _coverage(result: xr.Dataset, level: float) -> Iterator[str]:
    fair, place = result.assign(fair_coverage(result)), {"level": level, "sample": "test"}
    table = figures(fair, "coverage", **place)
    table["randomized"] = long_table(fair, "randomized", **place)["randomized"]
    # This name has a space, so no varied setting can share it.
    table["off by"] = real_misses(table, level, binomial=False)
    models = list(table.groupby("model", sort=False))
    for model, own in models[:MOST_SENTENCES]:
        verdicts = [
            f"With {procedure}{'' if cells['randomized'].any() else ' (not randomized)'} it "
            f"{_verdict(result, cells)}."
            for procedure, cells in own.groupby("procedure", sort=False)
        ]
        yield (
            f"Model {model}, held-out randomized coverage of {percent(level)} intervals. "
            f"{' '.join(verdicts)}"
        )
    if len(models) > MOST_SENTENCES:
        yield f"The tables have {len(models) - MOST_SENTENCES} more models."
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
    table = figures(result, name, level=level)
    real = is_real(table["value"], table["mcse"], table["used"])
    flattered = table[real & (sign * table["value"] > 0)]
    what = "coverage" if sign < 0 else "log score"
    if len(flattered):
        worst = flattered.loc[flattered["value"].abs().idxmax()]
        scale, unit = (100, " points") if sign < 0 else (1, "")
        yield (
            f"An in-sample check flatters: held-out {what} is worse by up to "
            f"{scale * abs(worst['value']):.3g}{unit} "
            f"(± {scale * worst['mcse']:.2g}), for {worst['model']} with "
            f"{worst['procedure']}{where(result, worst)}."
        )
    elif len(table):
        yield f"Held-out {what} is nowhere worse than in-sample by more than Monte Carlo error."


def _totals(result: xr.Dataset, level: float) -> Iterator[str]:
    table = figures(result, "total_coverage", level=level)
    short = table[real_misses(table, level, binomial=True) < 0]
    worst = short.loc[short.groupby(["model", "procedure"], sort=False)["value"].idxmin()]
    lows = [
        f"{row['model']} with {row['procedure']} ({100 * row['value']:.1f}%)"
        for _, row in worst.iterrows()
    ]
    if lows:
        yield (
            "Intervals for the held-out total fall short, at worst, for "
            f"{', '.join(lows[:MOST_SENTENCES])}."
        )
    elif len(table):
        yield (
            f"No interval for the held-out total falls short of {percent(level)} by more than "
            "Monte Carlo error."
        )


def _own(result: xr.Dataset) -> Iterator[str]:
    for name in own_statistics(result)[:MOST_SENTENCES]:
        table = figures(result, name, sample="test")
        if len(table):
            ends = dict.fromkeys((table["value"].idxmin(), table["value"].idxmax()))
            span = ", to ".join(
                f"{row['value']:.4g} (± {row['mcse']:.2g}) for {row['model']} with "
                f"{row['procedure']}{where(result, row)}"
                for row in (table.loc[end] for end in ends)
            )
            yield f"Held out, {name} {'runs from' if len(ends) > 1 else 'is'} {span}."


def _capped(result: xr.Dataset) -> Iterator[str]:
    table, cap = long_table(result, "hit_cap"), result.attrs["replications"]
    capped = table.loc[table["hit_cap"], varied(result)]
    if len(capped) and not varied(result):
        yield f"The study hit the cap of {cap:,} replications before it reached the precision."
    elif len(capped):
        names = [cell_name(cell) for cell in capped[:MOST_SENTENCES].to_dict("records")]
        more = "; and others, which hit_cap marks" if len(capped) > len(names) else ""
        yield (
            f"{len(capped):,} of {int((replicates_run(result) > 0).sum()):,} cells hit the cap of "
            f"{cap:,} replications before they reached the precision: {'; '.join(names)}{more}."
        )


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
    if "hit_cap" in result:
        run = replicates_run(result)
        yield (
            f"The precision took {int(run.sum()):,} replicates in all, and at most "
            f"{int(run.max()):,} in a cell."
        )
        return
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
    asked = "coefficients" in config_of(result).get("statistics", ())
    yield from estimate_findings(result, level, asked)
    yield from _own(result)
    if "hit_cap" in result:
        yield from _capped(result)
    yield from failures(result)
