"""Cross-validation of a path, as cv.glmnet does it but with one lambda sequence for all folds."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from clusterglm.families import Family
from clusterglm.penalized.losses import Measure
from clusterglm.penalized.paths import Objective, Path, solve_path
from clusterglm.penalized.threads import Mapper

ROWS_FOR_FOLD_MEANS = 3  # with fewer, the standard error is taken over rows
LEAKAGE_NOTE = (
    "Leakage: the groups were learned from the response of these rows, so they have seen every "
    "fold. The cross-validated figures are NaN, and the penalty that those folds chose favors the "
    "groups. Learn them on other rows, or judge this model by cg.cross_validate, which learns them "
    "again in each fold."
)


@dataclass(frozen=True)
class Curve:
    """A measure's cross-validated mean and standard error at each lambda."""

    measure: Measure
    estimate: ndarray
    std_error: ndarray

    def position(self, rule: str) -> int:
        """Of the best lambda ("min"), or the largest within a standard error of it ("1se")."""
        best = self.measure.best(self.estimate)
        if rule == "min":
            return best
        badness = self.measure.badness(self.estimate)
        return int(np.argmax(badness <= badness[best] + self.std_error[best]))


@dataclass(frozen=True)
class Validation:
    objective: Objective
    path: Path  # on all rows
    curve: Curve
    folds: list[tuple[ndarray, Path]]  # the rows held out, and the path without them

    def out_of_fold(self, position: int) -> ndarray:
        """Each row's linear predictor at one lambda, from the fit that did not see it."""
        link = np.empty(len(self.objective.y))
        for rows, path in self.folds:
            link[rows] = path.link(self.objective, rows, position)
        return link


def rows_by_label(labels: ndarray) -> list[ndarray]:
    """The positions of each fold or group that has rows."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def is_at_bound(family: Family, y: ndarray) -> bool:
    """Whether the response is one class only or all zeros, so that no fit is finite."""
    return bool(family.has_zeros and (y.max() == 0 or (family.is_binomial and y.min() == 1)))


def can_validate(objective: Objective, folds: ndarray) -> bool:
    """Whether there are two folds or more, and a finite fit without each."""
    telling = [np.ones(len(folds), dtype=bool)]
    if objective.family.has_zeros:
        telling = [objective.y > 0, *[objective.y < 1] * objective.family.is_binomial]
    return all(len(np.unique(folds[rows])) > 1 for rows in telling)


def can_rank(objective: Objective, folds: ndarray) -> bool:
    """Whether two folds or more have both outcomes, and so an AUC."""
    outcomes = (objective.y[rows] for rows in rows_by_label(folds))
    return sum(not is_at_bound(objective.family, y) for y in outcomes) > 1


def cross_validate(
    objective: Objective,
    folds: ndarray,
    measure: Measure,
    lambdas: ndarray | None = None,
    mapper: Mapper = map,
) -> Validation:
    """Solve on all rows and without each fold. An AUC compares rows only within a fold."""
    y, weights, held_out = objective.y, objective.weights, rows_by_label(folds)
    by_fold = measure.name == "auc" or objective.people() >= ROWS_FOR_FOLD_MEANS * len(held_out)
    whole = solve_path(objective, lambdas)

    def without(rows: ndarray) -> tuple[Path, ndarray, ndarray]:
        path = solve_path(objective, whole.lambdas, rows)
        link = path.link(objective, rows)
        if by_fold:
            return path, measure(link, y[rows], weights[rows]), weights[rows].sum()
        return path, measure.by_row(link, y[rows]).T, weights[rows]

    paths, by_unit, unit_sizes = zip(*mapper(without, held_out), strict=True)
    values, sizes = np.vstack(by_unit), np.hstack(unit_sizes)
    defined = ~np.isnan(values[:, 0])
    shares = sizes[defined] / sizes[defined].sum()
    estimate = shares @ values[defined]
    units = defined.sum() if by_fold else objective.people()
    with np.errstate(invalid="ignore"):  # an infinite loss has no error
        variance = shares @ (values[defined] - estimate) ** 2 / (units - 1)
    curve = Curve(measure, estimate, np.sqrt(variance))
    return Validation(objective, whole, curve, list(zip(held_out, paths, strict=True)))
