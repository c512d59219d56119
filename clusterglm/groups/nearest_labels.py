"""Scoring rows into labels that were made elsewhere, by a vote of their nearest neighbours."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterglm.arguments import whole
from clusterglm.data import Data, as_data, caller_scope
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.formula import Factor, learn_variable
from clusterglm.groups.averages import within_squares
from clusterglm.groups.inputs import Inputs, Learned, keep_apart, read_formula
from clusterglm.groups.learning import LearningRows
from clusterglm.groups.neighbors import NearestRows
from clusterglm.groups.result import Groups
from clusterglm.groups.space import Weights


def knn(
    formula: str,
    data: Any,
    k: int = 5,
    *,
    standardize: bool = True,
    weights: Weights = None,
    row_weights: Any = None,
    missing: str = "skip",
    metric: str = "euclidean",
) -> Groups:
    """Give new rows the commonest label among their k nearest labelled rows.

    Parameters
    ----------
    formula : str
        The labels on the left and the inputs on the right: ``"segment ~ age + visits"``.
    data, standardize, weights, row_weights, missing
        As for `kmeans`. Rows without a label are left out. A row has as many votes as its weight.
    metric : {"euclidean", "manhattan", "gower"}
    k : int
        The number of neighbours that vote; any as near as the k-th vote too. A tie goes to the
        nearest. With ``k=1`` a training row gets its own label back.

    Returns
    -------
    Groups
        With the labels as they were given.

    Examples
    --------
    >>> known = {"segment": ["young"] * 3 + ["old"] * 3, "age": [20, 25, 30, 60, 65, 70]}
    >>> cg.knn("segment ~ age", known, k=3).assign({"age": [33, 55]}).tolist()
    ['young', 'old']
    """
    data, scope = as_data(data), caller_scope()
    response, learned = read_formula(formula, data, scope, weights=weights, reserved=[row_weights])
    if response is None:
        raise ClusterGLMError('knn needs the labels on the left, as in "segment ~ a + b".')
    labels, _ = learn_variable(response, data, scope)
    if not isinstance(labels, Factor):
        labels, _ = learn_variable(f"C({response})", data, scope)
    assert isinstance(labels, Factor)
    keep_apart(response, labels.columns, learned.inputs)
    learner = NeighborsLearner(
        response, labels, k, standardize, weights, row_weights, missing, metric
    )
    return learner.learn(learned, data)


@dataclass(frozen=True)
class NeighborsLearner:
    """The arguments of `knn`, apart from its inputs and data."""

    name: str
    labels: Factor
    k: int
    standardize: bool
    weights: Weights
    row_weights: Any
    missing: str
    metric: str

    @property
    def columns(self) -> tuple[str, ...]:
        if isinstance(self.row_weights, str):
            return (*self.labels.columns, self.row_weights)
        return self.labels.columns

    def learn(self, learned: Learned, data: Data) -> Groups:
        codes = self.labels.encode(data)
        rows = LearningRows.of(learned, data, codes >= 0, self.missing, self.row_weights)
        rows.response_columns = self.labels.columns
        metric = one_of("metric", self.metric, ("euclidean", "manhattan", "gower"))
        points = rows.place(metric, self.standardize, self.weights)
        k = whole("k", self.k, most=int(points.people.sum()))
        seen, codes = np.unique(codes[rows.indices], return_inverse=True)
        boundaries = NearestRows.learn(points.x, codes, points.space.norm, k, points.counts)
        return rows.groups(
            Groups,
            "knn",
            f"{self.name} by {k}-nearest neighbours",
            rows.rule(points.space, boundaries, np.arange(len(seen))),
            [self.labels.levels[code] for code in seen],
            rows.labelled(codes),
            within_squares(points.x, codes, len(seen), points.counts),
            # An array of weights belongs to this table, so only the name of a column is kept.
            _learner=self if isinstance(self.row_weights, str) else replace(self, row_weights=None),
        )

    def relearn(
        self, inputs: Inputs, data: Data, counts: np.ndarray | None, event_column: str | None
    ) -> Groups:
        """A row has one label however its people are split, so `event_column` is not needed."""
        learner = self if counts is None else replace(self, row_weights=None)
        return learner.learn(Learned(inputs, counts=counts), data)
