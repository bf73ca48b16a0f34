"""All that a worker needs: what the cells share, and what each has of its own."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from simcount.config.grid import Cell
from simcount.config.models import Model
from simcount.config.population import Population
from simcount.config.settings import Settings
from simcount.data.design import Design
from simcount.results.summary import Layout
from simcount.study.own_estimates import OwnTerms
from simcount.study.owntruth import OwnTruth
from simcount.truth.configured import Configured
from simcount.truth.estimands import Estimands
from simcount.truth.intercept import has_intercept, solve_intercept, with_intercept
from simcount.truth.sample import Truth
from simcount.truth.table import OwnRows

# By the path that the config gives, and the exposure column.
Tables = dict[tuple[str, str | None], OwnRows]


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    layout: Layout


@dataclass(frozen=True)
class ModelInCell:
    design: Design
    places: list[int]  # which of the study's terms its columns are
    true: Estimands
    hypotheses: list[list[int]]  # the columns that each tests, or none


@dataclass(frozen=True)
class OwnModelInCell:
    terms: OwnTerms
    places: list[int]
    hypotheses: list[list[int]]


class LoadedMethods(NamedTuple):
    """Built-in ones as their settings, and users' own as loaded objects."""

    models: dict[str, Model | Any]
    procedures: dict[str, Any]
    own_statistics: dict[str, Any]


class Seeds(NamedTuple):
    data: str  # depends on how the data come about, and nothing else
    design: str  # of a fixed design, which the outcome's parameters do not change


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    seeds: Seeds
    own_truths: dict[str, Any]  # by sample, loaded
    methods: LoadedMethods
    models: dict[str, ModelInCell]  # the built-in ones
    own_terms: dict[str, OwnModelInCell]  # of users' own models that report coefficients
    block: int  # replicates computed at once
    seconds: float  # a rough guess at one replicate's time

    def truths(self, tables: Tables) -> dict[str, Truth]:
        return truths_of(self.cell, self.seeds, self.own_truths, tables)


def table_key(population: Population) -> tuple[str, str | None]:
    assert population.table
    return population.table.path, population.table.exposure


def _table_of(population: Population, tables: Tables) -> OwnRows | None:
    return tables[table_key(population)] if population.table else None


def with_intercepts(cell: Cell, seeds: Seeds, tables: Tables) -> Cell:
    """With the intercept that each `mean_count` asks for. Test rows keep the training one."""
    populations, intercept = dict(cell.populations), None
    for sample, population in cell.populations.items():
        if population.mean_count:
            table = _table_of(population, tables)
            intercept = solve_intercept(population, table, f"{seeds.design} {sample}")
        if intercept is not None and not has_intercept(population):
            populations[sample] = with_intercept(population, intercept)
    return replace(cell, populations=populations)


def truths_of(cell: Cell, seeds: Seeds, own: dict[str, Any], tables: Tables) -> dict[str, Truth]:
    truths: dict[str, Truth] = {}
    for sample, population in cell.populations.items():
        key, design_key = (f"{seed} {sample}" for seed in seeds)
        if sample in own:
            truths[sample] = OwnTruth(own[sample], population, sample, key)
        else:
            training = truths.get("train")
            truths[sample] = Configured(
                population,
                _table_of(population, tables),
                key,
                design_key,
                training if isinstance(training, Configured) else None,
            )
    return truths
