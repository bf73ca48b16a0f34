"""A statistic is declared once. Its dimensions decide where it is computed and stored."""

import enum
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from simcount.arrays import Floats
from simcount.config.settings import Measures
from simcount.errors import InputError, suggestion


class Needs(enum.Flag):
    """What a statistic reads beyond counts and means, so that nothing else is computed."""

    NOTHING = 0
    INTERVALS = enum.auto()
    UPPER_LIMITS = enum.auto()
    EDGES = enum.auto()  # the cdf at the categories' edges
    PIT = enum.auto()  # the cdf at the observed counts
    RPS = enum.auto()
    TRUTH = enum.auto()
    STRATA = enum.auto()
    REAL_DATA = enum.auto()  # means nothing once averaged over replicates


@dataclass(frozen=True)
class Statistic:
    name: str
    group: str
    # In order. With "procedure" it is computed for each forecast, and with "sample" on both
    # samples instead of on the test rows alone. The function supplies the others.
    dims: tuple[str, ...]
    description: str
    compute: Callable[[Any], Any]
    needs: Needs
    across: Literal["mean", "rms", "sd"]  # how replicates are combined
    heavy: bool  # also gets a median
    gap: bool  # also gets test minus train

    @property
    def of_coefficients(self) -> bool:
        return "term" in self.dims or "hypothesis" in self.dims

    @property
    def gap_dims(self) -> tuple[str, ...]:
        return tuple(dim for dim in self.dims if dim != "sample")

    def gap_of(self, values: Floats) -> Floats:
        """Test minus train, from values that start with its dimensions."""
        train, test = np.moveaxis(values, self.dims.index("sample"), 0)
        with np.errstate(invalid="ignore"):
            return test - train

    def index(self, place: Mapping[str, int]) -> tuple[int | slice, ...]:
        """Of its values at this place, and everywhere along its other dimensions."""
        return tuple(place.get(dim, slice(None)) for dim in self.dims)


STATISTICS: dict[str, Statistic] = {}


def statistic(
    group: str,
    dims: str = "",
    needs: Needs = Needs.NOTHING,
    *,
    across: Literal["mean", "rms", "sd"] = "mean",
    heavy: bool = False,
    gap: bool = False,
    per_model: bool = True,
) -> Callable[[Callable[[Any], Any]], Callable[[Any], Any]]:
    """Declare a function as the statistic of its name, described by its docstring.

    It returns `RowValues`, or an array as (*own dims, replicates), or None if it has no value.
    """

    def declare(compute: Callable[[Any], Any]) -> Callable[[Any], Any]:
        description = " ".join((inspect.getdoc(compute) or "").split())
        axes = ("model", *dims.split()) if per_model else tuple(dims.split())
        name = compute.__name__
        STATISTICS[name] = Statistic(
            name, group, axes, description, compute, needs, across, heavy, gap
        )
        return compute

    return declare


def chosen(measures: Measures, lacking: Needs) -> list[Statistic]:
    """The statistics asked for that can do without what is lacking."""
    groups = dict.fromkeys(measures.statistics)
    if measures.by:
        groups["strata"] = None
    elif "strata" in groups:
        raise InputError("statistics: 'strata' needs by, the name of a covariate.")
    else:
        lacking |= Needs.STRATA
    known = dict.fromkeys(entry.group for entry in STATISTICS.values())
    for group in groups:
        if group not in known:
            raise InputError(f"statistics: {group!r} is not a group. {suggestion(group, known)}")
    return [
        entry
        for group in groups
        for entry in STATISTICS.values()
        if entry.group == group and not entry.needs & lacking
    ]
