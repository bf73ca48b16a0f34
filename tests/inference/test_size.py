import numpy as np

from simcount.config.models import ModelOptions
from simcount.inference import size
from simcount.models.fits import Fits
from simcount.models.rows import Rows


def test_a_few_refits_give_the_likelihood_of_the_size_everywhere():
    rng, worst, interpolated = np.random.default_rng(0), 0.0, 0
    for _ in range(300):
        rows, terms = int(10 ** rng.uniform(1.3, 3.3)), rng.integers(1, 6)
        x = np.r_[np.ones((1, rows)), rng.normal(size=(terms, rows))]
        mean = np.exp(np.r_[rng.uniform(-2, 6), rng.normal(0, 0.6, terms)] @ x)
        shape = 10 ** rng.uniform(-1, 2)
        y = rng.poisson(mean * rng.gamma(shape, 1 / shape, rows)).astype(float)
        fits = Fits.of(ModelOptions(family="negbin"), Rows(x[None], np.ones((1, rows))), y[None])
        if not fits.valid[0]:
            continue
        typical = size.typical_mean(fits)
        low, high = size._plausible_range(fits, typical)
        s = (low + (high - low) * size._PLACES)[None]
        exact = size._adjusted_likelihood(fits, np.expm1(s) / typical)
        error = np.abs(size._profile(fits, s, typical) - exact)
        worst = max(worst, (error * np.exp(exact - exact.max())).max())
        interpolated += error.max() > 1e-9
    assert interpolated > 100
    assert worst < 1e-3
