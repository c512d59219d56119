"""Removing some coefficients' rows from a factored covariance, so that no trace of them is left.

Zeroing rows is not enough: the columns of a triangular root are regressions on earlier columns,
and those of a sandwich's root are single clusters' scores. The factors are therefore rotated into
a form that depends on their product alone.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from clusterglm.solver.covariance import Covariance

MAX_MERGED_ROWS = 500


def mark_withheld(mask: np.ndarray) -> np.ndarray | None:
    """Return `Covariance.withheld` for a mask. Its random values make cancellation improbable."""
    return mask * np.random.default_rng(0).uniform(1, 2, len(mask)) if mask.any() else None


def withhold_rows(covariance: Covariance, mask: np.ndarray) -> Covariance:
    """Return a covariance that is NaN for functions that involve `mask`, and otherwise equal.

    `mask` must include every coefficient that `covariance.shared` involves.
    """
    if not mask.any():
        return covariance
    is_kept = ~mask[:, None]
    sparse_root = sparse.csr_array(covariance.sparse_root.multiply(is_kept))
    sparse_root.eliminate_zeros()
    dense_root, core = covariance.dense_root * is_kept, covariance.core
    if core is None:
        dense_root = rotate_root(dense_root)
    else:
        dense_root, core = _diagonalize(dense_root, core)
    return Covariance(
        sparse_root,
        dense_root,
        core,
        covariance.scale,
        covariance.usual and withhold_rows(covariance.usual, mask),
        None if covariance.lonely is None else covariance.lonely * is_kept,
        withheld=mark_withheld(mask),
    )


def merge_sparse_columns(covariance: Covariance) -> Covariance:
    """Replace a sandwich's column for each cluster by a root of their sum, unless that is large."""
    root = covariance.sparse_root
    rows = np.flatnonzero(np.diff(root.indptr))
    if not 0 < len(rows) <= MAX_MERGED_ROWS:
        return covariance
    product = (root[rows] @ root[rows].T).toarray()
    scales = _replace_zeros(np.sqrt(product.diagonal()))
    values, vectors = np.linalg.eigh(product / scales / scales[:, None])
    merged = sparse.csr_array(scales[:, None] * vectors * np.sqrt(values.clip(0)))
    embedding = sparse.eye_array(root.shape[0], format="csc")[:, rows]
    return replace(covariance, sparse_root=sparse.csr_array(embedding @ merged))


def rotate_root(root: np.ndarray) -> np.ndarray:
    """Return `root` times an orthogonal matrix, chosen so that only root @ root.T determines it."""
    normalized = root / _replace_zeros(np.linalg.norm(root, axis=1))[:, None]
    return root @ np.linalg.eigh(normalized.T @ normalized)[1]


def _diagonalize(root: np.ndarray, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nonzero eigenvectors and eigenvalues of root @ core @ root.T, with rows scaled."""
    # A row's scale is the size of its terms, so the units of a coefficient cost no precision.
    row_norms = np.sqrt(np.sum(np.abs(root) @ np.abs(core) * np.abs(root), axis=1))[:, None]
    basis, triangle = np.linalg.qr(root / _replace_zeros(row_norms))
    values, vectors = np.linalg.eigh(triangle @ core @ triangle.T)
    is_kept = np.abs(values) > 1e-15 * np.abs(values).max(initial=0)
    return row_norms * (basis @ vectors[:, is_kept]), np.diag(values[is_kept])


def _replace_zeros(norms: np.ndarray) -> np.ndarray:
    return np.where(norms > 0, norms, 1)
