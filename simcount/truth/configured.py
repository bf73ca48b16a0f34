"""The truth that a config describes."""

import math
from functools import cached_property, partial

import numpy as np

from simcount import limits
from simcount.arrays import Floats
from simcount.config import covariates as specs
from simcount.config.population import CLUSTER, EXPOSURE, Population
from simcount.data.columns import Column, Columns, Labels, like, recycled, take, values_of
from simcount.data.design import Design
from simcount.data.expressions import parse_expression
from simcount.errors import InputError, suggestion
from simcount.streams import generator
from simcount.truth.coefficients import TrueCoefficients
from simcount.truth.covariates import Shape, Source, correlation_root, draw_all
from simcount.truth.outcomes import cluster_numbers, draw_outcomes, marginal
from simcount.truth.sample import Sample, batch_size
from simcount.truth.table import OwnRows

_MOST_ROUNDS = 20_000


def _example_of(spec: specs.Marginal) -> Column:
    if isinstance(spec, specs.Categorical):
        return Labels(np.arange(len(spec.levels))[None], tuple(spec.levels))
    return np.array([[0.0, 1.0] if isinstance(spec, specs.Bernoulli) else [1.0, 2.0]])


class Configured:
    def __init__(self, population: Population, table: OwnRows | None, key: str) -> None:
        """`key` seeds every random stream."""
        self.rows, self._population, self._key = population.rows, population, key
        self._marginals = dict(population.covariates)
        if population.exposure:
            self._marginals[EXPOSURE] = population.exposure
        # A covariate given as a distribution replaces the table's column of that name.
        table = table or OwnRows({}, {}, 0)
        self._table = {n: values for n, values in table.columns.items() if n not in self._marginals}
        self._table_rows, self._table_values = table.rows, table.distinct
        two_valued = (specs.Bernoulli, specs.Categorical)
        self.discrete = {
            *self._table,
            *(n for n, s in self._marginals.items() if isinstance(s, two_valued)),
        }
        self.coefficients = TrueCoefficients(
            population.coefficients, self.example, population.zero_inflation
        )
        self._check()

    @cached_property
    def example(self) -> Columns:
        columns: dict[str, Column] = {EXPOSURE: np.ones((1, 1)), **self._table_values}
        columns |= {name: _example_of(spec) for name, spec in self._marginals.items()}
        if self._population.clusters:
            columns[CLUSTER] = np.zeros((1, 1))
        return recycled(columns)

    def _check(self) -> None:
        population = self._population
        for group in population.correlation:
            correlation_root(group)
        if population.table and not population.table.resample:
            if population.select:
                raise InputError(
                    "select: with resample = false it would repeat rows. Filter the table itself."
                )
            if self.rows != self._table_rows:
                raise InputError(
                    f"table: with resample = false, rows must be the table's {self._table_rows}."
                )
        if population.select:
            condition = parse_expression(population.select)
            known = [
                name for name in self.example if name in {*self._marginals, *self._table, EXPOSURE}
            ]
            for name in set(condition.variables) - set(known):
                raise InputError(
                    f"select: there is no covariate {name!r}. {suggestion(name, known)}"
                )
            for name in condition.variables:
                if isinstance(self._marginals.get(name), specs.Grid):
                    raise InputError(
                        f"select: it would repeat points of the grid {name!r}. Move its ends."
                    )
            kept = condition.evaluate(self.example)
            if condition.learns or np.ndim(kept) != 2 or kept.dtype != bool:
                raise InputError(f"select: {population.select!r} is not a condition like 'x1 > 0'.")

    def _candidates(self, source: Source, shape: Shape) -> dict[str, Column]:
        columns = draw_all(self._marginals, self._population.correlation, source, shape)
        if table := self._population.table:
            if table.resample:
                chosen = source("(table)").integers(self._table_rows, size=shape)
            else:
                chosen = np.broadcast_to(np.arange(self._table_rows), shape)
            columns = take(self._table, (0, chosen)) | columns
        return columns if EXPOSURE in columns else columns | {EXPOSURE: np.ones(shape)}

    def _selected(self, source: Source, shape: Shape) -> dict[str, Column]:
        """Draw in rounds, keeping the rows that meet the condition, until every sample is full."""
        condition = parse_expression(str(self._population.select))
        filled = np.zeros(shape[0], np.int64)
        kept: dict[str, Column] = {}
        for attempt in range(_MOST_ROUNDS):
            columns = self._candidates(partial(source, attempt), shape)
            kept = kept or {
                name: like(c, np.empty_like(values_of(c))) for name, c in columns.items()
            }
            passed = condition.evaluate(columns)
            place = filled[:, None] + passed.cumsum(axis=1) - 1
            replicate, row = np.nonzero(passed & (place < self.rows))
            for name, column in columns.items():
                values_of(kept[name])[replicate, place[replicate, row]] = values_of(column)[
                    replicate, row
                ]
            filled = place[:, -1] + 1
            if filled.min() >= self.rows:
                return kept
            if (attempt + 1) * passed.size > 2000 * (filled.sum() + 50):
                break
        raise InputError(f"select: {condition.text!r} keeps fewer than 1 row in 2,000. Widen it.")

    def _covariates(self, source: Source, replicates: int) -> dict[str, Column]:
        draw = self._selected if self._population.select else self._candidates
        columns = draw(source, (replicates, self.rows))
        if self._population.clusters:
            columns[CLUSTER] = np.tile(cluster_numbers(self._population), (replicates, 1))
        return columns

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

    def sample(self, start: int, stop: int) -> Sample:
        batch, first = divmod(start, batch_size(self._population))
        # Each stream fills replicates in order, so stopping early changes none of them.
        replicates = first + stop - start
        source = partial(generator, self._key, batch)
        if self._population.fixed_design:
            design = self._covariates(partial(generator, self._key, "fixed"), 1)
            columns = take(design, np.zeros(replicates, np.int64))
        else:
            columns = self._covariates(source, replicates)
        population, mean = self._population, self._means(columns, (replicates, self.rows))
        y = draw_outcomes(population, mean, source)
        marginal_mean = mean * (1 - population.zero_inflation)
        whole = Sample(columns, y, marginal_mean, lambda index: marginal(population, mean[index]))
        return whole.take(slice(first, None)) if first else whole

    def true_coefficients(self, design: Design) -> Floats:
        return self.coefficients.for_design(design)

    @property
    def dispersion(self) -> float:
        population = self._population
        plain = not (population.zero_inflation or population.clusters or population.variance_ratio)
        return 1 / (population.size or math.inf) if plain else math.nan
