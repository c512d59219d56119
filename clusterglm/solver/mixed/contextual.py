"""Score tests of contextual effects: a column's effect between groups less its effect within them.

Mundlak (1978, Econometrica 46, 69-85) adds each column's group means to the model. Those means are
Zm for a vector m with one entry a level, so their score m'u and information m'Mm follow from the
factorisation at hand, with u and M as in `penalised.py`. The joint test is Hausman's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from clusterglm.solver.mixed.penalised import Penalised, to_dense
from clusterglm.solver.mixed.structure import BlockSums, Variances

_MAX_COLUMNS = 200  # the last of a wider model are tested, where patsy puts the covariates
_MAX_LEVELS_FOR_F = 100  # with more, the variance is known well enough for a χ² test
_MIN_INFORMATION = 1e-10  # relative to m'Z'WZm


class ContextualEffect(NamedTuple):
    column: int  # among the solver's fixed columns
    within_shift: float  # the effect within groups less the fitted coefficient
    difference: float  # the effect between groups less that within them
    statistic: float  # its χ², at a dispersion of 1


@dataclass(frozen=True)
class ContextualTest:
    """For the columns that vary both within and between groups, at a dispersion of 1."""

    factor: Penalised
    effect_indices: np.ndarray  # of the tested random effect's levels, among the coefficients
    level_scores: np.ndarray  # u, at those indices
    columns: np.ndarray
    score: np.ndarray
    information: np.ndarray
    fixed_slopes: np.ndarray  # each coefficient's decrease for a unit of each contextual effect

    @classmethod
    def from_scores(
        cls, factor: Penalised, scores: np.ndarray, sums: BlockSums, grouping: int, effect: int
    ) -> ContextualTest:
        """The means are weighted as in `sums`. For a random slope, they are each level's slopes."""
        variances = factor.variances
        indices = variances.get_indices(grouping, effect)
        columns = np.arange(len(scores) - variances.count)[-_MAX_COLUMNS:]
        means = np.zeros((len(scores), len(columns)))
        means[indices] = _compute_level_means(sums, variances, indices, columns)
        pushed = factor.sums.times(means)
        explained = factor.solve(pushed)
        information = (means - explained).T @ pushed
        is_testable = information.diagonal() > _MIN_INFORMATION * np.sum(means * pushed, axis=0)
        return cls(
            factor,
            indices,
            scores[indices],
            columns[is_testable],
            (scores @ means)[is_testable],
            information[np.ix_(is_testable, is_testable)],
            explained[variances.count + columns[is_testable]][:, is_testable],
        )

    @property
    def joint_statistic(self) -> float:
        return _compute_quadratic_form(self.information, self.score)[0]

    def select_effects(self, dispersion: float, alpha: float) -> Iterator[ContextualEffect]:
        """Forward selection, in which each column is significant at `alpha` after Bonferroni."""
        score, information, selected = self.score, self.information, list[int]()
        gains: list[float] = []
        while (is_open := information.diagonal() > 1e-8 * self.information.diagonal()).any():
            statistics = np.where(is_open, score**2, 0) / np.where(
                is_open, information.diagonal(), 1
            )
            best = int(statistics.argmax())
            explained = sum(gains) + statistics[best]
            p_value = special.chdtrc(1, statistics[best] / dispersion)
            if p_value < 0.2 and len(self.effect_indices) <= _MAX_LEVELS_FOR_F:
                p_value = self._compute_f_p_value(statistics[best], explained, len(selected) + 1)
            if not p_value < alpha / len(self.columns):
                break
            selected.append(best)
            gains.append(statistics[best])
            slopes = information[best] / information[best, best]
            score = score - slopes * score[best]
            information = information - np.outer(slopes, information[best])
        both = np.ix_(selected, selected)
        differences = np.linalg.solve(self.information[both], self.score[selected])
        shifts = -self.fixed_slopes[both] @ differences
        yield from map(
            ContextualEffect, self.columns[selected], shifts, differences, gains, strict=True
        )

    def _compute_f_p_value(self, statistic: float, explained: float, column_count: int) -> float:
        """Test against what is left between groups, since the fitted variance holds the effect."""
        units = np.zeros((self.factor.variances.count, len(self.effect_indices)))
        units[self.effect_indices] = np.eye(len(self.effect_indices))
        information = self.factor.compute_products(units)
        between, rank = _compute_quadratic_form(information, self.level_scores)
        df = rank - column_count
        if df < 1:
            return 1.0
        return special.fdtrc(1, df, statistic * df / max(between - explained, 1e-12 * between))


def _compute_level_means(
    sums: BlockSums, variances: Variances, indices: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    first_count = sums.cross.shape[0]
    fixed = variances.count - first_count + columns
    if indices[0] < first_count:
        totals = to_dense(sums.cross[:, fixed][indices])
        weights = np.einsum("kii->ki", sums.local).ravel()[indices]
    else:
        totals = sums.rest[np.ix_(indices - first_count, fixed)]
        weights = sums.rest.diagonal()[indices - first_count]
    return totals / np.where(weights > 0, weights, 1)[:, None]


def _compute_quadratic_form(matrix: np.ndarray, vector: np.ndarray) -> tuple[float, int]:
    """Return v'A⁻v for a positive semidefinite A, and the rank of A."""
    diagonal = matrix.diagonal()
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    is_kept = values > 1e-7
    projections = (scale * vector) @ vectors[:, is_kept]
    return float(projections**2 @ (1 / values[is_kept])), int(is_kept.sum())
