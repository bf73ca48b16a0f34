"""How one sample, training or test, comes about."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from simcount import limits
from simcount.config.covariates import Categorical, Constant, Covariate, Grid, Normal, StudentT
from simcount.config.schema import (
    Count,
    NonNegative,
    Number,
    Positive,
    Probability,
    Size,
    Table,
    within,
)
from simcount.errors import suggestion

# The columns that every simulated sample has, besides its covariates.
OUTCOME, EXPOSURE, CLUSTER = "y", "exposure", "cluster"
_RESERVED = (OUTCOME, EXPOSURE, "Intercept", "sample", "true_mean", "pi")
FAMILY_PARAMETER = {"negbin": "size", "nb1": "variance_ratio", "underdispersed": "variance_ratio"}


def is_reserved(name: str, clustered: bool) -> bool:
    return name in _RESERVED or (name == CLUSTER and clustered)


class Clusters(Table):
    rows: Count = Field(description="Consecutive rows that share an effect.")
    sd: NonNegative = Field(le=5, description="Standard deviation of the log effect.")


class Correlation(Table):
    covariates: list[str] = Field(min_length=2)
    rho: Annotated[Number, Field(ge=-1, le=1)] | None = None
    matrix: list[list[Number]] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        size = len(self.covariates)
        if (self.rho is None) == (self.matrix is None):
            raise ValueError("give either rho, for every pair, or a matrix.")
        if self.matrix is not None and [len(row) for row in self.matrix] != [size] * size:
            raise ValueError(f"the matrix must be {size} by {size}, not {self.matrix}.")
        return self


class SourceTable(Table):
    path: str
    exposure: str | None = None
    resample: bool = True
    columns: list[str] = []  # to keep besides those that formulas name, for users' own models


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, dict) else given


class Population(Table):
    rows: Annotated[Count, within(limits.ROWS)] = Field(
        description="Rows in the sample. Written under `[train]` and `[test]`."
    )
    family: Literal["poisson", "negbin", "nb1", "underdispersed"] = Field(
        "poisson", description="`poisson`, `negbin`, `nb1` or `underdispersed`."
    )
    size: Size | None = Field(None, description="For `negbin`: the variance is m + m²/size.")
    variance_ratio: Positive | None = Field(
        None, description="Variance over mean: 1 or more for `nb1`, below 1 for `underdispersed`."
    )
    zero_inflation: Annotated[Probability, Field(lt=1)] = Field(
        0.0, description="The chance that a count is replaced by 0."
    )
    exposure: Covariate | None = Field(None, description="A distribution. Without one it is 1.")
    covariates: dict[str, Covariate] = Field({}, description="Name = distribution.")
    coefficients: dict[str, Number] = Field(
        {}, description="Term = coefficient. The log rate is their sum of products."
    )
    correlation: Annotated[list[Correlation], BeforeValidator(_as_list)] = Field(
        [], description="Sets of `covariates` joined by a Gaussian copula, by `rho` or `matrix`."
    )
    table: SourceTable | None = Field(
        None, description="Take rows from the file at `path`, with its `exposure` column."
    )
    select: str | None = Field(None, description="Keep only rows that meet this condition.")
    fixed_design: bool = Field(
        False, description="Draw covariates and exposures once, for all replicates."
    )
    clusters: Clusters | None = Field(
        None, description="A lognormal effect with mean 1 and log-sd `sd`, for each run of `rows`."
    )
    custom: Any = Field(None, description="Your own truth, in place of all the above but `rows`.")
    options: dict[str, Any] = Field({}, description="Keyword arguments for a `custom` class.")

    @model_validator(mode="after")
    def _family_has_its_parameter(self) -> Self:
        needed = FAMILY_PARAMETER.get(self.family)
        for family, name in FAMILY_PARAMETER.items():
            value = getattr(self, name)
            if name == needed and value is None:
                raise ValueError(f"the family {self.family!r} needs the key {name!r}.")
            if name != needed and value not in (None, float("inf")):
                raise ValueError(
                    f"{name} = {value:g} has no meaning for the family {self.family!r}. "
                    f"Remove it, or set family = {family!r}."
                )
        if self.variance_ratio and (self.variance_ratio < 1) != (self.family == "underdispersed"):
            raise ValueError(
                f"variance_ratio = {self.variance_ratio:g} does not suit {self.family!r}: "
                "it is 1 or more for 'nb1', and below 1 for 'underdispersed'."
            )
        if self.clusters and self.family == "underdispersed":
            raise ValueError("clusters add dispersion, so they cannot go with 'underdispersed'.")
        return self

    @model_validator(mode="after")
    def _columns_fit_together(self) -> Self:
        for name in self.covariates:
            if is_reserved(name, self.clusters is not None):
                raise ValueError(f"the covariate name {name!r} is reserved. Choose another.")
        exposure = self.exposure
        unbounded = isinstance(exposure, Normal | StudentT | Categorical) and not self.select
        if unbounded or min(getattr(exposure, "low", 0), getattr(exposure, "value", 1) or -1) < 0:
            raise ValueError(
                f"an exposure must be positive, which {exposure and exposure.model_dump()} is "
                "not. Try a lognormal, a gamma, or a uniform above 0."
            )
        if exposure and self.table and self.table.exposure:
            raise ValueError("give the exposure as a distribution or as a column, not both.")
        joined = [name for group in self.correlation for name in group.covariates]
        for name in joined:
            spec = exposure if name == EXPOSURE else self.covariates.get(name)
            if spec is None:
                raise ValueError(f"correlation names {name!r}. {suggestion(name, self.covariates)}")
            if joined.count(name) > 1 or isinstance(spec, Constant | Grid):
                raise ValueError(f"{name!r} must be random, and in only one correlated set.")
        extra = self.model_fields_set - {"rows", "custom", "options"}
        if self.custom is not None and extra:
            raise ValueError(f"a custom truth makes its own data, so remove {sorted(extra)}.")
        if self.options and self.custom is None:
            raise ValueError("options are for a custom truth, and there is none.")
        return self
