"""The distributions that a covariate or an exposure can have."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from simcount import limits
from simcount.config.schema import NonNegative, Number, Positive, Probability, Table, within


class Normal(Table):
    """Normal."""

    dist: Literal["normal"]
    mean: Number = 0.0
    sd: NonNegative = 1.0


class Lognormal(Table):
    """The exponential of a normal."""

    dist: Literal["lognormal"]
    meanlog: Number = 0.0
    sdlog: NonNegative = 1.0


class _Range(Table):
    low: Number = 0.0
    high: Number = 1.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low = {self.low:g} is above high = {self.high:g}. Swap them.")
        return self


class Uniform(_Range):
    """Uniform between two values."""

    dist: Literal["uniform"]


class Grid(_Range):
    """Evenly spaced down the rows, ends included. A single row is at `low`."""

    dist: Literal["grid"]


class Constant(Table):
    """The same in every row. A bare number means this too."""

    dist: Literal["constant"]
    value: Number


class Bernoulli(Table):
    """1 with probability `p`, else 0."""

    dist: Literal["bernoulli"]
    p: Probability = 0.5


class Gamma(Table):
    """Gamma, with mean shape * scale."""

    dist: Literal["gamma"]
    shape: Positive
    scale: Positive = 1.0


class StudentT(Table):
    """location + scale * Student's t."""

    dist: Literal["t"]
    df: Positive
    location: Number = 0.0
    scale: NonNegative = 1.0


class Poisson(Table):
    """Poisson counts."""

    dist: Literal["poisson"]
    mean: Annotated[Positive, within(limits.SUPPORT)]


class Categorical(Table):
    """Labels with probabilities `p`, by default equal. The first is the reference level."""

    dist: Literal["categorical"]
    levels: Annotated[list[Annotated[str, BeforeValidator(str)]], within(limits.LABELS)]
    p: list[Probability] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.levels)) < max(len(self.levels), 1):
            raise ValueError(f"levels must be one or more distinct labels, not {self.levels}.")
        if self.p is not None and (len(self.p) != len(self.levels) or abs(sum(self.p) - 1) > 1e-6):
            raise ValueError(f"p must give one probability a level and sum to 1, not {self.p}.")
        return self


def _number_is_constant(given: Any) -> Any:
    return {"dist": "constant", "value": given} if isinstance(given, int | float) else given


Marginal = (
    Normal
    | Uniform
    | Bernoulli
    | Categorical
    | Lognormal
    | Gamma
    | StudentT
    | Poisson
    | Constant
    | Grid
)
Covariate = Annotated[Marginal, Field(discriminator="dist"), BeforeValidator(_number_is_constant)]
