"""Score inference for a model of groups alone, which still works where Wald's does not.

A group with no events, or only events, has a standard error of zero or infinity. The score test
takes the variance at the hypothesis instead of the estimate, so it has no such trouble. Throughout,
`mean` is a proportion out of `size` trials if `binomial`, and otherwise a Poisson rate over an
exposure of `size`. Arguments broadcast against each other.
"""

import numpy as np
from scipy import special

from clusterglm.inference.roots import crossing

Values = np.ndarray | float


def group_statistic(binomial: bool, mean: Values, size: Values, null_mean: Values) -> np.ndarray:
    """The z statistic for the hypothesis that a group's mean is `null_mean`.

    Examples
    --------
    >>> float(group_statistic(True, 0.0, 16, 0.5))
    -4.0
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        z = (mean - null_mean) / np.sqrt(np.divide(_variance(binomial, null_mean), size))
    return np.where(mean == null_mean, 0.0, z)


def group_limits(
    binomial: bool, mean: Values, size: Values, critical: Values
) -> tuple[np.ndarray, np.ndarray]:
    """The two means at which `group_statistic` is ±`critical`: Wilson's interval, or Poisson's.

    Examples
    --------
    >>> np.round(group_limits(True, 0.0, 30, 1.96), 4)
    array([0.    , 0.1135])
    """
    return _lower(binomial, mean, size, critical), _upper(binomial, mean, size, critical)


def pair_statistic(
    binomial: bool, mean1: Values, size1: Values, mean2: Values, size2: Values
) -> np.ndarray:
    """The z statistic for no difference, on any scale. Its square is Pearson's chi-squared.

    Examples
    --------
    >>> round(float(pair_statistic(True, 0.6, 30, 0.0, 30)), 3)
    5.071
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = np.divide(mean1 * size1 + mean2 * size2, size1 + size2)
        variance = _variance(binomial, pooled) * np.divide(size1 + size2, size1 * size2)
        return np.where(mean1 == mean2, 0.0, (mean1 - mean2) / np.sqrt(variance))


def pair_limits(
    binomial: bool,
    scale: str,
    mean1: Values,
    size1: Values,
    mean2: Values,
    size2: Values,
    critical: Values,
) -> tuple[np.ndarray, np.ndarray]:
    """Score limits for the first group minus the second, infinite where the data set no bound.

    `scale` is "difference" (Mee's interval), "log" (Koopman's, for the log of the ratio) or, for
    proportions, "logit" (Cornfield's, for the log odds ratio). These are Miettinen and Nurminen's
    intervals without their factor n / (n − 1), so they exclude zero exactly when `pair_statistic`
    is beyond `critical`.

    Examples
    --------
    >>> np.exp(pair_limits(True, "logit", 0.6, 30, 0.0, 30, 1.96)).round(2)
    array([10.82,   inf])
    """
    a, m, b, n, z = np.broadcast_arrays(mean1, size1, mean2, size2, critical)
    # The upper limit is the lower limit of the reverse comparison.
    sides = np.array([a, b]), np.array([m, n]), np.array([b, a]), np.array([n, m])
    low, reverse = _pair_lower(binomial, scale, *sides, z)
    return low, -reverse


def _pair_lower(
    binomial: bool,
    scale: str,
    mean1: Values,
    size1: Values,
    mean2: Values,
    size2: Values,
    critical: Values,
) -> np.ndarray:
    """The lower limit, found by sharing the chi-squared between the two groups.

    At the limit the first mean has moved down by z₁ of its own standard errors and the second up
    by z₂, with z₁² + z₂² = critical². The likelihood is greatest, given their contrast, where the
    two scores balance: z₁ / se₁ = z₂ / se₂ on the scale of the contrast. The angle of (z₁, z₂) is
    searched for that point, and ends at an axis when one mean stays on its boundary.
    """
    link, variance = {
        "difference": (np.asarray, lambda mean: _variance(binomial, mean)),
        "log": (np.log, lambda mean: (1 - binomial * mean) / mean),
        "logit": (special.logit, lambda mean: 1 / _variance(binomial, mean)),
    }[scale]

    def moved(angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z1, z2 = critical * np.cos(angle), critical * np.sin(angle)
        return _lower(binomial, mean1, size1, z1), _upper(binomial, mean2, size2, z2)

    def imbalance(angle: np.ndarray) -> np.ndarray:
        down, up = moved(angle)
        return angle - np.arctan2(np.sqrt(variance(up) / size2), np.sqrt(variance(down) / size1))

    with np.errstate(divide="ignore", invalid="ignore"):
        shape = np.shape(mean1)
        down, up = moved(crossing(imbalance, np.zeros(shape), np.full(shape, np.pi / 2)))
        # Two groups of only events have no least odds ratio: the answer is −inf, not inf − inf.
        return np.minimum(link(down), np.finfo(float).max) - link(up)


def _variance(binomial: bool, mean: Values) -> Values:
    return mean * (1 - mean) if binomial else mean


def _root_term(binomial: bool, mean: Values, size: Values, z: Values) -> np.ndarray:
    """−b + √(b² − 4ac) for the quadratic size · (mean − μ)² = z² · variance(μ) in μ."""
    return 2 * size * mean + z * (z + np.sqrt(z**2 + 4 * size * _variance(binomial, mean)))


def _lower(binomial: bool, mean: Values, size: Values, z: Values) -> np.ndarray:
    # The form 2c / (−b + √…) does not cancel, and is exactly zero when there are no events.
    return 2 * size * mean**2 / _root_term(binomial, mean, size, z)


def _upper(binomial: bool, mean: Values, size: Values, z: Values) -> np.ndarray:
    root = _root_term(binomial, mean, size, z) / (2 * (size + binomial * z**2))
    return np.where(mean == 1, 1.0, root) if binomial else root
