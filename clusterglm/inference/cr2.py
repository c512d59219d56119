"""Bell and McCaffrey's clustered covariance with its degrees of freedom, as estimatr has them.

Cluster g's residuals are multiplied by A = ((I − H)_g (I − H)_g')^−½, which has a row for each of
its rows. But in coordinates Q = XU with Q'WQ = I, that matrix is I + Z K Z' for Z = [Q, WQ] and a
small K, so everything follows from each cluster's Z'Z and Z'e. Without weights Z = Q and K = −I.

For a function with coordinates c, the estimated variance is a quadratic form in the errors, with
the matrix diag(|D_g c|²) + (Y_g c)' K (Y_h c) between clusters. Its moments give the degrees of
freedom; for several functions, those of Pustejovsky and Tipton's approximation to Hotelling's T².
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from clusterglm.data.rows import ENTRIES_AT_ONCE
from clusterglm.errors import ClusterGLMError
from clusterglm.inference.estimators import (
    CLUSTERS,
    WITHHELD_DF,
    Clustered,
    Estimator,
    cluster_count,
    require_linear,
)
from clusterglm.solver.covariance import Covariance
from clusterglm.solver.lonely import lonely_directions
from clusterglm.solver.solution import FittedRows, Solution

MAX_ENTRIES = 50_000_000  # clusters × columns²
_MOST_JOINT = 4_000  # functions × columns


class CR2(Clustered):
    has_one_df = False

    @classmethod
    def of(cls, solution: Solution, name: str | None, cluster: str | None) -> Self:
        require_linear(solution, name, '{"CR1": column}')
        count, usual, rank = (
            cluster_count(solution, name),
            solution.covariance,
            solution.coefficients.rank,
        )
        if count * rank**2 > MAX_ENTRIES:
            raise ClusterGLMError(
                f"CR2 is limited to {MAX_ENTRIES:,} for the clusters times the squared number of "
                f'coefficients, here {count:,} and {rank:,}. Use {{"CR1": column}}.'
            )
        # Weights are scaled to a mean of 1, so that the two halves of Z are of one size.
        typical = solution.total(lambda fitted: fitted.weight.sum()) / solution.count
        root = usual.root() * np.sqrt(typical)
        grams, totals = _cluster_sums(solution, root, count, typical)
        identity = np.eye(rank)
        core = -identity
        if grams.shape[1] > rank:
            core = np.block([[grams[:, rank:, rank:].sum(axis=0), core], [core, 0 * identity]])

        half, inverse_half = _powers(grams, 1e-13, 0.5, -0.5)
        (adjust,) = _powers(np.eye(len(core)) + half @ core @ half, 1e-10, -0.5, least=1)
        own = adjust @ half[:, :, -rank:]
        scores = (totals[:, None] @ inverse_half @ own)[:, 0]
        lonely = lonely_directions(solution, CLUSTERS, count)
        covariance = replace(Covariance.dense(scores.T @ scores, root), usual=usual, lonely=lonely)
        details = {"own": own, "shared": half @ own, "core": core}
        dispersion = Estimator.of(solution, name, cluster).dispersion
        return cls(covariance, dispersion, count - 1, name, cluster, details)

    def df_of(self, functions: sparse.csr_array) -> np.ndarray:
        if self.has_only_coefficient_df:
            return self.look_up_df(functions)
        coordinates, own = functions @ self.covariance.dense_root, self.details["own"]
        step = ENTRIES_AT_ONCE // (own.shape[1] * max(own.shape[:2])) + 1
        starts = range(0, len(coordinates), step)
        return np.hstack([[], *(self._wishart_df(coordinates[i : i + step, None]) for i in starts)])

    def joint_df(self, functions: sparse.csr_array) -> tuple[float, float]:
        count = functions.shape[0]
        if self.has_only_coefficient_df or count * len(self.details["core"]) > _MOST_JOINT:
            return np.nan, np.nan
        df = float(self._wishart_df((functions @ self.covariance.dense_root)[None])[0])
        return ((df - count + 1) / df, df - count + 1) if df > count - 1 else (np.nan, np.nan)

    def _wishart_df(self, coordinates: np.ndarray) -> np.ndarray:
        """For each set of functions, given as sets × functions × coordinates."""
        core, (sets, count, _) = self.details["core"], coordinates.shape
        # These are sets × clusters × functions × the columns of Z.
        d, y = (coordinates[:, None] @ self.details[x].swapaxes(1, 2) for x in ("own", "shared"))
        mean = (d @ d.swapaxes(2, 3) + y @ core @ y.swapaxes(2, 3)).sum(axis=1)
        (whiten,) = _powers(mean, 1e-13, -0.5)
        d, y = whiten[:, None] @ d, whiten[:, None] @ y
        diagonal, within = d @ d.swapaxes(2, 3), y @ core @ y.swapaxes(2, 3)
        traces = [np.trace(x, axis1=2, axis2=3) for x in (diagonal, within)]
        variance = np.sum(diagonal * (diagonal + 2 * within), axis=(1, 2, 3))
        variance += np.sum(traces[0] * (traces[0] + 2 * traces[1]), axis=1)
        flat = y.reshape(sets, -1, count * len(core))
        between = ((y @ core).reshape(flat.shape).swapaxes(1, 2) @ flat).reshape(
            sets, count, -1, count, len(core)
        )
        variance += np.einsum("bsitj,bsjti->b", between, between)
        variance += np.einsum("bsitj,btjsi->b", between, between)
        with np.errstate(divide="ignore"):
            return np.where(variance > 0, count * (count + 1) / variance, np.nan)

    @property
    def footnotes(self) -> list[str]:
        note = f"{super().footnotes[0][:-1]}, with Bell and McCaffrey's degrees of freedom."
        return [note, WITHHELD_DF] if self.has_only_coefficient_df else [note]


def _cluster_sums(
    solution: Solution, root: np.ndarray, count: int, typical: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's Z'Z and Z'e."""
    layout = solution.coefficients.layout

    def add_up(fitted: FittedRows) -> np.ndarray:
        block = fitted.block
        z = layout.matrix(block) @ root
        if block.weights is not None:
            z = np.hstack([z, z * (fitted.weight / typical)[:, None]])
        entries = np.ones(block.size), (block.values[CLUSTERS], np.arange(block.size))
        members = sparse.csr_array(entries, shape=(count, block.size))
        columns = [*z.T, fitted.score / fitted.weight]
        return np.stack([members @ (z * column[:, None]) for column in columns], axis=1)

    sums = solution.total(add_up, count)
    return sums[:, :-1], sums[:, -1]


def _powers(matrices: np.ndarray, cut: float, *powers: float, least: float = 0) -> list[np.ndarray]:
    """Of symmetric matrices. Eigenvalues below `cut` of the largest, or of `least`, are zero."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > cut * np.maximum(values[:, -1:], least)
    scaled = (np.where(kept, values, 1) ** power * kept for power in powers)
    return [vectors * each[:, None] @ vectors.swapaxes(1, 2) for each in scaled]
