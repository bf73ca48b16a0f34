"""A configured truth's rows: covariates, exposures and clusters, before any count is drawn."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from simcount.arrays import Ints
from simcount.config import covariates as specs
from simcount.config.population import CLUSTER, EXPOSURE, Clusters, Population
from simcount.data.columns import Column, Columns, Labels, like, recycled, take, values_of
from simcount.data.expressions import parse_expression
from simcount.errors import InputError, refuse_unknown
from simcount.streams import Generators, generator
from simcount.truth.covariates import (
    Shape,
    cluster_codes,
    correlation_root,
    draw_all,
    spread_evenly,
    with_even_shares,
)
from simcount.truth.table import OwnRows

_MOST_ROUNDS = 20_000
_REPRESENTATIVE_ROWS = 2**16
_DISCRETE = (specs.Bernoulli, specs.Categorical, specs.Balanced)


def _example_of(spec: specs.Marginal) -> Column:
    if isinstance(spec, specs.Categorical | specs.Balanced) and spec.levels:
        return Labels(np.arange(len(spec.levels))[None], tuple(spec.levels))
    if isinstance(spec, _DISCRETE):
        return np.array([[0.0, 1.0]]).clip(spec.min or 0, spec.max)
    return np.array([[1.0, 2.0]])


class RowSampler:
    def __init__(
        self,
        population: Population,
        table: OwnRows | None,
        design_key: str,
        training: RowSampler | None = None,
    ) -> None:
        """`design_key` seeds a fixed design. Test rows may share the `training` clusters."""
        self.rows, self._population, self._source_table = population.rows, population, table
        self._design_key, self._training = design_key, training
        self._marginals = population.marginals
        self._per_cluster = {n: s for n, s in self._marginals.items() if s.per == "cluster"}
        per_row = {n: s for n, s in self._marginals.items() if s.per == "row"}
        self._balanced = {n: s for n, s in per_row.items() if isinstance(s, specs.Balanced)}
        self._independent = {n: s for n, s in per_row.items() if n not in self._balanced}
        # A covariate given as a distribution replaces the table's column of that name.
        table = table or OwnRows({}, {}, 0)
        self._table = {n: values for n, values in table.columns.items() if n not in self._marginals}
        self._table_rows, self._table_values = table.rows, table.distinct
        self.discrete = {
            *self._table,
            *(n for n, s in self._marginals.items() if isinstance(s, _DISCRETE)),
        }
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
        if self.shares_clusters and not (self._training and self._training._cluster_count):
            raise InputError("clusters: same = true needs a training sample that has clusters.")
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
            refuse_unknown(condition.variables, known, "select: there is no covariate")
            for name in condition.variables:
                if isinstance(self._marginals.get(name), specs.Grid):
                    raise InputError(
                        f"select: it would repeat points of the grid {name!r}. Move its ends."
                    )
                if name in self._per_cluster or name in self._balanced:
                    raise InputError(
                        f"select: {name!r} is given out once the rows are chosen, since it is "
                        "balanced or per cluster. Change its own distribution."
                    )
            kept = condition.evaluate(self.example)
            if condition.learns or np.ndim(kept) != 2 or kept.dtype != bool:
                raise InputError(f"select: {population.select!r} is not a condition like 'x1 > 0'.")

    def _candidates(self, source: Generators, shape: Shape) -> dict[str, Column]:
        columns = draw_all(self._independent, self._population.correlation, source, shape)
        if table := self._population.table:
            if table.resample:
                chosen = source("(table)").integers(self._table_rows, size=shape)
            else:
                chosen = np.broadcast_to(np.arange(self._table_rows), shape)
            columns = take(self._table, (0, chosen)) | columns
        return columns if EXPOSURE in columns else columns | {EXPOSURE: np.ones(shape)}

    def _selected(self, source: Generators, shape: Shape) -> dict[str, Column]:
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

    @cached_property
    def _cluster_count(self) -> int:
        return int(cluster_codes(self._population)[-1]) + 1 if self._population.clusters else 0

    @property
    def shares_clusters(self) -> bool:
        clusters = self._population.clusters
        return bool(clusters and clusters.same and self._training)

    @cached_property
    def _cluster_numbers(self) -> Ints:
        """Test rows go round the training clusters, or else have numbers of their own."""
        codes = cluster_codes(self._population)
        seen = self._training._cluster_count if self._training else 0
        return codes % seen if self.shares_clusters else codes + seen

    def _of_clusters(self, source: Generators, replicates: int) -> dict[str, Column]:
        shape = replicates, self._cluster_count
        return draw_all(self._per_cluster, self._population.correlation, source, shape)

    def _of_rows(self, source: Generators, replicates: int) -> dict[str, Column]:
        shape = replicates, self.rows
        columns = (self._selected if self._population.select else self._candidates)(source, shape)
        columns |= draw_all(dict(self._balanced), [], source, shape)
        if self._population.clusters:
            codes = cluster_codes(self._population)
            if self.shares_clusters:
                codes = self._cluster_numbers
            columns |= take(self._of_clusters(source, replicates), (slice(None), codes))
            columns[CLUSTER] = np.tile(self._cluster_numbers.astype(np.float64), (replicates, 1))
        order = dict.fromkeys([*self._table, *self._marginals, *columns])
        return {name: columns[name] for name in order}

    def _design(
        self,
        draw: Callable[[Generators, int], dict[str, Column]],
        source: Generators,
        replicates: int,
    ) -> dict[str, Column]:
        if not self._population.fixed_design:
            return draw(source, replicates)
        once = draw(partial(generator, self._design_key), 1)
        return take(once, np.zeros(replicates, np.int64))

    def draw(self, source: Generators, replicates: int) -> dict[str, Column]:
        return self._design(self._of_rows, source, replicates)

    def inherited(self, source: Generators, replicates: int, ours: Ints) -> dict[str, Column]:
        """The training clusters' covariates that these rows keep. `source` is the training
        sample's, and `ours` are the replicates wanted, among so many."""
        assert self._training
        drawn = self._training._design(self._training._of_clusters, source, replicates)
        return {
            name: drawn[name][ours][:, self._cluster_numbers]
            for name, spec in self._training._per_cluster.items()
            if self._marginals.get(name) == spec
        }

    def probe(self, rows: int) -> Columns:
        population = self._population
        if population.table and not population.table.resample:
            rows = self.rows
        even = {name: with_even_shares(spec) for name, spec in self._marginals.items()}
        changes: dict[str, object] = {
            "rows": rows,
            "exposure": even.pop(EXPOSURE, None),
            "covariates": even,
        }
        if population.clusters:
            changes["clusters"] = Clusters(rows=1, sd=0.0)
        wide = RowSampler(population.model_copy(update=changes), self._source_table, "")
        return wide._of_rows(partial(generator, "probe"), 1)

    def representative_rows(self) -> Columns:
        """Rows whose averages are those of the population."""
        population = self._population
        if population.fixed_design:
            return self.draw(generator, 1)
        repeats = -(-_REPRESENTATIVE_ROWS // max(self._table_rows, 1))
        from_table = np.arange(max(self._table_rows, 1)).repeat(repeats)
        columns: dict[str, Column] = {EXPOSURE: np.ones((1, len(from_table)))}
        columns |= take(self._table, (slice(None), from_table))
        columns |= spread_evenly(population, len(from_table))
        if population.clusters:
            columns[CLUSTER] = np.resize(self._cluster_numbers.astype(float), (1, len(from_table)))
        if not population.select:
            return columns
        kept = parse_expression(population.select).evaluate(columns)[0]
        if not kept.any():
            raise InputError(f"select: {population.select!r} keeps no row. Widen it.")
        return take(columns, (slice(None), kept))
