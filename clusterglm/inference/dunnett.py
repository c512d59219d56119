"""The largest |t| among comparisons with a known correlation, as Dunnett's method needs.

Comparisons of independent groups with one reference have correlations of the form λᵢλⱼ, and the
tail is then a single integral. Covariates or a robust covariance spoil that form, usually only a
little, so a seeded simulation measures how far the tail is from that of the nearest product form.
"""

import functools

import numpy as np
from scipy import special

from clusterglm.inference.largest_statistic import Curve, Largest, gauss_panels
from clusterglm.inference.roots import crossing

# The correlation matrix takes memory in the square of this, and its factor time in the cube.
MOST_COMPARISONS = 3000


def dunnett(correlation: np.ndarray) -> Largest:
    """The largest |t| among two or more statistics with this correlation, which may be singular.

    Examples
    --------
    >>> round(dunnett(np.array([[1, 0.5], [0.5, 1]])).critical(0.05, df=10), 3)
    2.568
    """
    loadings = _loadings(correlation)
    exact = functools.partial(_product_tail, loadings)
    return Largest(_corrected(exact, loadings, correlation, sides=2), len(loadings))


class OneSidedDunnett:
    """The greatest t, rather than |t|: P(max T > t) = E G(tS), as in `Largest`."""

    def __init__(self, correlation: np.ndarray) -> None:
        loadings = _loadings(correlation).clip(-0.999, 0.999)
        exact = functools.partial(_one_sided_product_tail, loadings)
        self._w = np.arange(-8, 30, 0.05)
        tail = _corrected(exact, loadings, correlation, sides=1)(self._w)
        self._smooth = np.log(tail) - self._w**2 / 2 - special.log_ndtr(-self._w)

    def p_values(self, t: np.ndarray, df: np.ndarray | float) -> np.ndarray:
        df, logit = np.minimum(df, 1e9).reshape(-1, 1), np.arange(-60, 20, 0.5)
        shares = special.expit(logit)  # of the distribution of S below each node
        w = t[:, None] * np.sqrt(special.gammaincinv(df / 2, shares) * 2 / df)
        tails = np.exp(np.interp(w, self._w, self._smooth) + special.log_ndtr(-w))
        return np.minimum(tails @ (shares * (1 - shares)) / 2, 1)

    def critical(self, alpha: float, df: float) -> float:
        ends = -special.stdtrit(df, np.array([[alpha], [alpha / MOST_COMPARISONS]]))
        return float(crossing(lambda t: alpha - self.p_values(t, df), *ends)[0])


def _corrected(exact: Curve, loadings: np.ndarray, correlation: np.ndarray, sides: int) -> Curve:
    """The scaled tail under `correlation`, from the `exact` one of the nearest product form."""
    nearest = np.outer(loadings, loadings)
    np.fill_diagonal(nearest, 1)
    if (gap := np.abs(correlation - nearest).max()) < 1e-7:
        return exact

    # The error goes as the gap over the root of the number of draws.
    draws = _normal_draws(len(loadings), share=min(gap / 0.03, 1) ** 2)
    wanted, control = _thresholds(correlation, draws, sides), _thresholds(nearest, draws, sides)
    simulated = functools.partial(_simulated_tail, count=len(loadings), sides=sides)
    wanted_mass, control_mass = special.ndtr(-wanted), special.ndtr(-control)
    if np.var(wanted_mass - control_mass) > np.var(wanted_mass) / 2:
        return lambda w: simulated(wanted, w)
    # The two simulations share their draws, so most of their error cancels in the ratio.
    return lambda w: exact(w) * (simulated(wanted, w) / simulated(control, w))


def _loadings(correlation: np.ndarray) -> np.ndarray:
    """λ with ρᵢⱼ ≈ λᵢλⱼ, exactly if possible: λᵢ² = Σ ρᵢⱼρᵢₖ / Σ ρⱼₖ over distinct i, j, k."""
    signs = np.where(correlation[np.abs(correlation).sum(axis=1).argmax()] < 0, -1.0, 1.0)
    others = correlation * signs * signs[:, None]
    np.fill_diagonal(others, 0)
    sums = others.sum(axis=1)
    rest = sums.sum() - 2 * sums
    # With only two correlated statistics there is no third to divide by, and they share equally.
    squares = others.max(axis=1)
    np.divide(sums**2 - (others**2).sum(axis=1), rest, out=squares, where=rest > 1e-9)
    return signs * np.sqrt(np.clip(squares, 0, 1))


def _product_tail(loadings: np.ndarray, w: np.ndarray) -> np.ndarray:
    """exp(w² / 2) · P(max |Z| > w) for Zᵢ = λᵢz + σᵢeᵢ, which are independent given z.

    A small σ puts a sharp step near z = w, so nodes are spread evenly in asinh((z − w) / σ).
    """
    # asinh(λ / σ) is a scale on which the integrand changes evenly.
    angles, counts = _condense(np.arctanh(np.minimum(np.abs(loadings), 1 - 1e-15)))
    narrowest = 1 / np.cosh(angles.max())
    start, stop = -np.arcsinh(w / narrowest), np.arcsinh(7 / narrowest)
    panels = int((stop - start.min()) * (1.6 + 0.2 * np.log(len(loadings))))
    x, weights = gauss_panels(np.linspace(start, stop, panels + 1, axis=1))
    w = w[:, None]
    z = w + narrowest * np.sinh(x)
    log_all_inside = np.zeros_like(z)
    for angle, count in zip(angles, counts, strict=True):
        centre, limit = z * np.sinh(angle), w * np.cosh(angle)
        outside = special.ndtr(centre - limit) + special.ndtr(-centre - limit)
        log_all_inside += count * np.log1p(-np.minimum(outside, 1 - 1e-16))
    terms = -np.expm1(log_all_inside) * np.exp((w**2 - z**2) / 2) * np.cosh(x) * weights
    return terms.sum(axis=1) * narrowest * np.sqrt(2 / np.pi)


