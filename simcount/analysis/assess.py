"""One forecast, set against the counts that came."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from simcount.analysis.figures import (
    ON_REAL_DATA,
    evaluation_of_real_data,
    figures,
    held_out_figures,
)
from simcount.analysis.fitted_forecast import FittedForecast
from simcount.analysis.given_verdicts import form_of, given_verdicts
from simcount.analysis.measuring import categories_for
from simcount.analysis.provenance import is_in_sample
from simcount.analysis.verdicts import with_verdicts
from simcount.config.schema import checked
from simcount.config.settings import SAMPLES, Measures
from simcount.data.columns import digest_of
from simcount.diagnosis.evidence import Data
from simcount.diagnosis.finding import note
from simcount.distributions.base import Distribution, IntervalsOnly
from simcount.distributions.forecast import Forecast
from simcount.distributions.mixture import single_dispersion
from simcount.distributions.quantiles import Quantiles
from simcount.errors import InputError
from simcount.results.dataset import Variables, labelled, mark_by_construction
from simcount.results.findings import store_findings
from simcount.results.views import FORECAST, INTERPOLATED
from simcount.statistics.evaluate import by_construction, own_coordinates
from simcount.statistics.evidence import Estimation, PredictedSample

_FOR_FINDINGS = ("coverage", "groups", "frequencies", "tests")
_PLACE = {"model": 0, "procedure": 0, "sample": 1}


def for_each_count(forecast: Forecast, counts: ArrayLike) -> Forecast:
    """One negative binomial may stand for all the counts."""
    if not isinstance(forecast, Forecast):
        raise InputError(
            "Expected a Forecast. Make one by Forecast(mean, size), or by "
            "Forecast.from_distribution, from_samples or from_quantiles."
        )
    dispersion = single_dispersion(forecast.distribution)
    if forecast.shape or not np.ndim(counts) or dispersion is None:
        return forecast
    return Forecast(np.full(np.shape(counts), forecast.mean), 1 / max(dispersion.item(), 1e-300))


def measures_for(rows: Data, measuring: Mapping[str, Any]) -> Measures:
    """`measuring` holds keys of `Measures`. Without categories, they are chosen from the counts."""
    given = {"statistics": ON_REAL_DATA, "by": next(iter(rows.by), None), **measuring}
    if given.get("categories") is None:
        given["categories"] = categories_for(rows.y)
    return checked(Measures, given)


def _with_what_the_fit_knows(rows: Data, forecast: FittedForecast) -> Data:
    exposure, cluster = forecast.rows.exposure[0], forecast.rows.cluster
    if rows.cluster is None and cluster is not None:
        rows = replace(rows, cluster=cluster[0])
    name = rows.exposure_name or ("exposure" if (exposure != 1).any() else None)
    return rows if rows.exposure_name else replace(rows, exposure=exposure, exposure_name=name)


def _predicted(forecast: Forecast, rows: Data, measures: Measures, seen: bool) -> PredictedSample:
    by = rows.by[measures.by] if measures.by else None
    design: dict[str, Any] = {
        "exposure": rows.exposure[None],
        "cluster": None if rows.cluster is None else rows.cluster[None],
        "strata": by and (by.codes[None], len(by.levels)),
    }
    if not isinstance(forecast, FittedForecast):
        return PredictedSample.as_given(measures, rows.y[None], [forecast.distribution], **design)
    return PredictedSample(
        measures,
        rows.y[None],
        forecast.distribution.mean,
        dispersion=forecast.fits.inverse_size,
        estimation=[Estimation(forecast.fits, forecast.rows, "in sample" if seen else "held out")],
        **design,
    )


def _config(forecast: Forecast, rows: Data, measures: Measures, seed: int) -> dict[str, Any]:
    columns = {f"by {name}": labels for name, labels in rows.by.items()}
    given: dict[str, Any] = {"y": rows.y, "exposure": rows.exposure}
    given |= {"cluster": rows.cluster, "time": rows.time}
    return {
        "assessed": form_of(forecast.distribution),
        "exposure": rows.exposure_name,
        "time": rows.time_name,
        "seed": seed,
        **measures.model_dump(),
        "by": list(rows.by) if len(rows.by) > 1 else measures.by,
        "data": digest_of(columns | {name: v for name, v in given.items() if v is not None}),
    }


def _why_no_findings(distribution: Distribution, measures: Measures, diagnose: bool) -> str | None:
    if not diagnose:
        return "No diagnosis was asked for."
    if isinstance(distribution, IntervalsOnly):
        return "A forecast that has only intervals cannot be diagnosed."
    if not set(_FOR_FINDINGS) <= set(measures.statistics):
        return f"Findings need the statistics {', '.join(_FOR_FINDINGS)}."
    return None


def run_assessment(
    forecast: Forecast,
    rows: Data,
    measures: Measures,
    seed: int = 0,
    sample: str | None = None,
    notes: Sequence[str] = (),
    diagnose: bool = True,
) -> xr.Dataset:
    """See `simcount.assess`."""
    if sample not in (None, *SAMPLES):
        raise InputError(f"sample must be 'train' or 'test', not {sample!r}.")
    seen, distribution = sample == "train", forecast.distribution
    if isinstance(forecast, FittedForecast):
        rows = _with_what_the_fit_knows(rows, forecast)
        seen = seen if sample else is_in_sample(forecast, rows.y[None])
    predicted = _predicted(forecast, rows, measures, seen)
    coordinates = own_coordinates(measures)
    coordinates["stratum"] = list(rows.by[measures.by].levels) if measures.by else []
    as_in_a_check = {"model": [FORECAST], "procedure": ["given"], "sample": list(SAMPLES)}

    evaluation = evaluation_of_real_data(measures, coordinates | as_in_a_check)
    evaluation.add_model(predicted, 0, "test")
    scored = evaluation.add_forecasts(predicted, [distribution], 0, 0, "test")
    whole = figures(evaluation)
    variables: Variables = {
        name: (
            [dim for dim in dims if dim not in _PLACE],
            values[tuple(_PLACE.get(dim, slice(None)) for dim in dims)],
            about,
        )
        for name, (dims, values, about) in whole.items()
    }
    # Forecasts of the same rows differ in what was read from them.
    read = [distribution.mean, scored.read.upper, scored.read.at]
    digest = digest_of({str(i): part for i, part in enumerate(read) if part is not None})
    attributes = {
        "kind": "assessment",
        "rows": len(rows.y),
        "sample": "train" if seen else "test",
        "config": _config(forecast, rows, measures, seed) | {"forecasts": digest},
    }
    if why := _why_no_findings(distribution, measures, diagnose):
        result = labelled(variables, coordinates, **attributes)
        store_findings(result, [("", *note(why))])
    else:
        held_out = held_out_figures(evaluation)
        verdicts = given_verdicts(forecast, rows, scored, held_out, seen, seed, notes)
        result = with_verdicts(variables, coordinates, attributes, verdicts)

    for name, (dims, _, _) in whole.items():
        result.variables[name].attrs["dims_in_a_check"] = " ".join(dims)
    if isinstance(distribution, Quantiles) and "coverage" in result:
        result.variables["coverage_randomized"].attrs[INTERPOLATED] = 1
    if isinstance(forecast, FittedForecast) and seen and len(rows.y) >= forecast.fits.y.size:
        marks = by_construction(forecast.fits.options, forecast.spans_constant)
        mark_by_construction(result, marks)
    return result
