"""The procedures that refit a model to counts from its own forecast, for a user's model."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from simcount.analysis.protocols import as_forecast
from simcount.config.models import Bootstrap, Calibrated
from simcount.config.population import OUTCOME
from simcount.distributions.base import Distribution
from simcount.distributions.pooled import Pooled
from simcount.distributions.recalibrated import KNOTS, Recalibrated
from simcount.errors import InputError
from simcount.procedures.calibrated import pit_counts
from simcount.procedures.refits import NO_REFIT
from simcount.study.owntruth import THEIR_FAULTS

Forecasts = dict[str, Distribution]  # by sample


def _forecasts(fitted: Any, rows: Mapping[str, pd.DataFrame]) -> Forecasts:
    return {
        name: as_forecast(fitted.forecast(frame.copy()), len(frame)).distribution
        for name, frame in rows.items()
    }


def _refits(
    theirs: Any, rows: Mapping[str, pd.DataFrame], counts: np.ndarray, wanted: list[str]
) -> Iterator[Forecasts]:
    """Those that succeed. Each has a copy of the model, whose fit may return itself."""
    for y in counts[:, 0].astype(np.int64):
        try:
            fitted = copy.deepcopy(theirs).fit(rows["train"].assign(**{OUTCOME: y}))
            yield _forecasts(fitted, {name: rows[name] for name in wanted})
        except THEIR_FAULTS:
            continue


def refitted_forecasts(
    spec: Bootstrap | Calibrated,
    theirs: Any,
    fitted: Any,
    rows: Mapping[str, pd.DataFrame],
    samples: list[str],
    rng: np.random.Generator,
) -> tuple[Forecasts, int]:
    """The forecasts of these samples, and how many refits were dropped. `rows` have no counts."""
    plugin = _forecasts(fitted, rows)
    counts = plugin["train"].sample(rng, spec.refits)
    refits = list(_refits(theirs, rows, counts, samples if spec.kind == "bootstrap" else ["train"]))
    if not refits:
        raise InputError(NO_REFIT)
    dropped = spec.refits - len(refits)
    if spec.kind == "bootstrap":
        pooled = {name: [refit[name] for refit in refits] for name in samples}
        return {name: Pooled(pooled[name], plugin[name].mean) for name in samples}, dropped
    fresh = plugin["train"].sample(rng, len(refits))
    heights = KNOTS + sum(pit_counts(one["train"], y) for one, y in zip(refits, fresh, strict=True))
    return {
        name: Recalibrated(plugin[name], heights[None] / heights[-1]) for name in samples
    }, dropped
