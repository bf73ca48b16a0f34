"""Users' own models and procedures in a block, one replicate at a time.

Whatever they raise or get wrong costs only that replicate. Each block works on its own copy of
the object, so that threads share nothing and results do not depend on the order of blocks.
"""

import copy
from typing import Any

import numpy as np

from simcount.analysis.fit import fit
from simcount.analysis.protocols import as_forecast
from simcount.arrays import Floats, Ints
from simcount.config.models import Conformal, Model, ModelOptions, Plugin
from simcount.config.population import EXPOSURE, OUTCOME
from simcount.distributions.base import Distribution
from simcount.distributions.mixture import single_dispersion
from simcount.errors import FitError, InputError
from simcount.kernels.fitting.batch import FAILED, OK, STATUSES
from simcount.procedures.conformal import ConformalIntervals, held_out_half, scores
from simcount.statistics.evidence import Scene
from simcount.study.block import Block
from simcount.study.owntruth import THEIR_FAULTS, describe_failure
from simcount.truth.sample import Sample


def _scene(block: Block, name: str, replicate: int, forecast: Distribution) -> Scene:
    sample = block.samples[name].take([replicate])
    scene = block.scene(sample, name, forecast.mean, np.asarray(sample.columns[EXPOSURE]))
    scene.dispersion = single_dispersion(forecast)
    return scene


def _forecast(fitted: Any, sample: Sample, replicate: int) -> Distribution:
    rows = sample.frame(replicate, with_counts=False)
    return as_forecast(fitted.forecast(rows), len(rows)).distribution


def _conformal(block: Block, theirs: Any, replicate: int, mean: Floats) -> Distribution:
    train = block.samples["train"]
    held = held_out_half(block.streams.take(np.array([replicate])), train.y.shape[1])[0]
    half = theirs.fit(train.frame(replicate)[~held].reset_index(drop=True))
    seen, new = (_forecast(half, sample, replicate) for sample in block.samples.values())
    errors = scores(train.y[[replicate]], seen.mean, np.sqrt(seen.variance()))[:, held]
    return ConformalIntervals(mean, new.mean, np.sqrt(new.variance()), errors)


def _enter(
    block: Block,
    scene: Scene,
    forecast: Distribution,
    model: int,
    procedure: int,
    name: str,
    replicate: int,
) -> None:
    block.ledger.enter_forecasts(scene, [forecast], model, procedure, name, [replicate])
    if reason := block.levels_out_of_reach(forecast, model, procedure):
        raise InputError(reason)


def run_own_model(block: Block, model: int, theirs: Any) -> None:
    """Its forecast counts as `plugin`, and `conformal` can wrap it. Others need a likelihood."""
    theirs = copy.deepcopy(theirs)
    for replicate in block.sound.tolist():
        try:
            fitted = theirs.fit(block.samples["train"].frame(replicate))
            forecasts = {
                name: _forecast(fitted, block.samples[name], replicate)
                for name in block.recipe.settings.samples
            }
            scenes = {
                name: _scene(block, name, replicate, forecast)
                for name, forecast in forecasts.items()
            }
        except THEIR_FAULTS as error:
            status = STATUSES.index(error.status) if isinstance(error, FitError) else FAILED
            block.tallies["fits"][model, status] += 1
            block.note(describe_failure(error), replicate, model)
            continue
        block.tallies["fits"][model, OK] += 1
        for name, scene in scenes.items():
            block.ledger.enter_model(scene, model, name, [replicate])
        # Conformal goes last, since its refit may overwrite a model whose fit returns itself.
        procedures = sorted(
            enumerate(block.plan.methods.procedures.values()),
            key=lambda p: isinstance(p[1], Conformal),
        )
        for procedure, spec in procedures:
            try:
                for name in forecasts if isinstance(spec, Plugin) else ():
                    _enter(block, scenes[name], forecasts[name], model, procedure, name, replicate)
                if isinstance(spec, Conformal):
                    intervals = _conformal(block, theirs, replicate, scenes["test"].mean)
                    _enter(block, scenes["test"], intervals, model, procedure, "test", replicate)
            except THEIR_FAULTS as error:
                block.fail_forecasts(
                    np.array([replicate]), describe_failure(error), model, procedure
                )


def run_own_procedure(
    block: Block, model: int, label: str, procedure: int, spec: Model, theirs: Any, valid: Ints
) -> None:
    theirs, options = copy.deepcopy(theirs), spec.model_dump(include=set(ModelOptions.model_fields))
    formula = f"{OUTCOME} ~ {block.plan.models[label].design.formula.right_hand_side}"
    generators = block.streams.take(valid).generators("own procedure")
    for replicate, rng in zip(valid.tolist(), generators, strict=True):
        try:
            train = block.samples["train"].frame(replicate)
            fitted = fit(formula, train, exposure=EXPOSURE if spec.exposure else None, **options)
            for name in block.recipe.settings.samples:
                rows = block.samples[name].frame(replicate, with_counts=False)
                forecast = as_forecast(theirs.forecast(fitted, rows, rng), len(rows)).distribution
                _enter(
                    block,
                    _scene(block, name, replicate, forecast),
                    forecast,
                    model,
                    procedure,
                    name,
                    replicate,
                )
        except THEIR_FAULTS as error:
            block.fail_forecasts(np.array([replicate]), describe_failure(error), model, procedure)
