"""Any statistic of a study across its cells."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simcount.data.design import INTERCEPT
from simcount.errors import InputError, suggestion
from simcount.plot import canvas
from simcount.plot.canvas import GREY, colour, key, marker, styled
from simcount.results.views import label, own_statistics, percent, replicates_run, varied

_REFERENCE: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": "--"}
_USUAL = ("coverage_randomized", "coef_coverage", "total_coverage", "log_score")
_MOST_LOOPED_PANELS = 3


class _Shown(NamedTuple):
    """One statistic, ready to draw."""

    result: xr.Dataset
    value: xr.DataArray
    reach: xr.DataArray  # twice its error
    name: str
    reference: tuple[str, float] | None  # where a faultless method would lie
    lines: list[dict[str, Any]]  # models, and procedures if it has them
    apart: list[str]  # its other dimensions, which get panels


def main_statistic(result: xr.Dataset) -> str | None:
    """What a study is most likely about."""
    held_out = result.sel(sample="test") if "sample" in result.dims else result
    names = (name for name in (*own_statistics(result), *_USUAL) if name in result)
    return next((name for name in names if held_out[name].notnull().any()), None)


def _reference(statistic: str, result: xr.Dataset) -> tuple[str, float] | None:
    if "level" not in result[statistic].coords:
        return None
    level = 100 * float(result["level"])
    if "coverage" in statistic and not statistic.endswith("_gap"):
        return "nominal", level
    if statistic in ("power", "hypothesis_power", "rejection_rate"):
        return "nominal size", 100 - level
    return ("nominal size", (100 - level) / 2) if statistic.startswith("power_") else None


def _shown(result: xr.Dataset, statistic: str | None, selection: dict[str, Any]) -> _Shown:
    statistic = statistic or main_statistic(result) or _USUAL[0]
    if f"{statistic}_mcse" not in result or "fits" not in result:
        known = [str(name).removesuffix("_mcse") for name in result if "_mcse" in str(name)]
        raise InputError(
            f"This figure needs a study that has {statistic!r}. {suggestion(statistic, known)}"
        )
    dims = result[statistic].dims
    if "sample" in dims:
        selection = {"sample": "test"} | selection
    if "term" in dims and "term" not in selection:
        valued = result[statistic].dropna("term", how="all")["term"].values
        selection = selection | {"term": [term for term in valued if term != INTERCEPT] or valued}
    result, _ = canvas.select(result, statistic, selection)
    value, reach, name = result[statistic], 2 * result[f"{statistic}_mcse"], statistic
    reference = _reference(statistic, result) if "level" in dims else None
    if reference:
        value, reach, name = 100 * value, 100 * reach, f"{statistic} (%)"
    elif statistic.endswith("bias"):
        reference = "none", 0.0
    methods = [dim for dim in ("model", "procedure") if dim in dims]
    lines = [at for at in canvas.combinations(result, methods) if value.sel(at).notnull().any()]
    if not lines:
        raise InputError(f"This figure needs {statistic!r}, which has no values.")
    apart = [str(dim) for dim in value.dims if dim not in (*methods, *varied(result))]
    return _Shown(result, value, reach, name.replace("_", " "), reference, lines, apart)


def _heading(shown: _Shown) -> str:
    name = shown.name.removesuffix(" (%)")
    level = f", level {percent(float(shown.result['level']))}" if name != shown.name else ""
    return name[0].upper() + name[1:] + level


def _style(position: int) -> dict[str, Any]:
    return {"color": colour(position), "marker": marker(position)}


def _finish(figure: Figure, axes: list[Axes], shown: _Shown, **style: Any) -> None:
    keys = [
        key(canvas.panel_name(line) or shown.name, **_style(position) | style)
        for position, line in enumerate(shown.lines)
    ]
    if shown.reference:
        keys.append(key(shown.reference[0], **_REFERENCE))
        for axis in axes:
            axis.axhline(shown.reference[1], **_REFERENCE)
    canvas.legend(figure, keys)


def _panels_with_values(shown: _Shown, dims: list[str]) -> list[dict[str, Any]]:
    places = canvas.combinations(shown.result, dims)
    return [place for place in places if shown.value.sel(place).notnull().any()]


@styled
def curve(
    result: xr.Dataset, statistic: str | None = None, x: str | None = None, **selection: Any
) -> Figure:
    """Any statistic against the varied setting `x`, with bars of two Monte Carlo errors.

    Each model and procedure has a line. Unless selected, the intercept and the in-sample figures
    are left out.
    """
    shown = _shown(result, statistic, selection)
    result, settings = shown.result, canvas.varying(shown.result)
    x = x or max(settings, key=lambda dim: result.sizes[dim], default=None)
    if x is not None and x not in varied(result):
        raise InputError(f"x cannot be {x!r}. {suggestion(x, varied(result))}")
    others = [*shown.apart, *(dim for dim in settings if dim != x)]
    places, omitted = canvas.some_of(_panels_with_values(shown, others))
    figure, axes = canvas.panels(
        [*map(canvas.panel_name, places)],
        f"{_heading(shown)}, with two Monte Carlo errors{omitted}",
        (x or "", shown.name),
        sharex=True,
        sharey=shown.name.endswith("(%)"),
    )
    labels = result[x].values if x else np.array([""])
    to_scale = labels.dtype.kind in "if" and bool(np.isfinite(labels).all())
    order = labels.argsort() if to_scale else np.arange(len(labels))
    for axis, place in zip(axes, places, strict=True):
        for position, line in enumerate(shown.lines):
            value, reach = (
                np.ravel(part.sel(place | line).values)[order]
                for part in (shown.value, shown.reach)
            )
            if labels.dtype.kind in "if":
                across, joined = labels[order] if to_scale else order, "-"
            else:
                across, joined = order + 0.5 * ((position + 0.5) / len(shown.lines) - 0.5), "none"
            known = ~np.isnan(value)
            axis.errorbar(
                across[known], value[known], reach[known], linestyle=joined, **_style(position)
            )
        if not to_scale:
            canvas.set_categories(axis, labels.tolist(), 90 // min(len(axes), 3))
            axis.set_xlim(-0.5, len(labels) - 0.5)
        elif 0 < 30 * labels.min() < labels.max():
            axis.set_xscale("log")
            axis.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
            axis.tick_params(axis="x", which="minor", labelbottom=False)
        else:
            axis.locator_params(axis="x", nbins=5)
    _finish(figure, axes, shown)
    return figure


def power_curve(
    result: xr.Dataset, x: str | None = None, statistic: str = "power", **selection: Any
) -> Figure:
    """How often each model's test rejects, against the varied setting `x`.

    `statistic` may also be `power_below`, `power_above` or `hypothesis_power`.
    """
    return curve(result, statistic, x, **selection)


def _staircases(axis: Axes, result: xr.Dataset, settings: list[str], run: np.ndarray) -> None:
    """Under the figures, a line for each setting that steps up through its values."""
    positions = np.indices([result.sizes[dim] for dim in settings]).reshape(len(settings), -1)
    for row, dim in enumerate(settings):
        steps = positions[row, run] / (result.sizes[dim] - 1)
        axis.stairs(0.4 * steps - row, baseline=None, color=GREY, linewidth=0.9)
        values = ", ".join(map(label, result[dim].values.tolist()))
        axis.text(0, 0.5 - row, canvas.wrapped(f"{dim}: {values}", 110, 1), fontsize=8)
    axis.set_ylim(0.9 - len(settings), 0.95)
    axis.set_axis_off()


@styled
def nested_loop(result: xr.Dataset, statistic: str | None = None, **selection: Any) -> Figure:
    """A statistic in every cell, in the order of nested loops over the varied settings.

    The grey steps below say where each setting stands. Excluded cells are skipped.
    """
    shown = _shown(result, statistic, selection)
    if not (settings := canvas.varying(shown.result)):
        raise InputError("A nested-loop plot needs a study that varies something.")
    run = np.ravel(replicates_run(shown.result).transpose(*settings, ...).values > 0)
    places, omitted = canvas.some_of(_panels_with_values(shown, shown.apart), _MOST_LOOPED_PANELS)
    heights = [2.2] * len(places) + [0.42 * len(settings)]
    figure = Figure((canvas.WIDTH, 1.2 + sum(heights)), layout="constrained")
    *axes, below = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    figure.suptitle(canvas.wrapped(f"{_heading(shown)}, by cell{omitted}", 95), x=0.01, ha="left")
    for axis, place in zip(axes, places, strict=True):
        for position, line in enumerate(shown.lines):
            values = np.ravel(shown.value.sel(place | line).transpose(*settings, ...).values)
            axis.stairs(values[run], baseline=None, color=colour(position), linewidth=1.2)
        axis.set_title(canvas.wrapped(canvas.panel_name(place), 95, 1), loc="left")
        axis.set_ylabel(canvas.wrapped(shown.name, 30, 2))
        axis.set_xticks([])
    _staircases(below, shown.result, settings, run)
    _finish(figure, axes, shown, marker="")
    return figure
