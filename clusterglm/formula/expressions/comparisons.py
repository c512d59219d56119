"""`==`, `<` and `%in%`. As in R, a comparison with a missing value is missing; %in% never is."""

import ast
import datetime as dt
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.levels import in_order, is_number, label_codes
from clusterglm.data.matching import as_spelled_in, as_text, places_of, value_of
from clusterglm.formula.expressions.values import (
    AsFactor,
    Miscalculation,
    as_list,
    as_truths,
    is_categorical,
    plain,
)

_SIGNS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


def compare(sign: type, left: Any, right: Any) -> Any:
    if sign is ast.In:
        return as_truths(_is_among(pd.Series(plain(left)), as_list(plain(right))))
    if np.ndim(plain(left)) == 0:
        if np.ndim(plain(right)) == 0:
            return _SIGNS[sign](plain(left), plain(right))
        sign, left, right = _MIRRORED.get(sign, sign), right, left
    is_equality = sign in (ast.Eq, ast.NotEq)
    column = _column(left, is_equality)
    if np.ndim(plain(right)):
        other = _column(right, is_equality)
        if is_equality and (is_categorical(column) or is_categorical(other)):
            column, other = column.astype(object), other.astype(object)
        result = _SIGNS[sign](column, other)
    elif pd.isna(other := plain(right)) or column.isna().all():
        result = np.zeros(len(column), bool)
    elif is_equality and (isinstance(left, AsFactor) or column.dtype.kind == "O"):
        result = _is_among(column, [other]) == (sign is ast.Eq)
    else:
        result = _SIGNS[sign](column, _in_type_of(column, other))
    result = as_truths(result)
    result[np.asarray(pd.isna(column) | pd.isna(other))] = pd.NA
    return result


def in_categories(values: Any, order: list[Any]) -> pd.Categorical:
    """The values as ordered categories. One that is not among them is an error."""
    found = label_codes(values)
    codes = np.array([*places_of(found.labels, order, absent=-2), -1])[found.codes]
    if codes.min(initial=0) == -2:
        stray = found.labels[found.codes[codes.argmin()]]
        raise Miscalculation(f"{stray!r} is not among its ordered levels")
    return pd.Categorical.from_codes(codes, order, ordered=True)


def _column(value: Any, is_equality: bool) -> pd.Series:
    """A factor is compared in the order of its levels, if the formula gave them."""
    column = pd.Series(plain(value), copy=False).reset_index(drop=True)
    if is_equality:
        return column
    if isinstance(value, AsFactor) and value.listed:
        return pd.Series(in_categories(column, list(dict.fromkeys(value.listed))))
    if is_categorical(column) and not column.cat.ordered:
        order = column.cat.categories.tolist()
        if order == in_order(order):  # the levels' order and the values' agree
            return pd.Series(np.asarray(column))
    return column


def _is_among(column: pd.Series, options: list[Any]) -> np.ndarray:
    """Beside text a number is written as R writes it, so 7 is "7" and no other code, "007"."""
    codes, labels, _ = label_codes(column)
    known = [option for option in options if pd.isna(option) is not True]
    written = [as_text(option) if is_number(option) else option for option in known]
    places = zip(labels, places_of(labels, written), places_of(labels, known), strict=True)
    hits = [(text if isinstance(label, str) else value) >= 0 for label, text, value in places]
    return np.array([*hits, len(known) < len(options)])[codes]


def _in_type_of(column: pd.Series, value: Any) -> Any:
    if is_categorical(column):
        return as_spelled_in(column.cat.categories.tolist(), [value])[0]
    if column.dtype.kind == "M" and isinstance(value, dt.date):
        return pd.Timestamp(value)
    if column.dtype.kind in "biuf" and isinstance(value, str):
        if not isinstance(number := value_of(value), int | float):
            raise Miscalculation(f"it compares numbers with the text {value!r}")
        return number
    return value
