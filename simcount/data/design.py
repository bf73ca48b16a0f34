"""From a formula and columns to a design matrix, for a whole batch at once."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simcount import limits
from simcount.arrays import Floats, aligned
from simcount.data.columns import CONDITION_LEVELS, Columns, Labels, as_labels
from simcount.data.expressions import FACTOR_FUNCTIONS, Expression, Learnt
from simcount.data.formula import Formula, Term
from simcount.errors import InputError, listing

INTERCEPT = "Intercept"
ZERO = "zero_"  # starts the name of a zero part's coefficient
# What a column is, whatever its spelling: its factors, each with a level or a position.
TermKey = frozenset[tuple[str, str | int | None]]


class Piece(NamedTuple):
    """One factor's part in one column."""

    factor: Expression
    part: str | int | None  # a level, or a position in a basis such as poly()
    suffix: str

    @property
    def key(self) -> tuple[str, str | int | None]:
        declared = self.factor.function in FACTOR_FUNCTIONS
        return (self.factor.argument() if declared else self.factor).key, self.part


def _codings(terms: tuple[Term, ...], labelled: set[str]) -> Iterator[tuple[Term, dict[str, bool]]]:
    """Blocks of columns that together span the formula, with none redundant.

    A term spans the contrasts of every subset of its labelled factors. Subsets that an earlier
    term spans are skipped, and the rest are merged where a full set of indicators covers two.
    Yields each block's factors, and for its labelled ones whether all levels appear.
    """
    spanned: set[frozenset[str]] = set()
    for term in terms:
        numeric = [factor.key for factor in term if factor.key not in labelled]
        keys = [factor.key for factor in term if factor.key in labelled]
        blocks: list[dict[str, bool]] = []
        for size in range(len(keys) + 1):
            for subset in itertools.combinations(keys, size):
                if frozenset((*numeric, *subset)) not in spanned:
                    spanned.add(frozenset((*numeric, *subset)))
                    blocks.append(dict.fromkeys(subset, False))
        while pair := next(
            (
                (small, large)
                for small, large in itertools.permutations(blocks, 2)
                if len(large) == len(small) + 1 and small.items() <= large.items()
            ),
            None,
        ):
            small, large = pair
            blocks.remove(small)
            large.update(dict.fromkeys(large.keys() - small.keys(), True))
        for block in blocks:
            yield tuple(f for f in term if f.key in block or f.key in numeric), block


@dataclass(frozen=True, eq=False)
class Design:
    """Which columns a formula has. What its transforms learn is kept apart, in a `Learnt`."""

    formula: Formula
    levels: dict[str, tuple[str, ...]]  # of each labelled factor
    columns: tuple[tuple[Piece, ...], ...]
    zero: "Design | None" = None  # of a model's zero part

    @classmethod
    def plan(cls, formula: Formula, example: Columns) -> "Design":
        """The levels are those that occur in `example`."""
        values = {key: factor.evaluate(example) for key, factor in formula.factors.items()}
        levels = {
            key: value.levels if value.levels == CONDITION_LEVELS else value.present()
            for key, value in values.items()
            if isinstance(value, Labels)
        }
        for key, present in levels.items():
            declared = formula.factors[key].function in FACTOR_FUNCTIONS
            if declared and values[key].levels[0] != present[0] and "," in key:
                raise InputError(
                    f"{formula.factors[key].text}: the level {values[key].levels[0]!r} does not "
                    f"occur. The levels are {listing(present)}."
                )

        def pieces(factor: Expression, full: bool | None) -> list[Piece]:
            if full is not None:
                mark, kept = ("", levels[factor.key]) if full else ("T.", levels[factor.key][1:])
                return [Piece(factor, level, f"[{mark}{level}]") for level in kept]
            if isinstance(values[factor.key], list):
                return [Piece(factor, i, f"[{i + 1}]") for i in range(len(values[factor.key]))]
            return [Piece(factor, None, "")]

        columns: list[tuple[Piece, ...]] = []
        for term, coding in _codings(formula.terms, set(levels)):
            choices = [pieces(factor, coding.get(factor.key)) for factor in term]
            where = ":".join(factor.text for factor in term)
            limits.TERMS.check(len(columns) + math.prod(map(len, choices)), where)
            columns += [product[::-1] for product in itertools.product(*choices[::-1])]
        zero = cls.plan(formula.zero, example) if formula.zero else None
        design = cls(formula, levels, tuple(columns), zero)
        if design.zero and (clashes := set(design.names) & set(design.all_names[len(columns) :])):
            raise InputError(
                f"{listing(clashes)} would name a term of both parts. Rename the column."
            )
        return design

    @cached_property
    def names(self) -> list[str]:
        return [
            ":".join(piece.factor.text + piece.suffix for piece in column) or INTERCEPT
            for column in self.columns
        ]

    @cached_property
    def all_names(self) -> list[str]:
        """Of the model's coefficients: these columns', and then the zero part's."""
        return self.names + [ZERO + name for name in (self.zero.names if self.zero else ())]

    @cached_property
    def keys(self) -> list[TermKey]:
        return [frozenset(piece.key for piece in column) for column in self.columns]

    @cached_property
    def spans_constant(self) -> bool:
        """Whether there is an intercept, or a factor with all its levels in place of one."""
        return any(all(f.key in self.levels for f in term) for term in self.formula.terms)

    def _value(self, factor: Expression, columns: Columns, learnt: Learnt) -> Any:
        value = factor.evaluate(columns, learnt)
        if factor.key not in self.levels:
            if isinstance(value, Labels):
                raise InputError(f"{factor.text} should hold numbers, not {listing(value.levels)}.")
            return value
        labels, known = as_labels(value), self.levels[factor.key]
        codes = labels.codes_among(known)
        if codes is not labels.codes and (codes < 0).any():
            raise InputError(
                f"{factor.text} has the level {listing(labels[codes < 0].present())}, which the "
                f"fit never saw. It knows {listing(known)}."
            )
        return codes

    def matrix(self, columns: Columns, shape: tuple[int, ...], learnt: Learnt) -> Floats:
        """The design as (replicates, terms, rows). An empty `learnt` learns from these rows."""
        limits.DESIGN.check(shape[1] * len(self.columns), "formula")
        values = {key: self._value(f, columns, learnt) for key, f in self.formula.factors.items()}
        x = aligned(shape[0], len(self.columns), shape[1])
        for position, column in enumerate(self.columns):
            product: Any = 1.0
            for count, (factor, part, _) in enumerate(column):
                value = values[factor.key]
                if isinstance(part, str):
                    value = value == self.levels[factor.key].index(part)
                elif part is not None:
                    value = value[part]
                with np.errstate(all="ignore"):
                    product = product * value if count else value
            x[:, position] = product
        return x
