"""Refuse names in a config that a result cannot hold."""

from collections.abc import Iterable

from simcount.config.settings import Settings
from simcount.errors import InputError
from simcount.results.dataset import DIMENSIONS, PRECISION, SUFFIXES
from simcount.results.summary import TALLIES
from simcount.statistics import STATISTICS

_RESERVED_BY_XARRAY = ("method", "drop", "tolerance")
_LONGEST_NAME = 200
_TABLE_COLUMNS = ("variable", "value", "mcse", "used", "note", "randomized")


def _variables_of(statistics: Iterable[str]) -> set[str]:
    return {
        f"{name}{gap}{suffix}"
        for name in statistics
        for gap in ("", "_gap")
        for suffix in ("", *SUFFIXES)
    }


def check_names(settings: Settings) -> None:
    taken = {*_variables_of(STATISTICS), *TALLIES, *PRECISION, *DIMENSIONS}
    if not settings.hypotheses:
        taken.remove("hypothesis")
    for name in settings.own_statistics:
        if not (name.isidentifier() and name.isascii() and len(name) <= _LONGEST_NAME):
            raise InputError(
                f"own_statistics: the name {name!r} may hold only letters, digits and _, up to "
                f"{_LONGEST_NAME} of them."
            )
        if name.endswith((*SUFFIXES, "_gap")) or _variables_of([name]) & taken:
            raise InputError(
                f"own_statistics.{name}: the result already uses this name, or its ending. Try "
                f"{f'{name}_own'!r}."
            )
        taken |= _variables_of([name])
    taken |= {*_RESERVED_BY_XARRAY, *_TABLE_COLUMNS}
    if name := next((name for name in settings.vary if name in taken), ""):
        raise InputError(f"vary.{name}: the result already uses this name. Try {f'true_{name}'!r}.")
