"""Users' own models, procedures and statistics in a block, one replicate at a time.

Whatever they raise or get wrong costs only that replicate. Each block works on its own copy of
the object, so that threads share nothing and results do not depend on the order of blocks.
"""

import contextlib
import copy
from typing import Any, NamedTuple

import numpy as np

from simcount.analysis.fit import Fit, fit
from simcount.analysis.fitted_forecast import FittedForecast
from simcount.analysis.own_fit import OwnFit
from simcount.analysis.own_procedures import refined
from simcount.analysis.protocols import THEIR_FAULTS, as_forecast, describe_failure
from simcount.arrays import Floats, Ints
from simcount.config.models import (
    BuiltIn,
    Model,
    ModelOptions,
)
from simcount.config.population import EXPOSURE, OUTCOME
from simcount.config.settings import SAMPLES
from simcount.distributions.base import Distribution
from simcount.distributions.forecast import Forecast
from simcount.errors import FitError, InputError, listing
from simcount.kernels.fitting.batch import FAILED, OK, STATUSES
from simcount.procedures import prepare
from simcount.statistics.evidence import PredictedSample, Reported
from simcount.study.block import Block
from simcount.study.own_statistics import as_number


class _Place(NamedTuple):
    """Where one forecast's statistics are filed."""

    model: int
    procedure: int
    sample: str
    replicate: int


def _predicted(block: Block, name: str, replicate: int, forecast: Distribution) -> PredictedSample:
    sample = block.samples[name].take([replicate])
    return PredictedSample.as_given(
        block.recipe.settings,
        sample.y,
        [forecast],
        exposure=np.asarray(sample.columns[EXPOSURE]),
        strata=block.strata(sample),
        known=block.known(sample) if name == "test" else None,
    )


def _add_own_statistics(block: Block, place: _Place, forecast: Forecast, fitted: Any) -> None:
    model, procedure, sample, replicate = place
    for name, function in block.own_statistics.items():
        try:
            value = as_number(function(forecast, block.samples[sample].frame(replicate), fitted))
        except THEIR_FAULTS as error:
            block.note(describe_failure(error), replicate, model, procedure, name)
        else:
            block.evaluation.values[name][model, procedure, SAMPLES.index(sample), replicate] = (
                value
            )


def _add_forecast(
    block: Block, place: _Place, predicted: PredictedSample, forecast: Forecast, fitted: Any
) -> None:
    model, procedure, sample, replicate = place
    distribution = forecast.distribution
    block.evaluation.add_forecasts(predicted, [distribution], model, procedure, sample, [replicate])
    if reason := block.levels_out_of_reach(distribution, model, procedure):
        raise InputError(reason)
    _add_own_statistics(block, place, forecast, fitted)


def _add_estimates(
    block: Block, model: int, label: str, estimates: dict[int, tuple[Floats, Floats, Floats]]
) -> None:
    """`estimates` has those of each valid fit, by replicate."""
    own, replicates = block.plan.own_terms[label], list(estimates)
    train, test = (sample.take(replicates) for sample in block.samples.values())
    known = block.known(test, own.places, own.terms.true_values(train), own.hypotheses)
    reported = Reported(*map(np.array, zip(*estimates.values(), strict=True)))
    sample = PredictedSample.unpredicted(block.recipe.settings, test.y, known, reported)
    block.evaluation.add_terms(sample, model, replicates)


def _add_forecasts(block: Block, model: int, replicate: int, fit: OwnFit) -> None:
    """Raises if the model cannot forecast. A procedure that fails costs only its own figures."""
    samples: list[str] = [*block.recipe.settings.samples]
    rows = {name: block.samples[name].frame(replicate, with_counts=False) for name in samples}
    theirs = {name: fit.forecast(frame) for name, frame in rows.items()}
    plugin = {name: forecast.distribution for name, forecast in theirs.items()}
    predicted = {name: _predicted(block, name, replicate, plugin[name]) for name in samples}
    for name in samples:
        block.evaluation.add_model(predicted[name], model, name, [replicate])
    streams = block.streams.take(np.array([replicate]))
    for procedure, spec in enumerate(block.plan.methods.procedures.values()):
        try:
            forecasts, dropped = refined(spec, fit, rows, plugin, streams)
            block.tallies["refits_dropped"][model, procedure] += dropped
            for name, found in forecasts.items():
                forecast = theirs[name] if found is plugin[name] else Forecast.wrap(found)
                place = _Place(model, procedure, name, replicate)
                _add_forecast(block, place, predicted[name], forecast, fit.fitted)
        except THEIR_FAULTS as error:
            block.fail_forecasts(np.array([replicate]), describe_failure(error), model, procedure)


