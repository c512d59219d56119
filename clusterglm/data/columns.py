"""A column's type, decided once: numbers, truth values, dates, text or categories.

Each library has its own ways to hold these. pandas may keep dates and decimals as objects, and
Arrow marks a gap in integers that NumPy cannot. All become the one pandas type that means the same.
"""

import datetime as dt
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data import arrow
from clusterglm.errors import optional

_NOT_TEXT = (numbers.Real, Decimal, np.bool_, dt.date, dt.timedelta, np.datetime64)


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def from_polars(column: Any) -> pd.Series:
    optional("pyarrow", "files")
    kind = column.dtype.base_type().__name__
    if kind in ("Object", "Int128", "UInt128"):  # Arrow has none
        return typed(pd.Series(column.to_list(), dtype=object, name=column.name))
    return arrow.as_series(column.to_arrow(), declared=kind == "Enum").rename(column.name)


def typed(column: pd.Series) -> pd.Series:
    """The column itself, if its type already says what it holds.

    Examples
    --------
    >>> [typed(pd.Series(x, dtype=object)).dtype.name for x in ([None, True], [Decimal("1.5")])]
    ['boolean', 'float64']
    """
    if isinstance(column.dtype, pd.ArrowDtype):
        values = arrow.as_series(column.array.__arrow_array__())
    elif isinstance(column.dtype, pd.SparseDtype):
        return typed(column.sparse.to_dense())
    elif column.dtype == object and len(column) and not isinstance(column.iloc[0], str):
        values = _from_objects(column.to_numpy())
    else:
        return column
    return values.set_axis(column.index).rename(column.name)


def _from_objects(values: np.ndarray) -> pd.Series:
    known = ~pd.isna(values)
    kind = ""
    if isinstance(values[known.argmax()], _NOT_TEXT) and known.any():
        kind = pd.api.types.infer_dtype(values[known])
    if kind == "boolean":
        truths = np.where(known, values, False).astype(bool)
        return pd.Series(truths if known.all() else pd.arrays.BooleanArray(truths, ~known))
    filled = np.where(known, values, np.array(None)) if kind else values
    if kind in ("integer", "decimal", "floating", "mixed-integer-float"):
        return _from_numbers(filled, known, kind)
    if kind in ("date", "datetime", "datetime64"):
        zones = {getattr(moment, "tzinfo", None) for moment in values[known]}
        if zones == {None}:  # microseconds reach the year 9999, as nanoseconds do not
            return pd.Series(filled.astype("datetime64[us]"))
        return pd.Series(pd.to_datetime(filled, utc=True))
    if kind == "timedelta":
        return pd.Series(pd.to_timedelta(filled))
    return pd.Series(values, dtype=object)


def _from_numbers(values: np.ndarray, known: np.ndarray, kind: str) -> pd.Series:
    """Floats, unless they are whole and either complete or too long for a float to tell apart."""
    floats = values.astype(float)
    largest = np.abs(floats[known]).max()
    if largest < arrow.LARGEST_EXACT:
        return pd.Series(floats.astype(np.int64) if kind == "integer" and known.all() else floats)
    if kind == "floating" or np.isinf(largest) or any(x != int(x) for x in values[known]):
        return pd.Series(floats)
    whole = [None if x is None else int(x) for x in values]
    return pd.Series(whole, dtype="Int64" if largest < 2**63 else object)
