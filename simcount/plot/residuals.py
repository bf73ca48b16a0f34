"""Figures of the held-out rows of a check or an assessment."""

import json
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.special import ndtri

from simcount.errors import InputError, suggestion
from simcount.plot.chart import GREY, Chart, Layer, Scale, look, positions, rule
from simcount.plot.painter import figure_of
from simcount.plot.selection import select
from simcount.results.views import by_levels


def qq_chart(result: xr.Dataset) -> Chart:
    observed, share = result["residual_quantile"], result["probability"]
    normal = share.copy(data=ndtri(share.values))
    rows = result["band_rows"].isel(covariate=0, drop=True).sum("band")
    density = np.exp(-(normal**2) / 2) / np.sqrt(2 * np.pi)
    reach = (2 * (share * (1 - share) / rows) ** 0.5 / density).where(observed.notnull())
    limits = [
        Layer("line", "two standard errors", normal, normal + side, colour=GREY, dashed=True)
        for side in (-reach, reach)
    ]
    layers = [
        Layer("points", "held-out rows", normal, observed, **look(1)),
        Layer("diagonal", "true forecast", y=xr.DataArray(0.0), colour=GREY),
    ]
    return Chart(
        "QQ plot of quantile residuals",
        Scale("Normal quantile"),
        Scale("Residual quantile"),
        layers + limits,
        along=["probability"],
        panels=["model"],
    )


def qq(result: xr.Dataset, **selection: Any) -> Figure:
    """Quantiles of the held-out quantile residuals, against those of a true forecast."""
    result = select(result, "residual_quantile", selection)
    return figure_of(qq_chart(result), result)


def residual_chart(result: xr.Dataset, covariate: str) -> Chart:
    own = result.sel(covariate=covariate, drop=True)
    x, reach = own["band_center"], 2 / own["band_rows"] ** 0.5
    scale = Scale(covariate)
    if starts := json.loads(own["band_center"].attrs.get("times", "{}")).get(covariate):
        x, scale = x.notnull().cumsum("band") - 1, Scale(f"{covariate}, from", starts)
    return Chart(
        f"Binned residuals against {covariate}",
        scale,
        Scale("Mean quantile residual"),
        [
            Layer("line", "held-out rows", x, own["band_residual"], reach, **look(1)),
            rule("true forecast", 0.0),
        ],
        along=["band"],
        panels=["model"],
    )


def binned_residuals(
    result: xr.Dataset, covariate: str = "predicted mean", **selection: Any
) -> Figure:
    """The mean quantile residual in bands of a numeric covariate, of time or of the prediction."""
    result = select(result, "band_residual", selection | {"covariate": covariate})
    return figure_of(residual_chart(result, covariate), result)


def lift_chart(result: xr.Dataset) -> Chart:
    # Tied predictions leave some bands empty.
    band = result["lift_predicted"].notnull().cumsum("band")
    return Chart(
        "Lift chart, held out",
        Scale("Band of exposure, lowest predicted rate first", [*map(str, band["band"].values)]),
        Scale("Count for a unit of exposure"),
        [
            Layer("points", "observed", band - 1, result["lift_observed"], **look(1)),
            Layer("line", "predicted", band - 1, result["lift_predicted"], **look(0)),
        ],
        along=["band"],
        panels=["model"],
    )


def lift(result: xr.Dataset, **selection: Any) -> Figure:
    """Observed and predicted rates, in bands of equal exposure sorted by the predicted rate."""
    result = select(result, "lift_observed", selection)
    return figure_of(lift_chart(result), result)


def actual_chart(result: xr.Dataset, column: str) -> Chart:
    levels = by_levels(result)[column]
    own = result.sel(by_level=list(levels))
    ratio, error = (own[name] / own["by_expected"] for name in ("by_observed", "by_observed_mcse"))
    return Chart(
        f"Actual against expected, by {column}",
        Scale(column, list(levels.values())),
        Scale("Actual / expected"),
        [
            Layer("points", "held out", positions(own["by_level"]), ratio, 2 * error, **look(1)),
            rule("calibrated", 1.0),
        ],
        along=["by_level"],
        panels=["model"],
        columns=2,
        turned=True,
    )


def actual_expected(result: xr.Dataset, by: str | None = None, **selection: Any) -> Figure:
    """Held-out totals over their predictions, in each level of one of the `by` columns, with bars
    of two standard errors."""
    result = select(result, "by_observed", selection)
    columns = list(by_levels(result))
    if (by := by or columns[0]) not in columns:
        raise InputError(f"The result is not by {by!r}. {suggestion(by, columns)}")
    return figure_of(actual_chart(result, by), result)
