"""The deviance of a linear mixed model, from its sums alone, with exact derivatives in θ.

With σ² profiled out it is log det + ν log(rss) and a constant, where ν is the rows, less the fixed
effects under REML. The working model of a generalised fit has σ² = 1, and log det + rss.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.structure import BlockSums, Variances

_EXACT_UP_TO = 200  # columns beside the first factor; beyond, steps use the average information
_RESCALINGS = 3


@dataclass(frozen=True)
class SumOfSquares:
    """The weighted sum of squares is `squares` − 2 `right`'c + c' `sums` c, at coefficients c."""

    sums: BlockSums
    variances: Variances
    right: np.ndarray
    squares: float
    df: float | None = None  # ν; None if σ² is known
    reml: bool = False


# A rule for the θ from which to search.
type Start = Callable[[SumOfSquares], LinearDeviance]


class LinearDeviance:
    gradient_error = 0.0

    def __init__(self, quadratic: SumOfSquares, x: np.ndarray) -> None:
        self.quadratic, self.x, df = quadratic, x, quadratic.df
        self.factor = Penalised(quadratic.sums, quadratic.variances, x)
        self.coefficients = self.factor.solve(quadratic.right)
        self.rss = quadratic.squares - quadratic.right @ self.coefficients
        self.dispersion = 1.0 if df is None else self.rss / df
        self.log_determinant = self.factor.log_determinant(quadratic.reml)
        with np.errstate(all="ignore"):
            fit = self.rss if df is None else df * (1 + np.log(2 * np.pi * self.dispersion))
        self.value = float(self.log_determinant + fit)

    def moved_to(self, x: np.ndarray) -> Self | None:
        try:
            with np.errstate(all="ignore"):
                there = type(self)(self.quadratic, x)
        except np.linalg.LinAlgError:
            return None
        return there if np.isfinite(there.value) else None

    @property
    def working(self) -> Self:
        return self

    def restart(self, start: Start) -> LinearDeviance:
        return start(self.quadratic).rescaled()

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """[Z X]'W times the residuals."""
        return self.quadratic.right - self.quadratic.sums.times(self.coefficients)

    @functools.cached_property
    def _pulls(self) -> list[np.ndarray]:
        """u, for each factor."""
        return self.quadratic.variances.split(self.scores)

    @functools.cached_property
    def information(self) -> list[np.ndarray]:
        return self.factor.information(self.quadratic.reml)

    @functools.cached_property
    def rss_gradient(self) -> np.ndarray:
        return -self.quadratic.variances.slopes(self.x, [u.T @ u for u in self._pulls])

    @functools.cached_property
    def determinant_gradient(self) -> np.ndarray:
        return self.quadratic.variances.slopes(self.x, self.information)

    @property
    def gradient(self) -> np.ndarray:
        return self.determinant_gradient + self.rss_gradient / self.dispersion

    def hessian(self, wants_exact: bool) -> tuple[np.ndarray, bool]:
        """The average information puts the observed u'E M E u in place of its mean, a trace."""
        quadratic, variances = self.quadratic, self.quadratic.variances
        is_exact = wants_exact or len(quadratic.sums.rest) <= _EXACT_UP_TO
        pushes = np.zeros((len(self.x), variances.count))
        for push, (t, change) in zip(pushes, variances.changes(self.x), strict=True):
            push[variances.spans[t]] = (self._pulls[t] @ change).ravel()
        observed = self.factor.compute_products(pushes.T) / self.dispersion
        slopes = zip(self.information, self._pulls, strict=True)
        hessian = variances.bends([m - u.T @ u / self.dispersion for m, u in slopes]) + observed
        hessian += observed - self.factor.traces(quadratic.reml) if is_exact else 0
        if quadratic.df is not None:
            hessian -= np.outer(self.rss_gradient, self.rss_gradient) / (self.rss * self.dispersion)
        return hessian, is_exact

    def rescaled(self) -> Self:
        """A better start, by Fellner and Schall's multiplying of each term's variance."""
        here, terms = self, self.quadratic.variances.terms
        for _ in range(_RESCALINGS):
            wanted = np.bincount(terms, -here.x * here.rss_gradient) / here.dispersion
            ratios = wanted / np.maximum(
                np.bincount(terms, here.x * here.determinant_gradient), 1e-300
            )
            if np.all((ratios > 0.7) & (ratios < 1.5)):
                break
            there = here.moved_to(here.x * np.sqrt(ratios.clip(0.1, 1e8))[terms])
            if there is None or not there.value < here.value:
                break
            here = there
        return here
