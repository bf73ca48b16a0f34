"""How well the parameters are estimated. Each is set against the training truth."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from simcount.arrays import Floats
from simcount.inference import inference
from simcount.models.base import Fitted
from simcount.statistics.declare import Needs, statistic
from simcount.statistics.evidence import Known, Reported, Scene
from simcount.statistics.rowvalues import RowValues

_Value = Floats | RowValues | None


def _of_fits(compute: Callable[[Scene, Fitted, Known], _Value]) -> Callable[[Scene], _Value]:
    """For what a user's own model cannot supply."""

    @functools.wraps(compute)
    def guarded(scene: Scene) -> _Value:
        if not (scene.estimation and scene.known):
            return None
        return compute(scene, scene.estimation[0].fits, scene.known)

    return guarded


def _of_estimates(compute: Callable[[Scene, Reported, Known], _Value]) -> Callable[[Scene], _Value]:
    """For what needs only estimates and standard errors, whoever made them."""

    @functools.wraps(compute)
    def guarded(scene: Scene) -> _Value:
        found = scene.reported
        if scene.estimation:
            fits = scene.estimation[0].fits
            found = Reported(fits.estimates.coef, fits.se)
        return compute(scene, found, scene.known) if found and scene.known else None

    return guarded


def _errors(found: Reported, known: Known) -> Floats:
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


def _critical(scene: Scene) -> Floats:
    return ndtri((1 + scene.levels) / 2)


def _deviates(scene: Scene, values: Floats) -> Floats:
    """For the hypotheses that the terms have these values, as (terms, 1, replicates)."""
    assert scene.known
    own = values[scene.known.terms].T
    if scene.reported:
        found = (scene.reported.coef - own) / scene.reported.se
    else:
        method = inference(scene.estimation[0].fits)
        found = method.deviates(method.coefficients, own)
    return _by_term(found, scene.known)[:, None]


def _from_zero(scene: Scene) -> Floats:
    assert scene.known
    return _deviates(scene, np.zeros(scene.known.coefficients.shape))


def _beyond(deviates: Floats, scene: Scene) -> Floats:
    """Whether each passes the two-sided test's critical value, as (terms, levels, replicates)."""
    return np.where(np.isnan(deviates), np.nan, deviates > _critical(scene)[:, 0])


@statistic("coefficients", "term", Needs.TRUTH)
@_of_estimates
def true_coefficient(scene: Scene, found: Reported, known: Known) -> Floats:
    """The value that estimates are set against. Where it is 0, `power` is the test's size."""
    return known.coefficients


@statistic("coefficients", "term", Needs.TRUTH)
@_of_estimates
def bias(scene: Scene, found: Reported, known: Known) -> Floats:
    """Estimate minus true coefficient."""
    return _errors(found, known)


@statistic("coefficients", "term", Needs.TRUTH, across="rms")
@_of_estimates
def rmse(scene: Scene, found: Reported, known: Known) -> Floats:
    """Root mean square of estimate minus true coefficient, across replicates."""
    return _errors(found, known)


@statistic("coefficients", "term", Needs.TRUTH, across="sd")
@_of_estimates
def empirical_se(scene: Scene, found: Reported, known: Known) -> Floats:
    """Standard deviation of the estimates across replicates."""
    return _by_term(found.coef, known)


@statistic("coefficients", "term", Needs.TRUTH, across="rms")
@_of_estimates
def model_se(scene: Scene, found: Reported, known: Known) -> Floats:
    """Root mean square of the standard errors that the model reports."""
    return _by_term(found.se, known)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def coef_coverage(scene: Scene, found: Reported, known: Known) -> Floats:
    """How often the interval by the model's `inference` holds the true coefficient."""
    return 1 - _beyond(np.abs(_deviates(scene, known.coefficients)), scene)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def power(scene: Scene, found: Reported, known: Known) -> Floats:
    """How often the two-sided test rejects a coefficient of 0, at 1 - level."""
    return _beyond(np.abs(scene.once(_from_zero)), scene)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def power_below(scene: Scene, found: Reported, known: Known) -> Floats:
    """The part of `power` that finds the coefficient below 0: a test at (1 - level) / 2."""
    return _beyond(-scene.once(_from_zero), scene)


@statistic("coefficients", "term level", Needs.TRUTH)
@_of_estimates
def power_above(scene: Scene, found: Reported, known: Known) -> Floats:
    """The part that finds it above 0."""
    return _beyond(scene.once(_from_zero), scene)


@statistic("coefficients", "level", Needs.TRUTH)
@_of_fits
def mean_coverage(scene: Scene, fits: Fitted, known: Known) -> RowValues | None:
    """Share of test rows whose true mean lies in the confidence interval for the mean."""
    true = known.mean
    if fits.options.grouping and known.distribution:
        # It estimates a seen cluster's own mean, effect and all.
        true = known.distribution.mean
    if true is None:
        return None
    distance = np.log(np.maximum(true, 1e-300) / np.maximum(scene.mean, 1e-300))
    deviates = inference(fits).mean_deviates(scene.estimation[0].rows, distance)
    return RowValues((np.abs(deviates) <= _critical(scene)) | (distance == 0))


@statistic("coefficients", "", Needs.TRUTH)
@_of_fits
def dispersion_bias(scene: Scene, fits: Fitted, known: Known) -> Floats:
    """Fitted 1/size minus true 1/size, on which scale the Poisson boundary counts as 0. NaN
    unless the truth is plain Poisson or negative binomial."""
    return _dispersion_errors(fits, known)


@statistic("coefficients", "", Needs.TRUTH, across="rms")
@_of_fits
def dispersion_rmse(scene: Scene, fits: Fitted, known: Known) -> Floats:
    """Root mean square of the same error."""
    return _dispersion_errors(fits, known)
