"""Graphs held as arrays of pairs: one row for each end, and perhaps a third for a cluster."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """A label for each of so many nodes, alike wherever these pairs join them."""
    from scipy.sparse.csgraph import connected_components

    graph = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    return connected_components(graph, directed=False)[1]


def distinct_pairs(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, ~pd.DataFrame(pairs.T).duplicated().to_numpy()]


def heights_across_cuts(
    pairs: np.ndarray, count: int, draw: Callable[[int], np.ndarray]
) -> np.ndarray:
    """For each cluster, give a drawn height to each piece that the graph has without it; and add.

    The graph is copied for each half of the clusters, and in each copy the pairs of the other half
    are shrunk to points. So the work is the pairs times the logarithm of the clusters.
    """
    pairs = pairs[:, pairs[0] != pairs[1]]
    is_end = np.bincount(pairs[:2].ravel(), minlength=count) > 0
    places, size = np.cumsum(is_end) - 1, int(is_end.sum())
    if pairs[2].any():
        ends, (clusters, half) = places[pairs[:2]], np.divmod(pairs[2], 2)
        labels = components(ends + (1 - half) * size, 2 * size)
        smaller = distinct_pairs(np.vstack([labels[ends + half * size], clusters]))
        below = heights_across_cuts(smaller, labels.max() + 1, draw)
        found = below[:, labels[:size]] + below[:, labels[size:]]
    else:  # each copy is down to one cluster
        found = draw(size)
    heights = np.zeros((len(found), count))
    heights[:, is_end] = found
    return heights
