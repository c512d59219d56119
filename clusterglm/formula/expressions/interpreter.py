"""Walking an expression's tree over columns. Nothing is handed to `eval`."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.sources import Data
from clusterglm.formula.expressions.comparisons import compare, in_categories
from clusterglm.formula.expressions.format_1 import FIRST_MEANINGS
from clusterglm.formula.expressions.functions import CONSTANTS, FUNCTIONS, SUMMARIES
from clusterglm.formula.expressions.namespace import (
    is_built_in,
    lacks_levels,
    listed,
    name_called,
    order_key,
    settings_of,
)
from clusterglm.formula.expressions.transforms import TRANSFORMS, Transform
from clusterglm.formula.expressions.values import Miscalculation, as_numbers, as_truths, levels_in

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Div: np.divide,
    ast.Pow: np.power,
}


class Evaluation:
    """One walk over one table.

    `bound` holds what names took from the caller. `learned` holds, for each call that learned
    from the training rows, its transform's state, its levels or its value. Unless `revised`,
    functions have their first meanings.
    """

    def __init__(
        self,
        data: Data,
        columns: tuple[str, ...],
        bound: Mapping[str, Any],
        learned: Mapping[ast.Call, Any],
        revised: bool,
    ) -> None:
        self.data, self.columns, self.bound, self.learned = data, columns, bound, learned
        self._meanings = {} if revised else FIRST_MEANINGS
        self._pairings = 0  # how often values have been read in the order of the data's rows

    def rows(self, node: ast.AST) -> Any:
        """A value that is paired with the data's rows. A caller's Series is paired by its index.

        What is computed from columns is in their order already, unless a method has sorted it.
        """
        before, value = self._pairings, self(node)
        if not isinstance(value, pd.Series | pd.DataFrame) or len(value) != len(self.data):
            return value
        if self._pairings == before and not is_built_in(name_called(node)):
            self._pairings += 1
            return self.data.aligned(ast.unparse(node), value)
        if value.index is self.data.index or not isinstance(node, ast.Call):
            return value
        if not is_built_in(name_called(node)) and _is_reordered(value.index, self.data.index):
            return value.reindex(self.data.index)
        return value.set_axis(self.data.index)

    def __call__(self, node: ast.AST | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant():
                return node.value
            case ast.Name() if node.id in self.columns:
                return self._column(node.id)
            case ast.Name():
                return self.bound.get(node.id, CONSTANTS.get(node.id, listed(node.id)))
            case ast.List():
                return [self(item) for item in node.elts]
            case ast.Tuple():
                return tuple(map(self, node.elts))
            case ast.Dict():
                return {self(k): self(v) for k, v in zip(node.keys, node.values, strict=True)}
            case ast.Call():
                return self._call(node)
            case ast.BinOp():
                return _arithmetic(type(node.op), self.rows(node.left), self.rows(node.right))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                return _arithmetic(
                    ast.Mult, self.rows(node.operand), -1 if isinstance(node.op, ast.USub) else 1
                )
            case ast.UnaryOp():
                return ~as_truths(self.rows(node.operand))
            case ast.BoolOp(values=[first, second]):
                join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
                return join(as_truths(self.rows(first)), as_truths(self.rows(second)))
            case ast.Compare(ops=[sign], comparators=[right]):
                other = self(right) if isinstance(sign, ast.In) else self.rows(right)
                return compare(type(sign), self.rows(node.left), other)
            case ast.Attribute():
                return getattr(self._with_methods(self(node.value)), node.attr)
            case ast.Subscript():
                return self(node.value)[self(node.slice)]
            case ast.Slice():
                return slice(self(node.lower), self(node.upper), self(node.step))
        raise Miscalculation("it uses syntax that a formula does not have")

    def _column(self, name: str) -> pd.Series:
        """With the order that it had in training, if the expression relies on that."""
        column, order = self.data[name], self.bound.get(order_key(name))
        self._pairings += 1
        if order is None:
            return column
        return pd.Series(in_categories(column, order), column.index, name=name)

    def _call(self, node: ast.Call) -> Any:
        name = name_called(node)
        if transform := self.transform_of(node):
            x = self.rows(node.args[0])
            return transform.apply(x if transform.on_labels else as_numbers(x), self.learned[node])
        if node in self.learned and not lacks_levels(node):
            return self.learned[node]
        if name == "Q":
            return self._column(self(node.args[0]))
        # A column called C or log does not hide the function.
        if name is None:
            function = self(node.func)
        else:
            function = self.bound.get(name) or self._meanings.get(name) or listed(name)
        arguments, options = self.arguments(node)
        if name not in FUNCTIONS or name in self.bound:
            arguments = [self._with_methods(argument) for argument in arguments]
        if lacks_levels(node) and name not in self.bound:
            # Format 1 kept the levels as the order of the column.
            options["levels"] = self.learned.get(node) or levels_in(arguments[0])
        return function(*arguments, **options)

    def transform_of(self, node: ast.Call) -> Transform | None:
        name = name_called(node)
        return None if name is None or name in self.bound else TRANSFORMS.get(name)

    def arguments(self, node: ast.Call, skip: int = 0) -> tuple[list[Any], dict[str, Any]]:
        name, settings = name_called(node), settings_of(node)

        def read(argument: ast.expr) -> Any:
            # A method such as map() takes a Series as a table to look values up in.
            is_paired = name is not None and name not in SUMMARIES and argument not in settings
            return self.rows(argument) if is_paired else self(argument)

        options = {keyword.arg or "": read(keyword.value) for keyword in node.keywords}
        return [read(argument) for argument in node.args[skip:]], options

    def _with_methods(self, value: Any) -> Any:
        """A column as a Series, which is what a user's own function or method expects."""
        is_array = isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray)
        if is_array and value.shape == (len(self.data),):
            return pd.Series(value, self.data.index)
        return value


def _is_reordered(index: pd.Index, rows: pd.Index) -> bool:
    """Whether an index has the rows' labels in another order. A fresh 0, 1, 2, … labels nothing."""
    is_fresh = isinstance(index, pd.RangeIndex) and index.start == 0
    return not (is_fresh or index.equals(rows)) and index.is_unique and rows.isin(index).all()


def _arithmetic(sign: type, left: Any, right: Any) -> Any:
    """In floats, which cannot wrap around; whole numbers stay whole where that is exact."""
    result = _ARITHMETIC[sign](as_numbers(left), as_numbers(right))
    whole = all(
        isinstance(x, int) or getattr(getattr(x, "dtype", 0), "kind", "") in ("i", "u")
        for x in (left, right)
    )
    if whole and sign not in (ast.Div, ast.Pow) and np.all(np.abs(result) < 2**53):
        result = result.astype(np.int64)
    return result.item() if result.ndim == 0 else result
