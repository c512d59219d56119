"""Recognizing the rows whose response some groups were learned from.

A row has no identity of its own: fresh tables reuse the index 0, 1, 2…, distinct people share an
age and a sex, and the same people may come back with a new response. So every kind of evidence is
tested against chance. Saved groups have no rows to compare, and use a `Fingerprint` instead.
"""

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from clusterglm.data import Data
from clusterglm.data.row_order import convert_to_sort_key, find_canonical_order, read_sort_keys
from clusterglm.errors import ClusterGLMError
from clusterglm.groups.averages import are_survey_weights, some, weigh
from clusterglm.groups.fingerprints import Fingerprint, RowSelection
from clusterglm.groups.overlap_tests import (
    are_associated,
    are_too_similar,
    compute_subset_p_value,
    have_shared_keys,
    is_monotonic_relation,
)
from clusterglm.groups.row_hashes import (
    combine_hashes,
    compute_checksum,
    estimate_aligned_collision_rate,
    estimate_collision_rate,
    hash_index,
    hash_rows,
)
from clusterglm.groups.summary import LabelledRows

FALSE_ALARM = 0.001
# More columns tell people apart no better, and take longer to compare.
MOST_OTHER_COLUMNS = 8
# Of the rows that match in index, inputs and response, the most that chance may account for.
MAX_CHANCE_SHARE = 0.02
# Rows are matched one to one within a sample of about this size from the training rows.
MAX_MATCHED_ROWS = 50_000


def select_training_rows(training: LabelledRows) -> RowSelection:
    indices = np.flatnonzero(training.codes >= 0)
    counts = None if are_survey_weights(training.counts) else some(training.counts, indices)
    return RowSelection(training.data, indices, counts)


def create_fingerprint(training: LabelledRows, inputs: Sequence[str]) -> Fingerprint:
    rows = select_training_rows(training)
    return Fingerprint.from_rows(rows, inputs, training.response_columns, training.weight_columns)


