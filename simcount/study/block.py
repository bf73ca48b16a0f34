"""One block: some replicates of one cell, from data to summary. No dask, and no files."""

import copy
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from simcount import limits
from simcount.arrays import Floats, Ints
from simcount.config.models import BuiltIn, Model
from simcount.config.population import CLUSTER, EXPOSURE
from simcount.data.columns import as_labels
from simcount.data.design import Design
from simcount.data.expressions import Learnt, parse_expression
from simcount.distributions.base import Distribution, IntervalsOnly
from simcount.errors import InputError
from simcount.kernels.fitting.batch import FAILED, STATUSES
from simcount.models import fit_model
from simcount.models.base import Fitted
from simcount.models.encoding import rows_of, terms_not_finite
from simcount.models.rows import Rows
from simcount.procedures import prepare
from simcount.results.summary import TALLIES, Summary
from simcount.statistics.evaluate import ALL, Evaluation
from simcount.statistics.evidence import Estimation, Known, PredictedSample
from simcount.streams import Streams
from simcount.study.recipe import CellPlan, Recipe
from simcount.truth.sample import Sample

_TOO_FAR = f"A forecast mean is past the limit of {limits.SUPPORT.most:g}."
Seen = dict[str, PredictedSample]  # each sample, as one model sees it


def _refuse_unless_finite(key: str, design: Design, x: Floats, offset: Floats | None) -> None:
    formula = design.formula
    if not (formula.offsets or any(factor.function for factor in formula.factors.values())):
        return
    bad = [name for name, _ in terms_not_finite(design, x)]
    if offset is not None and not np.isfinite(offset).all():
        bad.append("an offset")
    if bad:
        raise InputError(f"{key}: {bad[0]} is not finite for some simulated rows.")


