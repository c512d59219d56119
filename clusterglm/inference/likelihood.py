"""Inference that does not rest on a standard error, and so serves infinite estimates too.

A model of groups alone has score methods in closed form. Any other is refitted.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clusterglm.inference.basis import Basis
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.profile import Profile, Profiler

MAX_PROFILES = 200
# Where two factors with so many levels cross, each step of a refit is a long iterative solve.
MAX_CROSSED_PROFILES, _MANY_LEVELS = 10, 10_000
NO_RESIDUALS = "separated rows have no residuals, so no test of them can respect vcov="


class Groupwise(NamedTuple):
    """The means and sizes that score methods need."""

    binomial: bool
    mean: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, basis: Basis) -> Groupwise | None:
        family, name = basis.family, basis.sole_factor
        counts = family.link.name == "log" and family.is_poisson
        if name is None or not basis.follows_likelihood or basis.leakage_note:
            return None
        if not (counts or (family.is_binomial and not basis.recipe.offsets)):
            return None
        _, _, size, total = basis.sample.cells(name)
        return cls(family.is_binomial, total / size, size / (basis.dispersion or np.nan))

    def at(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.mean[levels], self.size[levels]


class Profiles:
    """Score or likelihood-ratio tests and intervals, for the functions whose estimates are not NaN.

    If there is an `obstacle`, they are all NaN. `reached` keeps the coefficients at each finite
    limit, by side and function.
    """

    def __init__(
        self,
        basis: Basis,
        functions: sparse.csr_array,
        estimates: np.ndarray,
        by_score: bool = True,
        max_count: int = MAX_PROFILES,
    ) -> None:
        self._estimates, self.obstacle, self.remedy = estimates, "", ""
        self._functions, self._wanted = functions, list[int]()
        self.reached: dict[tuple[int, int], Coefficients] = {}
        wanted = np.flatnonzero(~np.isnan(estimates)).tolist()
        layout = basis.coefficients.layout
        is_slow = layout.crossed and len(layout.local) > _MANY_LEVELS
        most = MAX_CROSSED_PROFILES if is_slow else max_count
        if basis.leakage_note:
            self.obstacle = "the model has groups that were learned from its response"
        elif basis.estimator.is_robust:
            self.obstacle = NO_RESIDUALS
        elif basis.solution is None:
            self.obstacle = "refitting needs the training rows, and a saved fit holds none"
        elif len(wanted) > most:
            self.obstacle = f"refitting is limited to {most} estimates at once"
            firth = "" if is_slow else ', or use method="firth"'
            self.remedy = f"; ask for a few with terms= or pairs=, or merge levels{firth}"
        elif wanted and basis.dispersion > 0:
            self._profiler = Profiler(basis.solution, basis.dispersion, by_score)
            self._wanted = wanted

    def _profile(self, i: int) -> Profile:
        return Profile(self._profiler, self._functions[[i]].toarray()[0], self._estimates[i])

    def statistics(self, nulls: np.ndarray | None = None) -> np.ndarray:
        """Against these values, or else against zero."""
        result = np.full(len(self._estimates), np.nan)
        for i in self._wanted:
            result[i] = self._profile(i).statistic(0 if nulls is None else nulls[i])
        return result

    def limits(self, critical: float | np.ndarray) -> np.ndarray:
        """Two rows: lower and upper."""
        result = np.full((2, len(self._estimates)), np.nan)
        criticals = np.broadcast_to(critical, len(self._estimates))
        for i in self._wanted:
            profile = self._profile(i)
            for row, side in enumerate((-1, 1)):
                limit, there = profile.limit(criticals[i], side)
                result[row, i] = limit
                if np.isfinite(limit):
                    self.reached[row, i] = there
        return result
