"""What is fitted, and how a fit becomes a forecast."""

import math
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    model_validator,
)

from simcount import limits
from simcount.config.schema import Count, Positive, Section, Size, checked, within
from simcount.errors import InputError
from simcount.families import FAMILIES, PARAMETERS, Family, dispersion_given, known_family
from simcount.families.law import ZeroPart

Inference = Literal["wald", "score", "profile", "adjusted"]
_INFERENCE = "`wald`, `score`, `profile` or `adjusted`, for tests and for the mean's interval."


class ModelOptions(Section):
    family: Annotated[str, AfterValidator(partial(known_family, to_fit=True))] = Field(
        description="`poisson`, `negbin` or `nb1`."
    )
    size: Size | None = Field(None, description="Hold the size here instead of estimating it.")
    variance_ratio: Positive | None = Field(None, description="Likewise for `nb1`.")
    zero_inflation: str | None = Field(
        None, description='Terms for the log odds of an extra zero; `"1"` for a constant.'
    )
    hurdle: str | None = Field(
        None, description="Likewise for any zero. The other counts are the family's above 0."
    )
    covariance: Literal["model", "observed", "quasi", "sandwich", "cluster"] = Field(
        "model", description="`model`, `observed`, `quasi`, `sandwich` or `cluster`."
    )
    cluster: str | None = Field(
        None, description="The column that names clusters. Makes `cluster` the default covariance."
    )
    firth: bool = Field(False, description="Bias-reduced Poisson estimates, finite always.")
    inference: Inference = Field("adjusted", description=_INFERENCE)
    _grouping: str | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _clusters_imply_their_covariance(cls, given: Any) -> Any:
        clustered = isinstance(given, dict) and "cluster" in given
        return {"covariance": "cluster", **given} if clustered else given

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.family == "poisson" and self.size not in (None, math.inf):
            raise ValueError(f"size = {self.size:g} needs family = 'negbin'.")
        _ = self.given_dispersion
        if self.zero_inflation is not None and self.hurdle is not None:
            raise ValueError("a hurdle already decides every zero. Remove it, or zero_inflation.")
        if self.firth and (self.family != "poisson" or self.zero_part):
            raise ValueError("firth = true needs family = 'poisson', with no zero part.")
        if self.covariance == "quasi" and not self.has_one_size:
            raise ValueError(
                "covariance = 'quasi' is for 'poisson' and 'negbin' with no zero part. "
                "Use 'sandwich'."
            )
        if self.covariance == "cluster" and self.cluster is None:
            raise ValueError("covariance = 'cluster' needs cluster, the name of a column.")
        if self.inference == "profile" and self.robust:
            raise ValueError(
                f"inference = 'profile' trusts the likelihood, which covariance = "
                f"{self.covariance!r} does not. Use 'score' or 'adjusted'."
            )
        return self

    def with_random_intercept(self, column: str | None) -> Self:
        """These options for a formula that has (1 | column), if it has."""
        if column is None:
            return self
        unsupported = {
            str(self.zero_part): self.zero_part,
            f"family = {self.family!r}": self.counts.power != 2 or self.counts.log_pmf,
            "firth = true": self.firth,
            f"cluster = {self.cluster!r}": self.cluster,
            f"covariance = {self.covariance!r}": self.covariance not in ("model", "observed"),
            "inference = 'score'": self.inference == "score",
        }
        if what := next((what for what, given in unsupported.items() if given), None):
            raise InputError(
                f"{what} is not supported together with a random intercept, (1 | {column}). "
                "Remove one of them."
            )
        options = self.model_copy()
        options._grouping = column
        return options

    @property
    def grouping(self) -> str | None:
        """The column of the random intercept."""
        return self._grouping

    @property
    def robust(self) -> bool:
        """Whether the covariance comes from the residuals, and not from the family's variance."""
        return self.covariance in ("sandwich", "cluster")

    @property
    def counts(self) -> Family:
        return FAMILIES[self.family]

    @property
    def zero_part(self) -> ZeroPart | None:
        """Which of the two keys is given."""
        if self.hurdle is not None:
            return "hurdle"
        return None if self.zero_inflation is None else "zero_inflation"

    @property
    def has_one_size(self) -> bool:
        """Whether every row is negative binomial with the same size, which may be inf."""
        family = self.counts
        return family.power == 2 and not (family.log_pmf or self.zero_part or self.grouping)

    @property
    def given_dispersion(self) -> float:
        """NaN where it is to be estimated."""
        return dispersion_given(self.counts, {name: getattr(self, name) for name in PARAMETERS})

    @property
    def estimates_size(self) -> bool:
        """Or whatever else the family's dispersion is called."""
        return math.isnan(self.given_dispersion)


class Model(ModelOptions):
    inference: Inference = Field("wald", description=_INFERENCE)
    formula: str = Field(description="The terms, such as `x1 + x2`.")
    exposure: bool = Field(True, description="`false` makes the model ignore the exposure.")


class Custom(Section):
    """Your own piece: an object, or `module:name`, called with `options` if it is a class."""

    custom: Any
    options: dict[str, Any] = {}


Repeats = Annotated[Count, within(limits.DRAWS)]


class Plugin(Section):
    """The fitted distribution, as if the estimates were the truth."""

    kind: Literal["plugin"]


class Draws(Section):
    """The mixture over draws from the estimates' sampling distribution."""

    kind: Literal["draws"]
    draws: Repeats = 1000
    draw_size: bool = True
    counts: Literal["exact", "sampled"] = "exact"


class Integrated(Section):
    """Coefficients and size integrated out numerically. The default."""

    kind: Literal["integrated"]


class Bootstrap(Section):
    """The mixture over parametric refits."""

    kind: Literal["bootstrap"]
    refits: Repeats = 200


class Calibrated(Section):
    """The fitted cdf, corrected by how parametric refits miss."""

    kind: Literal["calibrated"]
    refits: Repeats = 200


class Conformal(Section):
    """Split-conformal intervals, for new rows only."""

    kind: Literal["conformal"]


def _spelt_out(given: Any) -> Any:
    if isinstance(given, str):
        return {"custom": given} if ":" in given else {"kind": given}
    return {"custom": given} if hasattr(given, "fit") or hasattr(given, "forecast") else given


def _origin(given: Any) -> str:
    custom = isinstance(given, Custom) or (isinstance(given, dict) and "custom" in given)
    return "(own)" if custom else "(built in)"


BuiltIn = Plugin | Draws | Integrated | Bootstrap | Calibrated | Conformal
_Own = Annotated[Custom, Tag("(own)")]
AnyModel = Annotated[
    Annotated[Model, Tag("(built in)")] | _Own, Discriminator(_origin), BeforeValidator(_spelt_out)
]
AnyProcedure = Annotated[
    Annotated[Annotated[BuiltIn, Field(discriminator="kind")], Tag("(built in)")] | _Own,
    Discriminator(_origin),
    BeforeValidator(_spelt_out),
]


class _OneProcedure(Section):
    procedure: AnyProcedure


def parse_procedure(given: Any) -> BuiltIn | Custom:
    """From a kind, a table as in a config, or the user's own object."""
    return checked(_OneProcedure, {"procedure": given}).procedure
