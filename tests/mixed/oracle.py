"""Clustered counts, and their likelihood and forecasts by scipy on a fine grid of effects."""

import numpy as np
import pandas as pd
from scipy import special, stats

import simcount

FORMULA = "y ~ x + arm + (1 | site)"
GRID = np.linspace(-9, 9, 3001)
LOG_MASSES = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


def sample(clusters=8, each=5, level=1.0, sd=0.6, size=np.inf, seed=0):
    rng = np.random.default_rng(seed)
    site = np.arange(clusters * each) % clusters
    x, t = rng.normal(size=site.size), rng.uniform(0.5, 2, site.size)
    mean = t * np.exp(level + 0.3 * x - 0.2 * (site % 2) + rng.normal(0, sd, clusters)[site])
    y = rng.poisson(mean if size == np.inf else rng.gamma(size, mean / size))
    return pd.DataFrame({"y": y, "x": x, "arm": site % 2, "t": t, "site": [f"s{k}" for k in site]})


def fit(frame, family="poisson", **options):
    return simcount.fit(FORMULA, frame, family, exposure="t", **options)


def law(mean, size):
    return stats.poisson(mean) if size == np.inf else stats.nbinom(size, size / (size + mean))


def means(frame, coef, sd):
    """As (effects, rows)."""
    fixed = coef[0] + coef[1] * frame.x.values + coef[2] * frame.arm.values
    return frame.t.values * np.exp(fixed + sd * GRID[:, None])


def joint_logs(frame, coef, sd, size):
    """Of one cluster's counts and each effect."""
    return LOG_MASSES + law(means(frame, coef, sd), size).logpmf(frame.y.values).sum(axis=1)


def loglik(frame, coef, sd, size=np.inf):
    clusters = (rows for _, rows in frame.groupby("site"))
    return sum(special.logsumexp(joint_logs(rows, coef, sd, size)) for rows in clusters)


def given_its_cluster(found, training, rows):
    """The weights of the effects for new rows of one cluster, and the rows' means under each."""
    coef, own = found.coef.values, training[training.site == rows.site.iloc[0]]
    weights = special.softmax(joint_logs(own, coef, found.cluster_sd, found.size))
    return weights, means(rows, coef, found.cluster_sd)
