"""Figures of the coefficients' estimates."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.special import ndtri

from simcount.errors import InputError
from simcount.plot import canvas
from simcount.plot.canvas import key, styled
from simcount.plot.chart import colour, combinations
from simcount.plot.selection import select, usual_place
from simcount.results.views import cell_name, percent, varied

_MOST_INTERVALS = 300


@styled
def zip_plot(result: xr.Dataset, **selection: Any) -> Figure:
    """Each replicate's error ± z standard errors, ranked by its distance from the truth.

    The colour says whether the interval by the model's own `inference` holds the truth, so it
    changes near the achieved coverage. The study must keep its replicates.
    """
    if "bias_replicates" not in result:
        raise InputError(
            "A zip plot needs keep_replicates = true and the 'coefficients' statistics."
        )
    result = select(result, "bias_replicates", selection)
    at = usual_place(result)
    result, cell = result.sel(at), cell_name({dim: at[dim] for dim in varied(result)})
    drawable = (
        (result["bias_replicates"] + result["model_se_replicates"]).notnull().any("replicate")
    )
    labels = {dim: result[dim].values.tolist() for dim in ("model", "term")}
    places = [place for place in combinations(labels, list(labels)) if drawable.sel(place)]
    if not places:
        raise InputError("A zip plot needs a term that has a true value and a standard error.")
    places, omitted = canvas.some_of(places)
    level = float(result["level"])
    heading = (
        f"Estimates ± z standard errors, and whether the model's {percent(level)} interval holds "
        f"the truth{f', at {cell}' if cell else ''}{omitted}"
    )
    titles = [f"{place['model']}: {place['term']}" for place in places]
    figure, axes = canvas.panels(
        titles, heading, ("Estimate minus truth", "Centile of |error| / se"), sharey=True
    )
    for axis, place in zip(axes, places, strict=True):
        error, se, covers = (
            result[f"{name}_replicates"].sel(place).values.ravel()
            for name in ("bias", "model_se", "coef_coverage")
        )
        known = ~np.isnan(error + se)
        error, se, covers = error[known], se[known], covers[known]
        order = np.argsort(np.abs(error) / se)
        ranks = np.unique(np.linspace(0, len(order) - 1, _MOST_INTERVALS).round().astype(int))
        error, reach = error[order[ranks]], ndtri((1 + level) / 2) * se[order[ranks]]
        colours = [colour(int(held == 1)) for held in covers[order[ranks]]]
        axis.hlines(
            100 * (ranks + 0.5) / len(order), error - reach, error + reach, colours, linewidth=0.5
        )
        axis.axvline(0, color="black", linewidth=0.8)
        axis.axhline(100 * level, color="black", linewidth=0.8, linestyle="--")
        axis.set_xlim(np.array([-1.1, 1.1]) * np.quantile(np.abs(error) + reach, 0.98))
        axis.locator_params(axis="x", nbins=5)
    nominal = key("nominal", color="black", linewidth=0.8, linestyle="--")
    canvas.legend(
        figure,
        [key("holds the truth", color=colour(1)), key("misses it", color=colour(0)), nominal],
    )
    return figure
