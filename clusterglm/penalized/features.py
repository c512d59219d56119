"""From a formula and a table to the solver's matrix, quickly even with thousands of columns.

The formula layer reads one variable at a time, which on wide data takes longer than the lasso
itself. So columns that need nothing from it (finite numbers, each a term on its own) are copied in
one block, and it is left the rest.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from clusterglm.data import Block, Data, Scope
from clusterglm.data.rows import ENTRIES_AT_ONCE
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Formula, Numeric, Recipe, Training, Variable, learn
from clusterglm.formula.expressions.expression import Expression
from clusterglm.formula.lexer import unquote

GROUPS = "(groups)"  # the key of the groups among a block's values
FEWEST_IN_BLOCK = 32  # columns; fewer are as quick one at a time
MAX_CELLS = 2_000_000_000  # 16 GB


@dataclass(frozen=True)
class FeatureRows:
    """The usable rows of a table."""

    x: ndarray  # columns × rows; column 0 is the intercept
    block: Block
    indices: ndarray  # of these rows in the table
    index: pd.Index  # of the whole table

    def reorder(self, order: ndarray) -> FeatureRows:
        """Return the rows in this order. `x` is permuted in place, since a copy may not fit."""
        step = 1 + ENTRIES_AT_ONCE // len(order)
        for start in range(0, len(self.x), step):
            self.x[start : start + step] = self.x[start : start + step].take(order, axis=1)
        return replace(self, block=self.block[order], indices=self.indices[order])

    @property
    def weights(self) -> ndarray:
        given = self.block.weights
        return np.ones(self.block.size) if given is None else np.array(given, dtype=float)

    @property
    def offset(self) -> ndarray:
        given = self.block.offset
        return np.zeros(self.block.size) if given is None else np.array(given, dtype=float)


def column_names(recipe: Recipe) -> list[str]:
    """The names of the matrix's columns. There is always an intercept."""
    return ["Intercept"] * (not recipe.formula.intercept) + recipe.design.names


def learn_sample(
    formula: Formula, data: Data, scope: Scope, extra: Mapping[str, Variable], **options: Any
) -> tuple[Recipe, FeatureRows, Training]:
    """The recipe, the rows to fit, and the training that the checks on data should see."""
    plain, numbers = _plain_columns(formula, data)
    formula.refuse_random("The lasso")
    training = learn(_without(formula, plain), data, scope, extra=extra, **options)
    variables = {text: Numeric(text, Expression(text, (name,))) for text, name in plain.items()}
    # A term that learned groups now goes by their name.
    formula = _renamed(formula, training.recipe.formula.calls)
    recipe = replace(
        training.recipe, formula=formula, variables={**training.recipe.variables, **variables}
    )
    if not recipe.design.has_constant:
        raise ClusterGLMError(
            "The lasso always fits an unpenalised intercept. Remove the 0 or -1 from the formula."
        )
    assert isinstance(training.rows, Block)
    usable = np.ones(len(data), dtype=bool) if training.used is None else training.used
    x = _matrix(recipe, training.recipe, training.rows, plain, numbers, usable)
    sample = FeatureRows(x, training.rows, np.flatnonzero(usable), data.index)
    # Only whole numbers can be labels in disguise, so most blocks need no checks.
    if not (numbers[:, usable.argmax()] % 1).all():
        values = dict(zip(plain, numbers if usable.all() else numbers[:, usable], strict=True))
        rows = replace(sample.block, values=sample.block.values | values)
        training = replace(training, recipe=recipe, rows=rows)
    return recipe, sample, training


def read_sample(
    recipe: Recipe, data: Data, grouping: Variable | None = None, outcomes: bool = False
) -> FeatureRows:
    """The complete rows of any table, with their groups, and the response if `outcomes`."""
    plain, numbers = _plain_columns(recipe.formula, data, recipe.design.factors)
    rest = replace(recipe, formula=_without(recipe.formula, plain))
    block, usable = rest.encode(data, outcomes)
    if grouping:
        codes = grouping.encode(data)
        block = replace(block, values=block.values | {GROUPS: codes[usable]})[codes[usable] >= 0]
        usable &= codes >= 0
    return FeatureRows(
        _matrix(recipe, rest, block, plain, numbers, usable),
        block,
        np.flatnonzero(usable),
        data.index,
    )


def _plain_columns(
    formula: Formula, data: Data, factors: Mapping[str, Any] | None = None
) -> tuple[dict[str, str], ndarray]:
    """The variables that can be copied in a block, each with its column, and that block."""
    uses = Counter(text for term in formula.terms for text in term)
    alone = {
        unquote(text): text
        for text, *others in formula.terms
        if not others and uses[text] == 1 and text not in (factors or ())
        if text not in formula.powered
        if text.startswith("`") or text.replace(".", "_").isidentifier()
    }
    if len(alone) < FEWEST_IN_BLOCK:
        return {}, np.empty((0, len(data)))
    frame = data.to_frame()
    names = list(map(str, frame.columns.tolist()))
    copies = Counter(names)
    kinds = [dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in frame.dtypes.tolist()]
    places = {
        name: place
        for place, (name, kind) in enumerate(zip(names, kinds, strict=True))
        if kind in "iuf" and copies[name] == 1
    }
    found = [name for name in alone if name in places]
    numbers = frame.iloc[:, [places[name] for name in found]].to_numpy(dtype=float).T
    # Missing, infinite and enormous values are the formula layer's to drop or refuse.
    with np.errstate(all="ignore"):
        finite = np.einsum("ij,ij->i", numbers, numbers) < 1e280
    plain = {alone[name]: name for name, ok in zip(found, finite.tolist(), strict=True) if ok}
    return plain, numbers if finite.all() else numbers[finite]


def _renamed(formula: Formula, calls: tuple[tuple[str, str], ...]) -> Formula:
    names = {text: name for name, text in calls}
    terms, written = (
        tuple(tuple(names.get(text, text) for text in term) for term in some) if calls else some
        for some in (formula.terms, formula.written)
    )
    return replace(formula, terms=terms, written=written, calls=calls)


def _without(formula: Formula, plain: Mapping[str, str]) -> Formula:
    terms, written = (
        tuple(term for term in some if term[0] not in plain)
        for some in (formula.terms, formula.written)
    )
    return replace(formula, terms=terms, written=written)


def limit_cells(rows: int, columns: int) -> None:
    """Refuse a matrix that memory is unlikely to hold."""
    if rows * columns > MAX_CELLS:
        raise ClusterGLMError(
            f"The lasso would hold {rows:,} rows of {columns:,} columns, and its limit "
            f"is {MAX_CELLS:,} cells. Drop a factor with many levels, or use fewer rows."
        )


def _matrix(
    whole: Recipe,
    rest: Recipe,
    block: Block,
    plain: Mapping[str, str],
    numbers: ndarray,
    usable: ndarray,
) -> ndarray:
    """Put the plain columns and the rest's columns in the order of the whole formula."""
    design, first = whole.design, int(not whole.formula.intercept)
    limit_cells(block.size, design.width)
    starts = {part.term: span.start for part, span in design.spans.items()}
    places = np.array([starts[text,] for text in plain], dtype=np.intp)
    x = np.empty((first + design.width, block.size))
    x[0] = 1
    x[first + places] = numbers if usable.all() else numbers[:, usable]
    x[first + np.delete(np.arange(design.width), places)] = rest.matrix(block).T
    return x
