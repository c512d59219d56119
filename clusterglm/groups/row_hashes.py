"""Hashes of rows that do not depend on the storage type. Saved sketches rely on these values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data import Data

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing


def hash_rows(data: Data, names: Sequence[str], indices: np.ndarray) -> np.ndarray:
    """Return one hash of the named columns for each row at `indices`; 0 if there are no names."""
    if not names:
        return np.zeros(len(indices), np.uint64)
    columns = {name: _normalize_values(data[name], indices) for name in names}
    return pd.util.hash_pandas_object(pd.DataFrame(columns, copy=False), index=False).to_numpy()


def hash_index(data: Data, indices: np.ndarray) -> np.ndarray:
    """Return the hash of the index label of each row at `indices`."""
    labels = pd.Series(data.index.to_flat_index())
    return pd.util.hash_array(_normalize_values(labels, indices))


def combine_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the hash of each ordered pair."""
    return (first ^ (first >> np.uint64(31))) * _MULTIPLIER + second


def compute_checksum(hashes: np.ndarray, counts: np.ndarray | None = None) -> int:
    """Return the sum of the hashes modulo 2⁶⁴, which is the same for any order of the rows."""
    hashes = pd.util.hash_array(hashes)  # Without mixing, the sum would be of each column alone.
    return int((hashes if counts is None else hashes * counts.astype(np.uint64)).sum())


def estimate_collision_rate(hashes: np.ndarray) -> float:
    """Return the probability that two different rows have the same hash."""
    copies = np.bincount(pd.factorize(hashes)[0]).astype(float)
    return float((copies * (copies - 1)).sum() / max(len(hashes) * (len(hashes) - 1), 1))


def estimate_aligned_collision_rate(hashes: np.ndarray) -> float:
    """As `estimate_collision_rate`, for rows at the same position in two tables like this one.

    In sorted tables those agree about as often as adjacent rows do.
    """
    adjacent_rate = np.count_nonzero(hashes[1:] == hashes[:-1]) / len(hashes)
    return max(estimate_collision_rate(hashes), adjacent_rate)


def _normalize_values(column: pd.Series, indices: np.ndarray) -> Any:
    """Return numbers as floats and anything else as text. A categorical hashes as its labels do."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)[indices]
    if not isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
        column = column.astype(str)
    codes, labels = pd.factorize(column)
    return pd.Categorical(pd.Index(labels).astype(str).astype(object)).take(
        codes[indices], allow_fill=True
    )
