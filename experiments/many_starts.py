"""The highest log-likelihood that BFGS finds from many random starts, in numpy and scipy alone.

It is the independent answer for models with a zero part or a variance ratio. All the data sets and
starts of a batch are climbed side by side, since scipy's own optimizers would take hours.
"""

import numpy as np
from scipy.special import digamma, expit, gammaln, log_expit

STARTS, STEPS = 32, 200


def family_terms(family, y, log_mean, log_dispersion):
    """The log probability, and its derivatives in the two logs."""
    mean = np.exp(log_mean)
    if family == "poisson":
        return np.stack([y * log_mean - mean - gammaln(y + 1), y - mean, 0 * mean])
    size = np.exp((log_mean if family == "nb1" else 0 * log_mean) - log_dispersion)
    log_share = -np.log1p(mean / size)
    value = size * log_share - y * np.log1p(size / mean)
    in_mean, in_size = size * (y - mean) / (size + mean), size * log_share
    if y.any():
        value += gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        # More than the gamma functions' rounding, which a climb would otherwise exploit.
        value -= 2e-14 * (y + size) * (y > 0)
        in_size += size * (digamma(y + size) - digamma(size))
    in_size -= in_mean
    return np.stack([value, in_mean + (in_size if family == "nb1" else 0), -in_size])


def loglik(family, part, x, z, y, offset, point):
    """And its gradient. A point is both parts' coefficients, and then the log dispersion."""
    log_mean = (x @ point[:, : x.shape[2], None])[..., 0] + offset
    log_odds = (z @ point[:, x.shape[2] : -1, None])[..., 0]
    counts = family_terms(family, y, log_mean, point[:, -1:])
    value, from_counts = counts[0], np.ones(y.shape)
    if part == "hurdle":
        zero = family_terms(family, 0 * y, log_mean, point[:, -1:])
        counts[1:] += zero[1:] / np.expm1(-zero[0])
        value, from_counts = np.where(y > 0, value - np.log(-np.expm1(zero[0])), log_odds), y > 0
    elif part:
        from_counts = np.where(y > 0, 1, expit(value - log_odds))
        value = np.where(y > 0, value, np.logaddexp(value, log_odds))
    if part:
        value = value + log_expit(-log_odds)
    in_mean, in_dispersion = np.where(from_counts > 0, from_counts * counts[1:], 0)[:, :, None]
    in_odds = (1 - from_counts - expit(log_odds))[:, None]
    gradient = np.c_[(in_mean @ x)[:, 0], (in_odds @ z)[:, 0], in_dispersion.sum(axis=2)]
    # Subnormal means have lost their digits.
    usable = np.isfinite(gradient).all(axis=1) & ((log_mean > -600) | (y == 0)).all(axis=1)
    return np.where(usable & np.isfinite(value.sum(axis=1)), value.sum(axis=1), -np.inf), gradient


def climb(function, point):
    """`function` takes the numbers of the climbs still going, and their points."""
    going, identity = np.arange(len(point)), np.eye(point.shape[1])
    height, gradient = function(going, point)
    inverse = identity / (1 + np.abs(gradient))[..., None]
    going, length = going[np.isfinite(height)], np.ones(len(point))
    for _ in range(STEPS):
        step = (inverse[going] @ gradient[going, :, None])[..., 0] * length[going, None]
        reached, slope = function(going, point[going] + step)
        better, promised = reached > height[going], (step * gradient[going]).sum(axis=1)
        change = gradient[going] - slope
        bend = (step * change).sum(axis=1)
        curved = better & (bend > 0)
        scaled = (step / bend[:, None])[curved, :, None]
        turn = identity - scaled * change[curved, None]
        inverse[going[curved]] = (
            turn @ inverse[going[curved]] @ turn.mT + scaled * step[curved, None]
        )
        moved = going[better]
        point[moved] += step[better]
        height[moved], gradient[moved] = reached[better], slope[better]
        length[going] = np.where(curved, 1, length[going] * np.where(better, 3, 0.2))
        if not len(going := going[promised > 1e-9]):
            break
    return height


def highest(family, part, x, z, y, exposure, rng):
    """For each data set. The designs are (data sets, rows, terms)."""
    x, z, y, offset = (values.repeat(STARTS, axis=0) for values in (x, z, y, np.log(exposure)))
    weight = np.where(y > 0, 1, 0.05)[..., None]
    fitted = (np.linalg.pinv(weight * x) @ (weight * (np.log(y + 0.5) - offset)[..., None]))[..., 0]

    def scattered(design, scales):
        moves = rng.normal(size=design[:, 0].shape) * rng.choice(scales, (len(y), 1))
        return moves / np.sqrt((design**2).mean(axis=1)).clip(0.1)

    log_dispersion = rng.uniform(-5, 3, len(y))
    if family == "nb1":
        log_dispersion += np.log1p(y.mean(axis=1))
    point = np.c_[fitted + scattered(x, [0.1, 1, 4]), scattered(z, [1, 3, 15]), log_dispersion]

    def function(some, points):
        return loglik(family, part, x[some], z[some], y[some], offset[some], points)

    with np.errstate(all="ignore"):
        return climb(function, point).reshape(-1, STARTS).max(axis=1)
