"""The coefficients that a user's own model reports, and their true values."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simcount.analysis.own_fit import OwnFit, as_term
from simcount.analysis.protocols import THEIR_FAULTS
from simcount.arrays import Floats
from simcount.data.columns import Columns, as_labels
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.data.formula import parse_formula
from simcount.data.hypotheses import columns_of_terms
from simcount.errors import InputError
from simcount.truth.coefficients import is_term, parse_term
from simcount.truth.estimands import estimands
from simcount.truth.projection import TrueValues
from simcount.truth.sample import Sample, Truth

_PILOT_TRIES = 20
# These make one column, the same in any library. A basis such as poly() is neither.
_SCALING = re.compile(r"\b(center|scale|standardize)\(")


def _trial_fit(theirs: Any, truth: Truth) -> OwnFit | None:
    """A result's shape is fixed before the study runs, so a first fit has to show its terms."""
    working_copy = copy.deepcopy(theirs)
    for replicate in range(_PILOT_TRIES):
        train = truth.sample(replicate, replicate + 1).frame(0)
        try:
            return OwnFit.of(theirs, train, working_copy)
        except THEIR_FAULTS:
            continue
    return None


def _design_of(names: list[str], example: Columns) -> Design:
    columns = tuple(map(parse_term, names))
    terms = tuple(tuple(piece.factor for piece in column) for column in sorted(columns, key=len))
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
    has_cov: bool

    @classmethod
    def of(cls, theirs: Any, truth: Truth) -> OwnTerms | None:
        """None if the model never fits."""
        if (fit := _trial_fit(theirs, truth)) is None:
            return None
        names = fit.names
        spelt = [as_term(name, truth.example) for name in names]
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
        values = np.array([stated.get(name, np.nan) for name in names])
        return cls(names, values, readable, design, true, fit.has_cov)

    def true_values(self, train: Sample) -> Floats:
        """As (terms, replicates)."""
        values = np.repeat(self.stated[:, None], len(train.y), axis=1)
        x = self.design.matrix(train.columns, train.y.shape, Learnt())
        values[list(self.readable)] = self.true.in_sample(x, train.columns)
        return values

    def tested_by(self, terms: Sequence[str]) -> list[int]:
        """The positions of the coefficients that a hypothesis names, itself or by their term."""
        if not self.has_cov:
            raise InputError("A model of your own needs `cov` for that.")
        found = {self.names.index(name) for name in terms if name in self.names}
        if others := [name for name in terms if name not in self.names]:
            positions = list(self.readable)
            found.update(positions[column] for column in columns_of_terms(self.design, others))
        return sorted(found)
