"""The posterior of a jointly fitted model, as parameter vectors. docs/families.md derives it.

Its strata are a grid of dispersions, each with the zero part and without. Within one, the
coefficients are integrated out by Laplace's method, and drawn by the likelihood itself.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import lambertw, ndtri
lazy from scipy.stats import qmc

from simcount.arrays import Bools, Floats, Ints
from simcount.config.models import ModelOptions
from simcount.distributions.nodes import Nodes
from simcount.families.law import Law
from simcount.inference.components import for_forecasts
from simcount.inference.size import POISSON_MASS
from simcount.inference.skewness import log_mean_shifts, log_odds_shifts
from simcount.kernels.joint.batch import Peaks, fit_batch
from simcount.kernels.joint.probe import Normals, moved_by_likelihood
from simcount.kernels.joint.terms import HURDLE, NO_ZERO_PART, Likelihood, Samples
from simcount.kernels.joint.thinning import FEW_NODES, SOME_NODES
from simcount.models.covariance import matrix_power
from simcount.models.fits import Fits
from simcount.models.joint import JointFits, samples_of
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
_VALUES_AT_ONCE = 2**19
_NUDGE, _LEAST_RESPONSE = 0.01, 0.05


class _Branches(NamedTuple):
    """Each is one replicate, with its zero part or without."""

    replicate: Ints
    zero_shift: Floats

    def take(self, kept: Bools) -> _Branches:
        return _Branches(self.replicate[kept], self.zero_shift[kept])

    def samples(self, fits: JointFits) -> Samples:
        samples = samples_of(fits.rows.take(self.replicate), fits.y[self.replicate])
        return samples._replace(zero_offset=samples.zero_offset + self.zero_shift[:, None])


@functools.lru_cache(maxsize=16)
def _evenly_spread(dimensions: int) -> Floats:
    """Uniforms as (nodes, dimensions). Any first 2^k of them are evenly spread too."""
    return (np.floor(qmc.Sobol(dimensions, seed=0).random(NODES) * NODES) + 0.5) / NODES


def _normal(uniform: Floats) -> Floats:
    """With mean 0 and variance 1 among the first few too, which often stand for them all."""
    runs = np.split(ndtri(uniform), [FEW_NODES, SOME_NODES])
    return np.vstack([(run - run.mean(axis=0)) / run.std(axis=0) for run in runs])


def _with_priors(model: Likelihood) -> Likelihood:
    return model._replace(zero_precision=_ZERO_PRECISION, untruncated=0.5)


def _dispersion_grid(samples: Samples, model: Likelihood, peaks: Peaks) -> tuple[Floats, Floats]:
    """Dispersions around each peak and their prior masses, each (peaks, places).

    They are spaced in s, the log of a typical row's variance over its mean, as for one size.
    """
    y, terms = samples.y, samples.x.shape[1]
    typical = (y**2).sum(axis=1, keepdims=True) / y.sum(axis=1, keepdims=True)
    unit = typical ** (1 - model.power)
    counted = y if model.zero_part == HURDLE else samples.exposure
    rows = np.count_nonzero(counted, axis=1, keepdims=True)
    spare, stretch = np.maximum(rows - terms, 1), unit + peaks.dispersion[:, None]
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


def _branches(fits: JointFits, model: Likelihood) -> tuple[_Branches, Peaks]:
    """Those that can matter, and their peaks."""
    possible = np.ones((len(fits), 2), bool)
    possible[:, 1] = model.zero_part != NO_ZERO_PART
    if model.zero_part == HURDLE:
        possible[:, 1] = ~((fits.y == 0) & (fits.rows.exposure > 0)).any(axis=1)
    replicate, without = np.nonzero(possible)
    branches = _Branches(replicate, np.where(without, _NO_ZEROS, 0))
    given = np.full(len(replicate), fits.options.given_dispersion)
    peaks = fit_batch(branches.samples(fits), model, given)
    heights = np.full(possible.shape, -np.inf)
    heights[possible] = np.nan_to_num(peaks.loglik, nan=-np.inf)
    margin = _HOPELESS + 3 * (fits.terms - fits.rows.x.shape[1])
    kept = (heights > heights.max(axis=1, keepdims=True) - margin)[possible]
    return branches.take(kept), Peaks(*(values[kept] for values in peaks))


def _strata(
    samples: Samples, model: Likelihood, peaks: Peaks, given: float
) -> tuple[Peaks, Floats]:
    """The peaks of each branch's strata in turn, and their log masses as (branches, strata)."""
    prior = np.ones((len(samples.y), 1))
    if np.isnan(given):
        dispersion, prior = _dispersion_grid(samples, model, peaks)
        starts = np.c_[peaks.coef, peaks.dispersion]
        peaks = fit_batch(samples, model, dispersion.ravel(), len(_PLACES), starts)
    with np.errstate(divide="ignore"):
        log_mass = np.log(prior) + (peaks.loglik + peaks.log_volume).reshape(prior.shape)
    return peaks, np.nan_to_num(log_mass, nan=-np.inf, neginf=-np.inf)


