"""Where a formula's names come from: a table in memory or in partitions, and the caller."""

import contextlib
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from clusterglm.data.columns import library_of
from clusterglm.data.frames import Data, as_data
from clusterglm.data.partitioned import PartitionedData
from clusterglm.errors import calling_frame

__all__ = [
    "Data",
    "PartitionedData",
    "Scope",
    "Source",
    "as_data",
    "as_source",
    "caller_scope",
    "distinct_values",
    "hide_caller_scope",
]

Scope = Mapping[str, Any]
Source = Data | PartitionedData

_is_scope_hidden = ContextVar("is_scope_hidden", default=False)


def as_source(data: Any) -> Source:
    """Like `as_data`, for the calls that also work a partition at a time."""
    if isinstance(data, PartitionedData):
        return data
    return PartitionedData(data) if library_of(data) in ("dask", "dask_expr") else as_data(data)


def distinct_values(source: Source, name: str) -> list[Any]:
    """A column's values, each once, in order of appearance and without the missing."""
    return list(dict.fromkeys(source.total(lambda data: data[name].dropna().unique().tolist())))


def caller_scope() -> Scope:
    """The variables visible where the user called the package."""
    if _is_scope_hidden.get():
        return {}
    frame, _ = calling_frame()
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@contextlib.contextmanager
def hide_caller_scope() -> Iterator[None]:
    """Restrict formulas to the data's columns, where the caller is not the formula's author."""
    with _is_scope_hidden.set(True):
        yield
