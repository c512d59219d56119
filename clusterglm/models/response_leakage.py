"""Whether groups that a formula names were learned from the response of the model's own rows."""

import functools

import numpy as np

from clusterglm.data import Data, Source
from clusterglm.data.row_order import convert_to_sort_key, read_sort_keys
from clusterglm.families import Family
from clusterglm.formula import Recipe
from clusterglm.groups import Groups
from clusterglm.groups.averages import some
from clusterglm.groups.fingerprints import Fingerprint, RowSelection
from clusterglm.groups.leakage import RowComparison, are_responses_associated, find_other_columns
from clusterglm.groups.overlap_tests import are_intervals_of
from clusterglm.groups.people import head_counts

# Dask data up to this size is compared in memory, and larger data by its fingerprint.
MAX_GATHERED_ROWS = 1_000_000


def detect_response_leakage(
    groups: Groups, source: Source, outcome: Recipe, family: Family
) -> bool:
    """Return whether `groups` saw the response of rows in `source`.

    `outcome` has the model's response, offsets and weights.
    """
    if not groups._response_columns or len(groups.levels) < 2:
        return False
    if isinstance(source, Data):
        return _detect_in_memory(groups, source, outcome, family)
    readers = [outcome.response, *outcome.offsets, outcome.weights]
    names = {name for reader in readers if reader for name in reader.columns}
    fingerprint = groups._get_fingerprint()
    assert fingerprint is not None
    names.update(name for name in fingerprint.columns if name in source)
    partitions = source.partitions(names)
    if partitions.total(len) > MAX_GATHERED_ROWS:
        measure = functools.partial(_measure, fingerprint, groups._for_workers(), outcome, family)
        return fingerprint.matches(partitions.total(measure))
    if groups._training is not None:
        names.update(find_other_columns(groups._training, groups.columns, source.sample))
    data = source.gather([name for name in source.names if name in names], _select_all)
    return _detect_in_memory(groups, data, outcome, family)


def _detect_in_memory(groups: Groups, data: Data, outcome: Recipe, family: Family) -> bool:
    rows, response, codes = _read_model_rows(groups, data, outcome, family)
    if not len(response):
        return False
    columns = groups._response_columns
    has_columns = all(name in data for name in columns)
    if groups._training is None:
        assert groups._fingerprint is not None
        if not groups._fingerprint.matches(groups._fingerprint.measure(rows)):
            return False
    else:
        comparison = RowComparison(groups._training, groups.columns, rows)
        is_shared = comparison.has_matching_frequencies()
        if not is_shared:
            sample, is_sampled = comparison.subsample()
            if has_columns:
                learned = convert_to_sort_key(data[columns[0]])[rows.indices[is_sampled]]
                is_shared = sample.count_indexed_matches() > 0
                is_shared = is_shared or sample.has_transformed_response(learned)
            if not is_shared:
                return sample.has_transformed_response(response[is_sampled])
    if not has_columns or set(columns) & set(outcome.response.columns):
        return True
    # These are the training rows, but the model has another response. Is it related?
    input_keys = list(read_sort_keys(data, groups.columns, rows.indices))
    for learned in read_sort_keys(data, columns, rows.indices):
        if groups.method == "knn":  # Labels from elsewhere are covariates, related to it or not.
            if are_intervals_of(learned, response):
                return True
        elif are_responses_associated(learned, response, codes, input_keys):
            return True
    return False


def _read_model_rows(
    groups: Groups, data: Data, outcome: Recipe, family: Family
) -> tuple[RowSelection, np.ndarray, np.ndarray]:
    """Return the rows with an outcome and a group, their response, and their group codes."""
    block, missing_masks = outcome.read(data, {}, outcomes=True)
    codes = groups.codes(data)
    is_usable = (block.weigh(np.ones(block.size)) > 0) & (codes >= 0)
    for is_missing in missing_masks.values():
        is_usable &= ~is_missing
    indices = np.flatnonzero(is_usable)
    counts = some(head_counts(block, family), indices)
    return RowSelection(data, indices, counts), block.response[indices], codes[indices]


def _measure(
    fingerprint: Fingerprint, groups: Groups, outcome: Recipe, family: Family, data: Data
) -> dict:
    return fingerprint.measure(_read_model_rows(groups, data, outcome, family)[0])


def _select_all(data: Data) -> np.ndarray:
    return np.arange(len(data))
