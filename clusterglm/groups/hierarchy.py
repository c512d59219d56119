"""Hierarchical clusters: merge the nearest until one is left, then cut the dendrogram."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from clusterglm.arguments import SEED, non_negative
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.groups import diagrams
from clusterglm.groups.agglomeration import LINKAGES
from clusterglm.groups.learning import SearchPlan
from clusterglm.groups.linkage import cut, leaf_rows, merge
from clusterglm.groups.neighbors import NearestRows
from clusterglm.groups.result import Groups
from clusterglm.groups.search import Found, PointSet, Search
from clusterglm.groups.space import METRICS, Weights
from clusterglm.report.numbers import number
from clusterglm.report.progress import waiting


@dataclass(eq=False, repr=False)
class Hierarchy(Groups, method="hclust"):
    """`Groups` that also know the merges above and below their cut.

    Examples
    --------
    >>> cg.hclust("~ x", {"x": [1, 2, 9]}, 2, linkage="single", standardize=False).heights.tolist()
    [1.0, 7.0]
    """

    _merges: np.ndarray
    _height: float

    _plots = ("dendrogram", *Groups._plots)

    @property
    def heights(self) -> np.ndarray:
        """The height of each of the n − 1 merges, ascending. Ward's are those of R's ward.D2."""
        return self._merges[:, 2].copy()

    def _details(self) -> dict[str, Any]:
        return {"merges": self._merges, "height": self._height}

    def _plot_structure(self, ax: Axes | None) -> Axes:
        codes = self._rule.ranks[cut(self._merges, len(self.levels))]
        names = None if self._training is None else self._training.data.index[self._training.order]
        if names is not None and len(names) < len(codes):  # The leaves are people, not rows.
            names = None
        return diagrams.dendrogram(self._merges, self._height, codes, self.levels, names, ax)


@dataclass(frozen=True, kw_only=True)
class Merging(Search):
    """Without a `linkage` it is Ward's, or for Gower's distance the average."""

    linkage: str | None = None
    height: float | None = None

    method, title, metrics = "hclust", "Hierarchical clustering", tuple(METRICS)
    keeps_duplicates = True  # Each is a leaf of the dendrogram.

    def __post_init__(self) -> None:
        one_of("metric", self.metric, METRICS)
        if one_of("linkage", self._linkage, LINKAGES) == "ward" and self.metric != "euclidean":
            raise ClusterGLMError(
                f"Ward's linkage minimises sums of squares, so it cannot use "
                f"metric={self.metric!r}. Use linkage='average' or 'complete' with that metric."
            )

    @property
    def _linkage(self) -> str:
        usual = "average" if self.metric == "gower" else "ward"
        return usual if self.linkage is None else self.linkage

    def count(self, k: Any, points: PointSet) -> int:
        """0 stands for as many as the cut at `height` leaves."""
        return 0 if k is None else super().count(k, points)

    def find(self, points: PointSet, k: int, rng: np.random.Generator) -> Found:
        leaves = leaf_rows(points, self._linkage)
        merges = self._merge(points, leaves)
        heights = merges[:, 2]
        if not k:
            height = non_negative("height", self.height)
            k = 1 + int((heights > height).sum())
        elif k > _most_clusters(merges):
            raise ClusterGLMError(
                f"k={k} is more than the number of rows that {self.metric} distance tells apart, "
                f"{_most_clusters(merges)}. Lower k."
            )
        else:  # Halfway between the last merge that is kept and the first that is undone.
            height = np.concatenate([[0], heights, [1.1 * heights[-1]]])[-k - 1 :][:2].mean()
        codes = _codes(merges, leaves, k)
        return Found(
            f"{self.title} ({self._linkage}, {self.metric})",
            codes,
            NearestRows.learn(points.x, codes, points.space.norm, counts=points.counts),
            [f"Cut at height {number(height)}."],
            {"_merges": merges, "_height": float(height)},
        )

    def partitions(
        self, points: PointSet, ks: Sequence[int], seed: int
    ) -> Iterator[np.ndarray | None]:
        """One hierarchy serves every k."""
        leaves = np.arange(len(points))
        merges = self._merge(points, leaves)
        return (_codes(merges, leaves, k) if k <= _most_clusters(merges) else None for k in ks)

    def _merge(self, points: PointSet, leaves: np.ndarray) -> np.ndarray:
        with waiting(f"Merging {len(leaves):,} rows"):
            return merge(points, leaves, self._linkage)


def _most_clusters(merges: np.ndarray) -> int:
    return 1 + int((merges[:, 2] > 0).sum())


def _codes(merges: np.ndarray, leaves: np.ndarray, k: int) -> np.ndarray:
    codes = np.empty(leaves[-1] + 1, dtype=np.intp)
    codes[leaves] = cut(merges, k)
    return codes


def hclust(
    formula: str,
    data: Any,
    k: int | None = None,
    *,
    height: float | None = None,
    linkage: str | None = None,
    metric: str = "euclidean",
    standardize: bool = True,
    weights: Weights = None,
    row_weights: Any = None,
    missing: str = "skip",
) -> Hierarchy:
    """Cluster by merging the nearest clusters in turn, and cut the hierarchy.

    Parameters
    ----------
    formula, data, standardize, weights, row_weights, missing
        As for `kmeans`.
    k, height
        Give one: the number of clusters, or the height above which merges are undone.
    linkage : {"ward", "complete", "average", "single"}
        By default Ward's, or with Gower's distance the average. Ward and single take up to
        200,000 distinct rows, in linear memory; the others, and any with incomplete rows, 20,000.
    metric : {"euclidean", "manhattan", "gower", "correlation"}
        Ward's linkage is Euclidean only. The correlation distance is 1 − r between two rows.

    Returns
    -------
    Groups
        With ``.heights``. A new row takes the label of the nearest training row.

    Examples
    --------
    >>> rows = {"x": [1, 2, 4, 10, 11]}
    >>> groups = cg.hclust("~ x", rows, height=3, linkage="single", standardize=False)
    >>> groups.labels.tolist(), groups.heights.tolist()
    ([1, 1, 1, 2, 2], [1.0, 1.0, 2.0, 6.0])
    """
    if (k is None) == (height is None):
        raise ClusterGLMError("hclust needs one place to cut: give either k= or height=.")
    search = Merging(linkage=linkage, metric=metric, height=height)
    plan = SearchPlan(search, k, standardize, weights, row_weights, missing, SEED)
    return plan.learn(Hierarchy, formula, data)
