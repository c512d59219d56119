"""The steps of k-medians on many complete rows of numbers, at the cost of the rows that move.

They are the steps of `alternation`, which takes over where these end, and has the last word.
"""

import math

import numpy as np

from clusterglm.groups.averages import Counts, weigh
from clusterglm.groups.boundaries import pieces, two_smallest
from clusterglm.groups.lloyd import MOST_STEPS


class SortedColumns:
    """Each column's rows in ascending order, cut into bands of equally many.

    A cluster's weight in each band shows which band holds its median, so only that one is read.
    """

    def __init__(self, points: np.ndarray, counts: Counts) -> None:
        n, width = points.shape
        self.points, self.weights = points, np.append(weigh(np.ones(n), counts), 0)
        size = math.isqrt(n)
        order = np.argsort(points.T, axis=1)
        # Columns × bands × rows. The last band is filled out with row n, which weighs nothing.
        self.rows = np.pad(order, ((0, 0), (0, -n % size)), constant_values=n)
        self.rows = self.rows.reshape(width, -1, size)
        # Rows × columns: the number of each value's band, counting through all columns.
        self.bands = np.empty((n, width), dtype=np.intp)
        for j, rows in enumerate(order):
            self.bands[rows, j] = j * self.rows.shape[1] + np.arange(n) // size

    def descend(self, centers: np.ndarray) -> np.ndarray:
        """The centres once no label changes, or a cluster has emptied.

        As in `lloyd`, a row is `safe_until` the centres' `drift` has grown by the gap between its
        two nearest.
        """
        from scipy.spatial.distance import cdist

        k, n = len(centers), len(self.points)
        codes, safe_until, drift = np.full(n + 1, k), np.zeros(n), 0.0
        held = np.zeros((k + 1, *self.rows.shape[:2]))  # clusters × columns × bands
        for _ in range(MOST_STEPS):
            for rows in pieces(np.flatnonzero(safe_until <= drift), 4 * k):
                table = cdist(centers, self.points.take(rows, axis=0), "cityblock")
                new, first, second = two_smallest(table)
                safe_until[rows] = drift + second - first
                is_moved = new != codes[rows]
                rows, new = rows[is_moved], new[is_moved]
                bands, weights = self.bands[rows], self.weights[rows].repeat(len(self.rows))
                for labels, change in ((codes[rows], -weights), (new, weights)):
                    np.add.at(
                        held.ravel(), (labels[:, None] * held[0].size + bands).ravel(), change
                    )
                codes[rows] = new
            if held[:k, 0].sum(axis=1).min() < self.weights[:-1].min() / 2:
                break
            before, centers = centers, self._medians(held[:k], codes)
            if np.array_equal(centers, before):
                break
            drift += np.sort(np.abs(centers - before).sum(axis=1))[-2:].sum()
        return centers

    def _medians(self, held: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Midway between the first value that reaches half the weight and the first to pass it."""
        clusters, columns = np.arange(len(held))[:, None], np.arange(held.shape[1])
        through = held.cumsum(axis=2)
        halves = through[..., -1:] * np.array([0.5 - 1e-12, 0.5 + 1e-12])[:, None, None, None]
        band = (through < halves).sum(axis=3)
        rows = self.rows[columns, band]
        weights = self.weights.take(rows) * (codes.take(rows) == clusters[..., None])
        earlier = through[clusters, columns, band] - held[clusters, columns, band]
        place = (weights.cumsum(axis=3) + earlier[..., None] >= halves).argmax(axis=3)
        return self.points[self.rows[columns, band, place], columns].mean(axis=0)
