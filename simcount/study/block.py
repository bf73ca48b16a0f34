"""One block: some replicates of one cell, from data to summary. No dask, and no files."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Floats, Ints
from simcount.config.models import BuiltIn, Model
from simcount.config.population import EXPOSURE
from simcount.data.columns import as_labels
from simcount.data.design import Design
from simcount.data.expressions import Learnt, parse_expression
from simcount.data.grouping import cluster_codes
from simcount.data.zero_formula import log_odds_offset
from simcount.distributions.base import Distribution, IntervalsOnly
from simcount.errors import InputError
from simcount.kernels.fitting.batch import FAILED, STATUSES
from simcount.models import fit_model
from simcount.models.base import Fitted
from simcount.models.rows import Rows
from simcount.procedures import prepare
from simcount.results.summary import TALLIES, Summary
from simcount.statistics.evaluate import Ledger
from simcount.statistics.evidence import Estimation, Known, Scene
from simcount.streams import Streams
from simcount.study.recipe import CellPlan, Recipe
from simcount.truth.sample import Sample

_TOO_FAR = f"A forecast mean is past the limit of {limits.SUPPORT.most:g}."
Seen = dict[str, tuple[Scene, Rows]]  # each sample, as one model sees it


def _refuse_unless_finite(key: str, design: Design, x: Floats, offset: Floats | None) -> None:
    formula = design.formula
    if not (formula.offsets or any(factor.function for factor in formula.factors.values())):
        return
    bad = [design.names[term] for term in np.flatnonzero(~np.isfinite(x).all(axis=(0, 2)))]
    if bad or (offset is not None and not np.isfinite(offset).all()):
        what = bad[0] if bad else "an offset"
        raise InputError(f"{key}: {what} is not finite for some simulated rows.")


class Block:
    """The books of a block, and how built-in models and procedures fill them."""

    def __init__(
        self,
        recipe: Recipe,
        plan: CellPlan,
        samples: Mapping[str, Sample],
        first: int,
        dispersion: float,
    ) -> None:
        self.recipe = recipe
        self.plan = plan
        self.samples = samples
        self._true_dispersion = dispersion
        layout, self.size = recipe.layout, len(samples["train"].y)
        self.streams = Streams(plan.seeds.data, np.arange(first, first + self.size))
        self.ledger = Ledger(layout.statistics, layout.coordinates, self.size)
        self.tallies = {
            name: np.zeros(layout.shape(dims), np.int64) for name, (dims, _) in TALLIES.items()
        }
        self.messages: dict[str, str] = {}
        self.own_statistics = {
            name: copy.deepcopy(function)
            for name, function in plan.methods.own_statistics.items()
            if name in self.ledger.values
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
            self.ledger.strike(replicates, model, procedure)
            self.tallies["forecasts_failed"][model, procedure] += len(replicates)
            self.note(message, replicates[0], model, procedure)

    def scene(
        self,
        sample: Sample,
        name: str,
        mean: Floats,
        exposure: Floats,
        terms: Sequence[int] = (),
        true_values: Floats | None = None,
        hypotheses: Sequence[list[int]] = (),
    ) -> Scene:
        """`true_values` are those of the model's `terms`, as (terms, replicates)."""
        settings, coordinates = self.recipe.settings, self.recipe.layout.coordinates
        scene = Scene(settings, sample.y, mean, exposure, None)
        if settings.by:
            labels = as_labels(parse_expression(settings.by).evaluate(sample.columns))
            scene.strata = (
                labels.codes_among(tuple(coordinates["stratum"])),
                len(coordinates["stratum"]),
            )
        if name == "test":
            true = np.full((len(coordinates["term"]), len(sample.y)), np.nan)
            true[list(terms)] = true_values
            scene.known = Known(
                sample.mean,
                sample.distribution,
                true,
                self._true_dispersion,
                list(terms),
                hypotheses,
            )
        return scene

    def _rows(self, label: str, model: Model, sample: Sample, learnt: Learnt) -> Rows:
        design, columns, shape = self.plan.models[label].design, sample.columns, sample.y.shape
        x = design.matrix(columns, shape, learnt)
        exposure = design.formula.exposure(
            columns, np.asarray(columns[EXPOSURE]) if model.exposure else np.ones(shape)
        )
        _refuse_unless_finite(f"models.{label}.formula", design, x, exposure)
        cluster = as_labels(columns[model.cluster]).codes if model.cluster else None
        if model.grouping:
            cluster = cluster_codes(model.grouping, columns, learnt)
        if design.zero is None:
            return Rows(x, exposure, cluster)
        z = design.zero.matrix(columns, shape, learnt)
        offset = log_odds_offset(design.zero.formula, columns, shape)
        _refuse_unless_finite(f"models.{label}.{model.zero_part}", design.zero, z, offset)
        return Rows(x, exposure, cluster, z, offset)

    def measure_truth(self) -> None:
        if len(self.sound):
            test = self.samples["test"].take(self.sound)
            self.ledger.enter_truth(self.scene(test, "test", test.y, test.y), self.sound)

    def fit(self, index: int, label: str, model: Model) -> tuple[Fitted, Ints, Seen] | None:
        """Fit a built-in model and enter its statistics. Gives the valid fits, which replicates
        they are, and each sample as the model sees it."""
        learnt, train = Learnt(), self.samples["train"]
        fits = fit_model(model, self._rows(label, model, train, learnt), train.y)
        status = fits.estimates.status[self.sound]
        self.tallies["fits"][index] += np.bincount(status, minlength=len(STATUSES))
        valid = self.sound[fits.valid[self.sound]]
        for replicate in self.sound[~fits.valid[self.sound]][:1]:
            self.note(
                str(fits.take([replicate]).error(self.plan.models[label].design.all_names)),
                replicate,
                index,
            )
        if len(valid) == 0:
            return None
        some: Any = slice(None) if len(valid) == self.size else valid
        fits = fits.take(some)
        terms = self.plan.models[label]
        true = terms.true.in_sample(fits.rows.x, fits.rows.z, train.take(some).columns)
        seen: Seen = {}
        for name in self.recipe.settings.samples:
            sample = self.samples[name]
            rows = (
                fits.rows
                if name == "train"
                else self._rows(label, model, sample, learnt).take(some)
            )
            scene = self.scene(
                sample.take(some),
                name,
                np.minimum(fits.mean(rows), limits.SUPPORT.most),
                rows.exposure,
                terms.places,
                true,
                terms.hypotheses,
            )
            scene.dispersion, scene.cluster = fits.inverse_size, rows.cluster
            scene.estimation = [
                Estimation(fits, rows, "in sample" if name == "train" else "held out")
            ]
            self.ledger.enter_model(scene, index, name, some)
            seen[name] = scene, rows
        return fits, valid, seen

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
        too_far = (seen["test"][0].mean.max(axis=1) >= limits.SUPPORT.most) & ~failed
        for name, (scene, rows) in seen.items():
            if name == "train" and not forecaster.in_sample:
                continue
            forecast = forecaster.forecast(rows, scene.mean)
            self.ledger.enter_forecasts(
                scene,
                [forecast],
                model,
                procedure,
                name,
                slice(None) if len(valid) == self.size else valid,
            )
            if reason := self.levels_out_of_reach(forecast, model, procedure):
                failed, too_far, why = np.ones(len(valid), bool), too_far & False, reason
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
        flat = layout.flatten(self.ledger.values, self.size)
        return Summary.of(
            layout, flat, self.tallies, self.messages, self.recipe.settings.keep_replicates
        )
