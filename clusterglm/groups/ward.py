"""Ward's merges of many rows in a few dimensions, a round of reciprocal nearest pairs at a time.

Clusters of sizes a and b are 2 a b / (a + b) times their centres' squared distance apart. Merging
two that are each other's nearest brings neither closer to any third. So all such pairs can merge at
once, and a cluster keeps its nearest until that one merges.
"""

import numpy as np

from clusterglm.groups.neighbors import RowSearch

# The search trees pay from so many rows, and up to so many dimensions.
FEWEST_ROWS, MOST_DIMENSIONS = 20_000, 6
# The rounds usually look at each row 6 times. A long chain would take a round for each link.
MOST_VISITS = 30
# Clusters whose sizes are within this factor share a search tree.
SIZE_RATIO = 3

Merge = tuple[float, int, int]


def reciprocal_merges(points: np.ndarray, sizes: np.ndarray) -> list[Merge] | None:
    """Each merge's height and a leaf on either side; None where these rounds would not pay."""
    from scipy.spatial import KDTree

    n, width = points.shape
    if n < FEWEST_ROWS or width > MOST_DIMENSIONS or not any(map(_is_unrounded, points.T)):
        return None
    leaves = KDTree(points).indices  # In this order, one search warms the cache for the next.
    centers, sizes, alive = points[leaves] - points[0], sizes[leaves], np.arange(n)
    nearest, squares, stale, visits = np.empty(n, np.intp), np.empty(n), alive, 0
    found: list[Merge] = []
    while len(alive) > 1:
        if (visits := visits + len(alive)) > MOST_VISITS * n:
            return None
        nearest[stale], squares[stale] = _nearest(centers, sizes, stale, alive)
        i = alive[(nearest[nearest[alive]] == alive) & (alive < nearest[alive])]
        j = nearest[i]
        found += zip(
            np.sqrt(squares[i]).tolist(), leaves[i].tolist(), leaves[j].tolist(), strict=True
        )
        sizes[i] += sizes[j]
        centers[i] += (sizes[j] / sizes[i])[:, None] * (centers[j] - centers[i])
        has_merged = np.zeros(n, bool)
        has_merged[i], has_merged[j], sizes[j] = True, True, 0
        alive = alive[sizes[alive] > 0]
        stale = alive[has_merged[nearest[alive]]]
    return found


def _is_unrounded(values: np.ndarray) -> bool:
    """Whether the gaps between values all but never repeat, so that distances will not tie."""
    gaps = np.diff(np.sort(values))
    return len(np.unique(gaps.clip(max=1e38).astype(np.float32))) > 0.9 * len(gaps)


def _nearest(
    centers: np.ndarray, sizes: np.ndarray, asked: np.ndarray, alive: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest other cluster to each of those `asked` about, and Ward's distance to it.

    Of clusters beyond a radius, none is nearer than the smallest would be at that radius. The
    search of each class of sizes widens until that rules out the rest of the class.
    """
    nearest, least = np.zeros(len(asked), np.intp), np.full(len(asked), np.inf)
    classes = np.emath.logn(SIZE_RATIO, sizes[alive]).astype(int)
    for size_class in np.unique(classes):
        members = alive[classes == size_class]
        search, smallest = RowSearch(centers[members], "euclidean"), sizes[members].min()
        pending, reach = np.arange(len(asked)), 3
        while len(pending):
            rows, reach = asked[pending], min(reach, len(members))
            radii, places = search.nearest(centers[rows], reach)
            others, own = members[places], sizes[rows]
            table = _factor(own[:, None], sizes[others]) * radii**2
            table[others == rows[:, None]] = np.inf
            best = np.arange(len(rows)), table.argmin(axis=1)
            gains = table[best] < least[pending]
            nearest[pending[gains]], least[pending[gains]] = others[best][gains], table[best][gains]
            is_open = _factor(own, smallest) * radii[:, -1] ** 2 < least[pending]
            pending, reach = pending[is_open & (reach < len(members))], 4 * reach
    return nearest, least


def _factor(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return 2 * (a * b) / (a + b)
