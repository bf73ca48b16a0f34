"""Whether counts vary as much as the model says."""

import numpy as np

from simcount.arrays import Floats, Ints
from simcount.config.models import ModelOptions
from simcount.inference.size import rows_and_spare
from simcount.inference.wald import normal_score
from simcount.kernels.fitting.likelihood import dispersion_scores
from simcount.kernels.information import dispersion_information
from simcount.models.algebra import gram, log_mean_variance, sum_of_squares, with_rows
from simcount.models.covariance import dependence_within_clusters
from simcount.models.fits import Fits, estimate
from simcount.models.rows import Rows, sum_by
from simcount.statistics.significance.discrepancy import (
    Discrepancy,
    Outcome,
    Run,
    pooled,
    two_sided,
)


def _from_coefficient_error(found: Discrepancy, weight: Floats) -> tuple[Floats, Floats]:
    """What error in the fitted means adds to the mean and variance of the dispersion's score.

    It is of second order, but with many terms it is not small. Fitted rows lose as much as new
    rows gain.
    """
    shift, variance = np.zeros((2, len(weight)))
    for fits, new, rows in found.runs:
        root = fits.estimates.root
        gains = log_mean_variance(root, new.x) * weight[:, rows] ** 2
        shift += gains.sum(axis=1) / (-2 if found.kind == "in sample" else 2)
        if found.kind == "held out":
            variance += sum_of_squares(gram(root, new.x, weight[:, rows] ** 2)) / 2
        if found.kind != "in sample":
            variance += (gains * weight[:, rows]).sum(axis=1)
    return shift, variance


def _score(found: Discrepancy) -> Floats:
    """For the dispersion, taking it as known."""
    mean, dispersion = found.sample.mean, found.dispersion
    scores = dispersion_scores(found.sample.y, mean, dispersion)
    known = dispersion_information(mean, dispersion).sum(axis=1)
    weight = mean / (1 + dispersion * mean)
    shift, added = _from_coefficient_error(found, weight)
    # A cluster's effect moves the score only through its square.
    inflation = found.clustering(scores[None], weight[None] ** 2 / np.sqrt(2), known[None], power=2)
    # The score is skewed like a sum of squares, whose cube root is far closer to normal.
    squares = known * weight.sum(axis=1) / (weight**2).sum(axis=1)
    expected = np.maximum(squares + shift, 1e-3 * squares)
    variance = (known * np.minimum(expected / squares, 1) + added) * inflation
    error = np.sqrt(variance) / expected / 3
    return (np.cbrt((squares + scores.sum(axis=1)).clip(0) / expected) - 1 + error**2) / error


def _allowing_for_clusters(z: Floats, both: Fits, cluster: Ints) -> Floats:
    mean, dispersion, slots = both.fitted, both.estimates.dispersion[:, None], cluster.max() + 1
    clustered = Rows(both.rows.x, both.rows.exposure, cluster)
    dependence = dependence_within_clusters(clustered, both.y, mean)
    squares = both.weight**2
    pairs = (sum_by(cluster, squares, slots) ** 2).sum(axis=1) - (squares**2).sum(axis=1)
    known = dispersion_information(mean, dispersion).sum(axis=1)
    return z / np.sqrt(1 + dependence**2 * pairs / 2 / known)


def _common_size(run: Run, y: Floats) -> tuple[Floats, Floats]:
    """The signed root of the likelihood ratio for one size against one in each sample, and the
    common dispersion.

    The means are fitted to both samples, so that their errors bear alike on the two sizes.
    """
    old, new, trained = run.fits.rows, run.new, run.fits.y.shape[1]
    rows = Rows(with_rows(old.x, new.x), np.hstack([old.exposure, new.exposure]))
    both = Fits.of(ModelOptions(family="negbin"), rows, np.hstack([run.fits.y, y]))
    no_terms = np.empty((len(y), 0, both.y.shape[1]))
    first, second = (
        estimate(
            no_terms[..., some], both.y[:, some], both.fitted[:, some], np.full(len(y), np.nan)
        )
        for some in (slice(trained), slice(trained, None))
    )
    count, spare = rows_and_spare(both)
    ratio = 2 * (first.loglik + second.loglik - both.estimates.loglik).clip(0)
    # Bartlett's corrections, as for two variances.
    ratio *= spare / count / (1 + (count / trained + count / y.shape[1] - 1) / (3 * spare))
    z = np.sign(second.dispersion - first.dispersion) * np.sqrt(ratio)
    if old.cluster is not None and new.cluster is not None:
        z = _allowing_for_clusters(
            z, both, np.hstack([old.cluster, new.cluster + old.cluster.max() + 1])
        )
    return z, both.estimates.dispersion


def dispersion_test(found: Discrepancy) -> Outcome:
    y = found.sample.y
    if not any(run.fits.options.estimates_size for run in found.runs):
        return found.tempered(_score(found))
    if found.kind != "held out":
        return two_sided(np.full(len(y), 0.0 if found.kind == "in sample" else np.nan))
    z, common = zip(*(_common_size(run, y[:, run.rows]) for run in found.runs), strict=True)
    weights = [np.full(len(y), np.sqrt(run.new.x.shape[2])) for run in found.runs]
    differ = pooled(list(z), weights)
    if found.sample.cluster is not None:
        differ = normal_score(differ, found.degrees)
    # No size describes counts that vary less than Poisson ones, but the score can see them.
    poisson = (np.array(common) == 0).all(axis=0) & (differ == 0)
    if poisson.any():
        differ = np.where(poisson, found.tempered(_score(found))[0].clip(None, 0), differ)
    return two_sided(differ)
