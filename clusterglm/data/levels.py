"""A column's labels as integer codes, and its levels: which there are, and in what order."""

import datetime as dt
import numbers
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clusterglm.threads import threaded_map

_PIECE_ROWS = 2**17


class Labelled(NamedTuple):
    codes: np.ndarray  # positions in `labels`; −1 for missing
    labels: list[Any]
    declared: bool = False  # whether the labels are a categorical column's, in its order

    @property
    def levels(self) -> list[Any]:
        """In the declared order or else sorted, and the same however the values were stored."""
        levels = as_levels(self.labels)
        return levels if self.declared else in_order(levels)

    @property
    def present(self) -> list[Any]:
        """The labels that have rows."""
        return [self.labels[code] for code in pd.unique(self.codes).tolist() if code >= 0]

    def first_rows(self) -> np.ndarray:
        """Where each label first occurs."""
        return np.flatnonzero(~pd.Index(self.codes).duplicated() & (self.codes >= 0))


def is_number(label: Any) -> bool:
    return isinstance(label, numbers.Real | Decimal) and not isinstance(label, bool)


def in_order(labels: Iterable[Any]) -> list[Any]:
    labels = list(labels)
    try:
        return sorted(labels)
    except TypeError:  # mixed types: numbers first
        return sorted(labels, key=lambda x: (0, x, "") if is_number(x) else (1, 0, str(x)))


def as_typed(number: float) -> float:
    """Without the noise of binary fractions: to 15 digits as in R, or to those of a float32."""
    if number.is_integer():
        return number + 0.0  # −0 is 0
    rounded = Decimal(f"{number:.15g}")
    if rounded != Decimal(number) and float(np.float32(number)) == number:
        return float(str(np.float32(number)))
    return float(rounded)


def as_levels(labels: list[Any]) -> list[Any]:
    """Each level once. A gap makes floats of whole numbers, and pandas gives dates a midnight.

    Examples
    --------
    >>> as_levels([2.0, 1.0]), as_levels([0.1 + 0.2, 0.3, 1.0])
    ([2, 1], [0.3, 1.0])
    """
    kinds = set(map(type, labels))
    if kinds & {float, Decimal}:
        labels = [as_typed(float(x)) if isinstance(x, float | Decimal) else x for x in labels]
        if all(x.is_integer() and abs(x) < 2**53 for x in labels if isinstance(x, float)):
            labels = [int(x) if isinstance(x, float) else x for x in labels]
        return list(dict.fromkeys(labels))
    if kinds == {pd.Timestamp} and all(x.tz is None and x.time() == dt.time() for x in labels):
        return [x.date() for x in labels]
    return list(labels)


def label_codes(values: Any) -> Labelled:
    """Factorise an array or a Series."""
    if isinstance(values, pd.Series):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    elif not isinstance(values, pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if declared := isinstance(values, pd.Categorical):
        codes, labels = values.codes, values.categories.tolist()
    else:
        codes, distinct = _factorized(values)
        labels = pd.Index(distinct).tolist() if distinct.dtype.kind in "mM" else distinct.tolist()
    if len(set(map(type, labels)) - {str, int, float, bool}):
        labels = [x.item() if isinstance(x, np.generic) else x for x in labels]
    return Labelled(codes, labels, declared)


def _factorized(values: Any) -> tuple[np.ndarray, Any]:
    """`pd.factorize` with codes in the smallest type, and a long column in pieces, on threads."""

    def small(piece: Any) -> tuple[np.ndarray, Any]:
        codes, distinct = pd.factorize(piece, size_hint=1024)
        return codes.astype(np.min_scalar_type(-len(distinct) - 1)), distinct

    if len(values) < 2 * _PIECE_ROWS:
        return small(values)
    size = max(_PIECE_ROWS, len(values) // 8 + 1)
    with threaded_map() as over_cores:
        pieces = list(
            over_cores(small, (values[i : i + size] for i in range(0, len(values), size)))
        )
    places, distinct = small(
        pd.concat([pd.Series(found, dtype=found.dtype) for _, found in pieces])
    )
    tables = np.split(places, np.cumsum([len(found) for _, found in pieces[:-1]]))
    codes = [
        np.append(table, np.int8(-1)).take(codes)
        for table, (codes, _) in zip(tables, pieces, strict=True)
    ]
    return np.concatenate(codes), distinct
