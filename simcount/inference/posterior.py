"""The posterior of a jointly fitted model, as parameter vectors. docs/families.md derives it.

Its strata are a grid of dispersions, each with the zero part and without. Within one, the
coefficients are integrated out by Laplace's method, and drawn by the likelihood itself.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simcount.arrays import Bools, Floats, Ints
from simcount.config.models import ModelOptions
from simcount.distributions.nodes import Nodes
from simcount.inference.components import for_forecasts
from simcount.inference.size import POISSON_MASS
from simcount.kernels.joint.batch import Peaks, fit_batch
from simcount.kernels.joint.terms import HURDLE, NO_ZERO_PART, Likelihood, Samples
from simcount.models.covariance import matrix_power
from simcount.models.fits import Fits
from simcount.models.joint import JointFits, moved_by_likelihood, samples_of
from simcount.models.rows import Rows

NODES = 256
_legendre, _WIDTHS = np.polynomial.legendre.leggauss(12)
_PLACES = np.r_[0, (_legendre + 1) / 2]
_LONGEST_TAIL = 7.0
# A uniform chance has log odds with variance pi^2 / 3.
_ZERO_PRECISION = 3 / np.pi**2
# Added to the log odds, it leaves no zero part.
_NO_ZEROS = -40.0
# A stratum this far below the best in log-likelihood cannot matter, whatever its volume.
_HOPELESS = 20.0


class _Strata(NamedTuple):
    """Of one replicate."""

    peaks: Peaks
    zero_shift: Floats
    log_mass: Floats


@functools.lru_cache(maxsize=16)
def _evenly_spread(dimensions: int) -> Floats:
    """Uniforms as (nodes, dimensions). Any first 2^k of them are evenly spread too."""
    from scipy.stats import qmc  # noqa: PLC0415  Slow to import, and only needed here.

    return (np.floor(qmc.Sobol(dimensions, seed=0).random(NODES) * NODES) + 0.5) / NODES


def _normal(uniform: Floats) -> Floats:
    normal = ndtri(uniform)
    return normal / normal.std(axis=0)


def _with_priors(model: Likelihood) -> Likelihood:
    return model._replace(zero_precision=_ZERO_PRECISION, untruncated=0.5)


def _shifted(sample: Samples, shifts: Floats) -> Samples:
    return sample._replace(zero_offset=sample.zero_offset + shifts[:, None])


def _dispersion_grid(sample: Samples, model: Likelihood, peaks: Peaks) -> tuple[Floats, Floats]:
    """Dispersions around each peak and their prior masses, each (peaks, places).

    They are spaced in s, the log of a typical row's variance over its mean, as for one size.
    """
    y, terms = sample.y[0], sample.x.shape[1]
    typical = (y @ y) / y.sum()
    unit = typical ** (1 - model.power)
    rows = np.count_nonzero(y if model.zero_part == HURDLE else sample.exposure)
    spare, stretch = max(rows - terms, 1), unit + peaks.dispersion[:, None]
    error = np.sqrt(np.maximum(peaks.dispersion_variance[:, None] / stretch**2, 2 / rows))
    # Fitting the coefficients hides some dispersion, and few rows leave a long right tail.
    tail = np.log(rows / spare) + error * np.sqrt(rows / spare) * (4.5 + 8 / np.sqrt(spare))
    center = np.log(stretch / unit)
    low, high = (center - 4.5 * error).clip(0), center + tail.clip(0, _LONGEST_TAIL)
    s = low + (high - low) * _PLACES
    prior = np.c_[POISSON_MASS * (low == 0), (high - low) / 2 * _WIDTHS] * np.exp(s / 2)
    if model.zero_part == HURDLE:
        # A truncated count's likelihood levels off as its size falls to 0, where this is flat.
        prior *= (1 + np.expm1(s) / typical) ** -1.5
    return unit * np.expm1(s), prior


def _strata(sample: Samples, model: Likelihood, given: float) -> _Strata | None:
    shifts = np.zeros(1)
    has_zeros = ((sample.y == 0) & (sample.exposure > 0)).any()
    if model.zero_part != NO_ZERO_PART and not (model.zero_part == HURDLE and has_zeros):
        shifts = np.array([0, _NO_ZEROS])
    peaks = fit_batch(_shifted(sample, shifts), model, np.full(len(shifts), given))
    heights = np.nan_to_num(peaks.loglik, nan=-np.inf)
    kept = heights > heights.max() - _HOPELESS - 3 * sample.z.shape[1]
    if not kept.any():
        return None
    peaks, shifts = Peaks(*(values[kept] for values in peaks)), shifts[kept]
    prior = np.ones((len(shifts), 1))
    if np.isnan(given):
        dispersion, prior = _dispersion_grid(sample, model, peaks)
        peaks = fit_batch(_shifted(sample, shifts), model, dispersion.ravel(), len(_PLACES))
    with np.errstate(divide="ignore"):
        log_mass = np.log(prior.ravel()) + peaks.loglik + peaks.log_volume
    if not np.isfinite(log_mass).any():
        return None
    return _Strata(peaks, shifts.repeat(prior.shape[1]), np.nan_to_num(log_mass, nan=-np.inf))


def _chosen(mass: Floats, uniform: Floats) -> Ints:
    return (mass.cumsum() / mass.sum()).searchsorted(uniform)


def _with_cluster_effects(fits: JointFits, nodes: Nodes, uniform: Floats) -> Nodes:
    """Add what the training clusters' effects do to the count part's coefficients.

    Their variance comes from a negative binomial with the fitted means.
    """
    rows, terms = fits.rows, fits.rows.x.shape[1]
    working = Fits.of(
        ModelOptions(family="negbin"), Rows(rows.x, fits.fitted, rows.cluster), fits.y
    )
    coef, dependence = nodes.coef.copy(), fits.dependence[:, None] + 0 * nodes.dispersion
    if (valid := np.flatnonzero(working.valid)).size:
        working = working.take(valid)
        components = for_forecasts(working)
        roots = matrix_power(components.matrices[2], 0.5) @ working.estimates.root
        for place, replicate in enumerate(valid):
            order = components.log_variance[place].argsort()
            node = order[_chosen(components.weight[place, order], uniform[:, 0])]
            dependence[replicate] = components.dependence[place, node]
            moves = _normal(uniform[:, 1:]) @ roots[place]
            coef[replicate, :, :terms] += (
                np.sqrt(components.log_variance[place, node, None]) * moves
            )
    return replace(nodes, coef=coef, dependence=dependence)


class JointPosterior(NamedTuple):
    nodes: Nodes
    failed: Bools  # by replicate; its nodes are then all at the estimates


def joint_posterior(fits: JointFits) -> JointPosterior:
    model, size, terms = _with_priors(fits.likelihood), fits.terms + 1, fits.rows.x.shape[1]
    uniform = _evenly_spread(size if fits.rows.cluster is None else size + terms + 1)
    # The dispersion's own dimension picks the stratum.
    normal, picks = _normal(np.roll(uniform[:, :size], -1, axis=1)), uniform[:, 0]
    points, failed = fits.parameters[:, None].repeat(NODES, axis=1), np.zeros(len(fits), bool)
    zero_shift = np.zeros(points.shape[:2])
    for replicate in range(len(fits)):
        one = slice(replicate, replicate + 1)
        sample = samples_of(fits.rows.take(one), fits.y[one])
        if (strata := _strata(sample, model, fits.options.given_dispersion)) is None:
            failed[replicate] = True
            continue
        which = _chosen(np.exp(strata.log_mass - strata.log_mass.max()), picks)
        centers = np.c_[strata.peaks.coef, strata.peaks.dispersion]
        roots = strata.peaks.root * strata.peaks.bounded[..., None]
        roots[:, -1] = 0
        # Without a zero part, its coefficients move nothing.
        roots[strata.zero_shift < 0, terms:] = 0
        zero_shift[replicate] = strata.zero_shift[which]
        for shift in np.unique(zero_shift[replicate]):
            own, shifted = zero_shift[replicate] == shift, _shifted(sample, shift[None])
            points[replicate, own] = moved_by_likelihood(
                shifted, model, centers, roots, which[own], normal[own]
            )
    nodes = Nodes(points[..., :-1], points[..., -1], zero_shift, balanced=True)
    if fits.rows.cluster is not None:
        nodes = _with_cluster_effects(fits, nodes, uniform[:, size:])
    return JointPosterior(nodes, failed)
