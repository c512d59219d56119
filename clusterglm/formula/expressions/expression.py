"""One operand of a formula, frozen so that it means the same on any rows.

Learning settles what each name is, keeps the caller's values, and keeps whatever was computed from
the training rows as a whole: `scale(x)`, a spline's knots, the `mean(x)` in `I(x - mean(x))`.
"""

import ast
import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.levels import label_codes
from clusterglm.data.sources import Data, Scope, Source, as_data
from clusterglm.errors import ClusterGLMError
from clusterglm.formula.expressions.factors import MISSING_LEVEL
from clusterglm.formula.expressions.format_1 import FIRST_MEANINGS
from clusterglm.formula.expressions.functions import SUMMARIES
from clusterglm.formula.expressions.interpreter import Evaluation
from clusterglm.formula.expressions.lumping import People, label_sizes
from clusterglm.formula.expressions.namespace import (
    MAKE_FACTORS,
    TAKE_LABELS,
    Resolver,
    SplitAttributes,
    categories_of,
    is_built_in,
    lacks_levels,
    name_called,
    order_key,
)
from clusterglm.formula.expressions.parser import parse_operand
from clusterglm.formula.expressions.transforms import TRANSFORMS, FiniteValues
from clusterglm.formula.expressions.values import (
    Miscalculation,
    as_numbers,
    is_categorical,
    levels_in,
    plain,
)


