"""The distribution of the largest |t| in a family, which Tukey's and Dunnett's methods both need.

Each method supplies the tail G(w) = P(max |Z| > w) for known variance. With the variance estimated,
P(max |T| > t) = E G(tS), where df · S² is chi-squared on df degrees of freedom. G is tabulated once
and the expectation is a fixed quadrature, so a p-value takes microseconds. Everything is done in
logarithms, which keeps the relative accuracy of very small p-values.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

Curve = Callable[[np.ndarray], np.ndarray]

# The normal tail is 1e-299 here, near the smallest float.
FAR = 37.0

_NODES = np.polynomial.chebyshev.chebpts1(12)
_VALUES_TO_POWERS = np.linalg.inv(np.vander(_NODES))
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(12)
_BLOCK = 2**12
_ROOM = np.array([-1e-3, 1e-3])


class Largest:
    """The largest absolute value of `count` correlated t statistics.

    `scaled_tail(w)` is G(w) · exp(w² / 2), which neither underflows nor changes quickly.

    Examples
    --------
    >>> from scipy.special import erfcx
    >>> one = Largest(lambda w: erfcx(w / np.sqrt(2)), count=1)
    >>> round(one.critical(0.05, df=10), 4)
    2.2281
    """

    def __init__(self, scaled_tail: Curve, count: int) -> None:
        self.count = count
        # The more statistics, the more abruptly G falls from one to zero.
        self._panel = 1 / (2 + 0.6 * np.log(count))
        self._log_scaled_tail = _tabulate(lambda w: np.log(scaled_tail(w)), FAR, self._panel)
        grid = np.linspace(0.05, 8, 80)
        surprise = np.maximum.accumulate(-self._log_normal_tail(grid))
        self._log_bends = np.log(np.interp([1e-5, 0.1, 1.5, 6], surprise, grid))

    def p_values(self, t: np.ndarray, df: np.ndarray | float) -> np.ndarray:
        """P(max |T| > t) for finite t ≥ 0, on one number of degrees of freedom or one each."""
        if not len(t):
            return t
        if len(t) > 300 and not np.ndim(df):
            tail = _tabulate(lambda x: self._log_tail(x, df), max(t.max(), 1.0), self._panel)
            return np.exp(np.minimum(tail(t), 0))
        blocks = (slice(i, i + _BLOCK) for i in range(0, len(t), _BLOCK))
        each = np.broadcast_to(df, len(t))
        tails = [self._log_tail(t[rows], each[rows]) for rows in blocks]
        return np.exp(np.minimum(np.concatenate(tails), 0))

    def critical(self, alpha: float, df: float) -> float:
        """The t with P(max |T| > t) = alpha. It lies between one test's and Bonferroni's."""
        low, high = np.log(-special.stdtrit(df, [alpha / 2, alpha / 2 / self.count])) + _ROOM
        while True:
            grid = np.linspace(low, high, 12)
            excess = np.log(alpha) - self._log_tail(np.exp(grid), df)
            if high - low < 0.1:  # Lagrange's polynomial through these points, at zero
                own = np.eye(len(grid))
                shares = np.where(own, 1, excess / (excess - excess[:, None] + own))
                return float(np.exp(grid @ shares.prod(axis=1)))
            above = 1 + np.searchsorted(excess[1:-1], 0)
            low, high = grid[above - 1], grid[above]

    def _log_normal_tail(self, w: np.ndarray) -> np.ndarray:
        return self._log_scaled_tail(np.minimum(w, FAR)) - np.minimum(w, 1e100) ** 2 / 2

    def _log_tail(self, t: np.ndarray, df: np.ndarray | float) -> np.ndarray:
        """log E G(tS), integrating over u = log S.

        Since G(w) is roughly exp(−w² / 2), the integrand is roughly the density of u moved to
        −½ log(1 + t² / df). Panels end where that has fallen by set amounts, and where G bends.
        """
        if np.isinf(df).all():
            return self._log_normal_tail(t)
        df = np.minimum(df, 1e9).reshape(-1, 1)
        log_t = np.log(np.maximum(t, 1e-300))[:, None]
        left = np.array([22, 7, 1.5]) / df
        right = np.array([0, 4, 22 + np.log(self.count)]) / df
        falls = np.hstack([-left - np.sqrt(left), np.log1p(2 * (right + np.sqrt(right))) / 2])
        ends = falls - np.logaddexp(0, 2 * log_t - np.log(df)) / 2
        bends = np.clip(self._log_bends - log_t, ends[:, :1], ends[:, -1:])
        u, weights = gauss_panels(np.sort(np.hstack([ends, bends])))
        terms = df * (u - np.expm1(2 * u) / 2) + self._log_normal_tail(np.exp(u + log_t))
        peak = terms.max(axis=1)
        total = (weights * np.exp(terms - peak[:, None])).sum(axis=1)
        return _log_density_at_zero(df[:, 0]) + peak + np.log(total)


def gauss_panels(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes and weights over the panels between each row's `edges`.

    Examples
    --------
    >>> x, weights = gauss_panels(np.array([[0, 1, np.pi]]))
    >>> (weights * np.sin(x)).sum(axis=1).round(12)
    array([2.])
    """
    half = np.diff(edges)[:, :, None] / 2
    nodes = edges[:, :-1, None] + half * (1 + _GAUSS_NODES)
    return nodes.reshape(len(edges), -1), (half * _GAUSS_WEIGHTS).reshape(len(edges), -1)


def _log_density_at_zero(df: np.ndarray) -> np.ndarray:
    """The log density of log S at zero, by Stirling's series where the exact form cancels."""
    half = df / 2
    exact = np.log(2) + half * np.log(half) - half - special.gammaln(half)
    return np.where(half > 1000, np.log(df / np.pi) / 2 - 1 / (12 * half), exact)


def _tabulate(curve: Curve, stop: float, panel: float) -> Curve:
    """A quick copy of a smooth curve on [0, stop]: a polynomial on each panel of log(1 + x)."""
    panels = int(np.ceil(np.log1p(stop) / panel))
    width = np.log1p(stop) / panels
    points = np.expm1(width * (np.arange(panels) + (1 + _NODES[:, None]) / 2))
    powers = _VALUES_TO_POWERS @ curve(points.ravel()).reshape(points.shape)

    def copy(x: np.ndarray) -> np.ndarray:
        position = np.log1p(x) / width
        index = np.minimum(position.astype(np.intp), panels - 1)
        within = 2 * (position - index) - 1
        value = powers[0].take(index)
        for coefficients in powers[1:]:
            value *= within
            value += coefficients.take(index)
        return value

    return copy
