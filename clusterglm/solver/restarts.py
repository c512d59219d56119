"""Further runs of IRLS, where the first found no maximum or the likelihood may have several."""

import functools
from collections.abc import Iterator

import numpy as np

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family, Working
from clusterglm.solver import boundary
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.irls import Estimate, iterate, observed_information
from clusterglm.solver.regression import Regression

# A fit of more rows, or of more columns beside the largest factors, keeps its first maximum.
MAX_MULTISTART_ROWS, MAX_MULTISTART_COLUMNS = 20_000, 200
_BARRIER_HEIGHTS = (1e-1, 1e-3, 1e-6, 1e-9)  # relative to the mean deviance
_FINAL_ITERATIONS = 20  # from the end of the barrier's path
_HIGH_LEVERAGE = 0.2
_PLATEAU_WEIGHT = 1e-12  # relative to the largest working weight
_SAME_DEVIANCE = 1e-8  # relative


def maximize_likelihood(
    regression: Regression, start: Estimate, first_inverse: Factorisation, multistart: bool = True
) -> Estimate:
    """Return the best estimate found on the columns that `first_inverse` solved for.

    `start` is the result of a first run if it has converged, and otherwise its starting point.
    Without `multistart`, the first local maximum is returned.
    """
    initial = start._replace(inverse=first_inverse)
    if start.is_on_boundary and not multistart:
        return _follow_barrier(regression, initial, _BARRIER_HEIGHTS[2:]) or start
    best = check_maximum(regression, start if start.converged else iterate(regression, initial))
    has_other_maxima = multistart and _may_have_other_maxima(regression, best)
    if best.converged and not has_other_maxima:
        return best
    for candidate in _generate_candidates(regression, initial):
        if candidate and _has_stalled(regression, candidate) and candidate.deviance < best.deviance:
            candidate = _resume(regression, initial, candidate)
        if candidate and _is_better(candidate, best):
            best = candidate
        if (best.converged or best.is_on_boundary) and not has_other_maxima:
            break
    return _resume(regression, initial, best) if _has_stalled(regression, best) else best


def _has_stalled(regression: Regression, estimate: Estimate) -> bool:
    return bool(regression.family.edges) and not (estimate.converged or estimate.is_on_boundary)


def _resume(regression: Regression, initial: Estimate, stalled: Estimate) -> Estimate:
    start = initial._replace(coefficients=stalled.coefficients)
    return _follow_barrier(regression, start, _BARRIER_HEIGHTS[1:]) or stalled


def check_maximum(regression: Regression, estimate: Estimate) -> Estimate:
    """Return `estimate`, marked as converged only if it is a maximum with valid standard errors."""
    if not estimate.converged or regression.family.is_linear:
        return estimate
    if is_unidentified(regression, estimate) or _is_at_boundary(regression, estimate):
        return estimate._replace(converged=False)
    return estimate


def is_unidentified(regression: Regression, estimate: Estimate) -> bool:
    """Return whether a column has lost its weight, or a Gaussian mean has drifted to 1/∞."""
    family = regression.family
    if estimate.inverse.has_lost_columns:
        return True
    if not (family.is_signed and family.link.name in ("inverse", "1/mu^2") and estimate.extremes):
        return False
    means = np.abs(family.link.inverse(np.array(estimate.extremes)))
    return bool(means.min() < 1e-8 * max(abs(regression.mean), means.max()))


def _is_at_boundary(regression: Regression, estimate: Estimate) -> bool:
    if estimate.sums is None or not boundary.is_near_boundary(regression, estimate.extremes):
        return False
    adjust = functools.partial(observed_information, regression.family, floor=1)
    sums, layout = regression.sums(estimate.coefficients, adjust), regression.layout
    if not np.isfinite(sums.deviance):
        return True
    inverse = Factorisation(layout, sums.gram, estimate.inverse.solved)
    if inverse.has_lost_columns:  # the weights of rows at an edge can swamp the others
        inverse = estimate.inverse
    step = inverse.solve(layout.by_column(sums.score))
    return boundary.is_step_blocked(regression, estimate.coefficients, step)


