"""The statistics of a check: each model, in-sample and held out."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from simcount.analysis.crossval import CrossValidation, Part
from simcount.analysis.observed import Observed
from simcount.arrays import Floats
from simcount.config.settings import SAMPLES, Measures
from simcount.data.columns import Labels, as_labels
from simcount.distributions.base import Distribution
from simcount.distributions.joined import Joined
from simcount.distributions.mixture import single_dispersion
from simcount.statistics.evaluate import Ledger
from simcount.statistics.evidence import Case, Estimation, Readings, Scene, Totals


@dataclass
class Measured:
    """What is kept of the held-out forecasts, by model and procedure, beside their statistics."""

    means: dict[str, Floats] = field(default_factory=dict)
    rankings: dict[str, Floats] = field(default_factory=dict)
    readings: dict[tuple[str, str], Readings] = field(default_factory=dict)
    totals: dict[tuple[str, str], Totals] = field(default_factory=dict)

    def keep(self, label: str, procedure: str, case: Case) -> None:
        self.means[label], self.rankings[label] = case.scene.mean[0], case.scene.ranking[0]
        self.readings[label, procedure] = case.read
        if case.whole_totals:
            self.totals[label, procedure] = case.whole_totals


def _level_shift(part: Part, whole: Part) -> float:
    """How much higher a fold's fit is than the whole fit, over the rows that both fitted."""
    own = part.fits.fitted[0, np.isin(part.trained_on, whole.trained_on)].sum()
    return own / whole.fits.fitted[0, np.isin(whole.trained_on, part.trained_on)].sum()


def _built_in_scene(
    validation: CrossValidation, sample: str, label: str, observed: Observed, measures: Measures
) -> Scene:
    parts, whole = validation.parts[sample, label], validation.parts["train", label][0]
    lengths = [len(positions) for positions in validation.positions[sample]]
    mean = np.hstack([part.fits.mean(part.rows) for part in parts])
    scene = Scene(measures, observed.y, mean, observed.exposure, None)
    if whole.fits.options.has_one_size:
        dispersions = [part.fits.estimates.dispersion[0] for part in parts]
        scene.dispersion = np.repeat(dispersions, lengths)[None]
    if sample == "test" and validation.scheme.crossed:
        rows = validation.whole[label].encoded(observed, None, [label])[0][label]
        scene.estimation = [Estimation(whole.fits, rows, "cross-validated")]
        # A fold with high counts is forecast low by the others, which is no fault of the model.
        shifts = [_level_shift(part, whole) for part in parts]
        scene.comparable_mean = mean / np.repeat(shifts, lengths)
    elif sample == "test":
        scene.estimation = [Estimation(part.fits, part.rows, "held out") for part in parts]
    else:
        scene.estimation = [Estimation(whole.fits, whole.rows, "in sample")]
    return scene


def _own_scene(forecasts: list[Distribution], observed: Observed, measures: Measures) -> Scene:
    mean = np.hstack([forecast.mean for forecast in forecasts])
    scene = Scene(measures, observed.y, mean, observed.exposure, None)
    scene.forecast = forecasts[0] if len(forecasts) == 1 else Joined(forecasts)
    dispersions = [one for one in map(single_dispersion, forecasts) if one is not None]
    if len(dispersions) == len(forecasts):
        scene.dispersion = np.hstack(dispersions)
    return scene


def _forecasts(
    validation: CrossValidation, sample: str, label: str, procedure: str
) -> list[Distribution]:
    """One for each fold, or none if it fails in any. A user's model has only `plugin`."""
    if validation.candidates[label].options is None:
        return validation.own[sample, label] if procedure == "plugin" else []
    parts = validation.parts[sample, label]
    own = [part.forecasters[list(validation.procedures).index(procedure)] for part in parts]
    if any(one.failed[0] or (sample == "train" and not one.in_sample) for one in own):
        return []
    pairs = zip(own, parts, strict=True)
    return [one.forecast(part.rows, part.fits.mean(part.rows)) for one, part in pairs]


def measure(
    validation: CrossValidation,
    ledger: Ledger,
    measures: Measures,
    strata: Labels | None,
    on_model: Callable[[], object],
) -> Measured:
    measured, everyone = Measured(), slice(None)
    for label, candidate in validation.models.items():
        model = list(validation.candidates).index(label)
        for sample in SAMPLES:
            positions = validation.rows(sample)
            observed = validation.seen_by(label, positions)
            if candidate.options is None:
                scene = _own_scene(validation.own[sample, label], observed, measures)
            else:
                scene = _built_in_scene(validation, sample, label, observed, measures)
            if cluster := validation.cluster_of(label):
                scene.cluster = as_labels(observed.columns[cluster]).codes
            if strata:
                scene.strata = strata.codes[:, positions], len(strata.levels)
            ledger.enter_model(scene, model, sample, everyone)
            for index, procedure in enumerate(validation.procedures):
                if forecasts := _forecasts(validation, sample, label, procedure):
                    case = ledger.enter_forecasts(scene, forecasts, model, index, sample, everyone)
                    if sample == "test":
                        measured.keep(label, procedure, case)
        on_model()
    return measured
