"""The formula of a model's zero part."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from simcount.arrays import Floats
from simcount.data.columns import Columns
from simcount.data.formula import Formula, parse_formula
from simcount.errors import InputError


def with_zero_part(
    formula: Formula,
    key: str,
    text: str,
    available: Sequence[str] = (),
    taken: Collection[str | None] = (),
    is_boolean: Callable[[str], bool] = lambda name: False,
) -> Formula:
    """`key` is the option that gave the text, which as in R may start with a ~."""
    outcomes = formula.outcome.variables if formula.outcome else ()
    try:
        terms = text.strip().removeprefix("~")
        zero = parse_formula(terms, available, [*taken, *outcomes], is_boolean)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    if formula.grouping or zero.grouping:
        raise InputError(f"{key} is not supported together with a random intercept.")
    if zero.outcome is not None:
        raise InputError(f"{key} = {text!r} has an outcome. Give only its terms, as in 'x + g'.")
    if formula.outcome and formula.outcome.key in (*zero.factors, *zero.covariates):
        raise InputError(
            f"{key}: {formula.outcome.text!r} is the outcome, so it cannot also be a term: a new "
            "row's forecast would need its own count."
        )
    return replace(formula, zero=zero, written=tuple(dict.fromkeys(formula.written + zero.written)))


def log_odds_offset(formula: Formula, columns: Columns, shape: tuple[int, ...]) -> Floats | None:
    """The sum of its offsets, if it has any. It is not finite where they are not."""
    if not formula.offsets:
        return None
    with np.errstate(all="ignore"):
        return np.log(formula.exposure(columns, np.ones(shape)))
