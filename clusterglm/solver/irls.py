"""Iteratively reweighted least squares: the one loop behind every fit. `lm` is its first step."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family, Working
from clusterglm.solver.boundary import compute_distance, find_valid_start, get_safest_link
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.regression import Adjust, Regression, Sums

MAX_ITERATIONS = 300
MAX_HALVINGS = 30
# Relative changes in deviance. The first is convergence. The covariance lags the coefficients by
# its square root, so the loop goes on to the second while it is still gaining.
CONVERGED, POLISHED = 1e-10, 1e-16
# Newton's weights are at least this share of Fisher's: at first, and after slow progress.
_INITIAL_WEIGHT_FLOOR, _MIN_WEIGHT_FLOOR = 0.05, 1e-8
_MAX_SHORTENED_STEPS = 5  # under a link with edges; after more, a barrier is faster
_FIRST_EXTRAPOLATION = 10  # the iteration from which a step may be lengthened


class Estimate(NamedTuple):
    """Where the loop stopped. `size` and `extremes` are as in `Sums`."""

    coefficients: np.ndarray
    deviance: float
    inverse: Factorisation
    size: float
    extremes: list[float]
    converged: bool
    sums: Sums | None = None  # of the last pass
    is_on_boundary: bool = False  # some mean is at the end of its range at a finite η


class _Point(NamedTuple):
    coefficients: np.ndarray
    sums: Sums
    adjust: Adjust | None = None  # what the sums were taken with


def is_ill_conditioned(inverse: Factorisation, rows: int) -> bool:
    """Whether to pay for QR. On few rows it costs nothing, so the bar is higher."""
    return inverse.inflation > (1e4 if rows < 20_000 else 1e7)


def first_estimate(regression: Regression, sums: Sums, inverse: Factorisation) -> Estimate:
    """The first step, from the pass that `sums(None)` made."""
    score = regression.layout.by_column(sums.score)
    coefficients = inverse.solve(score)
    deviance = sums.deviance - coefficients @ score
    # Least squares is finished unless cancellation cost digits, which further steps restore.
    exact = regression.family.is_linear and sums.deviance * inverse.inflation <= 1e6 * deviance
    return Estimate(coefficients, deviance, inverse, sums.size, [], bool(exact))


def iterate(
    regression: Regression,
    start: Estimate,
    patient: bool = True,
    held: sparse.csr_array | None = None,
    most: int = MAX_ITERATIONS,
    start_with_newton: bool = False,
) -> Estimate:
    """Fisher scoring with a line search, on the columns that `start` solved for.

    If not `patient`, return once progress is slow: coefficients may be on their way to infinity.
    The functions in `held` are kept at zero. The caller must check `converged` on the result.
    """
    layout, family = regression.layout, regression.family
    here = possible_start(
        regression, _holding(held, start.inverse, start.coefficients), start.inverse
    )
    if start_with_newton and not family.is_canonical:
        newton = functools.partial(observed_information, family)
        here = _Point(here.coefficients, regression.sums(here.coefficients, newton), newton)
    may_use_qr = patient or is_ill_conditioned(start.inverse, here.sums.rows)
    gain, converged, polished, weight_floor = np.inf, False, False, _INITIAL_WEIGHT_FLOOR
    shortened_steps = 0
    for iteration in range(most):
        inverse, accurate = _invert(regression, here, start.inverse, may_use_qr)
        score, deviance = layout.by_column(here.sums.score), here.sums.deviance
        step = _holding(held, inverse, inverse.solve(score))

        # The Newton decrement: how far this step is expected to lower the deviance.
        previous, gain = gain, abs(step @ score)
        converged = gain <= CONVERGED * deviance + 1e-14 * start.size
        polished = gain <= POLISHED * deviance + 1e-24 * start.size
        if polished or (converged and gain > previous * (0.98 if patient else 0.05)):
            break
        if family.can_separate and gain > 10 * deviance + 1:
            # No step gains more than the deviance: some row is far out on the wrong side.
            wary = regression.sums(here.coefficients, _with_bounded_residuals)
            bounded = Factorisation(layout, wary.gram, start.inverse.solved)
            step = _holding(held, bounded, bounded.solve(score))
        # Scoring can crawl when the link is not canonical; Newton's method then takes over.
        adjust = here.adjust
        if iteration >= 2 and gain > 1e-3 * previous and not family.is_canonical:
            if here.adjust and gain > 0.1 * previous:
                weight_floor = max(weight_floor / 10, _MIN_WEIGHT_FLOOR)
            adjust = functools.partial(observed_information, family, floor=weight_floor)
        rounding = 1e-12 * deviance + 1e-14 * start.size
        there = _halve(regression, here.coefficients, step, deviance + rounding, adjust)
        if there is None:
            break
        if family.edges and regression.penalty is None and not converged:
            shortened_steps += not np.array_equal(there.coefficients, here.coefficients + step)
            if shortened_steps > _MAX_SHORTENED_STEPS:
                break
        decrease = deviance - there.sums.deviance
        if not converged and decrease < 1e-9 * min(gain, deviance):
            break
        if patient and iteration >= _FIRST_EXTRAPOLATION and decrease > 1.2 * gain + rounding:
            there = _extrapolate(regression, here, there)
        here = there

    last_step = polished and accurate  # too small to change the inverse
    coefficients = here.coefficients + step * last_step
    deviance = max(here.sums.deviance - gain * last_step, 0.0)
    if here.adjust:  # standard errors come from the expected information, as in R
        sums = regression.sums(coefficients)
        if not np.isfinite(sums.deviance):  # the last step crossed the edge
            coefficients = here.coefficients
            sums = regression.sums(coefficients)
        here = _Point(coefficients, sums)
        inverse, accurate = _invert(regression, here, start.inverse, may_use_qr)
    finished = converged if patient else polished and accurate
    return Estimate(
        coefficients, deviance, inverse, start.size, here.sums.extremes, finished, here.sums
    )


def _holding(held: sparse.csr_array | None, inverse: Factorisation, move: np.ndarray) -> np.ndarray:
    """The nearest point, as X'WX measures, at which these functions are zero."""
    if held is None:
        return move
    pulls = inverse.covariance().times(held.T.toarray())
    return move - pulls @ np.linalg.solve(held @ pulls, held @ move)


