"""The truth's linear predictor, and the true value of each of a model's coefficients."""

import functools
import math
import re
from collections.abc import Iterator

import numpy as np

from simcount.arrays import Floats
from simcount.config.population import EXPOSURE
from simcount.data.columns import Columns, Labels, as_labels
from simcount.data.design import INTERCEPT, Design, Piece, TermKey
from simcount.data.expressions import QUOTED, parse_expression
from simcount.errors import InputError, listing, suggestion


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
        for name in set(factor.variables) - set(names):
            raise InputError(
                f"there is no covariate {name!r}. {suggestion(name, [*names, INTERCEPT])}"
            )
        if factor.learns or not factor.variables:
            raise InputError("a true term must be a fixed function of the row, such as I(x**2).")
        if factor.function is None and factor.key not in names:
            raise InputError(f"write a product as a:b, and other arithmetic as I({factor.text}).")
        _value(piece, example)
        if piece.part is not None and piece.part not in (
            levels := as_labels(factor.evaluate(example)).levels
        ):
            raise InputError(f"there is no level {piece.part!r}. {suggestion(piece.part, levels)}")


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


class TrueCoefficients:
    def __init__(self, given: dict[str, float], example: Columns, zero_inflation: float) -> None:
        self._terms: list[tuple[tuple[Piece, ...], float]] = []
        self._by_key: dict[TermKey, float] = {}
        for term, coefficient in given.items():
            try:
                _check(pieces := parse_term(term), example)
                key = frozenset(piece.key for piece in pieces)
                if key in self._by_key or len(key) < len(pieces):
                    raise InputError("it repeats a term or a factor. Write a square as I(x**2).")
            except InputError as error:
                raise InputError(f"coefficients.{term}: {error}") from None
            self._terms.append((pieces, coefficient))
            self._by_key[key] = coefficient
        # Models estimate the marginal mean, which zero inflation lowers.
        intercept = self._by_key.get(frozenset(), 0) + math.log1p(-zero_inflation)
        self._by_key[frozenset()] = intercept

    @property
    def variables(self) -> set[str]:
        return {name for pieces, _ in self._terms for p in pieces for name in p.factor.variables}

    def predictor(self, columns: Columns, shape: tuple[int, int]) -> Floats:
        total = np.zeros(shape)
        with np.errstate(all="ignore"):
            for pieces, coefficient in self._terms:
                total += math.prod((_value(piece, columns) for piece in pieces), start=coefficient)
        return total

    def for_design(self, design: Design) -> Floats:
        """The true value of each column's coefficient, or NaN where it has none."""
        true_terms = {key for key, value in self._by_key.items() if value}
        if true_terms <= set(design.keys):
            return np.array([self._by_key.get(key, 0.0) for key in design.keys])
        # Where the two measure a factor from different baselines, like names mean unlike things.
        baselines = {
            Piece(design.formula.factors[key], levels[0], "").key
            for key, levels in design.levels.items()
        }
        if any(key & baselines for key in (*true_terms, *design.keys)):
            return np.full(len(design.keys), np.nan)
        # Beside center(x) or poly(x), the lower terms are measured from each sample's own middle.
        learnt = {key for key, factor in design.formula.factors.items() if factor.learns}
        moved = {
            frozenset(p for p in key if p[0] not in learnt)
            for key in design.keys
            if any(p[0] in learnt for p in key)
        }
        return np.array(
            [np.nan if key in moved else self._by_key.get(key, np.nan) for key in design.keys]
        )


def beside_offsets(true: Floats, design: Design, uses_exposure: bool) -> Floats:
    """The true values for a model whose offset may not be the truth's, which is log(exposure)."""
    formula, log_exposure = design.formula, parse_expression(f"log({EXPOSURE})")
    usual, offsets = log_exposure.key, [*formula.offsets, *[log_exposure] * uses_exposure]
    if [offset.key for offset in offsets] == [usual]:
        return true
    # Terms in these variables make up for the difference, in ways that have no one true value.
    absorbed = {name for offset in offsets if offset.key != usual for name in offset.variables}
    missing = 1 - sum(offset.key == usual for offset in offsets)
    is_usual = np.array([key == {(usual, None)} for key in design.keys])
    if missing and not is_usual.any():
        absorbed.add(EXPOSURE)
    affected = {key for key, factor in formula.factors.items() if absorbed & {*factor.variables}}
    unknown = np.array([any(factor in affected for factor, _ in key) for key in design.keys])
    if unknown.any() or any(offset.key != usual for offset in offsets):
        unknown |= [not key for key in design.keys]
    return np.where(unknown, np.nan, true + missing * is_usual)
