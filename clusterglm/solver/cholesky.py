"""Square roots of inverses, which pass over the columns that depend on earlier ones."""

import contextlib

import numpy as np
from scipy import linalg

from clusterglm.threads import one_blas_thread

# Squared pivots below this share of a column's squared length are lost in the rounding of X'WX.
_GRAM_PIVOT = 1e-10
# With so many columns, LAPACK would start threads and finish before they repay the wait.
_BRIEF = range(64, 1_500)


def block_roots(blocks: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gram–Schmidt in every cell at once: H, and each column's remainder after earlier ones."""
    root, remainders = np.zeros_like(blocks), np.zeros_like(blocks)
    for j in range(blocks.shape[1]):
        overlap = np.einsum("kih,ki->kh", root, blocks[:, :, j])
        remainder = -np.einsum("kih,kh->ki", root, overlap)
        remainder[:, j] = 1
        pivot = blocks[:, j, j] - np.einsum("kh,kh->k", overlap, overlap)
        good = usable[:, j] & (pivot > 1e-2 * _GRAM_PIVOT * blocks[:, j, j])
        root[:, :, j] = remainder * (good / np.sqrt(np.where(good, pivot, 1)))[:, None]
        remainders[:, :, j] = remainder
    return root, remainders


def inverse_root(matrix: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Upper triangular U with UU' the inverse, passing over columns that add nothing, in order."""
    with one_blas_thread() if len(matrix) in _BRIEF else contextlib.nullcontext():
        return _root(matrix, lengths)


def _root(matrix: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    if not lengths.all() or not len(matrix):
        root, used = np.zeros_like(matrix), np.ix_(lengths > 0, lengths > 0)
        if lengths.any():
            root[used] = _root(matrix[used], lengths[lengths > 0])
        return root
    upper, failed = linalg.lapack.dpotrf(matrix)
    if not failed and np.all(upper.diagonal() ** 2 > _GRAM_PIVOT * lengths**2):
        return linalg.lapack.dtrtri(upper)[0]
    if len(matrix) == 1:
        return np.zeros((1, 1))
    half = len(matrix) // 2
    first = _root(matrix[:half, :half], lengths[:half])
    overlap = first.T @ matrix[:half, half:]
    second = _root(matrix[half:, half:] - overlap.T @ overlap, lengths[half:])
    return np.block([[first, -first @ overlap @ second], [np.zeros_like(overlap.T), second]])
