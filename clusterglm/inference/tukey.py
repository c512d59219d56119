"""The studentized range, for all pairs of many means at once.

SciPy's distribution integrates afresh for every value, which takes far longer than the fit.
"""

import functools

import numpy as np
from scipy import special

from clusterglm.inference.largest_statistic import Largest


@functools.lru_cache(maxsize=64)
def tukey(groups: int) -> Largest:
    """The largest |t| among all pairs of `groups` means: the studentized range over √2.

    Given that the greatest of k normals is z, the range exceeds r unless the rest are all above
    z − r, so P(range > r) = ∫ k φ(z) Φ(z)ᵏ⁻¹ [1 − (1 − Φ(z − r) / Φ(z))ᵏ⁻¹] dz. The mass lies near
    z = r / 2, and the trapezoid rule converges geometrically for so smooth an integrand.

    Examples
    --------
    >>> round(tukey(3).critical(0.05, df=10) * 2**0.5, 3)
    3.877
    """
    step = 1 / (1.2 + 0.8 * np.log(groups))
    offsets = np.arange(-5.5, 7.5, step)

    def scaled_tail(w: np.ndarray) -> np.ndarray:
        half_range = w[:, None] / np.sqrt(2)
        z = offsets + half_range
        below = special.ndtr(z)
        far_below = np.minimum(special.ndtr(offsets - half_range) / below, 1 - 1e-16)
        any_far_below = -np.expm1((groups - 1) * np.log1p(-far_below))
        greatest = np.exp(half_range**2 - z**2 / 2 + (groups - 1) * np.log(below))
        return (greatest * any_far_below).sum(axis=1) * (groups * step / np.sqrt(2 * np.pi))

    return Largest(scaled_tail, count=groups * (groups - 1) // 2)
