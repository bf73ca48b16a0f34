"""What a study found. A difference is called real only when it exceeds its Monte Carlo error."""

import json
from collections.abc import Iterator

import xarray as xr

from simcount.report import findings_of_calibration as calibration
from simcount.report import findings_of_estimates as estimates
from simcount.report import findings_of_intervals as intervals
from simcount.report.sentences import MOST_NAMED, NOTE, Finding, extremes, in_units, note, where
from simcount.results.departures import figures
from simcount.results.views import cell_name, long_table, own_statistics, replicates_run, varied


def _own(result: xr.Dataset) -> Iterator[Finding]:
    for name in own_statistics(result):
        if len(table := figures(result, name, sample="test")):
            ends = [
                f"{in_units(row)} for {row['model']} with {row['procedure']}{where(result, row)}"
                for row in extremes(table)
            ]
            verb = "runs from" if len(ends) > 1 else "is"
            yield note(f"Held out, {name} {verb} {', to '.join(ends)}.", subject=name)


def _capped(result: xr.Dataset) -> Iterator[str]:
    table, cap = long_table(result, "hit_cap"), result.attrs["replications"]
    capped = table.loc[table["hit_cap"], varied(result)]
    if len(capped) and not varied(result):
        yield f"The study hit the cap of {cap:,} replications before it reached the precision."
    elif len(capped):
        names = [cell_name(cell) for cell in capped[:MOST_NAMED].to_dict("records")]
        more = "; and others, which hit_cap marks" if len(capped) > len(names) else ""
        yield (
            f"{len(capped):,} of {int((replicates_run(result) > 0).sum()):,} cells hit the cap of "
            f"{cap:,} replications before they reached the precision: {'; '.join(names)}{more}."
        )


def _cautions(result: xr.Dataset) -> Iterator[Finding]:
    """What the figures leave out, or fell short of."""
    fits = result["fits"]
    if invalid := int(fits.sum() - fits.sel(status=["ok", "boundary"]).sum()):
        text = f"{invalid:,} of {int(fits.sum()):,} fits had no valid estimate."
        yield note(f"{text} Their models' figures describe only the rest.", subject="failed")
    if forecasts := int(result["forecasts_failed"].sum()):
        text = f"In {forecasts:,} cases a procedure could not forecast a valid fit."
        yield note(f"{text} Its figures describe only the rest.", subject="failed")
    if "hit_cap" in result:
        yield from (note(text, subject="precision") for text in _capped(result))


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


# In the order in which they matter.
_TOPICS = {
    "recommendation": intervals.recommendation,
    "own": _own,
    "coverage": intervals.coverage,
    "limits": intervals.limits,
    "totals": intervals.totals,
    "optimism": intervals.optimism,
    "power": estimates.power,
    "size": estimates.sizes,
    "confidence": estimates.confidence_intervals,
    "bias": estimates.bias,
    "tests": calibration.tests,
    "groups": calibration.groups,
    "frequencies": calibration.frequencies,
    "pit": calibration.pit,
    "scores": calibration.scores,
    "discreteness": intervals.discreteness,
    "cautions": _cautions,
}


def findings_by_topic(result: xr.Dataset) -> dict[str, list[Finding]]:
    return {topic: list(find(result)) for topic, find in _TOPICS.items()}


def most_serious_first(by_topic: dict[str, list[Finding]]) -> list[Finding]:
    found = [finding for own in by_topic.values() for finding in own]
    return sorted(found, key=lambda finding: finding.kind == NOTE)
