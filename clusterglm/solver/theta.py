"""The negative binomial's θ, by maximum likelihood.

The coefficients and θ are orthogonal, so updating each in turn converges in a few rounds. They
start from the Poisson fit, which is a maximum if the likelihood falls as α = 1/θ leaves zero. Where
the means differ widely, the likelihood can have a higher maximum at a larger α: the largest counts
decide the slope at zero, and the Poisson fit passes through them.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from clusterglm.data import Block
from clusterglm.families import Family
from clusterglm.families.counts import NegativeBinomial, tallied
from clusterglm.solver.restarts import maximize_likelihood
from clusterglm.solver.solution import FittedRows, Solution

MAX_ROUNDS = 200
_MAX_STALE_ROUNDS = 5
_MAX_INITIAL_ALPHA = 20
# α times a typical mean is the variance beyond Poisson's, in proportion. Less than this is none.
_NO_EXCESS = 1e-5
_GRID_RATIO = 4  # between the values of α at which a higher maximum is sought
_MAX_GRID_POINTS = 40
# With a smaller ratio of the size-biased mean to the geometric mean, one maximum is assumed.
_MIN_MEAN_RATIO = 1.5


class _Moments(NamedTuple):
    """Weighted sums over the rows of the Poisson fit."""

    excess: float  # (y − μ)² − y, which is twice the likelihood's slope at α = 0
    squares: float  # μ²
    total: float  # μ
    logs: float  # log(1 + μ)
    weight: float


def with_theta(poisson: Solution) -> Solution:
    """`poisson` is the fit at α = 0. The caller must check `converged` on the result."""
    family = poisson.regression.family
    moments = poisson.total(functools.partial(_sum_moments, family))
    if not moments.total > 0:
        return poisson
    search = _AlphaSearch(poisson, moments)
    best = poisson
    if moments.excess > _NO_EXCESS * moments.total:
        best = search.find_local_maximum(
            poisson, min(moments.excess / moments.squares, _MAX_INITIAL_ALPHA)
        )
    size_biased_mean = moments.squares / moments.total
    if 1 + size_biased_mean > _MIN_MEAN_RATIO * np.exp(moments.logs / moments.weight):
        best = search.scan_larger_alphas(best, min_alpha=0.5 / size_biased_mean)
    return best


class _AlphaSearch:
    """Minimizes −2 log L, which is the deviance plus the same for the saturated model.

    As α rises, the first falls and the second rises.
    """

    def __init__(self, poisson: Solution, moments: _Moments) -> None:
        self._poisson = poisson
        self._min_alpha = _NO_EXCESS * moments.total / moments.squares / 10

    @functools.cached_property
    def _counts(self) -> Block:
        """The distinct counts, weighted."""
        pieces = self._poisson.total(lambda fitted: [tallied(fitted.block)], 2**20)
        counts, weights = map(np.concatenate, zip(*pieces, strict=True))
        return Block(len(counts), {}, counts, weights)

    def find_local_maximum(self, start: Solution, alpha: float) -> Solution:
        solution = self._alternate(start, alpha)
        if solution.regression.family.is_concave or solution is self._poisson:
            return solution
        restarted = self._refit(solution, _get_alpha(solution), multistart=True)
        if abs(restarted.estimate.deviance - solution.estimate.deviance) < 1e-4:
            return solution
        return self._alternate(restarted, _get_alpha(solution))

    def _alternate(self, start: Solution, alpha: float) -> Solution:
        solution, is_stale, max_step, previous = start, True, 1.0, 0.0
        for round_index in range(MAX_ROUNDS):
            step = np.clip(self._compute_step(solution, 1 / alpha), -max_step, max_step)
            if step * previous < 0 and abs(step) == max_step:
                max_step, step = max_step / 2, step / 2
            alpha, previous = alpha * np.exp(-step), step
            if alpha < self._min_alpha:
                return self._poisson
            tolerance = 1e-3 if solution.estimate.is_on_boundary else 1e-5
            is_done = not is_stale and abs(step) < tolerance
            # While θ is far from its estimate, the coefficients are refitted only now and then.
            is_stale = abs(step) > 0.1 and round_index % _MAX_STALE_ROUNDS < _MAX_STALE_ROUNDS - 1
            if not is_stale:
                solution = self._refit(solution, alpha)
            if is_done:
                return solution
        return replace(solution, estimate=solution.estimate._replace(converged=False))

    def scan_larger_alphas(self, best: Solution, min_alpha: float) -> Solution:
        """Return the best of `best` and the maxima that a grid of larger values of α leads to."""
        alpha = max(_get_alpha(best) * _GRID_RATIO, min_alpha)
        solution, objectives, solutions = best, [self._compute_objective(best)], [best]
        for _ in range(_MAX_GRID_POINTS):
            if self._compute_saturated_objective(alpha) >= min(objectives):
                break
            solution = self._refit(solution, alpha)
            solutions.append(solution)
            objectives.append(self._compute_objective(solution))
            alpha *= _GRID_RATIO
        objectives.append(np.inf)
        for index in range(1, len(solutions)):
            if objectives[index] <= min(objectives[index - 1], objectives[index + 1]):
                candidate = self.find_local_maximum(solutions[index], _get_alpha(solutions[index]))
                best = min(best, candidate, key=self._compute_objective)
        return best

    def _refit(self, solution: Solution, alpha: float, multistart: bool = False) -> Solution:
        regression = replace(solution.regression, family=self._create_family(alpha))
        remaining = solution.separated.remaining(regression)
        start = solution.estimate._replace(converged=False)
        estimate = maximize_likelihood(remaining, start, self._poisson.estimate.inverse, multistart)
        coefficients = replace(solution.coefficients, values=estimate.coefficients)
        return replace(
            solution, regression=regression, coefficients=coefficients, estimate=estimate
        )

    def _create_family(self, alpha: float) -> Family:
        family = self._poisson.regression.family
        assert isinstance(family, NegativeBinomial)
        return replace(family, alpha=alpha)

    def _compute_saturated_objective(self, alpha: float) -> float:
        return -2 * self._create_family(alpha).constant(self._counts)

    def _compute_objective(self, solution: Solution) -> float:
        deviance = solution.estimate.deviance
        if (
            solution.regression.rows is not solution.rows
        ):  # cells leave out a part that depends on α
            deviance = solution.total(lambda fitted: fitted.deviance.sum())
        return deviance + self._compute_saturated_objective(_get_alpha(solution))

    def _compute_step(self, solution: Solution, theta: float) -> float:
        """Return Newton's step in log θ at these means, or ±1 where that would go downhill."""
        family, counts, weights = (
            solution.regression.family,
            self._counts.response,
            self._counts.frequencies,
        )

        def add_up(fitted: FittedRows) -> np.ndarray:
            y, mu = fitted.block.response, _means(family, fitted)
            gap = (mu - y) / (mu + theta)
            parts = gap - np.log1p(mu / theta), (mu / theta - gap) / (mu + theta)
            return np.array([fitted.block.weigh(part).sum() for part in parts])

        slope, curvature = solution.total(add_up)
        slope += weights @ (special.digamma(counts + theta) - special.digamma(theta))
        curvature += weights @ (special.polygamma(1, counts + theta) - special.polygamma(1, theta))
        curvature = theta * curvature + slope
        return float(-slope / curvature if curvature < 0 else np.sign(slope))


def _get_alpha(solution: Solution) -> float:
    return solution.regression.family.parameters["alpha"]


def _sum_moments(family: Family, fitted: FittedRows) -> _Moments:
    y, mu = fitted.block.response, _means(family, fitted)
    terms = (y - mu) ** 2 - y, mu * mu, mu, np.log1p(mu), np.ones(len(y))
    return _Moments(*(float(fitted.block.weigh(term).sum()) for term in terms))


def _means(family: Family, fitted: FittedRows) -> np.ndarray:
    """Zero for separated rows, whose η may be anything."""
    return np.where(fitted.weight > 0, family.link.inverse(fitted.eta), 0)
