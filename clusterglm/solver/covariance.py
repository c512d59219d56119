"""A covariance matrix in factored form, so that 100,000 coefficients need no 100,000² array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.data.rows import ENTRIES_AT_ONCE
from clusterglm.design.sums import MAX_DENSE_COLUMNS
from clusterglm.errors import ClusterGLMError
from clusterglm.solver.shared_part import SharedPart
from clusterglm.solver.sparse_storage import sparse_from_dict, sparse_to_dict


@dataclass(frozen=True)
class Covariance:
    """scale × (HH' + W C W' + shared): H is sparse, W tall and thin, C the identity if None."""

    sparse_root: sparse.csr_array
    dense_root: np.ndarray
    core: np.ndarray | None = None
    scale: float = 1.0
    usual: Covariance | None = None  # for a sandwich, the inverse information it was made from
    lonely: np.ndarray | None = None  # for a sandwich, directions in which it sees no variance
    shared: SharedPart | None = None  # if two large factors cross
    withheld: np.ndarray | None = None  # in a saved fit, nonzero where the rows were removed

    @classmethod
    def dense(cls, matrix: np.ndarray, root: np.ndarray | None = None) -> Covariance:
        """W C W', for W = `root` or the identity."""
        root = np.eye(len(matrix)) if root is None else root
        return cls(sparse.csr_array((len(root), 0)), root, matrix)

    def of(self, functions: sparse.csr_array) -> Covariance:
        """The covariance of these linear functions."""
        roots = functions @ self.sparse_root, functions @ self.dense_root
        usual = self.usual and self.usual.of(functions)
        lonely = None if self.lonely is None else functions @ self.lonely
        shared = self.shared and self.shared.of(functions)
        withheld = None if self.withheld is None else _apply_exactly(functions, self.withheld)
        return Covariance(*roots, self.core, self.scale, usual, lonely, shared, withheld)

    def is_withheld(self, functions: sparse.csr_array | None = None) -> np.ndarray | bool:
        """Which coefficients, or functions of them, have a variance that was not saved."""
        if self.withheld is None:
            return False
        marks = self.withheld if functions is None else _apply_exactly(functions, self.withheld)
        return marks != 0

    def is_blind_to(self, functions: sparse.csr_array | None = None) -> np.ndarray | bool:
        """Which coefficients, or functions of them, rest on a single cluster or row."""
        if self.lonely is None or self.usual is None:
            return False
        moves = self.lonely if functions is None else functions @ self.lonely
        return (moves**2).sum(axis=1) > 1e-13 * self.usual.variances(functions, roughly=True)

    def variances(
        self, functions: sparse.csr_array | None = None, roughly: bool = False
    ) -> np.ndarray:
        """The diagonal, for the coefficients or for these linear functions of them.

        Taken `roughly`, it is only good for telling a variance from rounding.
        """
        total = self._factored_variances(functions)
        if self.shared:
            shared = self.shared if functions is None else self.shared.of(functions)
            total += shared.rough_variances() if roughly else shared.variances()
        if self.withheld is not None:
            total[self.is_withheld(functions)] = np.nan
        return self.scale * np.maximum(total, 0)

    def _factored_variances(self, functions: sparse.csr_array | None) -> np.ndarray:
        root, dense = self.sparse_root, self.dense_root
        if functions is not None:
            step, count = ENTRIES_AT_ONCE // (dense.shape[1] + 1) + 1, functions.shape[0]
            if count > step:
                pieces = (functions[i : i + step] for i in range(0, count, step))
                return np.concatenate(list(map(self._factored_variances, pieces)))
            root, dense = functions @ root, functions @ dense
        rows = np.repeat(np.arange(root.shape[0]), np.diff(root.indptr))
        total = np.einsum("ij,ij->i", dense if self.core is None else dense @ self.core, dense)
        return total + np.bincount(rows, root.data**2, len(total))

    def times(self, columns: np.ndarray) -> np.ndarray:
        """This matrix times some dense columns."""
        inner = self.dense_root.T @ columns
        dense = self.dense_root @ (inner if self.core is None else self.core @ inner)
        shared = self.shared.times(columns) if self.shared else 0
        return self.scale * (self.sparse_root @ (self.sparse_root.T @ columns) + dense + shared)

    def matrix(self) -> np.ndarray:
        dense = self.dense_root if self.core is None else self.dense_root @ self.core
        total = (self.sparse_root @ self.sparse_root.T).toarray() + dense @ self.dense_root.T
        if self.withheld is not None:
            total[self.is_withheld()] = total[:, self.is_withheld()] = np.nan
        return self.scale * (total + self.shared.matrix() if self.shared else total)

    def root(self) -> np.ndarray:
        """Of an inverse information: R with RR' this matrix, and a column for each dimension."""
        used = np.flatnonzero(abs(self.sparse_root).sum(axis=0))
        shared = [self.shared.root()] if self.shared else []
        return np.hstack([self.sparse_root[:, used].toarray(), *shared, self.dense_root])

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "sparse_root": sparse_to_dict(self.sparse_root),
            "usual": self.usual and self.usual.to_dict(),
            "shared": self.shared and self.shared.to_dict(),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Covariance:
        return cls(
            sparse_from_dict(content["sparse_root"]),
            content["dense_root"],
            content["core"],
            content["scale"],
            content["usual"] and cls.from_dict(content["usual"]),
            content.get("lonely"),
            SharedPart.from_dict(content["shared"]) if content.get("shared") else None,
            content.get("withheld"),
        )


def _apply_exactly(functions: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Return functions @ values, with 0 where the terms cancel to rounding error."""
    result = functions @ values
    return np.where(np.abs(result) > 1e-12 * (abs(functions) @ np.abs(values)) + 1e-14, result, 0)


def require_leverage(covariance: Covariance, method: str, instead: str) -> None:
    if covariance.shared and not covariance.shared.crossing.can_be_inverted:
        raise ClusterGLMError(
            f"{method} needs every row's leverage, which is out of reach when two crossed factors "
            f"have over {MAX_DENSE_COLUMNS:,} levels each. Use {instead}."
        )
