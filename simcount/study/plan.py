"""A checked study, ready to run."""

from dataclasses import dataclass
from functools import cached_property

from simcount.config.grid import Label
from simcount.data.columns import digest_of
from simcount.study import identity
from simcount.study.recipe import CellPlan, Recipe, Tables, table_key
from simcount.study.sources import Source

SECTIONS = ("vary", "truth", "train", "test", "models", "procedures")


@dataclass(frozen=True)
class Plan:
    source: Source
    recipe: Recipe
    axes: dict[str, list[Label]]
    cells: list[CellPlan]
    tables: Tables

    @cached_property
    def method(self) -> str:
        """A digest of what is done to every cell's data."""
        recipe = self.recipe
        pieces = [
            (
                label,
                piece.model_dump()
                if hasattr(piece, "model_fields_set")
                else identity.object_digest(piece),
            )
            for label, piece in (*recipe.models.items(), *recipe.procedures.items())
        ]
        own = {"replications", *SECTIONS}
        return identity.digest(recipe.settings.model_dump(exclude=own), pieces)

    @cached_property
    def cell_digests(self) -> list[str]:
        """Of how each cell's data come about."""
        tables = {key: digest_of(table.columns) for key, table in self.tables.items()}
        return [
            identity.digest(
                plan.seed,
                [tables[table_key(p)] for p in plan.cell.populations.values() if p.table],
                [identity.object_digest(truth) for truth in plan.own_truths.values()],
            )
            for plan in self.cells
        ]
