"""Users' own statistics: functions of one replicate's forecast, rows and fit."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from simcount.errors import InputError
from simcount.statistics.declare import Needs, Statistic

OWN_GROUP = "own"


def _computed_apart(scored: Any) -> None:
    """The study calls these one replicate at a time, and files their values itself."""


def declared(name: str, function: Callable[..., Any]) -> Statistic:
    try:
        inspect.signature(function).bind("forecast", "rows", "fit")
    except TypeError:
        raise InputError(
            f"own_statistics.{name}: it must take three arguments, (forecast, rows, fit)."
        ) from None
    except ValueError:
        pass  # Some compiled functions have no signature to check.
    about = inspect.getdoc(function) if inspect.isroutine(function) else None
    description = " ".join((about or "Your own statistic.").split("\n\n")[0].split())
    dims = ("model", "procedure", "sample")
    return Statistic(
        name, OWN_GROUP, dims, description, _computed_apart, Needs.NOTHING, "mean", False, True
    )


def as_number(answer: Any) -> float:
    """None means that the statistic has no value in this replicate."""
    if answer is None:
        return math.nan
    value = np.asarray(answer)
    if value.size != 1 or value.dtype.kind not in "biuf":
        found = f"{value.size} values" if value.size != 1 else type(answer).__name__
        raise InputError(f"Expected one number, not {found}.")
    return float(value.item())