def possible_start(regression: Regression, start: np.ndarray, inverse: Factorisation) -> _Point:
    """The start, or if its means are impossible, a point between it and the constant fit."""
    sums = regression.sums(start)
    if np.isfinite(sums.deviance):
        return _Point(start, sums)
    anchor = find_valid_start(regression, inverse.solved)
    at_anchor = _Point(anchor, regression.sums(anchor))
    if not np.isfinite(at_anchor.sums.deviance):
        raise no_convergence(regression.family)
    # Where means overflow, the nearest valid point still has an enormous deviance.
    ceiling = np.inf if regression.family.edges else at_anchor.sums.deviance
    return _halve(regression, anchor, (start - anchor) / 2, ceiling, None) or at_anchor


def _invert(
    regression: Regression, point: _Point, first: Factorisation, may_use_qr: bool
) -> tuple[Factorisation, bool]:
    """The inverse of X'WX at this point, and whether it is accurate."""
    if regression.family.is_linear:
        return first, True
    inverse = Factorisation(regression.layout, point.sums.gram, first.solved)
    doubtful = is_ill_conditioned(inverse, point.sums.rows) or inverse.has_lost_columns
    if doubtful and may_use_qr:
        inverse.refine(regression.rows, regression.weigher(point.coefficients, point.adjust), 1e-12)
    return inverse, may_use_qr or not doubtful


def _halve(
    regression: Regression,
    start: np.ndarray,
    step: np.ndarray,
    ceiling: float,
    adjust: Adjust | None,
) -> _Point | None:
    """Shorten the step until the means are possible and the deviance is under the ceiling."""
    for halvings in range(MAX_HALVINGS):
        sums = regression.sums(start + step, adjust)
        if np.isfinite(sums.deviance) and sums.deviance <= ceiling:
            return _Point(start + step, sums, adjust)
        step = step / (2 if halvings < 4 else 8)
    return None


def _extrapolate(regression: Regression, start: _Point, end: _Point) -> _Point:
    """Double the step from `start` to `end` while the deviance falls."""
    for _ in range(MAX_HALVINGS):
        coefficients = 2 * end.coefficients - start.coefficients
        sums = regression.sums(coefficients, end.adjust)
        if not -np.inf < sums.deviance < end.sums.deviance:
            break
        end = _Point(coefficients, sums, end.adjust)
    return end


def observed_information(
    family: Family,
    block: Block,
    eta: np.ndarray,
    working: Working,
    floor: float = _INITIAL_WEIGHT_FLOOR,
) -> Working:
    """Weights from the score's own slope in η, at least `floor` times Fisher's."""
    assert block.y is not None
    nudged = eta + 1e-6 * compute_distance(family, eta)
    slope = (working.score - block.weigh(family.working(block.y, nudged).score)) / (nudged - eta)
    return working._replace(weight=np.fmax(slope, working.weight * floor))


def _with_bounded_residuals(block: Block, eta: np.ndarray, working: Working) -> Working:
    """Enough weight that no row asks to move by much more than its distance from η = 0."""
    least = np.abs(working.score) / (4 + np.abs(eta))
    return working._replace(weight=np.maximum(working.weight, least))


def no_convergence(family: Family) -> ClusterGLMError:
    safest = get_safest_link(family)
    remedy = (
        "Look for extreme values in the response, the covariates and any offset (an exposure "
        "needs its log), or simplify the model."
        if family.link.name == safest or family.is_linear
        else f"With the {family.link.name} link the likelihood may have no maximum. "
        f'Use link="{safest}", or simplify the model.'
    )
    return ClusterGLMError(f"The fit did not converge. {remedy}")
