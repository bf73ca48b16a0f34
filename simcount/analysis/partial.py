"""Fit what a part of the data can support, and say which rows that leaves out of reach."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from simcount import limits
from simcount.analysis.observed import Observed, encode
from simcount.arrays import Bools, Floats, Ints
from simcount.config.models import ModelOptions
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.kernels.fitting.basis import dependencies
from simcount.kernels.fitting.batch import RANK_DEFICIENT, SEPARATED
from simcount.models.existence import find_separation
from simcount.models.fits import Fits
from simcount.models.rows import Rows

ABSENT = "their level, or combination of terms, does not occur in the training rows"
ALL_ZERO = "their level, or combination of terms, has only zero counts in the training rows"
NO_FIT = "the training rows gave no valid fit, or had too few rows or clusters for its covariance"
TOO_FAR = "they lie so far outside the training rows that the forecast overflows"


def _unidentified(null_vectors: Floats, x: Floats) -> Bools:
    """Rows whose log mean changes along a direction that the training rows cannot see."""
    return (np.abs(null_vectors @ x) > 1e-9 * (np.abs(null_vectors) @ np.abs(x))).any(axis=0)


@dataclass
class PartialFit:
    design: Design
    learnt: Learnt
    fits: dict[str, Fits]
    rows: Ints  # of the training rows, those that were fitted
    terms: Ints
    blind: dict[str, Floats]  # for each cause, the directions that were lost

    @classmethod
    def of(
        cls,
        design: Design,
        training: Observed,
        models: Mapping[str, ModelOptions],
        cluster: str | None,
    ) -> "PartialFit":
        learnt = Learnt()
        rows, y = encode(design, learnt, training, cluster), training.y
        used, dependent, blind = np.ones(len(training), bool), np.zeros(len(design.names), bool), {}
        first, *others = models
        fits = {first: Fits.of(models[first], rows, y)}
        if fits[first].estimates.status[0] in (RANK_DEFICIENT, SEPARATED) and y.any():
            x = rows.x[0]
            dependent, blind[ABSENT] = dependencies(x, used)
            # Separated rows are fitted by 0 in the limit, so the rest is the fit without them.
            while separation := find_separation(x[~dependent], y[0], used):
                used &= ~separation.rows
                dependent, blind[ALL_ZERO] = dependencies(x, used)
            if not dependent.all():
                rows = rows.subset(np.flatnonzero(used), np.flatnonzero(~dependent))
                y = y[:, used]
                others = list(models)
        fits |= {label: Fits.of(models[label], rows, y) for label in others}
        return cls(design, learnt, fits, np.flatnonzero(used), np.flatnonzero(~dependent), blind)

    @property
    def valid(self) -> bool:
        return all(fits.valid[0] for fits in self.fits.values())

    def reach(self, new: Observed, cluster: str | None) -> tuple[Rows, Ints, dict[str, Ints]]:
        """The new rows that can be forecast, their positions, and the others' by cause."""
        rows = encode(self.design, self.learnt, new, cluster)
        causes = {cause: _unidentified(lost, rows.x[0]) for cause, lost in self.blind.items()}
        if self.blind:
            rows = rows.subset(np.arange(len(new)), self.terms)
        if self.valid:
            largest = np.max([fits.mean(rows)[0] for fits in self.fits.values()], axis=0)
            causes[TOO_FAR] = ~(largest <= limits.SUPPORT.most)
        else:
            causes = {NO_FIT: np.ones(len(new), bool)}
        within, left_out = np.ones(len(new), bool), {}
        for cause, affected in causes.items():
            if (within & affected).any():
                left_out[cause], within = np.flatnonzero(within & affected), within & ~affected
        kept = np.flatnonzero(within)
        return rows.subset(kept) if left_out else rows, kept, left_out