def _log_odds_of_no_zero_part(positives: Ints) -> Floats:
    """The chance that a constant zero part gives no zero in so many rows, by Laplace's method.

    After none, it is then as likely to be there as not. At even prior odds it would be all but
    ruled out, and totals would miss the few zeros that it gives.
    """
    depth = lambertw(positives / _ZERO_PRECISION).real  # minus the likeliest log odds
    return -_ZERO_PRECISION * depth * (1 + depth / 2) - np.log1p(depth) / 2


class _Drawn(NamedTuple):
    points: Floats  # (replicates, nodes, parameters)
    zero_shift: Floats
    lift: Floats
    failed: Bools


def _draw(fits: JointFits, normal: Floats, picks: Floats) -> _Drawn:
    model, terms = _with_priors(fits.likelihood), fits.rows.x.shape[1]
    points = fits.parameters[:, None].repeat(NODES, axis=1)
    zero_shift, lift = np.zeros((2, len(fits), NODES))
    branches, peaks = _branches(fits, model)
    if not len(branches.replicate):
        return _Drawn(points, zero_shift, lift, np.ones(len(fits), bool))
    samples, without = branches.samples(fits), (branches.zero_shift < 0).astype(np.int64)
    peaks, own_mass = _strata(samples, model, peaks, fits.options.given_dispersion)
    strata = own_mass.shape[1]
    log_mass = np.full((len(fits), 2, strata), -np.inf)
    log_mass[branches.replicate, without] = own_mass
    log_mass[:, 1] += _log_odds_of_no_zero_part(np.count_nonzero(fits.y, axis=1))[:, None]
    highest = log_mass.max(axis=(1, 2))
    failed, which = np.isinf(highest), np.full(zero_shift.shape, -1)
    for replicate in np.flatnonzero(~failed):
        which[replicate] = _chosen(np.exp(log_mass[replicate] - highest[replicate]), picks)
    which = which[branches.replicate] - strata * without[:, None]

    centers = np.c_[peaks.coef, peaks.dispersion].reshape(*own_mass.shape, -1)
    roots = (peaks.root * peaks.bounded[..., None]).reshape(*centers.shape, -1)
    roots[:, :, -1] = 0
    # Without a zero part, its coefficients move nothing.
    roots[without > 0, :, terms:] = 0
    own = (which >= 0) & (which < strata)
    normals = Normals(centers, roots, which, normal[None])
    moved, (branch, node) = moved_by_likelihood(samples, model, normals), np.nonzero(own)
    place = branches.replicate[branch], node
    points[place], stratum = moved[branch, node], (branch, which[branch, node])
    zero_shift[place] = branches.zero_shift[branch]
    zero_shift[place] += log_odds_shifts(samples, model, centers)[stratum]
    lift[place] = log_mean_shifts(samples, model, centers, roots)[stratum]
    return _Drawn(points, zero_shift, lift, failed)


