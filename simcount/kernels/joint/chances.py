"""Functions of whole arrays that forecasts with a zero part spend much of their time in."""

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.elementary import exp, log1p, polynomial
from simcount.kernels.jit import formula, kernel

_EXPM1_SERIES = (1.0, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040)


@formula
def chance_and_rest(log_chance: float) -> tuple[float, float]:
    """p and 1 - p, neither losing digits."""
    chance = exp(log_chance) if log_chance > -700.0 else 0.0
    near_one = -log_chance * polynomial(log_chance, _EXPM1_SERIES)
    return chance, near_one if log_chance > -0.02 else 1.0 - chance


@kernel
def logistic_into(log_odds: Floats, chance: Floats, rest: Floats) -> None:
    for i in range(len(log_odds)):
        odds = exp(-abs(log_odds[i])) if not abs(log_odds[i]) > 700.0 else 0.0
        likelier = 1.0 / (1.0 + odds)
        chance[i] = likelier if log_odds[i] > 0.0 else odds * likelier
        rest[i] = odds * likelier if log_odds[i] > 0.0 else likelier


def logistic(log_odds: Floats) -> tuple[Floats, Floats]:
    """The chance with these log odds, and 1 less it."""
    chance, rest = np.empty((2, *log_odds.shape))
    logistic_into(dense(log_odds).ravel(), chance.ravel(), rest.ravel())
    return chance, rest


@kernel
def zero_into(mean: Floats, inverse_size: Floats, chance: Floats, rest: Floats) -> None:
    for i in range(len(mean)):
        odds = inverse_size[i] * mean[i]
        rest[i] = -log1p(odds) / inverse_size[i] if odds > 1e-17 else -mean[i]
    for i in range(len(mean)):
        chance[i], rest[i] = chance_and_rest(rest[i])


def negative_binomial_zero(mean: Floats, inverse_size: Floats) -> tuple[Floats, Floats]:
    """P(Y = 0) and P(Y > 0)."""
    chance, rest = np.empty((2, *mean.shape))
    inverse_size = dense(np.broadcast_to(inverse_size, mean.shape))
    zero_into(dense(mean).ravel(), inverse_size.ravel(), chance.ravel(), rest.ravel())
    return chance, rest
