"""The procedures that ask no more of a model than to refit and to forecast, for a user's own."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from simcount.analysis.own_fit import OwnFit
from simcount.analysis.protocols import THEIR_FAULTS
from simcount.arrays import Floats
from simcount.config.models import Bootstrap, Calibrated, Conformal, Plugin
from simcount.config.population import OUTCOME
from simcount.distributions.base import Distribution
from simcount.distributions.pooled import Pooled
from simcount.distributions.recalibrated import KNOTS, Recalibrated
from simcount.errors import InputError
from simcount.procedures.calibrated import pit_counts
from simcount.procedures.conformal import ConformalIntervals, held_out_half, scores
from simcount.procedures.refits import NO_REFIT
from simcount.streams import Streams

SUIT_ANY_MODEL = (Plugin, Bootstrap, Calibrated, Conformal)
Frames = Mapping[str, pd.DataFrame]  # by sample, without their counts
Forecasts = dict[str, Distribution]  # likewise


class Refined(NamedTuple):
    forecasts: Forecasts
    refits_dropped: int = 0


def _forecasts(fit: OwnFit, rows: Frames) -> Forecasts:
    return {name: fit.forecast(frame).distribution for name, frame in rows.items()}


def _refits(fit: OwnFit, counts: Floats, rows: Frames) -> Iterator[Forecasts]:
    """Those that succeed."""
    for y in counts[:, 0].astype(np.int64):
        try:
            yield _forecasts(fit.refit(fit.train.assign(**{OUTCOME: y})), rows)
        except THEIR_FAULTS:
            continue


def _refitted(
    spec: Bootstrap | Calibrated, fit: OwnFit, rows: Frames, plugin: Forecasts, streams: Streams
) -> Refined:
    rng, seen = next(streams.generators("refits")), fit.train.drop(columns=OUTCOME)
    law = fit.forecast(seen).distribution
    wanted = rows if spec.kind == "bootstrap" else {"train": seen}
    refits = list(_refits(fit, law.sample(rng, spec.refits), wanted))
    if not refits:
        raise InputError(NO_REFIT)
    found: Forecasts
    if spec.kind == "bootstrap":
        found = {name: Pooled([one[name] for one in refits], plugin[name].mean) for name in rows}
    else:
        pairs = zip(refits, law.sample(rng, len(refits)), strict=True)
        heights = KNOTS + sum(pit_counts(one["train"], fresh) for one, fresh in pairs)
        found = {name: Recalibrated(plugin[name], heights[None] / heights[-1]) for name in rows}
    return Refined(found, spec.refits - len(refits))


def _conformal(fit: OwnFit, new: pd.DataFrame, mean: Floats, streams: Streams) -> Distribution:
    held = held_out_half(streams, len(fit.train))[0]
    half = fit.refit(fit.train[~held].reset_index(drop=True))
    seen = half.forecast(fit.train.drop(columns=OUTCOME)).distribution
    errors = scores(fit.train[OUTCOME].to_numpy(float), seen.mean, np.sqrt(seen.variance()))
    forecast = half.forecast(new).distribution
    return ConformalIntervals(mean, forecast.mean, np.sqrt(forecast.variance()), errors[:, held])


def refined(
    spec: object, fit: OwnFit, rows: Frames, plugin: Forecasts, streams: Streams
) -> Refined:
    """A procedure's forecasts, given the model's own. It has none if it needs the likelihood."""
    if isinstance(spec, Plugin):
        return Refined(plugin)
    if isinstance(spec, Bootstrap | Calibrated):
        return _refitted(spec, fit, rows, plugin, streams)
    if isinstance(spec, Conformal) and "test" in rows:
        return Refined({"test": _conformal(fit, rows["test"], plugin["test"].mean, streams)})
    return Refined({})
