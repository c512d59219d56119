"""Weighted points on the reference grid, built up an axis or a few at a time."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from clusterglm.errors import ClusterGLMError, listing

MAX_GRID_ROWS = 20_000_000

Positions = dict[str, np.ndarray]  # for some axes, each point's place along them


class Points(NamedTuple):
    places: Positions
    weight: np.ndarray

    @classmethod
    def crossed(cls, lengths: Mapping[str, int]) -> Points:
        """Every combination along these axes, the first fastest, each of weight 1."""
        shape = list(lengths.values())
        _limit(math.prod(shape), lengths)
        places = np.unravel_index(np.arange(math.prod(shape)), shape, order="F") if shape else ()
        return cls(dict(zip(lengths, places, strict=True)), np.ones(math.prod(shape)))

    @property
    def size(self) -> int:
        return len(self.weight)

    def take(self, which: np.ndarray) -> Points:
        return Points({name: at[which] for name, at in self.places.items()}, self.weight[which])

    def spread_over(self, table: Points) -> tuple[Points, np.ndarray]:
        """Share each point's weight among the table's points that agree with it on common axes.

        Also returns the old point that each new one came from. One that none agrees with is lost.
        """
        ours, theirs = np.zeros(self.size, np.intp), np.zeros(table.size, np.intp)
        for name in self.places.keys() & table.places.keys():
            length = 1 + max(x.places[name].max(initial=0) for x in (self, table))
            ours, theirs = ours * length + self.places[name], theirs * length + table.places[name]
        order = np.argsort(theirs, kind="stable")
        start, stop = (np.searchsorted(theirs[order], ours, side) for side in ("left", "right"))
        counts = stop - start
        _limit(int(counts.sum()), self.places | table.places)
        origin = np.repeat(np.arange(self.size), counts)
        matched = table.take(order[np.arange(len(origin)) + (stop - counts.cumsum())[origin]])
        shares = matched.weight / np.bincount(origin, matched.weight, self.size)[origin]
        old = self.take(origin)
        return Points(matched.places | old.places, old.weight * shares), origin


def _limit(size: int, axes: Mapping[str, object]) -> None:
    if size > MAX_GRID_ROWS:
        raise ClusterGLMError(
            f"The grid over {listing(axes)} has more than {MAX_GRID_ROWS:,} points. "
            "Choose some levels with at=."
        )
