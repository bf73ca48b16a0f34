"""Whether a model's design is held as dense columns, or with its large factors as codes."""

from dataclasses import replace

import numpy as np

from simcount import limits
from simcount.coded.matrix import Coded, too_many_levels
from simcount.coded.rank import is_clearly_independent
from simcount.config.models import ModelOptions
from simcount.data.columns import Columns
from simcount.data.design import Design
from simcount.data.expressions import Learnt
from simcount.data.formula import Formula
from simcount.data.hypotheses import owner_of
from simcount.errors import InputError

# Codes pay once a factor has this many columns, and rows * terms^2 is this large.
FEWEST_LEVELS, LEAST_WORK = 16, 2e8
# A coded design also uses BLAS, and reads the user's columns where they lie. That pays for these.
MANY_TERMS, MANY_ENTRIES = 100, 2e7


def _has_large_factor(design: Design, rows: int) -> bool:
    return rows * len(design.columns) ** 2 >= LEAST_WORK and len(design.blocks[0]) >= FEWEST_LEVELS


def is_better_in_place(rows: int, terms: int, options: ModelOptions) -> bool:
    """For one fit of plain columns. A search for the size reads them so often that a copy pays."""
    if not options.has_one_size or options.cluster or rows * terms**2 < LEAST_WORK:
        return False
    return terms >= MANY_TERMS or (rows * terms >= MANY_ENTRIES and not options.estimates_size)


def _coding_pays(design: Design, rows: int, options: ModelOptions | None, in_check: bool) -> bool:
    terms = len(design.columns)
    if options and options.cluster:
        return too_many_levels(len(design.blocks[0]), terms, rows)
    if _has_large_factor(design, rows):
        return True
    # A check copies each fold's rows anyway, and its models share them if all are dense.
    return not in_check and options is not None and is_better_in_place(rows, terms, options)


def _largest_factor(design: Design) -> str:
    block = design.blocks[0]
    name = ":".join(factor.text for factor in owner_of(design, design.columns[block[0]]))
    return f"{len(block):,} terms of {name}"


def _needs_dense_columns(options: ModelOptions) -> str | None:
    if options.grouping:
        return "a random intercept"
    if options.zero_part:
        return "a zero part"
    if not options.has_one_size:
        return f"the family {options.family}"
    if options.inference in ("score", "profile"):
        return f"{options.inference} inference"
    return None


def _is_safer_dense(design: Design, columns: Columns, rows: int) -> bool:
    """Coded slopes cannot be made orthonormal, so those on raw dates would pass for collinear."""
    terms = len(design.columns)
    fits_as_dense = (
        terms <= limits.TERMS.most
        and rows * terms <= limits.DESIGN.most
        and rows * terms**2 <= limits.DENSE_WORK.most
    )
    if not (design.has_many_slopes and fits_as_dense):
        return False
    x = replace(design, coded=True).matrix(columns, (1, rows), Learnt())
    assert isinstance(x, Coded)
    # Values that are not finite are refused later, by their row.
    with np.errstate(all="ignore"):
        return not is_clearly_independent(x)


def _refuse_if_too_large(design: Design, rows: int, cause: str | None, asked: bool) -> None:
    """For dense columns."""
    terms = len(design.columns)
    if not (cause and _has_large_factor(design, rows)):
        limits.TERMS.check(terms, "formula")
        return
    need = f"The {_largest_factor(design)} would have to be dense columns for {cause}"
    try:
        limits.TERMS.check(terms)
        limits.DENSE_WORK.check(rows * terms**2)
    except InputError as error:
        raise InputError(
            f"{need}, and {error} Only poisson and negbin, under adjusted or wald inference, hold "
            "a factor as codes. Merge its levels, or make it a random intercept."
        ) from None
    if not asked and too_many_levels(len(design.blocks[0]), terms, rows):
        raise InputError(f"{need}, which is slow. To try it anyway, name it among the models.")


def planned(formula: Formula, columns: Columns) -> Design:
    """For real rows, whose largest factor may have more terms than a dense design may."""
    return Design.plan(formula, columns, limits.CODED_TERMS)


def stored(
    design: Design,
    columns: Columns,
    rows: int,
    options: ModelOptions | None,
    *,
    in_check: bool = False,
    asked: bool = True,
) -> Design:
    """The design, coded if that pays and the model allows it. A user's own model has no options.

    A model that was not `asked` for is refused sooner.
    """
    cause = _needs_dense_columns(options) if options else None
    if cause or not _coding_pays(design, rows, options, in_check):
        for part in filter(None, (design, design.zero)):
            _refuse_if_too_large(part, rows, cause, asked)
        return design
    if _is_safer_dense(design, columns, rows):
        return design
    terms, levels = len(design.columns), len(design.blocks[0])
    limits.TERMS.check(terms - levels, "formula, beside its largest factor")
    limits.BORDER.check(levels * (terms - levels), "formula")
    if options and (options.cluster or options.covariance not in ("model", "quasi")):
        limits.SQUARE.check(terms, "formula")
    return replace(design, coded=True)
