"""Scoring by the nearest training rows, for clusters that no centre describes.

Hierarchical and spectral clusters can have any shape, and labels made elsewhere come with no
rule at all. Their boundaries are known only through the rows on either side.
"""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from clusterglm.groups.averages import (
    Counts,
    are_survey_weights,
    group_means,
    group_sizes,
    has_gaps,
)
from clusterglm.groups.boundaries import CELLS, pieces
from clusterglm.threads import threaded_map

# Distances this close, in ratio, differ only by rounding.
TIE = 1 + 1e-9
# With more variables, a search tree rules out too few rows to pay.
MOST_VARIABLES_IN_TREE = 15
# Fewer searches do not pay for building it.
FEWEST_SEARCHES_IN_TREE = 50

Present = np.ndarray | slice
EVERY = slice(None)


class RowSearch:
    """Finds the nearest of some reference rows, by Manhattan distance or else Euclidean."""

    def __init__(self, reference: np.ndarray, metric: str, is_brief: bool = False) -> None:
        from scipy.spatial import KDTree

        self._reference, self._power = reference, 1 if metric == "manhattan" else 2
        pays = reference.shape[1] <= MOST_VARIABLES_IN_TREE and not is_brief
        self._tree = KDTree(reference) if pays else None
        self._half_squares = (reference**2).sum(axis=1) / 2

    def nearest(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows × count: the distances, ascending, and the positions of the nearest."""
        step = 1024 if self._tree else max(CELLS // len(self._reference), 32)
        if len(points) <= step:
            return self._search(points, count)
        blocks = np.split(points, range(step, len(points), step))
        with threaded_map() as over_cores:
            found = list(over_cores(lambda block: self._search(block, count), blocks))
        distances, places = map(np.vstack, zip(*found, strict=True))
        return distances, places

    def _search(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial.distance import cdist

        if self._tree:
            distances, places = self._tree.query(points, count, p=self._power)
            return distances.reshape(-1, count), places.reshape(-1, count)
        if self._power == 1:
            table = cdist(points, self._reference, "cityblock")
        else:  # ‖r‖²/2 − x·r is in the order of the distances, which are then taken exactly.
            table = points @ self._reference.T
            np.subtract(self._half_squares, table, out=table)
        places = _least(table, count)
        gaps = [points - self._reference[column] for column in places.T]
        distances = np.linalg.norm(gaps, self._power, axis=2).T
        order = np.argsort(distances, axis=1)
        return np.take_along_axis(distances, order, 1), np.take_along_axis(places, order, 1)


def _least(table: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's `count` least values. A few quick passes beat one partition."""
    if count > 16:
        return np.argpartition(table, count - 1, axis=1)[:, :count]
    places = np.empty((len(table), count), dtype=np.intp)
    for column in places.T:
        column[:] = table.argmin(axis=1)
        table[np.arange(len(table)), column] = np.inf
    return places


@dataclass(frozen=True, eq=False)
class NearestRows:
    """A vote among the `voters` nearest reference rows, and any as near as the last of them.

    Identical rows with the same label are kept once, with a count. A tied vote goes to the label
    of the nearest voter, and then to the lowest code, never to the order of the search.

    `gaps` marks the coordinates that were filled in. With one voter, a row that has just the
    answers of a reference row takes its label, although it is as near to all that agree with it.
    """

    points: np.ndarray
    labels: np.ndarray
    counts: np.ndarray
    metric: str
    voters: int
    gaps: np.ndarray | None = None

    @classmethod
    def learn(
        cls,
        points: np.ndarray,
        labels: np.ndarray,
        metric: str = "euclidean",
        voters: int = 1,
        counts: Counts = None,
    ) -> Self:
        """A reference row's gaps take the means of its own group."""
        columns = [points, labels]
        if has_gaps(points):
            means = group_means(points, labels, labels.max() + 1, counts)
            columns = [np.where(np.isnan(points), means[labels], points), labels, np.isnan(points)]
        rows, copies = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        # A lone voter must be a whole one, or a light row would lose its label to its neighbours.
        counts = None if voters == 1 and are_survey_weights(counts) else counts
        votes, width = group_sizes(copies.ravel(), len(rows), counts), points.shape[1]
        gaps = rows[:, width + 1 :] > 0 if columns[2:] else None
        return cls(rows[:, :width], rows[:, width].astype(np.intp), votes, metric, voters, gaps)

    def codes(self, points: np.ndarray) -> np.ndarray:
        """Incomplete rows are searched for one pattern of missing inputs at a time."""
        if not has_gaps(points):
            return self._elect(points, EVERY)
        codes = np.empty(len(points), dtype=np.intp)
        patterns, which = np.unique(~np.isnan(points), axis=0, return_inverse=True)
        by_pattern = np.split(np.argsort(which.ravel()), np.bincount(which.ravel()).cumsum())
        for present, rows in zip(patterns, by_pattern, strict=False):
            codes[rows] = self._elect(points[rows], EVERY if present.all() else present)
        if self.gaps is not None and self.voters == 1:
            answers = np.where(self.gaps, np.inf, self.points).tolist()
            known = dict(zip(map(tuple, answers), self.labels, strict=True))
            given = np.where(np.isnan(points), np.inf, points).tolist()
            codes[:] = [known.get(tuple(row), code) for row, code in zip(given, codes, strict=True)]
        return codes

    def _elect(self, points: np.ndarray, present: Present) -> np.ndarray:
        points = self._placed(points, present)
        codes, is_brief = np.full(len(points), -1), len(points) < FEWEST_SEARCHES_IN_TREE
        index, usable = self._index if present is EVERY else self._build_index(present, is_brief)
        pending = np.flatnonzero(~np.isnan(points).any(axis=1))
        reach = self.voters + 1
        while len(pending) and len(usable):
            reach = min(reach, len(usable))
            for rows in pieces(pending, reach):
                distances, found = index.nearest(points[rows], reach)
                codes[rows] = self._vote(distances, usable[found], reach == len(usable))
            pending, reach = pending[codes[pending] < 0], 4 * reach
        return codes

    def _vote(self, distances: np.ndarray, found: np.ndarray, exhaustive: bool) -> np.ndarray:
        """The winning labels; −1 where rows beyond those found may tie for a vote."""
        rows = np.arange(len(found))
        counts, labels = self.counts[found], self.labels[found]
        last = (counts.cumsum(axis=1)[:, :-1] < self.voters).sum(axis=1)
        voting = distances <= TIE * distances[rows, last, None]
        ballots = pd.factorize((rows[:, None] * (labels.max() + 1) + labels).ravel())[0]
        support = np.bincount(ballots, (counts * voting).ravel())[ballots].reshape(found.shape)
        leading = support == support.max(axis=1, keepdims=True)
        leading &= distances <= TIE * distances[rows, leading.argmax(axis=1), None]
        winners = np.where(leading, labels, labels.max()).min(axis=1)
        return winners if exhaustive else np.where(voting[:, -1], -1, winners)

    def _placed(self, points: np.ndarray, present: Present) -> np.ndarray:
        if self.metric == "correlation":
            return unit_profiles(points[:, present])
        # The search may square coordinates, which loses digits far from the origin.
        return points[:, present] - self.points[0, present]

    def _build_index(self, present: Present, is_brief: bool = False) -> tuple[Any, np.ndarray]:
        reference = self._placed(self.points, present)
        usable = np.flatnonzero(~np.isnan(reference).any(axis=1))
        search = RowSearch(reference[usable], self.metric, is_brief) if len(usable) else None
        return search, usable

    @functools.cached_property
    def _index(self) -> tuple[Any, np.ndarray]:
        return self._build_index(EVERY)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the search tree out of a pickle: it would tie it to one SciPy release."""
        return {name: value for name, value in vars(self).items() if name != "_index"}


def unit_profiles(points: np.ndarray) -> np.ndarray:
    """Rows centred and of length 1, so that 1 − correlation = ‖u − v‖² / 2. Flat rows are NaN."""
    centered = points - points.mean(axis=1, keepdims=True)
    length = np.linalg.norm(centered, axis=1, keepdims=True)
    flat = np.ptp(points, axis=1, keepdims=True) == 0
    return centered / np.where(flat, np.nan, length)
