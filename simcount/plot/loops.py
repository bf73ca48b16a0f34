"""A statistic in every cell of a study, in one row."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simcount.arrays import Bools
from simcount.errors import InputError
from simcount.plot import canvas
from simcount.plot.canvas import key, styled
from simcount.plot.chart import GREY, colour, combinations, place_name
from simcount.plot.curves import main_statistic, selected, series_name, title_of, with_target
from simcount.plot.lettering import wrapped
from simcount.plot.selection import varying
from simcount.results.views import label, main_level, replicates_run, varied

_TARGET: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": "--"}
_MOST_PANELS = 3


def _staircases(axis: Axes, result: xr.Dataset, settings: list[str], run: Bools) -> None:
    """Under the figures, a line for each setting that steps up through its values."""
    positions = np.indices([result.sizes[dim] for dim in settings]).reshape(len(settings), -1)
    for row, dim in enumerate(settings):
        steps = positions[row, run] / (result.sizes[dim] - 1)
        axis.stairs(0.4 * steps - row, baseline=None, color=GREY, linewidth=0.9)
        values = ", ".join(map(label, result[dim].values.tolist()))
        axis.text(0, 0.5 - row, wrapped(f"{dim}: {values}", 110, 1), fontsize=8)
    axis.set_ylim(0.9 - len(settings), 0.95)
    axis.set_axis_off()


@styled
def nested_loop(result: xr.Dataset, statistic: str | None = None, **selection: Any) -> Figure:
    """A statistic in every cell, in the order of nested loops over the varied settings.

    The grey steps below say where each setting stands. Excluded cells are skipped.
    """
    statistic = statistic or main_statistic(result) or "coverage_randomized"
    result = selected(result, statistic, selection)
    if not (settings := varying(result)):
        raise InputError("A nested-loop plot needs a study that varies something.")
    if "level" in result.dims:
        result = result.sel(level=[main_level(result)])
    figures, unit, targets = with_target(result, statistic)
    value = figures["value"].transpose(*settings, ...)
    labels = {str(dim): value[dim].values.tolist() for dim in value.dims}
    methods = [dim for dim in ("model", "procedure") if dim in labels]
    apart = [dim for dim in labels if dim not in (*methods, *varied(result))]
    lines, places = (
        [place for place in combinations(labels, dims) if value.sel(place).notnull().any()]
        for dims in (methods, apart)
    )
    places, omitted = canvas.some_of(places, _MOST_PANELS)
    run = np.ravel(replicates_run(result).transpose(*settings, ...).values > 0)
    heights = [2.2] * len(places) + [0.42 * len(settings)]
    figure = Figure((canvas.WIDTH, 1.2 + sum(heights)), layout="constrained")
    *axes, below = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    figure.suptitle(wrapped(f"{title_of(statistic)}, by cell{omitted}", 95), x=0.01, ha="left")
    for axis, place in zip(axes, places, strict=True):
        for position, line in enumerate(lines):
            values = np.ravel(value.sel(place | line).values)
            axis.stairs(values[run], baseline=None, color=colour(position), linewidth=1.2)
        for target in targets:
            axis.axhline(target.numbers["y"].item(), **_TARGET)
        axis.set_title(wrapped(place_name(place), 95, 1), loc="left")
        axis.set_ylabel(wrapped(unit, 30, 2))
        axis.set_xticks([])
    _staircases(below, result, settings, run)
    keys = [
        key(series_name(result, statistic, line), color=colour(position))
        for position, line in enumerate(lines)
    ]
    canvas.legend(figure, keys + [key(target.label, **_TARGET) for target in targets])
    return figure
