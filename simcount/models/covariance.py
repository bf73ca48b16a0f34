"""Covariances of the coefficients, each kept as a root R with covariance R'R.

Working from the root of the inverse expected information, in which the design is orthonormal,
keeps raw years and their squares accurate.
"""

import numpy as np

from simcount.arrays import Floats
from simcount.kernels.fitting.batch import Estimates
from simcount.models.algebra import gram, means, sums_within
from simcount.models.rows import Rows, sum_by


def matrix_power(matrix: Floats, exponent: float) -> Floats:
    """Of a symmetric matrix that may be singular."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(1e-300)[:, None] ** exponent) @ vectors.swapaxes(1, 2)


def _gram(vectors: Floats) -> Floats:
    return vectors @ vectors.swapaxes(1, 2)


def covariance_root(kind: str, estimates: Estimates, rows: Rows, y: Floats) -> Floats:
    """For valid fits. NaN where the data are too few for this kind."""
    root, dispersion = estimates.root, estimates.dispersion[:, None]
    if kind == "model":
        return root
    mean = means(rows.x, estimates.coef, rows.exposure)
    share = 1 / (1 + dispersion * mean)
    score = (y - mean) * share
    if kind == "quasi":
        spare = (rows.exposure > 0).sum(axis=1) - root.shape[1]
        pearson = (score * (y - mean) / np.maximum(mean, 1e-300)).sum(axis=1)
        return root * np.sqrt(pearson / np.where(spare > 0, spare, np.nan))[:, None, None]
    if kind == "observed":
        # The size is estimated too, so its share of the information is taken out.
        cross = root @ (rows.x @ (score * mean * share)[:, :, None])
        unsure = np.where(estimates.dispersion > 0, estimates.dispersion_variance, 0)[:, None, None]
        information = np.asarray(gram(root, rows.x, mean * (1 + dispersion * y) * share**2))
        return matrix_power(information - unsure * _gram(cross), -0.5) @ root
    if kind == "sandwich":
        return matrix_power(gram(root, rows.x, score**2), 0.5) @ root
    assert rows.cluster is not None
    slots = rows.cluster.max() + 1
    clusters = (sum_by(rows.cluster, rows.exposure, slots) > 0).sum(axis=1)
    scores = root @ sums_within(rows.cluster, rows.x, score)
    correction = clusters / np.where(clusters > 1, clusters - 1, np.nan)
    return matrix_power(_gram(scores), 0.5) @ root * np.sqrt(correction)[:, None, None]


def dependence_within_clusters(rows: Rows, y: Floats, mean: Floats) -> Floats:
    """The moment estimate of t in cov(y_i, y_j) = t m_i m_j, for two rows of one cluster.

    Each cluster is weighted by the inverse variance of its total, so that a few large ones do not
    decide the answer.
    """
    assert rows.cluster is not None
    cluster, slots = rows.cluster, rows.cluster.max() + 1

    def over_pairs(values: Floats) -> Floats:
        return sum_by(cluster, values, slots) ** 2 - sum_by(cluster, values**2, slots)

    observed, expected = over_pairs(y - mean), over_pairs(mean)
    totals = sum_by(cluster, mean, slots)
    strength = np.zeros((len(y), 1))
    for _ in range(3):
        weight = 1 / (1 + strength * totals) ** 2
        pairs = np.maximum((weight * expected).sum(axis=1, keepdims=True), 1e-300)
        strength = ((weight * observed).sum(axis=1, keepdims=True) / pairs).clip(0)
    return strength[:, 0]
