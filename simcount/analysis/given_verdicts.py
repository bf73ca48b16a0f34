"""The findings on a forecast that is taken as it was given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from simcount.analysis.fitted_forecast import FittedForecast
from simcount.analysis.verdicts import Verdicts, held_out_rows
from simcount.data.frames import row_name
from simcount.diagnosis import Diagnosis
from simcount.diagnosis.doubt import Doubt
from simcount.diagnosis.evidence import Data, Figures, Judged
from simcount.diagnosis.finding import NOTE, Finding, amount, note
from simcount.distributions.base import Distribution
from simcount.distributions.forecast import Forecast
from simcount.distributions.mixture import single_dispersion
from simcount.distributions.quantiles import Quantiles
from simcount.distributions.samples import Samples
from simcount.errors import counted
from simcount.models.algebra import whitened
from simcount.results.views import FORECAST, percent
from simcount.statistics.evidence import ScoredForecast

_TOTAL_IS_OUT = 0.01


def form_of(distribution: Distribution) -> str:
    if isinstance(distribution, Samples):
        return f"forecasts of {len(distribution.draws):,} draws each"
    if isinstance(distribution, Quantiles):
        return f"forecasts of {len(distribution.probabilities)} quantiles each"
    if (dispersion := single_dispersion(distribution)) is None:
        return "forecasts"
    return "negative-binomial forecasts" if dispersion.any() else "Poisson forecasts"


def _scope(distribution: Distribution, rows: Data, seen: bool) -> str:
    text = f"Assessed {form_of(distribution)} on {counted(len(rows.y), 'row')}. "
    if rows.exposure_name:
        text += f"Their exposure {rows.exposure_name!r} totals {amount(rows.exposure.sum())}. "
    if seen:
        return f"{text}These very rows were fitted, so every figure is in-sample, and flatters."
    return f"{text}The findings hold only if the forecasts were made without these counts."


def _beyond(quantiles: Quantiles, level: float) -> bool:
    tail = max(quantiles.probabilities[0], 1 - quantiles.probabilities[-1])
    return (1 - level) / 2 < tail - 1e-9


def _caveats(distribution: Distribution, levels: Sequence[float]) -> Iterator[str]:
    if isinstance(distribution, Samples):
        draws = len(distribution.draws)
        if (draws - 1) / (draws + 1) < max(levels):
            yield (
                f"{draws} draws are too few for a {percent(max(levels))} interval, so plain "
                "coverage may fall short. Randomized coverage and the findings allow for that."
            )
    if isinstance(distribution, Quantiles):
        yield (
            "Means, probabilities and scores come from a curve through the quantiles. A fault is "
            "reported only where the gaps between them cannot explain it."
        )
        for level in (level for level in levels if _beyond(distribution, level)):
            yield f"The {percent(level)} interval lies beyond the quantiles, and is not judged."


def _as_promised(figures: Figures, distribution: Distribution) -> Figures:
    """Quantiles promise only that their own intervals hold at least their level."""
    if not isinstance(distribution, Quantiles):
        return figures
    ((procedure, (plain, _)),) = figures.coverage.items()
    plain = np.where([_beyond(distribution, level) for level in figures.levels], np.nan, plain)
    return replace(figures, coverage={procedure: (plain, np.full(plain.shape, np.nan))})


def _impossible(rows: Data, scored: ScoredForecast) -> list[Finding]:
    """The other looks leave out such a row, or allow it more spread than it was given."""
    if scored.read.logpmf is None or not (ruled_out := np.isinf(scored.read.logpmf[0])).any():
        return []
    first = row_name(rows.index, int(ruled_out.argmax()))
    text = (
        f"The forecasts gave no chance at all to the counts of {counted(ruled_out.sum(), 'row')}, "
        f"first {first}, so the log score is infinite. Look for a mistake, or a mean rounded to 0."
    )
    return [Finding("influential", first, 0.0, text)]


def _causes_first(findings: list[Finding]) -> list[Finding]:
    """A level that is out tilts the slope and a slope shifts levels, so the clearer one leads."""
    places = [i for i, one in enumerate(findings) if one.kind in ("slope", "level")]
    ranked = iter(sorted((findings[i] for i in places), key=lambda one: one.p_value))
    return [next(ranked) if i in places else one for i, one in enumerate(findings)]


def given_verdicts(
    forecast: Forecast,
    rows: Data,
    scored: ScoredForecast,
    figures: Figures,
    seen: bool,
    seed: int,
    notes: Sequence[str],
) -> Verdicts:
    """`seen` says whether these very rows were fitted."""
    distribution, measures = forecast.distribution, scored.sample.measures
    law, everyone = distribution.reference(rows.y[None]), np.arange(len(rows.y))
    held = held_out_rows(everyone, distribution.mean[0], scored.read, measures.levels, seed)
    remarks = [_scope(distribution, rows, seen), *notes, *_caveats(distribution, measures.levels)]
    tried, doubt = np.empty((0, len(rows.y))), Doubt.of(law)
    if not seen and figures.tests["total"][1] < _TOTAL_IS_OUT:
        # Otherwise every level and period would be named for it.
        tried = np.ones((1, len(rows.y)))
        if rows.by or rows.time:
            remarks.append("Levels and periods are judged once the overall level is put right.")
    if isinstance(forecast, FittedForecast):
        gradient = forecast.fits.log_mean_gradient(forecast.rows)
        held = replace(held, log_mean_se=forecast.fits.log_mean_se(gradient)[0])
        if seen:
            tried = gradient[0]
        else:
            doubt = Doubt(whitened(forecast.fits.root, gradient * law.mean))
    rows = replace(rows, doubt=doubt)
    judged = Judged(
        law.mean[0], law.variance()[0], tried, held, _as_promised(figures, distribution)
    )
    own = _causes_first(Diagnosis(measures).of(rows, judged)) if law.mean.any() else []
    if impossible := _impossible(rows, scored):
        # The notes would say that nothing is wrong.
        own = impossible + [finding for finding in own if finding.kind != NOTE]
    findings = {"": [*map(note, remarks)], FORECAST: own}
    return Verdicts({FORECAST: (rows, held)}, findings)
