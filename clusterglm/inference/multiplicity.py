"""P-values and interval widths that allow for a whole family of comparisons."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.inference.dunnett import MOST_COMPARISONS, OneSidedDunnett, dunnett
from clusterglm.inference.tukey import tukey
from clusterglm.inference.wald import f_tail

ADJUSTMENTS = ("none", "tukey", "dunnett", "holm", "bonferroni", "sidak", "scheffe", "fdr")

_NODES = 12


def adjust(
    method: str,
    statistics: np.ndarray,
    df: np.ndarray | float,
    level: float,
    *,
    groups: int,
    correlation: Callable[[], np.ndarray] | None = None,
    one_sided: bool = False,
) -> tuple[np.ndarray, Any]:
    """Adjust one family of tests.

    Parameters
    ----------
    method
        One of `ADJUSTMENTS`.
    statistics
        The t statistics. NaN is not in the family, and its p-value is NaN.
    df
        Their degrees of freedom, one for all or one each; infinite for z statistics.
    level
        The confidence that the intervals have together.
    groups
        The number of means compared, for "tukey"; the contrasts' rank plus one, for "scheffe".
    correlation
        Gives the correlation of the statistics that are not NaN. Only "dunnett" calls it, and
        reads NaN there as zero, which errs towards wider intervals.
    one_sided
        Whether only large statistics count against the hypothesis.

    Returns
    -------
    p_values : ndarray
    critical : float or ndarray, as `df` is
        The half-width of an interval in standard errors; Bonferroni's for "holm" and "fdr".

    Examples
    --------
    >>> p_values, critical = adjust("tukey", np.array([1.0, -2.5, 3.5]), 10, 0.95, groups=3)
    >>> p_values.round(4), round(critical, 3)
    (array([0.5934, 0.074 , 0.0144]), 2.741)
    """
    one_of("adjust", method, ADJUSTMENTS)
    p_values, in_family = np.full(len(statistics), np.nan), ~np.isnan(statistics)
    if not np.any(np.greater(df, 0)):
        return p_values, np.nan
    t, alpha = statistics[in_family] if one_sided else np.abs(statistics[in_family]), 1 - level
    own_df, sides = df[in_family] if isinstance(df, np.ndarray) else df, 2 - one_sided

    largest: Any = None
    if method == "tukey" and groups > 2:
        largest = tukey(groups)
    elif method == "scheffe" and groups > 2:
        largest = _Scheffe(groups - 1)
    elif method == "dunnett" and len(t) > 1:
        largest = (OneSidedDunnett if one_sided else dunnett)(
            _correlation_matrix(correlation, len(t))
        )
    if largest is None:
        single = sides * special.stdtr(own_df, -t)
        p_values[in_family], each = _from_single_tests(method, single, alpha)
        return p_values, -special.stdtrit(df, each / sides)

    is_usual = np.isfinite(t) & ~np.isnan(own_df)
    found = largest.p_values(np.where(is_usual, t, 0), np.nan_to_num(own_df, nan=1, posinf=np.inf))
    p_values[in_family] = np.select([is_usual, np.isinf(t)], [found, t < 0], np.nan)
    return p_values, _for_each_df(lambda x: largest.critical(alpha, x), df)


class _Scheffe:
    """The largest |t| among all combinations of `rank` independent statistics."""

    def __init__(self, rank: int) -> None:
        self.rank = rank

    def p_values(self, t: np.ndarray, df: np.ndarray | float) -> np.ndarray:
        return f_tail(t * t / self.rank, self.rank, df)

    def critical(self, alpha: float, df: float) -> float:
        if np.isinf(df):
            return float(np.sqrt(special.chdtri(self.rank, alpha)))
        return float(np.sqrt(self.rank * special.fdtri(self.rank, df, 1 - alpha)))


def _for_each_df(critical: Callable[[float], float], df: np.ndarray | float) -> Any:
    """Its logarithm is smooth in 1/df, so many values are interpolated from a few."""
    if not isinstance(df, np.ndarray):
        return critical(df)
    known = np.unique(df[df > 0])
    if known[-1] <= known[0] * (1 + 1e-7):
        return np.where(df > 0, critical(known[0]), np.nan)
    if len(known) <= _NODES:
        return np.interp(1 / df, 1 / known[::-1], [critical(x) for x in known[::-1]])
    curve = np.polynomial.Chebyshev.interpolate(
        np.vectorize(lambda x: np.log(critical(1 / x))), _NODES, [1 / known[-1], 1 / known[0]]
    )
    return np.exp(curve(1 / df))


def _correlation_matrix(correlation: Callable[[], np.ndarray] | None, count: int) -> np.ndarray:
    if count > MOST_COMPARISONS:
        raise ClusterGLMError(
            f"Dunnett's adjustment takes at most {MOST_COMPARISONS:,} comparisons, and there are "
            f'{count:,}. Use adjust="holm" or adjust="sidak".'
        )
    assert correlation is not None
    matrix = np.nan_to_num(correlation(), posinf=0, neginf=0)
    np.fill_diagonal(matrix, 1)
    return matrix


def _from_single_tests(method: str, p: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """Adjustments that need only the plain p-values; also the error rate left to each interval."""
    count = max(len(p), 1)
    if method == "sidak":
        with np.errstate(divide="ignore"):
            return -np.expm1(count * np.log1p(-p)), -np.expm1(np.log1p(-alpha) / count)
    if method == "bonferroni":
        p = count * p
    elif method == "holm":
        rising = np.argsort(p)
        p[rising] = np.maximum.accumulate(p[rising] * np.arange(len(p), 0, -1))
    elif method == "fdr":
        falling = np.argsort(-p)
        p[falling] = np.minimum.accumulate(p[falling] * count / np.arange(len(p), 0, -1))
    else:
        return p, alpha
    return np.minimum(p, 1), alpha / count
