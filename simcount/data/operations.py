"""The value of a vetted expression. Only what the tables below list can happen."""

import ast
import functools
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from simcount.data.columns import Columns, Labels, as_labels, label_of
from simcount.data.transforms import TRANSFORMS, Transform
from simcount.errors import counted, listing

Learnt = dict[str, Transform]

_UFUNCS = "log log2 log10 log1p exp expm1 sqrt square power abs sin cos floor ceil minimum maximum"


def _without_options(function: np.ufunc) -> Callable[..., Any]:
    """A ufunc would take a further argument for an array to overwrite."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != function.nin:
            raise ValueError(
                f"{function.__name__}() takes {counted(function.nin, 'plain argument')}"
            )
        return function(*arguments)

    return call


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _without_options(getattr(np, name)) for name in _UFUNCS.split()},
    "pmin": _without_options(np.minimum),
    "pmax": _without_options(np.maximum),
    "I": _without_options(np.positive),
    "c": lambda *values: list(values),
}
FACTOR_FUNCTIONS = ("C", "factor", "relevel")
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.In: np.isin,
    ast.NotIn: lambda x, values: ~np.isin(x, values),
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    **dict.fromkeys((ast.Not, ast.Invert), np.logical_not),
}


def _numeric(value: Any) -> Any:
    if isinstance(value, Labels):
        raise ValueError(f"it does arithmetic on labels such as {value.levels[0]!r}")
    return value.astype(float) if isinstance(value, np.ndarray) and value.dtype == bool else value


def _composed(label: Any) -> str:
    return unicodedata.normalize("NFC", label_of(label))


def _same_labels(left: Labels, right: Any) -> Any:
    """Whether each row's label is that of another column, or one of some given labels."""
    levels = tuple(map(_composed, left.levels))
    if isinstance(right, Labels):
        both = tuple(dict.fromkeys(levels))
        theirs = Labels(right.codes, tuple(map(_composed, right.levels)))
        return Labels(left.codes, levels).codes_among(both) == theirs.codes_among(both)
    given = right if isinstance(right, list) else [right]
    if not all(isinstance(value, str | float) for value in given):
        raise ValueError("labels can be compared only with labels. Put them in quotes")
    wanted = set(map(_composed, given))
    return np.array([level in wanted for level in levels])[left.codes]


def _compare(operator: ast.cmpop, left: Any, right: Any) -> Any:
    among = isinstance(operator, ast.In | ast.NotIn)
    given = right if isinstance(right, list) else [right]
    if among and any(np.ndim(value) or isinstance(value, Labels) for value in given):
        raise ValueError("what follows `in` must be a list of values, not a column")
    if not among and any(isinstance(side, list) and len(side) > 1 for side in (left, right)):
        raise ValueError("to compare with several values, write `in` or %in%")
    if isinstance(right, Labels) and not isinstance(left, Labels):
        left, right = right, left
    if not isinstance(left, Labels):
        if labels := [value for value in (left, *given) if isinstance(value, str)]:
            raise ValueError(f"it compares numbers with the label {labels[0]!r}")
        return OPERATORS[type(operator)](left, _numeric(right))
    if not (among or isinstance(operator, ast.Eq | ast.NotEq)):
        raise ValueError("labels can be compared only with ==, != and in")
    matches = _same_labels(left, right)
    return ~matches if isinstance(operator, ast.NotEq | ast.NotIn) else matches


def _as_factor(
    column: Any, reference: Any = None, *, ref: Any = None, levels: Any = None
) -> Labels:
    labels = as_labels(column if isinstance(column, Labels) else np.asarray(column))
    spellings = {_composed(level): level for level in labels.levels}
    if set(labels.levels) <= {"0", "1"}:
        # Booleans are read as numbers.
        spellings |= dict.fromkeys(("False", "FALSE", "false"), "0")
        spellings |= dict.fromkeys(("True", "TRUE", "true"), "1")

    def named(given: Any) -> list[str]:
        entries = [] if given is None else given if isinstance(given, list) else [given]
        return [spellings.get(label, label) for label in map(_composed, entries)]

    if levels is not None and (others := set(labels.present()) - set(named(levels))):
        raise ValueError(f"its levels leave out {listing(sorted(others))}, which the data have")
    first = named(ref if reference is None else reference) + named(levels)
    order = tuple(dict.fromkeys([*first, *labels.levels]))
    return Labels(labels.codes_among(order), order)


def _call(node: ast.Call, columns: Columns, learnt: Learnt) -> Any:
    name = ast.unparse(node.func)
    arguments = [value_of(argument, columns, learnt) for argument in node.args]
    keywords = {str(word.arg): value_of(word.value, columns, learnt) for word in node.keywords}
    if name in FACTOR_FUNCTIONS:
        return _as_factor(*arguments, **keywords)
    if name == "Treatment":
        return next(iter([*arguments, *keywords.values()]), None)
    if name == "offset":
        raise ValueError("an offset must be a term of its own")
    arguments = [_numeric(argument) for argument in arguments]
    if name in FUNCTIONS:
        return FUNCTIONS[name](*arguments, **keywords)
    if not arguments or np.ndim(arguments[0]) != 2:
        raise ValueError(f"{name}() needs one column as its first argument")
    if any(np.ndim(option) > 1 for option in (*arguments[1:], *keywords.values())):
        raise ValueError(f"{name}() takes one column, and its options must be numbers")
    key = ast.unparse(node)
    if key not in learnt:
        learnt[key] = TRANSFORMS[name](*arguments, **keywords)
    return learnt[key](arguments[0])


def value_of(node: ast.expr, columns: Columns, learnt: Learnt) -> Any:
    def value(child: ast.expr) -> Any:
        return value_of(child, columns, learnt)

    match node:
        case ast.Name(id=name):
            return columns[name]
        case ast.Constant(value=constant):
            # As floats, huge powers overflow at once instead of computing for ever.
            return float(constant) if type(constant) is int else constant
        case ast.List(elts=entries) | ast.Tuple(elts=entries):
            return [value(entry) for entry in entries]
        case ast.UnaryOp(op=operator, operand=operand):
            return OPERATORS[type(operator)](_numeric(value(operand)))
        case ast.BinOp(left=left, op=operator, right=right):
            return OPERATORS[type(operator)](_numeric(value(left)), _numeric(value(right)))
        case ast.BoolOp(op=operator, values=operands):
            return functools.reduce(
                OPERATORS[type(operator)], [_numeric(value(v)) for v in operands]
            )
        case ast.Compare(left=left, ops=operators, comparators=rest):
            sides = [value(side) for side in (left, *rest)]
            return functools.reduce(
                np.logical_and, map(_compare, operators, sides, sides[1:], strict=False)
            )
    assert isinstance(node, ast.Call)
    return _call(node, columns, learnt)
