"""What each name in an operand refers to: a column, a listed function, or the caller's value."""

import ast
import copy
from collections.abc import Container
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.sources import Data, Scope, Source
from clusterglm.errors import ClusterGLMError, suggestion
from clusterglm.formula.expressions.functions import CONSTANTS, FUNCTIONS, SUMMARIES, numpy_function
from clusterglm.formula.expressions.transforms import TRANSFORMS

_LEARNERS = {"kmeans", "kmedians", "hclust", "mixture", "spectral", "tree"}
TAKE_LABELS = {"factor", "as.factor", "ordered"}
MAKE_FACTORS = {*TAKE_LABELS, "C", "relevel", "addNA"}
_VECTORS = (list, range, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
_ALWAYS_IN_SCOPE = {"np": np, "pd": pd, "int": int, "float": float, "str": str, "bool": bool}


def listed(name: str | None) -> Any:
    """The package's own function of that name, other than a transform; None if there is none."""
    return name and (FUNCTIONS.get(name) or SUMMARIES.get(name) or numpy_function(name))


def is_built_in(name: str | None) -> bool:
    return name == "Q" or name in TRANSFORMS or bool(listed(name))


def name_called(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def order_key(column: str) -> str:
    """Where a column's levels are kept among the bound values. No formula can spell it."""
    return f"`{column}"


def lacks_levels(call: ast.Call) -> bool:
    """Whether this is factor(x, labels=...), whose labels go with the training rows' levels."""
    given = {keyword.arg for keyword in call.keywords} & {"labels", "levels"}
    return name_called(call) in TAKE_LABELS and len(call.args) == 1 and given == {"labels"}


def categories_of(source: Source, name: str) -> list[Any]:
    return source.gather([name], lambda _: slice(0))[name].cat.categories.tolist()


class Resolver:
    """Sorts a tree's names into `columns` of the data and values `bound` from the caller."""

    def __init__(self, tree: ast.expr, source: Source, scope: Scope) -> None:
        self._source, self._scope = source, scope
        self.columns: dict[str, None] = {}
        self.bound: dict[str, Any] = {}
        called, settings = set(), set()
        for node in ast.walk(tree):  # a node comes before its parts
            settings |= set(settings_of(node))
            if isinstance(node, ast.Call):
                called.add(node.func)
                if not node.args and (name_called(node) == "Q" or name_called(node) in TRANSFORMS):
                    raise ClusterGLMError(
                        f"{name_called(node)}() needs a column, as its first argument."
                    )
                if name_called(node) == "Q":
                    self.columns[ast.literal_eval(node.args[0])] = None
            elif isinstance(node, ast.Name) and node in called:
                self._function(node.id)
            elif isinstance(node, ast.Name):
                self._value(node.id, is_whole_term=node is tree, is_setting=node in settings)
        if not isinstance(tree, ast.Name):
            self._keep_orders(tree)

    def _keep_orders(self, tree: ast.expr) -> None:
        """New rows may lack the order of levels that a comparison relies on."""
        if any(isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for node in ast.walk(tree)):
            for name in self.columns:
                if getattr(self._source.sample[name].dtype, "ordered", False):
                    self.bound[order_key(name)] = categories_of(self._source, name)

    def _function(self, name: str) -> None:
        theirs = self._from_caller(name)
        if is_built_in(name):
            # `from math import log` does not change R's log, but a function they wrote does.
            if isinstance(theirs, FunctionType) and theirs.__module__ == self._scope.get(
                "__name__"
            ):
                self.bound[name] = theirs
        elif column := self._column_with_attribute(name):
            self.columns[column] = None
        elif callable(theirs):
            self.bound[name] = theirs
        elif name in _LEARNERS:
            raise ClusterGLMError(
                f"{name}() must be a term of a model formula, not part of a calculation. Its "
                "contrasts take reference=, or add its labels as a column."
            )
        elif name == "Error":
            raise ClusterGLMError(
                "Write aov's Error(block / plot) as a random term: + (1 | block / plot)."
            )
        else:
            known = [*FUNCTIONS, *TRANSFORMS, *SUMMARIES]
            raise ClusterGLMError(f"There is no function {name}(). {suggestion(name, known)}")

    def _value(self, name: str, is_whole_term: bool, is_setting: bool) -> None:
        source = self._source
        column = name if name in source else self._column_with_attribute(name)
        if column is not None:
            self.columns[column] = None
            return
        theirs = self._from_caller(name)
        is_vector = isinstance(theirs, _VECTORS) and getattr(theirs, "ndim", 1) == 1
        if is_vector and not is_setting and isinstance(source, Data) and len(theirs) == len(source):
            source.attach(name, theirs)
            self.columns[name] = None
        elif is_whole_term and source.names and np.ndim(theirs) != 2:
            raise self._no_column(name)  # a stray variable of the same name is not a term
        elif isinstance(FUNCTIONS.get(name), type) or (
            name in CONSTANTS and name not in self._scope
        ):
            return  # a coding such as Sum, or a constant such as pi
        elif theirs is None:
            raise self._no_column(name)
        elif is_vector or isinstance(theirs, set):
            self.bound[name] = list(theirs)
        else:
            self.bound[name] = theirs if callable(theirs) else copy.copy(theirs)

    def _no_column(self, name: str) -> ClusterGLMError:
        return ClusterGLMError(
            f"There is no column {name!r}. {suggestion(name, self._source.names)}"
        )

    def _column_with_attribute(self, name: str) -> str | None:
        column, attributes = _split_at_column(name, self._source)
        return (
            column if attributes and hasattr(self._source.sample[column], attributes[0]) else None
        )

    def _from_caller(self, name: str) -> Any:
        head, *attributes = name.split(".")
        value = self._scope.get(head, _ALWAYS_IN_SCOPE.get(head))
        for attribute in attributes:
            value = getattr(value, attribute, None)
        return value


def settings_of(node: ast.AST) -> list[ast.expr]:
    """The parts that are never one value a row, however long they are: levels, knots, options."""
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In):
        return node.comparators
    if isinstance(node, ast.Call) and name_called(node) in (*TRANSFORMS, *MAKE_FACTORS):
        return [*node.args[1:], *(keyword.value for keyword in node.keywords)]
    return []


class SplitAttributes(ast.NodeTransformer):
    """Turns the one name `Heart.rate.mean` into a column and its method."""

    def __init__(self, columns: Container[str], bound: Container[str]) -> None:
        self._columns, self._bound = columns, bound

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._columns or node.id in self._bound or listed(node.id):
            return node
        column, attributes = _split_at_column(node.id, self._columns)
        result: ast.expr = ast.Name(column)
        for attribute in attributes:
            result = ast.Attribute(result, attribute)
        return result


def _split_at_column(name: str, columns: Container[str]) -> tuple[str, list[str]]:
    """The longest dotted start of a name that is a column, and the rest; else the name alone."""
    pieces = name.split(".")
    for count in range(len(pieces) - 1, 0, -1):
        if (start := ".".join(pieces[:count])) in columns:
            return start, pieces[count:]
    return name, []
