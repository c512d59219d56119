"""Boundaries between groups, as rules that turn points into codes.

Every kind scores a point with missing coordinates, which are NaN, from those that it has.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

# The most distances that are held at once.
CELLS = 2**19


class Boundaries(Protocol):
    """A dataclass of arrays and plain values, so that it can be saved field by field."""

    def codes(self, points: np.ndarray) -> np.ndarray:
        """One code for each row of `points`, or −1 where the rule has no answer."""


@dataclass(frozen=True, eq=False)
class NearestCenter:
    """The nearest of a few centres, by Euclidean or Manhattan distance."""

    centers: np.ndarray
    metric: str

    def codes(self, points: np.ndarray) -> np.ndarray:
        blocks = pieces(points, len(self.centers))
        return np.concatenate([first_smallest(self._ranking(rows)) for rows in blocks])

    def losses(self, points: np.ndarray, codes: np.ndarray | int) -> np.ndarray:
        """Each row's distance from the centre of its code, squared if Euclidean."""
        gaps = np.abs(points - self.centers[codes])
        return np.nansum(gaps if self.metric == "manhattan" else gaps * gaps, axis=1)

    def _ranking(self, points: np.ndarray) -> np.ndarray:
        """Centres × rows: the losses, less a constant for each row."""
        centers = self.centers
        if self.metric == "manhattan":
            from scipy.spatial.distance import cdist

            table = cdist(centers, points, "cityblock")
        else:
            # ‖x − c‖² − ‖x − m‖² = (c − m)·(c + m) − 2 (c − m)·x. With m among the centres, data
            # far from the origin lose no digits to squaring.
            middle = centers.mean(axis=0)
            table = (-2 * (centers - middle)) @ points.T
            table += ((centers - middle) * (centers + middle)).sum(axis=1, keepdims=True)
        if (incomplete := np.isnan(table[0])).any():
            rows = points[incomplete]
            table[:, incomplete] = [self.losses(rows, code) for code in range(len(centers))]
        return table


@dataclass(frozen=True, eq=False)
class HighestScore:
    """The group whose linear score is highest. A missing coordinate takes its `usual` value."""

    intercepts: np.ndarray
    slopes: np.ndarray  # groups × coordinates
    usual: np.ndarray

    def scores(self, points: np.ndarray) -> np.ndarray:
        """Groups × rows."""
        filled = np.where(np.isnan(points), self.usual, points)
        return self.slopes @ filled.T + self.intercepts[:, None]

    def codes(self, points: np.ndarray) -> np.ndarray:
        return first_smallest(-self.scores(points))


def pieces(rows: np.ndarray, width: int) -> list[np.ndarray]:
    """Consecutive rows, few enough at a time for each to have `width` distances."""
    step = max(CELLS // width, 1)
    return [rows[start : start + step] for start in range(0, max(len(rows), 1), step)]


def first_smallest(table: np.ndarray, smallest: np.ndarray | None = None) -> np.ndarray:
    """`table.argmin(axis=0)`, several times faster on a table of a few long rows."""
    countdown = np.arange(len(table), 0, -1, dtype=np.min_scalar_type(len(table)))
    ranked = (table == (table.min(axis=0) if smallest is None else smallest)) * countdown[:, None]
    return len(table) - ranked.max(axis=0).astype(np.intp)


def two_smallest(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each column's smallest is, that value, and the next smallest. It spoils `table`."""
    smallest = table.min(axis=0)
    places = first_smallest(table, smallest)
    table.put(places * len(places) + np.arange(len(places)), np.inf)
    return places, smallest, table.min(axis=0)
