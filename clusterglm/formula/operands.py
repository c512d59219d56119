"""An operand's values on some rows: as numbers, or as labels with integer codes."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.columns import typed
from clusterglm.data.levels import Labelled, is_number, label_codes
from clusterglm.data.sources import Data, Source
from clusterglm.errors import ClusterGLMError
from clusterglm.formula.expressions.expression import Expression, blaming
from clusterglm.formula.expressions.values import AsFactor, plain


def column_of(expression: Expression, data: Data) -> Any:
    """The expression's values as an array with one entry, or one row, per row of data."""
    value = plain(expression.evaluate(data))
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
        value = pd.Series(value, dtype=object)
    if isinstance(value, pd.Series):
        value = value if expression.column else typed(value)
        value = value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array
    elif not isinstance(value, pd.api.extensions.ExtensionArray):
        value = np.asarray(value)
    if value.ndim == 2 and value.shape[1] == 1:
        value = value[:, 0]
    if value.ndim not in (1, 2) or len(value) != len(data):
        raise ClusterGLMError(
            f"{expression.text} must give one value for each of the {len(data):,} rows, but has "
            f"shape {value.shape}. Build it from the data's columns."
        )
    return value


def is_labels(expression: Expression, data: Data) -> bool:
    """Text, categories, booleans and anything in C() are labels."""
    if isinstance(expression.evaluate(data), AsFactor):
        return True
    values = column_of(expression, data)
    if values.dtype == object and values.ndim == 1:
        return not all(map(is_number, labelled(expression, data).labels))
    return values.ndim == 1 and values.dtype.kind in "bOUS"


def numbers_of(expression: Expression, data: Data) -> np.ndarray:
    """Numbers in the type they came in, so that nothing is copied; NaN where missing."""
    values, text = column_of(expression, data), expression.text
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    if held := {"M": "dates", "m": "durations", "c": "complex numbers"}.get(values.dtype.kind):
        raise ClusterGLMError(
            f"{text} holds {held}. Convert it to a number (dates to days since some start), "
            f"or write C({text}) to make each value a level."
        )
    if values.dtype.kind in "biuf":
        return values.to_numpy(dtype=float, na_value=np.nan)
    codes, labels, _ = labelled(expression, data)
    for label in labels:
        if not isinstance(label, numbers.Real | Decimal):
            raise ClusterGLMError(
                f"{text} must be numeric here, but it holds {label!r}. "
                "Correct such values or mark them missing, and convert the column to numbers."
            )
    return np.array([*labels, np.nan], dtype=float)[codes]


def labelled(expression: Expression, data: Data) -> Labelled:
    """Factorise once per table, however often it is asked for."""
    key = (expression, "labels")
    if key not in data.memo:
        values = column_of(expression, data)
        try:
            data.memo[key] = label_codes(values)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise ClusterGLMError(
                f"{expression.text} holds lists or other values that cannot be labels. "
                "Give each row one number or one label."
            ) from error
    return data.memo[key]


def label_rows(expression: Expression, source: Source) -> Data:
    """Rows in memory among which every label occurs, so that Dask needs no rules of its own."""

    def choose(part: Data) -> np.ndarray:
        gaps = [np.flatnonzero(part[name].isna())[:1] for name in expression.columns]
        return np.unique(np.concatenate([labelled(expression, part).first_rows(), *gaps]))

    return source.gather(expression.columns, choose)


def typical_rows(expression: Expression, source: Source) -> Data:
    """Rows that show the expression's type, as the first do unless they are all missing."""
    if isinstance(source, Data) or not pd.isna(column_of(expression, source.sample)).all():
        return source.sample

    def choose(part: Data) -> np.ndarray:
        missing = pd.isna(column_of(expression, part))
        return np.flatnonzero(~(missing if missing.ndim == 1 else missing.all(axis=1)))[:1]

    return source.gather(expression.columns, choose)


def levels_of(expression: Expression, source: Source) -> list[Any]:
    """The levels in order: as the formula says, or as the categories stand, or sorted."""
    data = label_rows(expression, source)
    levels, said = labelled(expression, data).levels, expression.evaluate(data)
    with blaming(expression.text):
        return said.arrange(levels) if isinstance(said, AsFactor) else levels
