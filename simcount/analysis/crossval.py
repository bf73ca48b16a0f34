"""Fit, forecast and measure each sample of a check."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simcount.analysis.folds import Scheme
from simcount.analysis.observed import Observed, encode
from simcount.analysis.partial import ALL_ZERO, PartialFit
from simcount.arrays import Floats, Ints
from simcount.config.models import BuiltIn, ModelOptions
from simcount.config.settings import Measures
from simcount.data.columns import Labels, as_labels
from simcount.data.design import Design
from simcount.errors import InputError
from simcount.kernels.fitting.batch import STATUSES
from simcount.models.fits import Fits
from simcount.models.rows import Rows
from simcount.procedures import Forecaster, prepare
from simcount.statistics.evaluate import Ledger
from simcount.statistics.evidence import Estimation, Scene, Totals
from simcount.streams import Streams


class _Part(NamedTuple):
    """Rows that one fit of one model forecasts."""

    fits: Fits
    rows: Rows
    positions: Ints
    forecasters: list[Forecaster]


@dataclass
class CrossValidation:
    design: Design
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
        for fits in self.whole.fits.values():
            if not fits.valid[0]:
                raise fits.error([self.design.names[term] for term in self.whole.terms])
        fitted = self.scheme.training[self.whole.rows]
        if len(fitted) < len(self.scheme.training):
            self.left_out["train", ALL_ZERO].append(np.setdiff1d(self.scheme.training, fitted))
        ready = self._prepared(self.whole, 0)
        self.parts = {
            "train": [[_Part(fits, fits.rows, fitted, own) for fits, own in ready]],
            "test": [
                parts
                for number in range(len(self.scheme.folds))
                if (parts := self._held_out(number, ready))
            ],
        }
        if not self.parts["test"]:
            causes = "; ".join(cause for sample, cause in self.left_out if sample == "test")
            raise InputError(f"No held-out row could be forecast: {causes}.")

    def _fit(self, rows: Ints) -> PartialFit:
        partial = PartialFit.of(self.design, self.observed.subset(rows), self.models, self.cluster)
        for model, fits in enumerate(partial.fits.values()):
            self.statuses[model, fits.estimates.status[0]] += 1
        return partial

    def _prepared(self, partial: PartialFit, number: int) -> list[tuple[Fits, list[Forecaster]]]:
        streams = Streams(str(self.seed), np.array([number]))
        ready = [
            (fits, [prepare(spec, fits, streams) for spec in self.procedures.values()])
            for fits in partial.fits.values()
        ]
        self.forecasts_failed += [[forecaster.failed[0] for forecaster in own] for _, own in ready]
        return ready

    def _held_out(self, number: int, whole: list[tuple[Fits, list[Forecaster]]]) -> list[_Part]:
        fold = self.scheme.folds[number]
        partial = self.whole if fold.train is self.scheme.training else self._fit(fold.train)
        rows, kept, left_out = partial.reach(self.observed.subset(fold.test), self.cluster)
        for cause, positions in left_out.items():
            self.left_out["test", cause].append(fold.test[positions])
        if len(kept) == 0:
            return []
        ready = whole if partial is self.whole else self._prepared(partial, number + 1)
        for fits, _ in ready if partial is not self.whole else ():
            fits.release_design()
        return [_Part(fits, rows, fold.test[kept], own) for fits, own in ready]

    def positions(self, sample: str) -> Ints:
        return np.concatenate([parts[0].positions for parts in self.parts[sample]])

    def _estimation(
        self, sample: str, model: int, parts: list[_Part], crossed: Rows | None
    ) -> list[Estimation]:
        if crossed:
            return [Estimation(self.parts["train"][0][model].fits, crossed, "cross-validated")]
        return [
            Estimation(part.fits, part.rows, "in sample" if sample == "train" else "held out")
            for part in parts
        ]

    def measure(self, ledger: Ledger, measures: Measures, strata: Labels | None) -> None:
        for sample, folds in self.parts.items():
            positions = self.positions(sample)
            observed, crossed = self.observed.subset(positions), None
            if sample == "test" and self.scheme.crossed:
                crossed = encode(self.design, self.whole.learnt, observed, None)
                crossed = (
                    crossed.subset(np.arange(len(observed)), self.whole.terms)
                    if self.whole.blind
                    else crossed
                )
            cluster = (
                None if self.cluster is None else as_labels(observed.columns[self.cluster]).codes
            )
            for model in range(len(self.models)):
                parts = [fold[model] for fold in folds]
                means: list[Floats] = [part.fits.mean(part.rows) for part in parts]
                dispersion = [
                    np.full(m.shape, part.fits.estimates.dispersion[0])
                    for part, m in zip(parts, means, strict=True)
                ]
                scene = Scene(
                    measures,
                    observed.y,
                    np.hstack(means),
                    observed.exposure,
                    np.hstack(dispersion),
                    self._estimation(sample, model, parts, crossed),
                    strata and (strata.codes[:, positions], len(strata.levels)),
                    cluster=cluster,
                )
                ledger.enter_model(scene, model, sample, slice(None))
                for procedure in range(len(self.procedures)):
                    own = [part.forecasters[procedure] for part in parts]
                    if any(f.failed[0] or (sample == "train" and not f.in_sample) for f in own):
                        continue
                    forecasts = [
                        f.forecast(part.rows, mean)
                        for f, part, mean in zip(own, parts, means, strict=True)
                    ]
                    case = ledger.enter_forecasts(
                        scene, forecasts, model, procedure, sample, slice(None)
                    )
                    if sample == "test" and case.whole_totals:
                        self.totals[model, procedure] = case.whole_totals
