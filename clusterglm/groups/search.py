"""What every way of clustering is given and gives back, with arrays alone.

A new method is a `Search`. Learning, scoring, stability and the choice of k then come with it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from clusterglm.arguments import generator, whole
from clusterglm.data.row_order import find_canonical_order, mark_run_starts
from clusterglm.errors import ClusterGLMError
from clusterglm.groups.averages import (
    Counts,
    are_survey_weights,
    has_gaps,
    overall_means,
    some,
    sum_runs,
    take_rows,
)
from clusterglm.groups.boundaries import Boundaries
from clusterglm.groups.limits import cluster_count
from clusterglm.groups.space import Space, Weights


@dataclass(frozen=True, eq=False)
class PointSet:
    """Rows × coordinates in a space, and the people in each row, if rows count them."""

    x: np.ndarray
    counts: Counts
    space: Space

    def __len__(self) -> int:
        return len(self.x)

    @property
    def filled(self) -> np.ndarray:
        """With each gap at its coordinate's mean."""
        if not has_gaps(self.x):
            return self.x
        return np.where(np.isnan(self.x), overall_means(self.x, self.counts), self.x)

    @property
    def people(self) -> np.ndarray:
        """The respondents in each row. A row with a survey weight is one."""
        is_counted = self.counts is not None and not are_survey_weights(self.counts)
        return np.asarray(self.counts) if is_counted else np.ones(len(self), np.int64)

    def sort(self, *keys: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the rows in canonical order, with ties broken by `keys`, and their indices."""
        order = find_canonical_order([*self.x.T, *keys, self.counts], len(self))
        return replace(self, x=take_rows(self.x, order), counts=some(self.counts, order)), order

    def merge_duplicates(self) -> tuple[Self, np.ndarray]:
        """Return one point for each run of equal rows, and the index of each row's point."""
        is_start = mark_run_starts(self.x.T)
        x, counts = sum_runs(self.x, self.counts, is_start)
        return replace(self, x=x, counts=counts), np.cumsum(is_start) - 1

    def count_duplicates(self) -> tuple[Self, np.ndarray]:
        """As `merge_duplicates`, but survey respondents stay apart, to be resampled one by one."""
        if are_survey_weights(self.counts):
            return self, np.arange(len(self))
        return self.merge_duplicates()

    def of_people(self, people: np.ndarray) -> tuple[Self, np.ndarray]:
        """Only so many of each row's `people`, and the rows that have any."""
        rows = np.flatnonzero(people)
        is_counted = self.counts is not None and not are_survey_weights(self.counts)
        counts = some(people if is_counted else self.counts, rows)
        return replace(self, x=self.x[rows], counts=counts), rows

    def sample(self, most: int, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """At most so many people, one to a row, and the row that each came from."""
        through = self.people.cumsum()
        drawn = rng.choice(through[-1], min(most, through[-1]), replace=False)
        rows = through.searchsorted(np.sort(drawn), "right")
        counts = some(self.counts, rows) if are_survey_weights(self.counts) else None
        return replace(self, x=self.x[rows], counts=counts), rows


@dataclass(frozen=True, eq=False)
class Found:
    """Each row's cluster, the boundaries that score other rows, and any fields of the result."""

    title: str
    codes: np.ndarray
    boundaries: Boundaries
    notes: Sequence[str] = ()
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Search:
    """A method with its options. A `rough` one serves the many refits that judge a solution."""

    metric: str = "euclidean"
    starts: int = 10
    rough: bool = False

    method: ClassVar[str]
    title: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]] = ("euclidean",)
    all_labels: ClassVar[bool] = False  # whether ranks and flags are read as nominal
    keeps_duplicates: ClassVar[bool] = False  # if not, `find` gets equal rows as one counted point

    def __post_init__(self) -> None:
        whole("starts", self.starts)

    def check_weights(self, weights: Weights) -> None:
        """Refuse multipliers of the inputs that this method would not honour."""

    def count(self, k: Any, points: PointSet) -> int:
        """`k`, once it is checked."""
        return cluster_count(k, points.filled)

    def find(self, points: PointSet, k: int, rng: np.random.Generator) -> Found:
        raise NotImplementedError

    def partition(self, points: PointSet, k: int, rng: np.random.Generator) -> np.ndarray:
        """The codes alone."""
        return self.find(points, k, rng).codes

    def partitions(
        self, points: PointSet, ks: Sequence[int], seed: int
    ) -> Iterator[np.ndarray | None]:
        """The codes for each k, or None where these rows do not hold so many clusters."""
        for k in ks:
            try:
                if k == 1:
                    yield np.zeros(len(points), np.intp)
                else:
                    yield self.partition(points, self.count(k, points), generator(seed))
            except ClusterGLMError:
                yield None
