"""From a formula and columns to a design matrix, for a whole batch at once."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simcount import limits
from simcount.arrays import AnyArray, Floats, aligned
from simcount.coded import Coded, Layout
from simcount.data.columns import CONDITION_LEVELS, Columns, Labels, as_labels
from simcount.data.expressions import FACTOR_FUNCTIONS, Expression, Learnt
from simcount.data.formula import Formula, Term
from simcount.errors import InputError, listing

INTERCEPT = "Intercept"
ZERO = "zero_"  # starts the name of a zero part's coefficient
# In a coded design, a block with fewer columns than this is quicker dense.
_FEWEST_CODED = 3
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
    zero: Design | None = None  # of a model's zero part
    coded: bool = False  # whether its matrix holds factors as codes

    @classmethod
    def plan(cls, formula: Formula, example: Columns, most: limits.Limit = limits.TERMS) -> Design:
        """The levels are those that occur in `example`. `most` limits the terms."""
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
            most.check(len(columns) + math.prod(map(len, choices)), where)
            columns += [product[::-1] for product in itertools.product(*choices[::-1])]
        zero = cls.plan(formula.zero, example, most) if formula.zero else None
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

    @cached_property
    def blocks(self) -> list[list[int]]:
        """Columns that differ only in their levels, so that no row has two. Longest first."""
        found: dict[Any, list[int]] = {}
        for position, column in enumerate(self.columns):
            shared = [(f.key, None if isinstance(part, str) else part) for f, part, _ in column]
            found.setdefault(tuple(shared), []).append(position)
        return sorted(found.values(), key=len, reverse=True)

    @property
    def has_many_slopes(self) -> bool:
        """Whether some block that would be coded multiplies its levels by a number."""
        coded = (self.columns[block[0]] for block in self.blocks if len(block) >= _FEWEST_CODED)
        return any(not isinstance(piece.part, str) for column in coded for piece in column)

    def _product(self, pieces: Iterable[Piece], values: dict[str, Any]) -> Any:
        product: Any = 1.0
        for count, (factor, part, _) in enumerate(pieces):
            value = values[factor.key]
            if isinstance(part, str):
                value = value == self.levels[factor.key].index(part)
            elif part is not None:
                value = value[part]
            with np.errstate(all="ignore"):
                product = product * value if count else value
        return product

    def _codes(self, block: list[int], values: dict[str, Any]) -> AnyArray:
        """Each row's column in this block, or -1."""
        keys = [f.key for f, part, _ in self.columns[block[0]] if isinstance(part, str)]
        places = {key: {level: i for i, level in enumerate(self.levels[key])} for key in keys}
        cells = [
            [places[f.key][part] for f, part, _ in self.columns[column] if isinstance(part, str)]
            for column in block
        ]
        table = np.full([len(places[key]) for key in keys], -1, np.int32)
        table[*np.array(cells).T] = block
        return table[*(values[key][0] for key in keys)]

    def _coded_matrix(self, values: dict[str, Any], rows: int) -> Coded:
        def numbers(pieces: Iterable[Piece]) -> Floats:
            product = np.asarray(self._product(pieces, values), np.float64)
            return np.broadcast_to(product, (1, rows))[0]

        blocks = [block for block in self.blocks if len(block) >= _FEWEST_CODED]
        codes = np.array([self._codes(block, values) for block in blocks], np.int32)
        plain = np.setdiff1d(np.arange(len(self.columns)), [*itertools.chain(*blocks)])
        levels, others = (
            np.fromiter(itertools.chain(*some), np.int64) for some in (blocks[:1], blocks[1:])
        )
        columns = [numbers(self.columns[position]) for position in plain]
        x = Coded(Layout(levels, plain, others), columns, codes.reshape(len(blocks), rows))
        slopes = [[p for p in self.columns[b[0]] if not isinstance(p.part, str)] for b in blocks]
        return replace(x, values=np.array([*map(numbers, slopes)])) if any(slopes) else x

    def matrix(self, columns: Columns, shape: tuple[int, ...], learnt: Learnt) -> Floats:
        """The design as (replicates, terms, rows). An empty `learnt` learns from these rows."""
        held = len(self.columns)
        if self.coded:
            held = sum(len(block) if len(block) < _FEWEST_CODED else 1 for block in self.blocks)
        limits.DESIGN.check(shape[1] * held, "formula")
        values = {key: self._value(f, columns, learnt) for key, f in self.formula.factors.items()}
        if self.coded:
            return self._coded_matrix(values, shape[1]).as_array
        x = aligned(shape[0], len(self.columns), shape[1])
        for position, column in enumerate(self.columns):
            x[:, position] = self._product(column, values)
        return x
