"""Probabilities where each row is one negative binomial. Counts are (questions, rows)."""

import numpy as np

from simcount.arrays import AnyArray, Floats, dense
from simcount.kernels.jit import crowded, kernel
from simcount.kernels.negbin import log_pmf
from simcount.kernels.tails import many_tails, new_lanes


@crowded
def _log_pmf_by_row(out: Floats, count: Floats, mean: Floats, dispersion: Floats) -> None:
    for i in range(len(mean)):
        out[i] = log_pmf(count[i], mean[i], dispersion[i])


@kernel
def _log_pmfs(counts: Floats, mean: Floats, dispersion: Floats, out: Floats) -> None:
    for question in range(len(counts)):
        _log_pmf_by_row(out[question], counts[question], mean, dispersion)


@kernel
def _tails(counts: Floats, mean: Floats, dispersion: Floats, out: Floats, room: AnyArray) -> None:
    for question in range(len(counts)):
        cdf, sf, mass = out[0, question], out[1, question], out[2, 0]
        many_tails(counts[question], mean, dispersion, cdf, sf, mass, room, False)


def log_pmfs(counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
    out = np.empty((len(counts), mean.size))
    _log_pmfs(dense(counts).reshape(out.shape), mean.ravel(), dispersion.ravel(), out)
    return out.reshape(counts.shape)


def both_tails(counts: Floats, mean: Floats, dispersion: Floats) -> Floats:
    """P(Y <= count) and P(Y > count), stacked."""
    out = np.empty((3, len(counts), mean.size))
    _tails(dense(counts).reshape(out.shape[1:]), mean.ravel(), dispersion.ravel(), out, new_lanes())
    return out[:2].reshape(2, *counts.shape)
