"""Model formulas. formulaic expands their algebra, and never evaluates anything."""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Token

from simcount import limits
from simcount.arrays import Floats
from simcount.data.columns import Columns, Labels
from simcount.data.expressions import (
    QUOTED,
    Expression,
    column,
    in_python_spelling,
    parse_expression,
)
from simcount.errors import InputError

Term = tuple[Expression, ...]  # a product; the intercept is the empty one


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    outcome: Expression | None
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]

    @functools.cached_property
    def factors(self) -> dict[str, Expression]:
        return {factor.key: factor for term in self.terms for factor in term}

    @functools.cached_property
    def covariates(self) -> tuple[str, ...]:
        """The columns that the right-hand side reads."""
        parts = (*self.factors.values(), *self.offsets)
        return tuple(dict.fromkeys(name for part in parts for name in part.variables))

    @functools.cached_property
    def declared_labels(self) -> frozenset[str]:
        """The columns that C() or factor() marks as labels."""
        return frozenset(name for factor in self.factors.values() for name in factor.marked_labels)

    @property
    def right_hand_side(self) -> str:
        """With every term written out, so that it means the same beside any other columns."""
        terms = [":".join(factor.spelt for factor in term) for term in self.terms if term]
        if () not in self.terms:
            terms.insert(0, "0")
        offsets = [f"offset({offset.text})" for offset in self.offsets]
        return " + ".join((terms or ["1"]) + offsets)

    def exposure(self, columns: Columns, given: Floats) -> Floats:
        """The given exposure, times the exponential of every offset."""
        for offset in self.offsets:
            value = offset.evaluate(columns)
            if isinstance(value, Labels | list) or offset.learns:
                raise InputError(f"offset({offset.text}) must be plain arithmetic on numbers.")
            with np.errstate(all="ignore"):
                given = given * np.exp(value)
        return given


_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)


def _refuse_huge_expansion(tokens: list[Token], dotted: int) -> None:
    """(a + b + ...)^k and a * b * ... grow exponentially, so they are sized before expansion."""
    names = dotted + sum(token.kind in (Token.Kind.NAME, Token.Kind.PYTHON) for token in tokens)
    crossed = 0
    for token, following in itertools.pairwise(tokens):
        crossed = 0 if token.token == "+" else crossed + (token.token == "*")
        power = int(following.token) if token.token == "**" and following.token.isdigit() else 0
        if crossed > 11 or names ** min(power, 64) > 1e6:
            raise InputError(f"The formula expands past the limit of {limits.TERMS.most:,} terms.")


@functools.lru_cache(maxsize=256)
def _parse(text: str, available: tuple[str, ...]) -> Formula:
    try:
        tokens = list(tokenize(text))
        if any(token.token in ("|", "||") for token in tokens):
            raise InputError(
                f"The formula {text!r} has a | outside I(). There are no random effects or "
                "second parts. For dependence within groups, name the column as the cluster."
            )
        typed = [parse_expression(t.token) for t in tokens if t.kind == Token.Kind.PYTHON]
        source = in_python_spelling(text)
        _refuse_huge_expansion(list(tokenize(source)), len(available))
        sides = _PARSER.get_terms(source, context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError) as error:
        raise InputError(
            f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}"
        ) from None
    as_typed = {expression.key: expression for expression in reversed(typed)}

    def expression(factor: Factor) -> Expression:
        if factor.eval_method == Factor.EvalMethod.LITERAL:
            raise InputError(f"The formula {text!r} has the number {factor.expr} outside I().")
        if factor.eval_method == Factor.EvalMethod.LOOKUP:
            return column(factor.expr)
        parsed = parse_expression(factor.expr)
        return as_typed.get(parsed.key, parsed)

    left, right = (sides.lhs, sides.rhs) if "lhs" in sides else ([], sides.root)
    outcomes = [expression(factor) for term in left for factor in term.factors]
    if len(outcomes) > 1:
        raise InputError(f"The formula {text!r} must have one outcome before the ~.")
    products = [tuple(expression(f) for f in term.factors if f.expr != "1") for term in right]
    offsets = [term for term in products if len(term) == 1 and term[0].function == "offset"]
    terms = sorted((term for term in products if term not in offsets), key=len)
    # patsy's cr() spans the constant, so its users remove the intercept. Ours leaves it out.
    alone = [term[0] for term in terms if len(term) == 1]
    if () not in terms and any(f.function == "cr" and "constraints" not in f.key for f in alone):
        terms.insert(0, ())
    if not terms:
        raise InputError(f"The formula {text!r} has no terms. For an intercept alone, write 1.")
    limits.TERMS.check(len(terms), "formula")
    outcome = outcomes[0] if outcomes else None
    return Formula(text, outcome, tuple(terms), tuple(term[0].argument() for term in offsets))


def _with_conditions_as_factors(formula: Formula, is_boolean: Callable[[str], bool]) -> Formula:
    """A condition is a factor, as in R. Where that comes to one column of 0 and 1, it stays one."""
    present = {frozenset(factor.key for factor in term) for term in formula.terms}
    factors = {
        factor.key: condition.as_factor()
        for term in formula.terms
        for factor in term
        if frozenset(other.key for other in term if other is not factor) not in present
        and (condition := factor.as_condition(is_boolean))
    }
    if not factors:
        return formula
    terms = (tuple(factors.get(factor.key, factor) for factor in term) for term in formula.terms)
    return replace(formula, terms=tuple(terms))


def parse_formula(
    text: str,
    available: Sequence[str] = (),
    taken: Collection[str | None] = (),
    is_boolean: Callable[[str], bool] = lambda name: False,
) -> Formula:
    """A `.` stands for the available columns that are not taken for another purpose."""
    if "pi" in available:
        # A column of that name is not the constant.
        text = re.sub(
            rf"{QUOTED}|(?<![\w.])pi(?![\w.])", lambda m: "`pi`" if m[0] == "pi" else m[0], text
        )
    dotted = re.search(r"(?<![\w.])\.(?![\w.])", re.sub(QUOTED, "", text))
    formula = _parse(text, tuple(name for name in available if dotted and name not in taken))
    if dotted and not formula.factors:
        raise InputError(f"The . in the formula {text!r} has no columns to stand for.")
    return _with_conditions_as_factors(formula, is_boolean)