class RowComparison:
    """The `training` rows of supervised groups against some `new` rows."""

    def __init__(self, training: LabelledRows, inputs: Sequence[str], new: RowSelection) -> None:
        self._training, self._inputs = training, tuple(inputs)
        self._old, self._new = select_training_rows(training), new
        self._has_response = all(name in new.data for name in training.response_columns)
        self._response = training.response_columns if self._has_response else ()
        self._weights = tuple(name for name in training.weight_columns if name in new.data)
        # The old and new hashes of each set of columns, and under None those of the index.
        self._hashes: dict[tuple[str, ...] | None, tuple[np.ndarray, np.ndarray]] = {}

    def subsample(self) -> tuple[RowComparison, np.ndarray]:
        """Return the comparison of the rows with the lowest input hashes, and the new rows' mask.

        The same inputs are kept in both tables, so a shared row is kept in both or in neither.
        """
        old_hashes, new_hashes = self._hash_columns(self._inputs)
        if len(old_hashes) <= MAX_MATCHED_ROWS:
            is_old_kept, is_new_kept = (
                np.ones(len(old_hashes), bool),
                np.ones(len(new_hashes), bool),
            )
        else:
            limit = np.partition(old_hashes, MAX_MATCHED_ROWS)[MAX_MATCHED_ROWS]
            is_old_kept, is_new_kept = old_hashes <= limit, new_hashes <= limit
        if len(new_hashes) > MAX_MATCHED_ROWS:  # A row with unseen inputs has no match.
            is_new_kept &= pd.Index(new_hashes).isin(pd.unique(old_hashes[is_old_kept]))
        sample = copy.copy(self)
        sample._old = RowSelection(self._old.data, self._old.indices[is_old_kept])
        sample._new = RowSelection(self._new.data, self._new.indices[is_new_kept])
        sample._hashes = {
            names: (old[is_old_kept], new[is_new_kept])
            for names, (old, new) in self._hashes.items()
        }
        return sample, is_new_kept

    def count_indexed_matches(self) -> int:
        """Return the number of new rows equal to a training row in index and values.

        It is 0 if chance explains them, or if the rows are the same units with a new response.
        """
        old_index, new_index = self._index_hashes
        copies = pd.Series(old_index).value_counts().reindex(new_index).dropna()
        if copies.empty:
            return 0
        old_outcomes, new_outcomes = self._hash_columns((*self._response, *self._weights))
        # Other columns make a match surer, but may have been edited since: try with and without.
        for others in dict.fromkeys([(), self._other_columns]):
            old_keys, new_keys = self._hash_keys(others)
            old_rows = combine_hashes(old_keys, old_outcomes)
            new_rows = combine_hashes(new_keys, new_outcomes)
            match_count = _count_members(new_rows + new_index, old_rows + old_index)
            match_rate = estimate_aligned_collision_rate(old_rows)
            # A small table may have no equal pair although equal rows are not rare.
            pair_count = max(math.comb(len(old_rows), 2), 1)
            chance = min(1.0, max(match_rate, 1 / pair_count) * copies.mean())
            if not match_count or bdtrc(match_count - 1, len(copies), chance) > FALSE_ALARM:
                continue
            mismatch_count = (
                _count_members(new_keys + new_index, old_keys + old_index) - match_count
            )
            mismatch_rate = max(estimate_collision_rate(old_keys) - match_rate, 0)
            expected = mismatch_rate * copies.sum()
            if mismatch_count <= expected + 3 * np.sqrt(expected):
                return match_count
            # A few responses were corrected, if new ones would have matched far less often.
            agreement = max(estimate_collision_rate(old_outcomes), 1 / len(old_rows))
            if mismatch_count * agreement <= MAX_CHANCE_SHARE * match_count * (1 - agreement):
                return match_count
        return 0

    def has_matching_frequencies(self) -> bool:
        """Return whether the responses for each value of the inputs show shared rows.

        This needs no index, and compares a table of counts with the rows that it stands for.
        """
        if not self._has_response:
            return False
        inputs, responses = self._hash_columns(self._inputs), self._hash_columns(self._response)
        old_rows, new_rows = map(combine_hashes, inputs, responses, strict=True)
        old_counts, new_counts = self._old.counts, self._new.counts
        if old_counts is None and self._weights:  # Case weights may be counts too.
            old_weights, new_weights = self._hash_columns(self._weights)
            old_checksum = compute_checksum(combine_hashes(old_rows, old_weights))
            if old_checksum == compute_checksum(combine_hashes(new_rows, new_weights)):
                return True
            if new_counts is not None:
                return False
        new_checksums = compute_checksum(new_rows), compute_checksum(new_rows, new_counts)
        if compute_checksum(old_rows, old_counts) in new_checksums:
            return True
        first = np.append(weigh(np.ones(len(old_rows)), old_counts), np.zeros(len(new_rows)))
        second = np.append(np.zeros(len(old_rows)), weigh(np.ones(len(new_rows)), new_counts))
        strata, values = np.concatenate(inputs), np.concatenate(responses)
        if are_too_similar(strata, values, first, second):
            return True
        p_value = compute_subset_p_value(strata, values, first, second)
        if p_value is not None and p_value > FALSE_ALARM and self._other_columns:
            strata = np.concatenate(self._hash_keys(self._other_columns))
            p_value = compute_subset_p_value(strata, values, first, second)
        return p_value is not None and p_value <= FALSE_ALARM

    def has_transformed_response(self, response: np.ndarray) -> bool:
        """Return whether the new rows' `response` is a monotonic function of the training one."""
        old_data = self._old.data
        old_response = convert_to_sort_key(old_data[self._training.response_columns[0]])
        old_weights, new_weights = self._hash_columns(self._weights)
        for old, new, tie_breaker in self._pair_rows():
            indices = self._old.indices[old]
            first, second = old_response[indices], response[new]
            if not np.array_equal(old_weights[old], new_weights[new]):
                continue  # Two frequency tables list the same responses, with other counts.
            if len(old) < 2 or not is_monotonic_relation(first, second):
                continue
            keys = [self._training.codes[indices], *read_sort_keys(old_data, self._inputs, indices)]
            if are_associated(first, second, keys, tie_breaker):
                return True
        return False

    def _pair_rows(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the positions of old and new rows with one key, and an order for the pairs.

        Pairs by index keep their order, in which two sorted tables show no association.
        """
        old_keys, new_keys = map(np.add, self._hash_keys(()), self._index_hashes, strict=True)
        old, new = _join_unique(old_keys, new_keys)
        yield old, new, old
        inputs = np.concatenate(self._hash_columns(self._inputs))
        is_old = np.arange(len(inputs)) < len(self._old.indices)
        for others in dict.fromkeys([(), self._other_columns]):
            old_keys, new_keys = self._hash_keys(others)
            strata = inputs if others else np.zeros_like(inputs)
            # Different units whose keys agree by chance may have related responses too.
            if have_shared_keys(strata, np.append(old_keys, new_keys), is_old):
                old, new = _join_unique(old_keys, new_keys)
                yield old, new, old_keys[old]

    @property
    def _index_hashes(self) -> tuple[np.ndarray, np.ndarray]:
        if None not in self._hashes:
            old, new = (hash_index(x.data, x.indices) for x in (self._old, self._new))
            self._hashes[None] = old, new
        return self._hashes[None]

    @functools.cached_property
    def _other_columns(self) -> tuple[str, ...]:
        return find_other_columns(self._training, self._inputs, self._new.data)

    def _hash_keys(self, others: tuple[str, ...]) -> tuple[np.ndarray, ...]:
        """Return the old and new hashes of the inputs and `others` together."""
        parts = self._hash_columns(self._inputs), self._hash_columns(others)
        return tuple(map(combine_hashes, *parts, strict=True))

    def _hash_columns(self, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        if names not in self._hashes:
            old, new = (hash_rows(x.data, names, x.indices) for x in (self._old, self._new))
            self._hashes[names] = old, new
        return self._hashes[names]


def find_other_columns(
    training: LabelledRows, inputs: Sequence[str], data: Data
) -> tuple[str, ...]:
    """Return a few columns of both tables that the groups were not learned from."""
    used = {*inputs, *training.response_columns, *training.weight_columns}
    shared = (x for x in data.names if x not in used and _in_both(x, training.data, data))
    return tuple(itertools.islice(shared, MOST_OTHER_COLUMNS))


def are_responses_associated(
    first: np.ndarray, second: np.ndarray, codes: np.ndarray, input_keys: Sequence[np.ndarray]
) -> bool:
    """Return whether two responses in one table are dependent, given the groups and the inputs."""
    tie_breaker = np.empty(len(first), np.intp)
    order = find_canonical_order([*input_keys, first, second], len(first))
    tie_breaker[order] = np.random.default_rng(0).permutation(len(first))
    return are_associated(first, second, [codes, *input_keys], tie_breaker)


def _count_members(hashes: np.ndarray, known: np.ndarray) -> int:
    return int(pd.Index(hashes).isin(known).sum())


def _join_unique(old_keys: np.ndarray, new_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the keys that occur exactly once in each array."""
    old, new = (np.flatnonzero(~pd.Index(x).duplicated(keep=False)) for x in (old_keys, new_keys))
    matches = pd.Index(old_keys[old]).get_indexer(new_keys[new])
    return old[matches[matches >= 0]], new[matches >= 0]


def _in_both(name: str, one: Data, other: Data) -> bool:
    try:
        one[name], other[name]
    except ClusterGLMError:  # absent, or the name of several columns
        return False
    return True
