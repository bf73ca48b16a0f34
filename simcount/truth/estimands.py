"""What a model's coefficients estimate, when it has a random intercept, or there is a zero part.

A model of the zeros sees the truth's count part. Any other model sees the expected count, which
extra zeros lower and a hurdle bends. A random intercept is centred on the median cluster, which is
below the mean one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_expit

from simcount.arrays import Floats
from simcount.data.columns import Columns
from simcount.data.design import Design
from simcount.families.law import ZeroPart
from simcount.truth.coefficients import TrueCoefficients
from simcount.truth.projection import TrueValues, true_values
from simcount.truth.sample import Truth


@dataclass(frozen=True)
class Estimands:
    counts: TrueValues
    zeros: TrueValues | None

    def in_sample(self, x: Floats, z: Floats | None, columns: Columns) -> Floats:
        """As (coefficients, replicates), given the training designs and their rows."""
        values = self.counts.in_sample(x, columns)
        if self.zeros is None or z is None:
            return values
        return np.vstack([values, self.zeros.in_sample(z, columns)])


def _none(design: Design) -> TrueValues:
    return TrueValues(np.full(len(design.names), np.nan))


def _of_expected_count(
    truth: Truth, counts: TrueCoefficients, design: Design, uses_exposure: bool
) -> TrueValues:
    assert truth.zeros
    zeros = truth.zeros.coefficients
    if truth.zeros.kind == "hurdle":
        return _none(design)
    lowered = counts.raised_by(float(log_expit(-zeros.coefficient(frozenset()))))
    found = true_values(lowered, design, uses_exposure, truth.probe)
    moving = {
        name
        for pieces, coefficient in zeros.terms.values()
        for piece in pieces
        for name in piece.factor.variables
        if coefficient
    }
    if not moving:
        return found
    # log(1 - p) is not linear in the zero part's covariates, and the intercept takes up the rest.
    reads = [{n for piece in column for n in piece.factor.variables} for column in design.columns]
    lost = [not names or bool(names & moving) for names in reads]
    return replace(found, settled=np.where(lost, np.nan, found.settled))


def estimands(
    truth: Truth,
    design: Design,
    uses_exposure: bool,
    zero_part: ZeroPart | None,
    cluster_sd: float = 0.0,
) -> Estimands:
    """`cluster_sd` is that of the true effects for which the model has a random intercept."""
    true = truth.coefficients.raised_by(-(cluster_sd**2) / 2) if cluster_sd else truth.coefficients
    if design.zero is None and truth.zeros:
        return Estimands(_of_expected_count(truth, true, design, uses_exposure), None)
    counts = true_values(true, design, uses_exposure, truth.probe)
    if design.zero is None:
        return Estimands(counts, None)
    # Without any such zeros the log odds are minus infinity, which no estimate is near.
    zeros = truth.zeros if truth.zeros and truth.zeros.kind == zero_part else None
    if zeros is None or not math.isfinite(zeros.coefficients.coefficient(frozenset())):
        return Estimands(counts, _none(design.zero))
    return Estimands(counts, true_values(zeros.coefficients, design.zero, True, truth.probe))
