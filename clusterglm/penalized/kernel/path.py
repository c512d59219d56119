"""The walk down the lambdas, in which each solution gives the next its start and working set."""

import math

import numpy as np
from numpy import ndarray

from clusterglm.penalized.kernel.cholesky import Cholesky
from clusterglm.penalized.kernel.likelihood import GAUSSIAN, POISSON, Likelihood, standardise
from clusterglm.penalized.kernel.newton import State, minimise
from clusterglm.penalized.kernel.screening import Screen, admit, is_mostly_idle, rescore
from clusterglm.penalized.kernel.vectors import compiled, counter, dot, filled, inlined

TOLERANCE = 1e-8
FINE_TOLERANCE = 1e-13  # without a penalty, and for the fit from which the lambdas are taken
SMALL_GRAM, LARGEST_GRAM = 500, 6_000  # columns
LONGEST_STRIDE = 0.7  # the least ratio of one lambda to the last at which screening still works
HUGE = 1e200  # a lambda that holds every penalised coefficient at zero
NOT_CONVERGED = -1


@inlined
def walk(
    model: Likelihood,
    penalty: ndarray,
    l1_ratio: float,
    lambdas: ndarray,
    relative: bool,
    coefficients: ndarray,
) -> int:
    """Fill `coefficients` (lambdas × columns, in the data's units); return how many were solved.

    If `relative`, `lambdas` holds shares of the least lambda that zeroes every penalised
    coefficient. They are then rescaled in place, and the path ends once it stalls.
    """
    width, rows = model.x.shape
    screen, state = allocate(standardise(model, penalty), penalty, rows)
    order, size, _, scores, doubt, residual = screen

    # Two fits come before the path: the intercept alone, then every unpenalised column.
    level = abs(dot(model.y, 0.0, model.weights))
    rounding = 1e-5 * level ** (2 - model.power) + 1e-16  # a deviance as good as zero
    intercept = Screen(order[:1], size, penalty, scores, doubt, residual)
    admit(intercept, state.beta, HUGE)
    converged = minimise(model, intercept, state, HUGE, 0.0, FINE_TOLERANCE, rounding)
    null = state.deviance[0]
    floor = 1e-5 * null + rounding
    admit(screen, state.beta, HUGE)
    converged &= minimise(model, screen, state, HUGE, 0.0, FINE_TOLERANCE, null + floor)
    rescore(screen, model, 0.0)
    reached = 0.0
    for j in order[size[0] :]:
        is_rounding_error = scores[j] * scores[j] < 1e-12 * state.deviance[0] + 1e-24
        if abs(scores[j]) > reached * penalty[j] and not is_rounding_error:
            reached = abs(scores[j]) / penalty[j]
    if relative:
        for k in range(len(lambdas)):
            lambdas[k] *= reached / (l1_ratio if l1_ratio > 1e-3 else 1e-3)
    largest = reached

    all_at_once = model.family == GAUSSIAN and len(order) <= min(rows, SMALL_GRAM)
    history, deviances = (filled(width, 0.0), filled(width, 0.0)), np.empty(len(lambdas))
    for k in range(len(lambdas)):
        l1, l2 = lambdas[k] * l1_ratio, lambdas[k] * (1 - l1_ratio)
        if l2 > 0:
            state.factor.size[0] = 0
        if model.family != GAUSSIAN or state.known[0] < len(order):
            extrapolate(state, order[: size[0]], history, lambdas[: k + 1], model.family)
        tolerance = TOLERANCE if lambdas[k] > 0 else FINE_TOLERANCE
        solved = l1 >= largest * (1 - 1e-12)
        while converged and not solved:
            solved = all_at_once or l1 == 0 or l1 >= LONGEST_STRIDE * reached
            target = l1 if solved else LONGEST_STRIDE * reached
            if width > rows and is_mostly_idle(screen, state.beta):
                size[0] = state.known[0] = 0
            # The strong rule: a score seldom changes faster than lambda does.
            threshold = 0.0 if all_at_once else 2 * target - reached
            if admit(screen, state.beta, threshold) and rows > 10 * width:
                # Long columns join the Gram matrix far more cheaply in batches.
                admit(screen, state.beta, threshold / 2)
            converged &= minimise(model, screen, state, target, l2, tolerance, floor)
            reached = target
        if not converged:
            return NOT_CONVERGED
        for j in order[: size[0]]:
            coefficient = state.beta[j] * model.inverse_scale[j]
            coefficients[k, j] += coefficient
            coefficients[k, 0] -= coefficient * model.centre[j]
        deviances[k] = state.deviance[0]
        if relative and (largest == 0 or has_stalled(model.family, deviances[: k + 1], null)):
            return k + 1
    return len(lambdas)


@compiled
def allocate(order: ndarray, penalty: ndarray, rows: int) -> tuple[Screen, State]:
    """An empty working set and zero coefficients, with no Gram matrix much larger than the data."""
    width = len(penalty)
    room = min(len(order), max(3 * rows, SMALL_GRAM), LARGEST_GRAM)
    scores, doubt, residual = filled(width, 0.0), filled(width, math.inf), filled(rows, 0.0)
    state = State(
        beta=filled(width, 0.0),
        anchor=filled(width, 0.0),
        deviance=filled(1, math.inf),
        gram=np.empty((room, room)),
        known=counter(),
        roots=np.empty(rows),
        extra_steps=counter(),
        factor=Cholesky(np.empty((room, room)), np.empty(room, np.int64), counter()),
    )
    return Screen(order, counter(), penalty, scores, doubt, residual), state


@compiled
def extrapolate(
    state: State, columns: ndarray, history: tuple[ndarray, ndarray], lambdas: ndarray, family: int
) -> None:
    """Guess beta at the last of `lambdas` from the solutions before.

    A Gaussian path is piecewise linear in λ. Others bend towards linear in log λ, so their guess
    follows a + bλ + c log λ. No guess changes sign.
    """
    older, oldest = history
    onward = 0.0
    if len(lambdas) > 2 and lambdas[-1] >= LONGEST_STRIDE * lambdas[-2]:
        onward = (lambdas[-2] - lambdas[-1]) / (lambdas[-3] - lambdas[-2])
    for j in columns:
        now = state.anchor[j] = state.beta[j]
        if 0.5 < onward < 1.01:
            change = now - older[j]
            guess = now + onward * change
            if family != GAUSSIAN and oldest[j] != 0:
                guess += change - onward * (older[j] - oldest[j])
            state.beta[j] = guess if guess * now > 0 else 0.0
        older[j], oldest[j] = now, older[j]


@compiled
def has_stalled(family: int, deviances: ndarray, null: float) -> bool:
    """glmnet's rules for ending a path: the deviance is nearly all explained, or barely falls."""
    if len(deviances) < 5:
        return False
    latest = deviances[-1]
    if latest < 1e-3 * null:
        return True
    if family == GAUSSIAN:
        return deviances[-2] - latest < 1e-5 * (null - latest)
    if family == POISSON:
        return deviances[-5] - latest < 1e-4 * (null - latest)
    return deviances[-2] - latest < 1e-5 * null
