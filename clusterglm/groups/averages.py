"""Means, quantiles and sums of squares by group. A missing value is NaN, and is left out.

`counts` weigh the rows. Integers count people, and floats are survey weights that average 1.
"""

from collections.abc import Sequence

import numpy as np

Counts = np.ndarray | None


def weigh(values: np.ndarray, counts: Counts) -> np.ndarray:
    """Each row's value times its count."""
    return values if counts is None else values * counts


def some(counts: Counts, rows: np.ndarray) -> Counts:
    """The counts of some rows."""
    return None if counts is None else counts[rows]


def take_rows(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]` with contiguous columns."""
    return values.T.take(indices, axis=1).T


def sum_runs(values: np.ndarray, counts: Counts, is_start: np.ndarray) -> tuple[np.ndarray, Counts]:
    """Return the first row of each run and the run's total count, or None if every count is 1."""
    if not is_start.all():
        starts = np.flatnonzero(is_start)
        counts = np.add.reduceat(weigh(np.ones(len(values), np.int64), counts), starts)
        values = take_rows(values, starts)
    if counts is not None and not are_survey_weights(counts) and (counts == 1).all():
        counts = None
    return values, counts


def are_survey_weights(counts: Counts) -> bool:
    return counts is not None and counts.dtype.kind == "f"


def has_gaps(values: np.ndarray) -> bool:
    return bool(np.isnan(values.min(initial=0)))


def group_sizes(codes: np.ndarray, k: int, counts: Counts = None) -> np.ndarray:
    """The people, or the weight, in each group."""
    sizes = np.bincount(codes, counts, k)
    return sizes if are_survey_weights(counts) else sizes.astype(np.int64, copy=False)


def group_means(values: np.ndarray, codes: np.ndarray, k: int, counts: Counts = None) -> np.ndarray:
    """Groups × variables. A group without a value has the mean of all."""
    sizes, means = group_sizes(codes, k, counts), np.empty((values.shape[1], k))
    for mean, x in zip(means, values.T, strict=True):
        sums, n = np.bincount(codes, weigh(x, counts), k), sizes
        if has_gaps(sums):
            sums, n = (np.bincount(codes, weigh(y, counts), k) for y in (np.nan_to_num(x), x == x))
        mean[:] = sums.sum() / (n.sum() or 1)
        np.divide(sums, n, out=mean, where=n > 0)
    return means.T


def overall_means(values: np.ndarray, counts: Counts = None) -> np.ndarray:
    """Each variable's mean."""
    return group_means(values, np.zeros(len(values), np.intp), 1, counts)[0]


def group_medians(
    values: np.ndarray, codes: np.ndarray, k: int, counts: Counts = None
) -> np.ndarray:
    """Groups × variables. A group without a value has NaN."""
    if counts is not None and not are_survey_weights(counts) and counts.sum() <= 4 * len(counts):
        # Sorting a few copies is faster than an argsort.
        values, codes, counts = values.repeat(counts, axis=0), codes.repeat(counts), None
    members = (codes == code for code in range(k))
    if counts is None:
        return np.array([_medians(values.compress(rows, axis=0)) for rows in members])
    return np.array(
        [[quantiles(x, some(counts, rows), [0.5])[0] for x in values[rows].T] for rows in members]
    )


def _medians(values: np.ndarray) -> np.ndarray:
    """Each column's. NaN sorts last, so it is in the middle only if all are NaN."""
    ascending, known = np.sort(values.T), np.count_nonzero(~np.isnan(values), axis=0)
    columns = np.arange(len(ascending))
    return (ascending[columns, (known - 1) // 2] + ascending[columns, known // 2]) / 2


def quantiles(values: np.ndarray, counts: Counts, shares: Sequence[float]) -> np.ndarray:
    """R's default quantiles, of the people counted. Survey weights invert their distribution."""
    known = ~np.isnan(values)
    values, counts = values[known], some(counts, known)
    if not len(values):
        return np.full(len(shares), np.nan)
    if counts is None:
        return np.quantile(values, shares)
    order = np.argsort(values)
    ascending, through = values[order], counts[order].cumsum()
    if are_survey_weights(counts):
        targets = np.multiply(shares, through[-1])
        tolerance = 1e-12 * through[-1]  # the rounding of the sum, which depends on the row order
        low = through.searchsorted(targets - tolerance)
        high = through[:-1].searchsorted(targets + tolerance, "right")
        return (ascending[low] + ascending[high]) / 2
    places = np.multiply(shares, through[-1] - 1)
    low, high = (ascending[through.searchsorted(f(places), "right")] for f in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)


def within_squares(points: np.ndarray, codes: np.ndarray, k: int, counts: Counts = None) -> float:
    """Σ ‖point − the mean of its group‖²."""
    columns = zip(points.T, group_means(points, codes, k, counts).T, strict=True)
    return float(sum(np.nansum(weigh((x - means[codes]) ** 2, counts)) for x, means in columns))