def _chosen(mass: Floats, uniform: Floats) -> Ints:
    return (mass.cumsum() / mass.sum()).searchsorted(uniform)


def _ways_to_move(law: Law) -> tuple[Floats, Floats]:
    """The least changes in the count part's log mean and in the log odds of a zero that add 1 to
    the log of the expected total, by replicate.

    Behind a hurdle, counts that are mostly 1 respond only a little to the count part.
    """
    total = law.mean.sum(axis=1)
    if law.zero_part != "hurdle":
        return np.ones(total.shape), np.zeros(total.shape)
    raised = replace(law, count_mean=law.count_mean * np.exp(_NUDGE))
    by_count = np.log(raised.mean.sum(axis=1) / total) / _NUDGE
    by_zero = -(law.mean * law.zero).sum(axis=1) / total
    length = np.maximum(by_count**2 + by_zero**2, _LEAST_RESPONSE**2)
    return by_count / length, by_zero / length


def _with_cluster_effects(fits: JointFits, nodes: Nodes, uniform: Floats) -> Nodes:
    """Add what the training clusters' effects do to the expected counts.

    Their variance comes from a negative binomial with the fitted means.
    """
    rows, terms, law = fits.rows, fits.rows.x.shape[1], fits.law(fits.rows)
    # A hurdle's counts can vary less than a Poisson's, and would then hide the clusters. A
    # multiple of them does not, and has the same effects.
    multiple = np.ceil(law.mean.sum(axis=1) / law.variance.sum(axis=1) - 0.1).clip(1, 100)[:, None]
    scaled = Rows(rows.x, multiple * fits.fitted, rows.cluster)
    working = Fits.of(ModelOptions(family="negbin"), scaled, multiple * fits.y)
    coef, dependence = nodes.coef.copy(), fits.dependence[:, None] + 0 * nodes.dispersion
    zero_shift, (by_count, by_zero) = np.array(nodes.zero_shift), _ways_to_move(law)
    if (valid := np.flatnonzero(working.valid)).size:
        working = working.take(valid)
        components = for_forecasts(working)
        roots = matrix_power(components.matrices[2], 0.5) @ working.estimates.root
        for place, replicate in enumerate(valid):
            order = components.log_variance[place].argsort()
            node = order[_chosen(components.weight[place, order], uniform[:, 0])]
            dependence[replicate] = components.dependence[place, node]
            moves = _normal(uniform[:, 1:]) @ roots[place]
            moves *= np.sqrt(components.log_variance[place, node, None])
            coef[replicate, :, :terms] += by_count[replicate] * moves
            typical_row = np.average(rows.x[replicate], axis=1, weights=fits.fitted[replicate])
            zero_shift[replicate] += by_zero[replicate] * (moves @ typical_row)
    return replace(nodes, coef=coef, dependence=dependence, zero_shift=zero_shift)


class JointPosterior(NamedTuple):
    nodes: Nodes
    failed: Bools  # by replicate; its nodes are then all at the estimates


def joint_posterior(fits: JointFits) -> JointPosterior:
    size, terms = fits.terms + 1, fits.rows.x.shape[1]
    uniform = _evenly_spread(size if fits.rows.cluster is None else size + terms + 1)
    # The dispersion's own dimension picks the stratum.
    normal, picks = _normal(np.roll(uniform[:, :size], -1, axis=1)), uniform[:, 0]
    values = 2 * (len(_PLACES) * size**2 + size * (NODES + fits.y.shape[1]))
    step = max(1, _VALUES_AT_ONCE // values)
    parts = [fits.take(slice(start, start + step)) for start in range(0, len(fits), step)]
    drawn = zip(*(_draw(part, normal, picks) for part in parts), strict=True)
    points, zero_shift, lift, failed = map(np.concatenate, drawn)
    nodes = Nodes(points[..., :-1], points[..., -1], zero_shift, balanced=True, lift=lift)
    if fits.rows.cluster is not None:
        nodes = _with_cluster_effects(fits, nodes, uniform[:, size:])
    return JointPosterior(nodes, failed)
