"""Everything that reads the data: the deviance, its gradient and its curvature.

Columns are standardised as they are read, z = (x − centre) / scale, and a held-out row is a row of
weight zero. So all folds share one copy of the design.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from clusterglm.penalized.kernel.vectors import add, compiled, copy, dot, spread

GAUSSIAN, BINOMIAL, POISSON, TWEEDIE, INVERSE_GAMMA = range(5)  # Tweedie includes gamma, by its log
BLOCK = 256  # rows whose cross-products are formed at once
STRIP = 48  # columns likewise, so that little more than the lower triangle is formed


class Likelihood(NamedTuple):
    family: int
    power: float  # of the mean, in the variance of an amount
    x: ndarray  # columns × rows; column 0 is the intercept
    y: ndarray
    weights: ndarray  # sum to 1
    offset: ndarray
    centre: ndarray
    inverse_scale: ndarray
    residual: ndarray  # weights × the score of η, as of the last `evaluate`
    variance: ndarray  # weights × the curvature in η, likewise


@compiled
def standardise(model: Likelihood, penalty: ndarray) -> ndarray:
    """Learn centres and scales. Returns the usable columns: neither constant nor excluded."""
    counted = 0
    while model.weights[counted] == 0:
        counted += 1
    model.centre[0], model.inverse_scale[0] = 0.0, 1.0
    usable, count = np.empty(len(model.x), np.int64), 1
    usable[0] = 0
    for j in range(1, len(model.x)):
        x = model.x[j]
        # Measured from one of its own values, a constant column has a variance of exactly zero.
        model.centre[j] = x[counted] + dot(x, x[counted], model.weights)
        variance = spread(x, model.centre[j], model.weights)
        if variance > 0 and penalty[j] < math.inf:
            model.inverse_scale[j] = 1 / math.sqrt(variance)
            usable[count] = j
            count += 1
    return usable[:count]


@compiled
def evaluate(model: Likelihood, columns: ndarray, beta: ndarray) -> float:
    """Set the residuals and variances at `beta`, and return the mean deviance."""
    eta = model.residual  # each row's residual replaces its linear predictor
    copy(eta, model.offset)
    for j in columns:
        if beta[j] != 0:
            add(eta, beta[j] * model.inverse_scale[j], model.x[j], model.centre[j])
    deviance = 0.0
    for i in range(len(eta)):
        weight, y, link = model.weights[i], model.y[i], eta[i]
        if weight == 0:
            residual, variance, loss = 0.0, 0.0, 0.0
        elif model.family == BINOMIAL:
            odds = math.exp(-abs(link))
            likelier = 1 / (1 + odds)
            residual = y - (likelier if link > 0 else odds * likelier)
            variance = odds * likelier * likelier
            loss = 2 * (max(link, 0.0) - y * link - math.log(likelier))
            if 0 < y < 1:
                loss += 2 * (y * math.log(y) + (1 - y) * math.log(1 - y))
        elif model.family == POISSON:
            variance = math.exp(link)
            residual = y - variance
            loss = 2 * ((y * (math.log(y) - link) if y > 0 else 0.0) - residual)
        elif model.family == TWEEDIE:
            residual, variance, loss = tweedie(y, link, model.power)
        elif model.family == INVERSE_GAMMA:
            residual, variance = 1 / link - y, 1 / (link * link)
            loss = 2 * (y * link - 1 - math.log(y * link)) if link > 0 else math.inf
        else:
            residual, variance, loss = y - link, 1.0, (y - link) * (y - link)
        eta[i] = weight * residual
        # The floor bounds a Newton step where the likelihood is flat; it moves no solution.
        model.variance[i] = weight * max(variance, 1e-15)
        deviance += weight * loss
    return deviance


@compiled
def tweedie(y: float, link: float, power: float) -> tuple[float, float, float]:
    """One row's score, curvature and deviance under a log link, for a power from 1 to 2.

    The curvature is the observed one, which is positive in that range and makes Newton's steps
    converge as fast as under a canonical link.
    """
    a, b = 1 - power, 2 - power
    crossed, own = y * math.exp(a * link), math.exp(b * link)
    if y == 0:
        loss = own / b
    else:  # With r = log(μ / y), half the deviance is y^b ((e^(br) − 1) / b − (e^(ar) − 1) / a).
        r = link - math.log(y)
        loss = y**b * ((math.expm1(b * r) / b if b else r) - (math.expm1(a * r) / a if a else r))
    return crossed - own, b * own - a * crossed, 2 * loss


@compiled
def score(model: Likelihood, j: int) -> float:
    """z_j' residual: the rate at which half the deviance falls as beta[j] rises."""
    return model.inverse_scale[j] * dot(model.x[j], model.centre[j], model.residual)


@compiled
def extend_gram(
    model: Likelihood, roots: ndarray, columns: ndarray, known: int, gram: ndarray
) -> None:
    """Fill in Z' diag(roots²) Z for `columns`, of which the first `known` are already done."""
    size, rows = len(columns), len(roots)
    for start in range(0, rows, BLOCK):
        block = np.empty((size, min(BLOCK, rows - start)))
        for a in range(size):
            j = columns[a]
            x, root, z = model.x[j, start:], roots[start:], block[a]
            centre, inverse_scale = model.centre[j], model.inverse_scale[j]
            for i in range(len(z)):
                z[i] = (x[i] - centre) * inverse_scale * root[i]
        for first in range(known, size, STRIP):
            last = min(first + STRIP, size)
            products = np.dot(block[first:last], block[:last].T)
            for a in range(first, last):
                for b in range(last):
                    gram[a, b] = products[a - first, b] + (gram[a, b] if start else 0.0)
    for a in range(known, size):
        for b in range(a):
            gram[b, a] = gram[a, b]
