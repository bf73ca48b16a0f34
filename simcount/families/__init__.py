"""Distributions of counts, one file each, shared by truths and models."""

import math
from collections.abc import Mapping

import numpy as np

from simcount.arrays import Floats
from simcount.errors import suggestion
from simcount.families.base import SIZE, VARIANCE_RATIO, Family
from simcount.families.nb1 import NB1
from simcount.families.negbin import NegativeBinomial
from simcount.families.poisson import Poisson
from simcount.families.underdispersed import Underdispersed

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Poisson(), NegativeBinomial(), NB1(), Underdispersed())
}
PARAMETERS = (SIZE.name, VARIANCE_RATIO.name)
__all__ = ["FAMILIES", "PARAMETERS", "Family", "dispersion_given", "known_family", "stated"]


def stated(family: Family, dispersion: Floats) -> dict[str, Floats]:
    """As each of `PARAMETERS`. One that the family lacks has the Poisson's value."""
    return {
        parameter.name: parameter.from_dispersion(dispersion * (family.parameter is parameter))
        for parameter in (SIZE, VARIANCE_RATIO)
    }


def known_family(name: str, to_fit: bool = False) -> str:
    """For a config's validator, so it raises ValueError."""
    choices = [key for key, family in FAMILIES.items() if not (to_fit and family.underdispersed)]
    if name in FAMILIES and name not in choices:
        raise ValueError(f"{name!r} can be a truth, but not a model. {suggestion('', choices)}")
    if name not in choices:
        raise ValueError(f"{name!r} is not known. {suggestion(name, choices)}")
    return name


def dispersion_given(family: Family, given: Mapping[str, float | None]) -> float:
    """From the values of `PARAMETERS`. NaN if the family has one, and it was not given."""
    own = family.parameter
    for name, value in given.items():
        if value not in (None, math.inf) and not (own and own.name == name):
            other = next(k for k, f in FAMILIES.items() if f.parameter and f.parameter.name == name)
            raise ValueError(
                f"{name} = {value:g} has no meaning for the family {family.name!r}. "
                f"Remove it, or set family = {other!r}."
            )
    if own is None:
        return 0.0
    if (value := given[own.name]) is None:
        return math.nan
    dispersion = float(own.to_dispersion(np.asarray(value)))
    if (dispersion < 0) != family.underdispersed:
        raise ValueError(
            f"{own.name} = {value:g} does not suit {family.name!r}: it is 1 or more for 'nb1', and "
            "below 1 for 'underdispersed'."
        )
    return dispersion
