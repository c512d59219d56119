"""The merges of distinct, weighted points, in steps short enough for Ctrl-C to interrupt.

SciPy's linkage takes no weights, needs the whole distance matrix and cannot be interrupted, so it
serves only small inputs, for which loading the compiled kernels would take longer than the work.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from clusterglm.groups.averages import are_survey_weights, has_gaps, weigh
from clusterglm.groups.limits import limit_rows
from clusterglm.groups.neighbors import unit_profiles
from clusterglm.groups.search import PointSet
from clusterglm.groups.ward import reciprocal_merges

LINKAGES = ("ward", "complete", "average", "single")  # in the order of the kernels' codes
BY_SIZE = ("ward", "average")  # the linkages that depend on the clusters' sizes
MAX_ROWS = 200_000
# The distances between all pairs take 1.6 GB at this limit.
MAX_ROWS_WITH_MATRIX = 20_000
MAX_SCIPY_LEAVES = 1_000
# Array elements read by one call of a kernel: about 0.1 s if every read misses the cache.
READS_PER_CALL = 2**22


def merge_points(points: PointSet, linkage: str) -> np.ndarray:
    """Return (height, point index, point index) for each merge, in any order."""
    point_count, name = len(points), f"hclust with linkage={linkage!r}"
    is_incomplete = has_gaps(points.x)
    needs_matrix = is_incomplete or linkage in ("complete", "average")
    if needs_matrix:
        name += " and incomplete rows" if is_incomplete else ""
        instead = "kmeans" if is_incomplete else "linkage='ward' or kmeans"
        cost = "needs the distance between every two rows"
        limit_rows(points.x, MAX_ROWS_WITH_MATRIX, name, cost, instead)
    else:
        limit_rows(points.x, MAX_ROWS, name, "can take time that grows as rows²", "kmeans")
    if point_count == 1:
        return np.empty((0, 3))
    counts = points.counts if linkage in BY_SIZE else None
    sizes = weigh(np.ones(point_count), counts)
    if sizes.sum() <= MAX_SCIPY_LEAVES and not are_survey_weights(counts):
        return _merge_with_scipy(points, sizes.astype(np.intp), linkage)
    if needs_matrix:
        return _merge_on_matrix(points, sizes, linkage)
    if linkage == "single":
        return _merge_by_spanning_tree(points)
    return _merge_by_ward(points.x, sizes)


def _merge_with_scipy(points: PointSet, sizes: np.ndarray, linkage: str) -> np.ndarray:
    """Repeat each point `sizes` times, and drop the merges among the copies of a point."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    matrix = points.space.pairwise(points.x, points.counts)
    members = np.repeat(np.arange(len(points)), sizes)
    if len(members) > len(points):
        matrix = squareform(squareform(matrix)[np.ix_(members, members)], checks=False)
    joined, cluster_points, merges = hierarchy.DisjointSet(range(len(points))), members.tolist(), []
    for first, second, height, _ in hierarchy.linkage(matrix, linkage).tolist():
        pair = cluster_points[int(first)], cluster_points[int(second)]
        cluster_points.append(pair[0])
        if joined.merge(*pair):
            merges.append((height, *pair))
    return np.array(merges)


def _merge_on_matrix(points: PointSet, sizes: np.ndarray, linkage: str) -> np.ndarray:
    from clusterglm.groups.merge_kernels import advance_chain_on_matrix

    point_count, matrix = len(points), points.space.pairwise(points.x, points.counts)
    if linkage == "ward":  # For sizes a and b, 2 a b / (a + b) times the squared distance.
        rows = np.split(matrix, np.cumsum(np.arange(point_count - 1, 1, -1)))
        for index, row in enumerate(rows):
            size, later_sizes = sizes[index], sizes[index + 1 :]
            row *= row * (2 * size * later_sizes / (size + later_sizes))
    state = np.zeros(point_count + 1, np.intp), sizes, matrix, LINKAGES.index(linkage)
    merges = _run_kernel(advance_chain_on_matrix, point_count, point_count, *state)
    if linkage == "ward":
        merges[:, 0] = np.sqrt(merges[:, 0].clip(0))
    return merges


def _merge_by_spanning_tree(points: PointSet) -> np.ndarray:
    from clusterglm.groups.merge_kernels import advance_spanning_tree

    point_count, norm = len(points), points.space.norm
    x = unit_profiles(points.x) if norm == "correlation" else points.x
    state = np.full(point_count, np.inf), np.zeros(point_count, np.intp), x.T.copy()
    merges = _run_kernel(advance_spanning_tree, point_count, x.size, *state, norm == "manhattan")
    if norm == "euclidean":
        merges[:, 0] = np.sqrt(merges[:, 0])
    elif norm == "correlation":
        merges[:, 0] /= 2
    return merges


def _merge_by_ward(x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    if tree_merges := reciprocal_merges(x, sizes):
        return np.array(tree_merges)

    from clusterglm.groups.merge_kernels import advance_chain_on_points

    # Without an offset in the data, the centers lose no digits to it.
    origin = np.clip(0, x.min(axis=0), x.max(axis=0))
    state = np.zeros(len(x) + 1, np.intp), sizes, (x - origin).T.copy()
    merges = _run_kernel(advance_chain_on_points, len(x), x.size, *state)
    merges[:, 0] = np.sqrt(merges[:, 0])
    return merges


def _run_kernel(
    kernel: Callable[..., int], point_count: int, reads_per_search: int, *state: Any
) -> np.ndarray:
    """Call `kernel` until one cluster is left. Python handles signals between the calls."""
    merges, ids = np.empty((point_count - 1, 3)), np.arange(point_count)
    active_count, search_count = point_count, 1 + READS_PER_CALL // reads_per_search
    while active_count > 1:
        active_count = kernel(active_count, search_count, merges, ids, *state)
    return merges
