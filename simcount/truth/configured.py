"""The truth that a config describes."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from simcount import limits
from simcount.arrays import Floats
from simcount.config.population import EXPOSURE, Population
from simcount.data.columns import Column, Columns, values_of
from simcount.distributions.base import Distribution
from simcount.errors import InputError
from simcount.families.law import Law
from simcount.streams import Generators, generator
from simcount.truth.coefficients import TrueCoefficients
from simcount.truth.covariates import (
    Shape,
)
from simcount.truth.dependence import Normals, draw_effects, draw_normals
from simcount.truth.outcomes import draw_outcomes, expected_counts, marginal
from simcount.truth.rows import RowSampler
from simcount.truth.sample import Sample, batch_size
from simcount.truth.table import OwnRows
from simcount.truth.zeros import TrueZeros


class Configured:
    def __init__(
        self,
        population: Population,
        table: OwnRows | None,
        key: str,
        design_key: str,
        training: Configured | None = None,
    ) -> None:
        """`design_key` seeds a fixed design, and `key` every other random stream. A test sample
        may carry on from its `training` sample."""
        self._population, self._key, self._training = population, key, training
        self.sampler: RowSampler = RowSampler(
            population, table, design_key, training.sampler if training else None
        )
        self.example, self.discrete = self.sampler.example, self.sampler.discrete
        self.coefficients = TrueCoefficients(population.coefficients, self.example)
        self.zeros = TrueZeros.of(population, self.example)

    def probe(self, rows: int) -> Columns:
        return self.sampler.probe(rows)

    def _means(self, columns: Columns, shape: Shape) -> Floats:
        exposure = values_of(columns[EXPOSURE])
        with np.errstate(all="ignore"):
            predictor = self.coefficients.predictor(columns, shape)
            mean = exposure * np.exp(predictor)
        if exposure.min() < 0:
            raise InputError(f"exposure: a draw of {exposure.min():g} is negative.")
        if not mean.max() <= limits.SUPPORT.most:
            worst = np.unravel_index(np.argmax(mean), shape)
            row = ", ".join(
                f"{n} = {values_of(columns[n])[worst]:g}"
                for n in sorted(self.coefficients.variables)
            )
            if np.isnan(mean[worst]):
                raise InputError(f"coefficients: a true term is undefined where {row}.")
            raise InputError(
                "coefficients: the true means overflow. The log rate reaches "
                f"{predictor[worst]:.4g}"
                f"{row and ' where '}{row}, and the limit for a mean is {limits.SUPPORT.most:g}. "
                "Use smaller coefficients, or rescale the covariates."
            )
        return mean

    def _law(self, columns: Columns, shape: Shape) -> Law:
        """Before any effects that rows share."""
        family, dispersion = self._population.counts, np.array(self._population.dispersion)
        law = Law(family, self._means(columns, shape), dispersion)
        if self.zeros is None:
            return law
        return replace(law, zero_part=self.zeros.kind, log_odds=self.zeros.log_odds(columns, shape))

    def expected_counts(self, columns: Columns) -> Floats:
        return expected_counts(
            self._law(columns, (1, columns[EXPOSURE].shape[1])), self._population
        )

    def _streams(self, start: int, stop: int) -> tuple[Generators, int]:
        """And how many replicates to draw from them, of which these are the last. Each stream
        fills replicates in order, so stopping early changes none of them."""
        batch, first = divmod(start, batch_size(self._population))
        return partial(generator, self._key, batch), first + stop - start

    def _inherited(self, start: int, stop: int) -> tuple[Normals, dict[str, Column]]:
        """What the training sample passes on: its clusters, and where its series had got to."""
        training, serial = self._training, self._population.serial
        if not (training and (self.sampler.shares_clusters or serial)):
            return Normals(), {}
        source, replicates = training._streams(start, stop)
        # Replicates before `start` are drawn only to be dropped, so any values will do for them.
        ours = np.arange(replicates - self._streams(start, stop)[1], replicates).clip(0)
        clusters, series = draw_normals(training._population, source, replicates, Normals())
        series = series[ours] if serial and series is not None else None
        if not self.sampler.shares_clusters:
            return Normals(None, series), {}
        assert clusters is not None
        return Normals(clusters[ours], series), self.sampler.inherited(source, replicates, ours)

    def sample(self, start: int, stop: int, counts: bool = True) -> Sample:
        population, (source, replicates) = self._population, self._streams(start, stop)
        earlier, inherited = self._inherited(start, stop)
        columns = self.sampler.draw(source, replicates) | inherited
        shape = replicates, population.rows
        law = self._law(columns, shape)
        effects = draw_effects(population, source, replicates, earlier)

        def distribution(index: Any) -> Distribution:
            return marginal(law.take(index), effects and effects.take(index))

        whole = Sample(
            columns,
            draw_outcomes(law, effects, source) if counts else np.full(shape, np.nan),
            expected_counts(law, population),
            None if effects and law.zero_part == "hurdle" else distribution,
        )
        return whole.take(slice(replicates - (stop - start), None))

    def dispersion(self, within_clusters: bool) -> float:
        population = self._population
        plain = population.counts.power == 2
        plain &= not (
            self.zeros or population.serial or (population.clusters and not within_clusters)
        )
        return population.dispersion if plain else math.nan
