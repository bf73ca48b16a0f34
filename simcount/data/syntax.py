"""From an expression as typed, in R's spelling or Python's, to a tree of what is allowed."""

import ast
import re

import numpy as np

from simcount.data.operations import FACTOR_FUNCTIONS, FUNCTIONS, OPERATORS
from simcount.data.transforms import TRANSFORMS
from simcount.errors import InputError, suggestion

_KNOWN = (*FUNCTIONS, *TRANSFORMS, *FACTOR_FUNCTIONS, "Treatment", "offset")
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
        if type(node) not in OPERATORS and not isinstance(node, (*_STRUCTURE, ast.Load)):
            raise ValueError(f"{ast.unparse(node) or type(node).__name__!r} is not allowed")
        return super().generic_visit(node)


def vetted_tree(text: str) -> ast.expr:
    def unquoted(match: re.Match[str]) -> str:
        return f"Q({match[0][1:-1]!r})" if match[0][0] == "`" else match[0]

    try:
        source = re.sub(QUOTED, unquoted, in_python_spelling(text)).strip()
        return _Vetter().visit(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error)
        raise InputError(
            f"Cannot use {text!r}: {cause}{'' if cause[-1:] in '.?' else '.'}"
        ) from None
