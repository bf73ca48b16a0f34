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
from simcount.analysis.protocols import as_forecast
from simcount.arrays import Floats, Ints
from simcount.config.models import (
    Bootstrap,
    BuiltIn,
    Calibrated,
    Conformal,
    Model,
    ModelOptions,
    Plugin,
)
from simcount.config.population import EXPOSURE, OUTCOME
from simcount.config.settings import SAMPLES
from simcount.distributions.base import Distribution
from simcount.distributions.forecast import Forecast
from simcount.errors import FitError, InputError, listing
from simcount.kernels.fitting.batch import FAILED, OK, STATUSES
from simcount.procedures import prepare
from simcount.procedures.conformal import ConformalIntervals, held_out_half, scores
from simcount.statistics.evidence import PredictedSample, Reported
from simcount.study.block import Block
from simcount.study.own_refits import refitted_forecasts
from simcount.study.own_statistics import as_number
from simcount.study.owntruth import THEIR_FAULTS, describe_failure
from simcount.truth.sample import Sample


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


def _forecast(fitted: Any, sample: Sample, replicate: int) -> Forecast:
    rows = sample.frame(replicate, with_counts=False)
    return as_forecast(fitted.forecast(rows), len(rows))


def _conformal(block: Block, theirs: Any, replicate: int, mean: Floats) -> Distribution:
    train = block.samples["train"]
    held = held_out_half(block.streams.take(np.array([replicate])), train.y.shape[1])[0]
    half = theirs.fit(train.frame(replicate)[~held].reset_index(drop=True))
    seen, new = (
        _forecast(half, sample, replicate).distribution for sample in block.samples.values()
    )
    errors = scores(train.y[[replicate]], seen.mean, np.sqrt(seen.variance()))[:, held]
    return ConformalIntervals(mean, new.mean, np.sqrt(new.variance()), errors)


def _enter_own_statistics(block: Block, place: _Place, forecast: Forecast, fitted: Any) -> None:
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


def _enter(
    block: Block, place: _Place, predicted: PredictedSample, forecast: Forecast, fitted: Any
) -> None:
    model, procedure, sample, replicate = place
    distribution = forecast.distribution
    block.evaluation.add_forecasts(predicted, [distribution], model, procedure, sample, [replicate])
    if reason := block.levels_out_of_reach(distribution, model, procedure):
        raise InputError(reason)
    _enter_own_statistics(block, place, forecast, fitted)


def _enter_estimates(block: Block, model: int, label: str, estimates: dict[int, Floats]) -> None:
    """`estimates` has those of each valid fit, with their standard errors."""
    terms, places = block.plan.own_terms[label]
    replicates = list(estimates)
    train, test = (sample.take(replicates) for sample in block.samples.values())
    known = block.known(test, places, terms.true_values(train))
    reported = Reported(*np.stack(list(estimates.values()), axis=1))
    sample = PredictedSample.unpredicted(block.recipe.settings, test.y, known, reported)
    block.evaluation.add_terms(sample, model, replicates)


def run_own_model(block: Block, model: int, label: str, theirs: Any) -> None:
    """Its forecast counts as `plugin`. `draws` and `integrated` would need its likelihood."""
    unfitted, theirs, estimates = theirs, copy.deepcopy(theirs), {}
    terms, _ = block.plan.own_terms.get(label, (None, None))
    # Conformal goes last, since its refit may overwrite a model whose fit returns itself.
    procedures = sorted(
        enumerate(block.plan.methods.procedures.values()), key=lambda p: isinstance(p[1], Conformal)
    )
    for replicate in block.sound.tolist():
        try:
            fitted = theirs.fit(block.samples["train"].frame(replicate))
            # An estimator need not forecast.
            samples = (
                block.recipe.settings.samples if hasattr(fitted, "forecast") or not terms else []
            )
            forecasts = {
                name: _forecast(fitted, block.samples[name], replicate) for name in samples
            }
            predictions = {
                name: _predicted(block, name, replicate, forecast.distribution)
                for name, forecast in forecasts.items()
            }
            # The tests call their cdf, which may raise.
            for name, predicted in predictions.items():
                block.evaluation.add_model(predicted, model, name, [replicate])
            if terms:
                estimates[replicate] = terms.read(fitted)
                if unexpected := terms.unexpected(fitted):
                    message = (
                        f"The first fit lacked {listing(unexpected)}, so they are not measured."
                    )
                    block.note(message, replicate, model, statistic="coef")
        except THEIR_FAULTS as error:
            status = STATUSES.index(error.status) if isinstance(error, FitError) else FAILED
            block.tallies["fits"][model, status] += 1
            block.evaluation.discard([replicate], model)
            block.note(describe_failure(error), replicate, model)
            continue
        block.tallies["fits"][model, OK] += 1
        for procedure, spec in procedures if forecasts else ():
            try:
                for name in forecasts if isinstance(spec, Plugin) else ():
                    place = _Place(model, procedure, name, replicate)
                    _enter(block, place, predictions[name], forecasts[name], fitted)
                if isinstance(spec, Bootstrap | Calibrated):
                    rows = {
                        name: one.frame(replicate, with_counts=False)
                        for name, one in block.samples.items()
                    }
                    rng = next(block.streams.take(np.array([replicate])).generators("refits"))
                    found, dropped = refitted_forecasts(
                        spec, unfitted, fitted, rows, list(forecasts), rng
                    )
                    block.tallies["refits_dropped"][model, procedure] += dropped
                    for name, predicted in predictions.items():
                        place = _Place(model, procedure, name, replicate)
                        _enter(block, place, predicted, Forecast.wrap(found[name]), fitted)
                if isinstance(spec, Conformal):
                    # An own statistic is given the fit to all the training rows.
                    refitted = copy.deepcopy(theirs) if block.own_statistics else theirs
                    intervals = _conformal(block, refitted, replicate, predictions["test"].mean)
                    place = _Place(model, procedure, "test", replicate)
                    _enter(block, place, predictions["test"], Forecast.wrap(intervals), fitted)
            except THEIR_FAULTS as error:
                block.fail_forecasts(
                    np.array([replicate]), describe_failure(error), model, procedure
                )
    if estimates:
        _enter_estimates(block, model, label, estimates)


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
                _enter(
                    block, _Place(model, procedure, name, replicate), predicted, forecast, fitted
                )
        except THEIR_FAULTS as error:
            block.fail_forecasts(np.array([replicate]), describe_failure(error), model, procedure)


def run_own_statistics(block: Block, model: int, label: str, spec: Model, valid: Ints) -> None:
    """On a built-in model's built-in procedures."""
    procedures = enumerate(block.plan.methods.procedures.values())
    built_in = [(index, kind) for index, kind in procedures if isinstance(kind, BuiltIn)]
    for replicate in valid.tolist() if built_in else ():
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
                    _enter_own_statistics(block, place, forecast, fitted)
