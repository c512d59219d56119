"""Linear scores that recover given labels from a few inputs, with arrays in and arrays out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterglm.groups.averages import (
    Counts,
    are_survey_weights,
    group_means,
    group_sizes,
    overall_means,
    weigh,
)
from clusterglm.groups.boundaries import HighestScore

METHODS = {"lda": "linear discriminants", "svm": "a linear support vector machine"}
# Added to variances of 1, since an answer that decides a group has no variance within it.
RIDGE = 1e-6
# scikit-learn's discriminants take no weights, so rows are repeated: up to so many in all, and
# for survey weights about COPIES times each.
MOST_REPEATED, COPIES = 200_000, 20


def best_items(
    x: np.ndarray, owners: np.ndarray, codes: np.ndarray, counts: Counts, most: int
) -> list[int]:
    """Inputs in the order in which each adds most to Pillai's trace, tr(T⁻¹ B).

    That is the variance of the groups' indicators that the inputs explain. An input's coordinates,
    which `owners` gives, enter together.
    """
    z, k = _standardised(x, counts)[0], codes.max() + 1
    total = weigh(z.T, counts) @ z
    means = group_means(z, codes, k, counts) * np.sqrt(group_sizes(codes, k, counts))[:, None]

    def trace(items: Sequence[int]) -> float:
        places = np.flatnonzero(np.isin(owners, items))
        scatter = total[np.ix_(places, places)] + RIDGE * len(z) * np.eye(len(places))
        return round(
            float((means[:, places].T * np.linalg.solve(scatter, means[:, places].T)).sum()), 9
        )

    chosen: list[int] = []
    for _ in range(most):
        others = [item for item in range(owners.max() + 1) if item not in chosen]
        chosen.append(max(others, key=lambda item: trace([*chosen, item])))
    return chosen


def fit_scores(
    x: np.ndarray, codes: np.ndarray, k: int, counts: Counts, method: str
) -> HighestScore:
    """Scores in the units of `x`. A group without rows can never win."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.svm import LinearSVC

    z, usual, units = _standardised(x, counts)
    seen = np.unique(codes)
    intercepts, slopes = np.full(k, -np.inf), np.zeros((k, x.shape[1]))
    intercepts[seen] = 0
    if len(seen) == 1:
        return HighestScore(intercepts, slopes, usual)
    if method == "svm":
        fit = LinearSVC(dual=False, max_iter=100_000).fit(z, codes, counts)
    else:
        rows = _repeated(codes, counts)
        spread = _Unbiased(len(rows) / max(len(rows) - len(seen), 1))
        fit = LinearDiscriminantAnalysis("lsqr", covariance_estimator=spread)
        fit.fit(z[rows], codes[rows])
    scored = seen[-len(fit.coef_) :]  # Of two groups, the first scores 0.
    slopes[scored] = fit.coef_ / units
    intercepts[scored] = fit.intercept_ - slopes[scored] @ usual
    return HighestScore(intercepts, slopes, usual)


@dataclass
class _Unbiased:
    """A group's covariance, such that scikit-learn's pooling divides by n − k, as MASS::lda."""

    correction: float

    def fit(self, z: np.ndarray) -> None:
        deviations = z - z.mean(axis=0)
        self.covariance_ = deviations.T @ deviations * (self.correction / len(z))
        self.covariance_ += RIDGE * np.eye(z.shape[1])


def _standardised(x: np.ndarray, counts: Counts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """z-scores with each gap at 0, and the means and standard deviations behind them."""
    means = overall_means(x, counts)
    deviations = np.nan_to_num(x - means)
    units = np.sqrt(overall_means(deviations**2, counts))
    units[~(np.fmax.reduce(x) > np.fmin.reduce(x))] = np.inf  # a constant counts for nothing
    return deviations / units, means, units


def _repeated(codes: np.ndarray, counts: Counts) -> np.ndarray:
    """Rows in proportion to their counts, with at least one of each group."""
    if counts is None:
        return np.arange(len(codes))
    wanted = COPIES * len(codes) if are_survey_weights(counts) else counts.sum()
    through = counts.cumsum() * (min(wanted, max(MOST_REPEATED, 2 * len(codes))) / counts.sum())
    copies = np.diff(np.rint(through), prepend=0).astype(np.intp)
    first = np.unique(codes, return_index=True)[1]
    copies[first] = np.maximum(copies[first], 1)
    return np.repeat(np.arange(len(codes)), copies)
