"""Model formulas. formulaic expands their algebra, and never evaluates anything."""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Operator, OrderedSet, Token

from simcount import limits
from simcount.arrays import Floats
from simcount.data.columns import Columns, Labels
from simcount.data.expressions import Expression, column, parse_expression
from simcount.data.grouping import split_random_intercept
from simcount.data.syntax import QUOTED, in_python_spelling
from simcount.errors import InputError

Term = tuple[Expression, ...]  # a product; the intercept is the empty one


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    outcome: Expression | None
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    written: tuple[str, ...] = ()  # every column that the text names
    zero: Formula | None = None  # of a model's zero part
    grouping: str | None = None  # the column of its random intercept

    @property
    def removed(self) -> tuple[str, ...]:
        """The columns that are named only to be taken out."""
        used = (*self.covariates, self.grouping, *(self.outcome.variables if self.outcome else ()))
        return tuple(name for name in self.written if name not in used)

    @functools.cached_property
    def factors(self) -> dict[str, Expression]:
        return {factor.key: factor for term in self.terms for factor in term}

    @functools.cached_property
    def covariates(self) -> tuple[str, ...]:
        """The columns that the right-hand side reads, and any zero part."""
        names = [
            name for part in (*self.factors.values(), *self.offsets) for name in part.variables
        ]
        return tuple(dict.fromkeys([*names, *(self.zero.covariates if self.zero else ())]))

    @functools.cached_property
    def declared_labels(self) -> frozenset[str]:
        """The columns that C() or factor() marks as labels."""
        own = frozenset(name for factor in self.factors.values() for name in factor.marked_labels)
        return own | self.zero.declared_labels if self.zero else own

    @property
    def right_hand_side(self) -> str:
        """With every term written out, so that it means the same beside any other columns."""
        terms = [":".join(factor.spelt for factor in term) for term in self.terms if term]
        if () not in self.terms:
            terms.insert(0, "0")
        offsets = [f"offset({offset.text})" for offset in self.offsets]
        random = [f"(1 | {column(self.grouping).spelt})"] if self.grouping else []
        return " + ".join((terms or ["1"]) + offsets + random)

    def exposure(self, columns: Columns, given: Floats) -> Floats:
        """The given exposure, times the exponential of every offset."""
        for offset in self.offsets:
            value = offset.evaluate(columns)
            if isinstance(value, Labels | list) or offset.learns:
                raise InputError(f"offset({offset.text}) must be plain arithmetic on numbers.")
            with np.errstate(all="ignore"):
                given = given * np.exp(value)
        return given


def _within(nested: Any, parents: Any) -> Any:
    """R's a %in% (b + c) is a:b:c. formulaic's would add b and c, as (b + c) / a does."""
    common = functools.reduce(operator.mul, parents)
    return OrderedSet(term * common for term in nested)


def _unless_empty(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if not (left and right):
        raise SyntaxError("all the terms on one side of *, / or %in% are taken out.")
    return combine(left, right)


class _Operators(DefaultOperatorResolver):  # type: ignore[misc]
    @property
    def operators(self) -> list[Operator]:
        usual = super().operators
        crossing = {own.symbol: own.to_terms for own in usual if own.symbol in ("*", "/")}
        return [own for own in usual if own.symbol not in (*crossing, "in")] + [
            Operator(
                symbol,
                arity=2,
                precedence=250 if symbol == "@" else 200,
                associativity="left",
                to_terms=functools.partial(_unless_empty, combine),
            )
            for symbol, combine in (crossing | {"@": _within}).items()
        ]


_PARSER = DefaultFormulaParser(
    operator_resolver=_Operators(), feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED
)


def _refuse_unlike_r(text: str, tokens: list[Token]) -> None:
    """What formulaic would accept, and give another meaning than R does."""
    words = [token.token if token.kind != Token.Kind.NAME else "name" for token in tokens]
    if "|" in words or "||" in words:
        raise InputError(
            f"The formula {text!r} has a | outside I(). Write a random intercept in brackets, as "
            "(1 | column), and give the terms of a zero part as zero_inflation or hurdle."
        )
    split = next((place for place, word in enumerate(words) if word.startswith("~")), 0)
    if sum(word not in "()" for word in words[:split]) > 1:
        raise InputError(
            f"The formula {text!r} must have one outcome before the ~. Put arithmetic in I()."
        )
    depth = 0
    for before, word, after in zip(["~", *words], words, [*words[1:], "+"], strict=False):
        depth += (word == "(") - (word == ")")
        alone = depth == 0 and before[-1] in "~+-" and after[0] in "+-"
        if word in ("0", "1") and before not in ("^", "**") and not alone:
            raise InputError(f"In the formula {text!r}, {word} must be a term of its own.")
        if re.search(r"[-+:*/]-", word) and after not in ("0", "1"):
            raise InputError(f"The formula {text!r} has {word}. To take a term out, write - alone.")


def _with_constants_of_cr(terms: list[Term]) -> list[Term]:
    """patsy's cr() spans the constant. Ours leaves it out, so the term without cr() supplies it."""
    found = {frozenset(factor.key for factor in term): term for term in terms}
    for term in (pending := list(terms)):
        for spline in term:
            if spline.function == "cr" and "constraints='center'" not in spline.key:
                rest = tuple(factor for factor in term if factor is not spline)
                if (key := frozenset(factor.key for factor in rest)) not in found:
                    found[key] = rest
                    pending.append(rest)
                    limits.TERMS.check(len(pending), "formula")
    return pending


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
        _refuse_unlike_r(text, tokens)
        typed = [parse_expression(t.token) for t in tokens if t.kind == Token.Kind.PYTHON]
        source = in_python_spelling(text)
        _refuse_huge_expansion(list(tokenize(source)), len(available))
        sides = _PARSER.get_terms(source, context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError, StopIteration) as error:
        cause = str(error).partition("\n")[0] or "a part of it has no terms."
        raise InputError(f"Cannot read the formula {text!r}: {cause}") from None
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
    kept = {term[0].key for term in offsets}
    if lost := [own for own in typed if own.function == "offset" and own.key not in kept]:
        raise InputError(
            f"{lost[0].text} must be added on its own. To subtract it, write + offset(-...)."
        )
    if squared := [term[0] for term in products if len({f.key for f in term}) < len(term)]:
        raise InputError(f"{squared[0].text} meets itself in a product. Write a square as I(x**2).")
    terms = sorted(_with_constants_of_cr([t for t in products if t not in offsets]), key=len)
    if not terms:
        raise InputError(f"The formula {text!r} has no terms. For an intercept alone, write 1.")
    limits.TERMS.check(len(terms), "formula")
    outcome = outcomes[0] if outcomes else None
    named = [token.token for token in tokens if token.kind == Token.Kind.NAME]
    written = tuple(dict.fromkeys([*named, *(name for own in typed for name in own.variables)]))
    return Formula(text, outcome, tuple(terms), tuple(t[0].argument() for t in offsets), written)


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
    fixed, grouping = split_random_intercept(text)
    if grouping:
        rest = parse_formula(fixed, available, [*taken, grouping], is_boolean)
        if rest.outcome and grouping in rest.outcome.variables:
            raise InputError(f"{grouping!r} is the outcome, so it cannot also name the clusters.")
        written = tuple(dict.fromkeys([*rest.written, grouping]))
        return replace(rest, text=text, written=written, grouping=grouping)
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