@dataclass(eq=False)
class Expression:
    text: str
    columns: tuple[str, ...] = ()
    bound: dict[str, Any] = field(default_factory=dict)
    learned: dict[int, Any] = field(default_factory=dict)  # by position in `calls`
    by_row: bool = True  # whether a row's value depends on that row alone
    revised: bool = True  # false for one that was saved with the functions' first meanings

    @functools.cached_property
    def tree(self) -> ast.expr:
        return SplitAttributes(self.columns, self.bound).visit(parse_operand(self.text))

    @functools.cached_property
    def calls(self) -> list[ast.Call]:
        """Every call, inner ones first."""
        if isinstance(self.tree, ast.Name):
            return []
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)][::-1]

    @property
    def column(self) -> str | None:
        """The data column, if this is just that column or a factor made of its values."""
        node = self.tree
        while isinstance(node, ast.Call) and node.args and _keeps_labels(node):
            node = node.args[0]
        is_column = isinstance(node, ast.Name) or name_called(node) == "Q"
        return self.columns[0] if is_column and self.columns else None

    @classmethod
    def learn(
        cls, text: str, source: Source, scope: Scope, people: People | None = None
    ) -> Expression:
        with blaming(text):
            names = Resolver(tree := parse_operand(text), source, scope)
            expression = cls(text, tuple(names.columns), names.bound)
            expression.tree = SplitAttributes(expression.columns, names.bound).visit(tree)
            categories = expression._categories_seen_by_python(source)
            expression.bound |= categories
            for position, call in enumerate(expression.calls):
                expression._learn_call(position, call, source, people)
            if categories:
                expression._forget_if_unused(categories, source.sample)
            if not expression._is_listed():
                expression.by_row = expression._same_on_a_few_rows(source.sample)
            if not expression.by_row and not isinstance(source, Data):
                raise _needs_all_rows(text)
        return expression

    def evaluate(self, data: Data) -> Any:
        if self not in data.memo:
            with blaming(self.text):
                data.memo[self] = self._walk(data).rows(self.tree)
        return data.memo[self]

    def evaluate_node(self, node: ast.expr, data: Data) -> Any:
        """Return the value of `node`, a subtree of `tree`."""
        with blaming(self.text):
            return self._walk(data).rows(node)

    def reads_columns(self, node: ast.expr) -> bool:
        """Whether the subtree `node` varies by row. A learned summary, `mean(x)`, does not."""
        return any(
            name_called(x) == "Q" or (isinstance(x, ast.Name) and x.id in self.columns)
            for x in self._live_nodes(node)
        )

    def require_replayable(self) -> None:
        if not self.by_row:
            raise ClusterGLMError(
                f"{self.text} depends on all the training rows together, so it cannot be computed "
                "for other rows. Make it a column, or use scale(), center(), poly() or cut()."
            )

    def _walk(self, data: Data) -> Evaluation:
        learned = {self.calls[position]: state for position, state in self.learned.items()}
        return Evaluation(data, self.columns, self.bound, learned, self.revised)

    def _learn_call(
        self, position: int, call: ast.Call, source: Source, people: People | None
    ) -> None:
        name, walk = name_called(call), self._walk(source.sample)
        if transform := walk.transform_of(call):
            arguments, options = walk.arguments(call, skip=1)
            first = (
                label_sizes(source, lambda data: self._walk(data).rows(call.args[0]), people)
                if transform.on_labels
                else self._first_argument(call, source)
            )
            self.learned[position] = transform.learn(first, *arguments, **options)
        elif lacks_levels(call) and name not in self.bound:
            self.learned[position] = self._levels_before_labels(call, source)
        elif name in SUMMARIES or name in self.bound or not is_built_in(name):
            value = walk(call)
            is_short = np.ndim(value) == 1 and len(value) != len(source.sample)  # knots, say
            if name in SUMMARIES or np.isscalar(value) or (is_short and call is not self.tree):
                uses_rows = any(
                    isinstance(n, ast.Name) and n.id in self.columns for n in ast.walk(call)
                )
                if uses_rows and not isinstance(source, Data):
                    raise _needs_all_rows(f"{name or self.text}()")
                self.learned[position] = list(value) if np.ndim(value) else value

    def _levels_before_labels(self, call: ast.Call, source: Source) -> list[Any]:
        exclude = [keyword for keyword in call.keywords if keyword.arg == "exclude"]
        unlabelled = ast.Call(ast.Name("factor"), call.args, exclude)
        data = source.gather(
            self.columns, lambda part: label_codes(plain(self._walk(part)(unlabelled))).first_rows()
        )
        levels = levels_in(self._walk(data)(unlabelled))
        is_added = exclude and pd.isna(plain(self._walk(data).rows(call.args[0]))).any()
        return [np.nan if is_added and level == MISSING_LEVEL else level for level in levels]

    def _categories_seen_by_python(self, source: Source) -> dict[str, list[Any]]:
        """`f.cat.codes` depends on the categories, which new rows may not share."""
        if isinstance(self.tree, ast.Name) or self._is_listed():
            return {}
        return {
            order_key(name): categories_of(source, name)
            for name in self.columns
            if is_categorical(source.sample[name]) and order_key(name) not in self.bound
        }

    def _forget_if_unused(self, categories: dict[str, list[Any]], data: Data) -> None:
        """If plain values give the same answer, new rows are free to hold other values."""
        free = replace(self, bound={k: v for k, v in self.bound.items() if k not in categories})
        columns = {name: data[name] for name in self.columns}
        columns |= {k: x.astype(object) for k, x in columns.items() if order_key(k) in categories}
        if free._gives(np.asarray(plain(self.evaluate(data))), as_data(columns)):
            self.bound = free.bound
            del data.memo[self]

    def _first_argument(self, call: ast.Call, source: Source) -> FiniteValues:
        def finite(data: Data) -> np.ndarray:
            values = as_numbers(self._walk(data).rows(call.args[0]))
            if values.ndim != 1:
                raise Miscalculation(f"{name_called(call)}() takes one column")
            return values[np.isfinite(values)]

        def whole() -> np.ndarray:
            if not isinstance(source, Data):
                raise _needs_all_rows(f"Placing the knots of {name_called(call)}()")
            return finite(source)

        return FiniteValues(
            lambda summarise: source.total(lambda data: summarise(finite(data))), whole
        )

    def _live_nodes(self, root: ast.expr | None = None) -> Iterator[ast.AST]:
        """The nodes that are still evaluated, now that summaries have their values."""
        learned = (self.calls[position] for position in self.learned)
        frozen = [
            call
            for call in learned
            if name_called(call) not in TRANSFORMS and not lacks_levels(call)
        ]
        waiting: list[ast.AST] = [root or self.tree]
        while waiting:
            node = waiting.pop()
            if node not in frozen:
                yield node
                waiting += ast.iter_child_nodes(node)

    def _is_listed(self) -> bool:
        """Whether this is only arithmetic and listed functions, on columns and plain values."""
        return not any(
            isinstance(node, ast.Attribute | ast.Subscript)
            or (isinstance(node, ast.Call) and not is_built_in(name_called(node)))
            or (isinstance(node, ast.Name) and not _is_plain(self.bound.get(node.id)))
            for node in self._live_nodes()
        )

    def _same_on_a_few_rows(self, data: Data) -> bool:
        whole, count = np.asarray(plain(self.evaluate(data))), len(data)
        if whole.ndim == 0 or len(whole) != count or count < 2:
            return True
        scattered = np.linspace(count - 1, 0, min(7, count // 2), dtype=int)
        # A cap, a rank or a code shows at the ends, and a filled gap at the gap.
        telling = [count // 2, *_ends(whole)]
        for name in self.columns:
            telling += [data[name].isna().to_numpy().argmax(), *_ends(data[name].to_numpy())]
        trials = (scattered, *np.unique(telling)[:, None])
        return all(self._gives(whole[rows], data.subset(self.columns, rows)) for rows in trials)

    def _gives(self, expected: np.ndarray, data: Data) -> bool:
        try:
            found = np.asarray(plain(self.evaluate(data)))
            frames = pd.DataFrame(found), pd.DataFrame(expected)
            pd.testing.assert_frame_equal(*frames, check_dtype=False, atol=0)
        except ClusterGLMError, AssertionError, ValueError:
            return False
        return True

    def to_dict(self) -> dict[str, Any]:
        if not (self._is_listed() and self.by_row):
            raise ClusterGLMError(
                f"{self.text} cannot be saved, because opening a saved model runs no code of "
                "yours. Make it a column, write it with arithmetic and the listed functions, or "
                "use pickle."
            )
        bound = {name: value for name, value in self.bound.items() if _is_plain(value)}
        learned = [[position, state] for position, state in self.learned.items()]
        content = {"text": self.text, "columns": self.columns, "bound": bound, "learned": learned}
        is_revised = self.revised and any(name_called(c) in FIRST_MEANINGS for c in self.calls)
        return content | {"revised": True} if is_revised else content

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Expression:
        expression = cls(
            content["text"],
            tuple(content["columns"]),
            content["bound"],
            dict(content["learned"]),
            revised=content.get("revised", False),
        )
        if not expression._is_listed():
            raise ClusterGLMError(
                f"The saved model contains {expression.text}, which is more than arithmetic and "
                "the listed functions. It was not written by save() and will not be run."
            )
        return expression


def constant(text: str, scope: Scope) -> Any:
    """The value of an argument that involves no column, such as the 3 of `k=3`."""
    nothing = as_data({})
    return Expression.learn(text, nothing, scope).evaluate(nothing)


@contextlib.contextmanager
def blaming(text: str) -> Iterator[None]:
    """Whatever goes wrong inside an operand, a user's own function included, is put down to it."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ClusterGLMError:
        raise
    except Exception as error:
        cause = re.sub(
            r"^\S*(<lambda>|_\w+|learn)\(\)", "it", str(error).partition("\n")[0].rstrip(".")
        )
        raise ClusterGLMError(
            f"{text[:200]} cannot be computed: {cause}. Check its arguments and its columns' types."
        ) from error


def _needs_all_rows(what: str) -> ClusterGLMError:
    return ClusterGLMError(
        f"{what} needs all rows at once, which Dask data does not allow. Compute the value first "
        "and write it into the formula (knots=[...] for a spline), or make it a column."
    )


def _keeps_labels(call: ast.Call) -> bool:
    """Whether the call makes a factor whose levels are its first argument's own values."""
    renames = name_called(call) in TAKE_LABELS and (
        call.args[2:] or "labels" in [k.arg for k in call.keywords]
    )
    return name_called(call) in MAKE_FACTORS and not renames


def _ends(values: np.ndarray) -> list[int]:
    """The rows of the least and greatest number, or of the last label to appear."""
    first = values.reshape(len(values), -1)[:, 0]
    if first.dtype.kind not in "biuf":
        with contextlib.suppress(TypeError):  # lists, say
            return [pd.factorize(first)[0].argmax()]
        return []
    return [] if np.isnan(first).all() else [int(np.nanargmin(first)), int(np.nanargmax(first))]


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim < 2 or len(value) == value.shape[1] + 1  # knots, levels or a contrast
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or np.isscalar(value)
