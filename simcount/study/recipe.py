"""All that a worker needs: what the cells share, and what each has of its own."""

from dataclasses import dataclass
from typing import Any

from simcount.arrays import Floats
from simcount.config.grid import Cell
from simcount.config.models import Model
from simcount.config.population import Population
from simcount.config.settings import Settings
from simcount.data.design import Design
from simcount.results.summary import Layout
from simcount.study.owntruth import OwnTruth
from simcount.truth.configured import Configured
from simcount.truth.sample import Truth
from simcount.truth.table import OwnRows

# By the path that the config gives, and the exposure column.
Tables = dict[tuple[str, str | None], OwnRows]


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    # Built-in ones as their settings, and users' own as loaded objects.
    models: dict[str, Model | Any]
    procedures: dict[str, Any]
    layout: Layout


@dataclass(frozen=True)
class ModelInCell:
    design: Design
    terms: list[int]  # which of the study's terms its columns are
    true_coefficients: Floats  # of its columns


@dataclass(frozen=True)
class CellPlan:
    cell: Cell
    seed: str  # of its random streams: it depends on how the data come about, and nothing else
    own_truths: dict[str, Any]  # by sample, loaded
    models: dict[str, ModelInCell]
    block: int  # replicates computed at once
    seconds: float  # a rough guess at one replicate's time

    def truths(self, tables: Tables) -> dict[str, Truth]:
        return truths_of(self.cell, self.seed, self.own_truths, tables)


def table_key(population: Population) -> tuple[str, str | None]:
    assert population.table
    return population.table.path, population.table.exposure


def truths_of(cell: Cell, seed: str, own: dict[str, Any], tables: Tables) -> dict[str, Truth]:
    truths: dict[str, Truth] = {}
    for sample, population in cell.populations.items():
        if sample in own:
            truths[sample] = OwnTruth(own[sample], population.rows, sample, f"{seed} {sample}")
        else:
            table = tables[table_key(population)] if population.table else None
            truths[sample] = Configured(population, table, f"{seed} {sample}")
    return truths
