"""Diagnose each of a check's models, compare them, and recommend one."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from simcount.analysis.crossval import CrossValidation
from simcount.analysis.figures import held_out_figures
from simcount.analysis.measure import Measured
from simcount.analysis.observed import encode
from simcount.analysis.verdicts import Verdicts, held_out_rows, times_in_order
from simcount.arrays import Floats, Ints
from simcount.config.settings import Measures
from simcount.data.columns import Labels, as_labels
from simcount.data.expressions import Learnt
from simcount.diagnosis import Diagnosis
from simcount.diagnosis.choice import Contender, paired_error, recommend
from simcount.diagnosis.evidence import Data, HeldOut, Judged
from simcount.diagnosis.finding import NOTE, Finding, note
from simcount.results.dataset import Variables
from simcount.statistics.evaluate import Evaluation
from simcount.statistics.evidence import Readings
from simcount.statistics.scores import dawid_sebastiani

# Under `time`, a score's error is taken over this many runs of rows.
_RUNS_OF_TIME = 20


def _row_scores(read: Readings, y: Floats, mean: Floats) -> dict[str, Floats]:
    if read.logpmf is None or read.rps is None or read.variance is None:
        return {}
    dss = dawid_sebastiani(y, mean, read.variance[0])
    return {"log_score": -read.logpmf[0], "rps": read.rps[0], "dss": dss}


@dataclass
class Judge:
    validation: CrossValidation
    evaluation: Evaluation
    measured: Measured
    measures: Measures
    by: Mapping[str, Labels]
    time: str | None

    def __post_init__(self) -> None:
        validation = self.validation
        self._tested = validation.rows("test")
        # Each row is judged once, whether it was fitted, held out, or both.
        self._all = np.union1d(validation.rows("train"), self._tested)
        self._times = None
        if self.time:
            observed = validation.observed
            self._times = times_in_order(observed.columns[self.time], self.time, observed.index)

    def _data(self, label: str, positions: Ints) -> Data:
        validation, model = self.validation, self.validation.candidates[label]
        observed, cluster = validation.seen_by(label, positions), validation.cluster_of(label)
        once = validation.scheme.folds[0].train is validation.scheme.training
        is_test = np.isin(positions, self._tested) if once and model.options else None
        # A model that ignores the exposure is still judged against it.
        exposure = (
            observed.exposure if model.uses_exposure else validation.observed.exposure[:, positions]
        )
        return Data(
            observed.y[0],
            exposure[0],
            observed.index,
            validation.exposure,
            {
                name: observed.columns[name][0]
                for name in replace(model.formula, zero=None, offsets=()).covariates
            },
            {name: labels[0, positions] for name, labels in self.by.items()},
            as_labels(observed.columns[cluster]).codes[0] if cluster else None,
            self.time,
            self._times and self._times[positions],
            is_test,
        )

    def _procedure(self, label: str) -> str:
        return "integrated" if (label, "integrated") in self.measured.readings else "plugin"

    def _held_out(self, label: str, positions: Ints) -> HeldOut:
        read, mean = (
            self.measured.readings[label, self._procedure(label)],
            self.measured.means[label],
        )
        held = held_out_rows(
            positions.searchsorted(self._tested),
            mean,
            read,
            self.measures.levels,
            self.validation.seed,
        )
        parts = self.validation.parts.get(("test", label))
        if not parts:
            return held
        errors = [
            part.fits.log_mean_se(part.fits.log_mean_gradient(part.rows))[0] for part in parts
        ]
        return replace(
            held, comparable_mean=self.measured.rankings[label], log_mean_se=np.concatenate(errors)
        )

    def _judged(self, label: str, positions: Ints) -> Judged:
        validation, held = self.validation, self._held_out(label, positions)
        figures = held_out_figures(self.evaluation, list(validation.candidates).index(label))
        observed = validation.seen_by(label, positions)
        trained_on = len(validation.rows("train"))
        if validation.candidates[label].options is None:
            variance, order = (
                self.measured.readings[label, "plugin"].variance,
                held.positions.argsort(),
            )
            assert variance is not None
            x = encode(validation.designs[label], Learnt(), observed, None).x[0]
            return Judged(
                held.mean[order], variance[0, order], x, held, figures, trained_on=trained_on
            )
        fits = validation.whole[label].fits[label]
        rows = fits.rows
        if len(positions) > trained_on:
            rows = validation.whole[label].encoded(observed, validation.cluster, [label])[0][label]
        # A random intercept is judged over all clusters, with their dependence allowed for.
        anew = replace(rows, cluster=None)
        law, gradient = fits.law(anew), fits.log_mean_gradient(anew)[0]
        return Judged(law.mean[0], law.variance[0], gradient, held, figures, fits, rows, trained_on)

    @property
    def _units(self) -> Ints | None:
        """Of the held-out rows: those that depend on each other."""
        if cluster := self.validation.cluster:
            return as_labels(self.validation.observed.columns[cluster]).codes[0, self._tested]
        if self._times is None:
            return None
        order = self._times.codes[self._tested] - self._times.codes[self._tested].min()
        return order * _RUNS_OF_TIME // (order.max() + 1)

    def _scores(self, label: str, procedure: str) -> dict[str, Floats]:
        y, mean = self.validation.observed.y[0, self._tested], self.measured.means[label]
        return _row_scores(self.measured.readings[label, procedure], y, mean)

    def paired_errors(self) -> Variables:
        models, procedures = list(self.validation.candidates), list(self.validation.procedures)
        places = {
            pair: (models.index(pair[0]), procedures.index(pair[1]))
            for pair in self.measured.readings
        }
        scores, units = {pair: self._scores(*pair) for pair in places}, self._units
        variables: Variables = {}
        for name in ("log_score", "rps", "dss"):
            errors = np.full(2 * (len(models), len(procedures)), np.nan)
            for one, other in itertools.combinations_with_replacement(
                [p for p in places if scores[p]], 2
            ):
                with np.errstate(invalid="ignore"):
                    error = paired_error(scores[one][name] - scores[other][name], units)
                errors[*places[one], *places[other]] = errors[*places[other], *places[one]] = error
            about = f"Standard error of the difference in held-out {name}, paired by row."
            dims = "model", "procedure", "other_model", "other_procedure"
            variables[f"{name}_paired_mcse"] = dims, errors, about
        return variables

    def _contender(self, label: str, findings: list[Finding]) -> Contender:
        parts = self.validation.parts.get(("train", label))
        parameters = np.inf
        if parts:
            fits = parts[0].fits
            parameters = fits.terms + fits.options.estimates_size + bool(fits.options.grouping)
        scores = self._scores(label, self._procedure(label))["log_score"]
        faults = [finding.kind for finding in findings if finding.kind != NOTE]
        wrong_family = "overdispersion" in faults or "zeros" in faults
        return Contender(scores, parameters, len(faults), wrong_family)

    def verdicts(self, notes: list[str], on_model: Callable[[], object]) -> tuple[str, Verdicts]:
        """And first, the model that is recommended."""
        forecasts, findings, diagnosis = {}, {}, Diagnosis(self.measures)
        for label, model in self.validation.models.items():
            positions = self._all if model.options else np.sort(self._tested)
            data, judged = self._data(label, positions), self._judged(label, positions)
            forecasts[label], findings[label] = (data, judged.held_out), diagnosis.of(data, judged)
            on_model()
        contenders = {label: self._contender(label, own) for label, own in findings.items()}
        chosen, why = recommend(contenders, self._units)
        failed = {
            label: [note(f"It could not be fitted. {error}", "failed")]
            for label, error in self.validation.failures.items()
        }
        ordered = {"": [why, *map(note, notes)], chosen: findings[chosen]} | findings | failed
        return chosen, Verdicts(forecasts, ordered)
