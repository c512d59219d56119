"""The solution at one lambda, by Newton steps on the working set.

The aim is the least  deviance / 2 + Σ penalty × (l1 |b| + l2 b² / 2)  over standardised
coefficients b. The gradient is always exact but the curvature is reused while it serves, which
changes the number of steps and not where they end. A solution stands only when every column
outside the working set meets its optimality (KKT) condition.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from clusterglm.penalized.kernel.cholesky import Cholesky
from clusterglm.penalized.kernel.descent import Quadratic, descend, descend_on_rows
from clusterglm.penalized.kernel.likelihood import (
    GAUSSIAN,
    Likelihood,
    evaluate,
    extend_gram,
    score,
)
from clusterglm.penalized.kernel.screening import Screen, admit, rescore
from clusterglm.penalized.kernel.vectors import compiled, inlined

MOST_STEPS = 500
TRUSTED_DISTANCE = 0.5  # the longest step that is taken without looking where it lands
COLUMNS_PER_STEP = 16  # columns whose new curvature costs about as much as one step


class State(NamedTuple):
    """What one lambda hands to the next. A number that changes is an array of one element."""

    beta: ndarray
    anchor: ndarray  # a safe value of beta, towards which a bad step retreats
    deviance: ndarray
    gram: ndarray  # the curvature among the first columns of the working set
    known: ndarray  # how many columns that is; 0 asks for new curvature
    roots: ndarray  # square roots of the variances from which `gram` was made
    extra_steps: ndarray  # taken since `gram` was new
    factor: Cholesky


@compiled
def minimise(
    model: Likelihood,
    screen: Screen,
    state: State,
    l1: float,
    l2: float,
    tolerance: float,
    floor: float,
) -> bool:
    """Step until a step gains less than `tolerance` × (objective + floor). Did that happen?"""
    beta, anchor = state.beta, state.anchor
    last_objective = last_gain = math.inf
    for steps in range(MOST_STEPS):
        columns = screen.order[: screen.size[0]]
        # With all of a Gaussian model's cross-products at hand, the data need not be read again.
        exact = model.family == GAUSSIAN and state.known[0] == len(screen.order)
        deviance = state.deviance[0] if exact else evaluate(model, columns, beta)
        objective = deviance + floor
        for j in columns:
            objective += screen.penalty[j] * abs(beta[j]) * (2 * l1 + l2 * abs(beta[j]))
        bad_guess = steps == 0 and not deviance <= 2 * state.deviance[0] + floor
        if not exact and (bad_guess or not objective < last_objective * (1 + 1e-9)):
            for j in columns:
                beta[j] = anchor[j] if bad_guess else (beta[j] + anchor[j]) / 2
            state.known[0] = 0
            continue
        for j in columns:
            anchor[j] = beta[j]
            if not exact:
                screen.scores[j] = score(model, j)
        state.deviance[0] = deviance
        gain, distance = step(model, screen, state, l1, l2, tolerance * objective)
        if gain <= tolerance * objective:
            if distance > TRUSTED_DISTANCE and model.family != GAUSSIAN:
                # A long step that gains nothing crosses flat ground, and may fall off its edge.
                for j in columns:
                    beta[j] = anchor[j]
                state.deviance[0] = deviance
            if not exact:
                rescore(screen, model, l1)
            if not admit(screen, beta, l1):
                return True
            gain = math.inf
        elif model.family != GAUSSIAN and steps > 0:
            state.extra_steps[0] += 1
            if gain > last_gain / 4 or COLUMNS_PER_STEP * state.extra_steps[0] >= len(columns):
                state.known[0] = 0
        last_objective, last_gain = objective, gain
    return False


@inlined
def step(
    model: Likelihood, screen: Screen, state: State, l1: float, l2: float, tolerance: float
) -> tuple[float, float]:
    """Move beta to the penalised quadratic's minimum. Returns the gain and the distance."""
    size, known = screen.size[0], state.known[0]
    columns, beta, scores = screen.order[:size], state.beta, screen.scores
    problem = Quadratic(np.empty(size), np.empty(size), np.empty(size), np.empty(size))
    for a in range(size):
        j = columns[a]
        problem.beta[a], problem.scores[a] = beta[j], scores[j]
        problem.l1[a], problem.l2[a] = l1 * screen.penalty[j], l2 * screen.penalty[j]
    if size > len(state.gram):
        descend_on_rows(problem, model, columns, tolerance)
    else:
        if known == 0:
            state.factor.size[0] = state.extra_steps[0] = 0
            for i in range(len(state.roots)):
                state.roots[i] = math.sqrt(model.variance[i])
        if known < size:
            extend_gram(model, state.roots, columns, known, state.gram)
            state.known[0] = size
        descend(problem, state.gram, state.factor, 1e-4 * tolerance)
    gain = distance = 0.0
    for a in range(size):
        j = columns[a]
        old, new = beta[j], problem.beta[a]
        fall = (new - old) * (scores[j] + problem.scores[a])
        state.deviance[0] -= fall
        gain += fall - (abs(new) - abs(old)) * (
            2 * problem.l1[a] + problem.l2[a] * (abs(new) + abs(old))
        )
        distance += (new - old) * (new - old)
        beta[j], scores[j] = new, problem.scores[a]
    state.deviance[0] = abs(state.deviance[0])  # rounding can take a perfect fit below zero
    return gain, math.sqrt(distance)
