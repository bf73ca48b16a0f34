"""The base of every config table, its value types, and the wording of its errors."""

import math
import numbers
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from simcount.config.arithmetic import computed
from simcount.errors import InputError, suggestion
from simcount.limits import Limit

# What other tools call our keys.
_SYNONYMS = {"theta": "size", "alpha": "size", "dispersion": "size", "n": "rows", "std": "sd"}


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                meant = _SYNONYMS.get(key) if _SYNONYMS.get(key) in cls.model_fields else key
                raise ValueError(f"unknown key {key!r}. {suggestion(meant, cls.model_fields)}")
        return given


def _whole(value: Any) -> Any:
    number = computed(value)
    if not (isinstance(number, float) and math.isfinite(number)):
        return number
    # Arithmetic such as 0.1 * 30 misses by a rounding error.
    return round(number) if math.isclose(number, round(number), rel_tol=1e-14) else number


def check_level(value: float) -> float:
    if not isinstance(value, numbers.Real):
        raise InputError(f"a level is one number between 0 and 1, not {value!r}.")
    if not 0 < value < 1:
        fix = f" Write {value / 100:g} for {value:g}%." if 1 < value < 100 else ""
        raise InputError(f"a level lies between 0 and 1, not {value:g}.{fix}")
    return value


def _size(value: float) -> float:
    if not value > 0:
        raise ValueError(f"the size must be positive, not {value:g}. Write inf for the Poisson.")
    return value


def within(limit: Limit) -> AfterValidator:
    def check(value: Any) -> Any:
        limit.check(len(value) if isinstance(value, list) else value)
        return value

    return AfterValidator(check)


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(computed)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Level = Annotated[float, BeforeValidator(computed), AfterValidator(check_level)]
Size = Annotated[float, BeforeValidator(computed), AfterValidator(_size)]


def as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _form(given: Any) -> str:
    return "(list)" if isinstance(given, list) else "(one)"


# One value or a list of them. An error speaks only of the form that was written.
Counts = Annotated[
    Annotated[Count, Tag("(one)")] | Annotated[list[Count], Field(min_length=1), Tag("(list)")],
    Discriminator(_form),
]
Shares = Annotated[
    Annotated[Probability, Tag("(one)")] | Annotated[list[Probability], Tag("(list)")],
    Discriminator(_form),
]


def plain(value: Any) -> Any:
    """The same config in the types that TOML has, whatever Python types it was built from."""
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items() if entry is not None}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain(entry) for entry in value]
    return str(value) if hasattr(value, "__fspath__") else value


def _path(error: ErrorDetails, given: Any) -> list[str]:
    """The keys that the user wrote, without the union tags that pydantic adds."""
    path = []
    for key in error["loc"]:
        if isinstance(given, dict) and key in given:
            given = given[key]
            path.append(str(key))
    return [*path, str(error["loc"][-1])] if error["type"] == "missing" else path


def _cause(error: ErrorDetails) -> str:
    context, given = error.get("ctx", {}), error["input"]
    match error["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            return "this key is required."
        case "union_tag_not_found":
            return f"the key {context['discriminator']} is required, but it holds {given!r}."
        case "union_tag_invalid" | "literal_error":
            wrong = context.get("tag", given)
            choices = context.get("expected_tags", context.get("expected", "")).split("'")[1::2]
            return f"{wrong!r} is not known. {suggestion(wrong, choices)}"
        case "model_type" | "model_attributes_type" | "dict_type":
            return f"expected a table of keys, not {given!r}."
    return f"{error['msg'].replace('Input should', 'it should')}, not {given!r}."


def checked[Schema: Section](
    schema: type[Schema], given: Any, section: Mapping[str, str] | None = None
) -> Schema:
    """Validate, or raise one InputError with a line for each mistake.

    `section` names the table in which each top-level key was written, with "" as the default.
    """
    try:
        return schema.model_validate(plain(given))
    except ValidationError as failure:
        lines = []
        for error in failure.errors():
            path = _path(error, given)
            if section:
                path.insert(0, section.get(path[0] if path else "", section[""]))
            lines.append(f"{'.'.join(path)}: {_cause(error)}" if path else _cause(error))
        raise InputError("\n".join(lines)) from None
