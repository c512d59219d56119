"""The canonical order of rows: lexicographic by content, so it does not depend on the input order.

A seeded draw, a tie broken by index and a floating-point sum are all reproducible for any
permutation of the data once its rows are in this order. It depends only on the ranks of the values,
so a change of units or of storage type leaves it unchanged.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from clusterglm.data.frames import Data
from clusterglm.data.levels import in_order, label_codes

# A key is treated as discrete if under half of a sample of this size is distinct.
_SAMPLE_SIZE = 1_000


def find_canonical_order(keys: Iterable[np.ndarray | None], row_count: int) -> np.ndarray:
    """Return the row indices sorted by the first key, then the second and so on, with NaN last.

    None is skipped. Each key is sorted only among the rows that are still tied, and `keys` is not
    consumed further once no row is. Rows that are equal in every key come in arbitrary order.

    Examples
    --------
    >>> find_canonical_order([np.array([2, 1, 2]), np.array([np.nan, 5, 0])], 3).tolist()
    [1, 2, 0]
    """
    order = np.arange(row_count)
    if row_count < 2:
        return order
    # The slots of `order` that are tied, their rows, and the rank of each by the keys so far.
    slots, rows = np.arange(row_count), np.arange(row_count)
    ranks, rank_count = np.zeros(row_count, np.int64), 1
    for key in (key for key in keys if key is not None):
        values = _replace_nan(key[rows])
        if rank_count == 1 and not _is_discrete(values):
            ranks = values
        else:
            key_ranks, key_rank_count = rank_values(values)
            ranks, rank_count = ranks * key_rank_count + key_ranks, rank_count * key_rank_count
            if rank_count < len(rows):  # Discrete keys are packed together, to share one sort.
                continue
        by_rank = np.argsort(ranks)
        order[slots] = rows[by_rank]
        is_start = mark_run_starts([ranks[by_rank]])
        is_tied = ~(is_start & np.append(is_start[1:], True))
        if not is_tied.any():
            return order
        slots, ranks = slots[is_tied], np.cumsum(is_start[is_tied]) - 1
        rows, rank_count = order[slots], int(ranks[-1]) + 1
    # NumPy's stable sort is a radix sort for 16-bit integers.
    order[slots] = rows[np.argsort(ranks.astype(np.min_scalar_type(rank_count)), kind="stable")]
    return order


def mark_run_starts(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Return a mask of the rows that differ from the previous row in some key. NaN equals NaN."""
    is_start = None
    for key in keys:
        if is_start is None:
            is_start = np.arange(len(key)) == 0
        values = _replace_nan(key)
        is_start[1:] |= values[1:] != values[:-1]
        if is_start.all():
            break
    assert is_start is not None
    return is_start


def rank_values(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the dense rank of each value, from 0, and the number of distinct values."""
    if _is_discrete(values):
        ranks, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
    else:
        distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)


def read_sort_keys(data: Data, names: Iterable[str], rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the sort key of each named column at the indices `rows`, reading it on demand."""
    for name in names:
        yield convert_to_sort_key(data[name])[rows]


def convert_to_sort_key(column: pd.Series) -> np.ndarray:
    """Return numbers as floats and labels as their sorted ranks, with NaN for a missing value."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    try:
        codes, labels, _ = label_codes(column)
    except TypeError:  # unhashable values, such as lists
        codes, labels, _ = label_codes(column.astype(str))
    ranks = {label: rank for rank, label in enumerate(in_order(labels))}
    return np.array([*(ranks[label] for label in labels), np.nan])[codes]


def _replace_nan(values: np.ndarray) -> np.ndarray:
    """Return the values with infinity for NaN, which then compares equal and sorts faster."""
    if values.dtype.kind == "f" and np.isnan(values.min(initial=0)):
        return np.where(np.isnan(values), np.inf, values)
    return values


def _is_discrete(values: np.ndarray) -> bool:
    """Estimate whether hashing the values is faster than sorting them. Both give the same ranks."""
    sample = values[:: 1 + len(values) // _SAMPLE_SIZE]
    return 2 * len(np.unique(sample)) < len(sample)
