"""The top level of a study."""

import itertools
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from simcount import limits
from simcount.config.models import AnyModel, AnyProcedure, Custom
from simcount.config.schema import Count, Level, Positive, Section, Whole, as_list, within

DEFAULT_STATISTICS = (
    "coverage",
    "totals",
    "groups",
    "frequencies",
    "pit",
    "scores",
    "coefficients",
)
SAMPLES = ("train", "test")


def _distinct(values: list[Any]) -> list[Any]:
    if not values or len(set(values)) < len(values):
        raise ValueError(f"expected one or more distinct values, not {values}.")
    return values


def _increasing(edges: list[int]) -> list[int]:
    if edges != sorted(edges):
        raise ValueError(f"the lower edges must increase, so write {sorted(edges)}, not {edges}.")
    return edges


def category_names(edges: list[int]) -> list[str]:
    closed = [
        str(low) if high == low + 1 else f"{low}-{high - 1}"
        for low, high in itertools.pairwise(edges)
    ]
    return [*closed, f"{edges[-1]}+"]


_Distinct = AfterValidator(_distinct)
_Few = within(limits.LABELS)
_Edge = Annotated[Whole, Field(ge=0), within(limits.SUPPORT)]


class Measures(Section):
    """What is measured, on simulated and on real data alike."""

    levels: Annotated[list[Level], _Distinct, _Few] = Field(
        [0.95], description="Nominal levels of intervals and tests."
    )
    statistics: Annotated[list[str], _Distinct] = Field(
        list(DEFAULT_STATISTICS), description="The groups of statistics to compute."
    )
    categories: Annotated[list[_Edge], _Distinct, _Few, AfterValidator(_increasing)] = Field(
        [0, 1, 2, 3],
        description="Lower edges of the count categories. The last is open-ended. Unless they are "
        "set, larger counts get edges that suit them.",
    )
    groups: Annotated[Count, _Few] = Field(5, description="Equal-count groups by predicted mean.")
    bins: Annotated[Count, _Few] = Field(10, description="Bins of the PIT histogram.")
    by: str | None = Field(None, description="A covariate to report within each level of.")

    @property
    def readings(self) -> int:
        """How many figures are read from each row's forecast."""
        return 3 * len(self.levels) + len(self.categories) + self.bins


class Settings(Measures):
    seed: Annotated[Whole, Field(ge=0)] = Field(0, description="Fixes every random number.")
    replications: Annotated[Count, within(limits.REPLICATIONS)] = Field(
        1000, description="Replicates in each cell. With `precision`, the most that one may take."
    )
    precision: dict[str, Positive] = Field(
        {}, description="Statistic = the Monte Carlo error at which a cell stops."
    )
    samples: Annotated[list[Literal["train", "test"]], _Distinct] = Field(
        ["train", "test"], description='`["test"]` skips the in-sample statistics.'
    )
    keep_replicates: bool = Field(False, description="Also store every replicate's values.")
    keep_table_rows: bool = Field(
        False, description="Store the columns used from your `table` in the result."
    )
    vary: dict[str, Any] = Field({}, description="The settings to cross.")
    exclude: Annotated[list[str | dict[str, Any]], BeforeValidator(as_list)] = Field(
        [], description="Cells to leave out of the cross, by conditions or by their labels."
    )
    truth: dict[str, Any] = Field(description="How the data come about.")
    train: dict[str, Any] = Field(description="`rows`, and whatever differs from `[truth]`.")
    test: dict[str, Any] = Field({}, description="The same, with `rows` as in training by default.")
    models: dict[str, Any] = Field(min_length=1, description="Label = model.")
    procedures: dict[str, Any] = Field(
        {}, description="Label = procedure. Without any, `integrated` is used."
    )
    hypotheses: dict[str, Annotated[list[str], BeforeValidator(as_list)]] = Field(
        {}, description="Label = the terms to test jointly, such as `g` or `g + g:x`."
    )
    own_statistics: dict[str, Any] = Field({}, description="Name = your own function.")


def _spelt_out(given: Any) -> Any:
    return given if isinstance(given, dict) else {"custom": given}


class Methods(Section):
    """What is done to one cell's data, once each `$name` is filled in."""

    models: dict[str, AnyModel]
    procedures: dict[str, AnyProcedure]
    own_statistics: dict[str, Annotated[Custom, BeforeValidator(_spelt_out)]]
