"""A Dask DataFrame, whose partitions may disagree about a column's type and categories."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pandas as pd

from clusterglm.data.columns import typed
from clusterglm.data.frames import Data, as_data
from clusterglm.data.levels import in_order
from clusterglm.data.rows import Partitions

_SAMPLE_ROWS = 100


class PartitionedData:
    """A Dask DataFrame, seen only through sums over its partitions."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        # The first rows settle types and try expressions out; nothing is learned from them.
        heads: list[pd.DataFrame] = []
        parts = iter(frame.map_partitions(pd.DataFrame.head, _SAMPLE_ROWS).to_delayed())
        while sum(map(len, heads)) < _SAMPLE_ROWS and (part := next(parts, None)) is not None:
            heads.append(part.compute())
        self.sample = as_data(self._joined(heads))
        self.names = self.sample.names

    def __contains__(self, name: object) -> bool:
        return name in self.sample

    def partitions(self, names: set[str] | None = None) -> Partitions:
        frame = self.frame
        if names is not None:
            frame = frame[[key for key in frame.columns if str(key) in names]]
        return Partitions(frame.to_delayed(), (as_data,))

    def total[Result](self, function: Callable[[Data], Result]) -> Result:
        return self.partitions().total(function)

    def gather(self, names: Sequence[str], choose: Callable[[Data], Any]) -> Data:
        """The rows that `choose` picks in each partition, typed as the whole columns would be."""
        parts = self.partitions(set(names))
        pieces = parts.total(lambda data: [data.subset(names, choose(data)).to_frame()])
        return as_data(self._joined(pieces))

    def _joined(self, pieces: list[pd.DataFrame]) -> pd.DataFrame:
        filled = [piece for piece in pieces if len(piece)] or pieces
        joined = pd.concat(filled)
        for name in joined.columns.drop_duplicates(keep=False):
            kinds = [piece[name].dtype for piece in pieces]
            if all(kind is kinds[0] for kind in kinds):
                continue
            values = pd.concat([piece[name].astype(object) for piece in filled])
            if declared := [kind for kind in kinds if isinstance(kind, pd.CategoricalDtype)]:
                categories = self._categories(name, declared)
                joined[name] = pd.Categorical(values, categories, declared[0].ordered)
            elif len(set(kinds)) > 1:  # as a partition with gaps and one without
                joined[name] = typed(values).array
        return joined

    def _categories(self, name: Hashable, dtypes: list[pd.CategoricalDtype]) -> list[Any]:
        """As pandas would have them, had it read the same files or made the same conversion.

        pandas joins Parquet files' categories as they appear. Those that Dask made from text are
        sorted in each partition, where pandas sorts them all.
        """
        orders = [dtype.categories.tolist() for dtype in dtypes]
        joined = list(dict.fromkeys(label for order in orders for label in order))
        is_stored = any(
            _may_read_parquet(step, dtypes[0].ordered) and step.dtypes.get(name) == "category"
            for step in self.frame.expr.walk()
        )
        was_sorted = not is_stored and all(order == in_order(order) for order in orders)
        return in_order(joined) if was_sorted else joined


def _may_read_parquet(step: Any, is_ordered: bool) -> bool:
    """persist() keeps only the name of the last step. Dask's own categories are unordered."""
    if type(step).__name__ == "FromGraph" and step.ndim == 2:
        return is_ordered or "parquet" in step.name_prefix
    return type(step).__name__.startswith("ReadParquet")
