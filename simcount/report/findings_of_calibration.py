"""What a study found about held-out calibration: groups, frequencies, PIT, scores and tests."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from simcount.config.settings import category_names
from simcount.report.sentences import (
    Finding,
    fault,
    in_percent,
    in_units,
    levels_of,
    no_fault,
    note,
    where,
    worst_of_each_model,
)
from simcount.results.departures import against, figures, observed_against, shares_against
from simcount.results.views import percent, stratum_name, varied

# A real gap matters from this share of what was expected.
_NOTABLE = 0.1


def _notable(table: pd.DataFrame, expected: pd.Series | float) -> pd.Series:
    """Gaps that are real and large, on a scale on which counts have even errors."""
    gap = table["off by"].abs()
    return (gap / np.sqrt(expected + table["value"])).where(gap > _NOTABLE * expected, 0)


def _clean(what: str, subject: str) -> Finding:
    text = f"Held out, no {what} is off by over {_NOTABLE:.0%} and beyond Monte Carlo error."
    return note(text, subject=subject)


def groups(result: xr.Dataset) -> Iterator[Finding]:
    for dim in ("stratum", "group"):
        if f"{dim}_observed" not in result:
            continue
        table = observed_against(result, f"{dim}_observed", f"{dim}_predicted")
        gaps = _notable(table, table["expected value"])
        for row, _ in worst_of_each_model(result, table, gaps):
            who = f"{stratum_name(result)} = {row[dim]}"
            if dim == "group":
                who = f"group {row[dim]} of {result.sizes[dim]} by predicted mean"
            text = (
                f"Held out, {row['model']} {'under' if row['off by'] > 0 else 'over'}-predicts "
                f"{who}{where(result, row)}: the mean count is {in_units(row)} against "
                f"{row['expected value']:.4g}."
            )
            yield fault(row, "slope" if dim == "group" else "level", row[dim], text)
        if len(table) and not gaps.any():
            by = "predicted mean" if dim == "group" else stratum_name(result)
            yield _clean(f"mean count of a group by {by}", dim)


def frequencies(result: xr.Dataset) -> Iterator[Finding]:
    if "frequency_expected" not in result:
        return
    table = observed_against(result, "frequency_observed", "frequency_expected")
    edges = result["category"].values.tolist()
    names = dict(zip(edges, category_names(edges), strict=True))
    gaps = _notable(table, table["expected value"])
    for row, _ in worst_of_each_model(result, table, gaps):
        text = (
            f"Held out, {row['model']} with {row['procedure']} expects a count of "
            f"{names[row['category']]} in {row['expected value']:.3g} rows{where(result, row)}, "
            f"but {in_units(row)} have one."
        )
        yield fault(row, "frequencies", names[row["category"]], text)
    if len(table) and not gaps.any():
        yield _clean("frequency of a count", "frequencies")


def pit(result: xr.Dataset) -> Iterator[Finding]:
    if "pit" not in result:
        return
    flat = 1 / result.sizes["bin"]
    table = against(figures(result, "pit", sample="test"), flat)
    gaps = _notable(table, flat).where(table["mcse"] > 0, 0)
    for row, _ in worst_of_each_model(result, table, gaps):
        low = flat * result.indexes["bin"].get_loc(row["bin"])
        text = (
            f"The held-out PIT of {row['model']} with {row['procedure']} is not flat"
            f"{where(result, row)}: {in_percent(row)} of it lies from {low:.2g} to "
            f"{low + flat:.2g}, in place of {100 * flat:.3g}%."
        )
        yield fault(row, "pit", row["procedure"], text)
    if len(table) and not gaps.any():
        yield _clean("bin of the PIT histogram", "pit")


def scores(result: xr.Dataset) -> Iterator[Finding]:
    if "log_score" not in result or not len(table := figures(result, "log_score", sample="test")):
        return
    means = table.groupby(["model", "procedure"], sort=False)["value"].agg(["mean", "size"])
    means = means.loc[means["size"] == means["size"].max(), "mean"].sort_values()
    named = [f"{mean:.4g} for {' with '.join(pair)}" for pair, mean in means.items()]
    span = f"runs from {named[0]}, the best, to {named[-1]}" if named[1:] else f"is {named[0]}"
    averaged = ", averaged over cells," if varied(result) else ""
    yield note(f"The held-out log score{averaged} {span}.", means.index[0][0], "scores")


def tests(result: xr.Dataset) -> Iterator[Finding]:
    for level in levels_of(result, "rejection_rate"):
        nominal = percent(1 - level)
        for sample, name in (("test", "held-out"), ("train", "in-sample")):
            table = figures(result, "rejection_rate", level=level, sample=sample)
            table = shares_against(table, 1 - level, binomial=True)
            for row, extent in worst_of_each_model(result, table, table["off by"]):
                text = (
                    f"Under {row['model']}, {name} calibration tests reject more than {nominal} of "
                    f"the time{extent} {in_percent(row)} for {row['test']}{where(result, row)}. "
                    "Where the model is wrong that is their power, and where it is right they are "
                    "false alarms."
                )
                yield fault(row, "rejections", row["test"], text)
            for model, own in table.groupby("model", sort=False):
                if not (own["off by"] > 0).any():
                    claim = f"Under {model}, no {name} calibration test rejects over {nominal}"
                    yield note(no_fault(own, 1 - level, claim), model, "tests")
