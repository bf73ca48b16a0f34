"""The speed study as a skilled user would write it without simcount.

Each gives the coverage and width of 95% intervals, in-sample and held out, for a Poisson and a
negative-binomial model. That is less than simcount computes.
"""

import numpy as np
import statsmodels.api as sm
from scipy import special, stats

ENDS = np.array([[0.025], [0.975]])


def draw(rng, shape, intercept=1.0, size=2, covariates=3):
    x = rng.standard_normal((*shape, covariates + 1))
    x[..., 0] = 1
    mean = np.exp(x[..., :4] @ [intercept, 0.4, -0.3, 0.2])
    return x, rng.poisson(mean * rng.gamma(size, 1 / size, shape) if size < np.inf else mean)


def measured(ends, y):
    return ((ends[0] <= y) & (y <= ends[1])).mean(), (ends[1] - ends[0]).mean()


def statsmodels_study(replicates, rows=200, draws=0, **truth):
    rng, found = np.random.default_rng(0), []
    for _ in range(replicates):
        samples = [draw(rng, (rows,), **truth) for _ in range(2)]
        x, y = samples[0]
        poisson = sm.Poisson(y, x).fit(disp=0)
        negbin = sm.NegativeBinomial(y, x).fit(np.r_[poisson.params, 0.5], disp=0)
        for fit, size in ((poisson, None), (negbin, 1 / negbin.params[-1])):
            terms = x.shape[1]
            coef = fit.params[:terms]
            if draws:
                coef = rng.multivariate_normal(coef, fit.cov_params()[:terms, :terms], draws).T
            for design, counts in samples:
                mean = np.exp(design @ coef)
                if draws:
                    drawn = (
                        rng.negative_binomial(size, size / (size + mean))
                        if size
                        else rng.poisson(mean)
                    )
                    ends = np.quantile(drawn, ENDS.ravel(), axis=1, method="inverted_cdf")
                else:
                    ends = (
                        stats.nbinom.ppf(ENDS, size, size / (size + mean))
                        if size
                        else stats.poisson.ppf(ENDS, mean)
                    )
                found.append(measured(ends, counts))
    return np.mean(found, axis=0)


def newton_steps(xp, x, y, coef, steps, dispersion=0):
    """With no safeguards. `xp` is numpy or jax.numpy."""
    for _ in range(steps):
        mean = xp.exp((x @ coef[..., None])[..., 0])
        share = 1 / (1 + dispersion * mean) if xp is np and np.any(dispersion) else 1
        across = xp.swapaxes(x, -1, -2)
        information = (across * (mean * share)[..., None, :]) @ x
        coef = coef + xp.linalg.solve(information, across @ ((y - mean) * share)[..., None])[..., 0]
    return coef


def bare_poisson(xp, x, y):
    start = xp.log(y.mean(axis=-1, keepdims=True)) * (xp.arange(x.shape[-1]) == 0)
    return newton_steps(xp, x, y, start, 5)


def _bare_negbin(x, y, coef):
    mean = np.exp((x @ coef[..., None])[..., 0])
    size = (mean**2).sum(1, keepdims=True) / ((y - mean) ** 2 - y).sum(1, keepdims=True).clip(1e-3)
    # The gamma functions are needed only at the distinct counts.
    support = np.arange(y.max() + 1)
    tally = np.stack([np.bincount(row, minlength=len(support)) for row in y])
    for _ in range(3):
        coef = newton_steps(np, x, y, coef, 1, 1 / size)
        total = size + (mean := np.exp((x @ coef[..., None])[..., 0]))
        slope = (tally * (special.digamma(support + size) - special.digamma(size))).sum(1)
        slope += (np.log(size / total) + (mean - y) / total).sum(1)
        bend = -((tally[:, :0:-1].cumsum(1)[:, ::-1]) / (support[:-1] + size) ** 2).sum(1)
        bend += (1 / size - 1 / total + (y - mean) / total**2).sum(1)
        size = size * np.exp((-slope / (bend * size[:, 0])).clip(-1, 1))[:, None]
    return coef, size


def _walked_ends(mean, size):
    """Quantiles by the pmf's recurrence, dropping rows as they finish."""
    ratio = (mean / (mean + size)).ravel()
    rate = ratio * np.broadcast_to(size, mean.shape).ravel()
    mass = np.exp(-size * np.log1p(mean / size)).ravel()
    cdf, left, ends, k = mass.copy(), np.arange(mean.size), np.zeros((2, mean.size)), 0
    while len(left):
        passed = np.zeros((2, len(left)), np.int8)
        for _ in range(8):
            passed += cdf < ENDS
            mass *= (rate + ratio * k) / (k + 1)
            cdf += mass
            k += 1
        ends[:, left] += passed
        going = cdf < ENDS[1]
        left, mass, cdf, rate, ratio = (part[going] for part in (left, mass, cdf, rate, ratio))
    return ends.reshape(2, *mean.shape)


def _cdf(counts, mean, size):
    inside = (
        special.pdtr(counts, mean)
        if np.ndim(size) == 0 and size > 1e9
        else special.betainc(size, counts + 1, size / (size + mean))
    )
    return np.where(counts < 0, 0, inside)


def _probability(ends, mean, size):
    return (_cdf(ends[1], mean, size) - _cdf(ends[0] - 1, mean, size)).mean(axis=1)


def _rest_of_the_coverage_group(ends, y, mean, size):
    below, at = _cdf(y - 1, mean, size), _cdf(y, mean, size)
    randomized = np.diff(((ENDS[..., None] - below) / (at - below + 1e-300)).clip(0, 1), axis=0)
    misses = (ends[0] - y).clip(0), (y - ends[1]).clip(0)
    score = ends[1] - ends[0] + 40 * sum(misses)
    return (
        _probability(ends, mean, size),
        randomized.mean(),
        score.mean(),
        *((m > 0).mean() for m in misses),
    )


def numpy_study(replicates, whole, rows=200, batch=100):
    """With `whole`, it computes all that simcount's coverage group does."""
    rng, found = np.random.default_rng(0), []
    for _ in range(replicates // batch):
        train, test = (draw(rng, (batch, rows)) for _ in range(2))
        poisson = bare_poisson(np, *train)
        if whole:
            true_mean = np.exp(test[0] @ [1.0, 0.4, -0.3, 0.2])
            _probability(_walked_ends(true_mean, 2.0), true_mean, 2.0)
        for coef, size in ((poisson, 1e12), _bare_negbin(*train, poisson)):
            for x, y in (train, test):
                mean = np.exp((x @ coef[..., None])[..., 0])
                found.append(measured(ends := _walked_ends(mean, size), y))
                if whole:
                    _rest_of_the_coverage_group(ends, y, mean, size)
            if whole:
                _probability(ends, true_mean, 2.0)
    return np.mean(found, axis=0)
