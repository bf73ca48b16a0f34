"""Fit each of a check's models to each fold, and find the rows that all of them can forecast."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simcount.analysis.candidates import Candidate
from simcount.analysis.folds import Fold, Scheme
from simcount.analysis.levels import EmptyCells
from simcount.analysis.observed import Observed, encode
from simcount.analysis.own_fit import OwnFit, as_term
from simcount.analysis.own_procedures import refined
from simcount.analysis.partial import ABSENT, ALL_ZERO, NO_FIT, PartialFit
from simcount.analysis.protocols import THEIR_FAULTS, describe_failure
from simcount.analysis.storage import planned, stored
from simcount.arrays import Bools, Ints
from simcount.config.models import BuiltIn, ModelOptions
from simcount.config.population import EXPOSURE, OUTCOME
from simcount.data.columns import values_of
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.data.frames import to_frame
from simcount.distributions.base import Distribution
from simcount.errors import FitError, InputError
from simcount.kernels.fitting.batch import FAILED, OK, RANK_DEFICIENT, STATUSES
from simcount.models import fit_model
from simcount.models.base import Fitted
from simcount.models.rows import Rows
from simcount.procedures import prepare
from simcount.procedures.base import Forecaster
from simcount.streams import Streams


class Part(NamedTuple):
    """Rows that one fit of a built-in model forecasts."""

    fits: Fitted
    rows: Rows
    trained_on: Ints
    forecasters: list[Forecaster]


@dataclass
class CrossValidation:
    candidates: Mapping[str, Candidate]
    observed: Observed
    scheme: Scheme
    procedures: Mapping[str, BuiltIn]
    exposure: str | None
    cluster: str | None
    seed: int
    on_fit: Callable[[], object] = lambda: None
    # By sample and fold, the rows forecast. Each model has a part or a forecast for each of them.
    positions: dict[str, list[Ints]] = field(default_factory=lambda: defaultdict(list))
    parts: dict[tuple[str, str], list[Part]] = field(default_factory=lambda: defaultdict(list))
    # Of users' models, by procedure too. A fold that a procedure failed in is lacking.
    own: dict[tuple[str, str, str], list[Distribution]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # What they report from the training rows: by term, the coefficient and its standard error.
    own_estimates: dict[str, dict[str, tuple[float, float]]] = field(default_factory=dict)
    forecast_folds: list[Fold] = field(default_factory=list)
    left_out: dict[tuple[str, str], list[Ints]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[str, InputError] = field(default_factory=dict)  # of models that dropped out

    def __post_init__(self) -> None:
        self.statuses = {label: np.zeros(len(STATUSES), np.int64) for label in self.candidates}
        self.forecasts_failed = {
            label: np.zeros(len(self.procedures), np.int64) for label in self.candidates
        }
        self.designs: dict[str, Design] = {}
        columns, rows = self.observed.columns, len(self.observed)
        for label, one in self.candidates.items():
            design = planned(one.formula, columns)
            try:
                self.designs[label] = stored(
                    design, columns, rows, one.options, in_check=True, asked=one.asked
                )
            except InputError as error:
                self.failures[label] = error
        if not self.models:
            raise next(iter(self.failures.values()))
        self._in_sample()
        for number, fold in enumerate(self.scheme.folds):
            self._held_out(number, fold)
        if not self.models:
            raise next(iter(self.failures.values()))
        if not self.positions["test"]:
            causes = "; ".join(cause for sample, cause in self.left_out if sample == "test")
            raise InputError(f"No held-out row could be forecast: {causes}.")

    @property
    def models(self) -> dict[str, Candidate]:
        """Those that have not dropped out."""
        return {label: one for label, one in self.candidates.items() if label not in self.failures}

    @property
    def built_in(self) -> dict[str, ModelOptions]:
        return {label: one.options for label, one in self.models.items() if one.options}

    def cluster_of(self, label: str) -> str | None:
        """The column whose rows the model takes for dependent."""
        return self.cluster or self.candidates[label].formula.grouping

    def rows(self, sample: str) -> Ints:
        return np.concatenate(self.positions[sample])

    def seen_by(self, label: str, positions: Ints) -> Observed:
        """With the model's own exposure."""
        observed, model = self.observed.subset(positions), self.candidates[label]
        given = np.ones(observed.y.shape)
        if self.exposure and model.uses_exposure:
            given = values_of(observed.columns[self.exposure])
        return replace(observed, exposure=model.formula.exposure(observed.columns, given))

    def _fit(self, rows: Ints) -> dict[str, PartialFit]:
        """Models with the same count part share one."""
        alike: dict[Any, dict[str, ModelOptions]] = defaultdict(dict)
        for label, options in self.built_in.items():
            alike[self.candidates[label].count_part, self.designs[label].coded][label] = options
        found: dict[str, PartialFit] = {}
        for models in alike.values():
            first = next(iter(models))
            counts = replace(self.designs[first], zero=None)
            designs = {label: self.designs[label] for label in models}
            partial = PartialFit.of(
                counts, designs, self.seen_by(first, rows), models, self.cluster
            )
            found |= dict.fromkeys(models, partial)
        return found

    def _drop_invalid(self, partials: Mapping[str, PartialFit], where: str) -> None:
        for label, partial in partials.items():
            if not partial.fits[label].valid[0]:
                error = partial.fits[label].error(partial.names(label))
                self.failures[label] = FitError(f"{where}{error}", error.status)

    def _count(self, partials: Mapping[str, PartialFit]) -> None:
        for label, partial in partials.items():
            self.statuses[label][partial.fits[label].estimates.status[0]] += 1

    def _streams(self, number: int) -> Streams:
        return Streams(str(self.seed), np.array([number]))

    def _prepared(self, label: str, fits: Fitted, number: int) -> list[Forecaster]:
        forecasters = [
            prepare(spec, fits, self._streams(number)) for spec in self.procedures.values()
        ]
        self.forecasts_failed[label] += [forecaster.failed[0] for forecaster in forecasters]
        return forecasters

    def _collinearity(self, label: str) -> FitError | None:
        """An absent level or cell is no mistake, but other terms that no rows tell apart are."""
        partial = self.whole[label]
        if len(partial.blind.get(ABSENT, ())):
            observed = self.seen_by(label, np.arange(len(self.observed)))
            learnt = Learnt()
            rows = encode(partial.design, learnt, observed, None)
            if EmptyCells.of(partial.design, rows.x[0], observed, learnt):
                return None
            fits = fit_model(ModelOptions(family="poisson"), rows, observed.y)
            if fits.estimates.status[0] == RANK_DEFICIENT:
                return fits.error(partial.design.names)
        return None

    def _in_sample(self) -> None:
        fitted = self.scheme.training
        self.whole = self._fit(fitted)
        self.failures |= {label: why for label in self.whole if (why := self._collinearity(label))}
        self._drop_invalid({label: self.whole[label] for label in self.built_in}, "")
        self._count(self.whole)
        # The models are compared on the same rows, so rows that one sets aside, all do.
        while len(common := self._common_rows(fitted)) < len(fitted):
            alike = all(len(self.whole[label].rows) == len(common) for label in self.built_in)
            fitted = fitted[common]
            if alike:
                break
            self.whole = self._fit(fitted)
            self._drop_invalid(self.whole, "")
        if len(fitted) < len(self.scheme.training):
            self.left_out["train", ALL_ZERO].append(np.setdiff1d(self.scheme.training, fitted))
        self.positions["train"] = [fitted]
        for label in self.built_in:
            fits = self.whole[label].fits[label]
            self.parts["train", label] = [
                Part(fits, fits.rows, fitted, self._prepared(label, fits, 0))
            ]
        self._own_models("train", fitted, fitted, 0)
        self.on_fit()

    def _common_rows(self, rows: Ints) -> Ints:
        common = np.arange(len(rows))
        for label in self.built_in:
            common = np.intersect1d(common, self.whole[label].rows, assume_unique=True)
        return common

    def _within_reach(self, fold: Fold, causes: Mapping[str, Bools]) -> Ints:
        within = np.ones(len(fold.test), bool)
        for cause, affected in causes.items():
            if (within & affected).any():
                self.left_out["test", cause].append(fold.test[within & affected])
                within &= ~affected
        return np.flatnonzero(within)

    def _held_out(self, number: int, fold: Fold) -> None:
        once = fold.train is self.scheme.training
        partials = (
            {label: self.whole[label] for label in self.built_in} if once else self._fit(fold.train)
        )
        self.on_fit()
        if not once:
            self._count(partials)
        if partials and not all(partial.counts_exist for partial in partials.values()):
            self.left_out["test", NO_FIT].append(fold.test)
            return
        self._drop_invalid(partials, f"In fold {number + 1}: ")

        rows: dict[str, Rows] = {}
        causes: dict[str, Bools] = {}
        for label in self.built_in:
            if label not in rows:
                encoded, own = partials[label].reach(self.seen_by(label, fold.test), self.cluster)
                rows |= encoded
                causes |= {
                    cause: affected | causes.get(cause, False) for cause, affected in own.items()
                }
        if len(kept := self._within_reach(fold, causes)) == 0:
            return
        self.positions["test"].append(fold.test[kept])
        self.forecast_folds.append(fold)
        for label in self.built_in:
            whole, fits = self.parts["train", label][0], partials[label].fits[label]
            new = rows[label] if len(kept) == len(fold.test) else rows[label].subset(kept)
            if once:
                self.parts["test", label].append(whole._replace(rows=new))
                continue
            forecasters = self._prepared(label, fits, number + 1)
            if self.scheme.crossed:
                for forecaster in forecasters:
                    forecaster.detach()
                fits.release_design()
            self.parts["test", label].append(
                Part(fits, new, fold.train[partials[label].rows], forecasters)
            )
        self._own_models("test", fold.train, fold.test[kept], 0 if once else number + 1)

    def _frame(self, label: str, positions: Ints) -> pd.DataFrame:
        """As a user's model gets it, without the counts."""
        observed, outcome = self.observed.subset(positions), self.candidates[label].formula.outcome
        frame = to_frame({**observed.columns, EXPOSURE: observed.exposure}, 0)
        return frame.drop(columns=list(outcome.variables if outcome else ()))

    def _own_models(self, sample: str, train: Ints, rows: Ints, number: int) -> None:
        """Whatever a user's model raises costs only that model."""
        counts = {OUTCOME: self.observed.y[0, train].astype(np.int64)}
        for label in [label for label in self.models if label not in self.built_in]:
            old, new = self._frame(label, train).assign(**counts), self._frame(label, rows)
            try:
                fit = OwnFit.of(self.candidates[label].own, old)
                plugin = fit.forecast(new).distribution
                plugin.interval([0.99])
                if sample == "train":
                    terms = [as_term(name, self.observed.columns) for name in fit.names]
                    pairs = zip(*fit.estimates(fit.names)[:2], strict=True)
                    self.own_estimates[label] = dict(zip(terms, pairs, strict=True))
            except THEIR_FAULTS as error:
                self.statuses[label][FAILED] += 1
                self.failures[label] = FitError(describe_failure(error))
                self.own_estimates.pop(label, None)
                continue
            self.statuses[label][OK] += 1
            for index, (procedure, spec) in enumerate(self.procedures.items()):
                try:
                    found = refined(
                        spec, fit, {sample: new}, {sample: plugin}, self._streams(number)
                    )
                except THEIR_FAULTS:
                    self.forecasts_failed[label][index] += 1
                else:
                    self.own[sample, label, procedure] += found.forecasts.values()
