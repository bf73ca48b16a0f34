"""Arithmetic on columns, as written in formulas and conditions.

The text is parsed, never executed. Only what `operations` lists can happen, so a config from a
stranger cannot run code.
"""

import ast
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from simcount.data.columns import Columns
from simcount.data.operations import FACTOR_FUNCTIONS, Learnt, value_of
from simcount.data.syntax import vetted_tree
from simcount.data.transforms import TRANSFORMS
from simcount.errors import InputError

__all__ = ["FACTOR_FUNCTIONS", "Expression", "Learnt", "column", "parse_expression"]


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

    def as_condition(self, is_boolean: Callable[[str], bool]) -> Expression | None:
        """The same without any I() around it, if its values are true and false."""
        if self.function == "I":
            return self.argument().as_condition(is_boolean)
        match self.tree:
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return self
            case ast.Name(id=name) if is_boolean(name):
                return self
        return None

    def as_factor(self) -> Expression:
        return parse_expression(
            f"C({self.spelt if isinstance(self.tree, ast.Name) else self.text})"
        )

    def argument(self) -> Expression:
        """The first argument of the outermost call."""
        if not (isinstance(self.tree, ast.Call) and self.tree.args):
            raise InputError(f"{self.text} needs an argument.")
        return Expression(ast.unparse(self.tree.args[0]), self.tree.args[0])

    def evaluate(self, columns: Columns, learnt: Learnt | None = None) -> Any:
        """An array, Labels, a list of arrays or a number. Transforms add to `learnt`."""
        try:
            with np.errstate(all="ignore"):
                value = value_of(self.tree, columns, {} if learnt is None else learnt)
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
    tree = vetted_tree(text)
    expression = Expression(text, tree)
    if expression.function in ("I", "offset") and len(cast(ast.Call, tree).args) != 1:
        raise InputError(f"Cannot use {text!r}: {expression.function}() takes one argument.")
    return expression
