"""The true value of each of a model's coefficients, however the model is spelt.

A model's coefficients are true when its columns, weighted by them, add up to the truth's log mean
less the model's offsets. Terms that the two spell alike are matched by name, and what is left of
the truth is regressed on the model's columns. If nothing remains, every coefficient has a true
value. Otherwise the terms that the columns cannot express are the omitted variables: the others
keep their values, and a column that stands for none of them has no value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simcount.arrays import Bools, Floats
from simcount.config.population import EXPOSURE
from simcount.data.columns import Columns
from simcount.data.design import Design, Piece
from simcount.data.expressions import Learnt, parse_expression
from simcount.truth.coefficients import TrueCoefficients, TrueTerm, sum_of_terms

# Relative to the terms that were added up, anything smaller is rounding.
_ROUNDING = 1e-11


class _Regression(NamedTuple):
    coefficients: Floats  # (replicates, columns, targets), NaN where the rows cannot tell
    exact: Bools  # (replicates, targets)


def _regress(x: Floats, targets: Sequence[Sequence[TrueTerm]], columns: Columns) -> _Regression:
    """Each target is a sum of terms, and x is (replicates, columns, rows)."""
    shape = len(x), x.shape[2]
    y = np.stack([sum_of_terms(terms, columns, shape) for terms in targets], axis=2)
    magnitude = np.stack(
        [sum(np.abs(sum_of_terms([term], columns, shape)) for term in terms) for terms in targets],
        axis=2,
    )
    # A row without exposure has no log mean.
    usable = np.isfinite(np.concatenate([x.mT, y], axis=2)).all(axis=2, keepdims=True)
    x, y, magnitude = (np.where(usable, values, 0) for values in (x.mT, y, magnitude))
    length = np.linalg.norm(x, axis=1, keepdims=True).clip(1e-300)
    left, singular, right = np.linalg.svd(x / length, full_matrices=False)
    kept = (singular > 1e-13 * singular[:, :1])[..., None]
    along = np.where(kept, left.mT @ y, 0)
    weights = right.mT @ (along / np.where(kept, singular[..., None], 1))
    rounding = _ROUNDING * (np.linalg.norm(magnitude, axis=1) + np.abs(weights).sum(axis=1))
    exact = np.linalg.norm(y - left @ along, axis=1) <= rounding
    weights[np.abs(weights) <= rounding[:, None]] = 0
    weights[(kept * right**2).sum(axis=1) < 1 - 1e-8] = np.nan
    return _Regression(weights / length.mT, exact)


@dataclass(frozen=True)
class TrueValues:
    settled: Floats  # for each column, NaN where it has no true value
    # Terms whose share in each column depends on the sample, as it does beside center(x).
    unsettled: tuple[TrueTerm, ...] = ()

    def in_sample(self, x: Floats, columns: Columns) -> Floats:
        """As (columns, replicates), given the training design and the rows that it was made of."""
        values = np.repeat(self.settled[:, None], len(x), axis=1)
        if self.unsettled:
            found = _regress(x, [self.unsettled], columns)
            values += np.where(found.exact, found.coefficients[..., 0], np.nan).T
        return values


def _offset_difference(design: Design, uses_exposure: bool) -> list[TrueTerm]:
    """The truth's offset, which is log(exposure), less the model's."""
    usual, offsets = parse_expression(f"log({EXPOSURE})"), design.formula.offsets
    signed = [(offset, -1.0) for offset in offsets]
    if not uses_exposure:
        signed.append((usual, 1.0))
    return [TrueTerm((Piece(offset, None, ""),), sign) for offset, sign in signed]


def true_values(
    truth: TrueCoefficients,
    design: Design,
    uses_exposure: bool,
    probe: Callable[[int], Columns],
) -> TrueValues:
    """`probe` gives about so many rows, spread over all that a training sample could hold."""
    named = np.array([key in truth.terms for key in design.keys])
    values = np.array([truth.coefficient(key) for key in design.keys])
    in_model = set(design.keys)
    others = [term for key, term in truth.terms.items() if key not in in_model]
    offsets = _offset_difference(design, uses_exposure)
    rest = [term for term in others if term.coefficient] + offsets
    if truth.complete and not rest:
        return TrueValues(values)
    if frozenset() not in truth.terms:
        # The level that a shifted term would add to is not known.
        values[[not key for key in design.keys]] = np.nan
    if not (others or offsets):
        return TrueValues(np.where(named, values, np.nan))

    columns = probe(500 + 8 * (len(design.keys) + len(others)))
    x = design.matrix(columns, columns[EXPOSURE].shape, Learnt())
    parts = [[term] for term in others] + ([offsets] if offsets else [])
    # With a coefficient of 1, a term shows which columns stand for it even if it is absent.
    units = [[term._replace(coefficient=1.0)] for term in others] + parts[len(others) :]
    if not (truth.complete and _regress(x, [rest], columns).exact.all()):
        shares, spanned = (found[0] for found in _regress(x, units, columns))
        stands_for_one = named | (shares[:, spanned] != 0).any(axis=1)
        values = np.where(stands_for_one, values, np.nan)
        rest = [term for part, held in zip(parts, spanned, strict=True) if held for term in part]
    if not rest:
        return TrueValues(values)
    share = _regress(x, [rest], columns).coefficients[0, :, 0]
    if np.isnan(share).any() or any(factor.learns for factor in design.formula.factors.values()):
        return TrueValues(values, tuple(rest))
    return TrueValues(values + share)
