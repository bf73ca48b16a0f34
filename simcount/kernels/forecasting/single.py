"""Probabilities where each row is one negative binomial. Counts are (questions, rows)."""

import numpy as np

from simcount.arrays import Floats, dense
from simcount.kernels.jit import kernel
from simcount.kernels.negbin import log_pmf
from simcount.kernels.tails import tails


@kernel
def _log_pmfs(counts: Floats, mean: Floats, dispersion: Floats, out: Floats) -> None:
    for question in range(len(counts)):
        count, logs = counts[question], out[question]
        for i in range(len(mean)):
            logs[i] = log_pmf(count[i], mean[i], dispersion[i])


@kernel
def _tails(counts: Floats, mean: Floats, dispersion: Floats, out: Floats) -> None:
    for question in range(len(counts)):
        for i in range(len(mean)):
            lower, upper, _ = tails(counts[question, i], mean[i], dispersion[i])
            out[0, question, i], out[1, question, i] = lower, upper


def log_pmfs(counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
    out = np.empty((len(counts), mean.size))
    _log_pmfs(dense(counts).reshape(out.shape), mean.ravel(), dispersion.ravel(), out)
    return out.reshape(counts.shape)


def both_tails(counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
    """P(Y <= count) and P(Y > count), stacked."""
    out = np.empty((2, len(counts), mean.size))
    _tails(dense(counts).reshape(out.shape[1:]), mean.ravel(), dispersion.ravel(), out)
    return out.reshape(2, *counts.shape)
