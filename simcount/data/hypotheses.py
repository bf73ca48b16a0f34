"""Which columns of a design a hypothesis is about."""

import re
from collections.abc import Sequence

from simcount.data.design import INTERCEPT, ZERO, Design, Piece
from simcount.data.formula import Term, parse_formula
from simcount.errors import InputError, suggestion


def _factors(term: Term) -> frozenset[str]:
    """The same for g and C(g), and in any order."""
    return frozenset(Piece(factor, None, "").key[0] for factor in term)


def _name(term: Term) -> str:
    return ":".join(factor.text for factor in term) or INTERCEPT


def owner_of(design: Design, column: Sequence[Piece]) -> Term:
    """The first term that has the column's factors. In `0 + a:b`, one may have more."""
    own = _factors(tuple(piece.factor for piece in column))
    return next(term for term in design.formula.terms if own <= _factors(term))


def _reads(design: Design, name: str) -> bool:
    return any(name == factor.text for factor in design.formula.factors.values())


def columns_of_terms(design: Design, names: Sequence[str]) -> list[int]:
    """Each name is a coefficient, a term, or several terms written as in a formula.

    Those of a zero part start with zero_, and its columns follow the others.
    """
    owners = [_factors(owner_of(design, column)) for column in design.columns]
    found: set[int] = set()
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"A term to test is named by text, not by {name!r}.")
        if (
            design.zero
            and name.startswith(ZERO)
            and name not in design.names
            and not _reads(design, name)
        ):
            zero = columns_of_terms(design.zero, [re.sub(rf"(?<![\w.]){ZERO}", "", name)])
            found.update(len(design.names) + column for column in zero)
            continue
        if name in design.names and design.names.count(name) == 1 and "[" in name:
            found.add(design.names.index(name))
            continue
        terms = [()] if name == INTERCEPT else [t for t in parse_formula(name).terms if t]
        for term in terms:
            if _factors(term) not in owners:
                choices = [_name(term) for term in design.formula.terms]
                raise InputError(
                    f"The model has no term {_name(term)!r}. {suggestion(_name(term), choices)}"
                )
            found.update(i for i, owner in enumerate(owners) if owner == _factors(term))
    if not found:
        raise InputError("Name at least one term to test.")
    return sorted(found)