def _one_sided_product_tail(loadings: np.ndarray, w: np.ndarray) -> np.ndarray:
    """exp(w² / 2) · P(max Z > w), where the probability is 1 − E Π Φ((w − λz)/√(1 − λ²))."""
    z = np.arange(-36, 36, 0.04)
    log_inside = np.zeros((len(w), len(z)))
    for angle, count in zip(*_condense(np.arctanh(loadings)), strict=True):
        log_inside += count * special.log_ndtr(w[:, None] * np.cosh(angle) - z * np.sinh(angle))
    tail = -np.expm1(log_inside) @ np.exp(-z * z / 2) * 0.04 / np.sqrt(2 * np.pi)
    return tail * np.exp(w**2 / 2)


def _condense(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few points and counts that stand for `values` in the sum of a smooth function.

    The values in each narrow bin give way to two points with the same first three moments.
    """
    bins = np.floor(values / 0.08)
    points, counts = [], []
    for members in (values[bins == label] for label in np.unique(bins)):
        mean, spread = members.mean(), members.std()
        if spread < 1e-6:
            points.append([mean])
            counts.append(np.array([len(members)]))
        else:
            half_skew = np.mean((members - mean) ** 3) / spread**3 / 2
            roots = half_skew + np.array([-1, 1]) * np.hypot(1, half_skew)
            points.append(mean + spread * roots)
            counts.append(len(members) / (1 + roots**2))
    return np.concatenate(points), np.concatenate(counts)


def _normal_draws(count: int, share: float) -> np.ndarray:
    """Independent standard normals: rows of `count`, as many rows for each of `count` turns."""
    from scipy.stats import qmc

    # Sobol points are evenly spread in runs whose length is a power of two.
    most = int(np.clip(np.log2(2**24 / count**2), 1, 16))
    turn = 2 ** int(np.clip(np.ceil(most + np.log2(share)), min(most, 10), most))
    sequence = qmc.Sobol(count, rng=0)
    uniform = np.vstack([sequence.random(turn) for _ in range(count)])
    return special.ndtri(uniform + 2.0**-31, out=uniform)  # The middle of a cell is never zero.


def _thresholds(correlation: np.ndarray, draws: np.ndarray, sides: int) -> np.ndarray:
    """For each draw, the value τ above which a chosen Zᵢ is the largest, or the largest in size.

    Write Zⱼ = ρᵢⱼZᵢ + eⱼ, with e independent of Zᵢ. Then Zᵢ > Zⱼ when Zᵢ exceeds eⱼ / (1 − ρᵢⱼ),
    and Zᵢ > −Zⱼ when it exceeds −eⱼ / (1 + ρᵢⱼ). The statistics take turns to be the chosen one.
    """
    count = len(correlation)
    root = _root(correlation)
    turns = np.split(draws @ root.T, count)
    thresholds = np.empty((count, len(draws) // count))
    for i, (z, rho) in enumerate(zip(turns, root @ root.T, strict=True)):
        rest = z - np.outer(z[:, i], rho)
        rest[:, i], rho[i] = -np.inf if sides == 1 else 0, 0
        bounds = rest / (1 - rho)
        thresholds[i] = (bounds if sides == 1 else np.maximum(bounds, rest / (-1 - rho))).max(
            axis=1
        )
    return thresholds.ravel()


def _root(correlation: np.ndarray) -> np.ndarray:
    """A square root of the correlation, with a trace of independent noise to break exact ties."""
    ridge = 1e-10
    try:
        root = np.linalg.cholesky(correlation + ridge * np.eye(len(correlation)))
    except np.linalg.LinAlgError:  # Rounding has pushed a singular matrix below zero.
        values, vectors = np.linalg.eigh(correlation)
        root = vectors * np.sqrt(np.maximum(values, ridge))
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def _simulated_tail(thresholds: np.ndarray, w: np.ndarray, count: int, sides: int) -> np.ndarray:
    """exp(w² / 2) · Σᵢ P(Zᵢ is the largest and is beyond w), or sides · Σᵢ E Φ(−max(w, τᵢ)).

    No draw contributes more than Bonferroni's bound, so the relative error is bounded however
    small the tail. Draws are weighted, by regression, so that the whole tail is exactly one.
    """
    thresholds = np.sort(thresholds)
    mass = sides * count * special.ndtr(-thresholds)
    weights = (1 + (mass - mass.mean()) * (1 - mass.mean()) / mass.var()) / len(mass)
    below = np.searchsorted(thresholds, w)
    weight_below = np.append(0, np.cumsum(weights))[below]
    mass_above = np.append(np.cumsum((weights * mass)[::-1])[::-1], 0)[below]
    single = special.erfcx(w / np.sqrt(2)) * sides / 2
    return np.maximum(count * single * weight_below + mass_above * np.exp(w**2 / 2), single)
