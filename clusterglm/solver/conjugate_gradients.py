"""Solving A x = b from products with A alone, for many b at once."""

from collections.abc import Callable

import numpy as np

Product = Callable[[np.ndarray], np.ndarray]

_ACCURACY = 1e-11


def conjugate_gradients(
    times: Product, precondition: Product, right: np.ndarray, steps: int
) -> np.ndarray | None:
    """`precondition` is a rough inverse of the positive definite A. None if the steps run out."""
    found, residual, direction = np.zeros_like(right), right.copy(), precondition(right)
    size = _dots(residual, direction)
    goal = _ACCURACY**2 * size
    for _ in range(steps):
        if not (is_open := size > goal).any():
            return np.where(np.isnan(size), np.nan, found)
        pushed = times(direction)
        length = is_open * size / np.where(is_open, _dots(direction, pushed), 1)
        found += length * direction
        residual -= length * pushed
        scaled = precondition(residual)
        before, size = size, _dots(residual, scaled)
        direction = scaled + direction * (is_open * size / np.where(is_open, before, 1))
    return None


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)
