"""The gap statistic of Tibshirani, Walther and Hastie: are the clusters tighter than slices?

gap(k) = E log W(k) − log W(k), where W is the sum of squares within clusters, and the expectation
is over reference data that have the rows' extent but no clusters.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from clusterglm.groups.averages import within_squares
from clusterglm.groups.lloyd import start_seed
from clusterglm.groups.search import PointSet, Search

# Standard errors by which some k must beat one cluster. Several k are tried, so 1 is too few.
SURE = 2
# Standard errors by which a later k must beat a pause in the gap's rise, to overrule it.
OVERWHELMING = 5


def log_squares(search: Search, points: PointSet, ks: Sequence[int], seed: int) -> np.ndarray:
    """log W for each k; NaN where the search finds no such clusters, or they are exact."""
    squares = [
        np.nan if codes is None else within_squares(points.x, codes, k, points.counts)
        for k, codes in zip(ks, search.partitions(points, ks, seed), strict=True)
    ]
    return np.log(np.where(np.greater(squares, 1e-12 * np.nanmax(squares)), squares, np.nan))


def reference(points: PointSet, rng: np.random.Generator, normal: bool = False) -> PointSet:
    """Numbers uniform over the box of their principal components, as R's clusGap.

    If `normal`, they are Gaussian with the same covariance.
    An input with no order, or with two values, is shuffled instead. Gaps stay where they were.
    """
    x, blocks = points.filled.copy(), points.space.blocks
    is_number = np.ones(x.shape[1], dtype=bool)
    for block in blocks:
        is_number[block] = False
    two_valued = [j for j in np.flatnonzero(is_number) if len(np.unique(points.x[:, j])) <= 2]
    is_number[two_valued] = False
    for block in [*blocks, *(np.array([j]) for j in two_valued)]:
        known = np.flatnonzero(~np.isnan(points.x[:, block[0]]))
        x[np.ix_(known, block)] = x[np.ix_(rng.permutation(known), block)]
    if is_number.any():
        middle = x[:, is_number].mean(axis=0)
        axes = np.linalg.svd(x[:, is_number] - middle, full_matrices=False)[2]
        turned = (x[:, is_number] - middle) @ axes.T
        if normal:
            turned = rng.normal(0, turned.std(axis=0), turned.shape)
        else:
            turned = rng.uniform(turned.min(axis=0), turned.max(axis=0), turned.shape)
        x[:, is_number] = middle + turned @ axes
    return replace(points, x=np.where(np.isnan(points.x), np.nan, x))


def chosen_k(ks: Sequence[int], gap: np.ndarray, error: np.ndarray) -> int:
    """1, unless some k clearly beats it. From there, the first whose next is within an error.

    The usual rule starts from 1, and so stops there when three clusters split badly into two.
    """
    known = np.flatnonzero(~np.isnan(gap + error))
    better = known[gap[known] - SURE * error[known] > gap[0]]
    if not len(better):
        return 1
    later = known[known >= better[0]]
    floor = (gap - OVERWHELMING * error)[later].max()
    stops = (i for i, j in itertools.pairwise(later) if gap[i] >= max(gap[j] - error[j], floor))
    return ks[next(stops, later[-1])]


def beats_a_normal_cloud(
    search: Search, points: PointSet, k: int, resamples: int, rng: np.random.Generator
) -> bool:
    """Whether k clusters explain clearly more than k slices of a Gaussian of the same shape do.

    A box reaches to the extremes, so it is rounder than a long cloud of correlated ratings, whose
    slices then pass for clusters.
    """
    clouds = (reference(points, rng, normal=True) for _ in range(resamples))
    own, *others = (
        np.diff(log_squares(search, each, [1, k], start_seed(rng)))[0] for each in (points, *clouds)
    )
    falls = pd.Series(others)
    return not own >= falls.mean() - SURE * falls.std()