def run_own_model(block: Block, model: int, label: str, theirs: Any) -> None:
    working_copy, estimates = copy.deepcopy(theirs), {}
    names = block.plan.own_terms[label].terms.names if label in block.plan.own_terms else []
    for replicate in block.sound.tolist():
        try:
            fit = OwnFit.of(theirs, block.samples["train"].frame(replicate), working_copy)
            reported = fit.estimates(names) if names else None
            # An estimator need not forecast.
            if hasattr(fit.fitted, "forecast") or not names:
                _add_forecasts(block, model, replicate, fit)
        except THEIR_FAULTS as error:
            status = STATUSES.index(error.status) if isinstance(error, FitError) else FAILED
            block.tallies["fits"][model, status] += 1
            block.evaluation.discard([replicate], model)
            block.note(describe_failure(error), replicate, model)
            continue
        block.tallies["fits"][model, OK] += 1
        if reported:
            estimates[replicate] = reported
            if unexpected := [name for name in fit.names if name not in names]:
                message = f"The first fit lacked {listing(unexpected)}, so they are not measured."
                block.note(message, replicate, model, statistic="coef")
    if estimates:
        _add_estimates(block, model, label, estimates)


def _public_fit(block: Block, label: str, spec: Model, replicate: int) -> Fit:
    """A built-in model as users' code sees it."""
    parsed = block.plan.models[label].design.formula
    formula = f"{OUTCOME} ~ {parsed.right_hand_side}"
    train = block.samples["train"].frame(replicate)
    options = spec.model_dump(include=set(ModelOptions.model_fields))
    if spec.zero_part and parsed.zero:
        options[spec.zero_part] = parsed.zero.right_hand_side
    return fit(formula, train, exposure=EXPOSURE if spec.exposure else None, **options)


def run_own_procedure(
    block: Block, model: int, label: str, procedure: int, spec: Model, theirs: Any, valid: Ints
) -> None:
    theirs = copy.deepcopy(theirs)
    generators = block.streams.take(valid).generators("own procedure")
    for replicate, rng in zip(valid.tolist(), generators, strict=True):
        try:
            fitted = _public_fit(block, label, spec, replicate)
            for name in block.recipe.settings.samples:
                rows = block.samples[name].frame(replicate, with_counts=False)
                forecast = as_forecast(theirs.forecast(fitted, rows, rng), len(rows))
                predicted = _predicted(block, name, replicate, forecast.distribution)
                _add_forecast(
                    block, _Place(model, procedure, name, replicate), predicted, forecast, fitted
                )
        except THEIR_FAULTS as error:
            block.fail_forecasts(np.array([replicate]), describe_failure(error), model, procedure)


def run_own_statistics(block: Block, model: int, label: str, spec: Model, valid: Ints) -> None:
    """On a built-in model's built-in procedures."""
    procedures = enumerate(block.plan.methods.procedures.values())
    built_in = [(index, kind) for index, kind in procedures if isinstance(kind, BuiltIn)]
    if not built_in:
        return
    for replicate in valid.tolist():
        try:
            fitted = _public_fit(block, label, spec, replicate)
        except InputError as error:
            block.note(str(error), replicate, model, statistic=next(iter(block.own_statistics)))
            continue
        for procedure, kind in built_in:
            # With the block's own streams, it is the forecast that the built-in statistics saw.
            forecaster = prepare(kind, fitted.fits, block.streams.take(np.array([replicate])))
            for name in block.recipe.settings.samples:
                if forecaster.failed[0] or (name == "train" and not forecaster.in_sample):
                    continue
                rows = block.samples[name].frame(replicate, with_counts=False)
                # A forecast that cannot be made has been counted already.
                with contextlib.suppress(InputError):
                    forecast = fitted.predict(None if name == "train" else rows, "plugin")
                    assert isinstance(forecast, FittedForecast)
                    mean = forecast.distribution.mean
                    forecast.distribution = forecaster.forecast(forecast.rows, mean)
                    place = _Place(model, procedure, name, replicate)
                    _add_own_statistics(block, place, forecast, fitted)
