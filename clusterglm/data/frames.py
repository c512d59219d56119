"""One view of the tables held in memory: pandas, polars, Arrow or a dict of columns.

Columns are converted only when a formula asks for them, so a wide table costs nothing extra.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.arrow import ArrowColumns, as_series
from clusterglm.data.columns import from_polars, library_of, typed
from clusterglm.errors import ClusterGLMError, listing, suggestion

_WHOLE = ("integer", "integer-na")


class Data:
    """Named columns of equal length, in memory. Names are text, whatever the table calls them."""

    def __init__(self, table: Any, index: pd.Index, keys: Mapping[str, list[Hashable]]) -> None:
        self._table, self._keys, self.index = table, dict(keys), index
        self._columns: dict[str, pd.Series] = {}
        self._originals: dict[str, pd.Series] = {}  # a pandas frame's, as they were first read
        self._attached: set[str] = set(table.index_names if isinstance(table, ArrowColumns) else ())
        self.memo: dict[Hashable, Any] = {}  # evaluated variables, shared by learning and encoding

    @property
    def names(self) -> list[str]:
        return [name for name in self._keys if name not in self._attached]

    @property
    def sample(self) -> Data:
        """Rows that can be looked at without a pass over the data: here, all of them."""
        return self

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self._columns:
            if name not in self._keys:
                raise ClusterGLMError(
                    f"There is no column {name!r}. {suggestion(name, self._keys)}"
                )
            key, *others = self._keys[name]
            if others:
                raise ClusterGLMError(
                    f"{len(others) + 1} columns are called {name!r}. Rename or drop all but one."
                )
            self._columns[name] = self._read(name, self._table[key])
        return self._columns[name]

    def _read(self, name: str, column: Any) -> pd.Series:
        if isinstance(self._table, pd.DataFrame):
            self._originals[name] = column  # copy-on-write isolates it from later edits
            return typed(self._originals[name])
        column = column if isinstance(column, pd.Series) else from_polars(column)
        column.index = self.index
        return column

    def attach(self, name: str, values: Any) -> None:
        """Add one value per row from outside the table, which is left as it was."""
        if np.ndim(values) != 1 or len(values) != len(self):
            raise ClusterGLMError(
                f"{name} has shape {np.shape(values)}, but the data has {len(self):,} rows. "
                "Give one value per row."
            )
        values = self.aligned(name, values) if isinstance(values, pd.Series) else values
        self._keys[name] = [name]
        self._attached.add(name)
        self._columns[name] = typed(pd.Series(_as_column(values), copy=True).set_axis(self.index))

    def aligned(self, name: str, values: Any) -> Any:
        """A pandas Series or frame from outside the table, paired with its rows by index."""
        if values.index.equals(self.index):
            return values
        if values.index.is_unique and self.index.isin(values.index).all():
            return values.reindex(self.index)
        raise ClusterGLMError(
            f"{name} is a Series whose index is not the data's, so its rows cannot be "
            "matched. Make it a column, or pass .to_numpy() to match by position."
        )

    def gather(self, names: Sequence[str], choose: Callable[[Data], Any]) -> Data:
        """Rows in memory that include those which `choose` picks: here, all of them."""
        return self

    def total[Result](self, function: Callable[[Data], Result]) -> Result:
        """The sum of `function` over the partitions, of which there is one."""
        return function(self)

    def take(self, positions: Any) -> Data:
        """The rows at these positions, or where this mask is true."""
        part = as_data(self.to_frame().iloc[positions])
        for name in self._attached:
            part.attach(name, self[name].array[positions])
        return part

    def subset(self, names: Sequence[str], positions: Any) -> Data:
        """Like `take`, for a few columns only."""
        columns = {name: self[name].array[positions] for name in names}
        return as_data(pd.DataFrame(columns, index=self.index[positions], copy=False))

    def to_frame(self) -> pd.DataFrame:
        if not isinstance(self._table, pd.DataFrame):
            columns = {name: self[name].reset_index(drop=True) for name in self.names}
            return pd.DataFrame(columns, pd.RangeIndex(len(self))).set_axis(self.index)
        frame = self._table.copy(deep=False)
        for name in self._originals.keys() - self._attached:
            frame[self._keys[name][0]] = self._originals[name].array
        return frame

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "memo": {}}


def as_data(data: Any) -> Data:
    """View a pandas or polars frame, an Arrow table or a dict of columns as `Data`."""
    if isinstance(data, Data):
        return data
    table: Any
    if isinstance(data, Mapping):
        data = _frame_from(data)
    if isinstance(data, pd.DataFrame):
        table, index, labels = data.copy(deep=False), data.index, data.columns.tolist()
    elif library_of(data) == "polars" and hasattr(data, "height"):
        table, index, labels = data.clone(), pd.RangeIndex(data.height), data.columns
    elif library_of(data) == "pyarrow" and hasattr(data, "column_names"):
        table = ArrowColumns(data)
        index, labels = table.index, data.column_names
    else:
        remedy = (
            "This needs all rows at once: call .compute() or .collect() on it, or on a sample."
            if hasattr(data, "partitions") or library_of(data) == "polars"
            else "Pass a pandas or polars DataFrame, an Arrow table or a dict of columns; "
            "cg.read(path) reads a file."
        )
        raise ClusterGLMError(f"The data is a {type(data).__name__}. {remedy}")
    keys: dict[str, list[Hashable]] = {}
    for label in labels:
        keys.setdefault(str(label), []).append(label)
    return Data(table, index, keys)


def _frame_from(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        single_row = columns and all(np.ndim(value) == 0 for value in columns.values())
        kept = {name: _as_column(values) for name, values in columns.items()}
        return pd.DataFrame(kept, index=[0] if single_row else None)
    except (ValueError, TypeError) as error:
        lengths = [f"{name}: {np.size(np.array(v, dtype=object))}" for name, v in columns.items()]
        raise ClusterGLMError(
            f"Each column needs one value per row, but their sizes are {listing(lengths)}."
        ) from error


def _as_column(values: Any) -> Any:
    """What pandas would misread, such as a list of long integers with a gap, as a typed array."""
    if library_of(values) == "polars":
        return from_polars(values).array
    if library_of(values) == "pyarrow":
        return as_series(values).array
    if isinstance(values, list | tuple) and pd.api.types.infer_dtype(values) in _WHOLE:
        return typed(pd.Series(values, dtype=object)).array if _has_gaps(values) else values
    return values


def _has_gaps(values: Sequence[Any]) -> bool:
    return not all(issubclass(kind, int | np.integer) for kind in set(map(type, values)))
