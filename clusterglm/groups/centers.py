"""k-means and k-medians: round clusters, each described by its centre."""

from typing import Any

import numpy as np

from clusterglm.arguments import SEED
from clusterglm.groups import alternation, lloyd
from clusterglm.groups.averages import has_gaps
from clusterglm.groups.learning import SearchPlan
from clusterglm.groups.result import Groups
from clusterglm.groups.search import Found, PointSet, Search
from clusterglm.groups.space import Weights


class KMeans(Search):
    method, title = "kmeans", "k-means"

    def find(self, points: PointSet, k: int, rng: np.random.Generator) -> Found:
        if has_gaps(points.x):
            centers = alternation.best_centers(points, k, self.starts, rng)
        else:
            centers = lloyd.best_means(points.x, k, self.starts, rng, points.counts)
        return Found(self.title, centers.codes(points.x), centers)

    def partition(self, points: PointSet, k: int, rng: np.random.Generator) -> np.ndarray:
        if not self.rough:
            return super().partition(points, k, rng)
        codes = lloyd.rough_means(points.filled, k, self.starts, rng, points.counts)
        if not has_gaps(points.x):
            return codes
        return alternation.descend(points, codes, k).codes(points.x)


class KMedians(Search):
    method, title, metrics = "kmedians", "k-medians", ("manhattan", "gower")

    def find(self, points: PointSet, k: int, rng: np.random.Generator) -> Found:
        centers = alternation.best_centers(points, k, self.starts, rng)
        return Found(self.title, centers.codes(points.x), centers)


def kmeans(
    formula: str,
    data: Any,
    k: int,
    *,
    starts: int = 10,
    standardize: bool = True,
    weights: Weights = None,
    row_weights: Any = None,
    missing: str = "skip",
    seed: int = SEED,
) -> Groups:
    """Find k clusters with the least sum of squared distances to their means.

    Parameters
    ----------
    formula : str
        Numeric, ordered or nominal variables, as in ``"~ log(income) + region"`` or ``"~ ."``.
        The dot leaves out identifiers and numbered labels, with a warning.
    data : table
    k : int
        The number of clusters; `choose_k` helps to choose it.
    starts : int
        Random starts. The best is carried on until no label changes.
    standardize : bool
        Whether distances are measured in z-scores, learned from these rows.
    weights : dict, optional
        Multipliers of the z-scores, as in ``{"age": 2.5}``. Other variables have 1.
    row_weights : str or array, optional
        Each row's weight. Whole numbers count people, and any others are survey weights.
    missing : {"skip", "partial"}
        Whether a row with a missing input is left out, or judged by the inputs that it has.
    seed : int

    Returns
    -------
    Groups
        New rows go to the nearest centre.

    Examples
    --------
    >>> people = {"age": [21, 24, 27, 58, 62], "visits": [9, 8, 10, 2, 4]}
    >>> cg.kmeans("~ age + visits", people, k=2).centers
              age  visits
    cluster
    1        24.0     9.0
    2        60.0     3.0
    """
    plan = SearchPlan(KMeans(starts=starts), k, standardize, weights, row_weights, missing, seed)
    return plan.learn(Groups, formula, data)


def kmedians(
    formula: str,
    data: Any,
    k: int,
    *,
    starts: int = 10,
    standardize: bool = True,
    weights: Weights = None,
    row_weights: Any = None,
    missing: str = "skip",
    metric: str = "manhattan",
    seed: int = SEED,
) -> Groups:
    """Find k clusters with the least Manhattan distance to their medians, which resist outliers.

    Parameters
    ----------
    formula, data, k, starts, standardize, weights, row_weights, missing, seed
        As for `kmeans`. A nominal input's centre is its commonest level.
    metric : {"manhattan", "gower"}

    Returns
    -------
    Groups
        New rows go to the centre that is nearest by that distance.

    Examples
    --------
    >>> cg.kmedians("~ x", {"x": [1, 2, 3, 4, 50, 51, 70]}, k=2).centers["x"].tolist()
    [2.5, 51.0]
    """
    search = KMedians(starts=starts, metric=metric)
    plan = SearchPlan(search, k, standardize, weights, row_weights, missing, seed)
    return plan.learn(Groups, formula, data)
