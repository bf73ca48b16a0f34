"""The one small table of an answer."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from simcount.data.design import INTERCEPT
from simcount.report.sentences import NOTE, Finding, cell_of, extremes
from simcount.report.table import Table, number, share, with_error
from simcount.results.departures import figures
from simcount.results.standings import HOLDS, SHORT, UNCLEAR, Standing, standings, tolerance
from simcount.results.views import (
    fair_coverage,
    is_null,
    main_level,
    own_statistics,
    percent,
    varied,
)

MOST_ROWS = 10
_NAME = "overview"
# In the order in which a study is likely to be about them.
_STATISTICS = {
    "hypothesis_power": "Size and power of {rate} joint tests, in percent",
    "power": "Size and power of {rate} tests, in percent",
    "coef_coverage": "Coverage of {level} confidence intervals, in percent",
    "rejection_rate": "Held-out rejections at {rate}, in percent",
    "total_coverage": "Coverage of {level} intervals for the held-out total, in percent",
    "log_score": "Held-out log score",
    "calibration_slope": "Held-out calibration slope",
}


def _verdict(one: Standing) -> str:
    if one.verdict == UNCLEAR:
        return "cannot tell"
    if one.cells_run == 1 or one.count(HOLDS) == one.cells_run:
        return one.verdict
    word = "short" if one.verdict == SHORT else HOLDS
    more = "+" if one.count(UNCLEAR) else ""
    return f"{word} in {one.count(one.verdict):,}{more} of {one.cells_run:,}"


def _standings(result: xr.Dataset, name: str) -> Table | None:
    if name not in result or not (ranked := standings(result, level := main_level(result), name)):
        return None
    rows = []
    for one in ranked:
        ends = [one.lowest, one.highest] if one.cells_run > 1 else [one.lowest]
        procedure = one.procedure + ("" if one.lowest["randomized"] else " (not randomized)")
        rows.append(
            [one.model, procedure, _verdict(one)]
            + [share(row["value"], row["mcse"]) for row in ends]
            + [number(one.cells["its width"].median())]
        )
    ends = ["lowest cell", "highest cell"] if ranked[0].cells_run > 1 else ["coverage"]
    what, size = ("intervals", "width") if name == "coverage" else ("upper limits", "limit")
    return Table(
        _NAME,
        f"Held-out randomized coverage of {percent(level)} {what}, in percent, best first",
        ["model", "procedure", "verdict"],
        [*ends, size],
        rows,
        [
            f"To hold is to reach {percent(round(level - tolerance(level), 9))}. Brackets and ± "
            "give one Monte Carlo error."
        ],
    )


def _ranges(result: xr.Dataset, name: str, title: str) -> Table | None:
    """A statistic's lowest and highest cells, for each model and whatever else it is of."""
    if name not in result:
        return None
    level = main_level(result) if "level" in result[name].dims else None
    labels = [str(d) for d in result[name].dims if d not in (*varied(result), "level", "sample")]
    place: dict[str, object] = {"sample": "test"} | ({"level": level} if level else {})
    table = figures(result, name, **place)
    if name.endswith("power"):
        null = result[name].where(is_null(result, name))
        sizes = figures(result.assign({name: null}), name, **place)
        table["which is"] = np.where(table.index.isin(sizes.index), "size", "power")
        table = table[table[labels[-1]] != INTERCEPT]
        labels.append("which is")
    style = share if level else with_error
    rows = []
    for names, own in table.groupby(labels, sort=False):
        ends = extremes(own)
        row = [*map(str, names)]
        if varied(result):
            for end in (ends[0], ends[-1]):
                row += [style(end["value"], end["mcse"]), cell_of(result, end)]
        else:
            row.append(style(ends[0]["value"], ends[0]["mcse"]))
        rows.append(row)
    if level:
        title = title.format(level=percent(level), rate=percent(1 - level))
    headers = ["lowest", "at", "highest", "at"] if varied(result) else ["value"]
    notes = ["Brackets and ± give one Monte Carlo error."]
    return Table(_NAME, title, labels, headers, rows, notes) if rows else None


def of_study(result: xr.Dataset) -> Table | None:
    titles = {name: f"Held-out {name}" for name in own_statistics(result)} | _STATISTICS
    table = _standings(result, "coverage") or _standings(result, "limit_coverage")
    for name, title in titles.items():
        table = table or _ranges(result, name, title)
    return table and table.shortened(MOST_ROWS)


def _behind(result: xr.Dataset, model: str, chosen: str, procedures: dict[str, str]) -> str:
    def score(label: str) -> float:
        place = {"model": label, "procedure": procedures[label], "sample": "test"}
        return float(result["log_score"].sel(place))

    if model == chosen or "log_score_paired_mcse" not in result:
        return number(score(model))
    place = {"model": model, "procedure": procedures[model]}
    other = {"other_model": chosen, "other_procedure": procedures[chosen]}
    gap = score(model) - score(chosen)
    text = with_error(gap, float(result["log_score_paired_mcse"].sel(place | other)))
    return f"+{text}" if gap >= 0 else text


def main_procedure(result: xr.Dataset, model: str) -> str:
    """`integrated` where the model has it, and otherwise its first."""
    own = result["coverage"].sel(model=model).dropna("procedure", how="all")["procedure"]
    labels = own.values.tolist() or result["procedure"].values.tolist()
    return "integrated" if "integrated" in labels else labels[0]


def _fault(one: Finding) -> str:
    return f"levels of {one.subject.partition(' = ')[0]}" if one.kind == "level" else one.kind


def of_data(result: xr.Dataset, found: Sequence[Finding]) -> Table:
    models, level = result["model"].values.tolist(), main_level(result)
    chosen = result.attrs.get("recommended", models[0])
    procedures = {model: main_procedure(result, model) for model in models}
    fair = fair_coverage(result).sel(level=level)
    coverage = fair["coverage"]
    what = "Randomized coverage" if fair["randomized"].any() else "Coverage"
    samples = coverage.dropna("sample", how="all")["sample"].values.tolist()
    rows = []
    for model in sorted(models, key=lambda model: model != chosen):
        own = coverage.sel(model=model, procedure=procedures[model])
        kinds = dict.fromkeys(
            _fault(one) for one in found if one.model == model and one.kind != NOTE
        )
        faults = ", ".join(kinds) or "none" if own.notnull().any() else "not fitted"
        row = [model, faults] if "findings_table" in result.attrs else [model]
        row += [with_error(100 * float(own.sel(sample=name)), np.nan, 1) for name in samples]
        rows.append([*row, _behind(result, model, chosen, procedures)])
    names = {"train": "in-sample", "test": "held out"}
    notes = []
    if len(models) > 1 and "log_score_paired_mcse" in result:
        notes.append(f"Other log scores are differences from that of {chosen}, with their errors.")
    table = Table(
        _NAME,
        f"{what} of {percent(level)} intervals in percent, and held-out log score",
        ["model", "faults"] if "findings_table" in result.attrs else ["model"],
        [*(names[name] for name in samples), "log score"],
        rows,
        notes,
    )
    return table.without_empty_columns().shortened(MOST_ROWS)
