"""The measures that choose a lambda, as cv.glmnet defines them, for a whole path at once.

Each takes linear predictors as lambdas × rows.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from clusterglm.errors import ClusterGLMError, listing, one_of
from clusterglm.families import Family
from clusterglm.families.measures import auc, is_ruled_out

TITLES = {
    "deviance": "mean deviance",
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "misclassification": "misclassification rate",
    "auc": "AUC",
}
# Probabilities are kept 1e-5 from 0 and 1, so that one confident miss cannot decide a comparison.
_LEAST_PROBABILITY = 1e-5
_LARGEST_LOG_MEAN = np.log(1e60)


@dataclass(frozen=True)
class Measure:
    """Unless `exact`, predictions are kept from certainty, as they are in cv.glmnet."""

    name: str
    family: Family
    exact: bool = False

    @classmethod
    def of(cls, name: str, family: Family) -> Measure:
        """Check a user's choice. glmnet's "class" is taken for "misclassification"."""
        if one_of("measure", name, [*TITLES, "class"]) == "class":
            name = "misclassification"
        if name in ("misclassification", "auc") and not family.is_binomial:
            raise ClusterGLMError(
                f'measure={name!r} needs family="binomial". For {family.name} choose among '
                f"{listing(['deviance', 'mse', 'mae'])}."
            )
        return cls(name, family)

    @property
    def title(self) -> str:
        both_classes = self.family.is_binomial and self.name in ("mse", "mae")
        return TITLES[self.name] + " (summed over both classes)" * both_classes

    def badness(self, values: ndarray) -> ndarray:
        """The values, signed so that less is better."""
        return -values if self.name == "auc" else values

    def best(self, values: ndarray) -> int:
        """The position of the best value; of values equal but for rounding, the first."""
        badness = self.badness(values)
        return int(np.argmax(badness <= badness.min() + 1e-12 * abs(badness.min())))

    def __call__(self, link: ndarray, y: ndarray, weights: ndarray) -> ndarray:
        """One value for each lambda. The AUC is NaN unless both outcomes occur."""
        if self.name == "auc":
            return auc(y, self.family.link.inverse(link), weights)
        return self.by_row(link, y) @ (weights / weights.sum())

    def by_row(self, link: ndarray, y: ndarray) -> ndarray:
        """Each row's loss at each lambda."""
        if self.name == "misclassification":
            return np.where(link > 0, 1 - y, y)
        family = self.family
        if family.link.name == "log":
            mean = np.exp(link.clip(-_LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN))
        else:
            mean = family.link.inverse(link)
        if self.name != "deviance":
            classes = 2 if family.is_binomial else 1
            return classes * (np.abs(y - mean) if self.name == "mae" else (y - mean) ** 2)
        if family.link.name == "inverse":  # A held-out row may get a mean that cannot be.
            return np.where(link > 0, family.deviance(y, np.abs(mean)), np.inf)
        if self.exact:
            return np.where(is_ruled_out(family, y, link), np.inf, family.deviance(y, mean))
        if family.is_binomial:
            mean = mean.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return family.deviance(y, mean)
