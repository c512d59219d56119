"""Expectation propagation, for random effects that cross or are too many for quadrature.

Each observation's likelihood is replaced by a *site*, a normal curve in η, chosen so that the
posterior has the moments that the likelihood itself would give it (Minka 2001, Uncertainty in
Artificial Intelligence 17, 362-369; for mixed models, Hall, Johnstone, Ormerod, Wand and Yu 2020,
JASA 115, 1902-1916). The sites make a linear mixed model.

Matching one row at a time would understate a large standard deviation by a tenth. So the rows in
each level of one factor are matched together, by quadrature over that level's effect
(`tilting.py`). With that factor alone, the result is exact.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from clusterglm.data import Block
from clusterglm.design.sums import Gram, cross_products, slot_sums
from clusterglm.solver.mixed.hierarchy import find_parents
from clusterglm.solver.mixed.integrator import MarginalValue, generate_finer_counts
from clusterglm.solver.mixed.modes import Mode, solve_effects
from clusterglm.solver.mixed.passes import Expansion, Passes, RowsAt
from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.structure import JointColumns, RowEffects, Variances
from clusterglm.solver.mixed.tilting import RowPosterior, Sites, match_moments

MAX_GATHERED_ROWS = 5_000_000
# Among a block's values: the columns τ and ν, for an observation's log likelihood of νη − τη²/2.
_SITES = "(sites)"
_LEVEL_MEANS = "(level means) "
_MAX_SWEEPS = 80
_MAX_NODES = 1_000  # for the two variables together
_ROUGH_TOLERANCE, _PRECISE_TOLERANCE = 1e-8, 1e-12  # in deviance
_MIN_VARIANCE = 1e-10
_NUDGE = 1e-5  # in θ


class Sweep(NamedTuple):
    coefficients: np.ndarray  # the posterior means of the effects, then the fixed ones
    deviance: float
    sites: np.ndarray  # the next ones
    change: float  # their distance from the last, in deviance


@dataclass(frozen=True)
class ExpectationPropagation:
    rows: Block  # in memory, since each has a site, and sorted by the first of `groupings`
    # The factor whose rows are matched together, then those that it is nested in. The quadrature
    # is over what they add to a level's mean η.
    groupings: tuple[int, ...]
    deviance_constant: float  # what splitting the binomial rows leaves out
    node_counts: tuple[int, ...] = (5, 3)  # for that effect, and for the rest of a row's η

    name = "expectation propagation"
    gradient_error = 0.05

    @classmethod
    def from_mode(cls, mode: Mode) -> Self | None:
        """Return None for partitions of more than `MAX_GATHERED_ROWS` rows."""
        rows, columns, constant = mode.passes.rows, mode.passes.columns, 0.0
        if not isinstance(rows, Block):
            if rows.total(lambda block: block.size) > MAX_GATHERED_ROWS:
                return None
            rows = Block.concatenate(rows.total(lambda block: [block]))
        if mode.passes.family.is_binomial:
            rows, constant = _split_outcomes(rows)
        # The factor with the most uncertain effects is the furthest from normal.
        passes = replace(mode.passes, rows=(rows := _add_level_means(columns, rows)))
        uncertainties = [
            np.mean(_compute_posterior(passes, mode.factor, mode.coefficients, (t,)).loading ** 2)
            for t in range(len(columns.groupings))
        ]
        grouping = int(np.argmax(uncertainties))
        order = np.argsort(columns.codes_and_values(rows)[grouping][0], kind="stable")
        ancestors = [
            t
            for t, other in enumerate(columns.groupings)
            if t != grouping
            and other.has_intercept
            and find_parents(passes, grouping, t) is not None
        ]
        return cls(rows[order], (grouping, *ancestors), constant)

    def generate_refinements(self) -> Iterator[Self]:
        for node_counts in generate_finer_counts(self.node_counts):
            if math.prod(node_counts) <= _MAX_NODES:
                yield replace(self, node_counts=node_counts)

    def integrate(self, mode: Mode, state: np.ndarray | None, is_precise: bool) -> MarginalValue:
        """`state` holds the sites. They are updated together, with Aitken's relaxation."""
        theta, tolerance = mode.factor.theta, _PRECISE_TOLERANCE if is_precise else _ROUGH_TOLERANCE
        sites = self._start_sites(mode) if state is None else state
        relaxation, previous_step = 1.0, None
        for _ in range(_MAX_SWEEPS):
            rows = replace(self.rows, values=self.rows.values | {_SITES: sites})
            passes = replace(mode.passes, rows=rows)
            expansion = _expand_sites(passes, mode.coefficients)
            sweep = functools.partial(self._sweep, passes, expansion, mode.factor.variances)
            if not (result := sweep(theta)).change > tolerance:
                break
            step = result.sites - sites
            if previous_step is not None:
                difference = step - previous_step
                ratio = -np.vdot(previous_step, difference) / np.vdot(difference, difference)
                relaxation = np.clip(relaxation * ratio, 0.3, 1.5)
            sites, previous_step = sites + relaxation * step, step
            sites[:, 0] = np.maximum(sites[:, 0], 0)
        else:
            raise np.linalg.LinAlgError("the sites did not converge")
        # The sites match the deviance's slope in each η, but not quite that in each variance.
        nudged = [sweep(theta + nudge).deviance for nudge in _NUDGE * np.eye(len(theta))]
        score = expansion.score - expansion.sums.times(result.coefficients - mode.coefficients)
        in_theta = (np.array(nudged) - result.deviance) / _NUDGE
        return MarginalValue(result.deviance, in_theta, -2 * score, sites)

    def _start_sites(self, mode: Mode) -> np.ndarray:
        """Laplace's method is the sites that match the likelihood's curvature at the mode."""
        passes = replace(mode.passes, rows=self.rows)

        def list_sites(rows: RowsAt) -> list[np.ndarray]:
            precision = passes.compute_observed_weights(rows)
            return [np.c_[precision, rows.working.score + precision * rows.eta]]

        return np.concatenate(passes.total(mode.coefficients, list_sites))

    def _sweep(
        self, passes: Passes, expansion: Expansion, variances: Variances, theta: np.ndarray
    ) -> Sweep:
        """Solve the linear model that the sites in `passes` make, and match them to it."""
        fixed = expansion.coefficients[variances.count :]
        factor, effects, pulls = solve_effects(expansion, variances, theta, fixed)
        coefficients = np.append(effects, fixed)
        posterior = _compute_posterior(passes, factor, coefficients, self.groupings)
        assert isinstance(passes.rows, Block)
        precision, linear = passes.rows.values[_SITES].T
        old = Sites(precision, linear - precision * posterior.mean)
        new, deviance = match_moments(passes.family, self.rows, posterior, old, self.node_counts)
        deviance += self.deviance_constant + effects @ pulls + factor.log_determinant(False)
        variance = posterior.loading**2 + posterior.residual_sd**2
        changes = (new.score - old.score) ** 2 + (new.precision - old.precision) ** 2 * variance
        return Sweep(
            coefficients,
            deviance,
            np.c_[new.precision, new.score + new.precision * posterior.mean],
            self.rows.weigh(changes).sum() / max(old.precision.mean(), 1e-300),
        )


