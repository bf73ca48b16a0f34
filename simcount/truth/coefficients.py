"""The truth's linear predictor."""

import copy
import functools
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from simcount.arrays import Floats
from simcount.data.columns import Columns, Labels, as_labels
from simcount.data.design import INTERCEPT, Piece, TermKey
from simcount.data.expressions import parse_expression
from simcount.data.syntax import QUOTED
from simcount.errors import InputError, listing, refuse_unknown, suggestion


def _factors(term: str) -> Iterator[str]:
    """Split at the colons that are outside quotes and brackets."""
    start = depth = 0
    for match in re.finditer(rf"\[[^\]]*\]|{QUOTED}|[():]", term):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if match[0] == ":" and depth == 0:
            yield term[start : match.start()].strip()
            start = match.end()
    yield term[start:].strip()


@functools.lru_cache(maxsize=4096)
def parse_term(term: str) -> tuple[Piece, ...]:
    """A product of columns, expressions and levels, such as `region[north]:log(x)`."""
    if term.strip() in (INTERCEPT, "1"):
        return ()
    pieces = []
    for text in _factors(term):
        levelled = re.fullmatch(r"(.+?)\[(?:T\.)?(.*)\]", text)
        text, level = levelled.groups() if levelled else (text, None)
        pieces.append(Piece(parse_expression(text), level, ""))
    return tuple(pieces)


def _check(pieces: tuple[Piece, ...], example: Columns) -> None:
    names = list(example)
    for piece in pieces:
        factor = piece.factor
        if unknown := [name for name in factor.variables if name not in names]:
            hint = suggestion(unknown[0], [*names, INTERCEPT])
            raise InputError(f"there is no covariate {unknown[0]!r}. {hint}")
        if factor.learns or not factor.variables:
            raise InputError("a true term must be a fixed function of the row, such as I(x**2).")
        if factor.function is None and factor.key not in names:
            raise InputError(f"write a product as a:b, and other arithmetic as I({factor.text}).")
        _value(piece, example)
        if piece.part is not None:
            levels = as_labels(factor.evaluate(example)).levels
            refuse_unknown([piece.part], levels, "there is no level")


def is_term(name: str, example: Columns) -> bool:
    try:
        _check(parse_term(name), example)
    except InputError:
        return False
    return True


def _value(piece: Piece, columns: Columns) -> Floats:
    value = piece.factor.evaluate(columns)
    if piece.part is not None:
        labels = as_labels(value)
        return (labels.codes_among((str(piece.part),)) == 0).astype(np.float64)
    if isinstance(value, Labels):
        raise InputError(
            f"{piece.factor.text} has the levels {listing(value.levels)}. Give each its own "
            f"coefficient, as in '{piece.factor.text}[{value.levels[-1]}]'."
        )
    return value


class TrueTerm(NamedTuple):
    pieces: tuple[Piece, ...]
    coefficient: float


def sum_of_terms(terms: Iterable[TrueTerm], columns: Columns, shape: tuple[int, int]) -> Floats:
    total = np.zeros(shape)
    with np.errstate(all="ignore"):
        for pieces, coefficient in terms:
            total += math.prod((_value(piece, columns) for piece in pieces), start=coefficient)
    return total


class TrueCoefficients:
    def __init__(
        self,
        given: dict[str, float],
        example: Columns,
        complete: bool = True,
        key: str = "coefficients",
    ) -> None:
        """Unless `complete`, the truth may have other terms. `key` is the config's, for errors."""
        self.complete = complete
        self.terms: dict[TermKey, TrueTerm] = {}
        for term, coefficient in given.items():
            try:
                _check(pieces := parse_term(term), example)
                factors = frozenset(piece.key for piece in pieces)
                if factors in self.terms or len(factors) < len(pieces):
                    raise InputError("it repeats a term or a factor. Write a square as I(x**2).")
            except InputError as error:
                raise InputError(f"{key}.{term}: {error}") from None
            self.terms[factors] = TrueTerm(pieces, coefficient)
        self._given = list(self.terms.values())
        if complete:
            self.terms.setdefault(frozenset(), TrueTerm((), 0.0))

    def raised_by(self, amount: float) -> TrueCoefficients:
        """A copy whose `terms` have a higher intercept."""
        raised, level = copy.copy(self), self.coefficient(frozenset()) + amount
        raised.terms = self.terms | {frozenset(): TrueTerm((), level)}
        return raised

    @property
    def variables(self) -> set[str]:
        return {name for pieces, _ in self._given for p in pieces for name in p.factor.variables}

    def coefficient(self, key: TermKey) -> float:
        return self.terms[key].coefficient if key in self.terms else 0.0

    def predictor(self, columns: Columns, shape: tuple[int, int]) -> Floats:
        return sum_of_terms(self._given, columns, shape)
