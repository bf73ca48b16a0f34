"""How one sample, training or test, comes about."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from simcount import limits
from simcount.config.covariates import (
    Balanced,
    Constant,
    Covariate,
    Grid,
    Marginal,
    Normal,
    StudentT,
)
from simcount.config.schema import (
    Count,
    Counts,
    NonNegative,
    Number,
    Positive,
    Probability,
    Section,
    Size,
    within,
)
from simcount.errors import suggestion
from simcount.families import FAMILIES, PARAMETERS, Family, dispersion_given, known_family

# The columns that every simulated sample has, besides its covariates.
OUTCOME, EXPOSURE, CLUSTER = "y", "exposure", "cluster"
_RESERVED = (OUTCOME, EXPOSURE, "Intercept", "sample", "true_mean", "pi")
FAMILY_PARAMETER = {key: f.parameter.name for key, f in FAMILIES.items() if f.parameter}
# A chance, or the coefficients of its log odds.
Zeros = Annotated[
    Annotated[Probability, Field(lt=1), Tag("(chance)")]
    | Annotated[dict[str, Number], Field(min_length=1), Tag("(log odds)")],
    Discriminator(lambda given: "(log odds)" if isinstance(given, dict) else "(chance)"),
]


def is_reserved(name: str, clustered: bool) -> bool:
    return name in _RESERVED or (name == CLUSTER and clustered)


class Clusters(Section):
    rows: Counts  # consecutive rows that share an effect, or sizes to take in turn
    sd: NonNegative = Field(le=5)  # of the log effect
    same: bool = False  # whether test rows belong to the training clusters


class Serial(Section):
    rho: Annotated[Number, Field(ge=-1, le=1)]
    sd: NonNegative = Field(le=5)


class Correlation(Section):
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


class SourceTable(Section):
    path: str
    exposure: str | None = None
    resample: bool = True
    columns: list[str] = []  # to keep besides those that formulas name, for users' own models


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, dict) else given


def _can_be_negative(exposure: Marginal, selected: bool) -> bool:
    if getattr(exposure, "levels", None) or (exposure.max is not None and exposure.max <= 0):
        return True
    if exposure.min is not None and exposure.min >= 0:
        return False
    if isinstance(exposure, Constant):
        return exposure.value <= 0
    if isinstance(exposure, Normal | StudentT):
        return not selected
    return getattr(exposure, "low", 0) < 0


class Population(Section):
    rows: Annotated[Count, within(limits.ROWS)] = Field(
        description="Rows in the sample. Written under `[train]` and `[test]`."
    )
    family: Annotated[str, AfterValidator(known_family)] = Field(
        "poisson", description="`poisson`, `negbin`, `nb1` or `underdispersed`."
    )
    size: Size | None = Field(None, description="For `negbin`: the variance is m + m²/size.")
    variance_ratio: Positive | None = Field(
        None, description="Variance over mean: 1 or more for `nb1`, below 1 for `underdispersed`."
    )
    zero_inflation: Zeros = Field(
        0.0, description="The chance that a count is replaced by 0, or term = its log odds."
    )
    hurdle: Zeros | None = Field(
        None, description="Likewise for any zero. The other counts are the family's above 0."
    )
    exposure: Covariate | None = Field(None, description="A distribution. Without one it is 1.")
    covariates: dict[str, Covariate] = Field({}, description="Name = distribution.")
    coefficients: dict[str, Number] = Field(
        {}, description="Term = coefficient. The log rate is their sum of products."
    )
    mean_count: Annotated[Positive, within(limits.SUPPORT)] | None = Field(
        None, description="Choose the intercept so that this is the expected count."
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
    serial: Serial | None = Field(
        None, description="Likewise for each row, with log effects that are AR(1) by `rho`."
    )
    custom: Any = Field(
        None, description="Your own truth, in place of all the above but `rows` and `coefficients`."
    )
    options: dict[str, Any] = Field({}, description="Keyword arguments for a `custom` class.")

    @model_validator(mode="after")
    def _family_has_its_parameter(self) -> Self:
        family, given = self.counts, {name: getattr(self, name) for name in PARAMETERS}
        if family.parameter and given[family.parameter.name] is None:
            raise ValueError(f"the family {self.family!r} needs the key {family.parameter.name!r}.")
        dispersion_given(family, given)
        if self.zero_inflation and self.hurdle is not None:
            raise ValueError("a hurdle already decides every zero. Remove it, or zero_inflation.")
        if (self.clusters or self.serial) and self.dispersion < 0:
            raise ValueError(
                f"clusters and serial add dispersion, so they cannot go with {self.family!r}."
            )
        return self

    @property
    def counts(self) -> Family:
        return FAMILIES[self.family]

    @property
    def dispersion(self) -> float:
        return dispersion_given(self.counts, {name: getattr(self, name) for name in PARAMETERS})

    @model_validator(mode="after")
    def _columns_fit_together(self) -> Self:
        for name in self.covariates:
            if is_reserved(name, self.clusters is not None):
                raise ValueError(f"the covariate name {name!r} is reserved. Choose another.")
        exposure = self.exposure
        if exposure and _can_be_negative(exposure, bool(self.select)):
            raise ValueError(
                f"an exposure must be positive, which {exposure.model_dump(exclude_unset=True)} is "
                "not. Try a lognormal, a gamma, or a min above 0."
            )
        if exposure and self.table and self.table.exposure:
            raise ValueError("give the exposure as a distribution or as a column, not both.")
        extra = self.model_fields_set - {"rows", "custom", "options", "coefficients"}
        if self.custom is not None and extra:
            raise ValueError(f"a custom truth makes its own data, so remove {sorted(extra)}.")
        if self.options and self.custom is None:
            raise ValueError("options are for a custom truth, and there is none.")
        return self

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        marginals = self.marginals
        for name, spec in marginals.items():
            if spec.per == "cluster" and not self.clusters:
                raise ValueError(f"{name!r} has per = 'cluster', so the truth needs clusters.")
        joined = [name for group in self.correlation for name in group.covariates]
        for name in joined:
            if name not in marginals:
                raise ValueError(f"correlation names {name!r}. {suggestion(name, self.covariates)}")
            if joined.count(name) > 1 or isinstance(marginals[name], Constant | Grid | Balanced):
                raise ValueError(f"{name!r} must be random, and in only one correlated set.")
        for group in self.correlation:
            if len({marginals[name].per for name in group.covariates}) > 1:
                raise ValueError(f"{group.covariates} are correlated, so they need the same per.")
        return self

    @property
    def terms(self) -> list[str]:
        """All that have a coefficient, in the count part or in the zero part."""
        parts = self.coefficients, self.zero_inflation, self.hurdle
        return [term for part in parts if isinstance(part, dict) for term in part]

    @property
    def marginals(self) -> dict[str, Marginal]:
        """The distributions of the covariates and of the exposure."""
        return self.covariates | ({EXPOSURE: self.exposure} if self.exposure else {})
