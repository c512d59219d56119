"""Mixtures: clusters that may overlap. Numbers make ellipses, and categories latent classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.arguments import SEED
from clusterglm.data import as_data
from clusterglm.errors import ClusterGLMError
from clusterglm.groups import em
from clusterglm.groups.averages import weigh
from clusterglm.groups.learning import SearchPlan
from clusterglm.groups.posterior import Posterior
from clusterglm.groups.result import Groups
from clusterglm.groups.search import Found, PointSet, Search
from clusterglm.groups.space import Weights


@dataclass(eq=False, repr=False)
class Mixture(Groups, method="mixture"):
    """`Groups` that also say how sure each label is.

    Examples
    --------
    >>> cg.mixture("~ x", {"x": [1, 2, 3, 11, 12, 13]}, k=2).probabilities({"x": [7]}).shape
    (1, 2)
    """

    _log_likelihood: float = np.nan  # format 1 kept neither
    _bic: float = np.nan

    @property
    def log_likelihood(self) -> float:
        """Of the training rows, in the inputs' own units."""
        return self._log_likelihood

    @property
    def bic(self) -> float:
        """−2 log likelihood + parameters × log n. Lower is better."""
        return self._bic

    def probabilities(self, data: Any, missing: str | None = None) -> pd.DataFrame:
        """Each row's posterior probability of each cluster; NaN where `assign` gives no label.

        Examples
        --------
        >>> groups = cg.mixture("~ x", {"x": [1, 2, 3, 11, 12, 13]}, k=2)
        >>> groups.probabilities({"x": [2, 7]}).round(2).to_numpy().tolist()
        [[1.0, 0.0], [0.5, 0.5]]
        """
        data, rule = as_data(data), self._rule
        assert isinstance(rule.boundaries, Posterior)
        unscored = rule.codes(data, self._missing(missing), wary=True) < 0
        log_joint = rule.boundaries.scores(rule.points(data))[np.argsort(rule.ranks)]
        joint = np.where(unscored, np.nan, np.exp(log_joint - log_joint.max(axis=0)))
        return pd.DataFrame((joint / joint.sum(axis=0)).T, data.index, self._index)

    def _details(self) -> dict[str, Any]:
        return {"log_likelihood": self._log_likelihood, "bic": self._bic}


class Mixing(Search):
    method, title, all_labels = "mixture", "A mixture", True

    def check_weights(self, weights: Weights) -> None:
        if weights is not None and any(weight not in (0, 1) for _, weight in weights.items()):
            raise ClusterGLMError(
                "A mixture learns each variable's spread, which would undo weights=. Leave them "
                "out, or use kmeans to make a variable count for more."
            )

    def find(self, points: PointSet, k: int, rng: np.random.Generator) -> Found:
        fit = em.likeliest(points, k, self.starts, rng, self.rough)
        codes = fit.mixture.codes(points.x)
        if (found := np.count_nonzero(np.bincount(codes))) < k:
            raise ClusterGLMError(
                f"Only {found} of the mixture's {k} components are the most probable one for any "
                "row. Lower k, or use kmeans."
            )
        n = weigh(np.ones(len(points)), points.counts).sum()
        bic = float(fit.parameters * np.log(n) - 2 * fit.log_likelihood)
        notes = [f"BIC: {bic:,.1f}, with {fit.parameters:,} parameters. Lower is better."]
        if fit.shape is not em.SHAPES[0]:
            notes.append(f"Freer components collapsed onto single values, so {fit.shape.words}.")
        title = "Latent classes" if points.space.blocks else "Gaussian mixture"
        details = {"_log_likelihood": fit.log_likelihood, "_bic": bic}
        return Found(title, codes, fit.mixture, notes, details)


def mixture(
    formula: str,
    data: Any,
    k: int,
    *,
    starts: int = 10,
    standardize: bool = True,
    weights: Weights = None,
    row_weights: Any = None,
    missing: str = "skip",
    seed: int = SEED,
) -> Mixture:
    """Fit a mixture of k components, each with its own means, covariance and chances of answers.

    Numbers are Gaussian. Nominal, ordered and True/False inputs are independent within a
    component, which makes it a latent class model.

    A start in which a component collapses onto a single value is discarded. If all do, simpler
    covariances are tried, and a note says which were used.

    Parameters
    ----------
    formula, data, k, starts, row_weights, missing, seed
        As for `kmeans`.
    standardize : bool
        Whether the starts are found in z-scores. The likelihood does not depend on units.
    weights : dict, optional
        A weight of 0 leaves a variable out. Others would change nothing, and are refused.

    Returns
    -------
    Groups
        With ``.probabilities(data)`` and ``.bic``. A row goes to its most probable cluster.

    Examples
    --------
    >>> cg.mixture("~ x", {"x": [1, 2, 3, 4, 20, 25, 30]}, k=2).assign({"x": [10]}).tolist()
    [2]
    """
    plan = SearchPlan(Mixing(starts=starts), k, standardize, weights, row_weights, missing, seed)
    return plan.learn(Mixture, formula, data)
