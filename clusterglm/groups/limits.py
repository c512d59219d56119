"""How many clusters some rows can fill, and how many rows a method can bear."""

from typing import Any

import numpy as np
import pandas as pd

from clusterglm.arguments import whole
from clusterglm.errors import ClusterGLMError


def distinct_rows(points: np.ndarray, enough: int) -> int:
    """How many different rows there are, counting no further than `enough`."""
    # The first rows nearly always settle it, which saves hashing them all.
    found = len(pd.DataFrame(points[: 20 * enough]).drop_duplicates())
    if found < enough:
        found = len(pd.DataFrame(points).drop_duplicates())
    return min(found, enough)


def cluster_count(k: Any, points: np.ndarray) -> int:
    """`k`, if the rows can fill that many clusters."""
    k = whole("k", k)
    distinct = distinct_rows(points, k)
    if distinct < k:
        raise ClusterGLMError(
            f"k={k} is more than the number of distinct rows, {distinct}. "
            "Lower k, or cluster on variables that take more values."
        )
    return k


def limit_rows(points: np.ndarray, most: int, method: str, cost: str, instead: str) -> None:
    """Refuse, before any work is done, more rows than a method can bear."""
    if len(points) > most:
        raise ClusterGLMError(
            f"{method} {cost}, so it takes at most {most:,} rows, not {len(points):,} "
            f"distinct ones. Use {instead}, or learn on a sample and assign() the rest."
        )
