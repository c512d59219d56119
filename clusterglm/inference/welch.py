"""Each cell's own variance: Welch's t and F, and with Tukey's method Games and Howell's pairs.

With B = (X'WX)⁻¹, cell c adds σ²_c B X_c'W X_c B to the covariance. If its share of a function's
variance is v_c, on ν_c degrees of freedom, the function has (Σv_c)² / Σ(v_c²/ν_c).
Several functions at once take Johansen's form of the same, which in a one-way layout is Welch's F.
"""

import functools
import math
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from clusterglm.data.rows import ENTRIES_AT_ONCE
from clusterglm.design.layout import cell_codes
from clusterglm.errors import ClusterGLMError
from clusterglm.inference.estimators import WITHHELD_DF, Estimator, require_linear
from clusterglm.solver.sandwich import of_scores
from clusterglm.solver.solution import FittedRows, Solution
from clusterglm.solver.sparse_storage import sparse_from_dict, sparse_to_dict

MAX_CELLS = 20_000
MAX_SHARES = 5_000_000_000  # functions times cells


class Welch(Estimator):
    option, is_robust, has_one_df = "vcov=", True, False

    @classmethod
    def of(cls, solution: Solution, name: str | None, cluster: str | None) -> Self:
        require_linear(solution, name, 'vcov="HC3"')
        free, squares, owners, roots = _by_cell(solution)
        is_known = free > 1e-8  # a cell that is fitted exactly says nothing of its variance
        spread = np.sqrt(squares * is_known / np.where(is_known, free, 1))
        scores = sparse.csr_array(roots.multiply(spread[owners, None]))
        covariance = of_scores(solution.covariance, scores)
        if not is_known.all():
            mixtures = (
                np.random.default_rng(0).normal(size=(len(owners), 2)) * ~is_known[owners, None]
            )
            covariance = replace(covariance, lonely=solution.covariance.times(roots.T @ mixtures))
        details = {"scores": sparse_to_dict(scores), "owners": owners, "free": free.clip(1e-8)}
        return replace(super().of(solution, name, None), covariance=covariance, details=details)

    def df_of(self, functions: sparse.csr_array) -> np.ndarray:
        if self.has_only_coefficient_df:
            return self.look_up_df(functions)
        count, owners = functions.shape[0], self.details["owners"]
        if count * len(owners) > MAX_SHARES:
            raise ClusterGLMError(
                f"Welch's degrees of freedom for {count:,} estimates from {len(owners):,} cells "
                "would take too long. Choose some with pairs=, reference= or at=."
            )
        step, result = ENTRIES_AT_ONCE // max(len(owners), functions.shape[1]) + 1, np.empty(count)
        for start in range(0, count, step):
            shares = self._members @ self._parts(functions[start : start + step]) ** 2
            with np.errstate(invalid="ignore"):
                result[start : start + step] = shares.sum(axis=0) ** 2 / (
                    1 / self.details["free"] @ shares**2
                )
        return result

    def joint_df(self, functions: sparse.csr_array) -> tuple[float, float]:
        if self.has_only_coefficient_df:
            return np.nan, np.nan
        count, whitened = functions.shape[0], np.linalg.qr(self._parts(functions))[0]
        traces = self._members @ (whitened**2).sum(axis=1)
        first, second = sparse.coo_array(self._members.T @ self._members).coords
        products = np.einsum("ij,ij->i", whitened[first], whitened[second]) ** 2
        squares = np.bincount(self.details["owners"][first], products, len(traces))
        a = np.sum((squares + traces**2) / self.details["free"]) / 2
        return count / (count + 2 * a - 6 * a / (count + 2)), count * (count + 2) / (3 * a)

    def _parts(self, functions: sparse.csr_array) -> np.ndarray:
        """Rows whose squares add up, within each cell, to its share of each function's variance."""
        assert self.covariance.usual
        return self._scores @ self.covariance.usual.times(functions.toarray().T)

    @functools.cached_property
    def _scores(self) -> sparse.csr_array:
        return sparse_from_dict(self.details["scores"])

    @functools.cached_property
    def _members(self) -> sparse.csr_array:
        owners = self.details["owners"]
        return sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))

    @property
    def footnotes(self) -> list[str]:
        note = "Each cell has its own variance, with Welch's degrees of freedom."
        return [note, WITHHELD_DF] if self.has_only_coefficient_df else [note]


def _by_cell(solution: Solution) -> tuple[np.ndarray, np.ndarray, np.ndarray, sparse.csr_array]:
    """Each cell's Σ(1 − leverage) and Σwr², and rows R with their cells: R_c'R_c = X_c'W X_c."""
    layout = solution.coefficients.layout
    factors = layout.design.level_counts(tuple(layout.design.factors))
    if not factors or math.prod(factors.values()) > 2**62:
        raise ClusterGLMError(
            'vcov="welch" gives each cell of a few factors its own variance. For this model use '
            'vcov="HC3".'
        )

    def add_up(fitted: FittedRows) -> list[tuple[np.ndarray, ...]]:
        block = fitted.block
        cells, first, place = np.unique(cell_codes(block, factors), True, True)
        _limit(len(cells))
        totals = np.bincount(place), np.bincount(place, fitted.deviance)
        if not layout.design.numerics:  # a cell's rows are all alike
            size = np.sqrt(np.bincount(place, fitted.weight))[:, None]
            alike = replace(
                block, size=len(first), values={k: x[first] for k, x in block.values.items()}
            )
            return [(cells, *totals, cells, layout.matrix(alike).multiply(size))]
        rows = sparse.csr_array(layout.matrix(block).multiply(np.sqrt(fitted.weight)[:, None]))
        roots = [_root(rows[own]) for own in np.split(np.argsort(place), np.cumsum(totals[0])[:-1])]
        return [
            (cells, *totals, np.repeat(cells, [r.shape[0] for r in roots]), sparse.vstack(roots))
        ]

    *columns, pieces = zip(
        *solution.total(lambda x: add_up(x) if x.block.size else [], 2**19), strict=True
    )
    cells, counts, squares, owners = map(np.concatenate, columns)
    distinct, place = np.unique(cells, return_inverse=True)
    _limit(len(distinct))
    roots, owners = sparse.vstack(pieces, format="csr"), np.searchsorted(distinct, owners)
    free = np.bincount(place, counts) - np.bincount(owners, solution.covariance.variances(roots))
    return free, np.bincount(place, squares), owners, roots


def _root(rows: sparse.csr_array) -> sparse.csr_array:
    """The R of their QR decomposition, taken on the few columns that they use."""
    used = np.unique(rows.indices)
    place = sparse.eye_array(rows.shape[1], format="csr")[used]
    return sparse.csr_array(np.linalg.qr(rows[:, used].toarray(), mode="r")) @ place


def _limit(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ClusterGLMError(
            f'vcov="welch" is limited to {MAX_CELLS:,} cells of the factors. Use vcov="HC3".'
        )
