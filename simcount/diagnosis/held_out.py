"""What only the held-out rows can show: the total, the slope and the intervals."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, rel_entr

from simcount.arrays import Floats
from simcount.diagnosis.distribution import (
    OVERDISPERSED,
    UNDERDISPERSED,
    frequency_finding,
    zeros_finding,
)
from simcount.diagnosis.evidence import Data, Judged
from simcount.diagnosis.finding import (
    FALSE_ALARMS,
    SLIGHT,
    USUAL,
    Budget,
    Finding,
    amount,
    found,
    note,
)
from simcount.diagnosis.working import WorkingModel
from simcount.results.views import percent

# A gap matters from this share of the total, of a slope of 1, and of the rate of misses.
_TOTAL, _SLOPE, _MISSES = 0.02, 0.05, 0.2
# A model is overfitted if chance gives its predictions more than this share of their variance.
_NOISE, _FEWEST_TERMS = 0.3, 5


def is_new(data: Data, judged: Judged) -> bool:
    """Whether the held-out rows stand apart from all that the model was fitted to."""
    return data.is_test is not None or not np.isfinite(judged.trained_on)


def weight_of(data: Data, judged: Judged) -> float:
    return SLIGHT + (2 * USUAL + SLIGHT if is_new(data, judged) else 0)


def total_fault(working: WorkingModel, judged: Judged, budget: Budget) -> Iterator[Finding]:
    """With the variance and the dependence that the residuals show."""
    data, held = working.data, judged.held_out
    fitted, new = np.empty((0, len(data.y))), np.ones(data.y.shape)
    if data.is_test is not None:
        fitted, new = judged.gradient, data.is_test.astype(np.float64)
    verdict = replace(working, mean=judged.mean.clip(1e-12), columns=fitted).test(new[None])
    p_value = verdict.p_value if verdict else 1.0
    if p_value < budget.level(USUAL):
        observed, predicted = data.y[held.positions].sum(), held.mean.sum()
        what = (
            f"The held-out total is {'under' if observed > predicted else 'over'}-predicted, with "
            f"{amount(observed)} observed against {amount(predicted)}"
        )
        remedy = "Find what sets these rows apart from those fitted, and add it to the model."
        yield found(
            "total", "", p_value, what, remedy, abs(observed - predicted) > _TOTAL * predicted
        )


def slope_fault(working: WorkingModel, judged: Judged, budget: Budget) -> Iterator[Finding]:
    data = working.data
    log_rate = np.log(judged.mean.clip(1e-300) / data.exposure.clip(1e-300))
    log_rate -= np.average(log_rate, weights=working.weight)
    if data.is_test is not None:
        # The fit's own errors spread its predictions, and then the two parts differ by right.
        log_rate = np.log(working.mean / data.exposure.clip(1e-300))
        log_rate = (log_rate - np.average(log_rate, weights=working.weight)) * data.is_test
    verdict, slope = working.test(log_rate[None]), judged.figures.slope
    if verdict and verdict.p_value < budget.level(USUAL) and np.isfinite(slope):
        what = (
            f"The predictions are {'too spread out' if slope < 1 else 'not spread out enough'}, "
            f"with a calibration slope of {slope:.2f}"
        )
        remedy = (
            "Shrink them towards their average, or refit."
            if slope < 1
            else "Refit to rows like these."
        )
        yield found("slope", "", verdict.p_value, what, remedy, abs(slope - 1) > _SLOPE)


def overfitting(working: WorkingModel, judged: Judged) -> Iterator[Finding]:
    """Van Houwelingen's shrinkage says so in-sample, and the held-out slope agrees."""
    if judged.fits is None or (terms := judged.fits.terms) < _FEWEST_TERMS:
        return
    log_rate = np.log(working.mean / working.data.exposure.clip(1e-300))
    spread = working.weight @ (log_rate - np.average(log_rate, weights=working.weight)) ** 2
    slope = judged.figures.slope
    if terms - 1 > _NOISE * spread and slope < 1 - _NOISE:
        text = (
            f"{terms} terms are too many for these rows: much of what they fit is chance, and the "
            f"held-out calibration slope is {slope:.2f}. Drop terms, or merge levels."
        )
        yield Finding("overfit", "", np.nan, text)


