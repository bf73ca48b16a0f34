"""What a study found about coefficients and their tests."""

import itertools
from collections.abc import Iterator

import pandas as pd
import xarray as xr

from simcount.data.design import INTERCEPT
from simcount.report.sentences import (
    Finding,
    extremes,
    fault,
    in_percent,
    levels_of,
    no_fault,
    note,
    where,
    worst_of_each_model,
)
from simcount.results.departures import against, figures, shares_against
from simcount.results.views import TESTED, is_null, percent

# In standard errors. A bias of this size costs a 95% interval half a point.
_NOTABLE_BIAS = 0.2
_INTERVALS = {"coef_coverage": "coefficients", "mean_coverage": "the mean"}


def confidence_intervals(result: xr.Dataset) -> Iterator[Finding]:
    for level, (name, what) in itertools.product(levels_of(result), _INTERVALS.items()):
        if name not in result:
            continue
        table = shares_against(figures(result, name, level=level), level, name == "coef_coverage")
        intervals = f"{percent(level)} confidence intervals for {what}"
        for row, extent in worst_of_each_model(result, table, -table["off by"]):
            term = row.get("term", "")
            text = (
                f"Under {row['model']}, {intervals} cover too little{extent} {in_percent(row)}"
                f"{term and f' for {term}'}{where(result, row)}."
            )
            yield fault(row, "coverage", term or "the mean", text)
        if len(table) and not (table["off by"] < 0).any():
            yield note(no_fault(table, level, f"No {intervals} fall short"), subject=what)


def _rejections(result: xr.Dataset, null: bool) -> Iterator[tuple[str, float, pd.DataFrame]]:
    """By what is tested and the level, where the null hypothesis is true or where it is not."""
    for level, (name, dim) in itertools.product(levels_of(result), reversed(TESTED.items())):
        if name in result:
            kept = result[name].where(is_null(result, name) == null)
            yield dim, level, figures(result.assign({name: kept}), name, level=level)


def sizes(result: xr.Dataset) -> Iterator[Finding]:
    for dim, level, table in _rejections(result, null=True):
        table = shares_against(table, 1 - level, binomial=True)
        tests = f"{percent(1 - level)} {'tests' if dim == 'term' else 'joint tests'}"
        for sign, side in ((1, "above"), (-1, "below")):
            for row, extent in worst_of_each_model(result, table, sign * table["off by"]):
                text = (
                    f"Under {row['model']}, the size of {tests} is {side} nominal{extent} "
                    f"{in_percent(row)} for {row[dim]}{where(result, row)}."
                )
                yield fault(row, "size", row[dim], text)
        if len(table) and not table["off by"].any():
            claim = f"The size of {tests} is nowhere off nominal"
            yield note(no_fault(table, 1 - level, claim), subject="size")


def power(result: xr.Dataset) -> Iterator[Finding]:
    for dim, level, table in _rejections(result, null=False):
        tested = table[table[dim] != INTERCEPT].groupby(["model", dim], sort=False)
        for (model, subject), own in tested:
            ends = [in_percent(row) + where(result, row) for row in extremes(own)]
            text = (
                f"Under {model}, the power of the {percent(1 - level)} test of {subject} "
                f"{'runs from' if len(ends) > 1 else 'is'} {' to '.join(ends)}."
            )
            yield note(text, model, subject)


def bias(result: xr.Dataset) -> Iterator[Finding]:
    if "bias" not in result:
        return
    table = against(figures(result, "bias"), 0)
    relative = table["off by"].abs() / (table["mcse"] * table["used"] ** 0.5)
    for row, _ in worst_of_each_model(result, table, relative - _NOTABLE_BIAS):
        text = (
            f"Under {row['model']}, the largest real bias is {row['value']:.3g} "
            f"(± {row['mcse']:.2g}), or {relative[row.name]:.2g} standard errors, in "
            f"{row['term']}{where(result, row)}."
        )
        yield fault(row, "bias", row["term"], text)
    if len(table) and not (relative > _NOTABLE_BIAS).any():
        text = f"No coefficient shows a bias of over {_NOTABLE_BIAS} of its standard error."
        yield note(text, subject="bias")
