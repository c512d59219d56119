"""Building a hierarchy of merges on arrays, and cutting it into clusters."""

import numpy as np
from numpy.typing import ArrayLike

from clusterglm.errors import ClusterGLMError
from clusterglm.groups.agglomeration import BY_SIZE, MAX_ROWS, merge_points
from clusterglm.groups.averages import has_gaps
from clusterglm.groups.neighbors import unit_profiles
from clusterglm.groups.search import PointSet


def leaf_rows(points: PointSet, linkage: str) -> np.ndarray:
    """The row of each leaf. A linkage that depends on sizes has one for each person."""
    if points.counts is None or linkage not in BY_SIZE:
        return np.arange(len(points))
    people = points.people
    if people.sum() > max(MAX_ROWS, len(points)):
        raise ClusterGLMError(
            f"hclust with linkage={linkage!r} merges observations one by one, and takes at most "
            f"{MAX_ROWS:,}, but the rows' trials or weights count {people.sum():,}. Use kmeans, or "
            "linkage='complete'. If they are survey weights, divide them by their mean."
        )
    return np.repeat(np.arange(len(points)), people)


def merge(points: PointSet, leaves: np.ndarray, linkage: str) -> np.ndarray:
    """SciPy's linkage matrix: the two clusters, the height and the size of each merge.

    `points` are in canonical order. The leaves of equal points merge first, at height 0.
    """
    is_correlation = points.space.metric == "correlation"
    if is_correlation:
        _require_profiles(points.x, points.space.blocks)
    distinct, point_indices = points.merge_duplicates()
    is_first_leaf = np.diff(point_indices[leaves], prepend=-1) > 0
    merges = merge_points(distinct, linkage)
    merges[:, 1:] = np.flatnonzero(is_first_leaf)[merges[:, 1:].astype(np.intp)]
    if is_correlation:  # Rounding leaves 1 − r near 0, of either sign, when r is 1.
        merges[merges[:, 0] < 1e-14, 0] = 0
    copies = np.flatnonzero(~is_first_leaf)
    copy_merges = np.column_stack([np.zeros(len(copies)), copies - 1, copies])
    return in_order_of_height(np.vstack([copy_merges, merges]))


def in_order_of_height(merges: ArrayLike) -> np.ndarray:
    """The linkage matrix of merges that each give their height and a leaf on either side."""
    table = np.asarray(merges)
    table = table[np.argsort(table[:, 0], kind="stable")]
    leaf_count = len(table) + 1
    parents, sizes, children = list(range(2 * leaf_count - 1)), [1] * leaf_count, []

    def find_root(cluster: int) -> int:
        while parents[cluster] != cluster:
            parents[cluster] = parents[parents[cluster]]
            cluster = parents[cluster]
        return cluster

    for first_leaf, second_leaf in zip(*table[:, 1:].astype(np.intp).T.tolist(), strict=True):
        first, second = find_root(first_leaf), find_root(second_leaf)
        parents[first] = parents[second] = len(sizes)
        sizes.append(sizes[first] + sizes[second])
        children += [first, second]
    return np.column_stack(
        [np.sort(np.reshape(children, (-1, 2))), table[:, 0], sizes[leaf_count:]]
    )


def cut(merges: np.ndarray, k: int) -> np.ndarray:
    """The codes of the rows after all but the last k − 1 merges: k clusters, even among ties."""
    n = len(merges) + 1
    top = np.arange(2 * n - k)
    top[merges[: n - k, :2].astype(np.intp)] = np.arange(n, 2 * n - k)[:, None]
    while not np.array_equal(higher := top[top], top):
        top = higher
    return np.unique(top[:n], return_inverse=True)[1]


def _require_profiles(points: np.ndarray, nominal: list[np.ndarray]) -> None:
    if nominal or has_gaps(points):
        raise ClusterGLMError(
            "metric='correlation' compares the shapes of complete rows of numbers or ranks. For "
            "nominal inputs or incomplete rows, use metric='gower'."
        )
    if points.shape[1] < 3:
        raise ClusterGLMError(
            "metric='correlation' compares the shapes of rows across variables, so it needs at "
            "least 3 that vary. Add variables, or use metric='euclidean'."
        )
    if flat := int(np.isnan(unit_profiles(points)[:, 0]).sum()):
        raise ClusterGLMError(
            f"{flat:,} of the rows have one value in every variable, so their correlation with "
            "other rows is undefined. Leave them out, or use metric='euclidean'."
        )
