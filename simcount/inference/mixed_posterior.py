"""What the data say about a random intercept's sd, and about the size.

The coefficients are integrated out by Laplace's method, as REML does. Each variance v is written
noise * sinh(t)^2, where the noise is what its estimate cannot tell from 0, and has a flat prior in
t. The posterior is even and smooth in t, so a few midpoints integrate it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from simcount.arrays import Bools, Floats
from simcount.distributions.clustered import Belief
from simcount.kernels.mixed.climb import climb
from simcount.models.mixed import MixedFits
from simcount.models.rows import sum_by

_SIZE_NODES, _SD_NODES = 6, 9
_AT_ZERO = 0.5
_TAIL = 3e-4
_NEGLIGIBLE = 1e-3
# Effects with a log-sd of 3 already span five orders of magnitude.
_LARGEST_VARIANCE = 9.0
_LONGEST_TAIL = 7.0
# A climb may end with a step of a third of a standard error.
_ROUGH = 0.1


class Posterior(NamedTuple):
    belief: Belief
    failed: Bools  # such a replicate has all its weight at the estimates


def _midpoints(low: Floats, high: Floats, noise: Floats, count: int) -> tuple[Floats, Floats]:
    """Variances between these ends and the widths in t that they stand for, along a new axis."""
    start, end = (np.arcsinh(np.sqrt(v.clip(0) / noise))[..., None] for v in (low, high))
    t = start + (end - start) * (np.arange(count) + 0.5) / count
    return noise[..., None] * np.sinh(t) ** 2, (end - start) + 0 * t


def _dispersions(fits: MixedFits) -> tuple[Floats, Floats]:
    estimates, noise = fits.estimates, fits.problem.units[:, 1]
    if not fits.options.estimates_size:
        return estimates.dispersion[:, None], np.ones((len(fits), 1))
    rows = np.count_nonzero(fits.problem.samples.exposure, axis=1)
    spare, stretch = np.maximum(rows - fits.terms, 1), noise + estimates.dispersion
    # At the boundary the information is the Poisson's, less what the effects take up.
    clusters = np.count_nonzero(np.diff(fits.problem.samples.ends, prepend=0), axis=1)
    within = np.maximum(rows - clusters * (fits.cluster_sd > 0), 1) / rows
    at_boundary = 2 / (within * (fits.sorted_means**2).sum(axis=1))
    variance = np.where(estimates.dispersion > 0, estimates.dispersion_variance, at_boundary)
    error = np.sqrt(np.clip(variance / stretch**2, 2 / rows, 1))
    # Fitting the coefficients hides some dispersion, and few rows leave a long right tail.
    tail = np.log(rows / spare) + error * np.sqrt(rows / spare) * (3.3 + 5 / np.sqrt(spare))
    low, high = stretch * np.exp(-3.3 * error), stretch * np.exp(tail.clip(0, _LONGEST_TAIL))
    dispersion, width = _midpoints(low - noise, high - noise, noise, _SIZE_NODES)
    return dispersion, width * (1 + dispersion / noise[:, None]) ** 0.5


def _plausible_variances(fits: MixedFits, point: Floats) -> tuple[Floats, Floats, Floats]:
    """The ends of their range around these parameters, and the noise, by a linear mixed model."""
    x, variance, dispersion = fits.problem.samples.x.mT, point[:, -2:-1] ** 2, point[:, -1:]
    cluster, slots = fits.problem.cluster, fits.problem.samples.ends.shape[1]
    weight = fits.sorted_means / (1 + dispersion * fits.sorted_means)
    information = sum_by(cluster, weight, slots)
    terms = sum_by(cluster, x.swapaxes(0, 1) * weight, slots).swapaxes(0, 1)
    kept = 1 / (1 + variance * information)
    # Split within and between clusters, since with large counts a plain difference would cancel.
    averages = terms / information.clip(1e-300)[:, None]
    within = x - np.take_along_axis(averages, cluster[:, None], axis=2)
    precision = information * kept
    normal = (within * weight[:, None]) @ within.mT + (averages * precision[:, None]) @ averages.mT
    leverage = precision * (averages * (np.linalg.pinv(normal, hermitian=True) @ averages)).sum(1)

    squares = (precision**2).sum(axis=1)
    whole = precision.sum(axis=1) / squares
    degrees, left = whole**2 * squares, (whole * (precision * (1 - leverage)).sum(axis=1)).clip(1)
    noise = (1 / information.max(axis=1)).clip(whole - variance[:, 0])
    # The model is only near the truth, so its degrees of freedom are taken with some doubt.
    low, high = (
        whole * np.maximum(degrees / left, 1) * 0.8 * left / chdtri(0.8 * left, tail) - noise
        for tail in (_TAIL, 1 - _TAIL)
    )
    high = np.minimum(high, np.maximum(_LARGEST_VARIANCE, 4 * variance[:, 0]))
    return np.minimum(low, variance[:, 0]), high, noise


def mixed_posterior(fits: MixedFits) -> Posterior:
    samples, units = fits.problem.samples, fits.problem.units
    dispersion, size_prior = _dispersions(fits)
    centers = fits.point[:, None].repeat(dispersion.shape[1], axis=1)
    if fits.options.estimates_size:
        centers[..., -1] = dispersion
        centers[..., -2] = np.maximum(centers[..., -2], units[:, :1] / 2)
        found = climb(samples, units, centers, free_sd=True, free_size=False, tolerance=_ROUGH)
        centers = np.where(np.isnan(found.loglik)[..., None], centers, found.point)
    ranges = [_plausible_variances(fits, center) for center in centers.swapaxes(0, 1)]
    low, high, noise = np.stack(ranges, axis=2)
    variance, prior = _midpoints(low, high, noise, _SD_NODES)
    prior[..., 0] += _AT_ZERO * (low <= 0)

    starts = centers.repeat(_SD_NODES, axis=1)
    starts[..., -2] = np.sqrt(variance).reshape(len(fits), -1)
    peaks = climb(samples, units, starts, free_sd=False, free_size=False, tolerance=_ROUGH)
    values, axes = np.linalg.eigh(np.nan_to_num(peaks.information[..., :-2, :-2]))
    values = np.maximum(values, 1e-15 * values[..., -1:]).clip(1e-300)
    logs = np.nan_to_num(peaks.loglik - np.log(values).sum(axis=2) / 2, nan=-1e300)
    failed = np.asarray(np.isnan(peaks.loglik).all(axis=1))
    mass = (prior * size_prior[..., None]).reshape(logs.shape)
    mass *= np.exp(logs - logs.max(axis=1, keepdims=True))
    mass[mass < _NEGLIGIBLE * mass.sum(axis=1, keepdims=True)] = 0

    # The nodes that count come first, and the others repeat the heaviest.
    order = np.argsort(-mass, axis=1, kind="stable")[:, : np.count_nonzero(mass, axis=1).max()]
    weight = np.take_along_axis(mass, order, axis=1)
    at = np.arange(len(fits))[:, None], np.where(weight > 0, order, order[:, :1])
    points, root = peaks.point[at], (axes[at] / np.sqrt(values[at])[:, :, None]).mT
    points[failed], root[failed] = fits.point[failed, None], 0
    weight /= weight.cumsum(axis=1)[:, -1:]
    return Posterior(Belief(samples, weight, points, root), failed)
