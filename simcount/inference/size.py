"""What the data say about the size. docs/procedures.md has the derivation."""

import functools
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats, Ints, dense
from simcount.kernels.fitting.batch import OK
from simcount.models.algebra import log_volume
from simcount.models.base import Fitted
from simcount.models.fits import Fits, estimate

# The likelihood is needed at these shares of the plausible range of sizes.
_legendre, _WIDTHS = np.polynomial.legendre.leggauss(16)
_PLACES = np.r_[0, (_legendre + 1) / 2]
# It is then summarized by a Gauss rule on this many.
_SIZE_NODES = 5
# The Poisson's prior mass over the prior density beside it: what a half-normal with one row's
# information would give. That information is 1/2, as for the log of any variance.
POISSON_MASS = np.sqrt(np.pi)
_NEGLIGIBLE = 1e-7
_LONGEST_TAIL = 7.0


class Posterior(NamedTuple):
    """Values and their weights, each (replicates, nodes)."""

    values: Floats
    weights: Floats


def typical_mean(fits: Fits) -> Floats:
    return (fits.fitted**2).sum(axis=1) / fits.fitted.sum(axis=1)


def rows_and_spare(fits: Fitted) -> tuple[Ints, Ints]:
    rows = (fits.rows.exposure > 0).sum(axis=1)
    return rows, np.maximum(rows - fits.terms, 1)


def _plausible_range(fits: Fits, typical: Floats) -> tuple[Floats, Floats]:
    """Of s = log(1 + typical / size), the log of a typical row's variance over its mean."""
    estimates, (rows, spare) = fits.estimates, rows_and_spare(fits)
    ratio = 1 + typical * estimates.dispersion
    error = np.sqrt(np.maximum(estimates.dispersion_variance * (typical / ratio) ** 2, 2 / rows))
    # Fitting the coefficients hides some dispersion, and few rows leave a long right tail.
    tail = np.log(rows / spare) + error * np.sqrt(rows / spare) * (4.5 + 8 / np.sqrt(spare))
    return (np.log(ratio) - 4.5 * error).clip(0), np.log(ratio) + tail.clip(0, _LONGEST_TAIL)


def _adjusted_likelihood(fits: Fits, dispersion: Floats) -> Floats:
    """The log-likelihood with the coefficients integrated out by Laplace's method."""
    rows, warm = fits.rows, fits.estimates.coef
    held = estimate(rows.x, fits.y, rows.exposure, dispersion.ravel(), warm=warm)
    volume = log_volume(held.root)
    return np.where(held.status == OK, held.loglik + volume, -np.inf).reshape(dispersion.shape)


@functools.cache
def _interpolation(points: int) -> tuple[Floats, Floats]:
    """So many places, and the matrix that takes values there to values at all the places."""
    places = _PLACES / _PLACES[-1]
    if points == len(places):
        return places, np.eye(points)
    few, vander = np.polynomial.chebyshev.chebpts1(points), np.polynomial.chebyshev.chebvander
    matrix = np.linalg.solve(vander(few, points - 1).T, vander(2 * places - 1, points - 1).T)
    return (few + 1) / 2, dense(matrix)


def _profile(fits: Fits, s: Floats, typical: Floats) -> Floats:
    """The adjusted likelihood at the points s, which start at the low end of their range."""
    logs, low, width = np.empty(s.shape), s[:, :1], s[:, -1:] - s[:, :1]
    # Over a range that is narrow and clear of 0, a few refits give the rest to 1e-3.
    narrow, clear = width < np.minimum(low / 2, 0.2), width < np.minimum(4 * low, 2)
    refits = np.select([narrow, clear], [5, 8], len(_PLACES))[:, 0]
    for count in np.unique(refits).tolist():
        some = slice(None) if (refits == count).all() else refits == count
        places, spread_out = _interpolation(count)
        dispersion = np.expm1(low + width * places)[some] / typical[some, None]
        found = _adjusted_likelihood(fits.take(some), dispersion)
        logs[some] = found @ spread_out if count < len(_PLACES) else found
    return logs


def _gauss_rule(points: Floats, mass: Floats, nodes: int) -> tuple[Floats, Floats]:
    """The nodes and weights that match the first 2 * nodes moments of each discrete measure."""
    total = mass.sum(axis=1, keepdims=True)
    jacobi = np.zeros((len(points), nodes, nodes))
    before, last = np.zeros(points.shape), np.sqrt(mass / total)
    norm = np.zeros((len(points), 1))
    for j in range(nodes):
        jacobi[:, j, j] = (points * last**2).sum(axis=1)
        following = (points - jacobi[:, j, j, None]) * last - norm * before
        norm = np.linalg.norm(following, axis=1, keepdims=True)
        if j + 1 < nodes:
            jacobi[:, j + 1, j] = norm[:, 0]
        before, last = last, following / np.maximum(norm, 1e-150)
    values, vectors = np.linalg.eigh(jacobi)
    return values.clip(0, points.max(axis=1, keepdims=True)), total * vectors[:, 0] ** 2


def size_posterior(fits: Fits, nodes: int = _SIZE_NODES) -> Posterior:
    """Dispersions and their weights, each (replicates, 1 + nodes). The first is the Poisson."""
    typical = typical_mean(fits)
    low, high = (end[:, None] for end in _plausible_range(fits, typical))
    s = low + (high - low) * _PLACES
    prior = np.c_[POISSON_MASS * (low == 0), (high - low) / 2 * _WIDTHS] * np.exp((s - low) / 2)
    # Where no refit succeeds, the weights come out NaN and the forecast is counted as failed.
    with np.errstate(invalid="ignore"):
        logs = _profile(fits, s, typical)
        mass = prior * np.exp(logs - logs.max(axis=1, keepdims=True))
    s, weight = _gauss_rule(s[:, 1:], np.nan_to_num(mass[:, 1:]) + 1e-300, nodes)
    weight = np.c_[mass[:, 0], weight]
    weight[weight < _NEGLIGIBLE * weight.sum(axis=1, keepdims=True)] = 0
    dispersion = np.c_[np.zeros(len(s)), np.expm1(s) / typical[:, None]]
    return Posterior(dispersion, weight / weight.sum(axis=1, keepdims=True))
