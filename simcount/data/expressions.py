"""Arithmetic on columns, as written in formulas and conditions.

The text is parsed, never executed. Only what the tables below list can happen, so a config from
a stranger cannot run code.
"""

import ast
import functools
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcount.data.columns import Columns, Labels, as_labels, label_of
from simcount.data.transforms import TRANSFORMS, Transform
from simcount.errors import InputError, counted, listing, suggestion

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
_KNOWN = (*FUNCTIONS, *TRANSFORMS, *FACTOR_FUNCTIONS, "Treatment", "offset")
_OPERATORS: dict[type, Callable[..., Any]] = {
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
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.List, ast.Tuple, ast.keyword)
_CONSTANTS = {"TRUE": True, "FALSE": False, "pi": np.pi, "np.pi": np.pi}
_SPELLING = {"^": "**", "as.factor(": "factor(", "!": " not ", "%in%": " @ "}
_SPELLING |= {"Boundary.knots": "Boundary_knots"}
_SPELLING |= {"&": " and ", "&&": " and ", "|": " or ", "||": " or "}
QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""


def in_python_spelling(text: str) -> str:
    """R's operators, respelt outside quotes. Python would read `x > 0 & z < 1` as a chain."""
    pattern = rf"{QUOTED}|\^|&&?|\|\|?|!(?!=)|%in%|\bas\.factor\(|\bBoundary\.knots(?=\s*=)"
    return re.sub(pattern, lambda found: _SPELLING.get(found[0], found[0]), text)


def _vet_factor(name: str, node: ast.Call) -> None:
    """The second argument of each of these functions means something else."""
    second = node.args[1] if node.args[1:] else None
    if isinstance(second, ast.Name | ast.Attribute):
        if ast.unparse(second) != "Treatment":
            raise ValueError("only treatment contrasts are supported, and a level goes in quotes")
        del node.args[1]
    elif name == "factor" and second and not ast.unparse(second).startswith("Treatment"):
        node.keywords.append(ast.keyword("levels", node.args.pop(1)))
    for given in (*node.args[1:2], *(word.value for word in node.keywords if word.arg == "ref")):
        if isinstance(given, ast.Constant) and type(given.value) in (int, float):
            raise ValueError(
                f'in R a number here is a position. For the level, write "{given.value!r}"'
            )


class _Vetter(ast.NodeTransformer):
    """Refuses all but the allowed syntax, and makes every column a plain name."""

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        name = ast.unparse(node)
        if ("__" in name and isinstance(node, ast.Attribute)) or not re.fullmatch(r"[\w.]+", name):
            raise ValueError(f"{name!r} is not allowed")
        return ast.Constant(_CONSTANTS[name]) if name in _CONSTANTS else ast.Name(name)

    visit_Attribute = visit_Name

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = re.sub(r"^(np|numpy)\.", "", ast.unparse(node.func))
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return ast.Name(str(node.args[0].value))
        if name not in _KNOWN:
            raise ValueError(f"the function {name!r} is not allowed. {suggestion(name, _KNOWN)}")
        if name in FACTOR_FUNCTIONS:
            _vet_factor(name, node)
        arguments = [self.visit(argument) for argument in node.args]
        return ast.Call(ast.Name(name), arguments, [self.visit(word) for word in node.keywords])

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id in ("T", "F"):
            return ast.keyword(node.arg, ast.Constant(node.value.id == "T"))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """%in% is spelt @, which binds as tightly except after a product."""
        if not isinstance(node.op, ast.MatMult):
            return self.generic_visit(node)
        if isinstance(node.left, ast.BinOp) and isinstance(node.left.op, ast.Mult | ast.Div):
            raise ValueError("put a product before %in% in I(), or the comparison in brackets")
        return ast.Compare(self.visit(node.left), [ast.In()], [self.visit(node.right)])

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if type(node) not in _OPERATORS and not isinstance(node, (*_STRUCTURE, ast.Load)):
            raise ValueError(f"{ast.unparse(node) or type(node).__name__!r} is not allowed")
        return super().generic_visit(node)