def _split_outcomes(rows: Block) -> tuple[Block, float]:
    """Give events and non-events rows of their own, so that counts agree with observations."""
    y, weights = rows.response, rows.weigh(np.ones(rows.size))
    outcomes = [
        replace(rows, y=np.full(rows.size, is_event), weights=weights * share)[share > 0]
        for is_event, share in ((True, y), (False, 1 - y))
    ]
    return Block.concatenate(outcomes), -2 * weights @ (special.entr(y) + special.entr(1 - y))


def _add_level_means(columns: JointColumns, rows: Block) -> Block:
    """Give each row, for each factor, the means of z over its level."""
    values, weights = dict(rows.values), rows.weigh(np.ones(rows.size))
    for grouping, (codes, effects) in enumerate(columns.codes_and_values(rows)):
        totals = np.transpose([np.bincount(codes, weights * z) for z in effects])
        values[f"{_LEVEL_MEANS}{grouping}"] = (
            totals[codes] / np.bincount(codes, weights)[codes, None]
        )
    return replace(rows, values=values)


def _compute_posterior(
    passes: Passes, factor: Penalised, coefficients: np.ndarray, groupings: tuple[int, ...]
) -> RowPosterior:
    compute_covariances = passes.row_covariances(factor)

    def list_moments(rows: RowsAt) -> list[np.ndarray]:
        whole = passes.columns.codes_and_values(rows.block)
        effect: RowEffects = [(codes, [0.0] * len(values)) for codes, values in whole]
        effect[groupings[0]][1][:] = rows.block.values[f"{_LEVEL_MEANS}{groupings[0]}"].T
        for grouping in groupings[1:]:
            effect[grouping][1][0] = 1.0
        pairs = (whole, whole), (whole, effect), (effect, effect)
        moments = [compute_covariances(first, second) for first, second in pairs]
        return [np.array([whole[groupings[0]][0], rows.eta, *moments])]

    levels, mean, variance, covariance, of_effect = np.hstack(
        passes.total(coefficients, list_moments)
    )
    loading = covariance / np.sqrt(np.where(of_effect > 0, of_effect, 1))
    residual_sd = np.sqrt(np.maximum(variance - loading**2, _MIN_VARIANCE))
    return RowPosterior(levels.astype(np.intp), mean, loading, residual_sd)


def _expand_sites(passes: Passes, coefficients: np.ndarray) -> Expansion:
    layout = passes.columns.layout

    def sum_sites(rows: RowsAt) -> tuple[Gram, np.ndarray]:
        precision, linear = np.ascontiguousarray(rows.block.weigh(rows.block.values[_SITES].T))
        gram = cross_products(layout, rows.unpacked, precision)
        return gram, slot_sums(layout, rows.unpacked, linear - precision * rows.eta)

    gram, score = passes.total(coefficients, sum_sites)
    return Expansion(
        coefficients, passes.columns.blocks(gram), passes.columns.from_slots(score), np.nan
    )
