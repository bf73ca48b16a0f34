"""Fit, forecast and measure each sample of a check."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simcount.analysis.folds import Scheme
from simcount.analysis.observed import Observed, encode
from simcount.analysis.partial import ABSENT, ALL_ZERO, PartialFit
from simcount.arrays import Ints
from simcount.config.models import BuiltIn, ModelOptions
from simcount.config.settings import Measures
from simcount.data.columns import Labels, as_labels
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.distributions.base import Distribution
from simcount.errors import FitError, InputError
from simcount.kernels.fitting.batch import RANK_DEFICIENT, STATUSES
from simcount.models import fit_model
from simcount.models.base import Fitted
from simcount.models.rows import Rows
from simcount.procedures import prepare
from simcount.procedures.base import Forecaster
from simcount.statistics.evaluate import Ledger
from simcount.statistics.evidence import Estimation, Scene, Totals
from simcount.streams import Streams


class _Part(NamedTuple):
    """Rows that one fit of one model forecasts."""

    fits: Fitted
    rows: Rows
    positions: Ints
    trained_on: Ints
    forecasters: list[Forecaster]


@dataclass
class CrossValidation:
    design: Design  # of the count part
    designs: Mapping[str, Design]  # by model, with any zero part
    observed: Observed
    scheme: Scheme
    models: Mapping[str, ModelOptions]
    procedures: Mapping[str, BuiltIn]
    cluster: str | None
    seed: int
    left_out: dict[tuple[str, str], list[Ints]] = field(default_factory=lambda: defaultdict(list))
    totals: dict[tuple[int, int], Totals] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.statuses = np.zeros((len(self.models), len(STATUSES)), np.int64)
        self.forecasts_failed = np.zeros((len(self.models), len(self.procedures)), np.int64)
        self.whole = self._fit(self.scheme.training)
        self._refuse_collinear_terms()
        for label, fits in self.whole.fits.items():
            if not fits.valid[0]:
                error = fits.error(self.whole.names(label))
                if fits.options.has_one_size:
                    raise error
                raise FitError(f"The model {label!r} has no estimate. {error}", error.status)
        fitted = self.scheme.training[self.whole.rows]
        if len(fitted) < len(self.scheme.training):
            self.left_out["train", ALL_ZERO].append(np.setdiff1d(self.scheme.training, fitted))
        ready = self._prepared(self.whole, 0)
        held_out = [self._held_out(number, ready) for number in range(len(self.scheme.folds))]
        self.forecast_folds = list(itertools.compress(self.scheme.folds, held_out))
        self.parts = {
            "train": [[_Part(fits, fits.rows, fitted, fitted, own) for fits, own in ready]],
            "test": list(filter(None, held_out)),
        }
        if not self.parts["test"]:
            causes = "; ".join(cause for sample, cause in self.left_out if sample == "test")
            raise InputError(f"No held-out row could be forecast: {causes}.")

    def _fit(self, rows: Ints) -> PartialFit:
        partial = PartialFit.of(
            self.design, self.designs, self.observed.subset(rows), self.models, self.cluster
        )
        for model, fits in enumerate(partial.fits.values()):
            self.statuses[model, fits.estimates.status[0]] += 1
        return partial

    def _prepared(self, partial: PartialFit, number: int) -> list[tuple[Fitted, list[Forecaster]]]:
        streams = Streams(str(self.seed), np.array([number]))
        ready = [
            (fits, [prepare(spec, fits, streams) for spec in self.procedures.values()])
            for fits in partial.fits.values()
        ]
        self.forecasts_failed += [[forecaster.failed[0] for forecaster in own] for _, own in ready]
        return ready

    def _held_out(self, number: int, whole: list[tuple[Fitted, list[Forecaster]]]) -> list[_Part]:
        fold = self.scheme.folds[number]
        partial = self.whole if fold.train is self.scheme.training else self._fit(fold.train)
        rows, kept, left_out = partial.reach(self.observed.subset(fold.test), self.cluster)
        for cause, positions in left_out.items():
            self.left_out["test", cause].append(fold.test[positions])
        if len(kept) == 0:
            return []
        ready = whole if partial is self.whole else self._prepared(partial, number + 1)
        if self.scheme.crossed:
            for fits, forecasters in ready:
                for forecaster in forecasters:
                    forecaster.detach()
                fits.release_design()
        return [
            _Part(fits, rows[label], fold.test[kept], fold.train[partial.rows], own)
            for label, (fits, own) in zip(self.models, ready, strict=True)
        ]

    @property
    def term_names(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.designs.values() for name in own.all_names))

    def positions(self, sample: str) -> Ints:
        return np.concatenate([parts[0].positions for parts in self.parts[sample]])

    def _refuse_collinear_terms(self) -> None:
        """A level that training lacks is no mistake, but terms that no rows can tell apart are."""
        if len(self.whole.blind.get(ABSENT, ())):
            rows = encode(self.design, Learnt(), self.observed, self.cluster)
            fits = fit_model(ModelOptions(family="poisson"), rows, self.observed.y)
            if fits.estimates.status[0] == RANK_DEFICIENT:
                raise fits.error(self.design.names)

    def _level_shift(self, part: _Part, whole: _Part) -> float:
        """How much higher a fold's fit is than the whole fit, over the rows that both fitted."""
        common = np.isin(whole.positions, part.trained_on)
        return (
            part.fits.fitted[0, np.isin(part.trained_on, whole.positions)].sum()
            / whole.fits.fitted[0, common].sum()
        )

    def _scene(self, sample: str, model: int, observed: Observed, measures: Measures) -> Scene:
        parts, whole = [fold[model] for fold in self.parts[sample]], self.parts["train"][0][model]
        lengths = [len(part.positions) for part in parts]
        mean = np.hstack([part.fits.mean(part.rows) for part in parts])
        scene = Scene(measures, observed.y, mean, observed.exposure, None)
        if whole.fits.options.has_one_size:
            dispersions = [part.fits.estimates.dispersion[0] for part in parts]
            scene.dispersion = np.repeat(dispersions, lengths)[None]
        if cluster := self.cluster or self.design.formula.grouping:
            scene.cluster = as_labels(observed.columns[cluster]).codes
        if sample == "test" and self.scheme.crossed:
            rows = self.whole.encoded(observed, None)[0][list(self.models)[model]]
            scene.estimation = [Estimation(whole.fits, rows, "cross-validated")]
            # A fold with high counts is forecast low by the others, which is no fault of the model.
            scene.comparable_mean = mean / np.repeat(
                [self._level_shift(part, whole) for part in parts], lengths
            )
        else:
            seen = sample == "train"
            scene.estimation = [
                Estimation(p.fits, p.rows, "in sample" if seen else "held out") for p in parts
            ]
        return scene

    def _forecasts(self, sample: str, model: int, procedure: int) -> list[Distribution]:
        """One for each fold, or none if the procedure fails in any."""
        parts = [fold[model] for fold in self.parts[sample]]
        own = [part.forecasters[procedure] for part in parts]
        if any(one.failed[0] or (sample == "train" and not one.in_sample) for one in own):
            return []
        return [
            one.forecast(part.rows, part.fits.mean(part.rows))
            for one, part in zip(own, parts, strict=True)
        ]

    def _enter(self, ledger: Ledger, scene: Scene, model: int, procedure: int, sample: str) -> None:
        if forecasts := self._forecasts(sample, model, procedure):
            case = ledger.enter_forecasts(scene, forecasts, model, procedure, sample, slice(None))
            if sample == "test" and case.whole_totals:
                self.totals[model, procedure] = case.whole_totals

    def measure(self, ledger: Ledger, measures: Measures, strata: Labels | None) -> None:
        for sample, model in itertools.product(self.parts, range(len(self.models))):
            positions = self.positions(sample)
            scene = self._scene(sample, model, self.observed.subset(positions), measures)
            if strata:
                scene.strata = strata.codes[:, positions], len(strata.levels)
            ledger.enter_model(scene, model, sample, slice(None))
            for procedure in range(len(self.procedures)):
                self._enter(ledger, scene, model, procedure, sample)
