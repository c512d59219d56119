"""Penalised paths, arrays in and arrays out: glmnet's conventions around the compiled solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.threads import once

# The kernel's code for each family and link, and a p for which the deviance scales as mean^(2 − p).
LIKELIHOODS = {
    ("gaussian", "identity"): (0, 1.0),
    ("binomial", "logit"): (1, 1.0),
    ("poisson", "log"): (2, 1.0),
    ("tweedie", "log"): (3, np.nan),
    ("gamma", "log"): (3, 2.0),
    ("gamma", "inverse"): (4, 2.0),
}
PATH_LENGTH = 100


@once
def solver() -> Callable[..., int]:
    """The compiled solver. Numba is imported here, when the first path is wanted."""
    from clusterglm.penalized.kernel.build import build

    return build()


@dataclass(frozen=True)
class Objective:
    """A model whose coefficients b, on standardised columns, are to minimise

    mean deviance / 2 + λ Σ penalty × (l1_ratio |b| + (1 − l1_ratio) b² / 2).
    """

    family: Family
    x: ndarray  # columns × rows, so that a column is contiguous; column 0 is the intercept
    y: ndarray
    weights: ndarray
    offset: ndarray
    penalty: ndarray  # one for each column after the intercept; infinity excludes it
    l1_ratio: float = 1.0
    # Where a table's rows are split by outcome and fold: each part's people, and its row of x.
    counts: ndarray | None = None
    places: ndarray | None = None

    def people(self, rows: ndarray | slice = slice(None)) -> int:
        """How many observations some rows stand for."""
        return len(self.y[rows]) if self.counts is None else int(self.counts[rows].sum())

    def in_x(self, rows: ndarray) -> ndarray:
        """Where some rows' features are."""
        return rows if self.places is None else self.places[rows]

    def take(self, rows: ndarray) -> Objective:
        """The same model of fewer rows."""
        return replace(
            self,
            x=self.x.take(self.in_x(rows), axis=1),
            y=self.y[rows],
            weights=self.weights[rows],
            offset=self.offset[rows],
            counts=None if self.counts is None else self.counts[rows],
            places=None,
        )

    @property
    def scaled_penalty(self) -> ndarray:
        """Penalties that average 1, an excluded column counting as 1, after the intercept's 0."""
        total = np.where(np.isinf(self.penalty), 1.0, self.penalty).sum()
        return np.append(0.0, self.penalty * (len(self.penalty) / total if total else 1.0))


@dataclass(frozen=True)
class Path:
    """Coefficients at each lambda, kept only for the columns that are ever non-zero."""

    lambdas: ndarray
    columns: ndarray  # starts with the intercept
    coefficients: ndarray  # lambdas × columns
    width: int

    def at(self, index: int) -> ndarray:
        """Every column's coefficient at one lambda."""
        coefficients = np.zeros(self.width)
        coefficients[self.columns] = self.coefficients[index]
        return coefficients

    def link(
        self, objective: Objective, rows: ndarray, index: int | slice = slice(None)
    ) -> ndarray:
        """The linear predictor of some rows, as lambdas × rows."""
        x = objective.x[self.columns[:, None], objective.in_x(rows)]
        return self.coefficients[index] @ x + objective.offset[rows]


def solve_path(
    objective: Objective, lambdas: ndarray | None = None, held_out: ndarray | None = None
) -> Path:
    """Solve at decreasing `lambdas`, or along glmnet's sequence, without the rows `held_out`."""
    width, rows = len(objective.x), objective.people()
    weights = objective.weights.copy()
    if held_out is not None:
        weights[held_out] = 0
    weights /= weights.sum()
    y, offset, start, unit = _working_response(objective, weights)
    if objective.places is not None:
        y, weights, offset = _by_table_row(objective.places, y, weights, offset)
    relative = lambdas is None
    if lambdas is None:
        steps = np.geomspace(1, 0.01 if rows < width - 1 else 1e-4, PATH_LENGTH)
    else:
        steps = np.minimum(lambdas, 1e100 * unit) / unit
    coefficients = np.zeros((len(steps), width))
    family = objective.family
    code, power = LIKELIHOODS[family.name, family.link.name]
    solved = solver()(
        code,
        family.parameters.get("power", power),
        objective.x,
        y,
        weights,
        offset,
        objective.scaled_penalty,
        objective.l1_ratio,
        steps,
        relative,
        coefficients,
    )
    if solved < 0:
        raise ClusterGLMError(
            "The lasso did not converge. Give a penalty to any feature that predicts the outcome "
            "perfectly, look for extreme values and offsets, or use larger `lambdas`."
        )
    columns = np.append(0, 1 + np.flatnonzero(coefficients[:solved, 1:].any(axis=0)))
    coefficients = coefficients[:solved, columns] * unit
    coefficients[:, 0] += start
    if lambdas is None:
        # When no penalised column can enter, the path is the null model alone.
        lambdas = steps[:solved] * unit if steps[0] > 0 else np.array([np.inf])
    return Path(lambdas, columns, coefficients, width)


def _by_table_row(
    places: ndarray, y: ndarray, weights: ndarray, offset: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Join the parts of each row again: the likelihood needs only their mean and total weight."""
    totals, joined = np.bincount(places, weights), np.empty(places.max() + 1)
    joined[places] = offset
    return np.bincount(places, weights * y) / np.where(totals > 0, totals, 1), totals, joined


def _working_response(
    objective: Objective, weights: ndarray
) -> tuple[ndarray, ndarray, float, float]:
    """The response and offset to solve with, and the intercept and unit taken out of them.

    The intercept puts the start near the null model. A Gaussian response is also standardised, as
    in glmnet, where that sets the balance between the two parts of the elastic net's penalty.
    """
    y, offset = objective.y, objective.offset
    if objective.family.is_linear:
        y = y - offset
        start = weights @ y
        y -= start
        unit = np.sqrt(weights @ y**2) or 1.0
        return y / unit, np.zeros_like(y), start, unit
    start = float(objective.family.link.of(weights @ y) - weights @ offset)
    if objective.family.link.name == "inverse":  # Every row must start with a positive mean.
        start += weights @ offset - offset[weights > 0].min()
    return y, offset + start, start, 1.0
