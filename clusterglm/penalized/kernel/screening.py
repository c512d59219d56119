"""The working set: which columns the solver moves, and proof that the others belong at zero."""

import math
from typing import NamedTuple

from numpy import ndarray

from clusterglm.penalized.kernel.likelihood import Likelihood, score
from clusterglm.penalized.kernel.vectors import compiled

FEW_COLUMNS = 48


class Screen(NamedTuple):
    order: ndarray  # the usable columns, with the working set first
    size: ndarray  # of the working set; one element, so that it can change
    penalty: ndarray
    scores: ndarray
    doubt: ndarray  # how far from the truth a score outside the working set may be
    residual: ndarray  # at the last `rescore`


@compiled
def admit(screen: Screen, beta: ndarray, threshold: float) -> bool:
    """Add the non-zero columns and those with |score| ≥ threshold × penalty. Were there any?

    On wide, correlated data nearly every column can pass at once, though few will stay. So the
    threshold rises until only some do, and the others wait for the next check.
    """
    order, _, penalty, scores, doubt, residual = screen
    before = size = screen.size[0]
    for _attempt in range(30 if len(order) > len(residual) and threshold > 0 else 0):
        passing, highest = 0, threshold
        for j in order[before:]:
            if penalty[j] > 0 and abs(scores[j]) >= threshold * penalty[j]:
                passing += 1
                highest = max(highest, abs(scores[j]) / penalty[j])
        if passing <= FEW_COLUMNS + before:
            break
        threshold += (highest - threshold) / 4
    for position in range(before, len(order)):
        j = order[position]
        if penalty[j] == 0 or beta[j] != 0 or abs(scores[j]) >= threshold * penalty[j]:
            order[position], order[size] = order[size], j
            doubt[j] = math.inf
            size += 1
    screen.size[0] = size
    return size > before


@compiled
def is_mostly_idle(screen: Screen, beta: ndarray) -> bool:
    """Whether so much of the working set is at zero that it pays to choose it afresh."""
    active = 0
    for j in screen.order[: screen.size[0]]:
        active += beta[j] != 0
    return screen.size[0] > 2 * active + FEW_COLUMNS


@compiled
def rescore(screen: Screen, model: Likelihood, threshold: float) -> None:
    """Update the scores outside the working set, exactly wherever they might reach the threshold.

    Write the residuals as c × (the last residuals) + e. A standardised column has length 1, so by
    Cauchy and Schwarz its score is within |e| of c × (its last score). On wide data this spares
    most columns from being read.
    """
    old, new = screen.residual, model.residual
    old_old = old_new = new_new = 0.0
    for i in range(len(new)):
        if model.weights[i] > 0:
            old_old += old[i] * old[i] / model.weights[i]
            old_new += old[i] * new[i] / model.weights[i]
            new_new += new[i] * new[i] / model.weights[i]
        old[i] = new[i]
    c = old_new / old_old if old_old > 0 else 0.0
    e = math.sqrt(abs(new_new - c * old_new))
    for j in screen.order[screen.size[0] :]:
        screen.scores[j] *= c
        screen.doubt[j] = abs(c) * screen.doubt[j] + e
        if not abs(screen.scores[j]) + screen.doubt[j] < threshold * screen.penalty[j]:
            screen.scores[j], screen.doubt[j] = score(model, j), 0.0
