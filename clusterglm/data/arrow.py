"""Arrow's columns as pandas columns, with what the table's writer declared about them.

An Arrow dictionary is a way to store repeated values, usually in order of appearance. Its order
means something only if it is marked ordered, as a polars Enum is, or if pandas or R wrote it.
"""

import functools
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.levels import in_order
from clusterglm.errors import warn

LARGEST_EXACT = 2**53  # from here on, floats skip whole numbers


class ArrowColumns:
    """An Arrow table's columns by name, and its index if pandas wrote one."""

    def __init__(self, table: Any) -> None:
        self._table = table
        self._by_r = b"r" in (table.schema.metadata or {})
        self._by_pandas = table.schema.pandas_metadata or {}
        stored = self._by_pandas.get("index_columns", [])
        self.index_names = [name for name in stored if name in table.column_names]

    @property
    def index(self) -> pd.Index:
        if self.index_names:
            return self._table.select(self.index_names).to_pandas().index
        for run in self._by_pandas.get("index_columns", []):
            if isinstance(run, dict):
                index = pd.RangeIndex(run["start"], run["stop"], run["step"], name=run["name"])
                if len(index) == self._table.num_rows:  # or else rows were taken since
                    return index
        return pd.RangeIndex(self._table.num_rows)

    @functools.cached_property
    def _notes(self) -> dict[str, dict[str, Any]]:
        columns = self._by_pandas.get("columns", [])
        return {note.get("field_name", note["name"]): note for note in columns}

    def __getitem__(self, name: str) -> pd.Series:
        note = self._notes.get(name, {})
        was_categorical = note.get("pandas_type") == "categorical"
        was_nullable = was_categorical or note.get("numpy_type", "").startswith(("Int", "UInt"))
        marks = self._table.schema.field(name).metadata or {}
        was_enum = any(mark.startswith(b"_PL_ENUM") for mark in marks)  # as old files mark it
        values = as_series(
            self._table[name], was_categorical or was_enum or self._by_r, was_nullable
        )
        if was_categorical and values.dtype.name != "category":  # Parquet keeps only those of text
            values = values.astype("category")
            if note["metadata"]["ordered"]:
                values = values.cat.as_ordered()
                warn(
                    f"Column {name!r} has ordered categories, but Parquet stores the order only of "
                    "text. They are read in ascending order. To keep another, save it as Feather."
                )
        return values.rename(name)


def as_series(column: Any, declared: bool = False, nullable: bool = False) -> pd.Series:
    """`declared` keeps a dictionary's order, and `nullable` keeps integers whole beside gaps."""
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        return _categories(column, declared or kind.ordered)
    if pa.types.is_decimal(kind):
        return _decimals(column)
    if pa.types.is_boolean(kind) and column.null_count:
        return column.to_pandas(types_mapper={kind: pd.BooleanDtype()}.get)
    values = column.to_pandas(date_as_object=False)
    if pa.types.is_integer(kind) and (nullable or (column.null_count and _is_long(values))):
        whole = pd.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
        return column.to_pandas(types_mapper={kind: whole}.get)
    return values


def _is_long(values: pd.Series) -> bool:
    return bool(values.abs().max() >= LARGEST_EXACT)


def _decimals(column: Any) -> pd.Series:
    """By way of text, since Arrow's own cast makes 0.30000000000000004 of 0.3."""
    text = column.cast("string")
    values = text.cast("float64").to_pandas()
    if _is_long(values):
        exact = [x and Decimal(x) for x in text.to_pylist()]
        if all(x is None or x == int(x) for x in exact):
            kind = "Int64" if values.abs().max() < 2**63 else object
            return pd.Series([None if x is None else int(x) for x in exact], dtype=kind)
    return values


def _categories(column: Any, declared: bool) -> pd.Series:
    import pyarrow as pa

    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    entries = column.type.value_type
    entries = pa.large_string() if pa.types.is_string_view(entries) else entries
    column = column.cast(pa.dictionary(pa.int32(), entries, column.type.ordered))
    if any(chunk.dictionary.null_count for chunk in column.chunks):  # pandas has no such category
        stored = pa.chunked_array([chunk.dictionary for chunk in column.chunks])
        dtype = pd.CategoricalDtype(stored.unique().drop_null().to_pandas(), column.type.ordered)
        values = column.cast(entries).to_pandas().astype(dtype)
    else:
        values = column.to_pandas()
    if declared:
        return values
    found = values.array.categories
    counts = np.bincount(values.array.codes.astype(np.intp) + 1, minlength=len(found) + 1)
    return values.cat.set_categories(in_order(found[counts[1:] > 0]))
