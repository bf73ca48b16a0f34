"""The statistics of a check: each model, in-sample and held out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simcount.analysis.crossval import CrossValidation, Part
from simcount.arrays import Floats
from simcount.config.settings import SAMPLES, Measures
from simcount.data.columns import Labels, as_labels
from simcount.distributions.base import Distribution
from simcount.statistics.evaluate import Evaluation
from simcount.statistics.evidence import (
    Estimation,
    PredictedSample,
    Readings,
    ScoredForecast,
    Totals,
)


@dataclass
class Measured:
    """What is kept of the held-out forecasts, by model and procedure, beside their statistics."""

    means: dict[str, Floats] = field(default_factory=dict)
    rankings: dict[str, Floats] = field(default_factory=dict)
    readings: dict[tuple[str, str], Readings] = field(default_factory=dict)
    totals: dict[tuple[str, str], Totals] = field(default_factory=dict)

    def keep(self, label: str, procedure: str, scored: ScoredForecast) -> None:
        self.means[label], self.rankings[label] = scored.sample.mean[0], scored.sample.ranking[0]
        self.readings[label, procedure] = scored.read
        if scored.whole_totals:
            self.totals[label, procedure] = scored.whole_totals


def _level_shift(part: Part, whole: Part) -> float:
    """How much higher a fold's fit is than the whole fit, over the rows that both fitted."""
    own = part.fits.fitted[0, np.isin(part.trained_on, whole.trained_on)].sum()
    return own / whole.fits.fitted[0, np.isin(whole.trained_on, part.trained_on)].sum()


def _predicted(
    validation: CrossValidation, sample: str, label: str, measures: Measures, strata: Labels | None
) -> PredictedSample:
    positions, cluster = validation.rows(sample), validation.cluster_of(label)
    observed = validation.seen_by(label, positions)
    design: dict[str, Any] = {
        "exposure": observed.exposure,
        "cluster": as_labels(observed.columns[cluster]).codes if cluster else None,
        "strata": strata and (strata.codes[:, positions], len(strata.levels)),
    }
    if validation.candidates[label].options is None:
        forecasts = validation.own[sample, label, "plugin"]
        return PredictedSample.as_given(measures, observed.y, forecasts, **design)

    parts, whole = validation.parts[sample, label], validation.parts["train", label][0]
    lengths = [len(positions) for positions in validation.positions[sample]]
    mean = np.hstack([part.fits.mean(part.rows) for part in parts])
    dispersion = comparable_mean = None
    if whole.fits.options.has_one_size:
        dispersion = np.repeat([part.fits.estimates.dispersion[0] for part in parts], lengths)[None]
    if sample == "train":
        estimation = [Estimation(whole.fits, whole.rows, "in sample")]
    elif validation.scheme.crossed:
        rows = validation.whole[label].encoded(observed, None, [label])[0][label]
        estimation = [Estimation(whole.fits, rows, "cross-validated")]
        # A fold with high counts is forecast low by the others, which is no fault of the model.
        comparable_mean = mean / np.repeat([_level_shift(part, whole) for part in parts], lengths)
    else:
        estimation = [Estimation(part.fits, part.rows, "held out") for part in parts]
    return PredictedSample(
        measures,
        observed.y,
        mean,
        dispersion=dispersion,
        estimation=estimation,
        comparable_mean=comparable_mean,
        **design,
    )


def _forecasts(
    validation: CrossValidation, sample: str, label: str, procedure: str
) -> list[Distribution]:
    """One for each fold, or none if it fails in any."""
    if validation.candidates[label].options is None:
        forecasts = validation.own[sample, label, procedure]
        return forecasts if len(forecasts) == len(validation.positions[sample]) else []
    parts = validation.parts[sample, label]
    own = [part.forecasters[list(validation.procedures).index(procedure)] for part in parts]
    if any(one.failed[0] or (sample == "train" and not one.in_sample) for one in own):
        return []
    pairs = zip(own, parts, strict=True)
    return [one.forecast(part.rows, part.fits.mean(part.rows)) for one, part in pairs]


def measure(
    validation: CrossValidation,
    evaluation: Evaluation,
    measures: Measures,
    strata: Labels | None,
    on_model: Callable[[], object],
) -> Measured:
    measured = Measured()
    for label in validation.models:
        model = list(validation.candidates).index(label)
        for sample in SAMPLES:
            predicted = _predicted(validation, sample, label, measures, strata)
            evaluation.add_model(predicted, model, sample)
            for index, procedure in enumerate(validation.procedures):
                if forecasts := _forecasts(validation, sample, label, procedure):
                    scored = evaluation.add_forecasts(predicted, forecasts, model, index, sample)
                    if sample == "test":
                        measured.keep(label, procedure, scored)
        on_model()
    return measured
