"""How well the parameters are estimated. Each is set against the training truth."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simcount.arrays import Floats
from simcount.inference import inference
from simcount.models.base import Fitted
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import Known, PredictedSample
from simcount.statistics.rowvalues import RowValues

_Value = Floats | RowValues | None


class _Estimates(NamedTuple):
    coef: Floats
    se: Floats


def _of_fits(
    compute: Callable[[PredictedSample, Fitted, Known], _Value],
) -> Callable[[PredictedSample], _Value]:
    """For what a user's own model cannot supply."""

    @functools.wraps(compute)
    def guarded(sample: PredictedSample) -> _Value:
        if not (sample.estimation and sample.known):
            return None
        return compute(sample, sample.estimation[0].fits, sample.known)

    return guarded


def _of_estimates(
    compute: Callable[[PredictedSample, _Estimates, Known], _Value],
) -> Callable[[PredictedSample], _Value]:
    """For what needs only estimates and standard errors, whoever made them."""

    @functools.wraps(compute)
    def guarded(sample: PredictedSample) -> _Value:
        found = sample.reported and _Estimates(sample.reported.coef, sample.reported.se)
        if sample.estimation:
            fits = sample.estimation[0].fits
            found = _Estimates(fits.estimates.coef, fits.se)
        return compute(sample, found, sample.known) if found and sample.known else None

    return guarded


def _errors(found: _Estimates, known: Known) -> Floats:
    return _by_term(found.coef, known) - known.coefficients


def _by_term(values: Floats, known: Known) -> Floats:
    """Spread a model's columns over the study's terms, as (terms, replicates)."""
    out = np.full((len(known.coefficients), len(values)), np.nan)
    out[known.terms] = values.T
    return out


def _dispersion_errors(fits: Fitted, known: Known) -> Floats:
    """Only a family with one size has a 1/size to be wrong about."""
    true = known.dispersion if fits.options.counts.power == 2 else np.nan
    return fits.estimates.dispersion - true


def _critical(sample: PredictedSample) -> Floats:
    return ndtri((1 + sample.levels) / 2)


def _deviates(sample: PredictedSample, values: Floats) -> Floats:
    """For the hypotheses that the terms have these values, as (terms, 1, replicates)."""
    assert sample.known
    own = values[sample.known.terms].T
    if sample.reported:
        found = (sample.reported.coef - own) / sample.reported.se
    else:
        method = inference(sample.estimation[0].fits)
        found = method.deviates(method.coefficients, own)
    return _by_term(found, sample.known)[:, None]


def _from_zero(sample: PredictedSample) -> Floats:
    assert sample.known
    return _deviates(sample, np.zeros(sample.known.coefficients.shape))


def _beyond(deviates: Floats, sample: PredictedSample) -> Floats:
    """Whether each passes the two-sided test's critical value, as (terms, levels, replicates)."""
    return np.where(np.isnan(deviates), np.nan, deviates > _critical(sample)[:, 0])


@statistic("coefficients", "term", Needs.TRUTH)
@_of_estimates
def true_coefficient(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """The value that estimates are set against. Where it is 0, `power` is the test's size."""
    return known.coefficients


@statistic("coefficients", "term", Needs.TRUTH)
@_of_estimates
def bias(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """Estimate minus true coefficient."""
    return _errors(found, known)


@statistic("coefficients", "term", Needs.TRUTH, across="rms")
@_of_estimates
def rmse(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """Root mean square of estimate minus true coefficient, across replicates."""
    return _errors(found, known)


@statistic("coefficients", "term", Needs.TRUTH, across="sd")
@_of_estimates
def empirical_se(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """Standard deviation of the estimates across replicates."""
    return _by_term(found.coef, known)


@statistic("coefficients", "term", Needs.TRUTH, across="rms")
@_of_estimates
def model_se(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """Root mean square of the standard errors that the model reports."""
    return _by_term(found.se, known)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def coef_coverage(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """How often the interval by the model's `inference` holds the true coefficient."""
    return 1 - _beyond(np.abs(_deviates(sample, known.coefficients)), sample)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def power(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """How often the two-sided test rejects a coefficient of 0, at 1 - level."""
    return _beyond(np.abs(sample.once(_from_zero)), sample)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def power_below(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """The part of `power` that finds the coefficient below 0: a test at (1 - level) / 2."""
    return _beyond(-sample.once(_from_zero), sample)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def power_above(sample: PredictedSample, found: _Estimates, known: Known) -> Floats:
    """The part that finds it above 0."""
    return _beyond(sample.once(_from_zero), sample)


@statistic("coefficients", "level", Needs.TRUTH)
@_of_fits
def mean_coverage(sample: PredictedSample, fits: Fitted, known: Known) -> RowValues | None:
    """Share of test rows whose true mean lies in the confidence interval for the mean."""
    true = known.mean
    if fits.options.grouping and known.distribution:
        # It estimates a seen cluster's own mean, effect and all.
        true = known.distribution.mean
    if true is None:
        return None
    distance = np.log(np.maximum(true, 1e-300) / np.maximum(sample.mean, 1e-300))
    deviates = inference(fits).mean_deviates(sample.estimation[0].rows, distance)
    return RowValues((np.abs(deviates) <= _critical(sample)) | (distance == 0))


@statistic("coefficients", "", Needs.TRUTH)
@_of_fits
def dispersion_bias(sample: PredictedSample, fits: Fitted, known: Known) -> Floats:
    """Fitted 1/size minus true 1/size, on which scale the Poisson boundary counts as 0. NaN
    unless the truth is plain Poisson or negative binomial, or is so within clusters for which the
    model has a random intercept."""
    return _dispersion_errors(fits, known)


@statistic("coefficients", "", Needs.TRUTH, across="rms")
@_of_fits
def dispersion_rmse(sample: PredictedSample, fits: Fitted, known: Known) -> Floats:
    """Root mean square of the same error."""
    return _dispersion_errors(fits, known)
