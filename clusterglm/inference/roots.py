"""Many one-dimensional equations, solved at once.

SciPy's elementwise solver takes longer to import and set up than a small table takes to make.
"""

from collections.abc import Callable

import numpy as np

_MOST_STEPS = 60


def crossing(
    function: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Where each entry of `function` rises through zero, or the end at which it comes nearest.

    Secant steps, and bisection where they leave the bracket. The ends are never evaluated.

    Examples
    --------
    >>> crossing(lambda x: x**2 - np.array([2, 99]), np.zeros(2), np.full(2, 5.0)).round(9)
    array([1.41421356, 5.        ])
    """
    tolerance, x = 1e-12 * (high - low), (low + high) / 2
    before = value_before = np.full_like(x, np.nan)
    done = np.isnan(x)
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            value = function(x)
            low, high = np.where(value < 0, x, low), np.where(value < 0, high, x)
            secant = x - value * (x - before) / (value - value_before)
            is_finite = np.isfinite(value_before)
            done |= (high - low <= tolerance) | (value == 0) | np.isnan(value)
            done |= is_finite & (np.abs(secant - x) <= tolerance)
            if done.all():
                break
            is_inside = is_finite & (low < secant) & (secant < high)
            before, value_before = x, value
            x = np.where(done, x, np.where(is_inside, secant, (low + high) / 2))
    return x
