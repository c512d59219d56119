"""What saved groups keep to recognize their training rows: sums of hashes, and no row itself.

The sums add up over partitions, so they also serve Dask data that is too large for memory.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from clusterglm.data import Data
from clusterglm.groups.row_hashes import (
    combine_hashes,
    compute_checksum,
    estimate_aligned_collision_rate,
    estimate_collision_rate,
    hash_index,
    hash_rows,
)

BUCKET_COUNT = 1024
# Standard errors by which an estimated overlap must exceed chance.
MIN_Z_SCORE = 4
# Of the rows that match in their inputs, the share that must match in their outcomes too.
MIN_OUTCOME_AGREEMENT = 0.85


class RowSelection(NamedTuple):
    """Some rows of a table, and the number of observations in each if they are counted."""

    data: Data
    indices: np.ndarray
    counts: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Sketch:
    """A count sketch of a set of rows (Charikar, Chen and Farach-Colton, 2002).

    Each row's hash adds +1 or −1 to one of the `sums`. Unrelated rows cancel, so the dot product
    of two tables' sums estimates the rows that they share, with variance n₁ n₂ / buckets. A new
    row matches with probability `chance` anyway.

    Rows whose `outcome_columns` hash to `common_outcome` are left out: when events are rare,
    independent outcomes would agree in nearly every row.
    """

    columns: Sequence[str]
    sums: np.ndarray
    rows: int
    chance: float
    uses_index: bool = True
    outcome_columns: Sequence[str] = ()
    common_outcome: int | None = None

    def measure(self, data: Data, indices: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the sums of the rows at `indices`, and the number of rows in them."""
        if self.common_outcome is not None:
            indices = indices[hash_rows(data, self.outcome_columns, indices) != self.common_outcome]
        hashes, bucket_count = hash_rows(data, self.columns, indices), len(self.sums)
        if self.uses_index:
            hashes = hashes + hash_index(data, indices)
        buckets = (pd.unique(pd.util.hash_array(hashes)) % (2 * bucket_count)).astype(np.intp)
        counts = np.bincount(buckets, minlength=2 * bucket_count)
        return counts[:bucket_count] - counts[bucket_count:], len(indices)

    def estimate_overlap(self, sums: np.ndarray, row_count: int) -> tuple[float, float]:
        """Return the share of the sketched rows in a measured table, and its standard error."""
        expected = self.chance * row_count
        variance = self.rows * row_count / len(self.sums) + expected + 1
        return (self.sums @ sums - expected) / self.rows, np.sqrt(variance) / self.rows

    @classmethod
    def from_rows(
        cls, rows: RowSelection, inputs: Sequence[str], outcomes: Sequence[str], uses_index: bool
    ) -> Self:
        data, indices, common_outcome = rows.data, rows.indices, None
        outcome_hashes = hash_rows(data, outcomes, indices)
        distinct, copies = np.unique(outcome_hashes, return_counts=True)
        if len(distinct) > 1:
            common_outcome = int(distinct[copies.argmax()])
            indices = indices[outcome_hashes != common_outcome]
        columns = (*inputs, *outcomes)
        hashes = hash_rows(data, columns, indices)
        if uses_index:  # Where an index repeats, a new row has several old ones to match.
            index_copies = int(data.index[indices].value_counts(dropna=False).max())
            chance = estimate_aligned_collision_rate(hashes) * index_copies
        else:
            chance = estimate_collision_rate(hashes) * len(indices)
        settings = len(indices), chance, uses_index, outcomes, common_outcome
        empty = cls(columns, np.zeros(BUCKET_COUNT, int), *settings)
        return cls(columns, empty.measure(data, indices)[0], *settings)


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """`sketches` come in pairs: with the outcome columns, and of the inputs alone.

    `checksum` is of the inputs and response of every observation, in any order. Formats 1 and 2
    have none, and only the pair of sketches that uses the index.
    """

    sketches: Sequence[Sketch]
    response_columns: Sequence[str]
    checksum: int | None = None

    @classmethod
    def from_rows(
        cls,
        rows: RowSelection,
        inputs: Sequence[str],
        response: Sequence[str],
        weights: Sequence[str],
    ) -> Self:
        # Without the index, a row is identified only if its inputs are nearly unique.
        input_hashes = hash_rows(rows.data, inputs, rows.indices)
        is_identified = estimate_collision_rate(input_hashes) * len(rows.indices) < 0.01
        sketches = [
            Sketch.from_rows(rows, inputs, outcomes, uses_index)
            for uses_index in ([True, False] if is_identified else [True])
            for outcomes in ((*response, *weights), ())
        ]
        return cls(sketches, response, compute_row_checksum(rows, inputs, response))

    @property
    def columns(self) -> Sequence[str]:
        """The columns that `measure` reads, if they are there."""
        return self.sketches[0].columns

    def measure(self, rows: RowSelection) -> dict[Any, Any]:
        """Return the additive statistics of some rows that `matches` needs."""
        statistics: dict[Any, Any] = {
            index: sketch.measure(rows.data, rows.indices)
            for index, sketch in enumerate(self.sketches)
            if all(name in rows.data for name in sketch.columns)
        }
        if all(name in rows.data for name in self.response_columns):
            inputs = self.sketches[1].columns
            statistics["checksums"] = tuple(
                compute_row_checksum(each, inputs, self.response_columns)
                for each in (rows, rows._replace(counts=None))
            )
        return statistics

    def matches(self, statistics: dict[Any, Any]) -> bool:
        """Return whether the measured rows overlap the training rows by more than chance."""
        if self.checksum in [total % 2**64 for total in statistics.get("checksums", ())]:
            return True
        for index in range(0, len(self.sketches), 2):
            with_outcomes, inputs_alone = self.sketches[index : index + 2]
            input_share, input_error = inputs_alone.estimate_overlap(*statistics[index + 1])
            share, error = input_share, input_error
            if index in statistics:
                share, error = with_outcomes.estimate_overlap(*statistics[index])
            # The same units with new outcomes match in their inputs, and in some outcomes.
            min_share = MIN_OUTCOME_AGREEMENT * input_share - 2 * np.hypot(error, input_error)
            if share > max(MIN_Z_SCORE * error, min_share):
                return True
        return False

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        """Formats 1 and 2 have `sketches` alone."""
        sketches = [Sketch(**fields) for fields in content["sketches"]]
        response = content.get("response_columns", sketches[0].columns[len(sketches[1].columns) :])
        return cls(sketches, response, content.get("checksum"))


def compute_row_checksum(rows: RowSelection, inputs: Sequence[str], response: Sequence[str]) -> int:
    hashes = (hash_rows(rows.data, names, rows.indices) for names in (inputs, response))
    return compute_checksum(combine_hashes(*hashes), rows.counts)
