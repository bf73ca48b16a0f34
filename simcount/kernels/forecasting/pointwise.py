"""Values from a row's whole mixture: its variance, and probabilities too small for a table."""

import math

import numpy as np

from simcount.arrays import Floats, Ints, dense
from simcount.kernels.elementary import exp, log
from simcount.kernels.forecasting.expand import (
    capacity,
    expand,
    log_variance_at,
    node_offsets,
    offsets_to_means,
)
from simcount.kernels.forecasting.parts import Components, Mixtures, between, new_components
from simcount.kernels.forecasting.quadrature import integrated_log_pmf
from simcount.kernels.forecasting.search import mixture_tails
from simcount.kernels.forecasting.walk import Steps, new_steps
from simcount.kernels.jit import any_integer, kernel
from simcount.kernels.negbin import log_pmf
from simcount.kernels.vectors import WIDTH


@kernel
def _log_pmfs(
    mixtures: Mixtures, places: Ints, counts: Floats, out: Floats, means: Floats, point: Floats
) -> None:
    for i in range(len(places)):
        replicate, row = divmod(places[i], mixtures.mean.shape[1])
        weight, dispersion = mixtures.weight[replicate], mixtures.dispersion[replicate]
        count, extra = counts[i], mixtures.row_dispersion[replicate, row]
        has_spread = mixtures.spread.shape[1] > 0
        node_offsets(means, mixtures, replicate, row, point)
        offsets_to_means(means, mixtures.mean[replicate, row])
        logs = means
        if has_spread:
            for j in range(len(means)):
                if weight[j] > 0.0:
                    spread = math.sqrt(max(log_variance_at(mixtures, replicate, row, j), 1e-24))
                    logs[j] = integrated_log_pmf(count, means[j], spread, dispersion[j] + extra)
        else:
            for j in range(len(means)):
                logs[j] = log_pmf(count, means[j], dispersion[j] + extra)
        top = -math.inf
        for j in range(len(logs)):
            top = max(top, logs[j] if weight[j] > 0.0 else top)
        scaled = 0.0
        for j in range(len(logs)):
            scaled += weight[j] * exp(logs[j] - top)
        out[i] = top + log(scaled)


@kernel
def _tails(
    mixtures: Mixtures,
    places: Ints,
    counts: Floats,
    out: Floats,
    offsets: Floats,
    point: Floats,
    spare: Components,
    steps: Steps,
) -> None:
    for i in range(len(places)):
        replicate, row = divmod(places[i], mixtures.mean.shape[1])
        node_offsets(offsets, mixtures, replicate, row, point)
        components = between(
            spare, any_integer(0), expand(spare, mixtures, replicate, row, offsets, False)
        )
        offsets_to_means(components.mean, mixtures.mean[replicate, row])
        out[0, i], out[1, i], _ = mixture_tails(components, counts[i], steps, False)


def _scratch(mixtures: Mixtures) -> tuple[Floats, Floats]:
    _, terms, nodes = mixtures.shift.shape
    return np.empty(nodes), np.empty(terms)


def log_pmfs(mixtures: Mixtures, places: Ints, counts: Floats) -> Floats:
    """log P(Y = count), where a place is an index into the flattened (replicates, rows)."""
    out = np.empty(len(places))
    _log_pmfs(mixtures, np.ascontiguousarray(places), dense(counts), out, *_scratch(mixtures))
    return out


def both_tails(mixtures: Mixtures, places: Ints, counts: Floats) -> Floats:
    """P(Y <= count) and P(Y > count), stacked."""
    out, size = np.empty((2, len(places))), capacity(mixtures)
    workspace = *_scratch(mixtures), new_components(size), new_steps(size)
    _tails(mixtures, np.ascontiguousarray(places), dense(counts), out, *workspace)
    return out


@kernel
def _variances(mixtures: Mixtures, out: Floats, padded: Floats, point: Floats) -> None:
    has_spread, means = mixtures.spread.shape[1] > 0, padded[: mixtures.weight.shape[1]]
    for replicate in range(len(out)):
        weight, dispersion = mixtures.weight[replicate], mixtures.dispersion[replicate]
        for row in range(out.shape[1]):
            center, extra = mixtures.mean[replicate, row], mixtures.row_dispersion[replicate, row]
            node_offsets(means, mixtures, replicate, row, point)
            offsets_to_means(padded, center)
            variance, known, excess, lift = 0.0, 0.0, 0.0, 1.0
            for j in range(len(means)):
                # A lognormal has mean e^(s^2 / 2) times its median, and variance e^(s^2) - 1
                # times its squared mean.
                own = log_variance_at(mixtures, replicate, row, j) if has_spread else 0.0
                if own != known:
                    known, growth = own, math.expm1(min(0.5 * own, 100.0))
                    lift, excess = 1.0 + growth, growth * (2.0 + growth)
                mean = lift * means[j]
                mixing = excess + (dispersion[j] + extra) * (1.0 + excess)
                variance += weight[j] * (mean * (1.0 + mixing * mean) + (mean - center) ** 2)
            out[replicate, row] = variance


def variances(mixtures: Mixtures) -> Floats:
    """The expected squared distance of a count from `mixtures.mean`."""
    out = np.empty(mixtures.mean.shape)
    _, terms, nodes = mixtures.shift.shape
    _variances(mixtures, out, np.zeros(WIDTH * math.ceil(nodes / WIDTH)), np.empty(terms))
    return out
