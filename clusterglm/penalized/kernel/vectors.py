"""The loops in which the solver spends its time, written so that the compiler vectorises them.

The kernel uses plain loops throughout: Numba takes far longer to compile array expressions.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy import ndarray

# Sums may be reordered, but infinity and NaN keep their meaning.
OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
}
compiled = register_jitable(**OPTIONS)
# Each level of calls optimises all the code below it again, so one with a single caller is merged.
inlined = numba.njit(inline="always", **OPTIONS)


@compiled
def dot(x: ndarray, centre: float, other: ndarray) -> float:
    """(x − centre)' other."""
    total = 0.0
    for i in range(len(x)):
        total += (x[i] - centre) * other[i]
    return total


@compiled
def add(target: ndarray, multiple: float, x: ndarray, centre: float) -> None:
    """target += multiple × (x − centre)."""
    for i in range(len(target)):
        target[i] += multiple * (x[i] - centre)


@compiled
def spread(x: ndarray, centre: float, weights: ndarray) -> float:
    """Σ weights × (x − centre)²."""
    total = 0.0
    for i in range(len(x)):
        total += weights[i] * (x[i] - centre) * (x[i] - centre)
    return total


@compiled
def copy(target: ndarray, source: ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def filled(size: int, value: float) -> ndarray:
    vector = np.empty(size)
    for i in range(size):
        vector[i] = value
    return vector


@compiled
def counter() -> ndarray:
    """A count that starts at zero and, being an array, can change inside a tuple."""
    count = np.empty(1, np.int64)
    count[0] = 0
    return count
