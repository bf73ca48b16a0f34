"""Any statistic across a study's cells or, where nothing varies, across its models."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from simcount.data.design import INTERCEPT
from simcount.errors import InputError, suggestion
from simcount.plot.canvas import MOST_PANELS
from simcount.plot.chart import (
    GREY,
    Chart,
    Layer,
    Place,
    Scale,
    are_crowded,
    combinations,
    look,
    place_name,
    positions,
    rule,
    tick_names,
)
from simcount.plot.painter import figure_of
from simcount.plot.selection import select, varying, with_values
from simcount.results.views import INTERPOLATED, fair_coverage, own_statistics, varied

_USUAL = ("coverage_randomized", "coef_coverage", "total_coverage", "log_score")
_TITLES = {
    "coverage_randomized": "Randomized coverage",
    "coverage_exact": "Exact coverage",
    "limit_coverage_randomized": "Randomized coverage of upper limits",
    "total_coverage": "Coverage of the held-out total",
    "coef_coverage": "Coverage of coefficients",
    "rejection_rate": "Rejections by the calibration tests",
    "power": "Size or power",
    "hypothesis_power": "Size or power of joint tests",
}


def main_statistic(result: xr.Dataset) -> str | None:
    """What a study is most likely about."""
    held_out = result.sel(sample="test") if "sample" in result.dims else result
    names = (name for name in (*own_statistics(result), *_USUAL) if name in result)
    return next((name for name in names if held_out[name].notnull().any()), None)


def title_of(statistic: str) -> str:
    return _TITLES.get(statistic, statistic[0].upper() + statistic[1:].replace("_", " "))


def _nominal(statistic: str, levels: xr.DataArray) -> Layer | None:
    """In percent, for the statistics that are shares."""
    if "coverage" in statistic and not statistic.endswith("_gap"):
        return rule("nominal", 100 * levels)
    if statistic in ("power", "hypothesis_power", "rejection_rate"):
        return rule("nominal size", 100 - 100 * levels)
    return rule("nominal size", 50 - 50 * levels) if statistic.startswith("power_") else None


def with_target(result: xr.Dataset, statistic: str) -> tuple[xr.Dataset, str, list[Layer]]:
    """`value` and `reach`, which is twice its error; their unit; and where they should lie."""
    name = statistic
    if statistic == "coverage_randomized":
        result, name = fair_coverage(result), "coverage"
    figures = xr.Dataset({"value": result[name], "reach": 2 * result[f"{name}_mcse"]})
    if "level" in figures.dims and (nominal := _nominal(statistic, result["level"])):
        return 100 * figures, "Coverage (%)" if "coverage" in name else "Rejected (%)", [nominal]
    return figures, title_of(name), [rule("none", 0.0)] if name.endswith("bias") else []


def selected(result: xr.Dataset, statistic: str, selection: dict[str, Any]) -> xr.Dataset:
    """Unless they are selected, the intercept and the in-sample figures are left out."""
    if f"{statistic}_mcse" not in result:
        known = [str(name).removesuffix("_mcse") for name in result if "_mcse" in str(name)]
        raise InputError(
            f"This figure needs a result that has {statistic!r}. {suggestion(statistic, known)}"
        )
    dims = result[statistic].dims
    if "sample" in dims:
        selection = {"sample": "test"} | selection
    if "term" in dims and "term" not in selection:
        terms = with_values(result[statistic], "term")
        selection = selection | {"term": [term for term in terms if term != INTERCEPT] or terms}
    return select(result, "coverage" if statistic == _USUAL[0] else statistic, selection)


def series_name(result: xr.Dataset, statistic: str, place: Place) -> str:
    plain = statistic == _USUAL[0] and (
        INTERPOLATED in result[statistic].attrs or result[statistic].sel(place).isnull().all()
    )
    return place_name(place) + (" (not randomized)" if plain else "")


def _oracle(result: xr.Dataset, statistic: str, x: xr.DataArray, joined: bool) -> list[Layer]:
    if statistic not in ("coverage", "coverage_exact") or "coverage_oracle" not in result:
        return []
    y, text = 100 * result["coverage_oracle"], "true distribution (oracle)"
    return [Layer("line" if joined else "points", text, x, y, colour=GREY, marker="o", dashed=True)]


def curve_chart(
    result: xr.Dataset, statistic: str, x: str | None = None, to_scale: bool = True
) -> Chart:
    figures, unit, targets = with_target(result, statistic)
    dims, settings = [*map(str, figures["value"].dims)], varying(result)
    subjects = [dim for dim in dims if dim not in (*varied(result), "model", "procedure")]
    subjects = [dim for dim in subjects if dim not in ("level", "sample")]
    x = x or max(settings, key=lambda dim: result.sizes[dim], default=[*subjects, "model"][0])
    if x not in (choices := [*varied(result), *subjects, "model"]):
        raise InputError(f"x cannot be {x!r}. {suggestion(x, choices)}")
    lines = "procedure" if "procedure" in dims else "model"
    panels = [dim for dim in ("model", *subjects) if dim not in (x, lines)]
    # A setting that would make too many panels is left to be chosen.
    for dim in settings:
        if dim != x and math.prod(result.sizes[d] for d in (*panels, dim)) <= MOST_PANELS:
            panels.append(dim)
    title = title_of(statistic)
    if figures.sizes.get("sample") == 1:
        title += f", {place_name({'sample': figures['sample'].item()})}"
        figures = figures.squeeze("sample", drop=True)

    labels, numeric = result[x], result[x].dtype.kind in "if"
    if to_scale := to_scale and numeric and bool(np.isfinite(labels).all()):
        figures, labels = figures.sortby(x), labels.sortby(x)
        scale = Scale(x, log=bool(0 < 30 * labels.min() < labels.max()))
    else:
        scale = Scale(x if x in varied(result) else "", tick_names(labels))
    apart = [dim for dim in (lines, "sample") if dim in figures.dims and dim != x]
    coordinates = {dim: figures[dim].values.tolist() for dim in apart}
    series, layers = combinations(coordinates, apart), []
    for i, place in enumerate(series):
        own = figures.sel(place, drop=True)
        aside = positions(labels) if numeric else positions(labels, i, len(series))
        layers.append(
            Layer(
                "line" if numeric else "points",
                series_name(result, statistic, place),
                labels if to_scale else aside,
                own["value"],
                own["reach"],
                dashed=place.get("sample") == "train",
                model=place.get("model"),
                **look(coordinates[lines].index(place[lines]) if lines in place else 1),
            )
        )
    if not to_scale:
        layers += _oracle(result, statistic, positions(labels), numeric)
    return Chart(
        title,
        scale,
        Scale(unit),
        [*layers, *targets],
        along=[x],
        panels=panels,
        own_scale=panels[:1] if unit.endswith("(%)") else panels,
        columns=2 if panels and result.sizes[panels[-1]] in (2, 4) else 3,
        turned=not numeric and (x not in varied(result) or are_crowded(scale.names)),
    )


def curve(
    result: xr.Dataset, statistic: str | None = None, x: str | None = None, **selection: Any
) -> Figure:
    """Any statistic against the varied setting `x`, with bars of two Monte Carlo errors.

    Each procedure has a line or, if the statistic has none, each model. Unless selected, the
    intercept and the in-sample figures are left out.
    """
    statistic = statistic or main_statistic(result) or _USUAL[0]
    result = selected(result, statistic, selection)
    return figure_of(curve_chart(result, statistic, x), result)


def power_curve(
    result: xr.Dataset, x: str | None = None, statistic: str = "power", **selection: Any
) -> Figure:
    """How often each model's test rejects, against the varied setting `x`.

    `statistic` may also be `power_below`, `power_above` or `hypothesis_power`.
    """
    return curve(result, statistic, x, **selection)
