"""Split-conformal intervals: fit on half the rows, and see how far off the other half fall."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simcount.arrays import Bools, Floats
from simcount.distributions.base import Distribution, IntervalsOnly
from simcount.kernels.forecasting.parts import LARGEST_MEAN
from simcount.models.rows import Rows
from simcount.procedures.base import Forecaster
from simcount.streams import Streams


def held_out_half(streams: Streams, rows: int) -> Bools:
    """The rows to score, as (replicates, rows)."""
    return streams.normal("half", (rows,)).argsort(axis=1) < rows // 2


def scores(y: Floats, center: Floats, sd: Floats) -> Floats:
    return np.abs(y - center) / np.maximum(sd, 1e-150)


def _rank(scored: int, level: float) -> int:
    return math.ceil((scored + 1) * level - 1e-9)


def too_few_rows(scored: int, level: float) -> str | None:
    if _rank(scored, level) <= scored:
        return None
    needed = 2 * math.ceil(level / (1 - level) - 1e-9)
    return (
        f"Too few rows for a conformal interval at level {level:g}: it needs {needed} training "
        f"rows, to score half of them, and there are only {scored} to score."
    )


@dataclass
class ConformalIntervals(IntervalsOnly):
    mean: Floats
    center: Floats  # the half fit's means and standard deviations
    sd: Floats
    scores: Floats  # (replicates, scored rows)

    def why_not(self, level: float) -> str | None:
        return too_few_rows(self.scores.shape[1], level)

    def interval(self, levels: Sequence[float]) -> tuple[Floats, Floats]:
        ordered = np.sort(self.scores, axis=1)
        margin = np.full((len(levels), len(ordered), 1), np.nan)
        for position, level in enumerate(levels):
            if not self.why_not(level):
                margin[position, :, 0] = ordered[:, _rank(ordered.shape[1], level) - 1]
        # A count whose score ties with the margin is inside, whatever the rounding.
        reach = margin * self.sd + 1e-12 * (self.center + margin * self.sd)
        lower, upper = np.ceil(self.center - reach).clip(0), np.floor(self.center + reach)
        nearest = np.round(self.center)
        return np.minimum(lower, nearest) + 0.0, np.maximum(upper, nearest)


class ConformalForecaster(Forecaster):
    failure = "The model has no valid fit on the half of the rows that conformal intervals use."
    in_sample = False

    def prepare(self) -> None:
        fits, rows = self.fits, self.fits.rows
        held = held_out_half(self.streams, fits.y.shape[1])
        self._half = fits.refit(replace(rows, exposure=rows.exposure * ~held), fits.y * ~held)
        self.failed = ~self._half.valid
        self._scores = scores(fits.y, *self._center_and_sd(rows))[held].reshape(len(fits), -1)

    def detach(self) -> None:
        self._half.release_design()

    def _center_and_sd(self, rows: Rows) -> tuple[Floats, Floats]:
        law = self._half.law(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            center, sd = np.nan_to_num([law.mean, np.sqrt(law.variance)], nan=1)
        return center.clip(0, LARGEST_MEAN), sd.clip(0, 1e150)

    def forecast(self, rows: Rows, mean: Floats) -> Distribution:
        return ConformalIntervals(mean, *self._center_and_sd(rows), self._scores)
