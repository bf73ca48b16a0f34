"""The coefficients that a user's own model reports, and their true values."""

import copy
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simcount.arrays import Floats
from simcount.data.columns import Columns, as_labels
from simcount.data.design import INTERCEPT, Design
from simcount.data.expressions import Learnt
from simcount.data.formula import parse_formula
from simcount.errors import InputError
from simcount.study.owntruth import THEIR_FAULTS
from simcount.truth.coefficients import is_term, parse_term
from simcount.truth.estimands import estimands
from simcount.truth.projection import TrueValues
from simcount.truth.sample import Sample, Truth

_PILOT_TRIES = 20
# As statsmodels and R name it.
_INTERCEPTS = ("const", "(Intercept)", "intercept")
# These make one column, the same in any library. A basis such as poly() is neither.
_SCALING = re.compile(r"\b(center|scale|standardize)\(")


def by_term(fitted: Any, attribute: str) -> dict[str, float]:
    """`coef` or `se`. If it is not a mapping of numbers, it is the user's own business."""
    given: Any = getattr(fitted, attribute, None)
    pairs = given.items() if hasattr(given, "items") else ()
    return {str(name): float(value) for name, value in pairs if isinstance(value, numbers.Real)}


def _reported_names(theirs: Any, truth: Truth) -> list[str] | None:
    """A result's shape is fixed before the study runs, so a first fit has to show its terms."""
    theirs = copy.deepcopy(theirs)
    for replicate in range(_PILOT_TRIES):
        train = truth.sample(replicate, replicate + 1).frame(0)
        try:
            return list(by_term(theirs.fit(train), "coef"))
        except THEIR_FAULTS:
            continue
    return None


def _design_of(names: list[str], example: Columns) -> Design:
    columns = tuple(map(parse_term, names))
    terms = tuple(tuple(piece.factor for piece in column) for column in columns)
    levels = {
        piece.factor.key: as_labels(piece.factor.evaluate(example)).levels
        for column in columns
        for piece in column
        if piece.part is not None
    }
    return Design(replace(parse_formula("1"), terms=terms), levels, columns)


@dataclass(frozen=True)
class OwnTerms:
    """Those whose names can be read as columns get true values as a built-in model's do."""

    names: list[str]  # as the model gives them
    stated: Floats  # for each, the value that a user's truth gives to that very name
    readable: dict[int, str]  # by position, as a formula would spell it
    design: Design  # of the readable ones
    true: TrueValues

    @classmethod
    def of(cls, theirs: Any, truth: Truth) -> "OwnTerms | None":
        """None if the model never fits."""
        if (names := _reported_names(theirs, truth)) is None:
            return None
        spelt = [
            INTERCEPT if name in _INTERCEPTS and name not in truth.example else name
            for name in names
        ]
        readable = {
            position: name
            for position, name in enumerate(spelt)
            if is_term(_SCALING.sub("I(", name), truth.example) and name not in spelt[:position]
        }
        design = _design_of(list(readable.values()), truth.example)
        true = TrueValues(np.empty(0))
        if readable:
            true = estimands(truth, design, True, None).counts
        stated: Mapping[str, float] = getattr(truth, "stated", {})
        return cls(names, np.array([stated.get(n, np.nan) for n in names]), readable, design, true)

    def true_values(self, train: Sample) -> Floats:
        """As (terms, replicates)."""
        values = np.repeat(self.stated[:, None], len(train.y), axis=1)
        x = self.design.matrix(train.columns, train.y.shape, Learnt())
        values[list(self.readable)] = self.true.in_sample(x, train.columns)
        return values

    def read(self, fitted: Any) -> Floats:
        """Its estimates and standard errors, as (2, terms), with NaN for any that it lacks."""
        found = [by_term(fitted, attribute) for attribute in ("coef", "se")]
        values = np.array([[own.get(name, np.nan) for name in self.names] for own in found])
        if (values[1] < 0).any():
            raise InputError(f"A standard error cannot be negative: {found[1]}.")
        return values

    def unexpected(self, fitted: Any) -> list[str]:
        return [name for name in by_term(fitted, "coef") if name not in self.names]
