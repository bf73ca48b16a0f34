"""A checked study, ready to run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from simcount.config.grid import Label
from simcount.config.schema import Section
from simcount.data.columns import digest_of
from simcount.study import identity
from simcount.study.recipe import CellPlan, Recipe, Tables, table_key
from simcount.study.sources import Source

SECTIONS = ("vary", "truth", "train", "test", "models", "procedures", "own_statistics")


@dataclass(frozen=True)
class Plan:
    source: Source
    recipe: Recipe
    axes: dict[str, list[Label]]
    cells: list[CellPlan]
    tables: Tables

    @cached_property
    def method(self) -> str:
        """A digest of the settings that every cell shares."""
        settings = self.recipe.settings
        apart = {"replications", "precision", "exclude", "keep_table_rows", *SECTIONS}
        return identity.digest(settings.model_dump(exclude=apart), bool(settings.precision))

    @cached_property
    def cell_digests(self) -> list[str]:
        """Of how each cell's data come about, and what is done to them."""
        tables = {key: digest_of(table.columns) for key, table in self.tables.items()}
        known: dict[int, Any] = {}

        def described(piece: Any) -> Any:
            if id(piece) not in known:
                built_in = isinstance(piece, Section)
                known[id(piece)] = piece.model_dump() if built_in else identity.object_digest(piece)
            return known[id(piece)]

        return [
            identity.digest(
                plan.seeds,
                [tables[table_key(p)] for p in plan.cell.populations.values() if p.table],
                [described(truth) for truth in plan.own_truths.values()],
                [(label, described(own)) for kind in plan.methods for label, own in kind.items()],
            )
            for plan in self.cells
        ]
