"""The models with a zero part or a variance ratio, written out in scipy alone."""

import numpy as np
import pandas as pd
from scipy import special, stats

MODELS = {
    "nb1": {"family": "nb1"},
    "zip": {"family": "poisson", "zero_inflation": "g"},
    "zinb": {"family": "negbin", "zero_inflation": "g"},
    "zinb1": {"family": "nb1", "zero_inflation": "1"},
    "hurdle poisson": {"family": "poisson", "hurdle": "x"},
    "hurdle negbin": {"family": "negbin", "hurdle": "x"},
    "hurdle nb1": {"family": "nb1", "hurdle": "g"},
}


def sample(rows=300, seed=0, level=1.2, size=2.0, zeros=0.3):
    rng = np.random.default_rng(seed)
    x, g, t = rng.normal(size=rows), rng.integers(2, size=rows), rng.uniform(0.5, 2, rows)
    mean = t * np.exp(level + 0.4 * x - 0.3 * g)
    y = rng.poisson(mean * (rng.gamma(size, 1 / size, rows) if size < np.inf else 1))
    kept = rng.random(rows) >= zeros * (0.7 + 0.6 * g)
    return pd.DataFrame({"x": x, "g": g, "t": t, "y": y * kept, "site": np.arange(rows) // 10})


def point_of(fit, options):
    """The coefficients, and then the size or the variance ratio if there is one."""
    extra = {"poisson": [], "negbin": [fit.size], "nb1": [fit.variance_ratio]}[options["family"]]
    return np.r_[fit.coef, extra]


def log_pmf(k, point, frame, options):
    """Of the model y ~ x + g, with exposure t."""
    mean = frame.t.values * np.exp(point[0] + point[1] * frame.x.values + point[2] * frame.g.values)
    size = {"poisson": np.inf, "negbin": point[-1]}.get(options["family"])
    if size is None:
        size = mean / (point[-1] - 1) if point[-1] > 1 else np.inf
    poisson = np.isinf(size).all()
    counts = stats.poisson(mean) if poisson else stats.nbinom(size, size / (size + mean))
    if (column := options.get("zero_inflation") or options.get("hurdle")) is None:
        return counts.logpmf(k)
    odds = point[3] + (0 if column == "1" else point[4] * frame[column].values)
    zero, kept = special.log_expit(odds), special.log_expit(-odds)
    if "hurdle" in options:
        return np.where(k == 0, zero, kept + counts.logpmf(k) - counts.logsf(0))
    return np.where(k == 0, np.logaddexp(zero, kept + counts.logpmf(0)), kept + counts.logpmf(k))


def loglik(point, frame, options):
    return log_pmf(frame.y.values, point, frame, options).sum()


def masses(point, frame, options, most=600):
    """As (counts, rows)."""
    return np.exp(log_pmf(np.arange(most)[:, None], point, frame, options))
