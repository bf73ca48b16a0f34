"""Unobserved effects on the mean that rows share: within clusters, or from one row to the next."""

from typing import NamedTuple

import numpy as np
lazy from scipy.signal import lfilter

from simcount.arrays import Floats
from simcount.config.population import Population
from simcount.streams import Generators
from simcount.truth.covariates import cluster_codes


class Normals(NamedTuple):
    """The standard normals behind a sample's effects."""

    clusters: Floats | None = None  # (replicates, clusters)
    series: Floats | None = None  # (replicates, rows)


class Effects(NamedTuple):
    """What multiplies each row's mean, and its lognormal distribution given the earlier sample."""

    drawn: Floats  # (replicates, rows)
    expected: Floats
    log_sd: Floats

    def take(self, replicates: object) -> Effects:
        return Effects(*(values[replicates] for values in self))  # type: ignore[call-overload]


def _autoregression(rho: float, shocks: Floats, last: Floats | None) -> Floats:
    innovations = shocks * np.sqrt(1 - rho**2)
    innovations[:, 0] = shocks[:, 0] if last is None else innovations[:, 0] + rho * last
    return lfilter([1], [1, -rho], innovations)


def draw_normals(
    population: Population, source: Generators, replicates: int, earlier: Normals
) -> Normals:
    """`earlier` has those of the training sample that this one carries on from."""
    clusters, series = earlier.clusters, None
    if population.clusters and clusters is None:
        count = cluster_codes(population)[-1] + 1
        clusters = source("(clusters)").standard_normal((replicates, count))
    if population.serial:
        shocks = source("(serial)").standard_normal((replicates, population.rows))
        last = None if earlier.series is None else earlier.series[:, -1]
        series = _autoregression(population.serial.rho, shocks, last)
    return Normals(clusters, series)


def draw_effects(
    population: Population, source: Generators, replicates: int, earlier: Normals
) -> Effects | None:
    """Each effect is exp(sd z - sd²/2), which has mean 1."""
    if not (population.clusters or population.serial):
        return None
    normals = draw_normals(population, source, replicates, earlier)
    drawn, known, variance = np.zeros((3, replicates, population.rows))
    if population.clusters and normals.clusters is not None:
        sd, codes = population.clusters.sd, cluster_codes(population)
        effect = sd * normals.clusters[:, codes % normals.clusters.shape[1]] - sd**2 / 2
        drawn += effect
        if earlier.clusters is None:
            variance += sd**2
        else:
            known += effect
    if population.serial and normals.series is not None:
        sd, memory = population.serial.sd, np.zeros(population.rows)
        drawn += sd * normals.series - sd**2 / 2
        if earlier.series is not None:
            memory[:] = population.serial.rho ** np.arange(1, population.rows + 1)
            known += sd * memory * earlier.series[:, -1:] - (sd * memory) ** 2 / 2
        variance += sd**2 * (1 - memory**2)
    return Effects(np.exp(drawn), np.exp(known), np.sqrt(variance))
