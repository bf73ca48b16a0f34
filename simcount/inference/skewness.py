"""How far a joint posterior's mean lies from its peak, beyond what its draws already show.

Peaks come as (data sets, strata, parameters), and shifts go as (data sets, strata).
"""

import numpy as np
from scipy.special import expit

from simcount.arrays import Floats
from simcount.kernels.joint.terms import HURDLE, Likelihood, Samples


def log_mean_shifts(samples: Samples, model: Likelihood, centers: Floats, roots: Floats) -> Floats:
    """Of a typical row.

    With one size, a large count is like a gamma, whose log mean has a posterior mean half its
    variance above the mode. Rescaling the draws finds a third of one term's share of that.
    """
    if model.power != 2:
        return np.zeros(centers.shape[:2])
    x, terms = samples.x, samples.x.shape[1]
    counted = (samples.y if model.zero_part == HURDLE else samples.exposure)[:, None] > 0
    share, root = counted / counted.sum(axis=2, keepdims=True), roots[..., :terms, :terms]
    variance = (root @ ((x * share) @ x.mT)[:, None] * root).sum(axis=(2, 3)).clip(0, 1)
    log_exposure = np.log(samples.exposure.clip(1e-300))[:, None] @ share.mT
    log_mean = (centers[..., :terms] @ (x @ share.mT) + log_exposure)[..., 0]
    odds = centers[..., -1] * np.exp(log_mean.clip(None, 100))
    return variance / 2 * odds / (1 + odds) * (1 - 1 / (3 * terms))


def log_odds_shifts(samples: Samples, model: Likelihood, centers: Floats) -> Floats:
    """As if they were a logistic regression's."""
    terms, used = samples.z.shape[1], samples.exposure[:, None] > 0
    if terms == 0:
        return np.zeros(centers.shape[:2])
    chance = expit(centers[..., -1 - terms : -1] @ samples.z + samples.zero_offset[:, None])
    weight = used * chance * (1 - chance)
    information = weight.sum(axis=2) + model.zero_precision
    lean = (weight * (2 * chance - 1)).sum(axis=2) / information
    return (lean * (terms - 1 / 3) / (2 * information)).clip(-1, 1)