@dataclass(frozen=True, eq=False)
class Expression:
    text: str  # as typed
    tree: ast.expr

    @functools.cached_property
    def key(self) -> str:
        """The same for any spacing, quoting or I() around the same arithmetic."""
        return self.argument().key if self.function == "I" else ast.unparse(self.tree)

    @functools.cached_property
    def function(self) -> str | None:
        """The name of the outermost call."""
        return ast.unparse(self.tree.func) if isinstance(self.tree, ast.Call) else None

    @functools.cached_property
    def variables(self) -> tuple[str, ...]:
        nodes = list(ast.walk(self.tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        names = (n.id for n in nodes if isinstance(n, ast.Name) and id(n) not in called)
        return tuple(dict.fromkeys(names))

    @functools.cached_property
    def learns(self) -> bool:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return any(ast.unparse(call.func) in TRANSFORMS for call in calls)

    @property
    def compares(self) -> bool:
        return any(isinstance(node, ast.Compare) for node in ast.walk(self.tree))

    @property
    def spelt(self) -> str:
        """As it must be written to stand in a formula."""
        if self.function or self.text.isidentifier():
            return self.text
        return f"`{self.text}`" if self.variables == (self.text,) else f"I({self.text})"

    @property
    def marked_labels(self) -> tuple[str, ...]:
        """The column x of C(x), but not of C(x > 0), where it is still a number."""
        if self.function not in FACTOR_FUNCTIONS:
            return ()
        inner = self.argument()
        return inner.variables if isinstance(inner.tree, ast.Name) else inner.marked_labels

    def as_condition(self, is_boolean: Callable[[str], bool]) -> "Expression | None":
        """The same without any I() around it, if its values are true and false."""
        if self.function == "I":
            return self.argument().as_condition(is_boolean)
        match self.tree:
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return self
            case ast.Name(id=name) if is_boolean(name):
                return self
        return None

    def as_factor(self) -> "Expression":
        return parse_expression(
            f"C({self.spelt if isinstance(self.tree, ast.Name) else self.text})"
        )

    def argument(self) -> "Expression":
        """The first argument of the outermost call."""
        if not (isinstance(self.tree, ast.Call) and self.tree.args):
            raise InputError(f"{self.text} needs an argument.")
        return Expression(ast.unparse(self.tree.args[0]), self.tree.args[0])

    def evaluate(self, columns: Columns, learnt: Learnt | None = None) -> Any:
        """An array, Labels, a list of arrays or a number. Transforms add to `learnt`."""
        try:
            with np.errstate(all="ignore"):
                value = _evaluate(self.tree, columns, {} if learnt is None else learnt)
            basis = isinstance(value, list) and self.function in TRANSFORMS
            if not (basis or len(getattr(value, "shape", ())) == 2 or isinstance(value, float)):
                raise ValueError("it is not one column. A basis such as poly() must stand alone")
            return value
        except (TypeError, ValueError, OverflowError) as error:
            cause = re.sub(r"(<lambda>|_as_factor)\(\)", "the function", str(error)).rstrip(".")
            raise InputError(f"Cannot compute {self.text}: {cause}.") from None


def column(name: str) -> Expression:
    return Expression(name, ast.Name(name))


@functools.lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    def unquoted(match: re.Match[str]) -> str:
        return f"Q({match[0][1:-1]!r})" if match[0][0] == "`" else match[0]

    try:
        source = re.sub(QUOTED, unquoted, in_python_spelling(text)).strip()
        tree = _Vetter().visit(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error)
        raise InputError(
            f"Cannot use {text!r}: {cause}{'' if cause[-1:] in '.?' else '.'}"
        ) from None
    expression = Expression(text, tree)
    if expression.function in ("I", "offset") and len(tree.args) != 1:
        raise InputError(f"Cannot use {text!r}: {expression.function}() takes one argument.")
    return expression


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
        for label in (value for value in (left, *given) if isinstance(value, str)):
            raise ValueError(f"it compares numbers with the label {label!r}")
        return _OPERATORS[type(operator)](left, _numeric(right))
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
        spellings |= {
            "False": "0",
            "FALSE": "0",
            "false": "0",
            "True": "1",
            "TRUE": "1",
            "true": "1",
        }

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
    arguments = [_evaluate(argument, columns, learnt) for argument in node.args]
    keywords = {str(word.arg): _evaluate(word.value, columns, learnt) for word in node.keywords}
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


def _evaluate(node: ast.expr, columns: Columns, learnt: Learnt) -> Any:
    def value(child: ast.expr) -> Any:
        return _evaluate(child, columns, learnt)

    match node:
        case ast.Name(id=name):
            return columns[name]
        case ast.Constant(value=constant):
            # As floats, huge powers overflow at once instead of computing for ever.
            return float(constant) if type(constant) is int else constant
        case ast.List(elts=entries) | ast.Tuple(elts=entries):
            return [value(entry) for entry in entries]
        case ast.UnaryOp(op=operator, operand=operand):
            return _OPERATORS[type(operator)](_numeric(value(operand)))
        case ast.BinOp(left=left, op=operator, right=right):
            return _OPERATORS[type(operator)](_numeric(value(left)), _numeric(value(right)))
        case ast.BoolOp(op=operator, values=operands):
            return functools.reduce(
                _OPERATORS[type(operator)], [_numeric(value(v)) for v in operands]
            )
        case ast.Compare(left=left, ops=operators, comparators=rest):
            sides = [value(side) for side in (left, *rest)]
            return functools.reduce(np.logical_and, map(_compare, operators, sides, sides[1:]))
    assert isinstance(node, ast.Call)
    return _call(node, columns, learnt)