class Block:
    """A block's statistics and failures, and how built-in models and procedures add to them."""

    def __init__(
        self,
        recipe: Recipe,
        plan: CellPlan,
        samples: Mapping[str, Sample],
        first: int,
        dispersion: Callable[[bool], float],
    ) -> None:
        self.recipe = recipe
        self.plan = plan
        self.samples = samples
        self._true_dispersion = dispersion
        layout, self.size = recipe.layout, len(samples["train"].y)
        self.streams = Streams(plan.seeds.data, np.arange(first, first + self.size))
        self.evaluation = Evaluation(layout.statistics, layout.coordinates, self.size)
        self.tallies = {
            name: np.zeros(layout.shape(dims), np.int64) for name, (dims, _) in TALLIES.items()
        }
        self.messages: dict[str, str] = {}
        self.own_statistics = {
            name: copy.deepcopy(function)
            for name, function in plan.methods.own_statistics.items()
            if name in self.evaluation.values
        }
        faults = [sample.faults for sample in samples.values() if sample.faults is not None]
        faulty = (
            np.any([fault != "" for fault in faults], axis=0)
            if faults
            else np.zeros(self.size, bool)
        )
        self.sound: Ints = np.flatnonzero(~faulty)
        for replicate in np.flatnonzero(faulty).tolist():
            self.tallies["fits"][:, FAILED] += 1
            self.note(max(fault[replicate] for fault in faults), replicate)

    def note(
        self,
        message: str,
        replicate: int,
        model: int | None = None,
        procedure: int | None = None,
        statistic: str = "",
    ) -> None:
        """Keep the first failure of each model, procedure and own statistic."""
        places = {"model": model, "procedure": procedure}
        labels = self.recipe.layout.coordinates
        key = ", ".join(f"{dim} {labels[dim][at]}" for dim, at in places.items() if at is not None)
        if statistic:
            key += f", statistic {statistic}"
        where = ", ".join(
            filter(None, [f"replicate {self.streams.replicates[replicate]}", str(self.plan.cell)])
        )
        self.messages.setdefault(key or "truth", f"{message} (First at {where}.)")

    def fail_forecasts(self, replicates: Ints, message: str, model: int, procedure: int) -> None:
        if len(replicates):
            self.evaluation.discard(replicates, model, procedure)
            self.tallies["forecasts_failed"][model, procedure] += len(replicates)
            self.note(message, replicates[0], model, procedure)

    def strata(self, sample: Sample) -> tuple[Ints, int] | None:
        if not (by := self.recipe.settings.by):
            return None
        levels = tuple(self.recipe.layout.coordinates["stratum"])
        labels = as_labels(parse_expression(by).evaluate(sample.columns))
        return labels.codes_among(levels), len(levels)

    def known(
        self,
        test: Sample,
        terms: Sequence[int] = (),
        true_values: Floats | None = None,
        hypotheses: Sequence[list[int]] = (),
        grouping: str | None = None,
    ) -> Known:
        """`true_values` are those of the model's `terms`, as (terms, replicates)."""
        true = np.full((len(self.recipe.layout.coordinates["term"]), len(test.y)), np.nan)
        true[list(terms)] = true_values
        dispersion = self._true_dispersion(grouping == CLUSTER)
        return Known(
            test.mean, lambda: test.distribution, true, dispersion, list(terms), hypotheses
        )

    def _rows(self, label: str, model: Model, sample: Sample, learnt: Learnt) -> Rows:
        design, columns = self.plan.models[label].design, sample.columns
        given = np.asarray(columns[EXPOSURE]) if model.exposure else np.ones(sample.y.shape)
        exposure = design.formula.exposure(columns, given)
        rows = rows_of(design, learnt, columns, exposure, model.cluster)
        _refuse_unless_finite(f"models.{label}.formula", design, rows.x, exposure)
        if design.zero and rows.z is not None:
            key = f"models.{label}.{model.zero_part}"
            _refuse_unless_finite(key, design.zero, rows.z, rows.zero_offset)
        return rows

    def measure_truth(self) -> None:
        if len(self.sound):
            test = self.samples["test"].take(self.sound)
            sample = PredictedSample.unpredicted(self.recipe.settings, test.y, self.known(test))
            self.evaluation.add_truth(sample, self.sound)

    def fit(self, index: int, label: str, model: Model) -> tuple[Fitted, Ints, Seen] | None:
        """Fit a built-in model and add its statistics. Gives the valid fits, which replicates
        they are, and each sample as the model sees it."""
        learnt, train, terms = Learnt(), self.samples["train"], self.plan.models[label]
        fits = fit_model(model, self._rows(label, model, train, learnt), train.y)
        status = fits.estimates.status[self.sound]
        self.tallies["fits"][index] += np.bincount(status, minlength=len(STATUSES))
        valid, invalid = self.sound[fits.valid[self.sound]], self.sound[~fits.valid[self.sound]]
        if len(invalid):
            error = fits.take(invalid[:1]).error(terms.design.all_names)
            self.note(str(error), invalid[0], index)
        if len(valid) == 0:
            return None
        some = self._as_index(valid)
        fits = fits.take(some)
        true = terms.true.in_sample(fits.rows.x, fits.rows.z, train.take(some).columns)
        seen: Seen = {}
        for name in self.recipe.settings.samples:
            sample = self.samples[name].take(some)
            if name == "train":
                estimation, known = Estimation(fits, fits.rows, "in sample"), None
            else:
                rows = self._rows(label, model, self.samples[name], learnt).take(some)
                estimation = Estimation(fits, rows, "held out")
                known = self.known(sample, terms.places, true, terms.hypotheses, model.grouping)
            seen[name] = PredictedSample(
                self.recipe.settings,
                sample.y,
                np.minimum(fits.mean(estimation.rows), limits.SUPPORT.most),
                estimation.rows.exposure,
                dispersion=fits.inverse_size,
                estimation=[estimation],
                strata=self.strata(sample),
                known=known,
                cluster=estimation.rows.cluster,
            )
            self.evaluation.add_model(seen[name], index, name, some)
        return fits, valid, seen

    def _as_index(self, replicates: Ints) -> Ints | slice:
        """A slice copies nothing."""
        return ALL if len(replicates) == self.size else replicates

    def forecast(
        self,
        model: int,
        procedure: int,
        spec: BuiltIn,
        fits: Fitted,
        valid: Ints,
        seen: Seen,
    ) -> None:
        forecaster = prepare(spec, fits, self.streams.take(valid))
        self.tallies["refits_dropped"][model, procedure] += forecaster.refits_dropped.sum()
        failed, why = forecaster.failed, forecaster.failure
        for name, sample in seen.items():
            if name == "train" and not forecaster.in_sample:
                continue
            forecast = forecaster.forecast(sample.estimation[0].rows, sample.mean)
            self.evaluation.add_forecasts(
                sample, [forecast], model, procedure, name, self._as_index(valid)
            )
            if reason := self.levels_out_of_reach(forecast, model, procedure):
                failed, why = np.ones(len(valid), bool), reason
        too_far = (seen["test"].mean.max(axis=1) >= limits.SUPPORT.most) & ~failed
        self.fail_forecasts(valid[failed], why, model, procedure)
        self.fail_forecasts(valid[too_far], _TOO_FAR, model, procedure)

    def levels_out_of_reach(self, forecast: Distribution, model: int, procedure: int) -> str | None:
        """Note any level with no interval. Returns the reason if that is every level."""
        if not isinstance(forecast, IntervalsOnly):
            return None
        reasons = [forecast.why_not(level) for level in self.recipe.settings.levels]
        for reason in filter(None, reasons):
            self.note(reason, 0, model, procedure)
        return reasons[0] if all(reasons) else None

    def summary(self) -> Summary:
        layout = self.recipe.layout
        flat = layout.flatten(self.evaluation.values, self.size)
        return Summary.of(
            layout, flat, self.tallies, self.messages, self.recipe.settings.keep_replicates
        )
