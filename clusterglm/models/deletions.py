"""What a linear model loses with some of its terms, from its own sums and no further pass.

Setting the coefficients b to zero adds b'V⁻¹b to the residual sum of squares, where V is their
block of (X'WX)⁻¹.
"""

import functools
from collections import defaultdict
from collections.abc import Collection

import numpy as np
from scipy import linalg, sparse

from clusterglm.design.columns import Term
from clusterglm.solver.solution import Solution

_MOST_COLUMNS = 500  # in one term; a larger one is cheaper to refit without
_MOST_IN_ALL = 2_000
_MOST_INFLATION = 1e5  # beyond, a refit keeps more digits


class Deletions:
    def __init__(self, solution: Solution) -> None:
        self._solution, self._design = solution, solution.coefficients.layout.design
        self._every = set(self._design.order) - {()}

    def rise(self, kept: Collection[Term]) -> tuple[float, int] | None:
        """The rise and the rank lost. None unless the smaller model is this less some columns."""
        absent = self._every.difference(kept)
        if not (self._every.issuperset(kept) and absent <= self._columns.keys()):
            return None
        if not all(above <= absent for term, above in self._above.items() if term in absent):
            return None
        if not absent:
            return 0.0, 0
        places = np.flatnonzero(np.repeat([term in absent for term in self._columns], self._widths))
        are_last = places[0] + len(places) == len(self._estimates[0])
        rises = self._rises_from_the_end if are_last else self._rises(places)
        return float(rises[len(places) - 1]), len(places)

    def _rises(self, places: np.ndarray) -> np.ndarray:
        """As these coefficients are set to zero, one after another."""
        values, covariance = self._estimates
        root = np.linalg.cholesky(covariance[np.ix_(places, places)])
        whitened = linalg.solve_triangular(root, values[places], lower=True, check_finite=False)
        return np.cumsum(whitened**2)

    @functools.cached_property
    def _rises_from_the_end(self) -> np.ndarray:
        """One factorisation serves every sequential test."""
        return self._rises(np.arange(len(self._estimates[0]))[::-1])

    @functools.cached_property
    def _columns(self) -> dict[Term, np.ndarray]:
        """Of the terms that stand in for no lower term, as the `g` of `0 + g` does."""
        solution, design = self._solution, self._design
        is_usable = solution.regression.family.is_linear and not solution.coefficients.aliased.any()
        if not is_usable or solution.estimate.inverse.inflation > _MOST_INFLATION:
            return {}
        doubling = {part.term for part in design.parts if part.full or part.variables != part.term}
        doubling.add(())
        columns = {
            part.term: np.arange(span.start, span.stop)
            for part, span in design.spans.items()
            if part.term not in doubling and 0 < span.stop - span.start <= _MOST_COLUMNS
        }
        in_order = {term: columns[term] for term in design.order if term in columns}
        return in_order if sum(map(len, columns.values())) <= _MOST_IN_ALL else {}

    @functools.cached_property
    def _widths(self) -> np.ndarray:
        return np.array([len(own) for own in self._columns.values()])

    @functools.cached_property
    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        columns = np.concatenate(list(self._columns.values()))
        picks = sparse.eye_array(self._design.width, format="csr")[columns]
        covariance = self._solution.covariance.of(picks)
        return self._solution.estimate.coefficients[columns], covariance.matrix()

    @functools.cached_property
    def _above(self) -> dict[Term, set[Term]]:
        """The terms that contain each, and would be coded otherwise without it."""
        users = defaultdict(set)
        for term in self._design.order:
            for name in term:
                users[name].add(term)
        above = {t: set.intersection(*(users[name] for name in t)) - {t} for t in self._columns}
        return {term: others for term, others in above.items() if others}
