"""Firth's bias-reduced fit, whose coefficients are finite even under separation.

Each row's score gains ½ h μ''/μ', where h is its leverage. For the logit link this maximises the
likelihood under Jeffreys' prior.
"""

import functools

import numpy as np

from clusterglm.data import Block
from clusterglm.design.layout import Layout
from clusterglm.families import Family, Working
from clusterglm.families.base import TINY
from clusterglm.solver.boundary import find_valid_start
from clusterglm.solver.covariance import Covariance, require_leverage
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.irls import Estimate, is_ill_conditioned
from clusterglm.solver.regression import Regression

MAX_ITERATIONS = 1_000
_MAX_FULL_STEPS = 200
_REMEMBERED_STEPS = 5
_STEPS_PER_PASS, _MAX_SEARCH_PASSES = 4, 10


def reduce_bias(regression: Regression, start: Estimate) -> Estimate:
    """Take full steps; if those diverge, start again from the constant fit with a line search."""
    require_leverage(start.inverse.covariance(), "Firth's method", "the default method")
    estimate = _solve_adjusted_score(regression, start, use_line_search=False)
    if estimate.converged:
        return estimate
    start = start._replace(coefficients=find_valid_start(regression, start.inverse.solved))
    return _solve_adjusted_score(regression, start, use_line_search=True)


def _solve_adjusted_score(
    regression: Regression, start: Estimate, use_line_search: bool
) -> Estimate:
    layout, keep, coefficients = regression.layout, start.inverse.solved, start.coefficients
    history: list[tuple[np.ndarray, np.ndarray]] = []
    gain = np.inf
    for _ in range(MAX_ITERATIONS if use_line_search else _MAX_FULL_STEPS):
        sums = regression.sums(coefficients)
        inverse = Factorisation(layout, sums.gram, keep)
        if is_ill_conditioned(inverse, sums.rows) or inverse.has_lost_columns:
            inverse.refine(regression.rows, regression.weigher(coefficients), 1e-12)
        adjust = functools.partial(_adjust, layout, regression.family, inverse.covariance())
        adjusted = regression.sums(coefficients, adjust)
        score = layout.by_column(adjusted.score)
        metric = Factorisation(layout, adjusted.gram, keep)
        if metric.has_lost_columns:
            metric = inverse
        step = metric.solve(score)
        previous, gain = gain, abs(step @ score)
        if not np.isfinite(gain) or inverse.has_lost_columns:
            break
        if gain < 1e-18 + 1e-26 * start.size or previous <= gain < 1e-12:
            return Estimate(coefficients, sums.deviance, inverse, start.size, [], True)
        # Near the root rounding defeats a line search, and extrapolation damps any oscillation.
        is_near_root = gain < (1e-6 if use_line_search else min(previous, 1e-3))
        if use_line_search and not is_near_root:
            step = _shorten_step(regression, coefficients, inverse.covariance(), step, gain)
        history = [*history[-_REMEMBERED_STEPS:], (coefficients, step)] if is_near_root else []
        coefficients = _extrapolated(history, inverse.lengths) if history else coefficients + step
    return start._replace(converged=False)


def _shorten_step(
    regression: Regression,
    coefficients: np.ndarray,
    covariance: Covariance,
    step: np.ndarray,
    gain: float,
) -> np.ndarray:
    """Halve `step` until it lowers deviance − Σ h log μ' enough, with h fixed at `coefficients`.

    At `coefficients` the gradient of that function is −2 times the adjusted score.
    """
    light, layout = regression.without_rows(), regression.layout
    link, slots = regression.family.link, layout.by_slot(coefficients)
    shares = 0.5 ** np.arange(_STEPS_PER_PASS)

    def sum_objectives(step: np.ndarray, block: Block) -> np.ndarray:
        leverage = light.working(block, slots)[1].weight * covariance.variances(
            layout.matrix(block)
        )
        objectives = []
        for share in [0, *shares]:
            eta, working = light.working(block, slots + share * layout.by_slot(step))
            log_slope = np.log(link.slope(eta, link.inverse(eta)) + TINY)
            objectives.append(working.deviance.sum() - leverage @ log_slope)
        return np.array(objectives)

    for _ in range(_MAX_SEARCH_PASSES):
        with np.errstate(all="ignore"):
            objectives = regression.rows.total(functools.partial(sum_objectives, step))
            is_enough = objectives[0] - objectives[1:] >= shares * gain / 2
        if is_enough.any():
            return step * shares[is_enough.argmax()]
        step, gain = step * shares[-1] / 2, gain * shares[-1] / 2
    return step


def _adjust(
    layout: Layout,
    family: Family,
    covariance: Covariance,
    block: Block,
    eta: np.ndarray,
    working: Working,
) -> Working:
    assert family.link.curvature
    leverage = working.weight * covariance.variances(layout.matrix(block))
    # The adjustment acts like h more trials. Counting them keeps the steps from overshooting.
    extra = leverage / block.weigh(np.ones(block.size)) if family.is_binomial else 0
    return Working(
        working.deviance,
        working.weight * (1 + extra),
        working.score + leverage * family.link.curvature(eta.clip(max=700)) / 2,
    )


def _extrapolated(history: list[tuple[np.ndarray, np.ndarray]], scale: np.ndarray) -> np.ndarray:
    """Anderson's acceleration: mix the last few points so that their steps nearly cancel."""
    points, steps = (np.array(column) for column in zip(*history, strict=True))
    mix = np.linalg.lstsq((np.diff(steps, axis=0) * scale).T, steps[-1] * scale, rcond=1e-8)[0]
    return points[-1] + steps[-1] - mix @ np.diff(points + steps, axis=0)
