"""The distributions that a covariate or an exposure can have."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from simcount import limits
from simcount.config.schema import (
    NonNegative,
    Number,
    Positive,
    Probability,
    Section,
    Shares,
    within,
)

_Levels = Annotated[list[Annotated[str, BeforeValidator(str)]], within(limits.LABELS)]


class Distribution(Section):
    """The keys that every distribution has."""

    min: Number | None = None
    max: Number | None = None
    per: Literal["row", "cluster"] = "row"

    @model_validator(mode="after")
    def _can_be_clipped(self) -> Self:
        if (self.min, self.max) != (None, None) and getattr(self, "levels", None):
            raise ValueError("min and max clip numbers, and these are labels.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min = {self.min:g} is above max = {self.max:g}. Swap them.")
        return self


class Normal(Distribution):
    """Normal."""

    dist: Literal["normal"]
    mean: Number = 0.0
    sd: NonNegative = 1.0


class Lognormal(Distribution):
    """The exponential of a normal."""

    dist: Literal["lognormal"]
    meanlog: Number = 0.0
    sdlog: NonNegative = 1.0


class _Range(Distribution):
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


class Constant(Distribution):
    """The same in every row. A bare number means this too."""

    dist: Literal["constant"]
    value: Number


class Bernoulli(Distribution):
    """1 with probability `p`, else 0."""

    dist: Literal["bernoulli"]
    p: Probability = 0.5


class Gamma(Distribution):
    """Gamma, with mean shape * scale."""

    dist: Literal["gamma"]
    shape: Positive
    scale: Positive = 1.0


class Exponential(Distribution):
    """Exponential."""

    dist: Literal["exponential"]
    mean: Positive = 1.0


class StudentT(Distribution):
    """location + scale * Student's t."""

    dist: Literal["t"]
    df: Positive
    location: Number = 0.0
    scale: NonNegative = 1.0


class Poisson(Distribution):
    """Poisson counts."""

    dist: Literal["poisson"]
    mean: Annotated[Positive, within(limits.SUPPORT)]


def _check_levels(levels: list[str], p: float | list[float] | None) -> None:
    if len(set(levels)) < max(len(levels), 1):
        raise ValueError(f"levels must be one or more distinct labels, not {levels}.")
    if p is None:
        return
    if not isinstance(p, list) or len(p) != len(levels) or abs(sum(p) - 1) > 1e-6:
        raise ValueError(f"p must give one probability a level and sum to 1, not {p}.")


class Categorical(Distribution):
    """Labels with probabilities `p`, by default equal. The first is the reference level."""

    dist: Literal["categorical"]
    levels: _Levels
    p: list[Probability] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_levels(self.levels, self.p)
        return self


class Balanced(Distribution):
    """Fixed shares, in random order: `p` of 1 and the rest 0, or `p` of each of `levels`. By
    default the shares are equal."""

    dist: Literal["balanced"]
    levels: _Levels | None = None
    p: Shares | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.levels is not None:
            _check_levels(self.levels, self.p)
        elif isinstance(self.p, list):
            _check_levels(["0", "1"], self.p)
        return self

    @property
    def shares(self) -> list[float]:
        if isinstance(self.p, float):
            return [1 - self.p, self.p]
        count = len(self.levels) if self.levels else 2
        return self.p or [1 / count] * count


def _number_is_constant(given: Any) -> Any:
    is_number = isinstance(given, int | float | str)
    return {"dist": "constant", "value": given} if is_number else given


Marginal = (
    Normal
    | Uniform
    | Bernoulli
    | Categorical
    | Balanced
    | Lognormal
    | Gamma
    | Exponential
    | StudentT
    | Poisson
    | Constant
    | Grid
)
Covariate = Annotated[Marginal, Field(discriminator="dist"), BeforeValidator(_number_is_constant)]
