"""Pretraining and the lasso (Craig and others), with arrays in and arrays out.

One overall lasso learns what the groups share. Each group then starts from (1 − α) of its linear
predictor, and pays 1/α times as much for a feature that the overall model left out.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from clusterglm.penalized.crossval import (
    Validation,
    can_rank,
    can_validate,
    cross_validate,
    is_at_bound,
    rows_by_label,
)
from clusterglm.penalized.losses import Measure
from clusterglm.penalized.paths import Objective
from clusterglm.penalized.threads import Mapper

FEWEST_ROWS = 10  # for a group to have a model of its own
ROWS_FOR_AUC = 10  # of a group in an average fold; with fewer, a fold's AUC is mostly noise


class GroupModels(NamedTuple):
    """One linear predictor for each group."""

    coefficients: ndarray  # groups × columns
    out_of_fold: ndarray  # by row


@dataclass(frozen=True)
class Pretraining:
    overall: GroupModels
    by_alpha: dict[float, GroupModels]
    too_small: list[int]  # groups that keep the overall model
    by_deviance: list[int]  # groups whose lambda could not be chosen by the measure asked for


def bound_groups(objective: Objective, groups: ndarray) -> ndarray:
    """For each group, whether its intercept is infinite: it has one class only, or no counts."""
    return np.array(
        [is_at_bound(objective.family, objective.y[rows]) for rows in rows_by_label(groups)]
    )


def with_group_intercepts(objective: Objective, groups: ndarray) -> tuple[Objective, ndarray]:
    """Add an unpenalised indicator for each group but the largest. Also returns those groups."""
    sizes = np.bincount(groups, objective.counts)
    sizes[sizes.argmax()] = 0
    others = np.flatnonzero(sizes)
    x = np.vstack([objective.x, groups == others[:, None]])
    return replace(
        objective, x=x, penalty=np.append(objective.penalty, np.zeros(len(others)))
    ), others


def overall_models(
    objective: Objective,
    groups: ndarray,
    bound: ndarray,
    validation: Validation,
    others: ndarray,
    rule: str,
) -> GroupModels:
    """The overall lasso as each group sees it. A bound group has the limit of the likelihood."""
    position, width = validation.curve.position(rule), len(objective.x)
    chosen = validation.path.at(position)
    coefficients = np.tile(chosen[:width], (len(bound), 1))
    coefficients[others, 0] += chosen[width:]
    link = np.where(objective.y > 0, np.inf, -np.inf)
    coefficients[bound] = 0
    coefficients[groups[bound[groups]], 0] = link[bound[groups]]
    link[~bound[groups]] = validation.out_of_fold(position)
    return GroupModels(coefficients, link)


def pretrain(
    objective: Objective,
    groups: ndarray,
    folds: ndarray,
    overall: GroupModels,
    alphas: list[float],
    measure: Measure,
    mapper: Mapper,
) -> Pretraining:
    """Fit each group at each α, at its own best lambda."""
    members = rows_by_label(groups)
    parts, too_small, by_deviance = {}, [], []
    for group, rows in enumerate(members):
        part = objective.take(rows)
        if part.people() >= FEWEST_ROWS and can_validate(part, folds[rows]):
            parts[group] = part
            fold_size = part.people() / len(np.unique(folds[rows]))
            if measure.name == "auc" and (
                fold_size < ROWS_FOR_AUC or not can_rank(part, folds[rows])
            ):
                by_deviance.append(group)
        elif not is_at_bound(objective.family, part.y):
            too_small.append(group)

    def fit(job: tuple[int, float]) -> tuple[ndarray, ndarray]:
        group, alpha = job
        part, rows, shared = parts[group], members[group], overall.coefficients[group]
        # The overall model's own fit to these rows would look better than it predicts.
        learned = overall.out_of_fold[rows] - part.offset
        elsewhere = part.penalty / alpha if alpha else np.where(part.penalty == 0, 0, np.inf)
        penalty = np.where(shared[1:] != 0, part.penalty, elsewhere)
        tuned = replace(part, offset=part.offset + (1 - alpha) * learned, penalty=penalty)
        judge = Measure("deviance", measure.family) if group in by_deviance else measure
        validation = cross_validate(tuned, folds[rows], judge)
        position = validation.curve.position("min")
        total = (1 - alpha) * shared + validation.path.at(position)
        return total, validation.out_of_fold(position)

    jobs = [(group, alpha) for alpha in alphas for group in parts]
    by_alpha = {alpha: GroupModels(*map(np.copy, overall)) for alpha in alphas}
    for (group, alpha), (total, link) in zip(jobs, mapper(fit, jobs), strict=True):
        by_alpha[alpha].coefficients[group] = total
        by_alpha[alpha].out_of_fold[members[group]] = link
    return Pretraining(overall, by_alpha, too_small, by_deviance)
