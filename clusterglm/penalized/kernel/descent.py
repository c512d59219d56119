"""Coordinate descent on the penalised quadratic that stands in for the deviance.

Over the working set it minimises  −score'd + d'Hd / 2 + Σ l1 |b + d| + Σ l2 (b + d)² / 2.
Sweeps are quick to find which coefficients are non-zero, but slow to settle their values when
columns are correlated. So they alternate with an exact solution on the current support.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from clusterglm.penalized.kernel import cholesky
from clusterglm.penalized.kernel.likelihood import Likelihood
from clusterglm.penalized.kernel.vectors import add, compiled, copy, dot, spread

MOST_SWEEPS = 1000  # for one Newton step; the next step carries on from there
ROWS_PER_SWEEP = 4  # rows of the Cholesky factor that cost about as much as one sweep


class Quadratic(NamedTuple):
    """One entry for each column of the working set. Descent updates `beta` and `scores`."""

    beta: ndarray
    scores: ndarray
    l1: ndarray
    l2: ndarray


@compiled
def coordinate_minimum(beta: float, score: float, curvature: float, l1: float, l2: float) -> float:
    """Soft-thresholding: the best value of one coefficient while the others are held."""
    pull = score + curvature * beta
    return 0.0 if abs(pull) <= l1 else (pull - math.copysign(l1, pull)) / (curvature + l2)


@compiled
def shuffled(size: int, seed: int) -> Iterable[int]:
    """A repeatable random order. In a fixed order, correlated columns take far more sweeps."""
    order = np.empty(size, np.int64)
    for i in range(size):
        seed = (1_103_515_245 * seed + 12_345) % 2**31
        other = seed * (i + 1) >> 31
        order[i] = order[other]
        order[other] = i
    return order


@compiled
def descend(problem: Quadratic, gram: ndarray, factor: cholesky.Cholesky, tolerance: float) -> None:
    """Minimise with H at hand, so that a move costs one row of H and never touches the data."""
    beta, scores, l1, l2 = problem
    for sweeps in range(MOST_SWEEPS):
        unfactored = -factor.size[0]
        for a in range(len(beta)):
            unfactored += beta[a] != 0
        # Factor only once the sweeps have cost as much: neither choice can then be far wrong.
        if unfactored <= ROWS_PER_SWEEP * sweeps:
            solve_on_support(problem, gram, factor)
        largest = 0.0
        for a in shuffled(len(beta), sweeps):
            best = coordinate_minimum(beta[a], scores[a], gram[a, a], l1[a], l2[a])
            move = best - beta[a]
            gain = (gram[a, a] + l2[a]) * move * move
            if gain > 1e-3 * tolerance or (best == 0 and move != 0):
                beta[a] = best
                add(scores, -move, gram[a], 0.0)
                largest = max(largest, gain)
        if largest <= tolerance:
            return


@compiled
def solve_on_support(problem: Quadratic, gram: ndarray, factor: cholesky.Cholesky) -> None:
    """Jump to the minimum for the present signs, dropping each coefficient that reaches zero."""
    beta, scores, l1, l2 = problem
    members = factor.members
    before, step, slope = np.empty(len(beta)), np.empty(len(beta)), np.empty(len(beta))
    copy(before, beta)
    copy(slope, beta)  # what is left non-zero here has yet to join the factor
    for position in range(factor.size[0] - 1, -1, -1):
        slope[members[position]] = 0.0
        if beta[members[position]] == 0:
            cholesky.remove(factor, position)
    for a in range(len(beta)):
        if slope[a] != 0:
            cholesky.append(factor, a, gram[a], l2[a], step)
        slope[a] = scores[a] - math.copysign(l1[a], beta[a]) - l2[a] * beta[a]
    while True:
        size = factor.size[0]
        for position in range(size):
            step[position] = slope[members[position]]
        cholesky.forward(factor.upper, step[:size])
        cholesky.backward(factor.upper, step[:size])
        share, blocking = 1.0, -1
        for position in range(size):
            a = members[position]
            crosses = beta[a] * (beta[a] + share * step[position]) <= 0
            if crosses and l1[a] > 0 and step[position] != 0:
                share, blocking = -beta[a] / step[position], position
        for position in range(size):
            beta[members[position]] += share * step[position]
            slope[members[position]] *= 1 - share
        if blocking < 0:
            break
        beta[members[blocking]] = 0.0
        cholesky.remove(factor, blocking)
    for a in range(len(beta)):
        if beta[a] != before[a]:
            add(scores, before[a] - beta[a], gram[a], 0.0)


@compiled
def descend_on_rows(
    problem: Quadratic, model: Likelihood, columns: ndarray, tolerance: float
) -> None:
    """Minimise by updating residuals, for a working set so wide that H would outgrow the data."""
    beta, scores, l1, l2 = problem
    residual, curvature = np.empty(len(model.y)), np.empty(len(beta))
    copy(residual, model.residual)
    for a in range(len(beta)):
        j = columns[a]
        inverse_scale = model.inverse_scale[j]
        curvature[a] = spread(model.x[j], model.centre[j], model.variance)
        curvature[a] *= inverse_scale * inverse_scale
    for sweeps in range(MOST_SWEEPS):
        gain = 0.0
        for a in shuffled(len(beta), sweeps):
            j = columns[a]
            x, centre, inverse_scale = model.x[j], model.centre[j], model.inverse_scale[j]
            scores[a] = inverse_scale * dot(x, centre, residual)
            best = coordinate_minimum(beta[a], scores[a], curvature[a], l1[a], l2[a])
            move = best - beta[a]
            if move != 0:
                beta[a] = best
                for i in range(len(x)):
                    residual[i] -= move * inverse_scale * model.variance[i] * (x[i] - centre)
                scores[a] -= move * curvature[a]
                gain += (curvature[a] + l2[a]) * move * move
        if gain <= tolerance:
            return