def _is_better(candidate: Estimate, best: Estimate) -> bool:
    """Prefer a maximum to any other point, even a higher one: only it has standard errors."""
    if candidate.converged != best.converged:
        return candidate.converged
    if abs(candidate.deviance - best.deviance) > _SAME_DEVIANCE * best.deviance + 1e-13 * best.size:
        return candidate.deviance < best.deviance
    return candidate.is_on_boundary and not best.is_on_boundary


def _may_have_other_maxima(regression: Regression, estimate: Estimate) -> bool:
    """Return whether a small fit shows signs of several maxima.

    Those are a row on a plateau, or a row of high leverage and one whose log likelihood is convex.
    """
    family, rows, layout = regression.family, regression.rows, regression.layout
    if family.is_concave or not isinstance(rows, Block) or rows.size > MAX_MULTISTART_ROWS:
        return False
    if layout.crossed or len(layout.rest) > MAX_MULTISTART_COLUMNS:
        return False
    is_past_pole = family.link.name == "inverse" and min(estimate.extremes, default=0) < 0
    if is_past_pole or not estimate.converged:
        return True
    with np.errstate(all="ignore"):
        eta, working = regression.working(rows, layout.by_slot(estimate.coefficients))
        weights = working.weight[rows.weigh(np.ones(rows.size)) > 0]
        if weights.min(initial=np.inf) < _PLATEAU_WEIGHT * weights.max(initial=0):
            return True
        if family.link.name == "log" and weights.sum() < 1e-6 * estimate.size:  # all rows are on it
            return True
        if not np.any(observed_information(family, rows, eta, working, floor=-1).weight < 0):
            return False
    leverage = working.weight * estimate.inverse.covariance().variances(layout.matrix(rows))
    return bool(leverage.max() > _HIGH_LEVERAGE)


def _generate_candidates(regression: Regression, initial: Estimate) -> Iterator[Estimate | None]:
    keep = initial.inverse.solved
    constant = initial._replace(coefficients=boundary.find_valid_start(regression, keep))
    if boundary.get_barrier_edges(regression.family):
        yield _follow_barrier(regression, constant, _BARRIER_HEIGHTS)
    else:
        yield _run_from(regression, constant)
    for is_weighted in (True, False):
        adjust = functools.partial(
            _regress_on_response, regression.family, regression.mean, is_weighted
        )
        sums = regression.sums(np.zeros(len(keep)), adjust)
        inverse = Factorisation(regression.layout, sums.gram, keep)
        coefficients = inverse.solve(regression.layout.by_column(sums.score))
        yield _run_from(regression, initial._replace(coefficients=coefficients))


def _run_from(regression: Regression, start: Estimate) -> Estimate | None:
    """Return None if no valid starting point is found."""
    try:
        return check_maximum(regression, iterate(regression, start))
    except ClusterGLMError:
        return None


def _follow_barrier(
    regression: Regression, start: Estimate, heights: tuple[float, ...]
) -> Estimate | None:
    """Return the estimate at the end of the barrier's path, or None if `start` is invalid."""
    sums = boundary.add_barrier(regression, 0).sums(start.coefficients)
    if not np.isfinite(sums.deviance):
        return None
    for height in heights:
        mean_deviance = (sums.deviance + 1e-6 * start.size) / sums.rows
        with_barrier = boundary.add_barrier(regression, height * mean_deviance)
        estimate = iterate(with_barrier, start)
        start = start._replace(coefficients=estimate.coefficients)
        sums = regression.sums(start.coefficients)
    final = iterate(regression, start, most=_FINAL_ITERATIONS, start_with_newton=True)
    final = check_maximum(regression, final)
    if final.converged or not boundary.is_near_boundary(regression, sums.extremes):
        return final
    return estimate._replace(deviance=sums.deviance, converged=False, is_on_boundary=True)


def _regress_on_response(
    family: Family, mean: float, is_weighted: bool, block: Block, eta: np.ndarray, working: Working
) -> Working:
    """Return least squares terms for the link of the response, which is kept inside its range."""
    means = family.start(block, mean)
    if not family.is_binomial:
        y = block.response
        is_valid = y != 0 if family.is_signed and family.link.name == "inverse" else y > 0
        means = np.where(is_valid, y, means / 10)
    target = family.link.of(means)
    weight = family.working(block.response, target).weight if is_weighted else np.ones(block.size)
    weight = block.weigh(weight)
    return Working(np.zeros(1), weight, weight * (target - eta))
