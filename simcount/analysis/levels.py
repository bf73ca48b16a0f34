"""Levels and cells that leave a coefficient with no estimate: those with no events, or no rows."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from simcount.analysis.observed import Observed, encode
from simcount.arrays import Bools, Floats, Ints
from simcount.config.models import ModelOptions
from simcount.data.columns import Labels, as_labels
from simcount.data.design import ZERO, Design
from simcount.data.expressions import Learnt, column
from simcount.data.formula import Term
from simcount.data.frames import row_name
from simcount.data.hypotheses import owner_of
from simcount.errors import FitError, InputError, counted, listing
from simcount.kernels.fitting.batch import RANK_DEFICIENT, SEPARATED
from simcount.models import fit_model
from simcount.models.algebra import dependencies
from simcount.models.base import Fitted
from simcount.models.existence import unidentified

_MOST_NAMED = 8
_MOST_TERMS_NAMED = 12


class _Cells(NamedTuple):
    """The combinations of levels that a term's factors take. A 0/1 number counts as a factor."""

    names: list[str]
    factors: list[Labels]
    codes: Ints  # (cells that occur, factors)
    of_row: Ints

    @classmethod
    def of(cls, term: Term, observed: Observed, learnt: Learnt) -> _Cells | None:
        values = {factor.text: factor.evaluate(observed.columns, learnt) for factor in term}
        labels = {
            name: as_labels(value)
            for name, value in values.items()
            if isinstance(value, Labels) or (np.ndim(value) == 2 and np.isin(value, (0, 1)).all())
        }
        if not labels:
            return None
        rows = np.stack([one.codes[0] for one in labels.values()], axis=1)
        codes, of_row = np.unique(rows, axis=0, return_inverse=True)
        return cls(list(labels), list(labels.values()), codes, of_row.ravel())

    def name(self, codes: Sequence[int] | Ints) -> str:
        return ":".join(one.levels[code] for one, code in zip(self.factors, codes, strict=True))

    @property
    def empty(self) -> int:
        return math.prod(len(np.unique(codes)) for codes in self.codes.T) - len(self.codes)

    def empty_names(self) -> Iterator[str]:
        seen = set(map(tuple, self.codes.tolist()))
        every = itertools.product(*(np.unique(codes).tolist() for codes in self.codes.T))
        return (self.name(codes) for codes in every if codes not in seen)


def _some(names: Iterator[str], count: int) -> str:
    more = f" and {count - _MOST_NAMED:,} more" if count > _MOST_NAMED else ""
    return listing(itertools.islice(names, _MOST_NAMED)) + more


@dataclass(frozen=True)
class EmptyCells:
    """Interactions' columns that were left out, as R leaves them, because a cell has no rows."""

    whole: Design
    dropped: Bools
    blind: Floats  # the directions in its coefficients that the rows cannot see
    terms: list[Term]
    note: str

    @classmethod
    def of(
        cls, design: Design, x: Floats, observed: Observed, learnt: Learnt, prefix: str = ""
    ) -> EmptyCells | None:
        """None unless they explain all the dependence among the columns of x."""
        dropped, blind = dependencies(x, np.ones(len(observed), bool))
        owners = (owner_of(design, design.columns[place]) for place in np.flatnonzero(dropped))
        terms, causes = list({id(term): term for term in owners}.values()), []
        for term in terms:
            if (cells := _Cells.of(term, observed, learnt)) is None or not cells.empty:
                return None
            names = _some(cells.empty_names(), cells.empty)
            causes.append(f"{':'.join(cells.names)} has no rows at {names}")
        if not terms:
            return None
        columns = itertools.compress(design.names, dropped)
        lost = listing((prefix + name for name in columns), _MOST_NAMED)
        note = f"Left out {lost}, since {'; '.join(causes)}. Such rows cannot be forecast."
        return cls(design, dropped, blind, terms, note)

    @property
    def design(self) -> Design:
        columns = itertools.compress(self.whole.columns, ~self.dropped)
        return replace(self.whole, columns=tuple(columns))

    def refuse_to_forecast(self, observed: Observed, learnt: Learnt) -> None:
        x = self.whole.matrix(observed.columns, observed.exposure.shape, learnt)[0]
        for row in np.flatnonzero(unidentified(self.blind, x))[:1]:
            cells = filter(None, (_Cells.of(term, observed, learnt) for term in self.terms))
            where = ", ".join(
                f"{':'.join(own.names)} = {own.name(own.codes[own.of_row[row]])!r}" for own in cells
            )
            raise InputError(
                f"There is no forecast for {row_name(observed.index, row)}: the fitted rows leave "
                f"its cell, {where}, with no estimate. Drop the row, or the interaction."
            )


def _without_events(design: Design, observed: Observed, learnt: Learnt) -> tuple[str, str] | None:
    """A sentence on the first term that has such levels, and advice."""
    for term in design.formula.terms:
        cells = _Cells.of(term, observed, learnt)
        if cells is None or any(factor.key not in design.levels for factor in term):
            continue
        barren = np.bincount(cells.of_row, observed.y[0]) == 0
        if not barren.any():
            continue
        count, name = int(barren.sum()), ":".join(cells.names)
        what = counted(count, "level" if len(term) == 1 else "cell")
        rows = counted(int(barren[cells.of_row].sum()), "row")
        found = _some(map(cells.name, cells.codes[barren]), count)
        cause = f"There are no events in {what} of {name} ({rows}): {found}."
        if design.formula.grouping or len(term) > 1 or len(term[0].variables) > 1:
            return cause, ""
        intercept = f"(1 | {column(term[0].variables[0]).spelt})"
        return cause, f" A random intercept copes with such levels: write {intercept} for {name}."
    return None


def _why_not_fitted(fits: Fitted, design: Design, observed: Observed, learnt: Learnt) -> FitError:
    """The fit's own error names terms, which for a large factor are too many to be of use."""
    separated = fits.estimates.status[0] == SEPARATED and observed.y.any()
    if not (separated and (found := _without_events(design, observed, learnt))):
        return fits.error(design.all_names)
    cause, advice = found
    if len(design.names) <= _MOST_TERMS_NAMED:
        return FitError(f"{fits.error(design.all_names)} {cause}{advice}", "separated")
    return FitError(
        f"Separation: no finite estimate exists. {cause}{advice} To keep the term, merge those "
        "levels with others, drop their rows, or fit family = 'poisson' with firth = true.",
        "separated",
    )


def fit_around_empty_cells(
    options: ModelOptions, design: Design, observed: Observed, learnt: Learnt
) -> tuple[Fitted, Design, list[EmptyCells]]:
    """A valid fit, the design that it has, and what either of its parts left out."""
    rows, empty = encode(design, learnt, observed, options.cluster), []
    fits = fit_model(options, rows, observed.y)
    if fits.estimates.status[0] == RANK_DEFICIENT:
        if cells := EmptyCells.of(design, rows.x[0], observed, learnt):
            design, empty = cells.design, [cells]
        zero = design.zero
        if (
            zero
            and rows.z is not None
            and (cells := EmptyCells.of(zero, rows.z[0], observed, learnt, ZERO))
        ):
            design, empty = replace(design, zero=cells.design), [*empty, cells]
    if empty:
        fits = fit_model(options, encode(design, learnt, observed, options.cluster), observed.y)
    if not fits.valid[0]:
        raise _why_not_fitted(fits, design, observed, learnt)
    return fits, design, empty
