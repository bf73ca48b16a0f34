"""What a study found about coefficients and tests."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from simcount.data.design import INTERCEPT
from simcount.report.sentences import (
    MOST_SENTENCES,
    figures,
    in_percent,
    is_real,
    real_misses,
    where,
)
from simcount.results.views import TESTED, is_null, percent

# In standard errors. A bias of this size costs a 95% interval half a point.
_NOTABLE_BIAS = 0.2


def _worst_by_model(
    result: xr.Dataset, table: pd.DataFrame, misses: pd.Series, subject: str | None
) -> Iterator[tuple[str, str, str]]:
    """Each model that has a positive miss: its label, how many, and its largest."""
    faulty = [(model, own) for model, own in table.groupby("model") if misses[own.index].max() > 0]
    faulty.sort(key=lambda pair: -misses[pair[1].index].max())
    for model, own in faulty[:MOST_SENTENCES]:
        worst, count = own.loc[misses[own.index].idxmax()], (misses[own.index] > 0).sum()
        extent = f" in {count} of {len(own)} cases, at worst" if len(own) > 1 else ", at"
        about = f" for {worst[subject]}" if subject else ""
        yield str(model), extent, f"{in_percent(worst)}{about}{where(result, worst)}"


def _intervals(result: xr.Dataset, level: float, asked: bool) -> Iterator[str]:
    kinds = (("coef_coverage", "coefficients", "term"), ("mean_coverage", "the mean", None))
    for name, what, subject in kinds:
        if name not in result:
            continue
        table = figures(result, name, level=level)
        misses = real_misses(table, level, binomial=name == "coef_coverage")
        intervals = f"{percent(level)} confidence intervals for {what}"
        for model, extent, worst in _worst_by_model(result, table, -misses, subject):
            yield f"Model {model}: {intervals} cover too little{extent} {worst}."
        if asked and len(table) and not (misses < 0).any():
            yield f"No {intervals} fall short by more than Monte Carlo error."


def _tests(result: xr.Dataset, level: float, asked: bool) -> Iterator[str]:
    for name, dim in TESTED.items():
        if name not in result:
            continue
        asked |= dim == "hypothesis"
        null, nominal = is_null(result, name), percent(1 - level)
        sizes, powers = (
            figures(result.assign({name: result[name].where(kept)}), name, level=level)
            for kept in (null, ~null)
        )
        misses = real_misses(sizes, 1 - level, binomial=True)
        tests = f"{nominal} {'tests' if dim == 'term' else 'joint tests'}"
        for sign, fault in ((1, "above"), (-1, "below")):
            for model, extent, worst in _worst_by_model(result, sizes, sign * misses, dim):
                yield f"Model {model}: the size of {tests} is {fault} nominal{extent} {worst}."
        if asked and len(sizes) and not misses.any():
            yield f"The size of {tests} is nominal within Monte Carlo error."
        tested = list(powers[powers[dim] != INTERCEPT].groupby(["model", dim], sort=False))
        for (model, subject), own in tested[:MOST_SENTENCES] if asked else ():
            ends = dict.fromkeys((own["value"].idxmin(), own["value"].idxmax()))
            span = " to ".join(in_percent(own.loc[i]) + where(result, own.loc[i]) for i in ends)
            verb = "runs from" if len(ends) > 1 else "is"
            yield f"Model {model}: the power of the {nominal} test of {subject} {verb} {span}."


def _calibration_tests(result: xr.Dataset, level: float) -> Iterator[str]:
    table = figures(result, "rejection_rate", level=level, sample="test")
    misses, nominal = real_misses(table, 1 - level, binomial=True), percent(1 - level)
    for model, extent, worst in _worst_by_model(result, table, misses, "test"):
        yield (
            f"Model {model}: held-out calibration tests reject more than {nominal} of the time"
            f"{extent} {worst}. That is their power if the model is wrong, and their size if not."
        )
    if len(table) and not (misses > 0).any():
        yield f"No held-out calibration test rejects more than {nominal} of the time."


def _bias(result: xr.Dataset, asked: bool) -> Iterator[str]:
    table = figures(result, "bias")
    relative = table["value"].abs() / (table["mcse"] * table["used"] ** 0.5)
    notable = is_real(table["value"], table["mcse"], table["used"]) & (relative > _NOTABLE_BIAS)
    if notable.any():
        worst = table.loc[relative[notable].idxmax()]
        yield (
            f"Relative to its spread, the largest real bias is {worst['value']:.3g} (± "
            f"{worst['mcse']:.2g}), or {relative[notable].max():.2g} standard errors, in "
            f"{worst['term']} of {worst['model']}{where(result, worst)}."
        )
    elif asked and len(table):
        yield f"No coefficient shows a bias of over {_NOTABLE_BIAS} of its standard error."


def estimate_findings(result: xr.Dataset, level: float | None, asked: bool) -> Iterator[str]:
    """Faults are always given. Power, and the lack of a fault, only if they were `asked` about."""
    if level:
        yield from _intervals(result, level, asked)
        yield from _tests(result, level, asked)
    if "bias" in result:
        yield from _bias(result, asked)
    if level and "rejection_rate" in result:
        yield from _calibration_tests(result, level)
