"""The block D of X'WX that belongs to the absorbed factors, and is never inverted whole.

Its columns are held as cells × numbers. With one factor D is block diagonal. With two that cross,
see `crossing.py`.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from clusterglm.solver.cholesky import block_roots


class Absorbed(Protocol):
    solved: np.ndarray  # the usable columns that do not depend on others
    roots: np.ndarray  # for each cell an H; the HH' make up the block diagonal part of D⁻¹

    def solve(self, right: np.ndarray) -> np.ndarray:
        """D⁻¹ times a vector."""

    def eliminate(self, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """D⁻¹A and A'D⁻¹A, for A as cells × numbers × columns."""

    def null_space(self) -> sparse.csc_array:
        """A vector for each usable column that is not solved."""

    def trace(self, blocks: np.ndarray) -> float:
        """Of the diagonal blocks of D, inverted, times these."""


class ByCell:
    """One factor: a small matrix for each cell."""

    def __init__(self, blocks: np.ndarray, usable: np.ndarray) -> None:
        self.roots, self._remainders = block_roots(blocks, usable)
        self.solved, self._usable = np.einsum("kii->ki", self.roots) != 0, usable

    def solve(self, right: np.ndarray) -> np.ndarray:
        return np.einsum("kij,kj->ki", self.roots, np.einsum("kij,ki->kj", self.roots, right))

    def eliminate(self, cross: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        half = np.einsum("kij,kim->kjm", self.roots, cross)
        flat = half.reshape(self.solved.size, cross.shape[2])
        return np.einsum("kij,kjm->kim", self.roots, half), flat.T @ flat

    def null_space(self) -> sparse.csc_array:
        lost = np.flatnonzero(self._usable & ~self.solved)
        return sparse.csc_array(block_diagonal(self._remainders)[:, lost])

    def trace(self, blocks: np.ndarray) -> float:
        return float(np.sum(self.roots * (blocks @ self.roots)))


def block_diagonal(blocks: np.ndarray) -> sparse.csr_array:
    count, size, _ = blocks.shape
    entries = blocks, np.arange(count), np.arange(count + 1)
    return sparse.bsr_array(entries, shape=(count * size,) * 2).tocsr()
