"""The search for the lowest of the deviance's local minima.

A large variance makes the fixed effects those within groups, and a small one pools them with those
between groups. Where the two differ, each end can have a minimum of its own.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Protocol, Self

import numpy as np

from clusterglm.solver.mixed.contextual import ContextualTest
from clusterglm.solver.mixed.linear import LinearDeviance, Start, SumOfSquares
from clusterglm.solver.mixed.newton import (
    MAX_INEXACT_STEPS,
    MAX_STEPS,
    KnownMinimum,
    NotConverged,
    Position,
    minimise,
)
from clusterglm.solver.mixed.structure import BlockSums

_WITHIN_THETA = 1e4  # the effects are then all but unpenalised
_POOLED_THETA = 0.3
# Moving to another minimum costs about 1 in deviance for each level, and gains at most the
# contextual effects' χ². A search is made from this share of that cost.
_MIN_STATISTIC_PER_LEVEL = 0.2
_MAX_ROUNDS = 4


class Restartable(Position, Protocol):
    @property
    def working(self) -> LinearDeviance:
        """The linear model that approximates this one here."""

    def restart(self, start: Start) -> Self: ...


def find_global_minimum[Here: Restartable](
    best: Here,
    hessian: np.ndarray,
    tolerance: float,
    design: BlockSums,
    moments: Sequence[np.ndarray],
) -> tuple[Here, np.ndarray, bool]:
    """From one minimum and its Hessian, search from each start that the best so far calls for.

    `design` holds the sums under weights that do not depend on the response. Return the lowest
    minimum, its Hessian, and whether there was more than one.
    """
    has_other_minima = False
    max_steps = MAX_INEXACT_STEPS if best.gradient_error else MAX_STEPS
    for _ in range(_MAX_ROUNDS):
        previous = best
        for start in list(_generate_starts(best.working, hessian, design, moments)):
            is_known = functools.partial(_is_near, best, hessian)
            failures = contextlib.suppress(KnownMinimum, NotConverged, np.linalg.LinAlgError)
            with failures, np.errstate(all="ignore"):
                result = minimise(previous.restart(start), tolerance, None, is_known, max_steps)
                has_other_minima |= abs(result[0].value - best.value) > 1e-3
                if result[0].value < best.value - max(1e-5, 10 * tolerance, best.gradient_error):
                    best, hessian = result
        if best is previous:
            break
    return best, hessian, has_other_minima


def _is_near(minimum: Position, hessian: np.ndarray, position: Position) -> bool:
    """Whether `position` is within a standard error of `minimum`, and fits its quadratic."""
    step = position.x - minimum.x
    rise = step @ hessian @ step / 2
    return bool(rise < 1 and abs(position.value - minimum.value - rise) < 0.3 * rise + 1e-4)


def _generate_starts(
    working: LinearDeviance, hessian: np.ndarray, design: BlockSums, moments: Sequence[np.ndarray]
) -> Iterator[Start]:
    variances, theta = working.quadratic.variances, working.x
    contextual_terms = _find_contextual_terms(working, design)
    for term in range(variances.term_count):
        own = np.flatnonzero(variances.terms == term)
        length = np.linalg.norm(theta[own])
        # With a few uneven groups, a variance that is poorly determined may do better at an end.
        is_uncertain = theta[own] @ hessian[np.ix_(own, own)] @ theta[own] < 8
        has_few_levels = variances.levels[variances.get_term_effects(term)[0]] <= 30
        if term in contextual_terms or (is_uncertain and has_few_levels):
            yield functools.partial(_start_within_groups, working, [term])
        if term in contextual_terms and length > 2 * _POOLED_THETA:
            yield _start_at(theta, own, theta[own] * _POOLED_THETA / length)
        if is_uncertain and length > 0.1:
            yield _start_at(theta, own, 0.02 * theta[own])
    if contextual_terms and variances.term_count > 1:
        yield functools.partial(_start_within_groups, working, range(variances.term_count))
        yield _start_at(theta, slice(None), _POOLED_THETA * variances.start)
    # In (year || g) the two columns are nearly alike, and two huge effects can nearly cancel.
    roots = variances.roots(variances.start)
    for span, root, moment in zip(variances.own, roots, moments, strict=True):
        values = np.linalg.eigvalsh(root.T @ moment @ root)
        is_collinear = values[0] < 1e-15 * values[-1]  # then cancelling gains nothing
        if not is_collinear and (ratio := values[-1] / values[0]) > 50:
            yield _start_at(theta, span, variances.start[span] * np.sqrt(ratio))


def _find_contextual_terms(working: LinearDeviance, design: BlockSums) -> list[int]:
    """The terms whose contextual effects are large enough to make another minimum."""
    factor, variances, terms = working.factor, working.quadratic.variances, []
    for term in range(variances.term_count):
        grouping, effects = variances.get_term_effects(term)
        statistic = sum(
            ContextualTest.from_scores(factor, working.scores, design, grouping, x).joint_statistic
            for x in effects
        )
        if statistic / working.dispersion > _MIN_STATISTIC_PER_LEVEL * variances.levels[grouping]:
            terms.append(term)
    return terms


def _start_at(theta: np.ndarray, indices: np.ndarray | slice, values: np.ndarray) -> Start:
    changed = theta.copy()
    changed[indices] = values
    return lambda quadratic: LinearDeviance(quadratic, changed)


def _start_within_groups(
    current: LinearDeviance, terms: Sequence[int], quadratic: SumOfSquares
) -> LinearDeviance:
    """Fit the effects of `terms` as if they were fixed, and start from their covariance."""
    variances = quadratic.variances
    is_free = np.isin(variances.terms, terms)
    # The other variances are kept off zero, where the deviance is stationary.
    theta = np.where(np.abs(current.x) < 0.1 * variances.start, _POOLED_THETA, current.x)
    within = LinearDeviance(quadratic, np.where(is_free, _WITHIN_THETA * variances.start, theta))
    theta = theta * np.sqrt(current.dispersion)
    effects = variances.split(within.coefficients)
    for term in terms:
        own = effects[variances.get_term_effects(term)[0]]
        theta[variances.terms == term] = variances.compute_parameters(term, own.T @ own / len(own))
    return LinearDeviance(quadratic, theta / np.sqrt(within.dispersion))
