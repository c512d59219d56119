"""Statistical tests, on arrays, of whether two samples contain the same observations."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import binom

from clusterglm.data.row_order import find_canonical_order, mark_run_starts
from clusterglm.groups.row_hashes import combine_hashes

SIGNIFICANCE_LEVEL = 1e-4
# In standard errors. The lower tail of a sum of squares is lighter than the normal one.
MIN_SIMILARITY = 3.3
# Standard errors by which the keys that two samples share must exceed chance.
MIN_KEY_EXCESS = 4
# `compute_subset_p_value` uses this many cells, of at most this count. Omitting one raises it.
MAX_SUBSET_CELLS = 10_000
MAX_SUBSET_CELL_COUNT = 20


def are_too_similar(
    strata: np.ndarray, values: np.ndarray, first_counts: np.ndarray, second_counts: np.ndarray
) -> bool:
    """Return whether two samples have closer frequencies of `values` than independent ones would.

    `strata` and `values` are hashes of the rows of both samples; a row counts 0 in the other one.
    Within a stratum, the first sample's count of each value is hypergeometric given the earlier
    values. Shared rows cancel from its deviation, so the sum of squared z-scores is too small.
    """
    cell_indices, cell_keys = pd.factorize(combine_hashes(strata, values))
    cell_strata = np.empty(len(cell_keys), strata.dtype)
    cell_strata[cell_indices] = strata
    order = find_canonical_order([cell_strata, cell_keys], len(cell_keys))
    is_stratum_start = mark_run_starts([cell_strata[order]])
    stratum_ends = np.append(np.flatnonzero(is_stratum_start)[1:], len(order))
    last_cells = stratum_ends[np.cumsum(is_stratum_start) - 1] - 1

    def sum_cells(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's count, and the total from that cell to the end of its stratum."""
        cells = np.bincount(cell_indices, counts)[order]
        cumulative = cells.cumsum()
        return cells, cumulative[last_cells] - cumulative + cells

    observed, draws = sum_cells(first_counts)
    successes, population = sum_cells(first_counts + second_counts)
    spread = draws * (population - draws) * successes * (population - successes)
    is_informative = (spread > 0) & (population > 3)
    observed, draws, successes, population, spread = (
        x[is_informative] for x in (observed, draws, successes, population, spread)
    )
    squares = (observed * population - draws * successes) ** 2 * (population - 1) / spread
    margins = successes * (population - successes) + draws * (population - draws)
    excess_kurtosis = (
        (population - 1) * population**2 * (population * (population + 1) - 6 * margins) / spread
        + 6 * (5 * population - 6)
    ) / ((population - 2) * (population - 3))
    variances = (excess_kurtosis + 2).clip(0)  # of each squared z-score
    weights = 1 / np.maximum(variances, 2)
    std_error = np.sqrt(weights**2 @ variances + 1e-9)
    return bool(weights @ (1 - squares) > MIN_SIMILARITY * std_error)


def compute_subset_p_value(
    strata: np.ndarray, values: np.ndarray, first_counts: np.ndarray, second_counts: np.ndarray
) -> float | None:
    """Return a bound on the chance that one sample is a subset of the other, or None if it is not.

    The arguments are those of `are_too_similar`. In a subset, the smaller sample has at most half
    of each cell. Its counts are hypergeometric within a stratum, and negatively associated
    (Joag-Dev and Proschan, 1983), so the product of the cells' probabilities is an upper bound.
    """
    smaller, larger = sorted([first_counts, second_counts], key=np.sum)
    cell_indices = pd.factorize(combine_hashes(strata, values))[0]
    if (np.bincount(cell_indices, smaller - larger) > 0).any():
        return None
    stratum_indices = pd.factorize(strata)[0]
    cell_strata = np.empty(cell_indices.max() + 1, np.intp)
    cell_strata[cell_indices] = stratum_indices
    successes = np.bincount(cell_indices, smaller + larger)
    draws = np.bincount(stratum_indices, smaller)[cell_strata]
    population = np.bincount(stratum_indices, smaller + larger)[cell_strata]
    is_informative = (draws > 0) & (successes < population) & (successes <= MAX_SUBSET_CELL_COUNT)
    cells = np.flatnonzero(is_informative)[:MAX_SUBSET_CELLS]
    successes, draws, population = (x[cells, None] for x in (successes, draws, population))
    counts = np.arange(MAX_SUBSET_CELL_COUNT // 2 + 1)
    combinations = binom(draws, counts) * binom(population - draws, (successes - counts).clip(0))
    probabilities = combinations / binom(population, successes)
    return float(probabilities.sum(axis=1, where=2 * counts <= successes).prod())


def have_shared_keys(strata: np.ndarray, keys: np.ndarray, is_first: np.ndarray) -> bool:
    """Return whether equal `keys` fall in different samples more often than chance explains.

    The arrays cover the rows of both samples, and each key lies in one stratum. If the samples are
    independent, a key that occurs twice is on two random rows of its stratum.
    """
    key_indices, stratum_indices = pd.factorize(keys)[0], pd.factorize(strata)[0]
    is_twice = np.bincount(key_indices)[key_indices] == 2
    is_split = np.bincount(key_indices, is_first)[key_indices[is_twice]] == 1
    sizes = np.bincount(stratum_indices)[stratum_indices[is_twice]].astype(float)
    first_sizes = np.bincount(stratum_indices, is_first)[stratum_indices[is_twice]]
    chances = 2 * first_sizes * (sizes - first_sizes) / (sizes * (sizes - 1))
    # Each key is counted at both of its rows.
    excess, variance = (is_split - chances).sum() / 2, chances @ (1 - chances) / 2
    return bool(excess > MIN_KEY_EXCESS * np.sqrt(variance + 1))


def are_associated(
    first: np.ndarray, second: np.ndarray, keys: Iterable[np.ndarray], tie_breaker: np.ndarray
) -> bool:
    """Return whether two responses of the same rows are dependent, given the inputs in `keys`.

    Rows are paired with their neighbors in the order of `keys`, which cancels the inputs' effects.
    Fisher's exact test then compares the signs of the two responses' differences.
    """
    keys = list(keys)
    order = find_canonical_order([*keys, tie_breaker], len(first))
    order = order[: len(order) // 2 * 2]
    is_same_cell = ~mark_run_starts(key[order] for key in keys)[1::2]
    signs = np.array([np.sign(x[order[1::2]] - x[order[::2]]) for x in (first, second)])
    is_informative = (np.abs(signs) == 1).all(axis=0)
    if 2 * is_same_cell.sum() > len(is_same_cell):
        is_informative &= is_same_cell
    rises = signs[:, is_informative] > 0
    table = np.bincount(2 * rises[0] + rises[1], minlength=4).reshape(2, 2)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / max(rises.shape[1], 1)
    if not expected.all() or ((table - expected) ** 2 / expected).sum() < 9:
        return False  # far from significant, so scipy.stats need not be imported

    from scipy.stats import fisher_exact

    return bool(fisher_exact(table).pvalue < SIGNIFICANCE_LEVEL)


def is_monotonic_relation(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether no two rows are ordered in opposite ways by the two, or none the same way."""
    return any(
        bool((np.diff(signed[find_canonical_order([first, signed], len(first))]) >= 0).all())
        for signed in (second, -second)
    )


def are_intervals_of(labels: np.ndarray, values: np.ndarray) -> bool:
    """Return whether each label is one interval of `values`, as `cut` would make it."""
    sorted_labels = labels[find_canonical_order([values, labels], len(labels))]
    return 1 < mark_run_starts([sorted_labels]).sum() == len(np.unique(labels))