def tested_distribution(judged: Judged, design_effect: float, budget: Budget) -> Iterator[Finding]:
    """For forecasts that cannot be fitted again, from their tests alone."""
    figures = judged.figures
    edges, rows = figures.categories, len(judged.held_out.mean)
    observed, expected = figures.frequency_observed, figures.frequency_expected
    z, p_values = {}, {}
    for test in ("dispersion", "zeros"):
        deviate, p_value = np.nan_to_num(figures.tests[test])
        z[test] = deviate / np.sqrt(design_effect)
        p_values[test] = max(2 * ndtr(-abs(z[test])), p_value)
    if min(p_values.values()) < budget.level(USUAL):
        if abs(z["zeros"]) > abs(z["dispersion"]) and edges[:2] == [0, 1]:
            yield zeros_finding(observed[0], expected[0], rows, p_values["zeros"])
        elif p_values["dispersion"] < budget.level(USUAL):
            yield _dispersion_finding(judged, z["dispersion"], p_values["dispersion"])
    elif design_effect == 1 and (p_value := figures.tests["frequencies"][1]) < budget.level(SLIGHT):
        yield frequency_finding(observed, expected, edges, p_value)


def _dispersion_finding(judged: Judged, z: float, p_value: float) -> Finding:
    kind, how = ("overdispersion", "more") if z > 0 else ("underdispersion", "less")
    spread = float(judged.held_out.residual.std())
    what = f"There is {kind}: counts vary {how} than forecast, with a residual sd of {spread:.2f}"
    remedy = OVERDISPERSED if z > 0 else UNDERDISPERSED
    if judged.fits:
        remedy = "They differ from the rows fitted, so find what sets them apart."
    return found(kind, "", p_value, what, remedy, abs(spread - 1) > 0.02)


def changed_dispersion(judged: Judged, budget: Budget) -> Iterator[Finding]:
    z, p_value = judged.figures.tests["dispersion"]
    if judged.fits and judged.fits.options.estimates_size and p_value < budget.level(SLIGHT):
        yield _dispersion_finding(judged, z, p_value)


def _coverage_deviates(fair: Floats, levels: Floats, rows: float) -> Floats:
    """By a binomial deviance, since misses are few."""
    deviance = rel_entr(fair.clip(0, 1), levels) + rel_entr(1 - fair.clip(0, 1), 1 - levels)
    return np.nan_to_num(np.sign(fair - levels) * np.sqrt(2 * rows * deviance.clip(0)))


def _coverage_in_words(levels: Floats, plain: Floats, randomized: Floats) -> str:
    parts = []
    for level, held, fair in zip(levels, plain, randomized, strict=True):
        if not np.isnan(held):
            allowing = "" if np.isnan(fair) else f" ({fair:.1%} allowing for discreteness)"
            parts.append(f"{percent(level)} intervals hold {held:.1%}{allowing}")
    return ", and ".join(parts)


def coverage_findings(
    data: Data, judged: Judged, design_effect: float, budget: Budget, explained: bool
) -> Iterator[Finding]:
    """A sentence for each procedure. A gap that nothing else explains is a fault."""
    figures, rows = judged.figures, len(judged.held_out.mean) / design_effect
    if data.is_test is not None or data.time is not None:
        # One fit's luck moves the coverage of all the rows that it forecasts.
        rows /= 1 + len(judged.held_out.mean) / judged.trained_on
    levels, procedures = figures.levels, list(figures.coverage)
    own = "integrated" if "integrated" in procedures and judged.fits else procedures[0]
    for procedure, (plain, randomized) in figures.coverage.items():
        if np.isnan(plain).all():
            continue
        # Intervals with no probabilities behind them cover more than their level by right.
        fair = np.where(np.isnan(randomized), np.minimum(plain, levels), randomized)
        large = np.abs(fair - levels) > _MISSES * (1 - levels)
        z = _coverage_deviates(fair, levels, rows) * large
        z = z[np.abs(z).argmax()]
        p_value = min(2 * ndtr(-abs(z)) * len(levels), 1)
        how = f"Under {procedure}, held-out" if len(procedures) > 1 else "The"
        what = f"{how} {_coverage_in_words(levels, plain, randomized)}"
        gap = "too narrow" if z < 0 else "wider than needed"
        if not large.any():
            yield note(f"{what}: close to nominal.", procedure)
        elif p_value < budget.level(SLIGHT) and procedure == own and not explained:
            remedy = "The procedure conformal covers whatever the family."
            yield found("coverage", "", p_value, f"{what}: {gap}", remedy, True)
        elif p_value < (FALSE_ALARMS if explained else budget.level(SLIGHT)):
            yield note(f"{what}: {gap}.", procedure)
        else:
            yield note(f"{what}: too few rows to tell that from nominal.", procedure)
