"""Satterthwaite's degrees of freedom: 2v² over the variance of the estimated variance v.

A function l of the coefficients has v = σ² l'Cl. A change E in Ψ changes that by σ² n'En, where n
is l − [Z X]'W[Z X] C l for the effects. With C = K + WW', this is n = Jl − B(W'l), in which J is
sparse.

A generalised model takes those of its working linear model, with σ² known and REML's expected
information. An effect that differs only between G even groups then gets G less the number of such
effects, and one that differs within them gets nearly a z test.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from clusterglm.data.rows import ENTRIES_AT_ONCE
from clusterglm.solver.absorbed import block_diagonal
from clusterglm.solver.mixed.fitting import MixedSolution
from clusterglm.solver.mixed.newton import positive_inverse
from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.structure import by_level

_AS_GOOD_AS_Z = 1e4
_LEAST_THETA = 0.02  # at zero, the gradient and the information in θ both vanish
# The formula nears 0 as a variance does, and t is then far wider than that variance's upper limit.
_LEAST_FOR_A_LEVEL = 2
# The working model takes a group without events to say nothing of the variance, though it does.
_MIN_GENERALISED_DF, _MIN_INFORMATION = 1, 1e-9


class Satterthwaite:
    """Unless `with_effects`, the functions are of the fixed effects alone, which is cheaper."""

    def __init__(self, solution: MixedSolution, with_effects: bool, is_linear: bool) -> None:
        self._given, self._with_effects, self._is_linear = solution, with_effects, is_linear

    def with_effects(self) -> Satterthwaite:
        return Satterthwaite(self._given, True, self._is_linear)

    @property
    def _is_low(self) -> np.ndarray:
        given = self._given.factor
        return (given.variances.start > 0) & (np.abs(given.theta) < _LEAST_THETA)

    @functools.cached_property
    def _solution(self) -> MixedSolution:
        if self._is_linear:
            return self._given
        given = self._given.factor
        factor = Penalised(
            given.sums, given.variances, np.where(self._is_low, _LEAST_THETA, given.theta)
        )
        information = factor.traces(True)
        np.fill_diagonal(information, np.maximum(information.diagonal(), _MIN_INFORMATION))
        return replace(self._given, factor=factor, hessian=linalg.block_diag(information, 0))

    @property
    def _factor(self) -> Penalised:
        return self._solution.factor

    def __call__(self, functions: sparse.csr_array, variances: np.ndarray) -> np.ndarray:
        """`functions` act on the solver's coefficients, and `variances` are theirs."""
        df = self._matching_moments(functions, variances)
        if not self._with_effects:
            return df
        # A level's own effect is as uncertain as its variance is, even if that was estimated as 0.
        own = np.minimum(df, self._off_zero(functions, variances)) if self._is_low.any() else df
        has_effects = np.diff(functions[:, : self._factor.variances.count].indptr) > 0
        return np.where(has_effects, np.maximum(own, _LEAST_FOR_A_LEVEL), df)

    @functools.cached_property
    def _off_zero(self) -> Callable[[sparse.csr_array, np.ndarray], np.ndarray]:
        return Satterthwaite(self._given, True, is_linear=False)._matching_moments

    def _matching_moments(self, functions: sparse.csr_array, variances: np.ndarray) -> np.ndarray:
        step = ENTRIES_AT_ONCE // (self._root.shape[1] + 1) + 1
        pieces = [self._gradients(functions[i : i + step]) for i in range(0, len(variances), step)]
        gradients = (
            np.hstack([np.zeros((len(self._changes), 0)), *pieces]) * self._solution.dispersion
        )
        gradients = np.vstack([gradients, 2 * variances])
        with np.errstate(divide="ignore", invalid="ignore"):
            df = variances**2 / np.sum(gradients * (self._half_covariance @ gradients), axis=0)
        if self._is_linear:
            return df
        return np.where(df > _AS_GOOD_AS_Z, np.inf, np.maximum(df, _MIN_GENERALISED_DF))

    def _gradients(self, functions: sparse.csr_array) -> np.ndarray:
        dense = functions @ self._root
        gradients = np.array([np.sum(dense @ core * dense, axis=1) for core in self._cores])
        if self._with_effects:
            own = functions @ self._unexplained.T
            for gradient, (t, change) in zip(gradients, self._changes, strict=True):
                span = self._factor.variances.spans[t]
                pushed = by_level(change, own[:, span].T).T
                gradient += (pushed * own[:, span]).sum(axis=1)
                gradient -= 2 * np.sum(pushed @ self._leaning[span] * dense, axis=1)
        return gradients

    @functools.cached_property
    def _half_covariance(self) -> np.ndarray:
        return positive_inverse(self._solution.hessian)

    @functools.cached_property
    def _changes(self) -> list[tuple[int, np.ndarray]]:
        variances = self._factor.variances
        changes = variances.changes(self._factor.theta)
        return [(t, np.tile(change, (variances.levels[t], 1, 1))) for t, change in changes]

    @functools.cached_property
    def _root(self) -> np.ndarray:
        """W."""
        return self._factor.dense_root(
            slice(0 if self._with_effects else self._factor.second, None)
        )

    @functools.cached_property
    def _leaning(self) -> np.ndarray:
        """B."""
        (local, cross, rest), factor = self._factor.sums, self._factor
        first, others = np.split(self._root, [factor.first])
        below = cross[:, : factor.second].T @ first + rest[: factor.second] @ others
        return np.vstack([by_level(local, first) + cross @ others, below])

    @functools.cached_property
    def _cores(self) -> list[np.ndarray]:
        parts = ((self._leaning[self._factor.variances.spans[t]], x) for t, x in self._changes)
        return [leaning.T @ by_level(change, leaning) for leaning, change in parts]

    @functools.cached_property
    def _unexplained(self) -> sparse.csr_array:
        """J."""
        factor = self._factor
        crossing = sparse.csr_array(by_level(factor.local, factor.sums.cross[:, : factor.second]).T)
        units = sparse.eye_array(factor.second, len(factor.schur))
        blocks = [[block_diagonal(factor.unexplained), None], [-crossing, units]]
        return sparse.block_array(blocks, format="csr")
