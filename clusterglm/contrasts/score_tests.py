"""Score tests and intervals for comparisons: in closed form for groups alone, else by refitting."""

import numpy as np
from scipy import sparse

from clusterglm.contrasts.estimates import BY_SCORE, Estimates
from clusterglm.inference import score

_NEAR_THE_EDGE = "Rows that involve a group at or near 0 or 1 use score methods."


class CountedPairs:
    """Pairs in a model of groups alone, from the two groups' counts."""

    def __init__(self, estimates: Estimates, first: np.ndarray, second: np.ndarray) -> None:
        counts, family = estimates.groupwise, estimates.basis.family
        assert counts
        self._binomial, self._sides = counts.binomial, (*counts.at(first), *counts.at(second))
        self._scale = estimates.scale.transform.name.replace("identity", "difference")
        self.factor = np.ones(len(first))  # on the variance
        is_separated = estimates.separated[first] | estimates.separated[second]
        if self._scale != "difference":
            estimates.remark(BY_SCORE if is_separated.all() else _NEAR_THE_EDGE)
        elif family.name == "binomial":
            trials = self._sides[1] + self._sides[3]
            self.factor = trials / np.maximum(trials - 1, trials / 2)
            estimates.remark("Tests and intervals use Miettinen and Nurminen's score method.")
        else:
            estimates.remark("Tests and intervals use the score method.")
        if self._scale == "difference" and is_separated.any():
            estimates.remark("A difference from a separated group has no standard error.")

    def statistics(self) -> np.ndarray:
        return score.pair_statistic(self._binomial, *self._sides) / np.sqrt(self.factor)

    def limits(self, critical: np.ndarray) -> np.ndarray:
        wider = critical * np.sqrt(self.factor)
        return np.array(score.pair_limits(self._binomial, self._scale, *self._sides, wider))


class Refitted:
    """Infinite combinations of the groups on the link scale, in a model with other terms."""

    def __init__(self, estimates: Estimates, weights: sparse.csr_array, values: np.ndarray) -> None:
        self._profiles = estimates.profiles(weights @ estimates.functions, values)
        self._offset = weights @ estimates.offset

    def statistics(self) -> np.ndarray:
        return self._profiles.statistics(-self._offset)

    def limits(self, critical: np.ndarray) -> np.ndarray:
        return self._profiles.limits(critical) + self._offset
