"""From a design and its rows to coefficients: centre, collapse, alias, separate, iterate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from clusterglm.data import Block, Rows
from clusterglm.data.rows import add
from clusterglm.design.cells import collapsed
from clusterglm.design.centring import movable
from clusterglm.design.columns import Columns
from clusterglm.design.layout import Layout
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.families.counts import NegativeBinomial
from clusterglm.solver import separation
from clusterglm.solver.boundary import create_boundary_error
from clusterglm.solver.coefficients import Coefficients
from clusterglm.solver.cone import Cone
from clusterglm.solver.factorisation import Factorisation
from clusterglm.solver.firth import reduce_bias
from clusterglm.solver.irls import Estimate, first_estimate, iterate, no_convergence
from clusterglm.solver.rank import first_inverse, in_r_order
from clusterglm.solver.regression import Regression, Sums
from clusterglm.solver.restarts import check_maximum, is_unidentified, maximize_likelihood
from clusterglm.solver.separation import Separated
from clusterglm.solver.solution import Solution
from clusterglm.solver.theta import with_theta

_SAMPLING = 16
_LEAST_SAMPLED, _MOST_SAMPLED, _ROWS_A_COLUMN = 200_000, 2_000_000, 100
_STEPS_FROM_A_SAMPLE = 10


@dataclass(frozen=True)
class Solver:
    """Rows and a family, ready to be fitted with any design made of their variables."""

    rows: Rows
    count: int
    family: Family
    mean: float
    far: Mapping[str, tuple[float, float]]  # the middle and range of covariates far from zero
    has_offset: bool = False
    firth: bool = False
    centre: float = 0  # what was taken from the response
    cells: Block | None = None  # the rows collapsed, if that loses nothing

    @property
    def compact(self) -> Rows:
        return self.rows if self.cells is None else self.cells

    def on_cells(self, design: Columns) -> Solver:
        """A solver for this design and its sub-models, on as few rows as will do."""
        count = self.count if self.cells is None else self.cells.size
        cells = None if self.has_offset else collapsed(design, self.compact, count)
        return self if cells is None else replace(self, cells=cells)

    def solve(self, design: Columns, allow_boundary: bool = False) -> Solution:
        """With `allow_boundary`, a maximum on the boundary is returned, for its deviance alone."""
        if isinstance(self.family, NegativeBinomial) and self.family.is_estimated:
            poisson = replace(self, family=replace(self.family, alpha=0))
            return _require_maximum(with_theta(poisson._estimate(design)), allow_boundary)
        return self.at_family(design, allow_boundary)

    def at_family(self, design: Columns, allow_boundary: bool = False) -> Solution:
        """With the family's parameters as they stand."""
        return _require_maximum(self._estimate(design), allow_boundary)

    def _estimate(self, design: Columns) -> Solution:
        """Return the best point found, which may not be a maximum."""
        shifts, unshift = movable(design, {name: middle for name, (middle, _) in self.far.items()})
        # A far covariate is stored to fewer digits of its spread, so is collinear to fewer.
        rounding = [2e-15 * abs(self.far[name][0]) / self.far[name][1] for name in shifts]
        layout = Layout(design, shifts)
        regression = Regression(
            layout, self.compact, self.family, self.mean, max([1e-7, *rounding])
        )

        if estimate := self._from_a_sample(regression):
            state = Coefficients(layout, estimate.coefficients, ~estimate.inverse.solved, unshift)
            return Solution(regression, state, estimate, Separated(), self.rows, self.count)

        seeks_limit = self.family.can_separate and not self.firth
        separated = separation.by_counts(regression) if seeks_limit else Separated()
        # Aliasing is judged on all rows, whose sums are the remaining rows' plus the separated.
        remaining = separated.remaining(regression).sums(None)
        sums = add(remaining, separated.only(regression).sums(None)) if separated else remaining
        inverse, null_space = first_inverse(regression, sums), None
        if inverse.has_lost_columns:
            null_space, inverse = _to_scale(inverse, sums), in_r_order(regression, sums, inverse)
        aliased = ~inverse.solved
        if unshift is not None and (abs(unshift) @ ~aliased)[aliased].any():
            return replace(self, far={})._estimate(design)  # a shift leaned on a dropped column

        estimate, cone = first_estimate(regression, sums, inverse), None
        if self.firth:
            estimate = reduce_bias(regression, estimate)
        elif seeks_limit:
            estimate, separated, cone = _to_the_limit(regression, estimate, separated, remaining)
        elif not estimate.converged:
            estimate = maximize_likelihood(regression, estimate, inverse)

        state = Coefficients(layout, estimate.coefficients, aliased, unshift, null_space, cone)
        return Solution(regression, state, estimate, separated, self.rows, self.count)

    def _from_a_sample(self, regression: Regression) -> Estimate | None:
        """A fit of many rows that starts from a fit of a few, and so needs fewer passes.

        If those few leave no column aliased and no row separated, neither can all the rows.
        """
        size = min(self.count // _SAMPLING, _MOST_SAMPLED)
        if size < _LEAST_SAMPLED or self.cells or self.firth or self.family.is_linear:
            return None
        sample = self.rows.sample(size)
        if sample.size < _ROWS_A_COLUMN * max(regression.layout.width, 1):
            return None
        try:
            few = replace(self, rows=sample, count=sample.size).at_family(regression.layout.design)
            if few.separated or few.coefficients.aliased.any():
                return None
            start = few.estimate._replace(size=few.estimate.size * self.count / sample.size)
            estimate = iterate(regression, start, most=_STEPS_FROM_A_SAMPLE)
        except ClusterGLMError:  # the usual start is safer
            return None
        estimate = check_maximum(regression, estimate)
        return estimate if estimate.converged else None


def _require_maximum(solution: Solution, allow_boundary: bool) -> Solution:
    estimate, family = solution.estimate, solution.regression.family
    # Where some mean tends to 0 or ∞ without separation, its rows' weights vanish.
    is_at_infinity = not family.is_concave and is_unidentified(solution.regression, estimate)
    if estimate.converged or (allow_boundary and (estimate.is_on_boundary or is_at_infinity)):
        return solution
    raise create_boundary_error(family) if estimate.is_on_boundary else no_convergence(family)


def _to_scale(inverse: Factorisation, sums: Sums) -> sparse.csr_array:
    """The null space, each vector scaled so that its largest term is about 1 in a typical row."""
    basis, typical = inverse.null_space(), inverse.lengths / np.sqrt(sums.gram.rest[0, 0])
    sizes = abs(basis).multiply(typical[:, None]).max(axis=0).toarray().ravel()
    return sparse.csr_array(basis.multiply(1 / np.where(sizes > 0, sizes, 1)))


def _to_the_limit(
    regression: Regression, start: Estimate, separated: Separated, sums: Sums
) -> tuple[Estimate, Separated, Cone | None]:
    """Fit the remaining rows, whose first pass gave `sums`, until no more prove separated."""
    keep, remaining = start.inverse.solved, separated.remaining(regression)
    while True:
        if separated:
            start = first_estimate(remaining, sums, first_inverse(remaining, sums, keep))
        estimate = iterate(remaining, start, patient=False)
        rules = separation.by_program(remaining, estimate)
        if not rules:
            first = estimate
            estimate = maximize_likelihood(remaining, first, start.inverse)
            if estimate.coefficients is not first.coefficients:
                rules = separation.by_program(remaining, estimate)
        if not rules:
            break
        separated = Separated(separated.rules + rules)
        remaining = separated.remaining(regression)
        sums = remaining.sums(None)
    cone = separation.cone(regression, separated, start.inverse.null_space()) if separated else None
    return estimate, separated, cone
