"""Adaptive quadrature, level by level, over random effects that form a hierarchy.

In standard units, b = Λv, a level's v depends only on the dimensions above it, so its nodes are an
affine function of theirs. The nodes start from Laplace's normal approximation and move to the
posterior means and covariances, as in Rabe-Hesketh, Skrondal and Pickles (2005, Journal of
Econometrics 128, 301-323). The gradient is the posterior mean of the scores.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from clusterglm.design.sums import slot_sums
from clusterglm.solver.mixed.hierarchy import AffineMap, Hierarchy, build_indicators, sum_by_code
from clusterglm.solver.mixed.integrator import (
    NODE_COUNTS,
    MarginalValue,
    compute_normal_nodes,
    generate_finer_counts,
)
from clusterglm.solver.mixed.modes import Mode
from clusterglm.solver.mixed.passes import Passes, RowsAt

MAX_DIMENSIONS = 3
_MAX_NODES = 7_000  # in all dimensions together
_MAX_EVALUATIONS = 2e8  # nodes × rows, in one pass
_MAX_POSTERIOR_ENTRIES = 5e7  # nodes × innermost levels
_ENTRIES_PER_CHUNK = 2**15
_MAX_ADAPTATIONS = 20
_MAX_MISMATCH = 0.05  # between the nodes and the posterior, in its standard deviations


@dataclass(frozen=True)
class NestedQuadrature:
    hierarchy: Hierarchy
    node_counts: tuple[int, ...]
    row_count: int

    name = "adaptive quadrature"
    gradient_error = 0.05

    @classmethod
    def from_rows(cls, passes: Passes, node_count: int = NODE_COUNTS[0]) -> Self | None:
        """Return None if the effects form no hierarchy of at most `MAX_DIMENSIONS`."""
        dimension_count = sum(grouping.size for grouping in passes.columns.groupings)
        hierarchy = Hierarchy.from_rows(passes) if dimension_count <= MAX_DIMENSIONS else None
        if hierarchy is None:
            return None
        row_count = passes.rows.total(lambda block: block.size)
        return cls(hierarchy, (node_count,) * dimension_count, row_count)

    @property
    def cost(self) -> float:
        """As a share of the limits on time and memory."""
        level_count = len(self.hierarchy.parents[-1])
        limits = _MAX_NODES, _MAX_EVALUATIONS / self.row_count, _MAX_POSTERIOR_ENTRIES / level_count
        return math.prod(self.node_counts) / min(limits)

    def generate_refinements(self) -> Iterator[Self]:
        for node_counts in generate_finer_counts(self.node_counts):
            if (refined := replace(self, node_counts=node_counts)).cost <= 1:
                yield refined

    def integrate(self, mode: Mode, state: AffineMap | None, is_precise: bool) -> MarginalValue:
        """`state` is the map from the nodes to the standard units of Laplace's approximation."""
        hierarchy, variances = self.hierarchy, mode.factor.variances
        order = list(dict.fromkeys(grouping for grouping, _ in hierarchy.effects))
        roots = variances.roots(mode.factor.theta)
        root = linalg.block_diag(*(roots[grouping] for grouping in order))
        pulls = variances.split(mode.pulls)
        modes = [pulls[t] @ roots[t][:, effect] for t, effect in hierarchy.effects]
        laplace = self._approximate_posterior(mode, root, modes)
        # Values that are to be differenced should keep the nodes of the point between them.
        max_mismatch = 2 * _MAX_MISMATCH if is_precise else _MAX_MISMATCH
        for _ in range(_MAX_ADAPTATIONS):
            affine = laplace if state is None else hierarchy.compose(laplace, state)
            deviance, posteriors = self._compute_posteriors(mode, root, affine)
            adaptation, mismatch = self._match_moments(posteriors)
            if not mismatch > max_mismatch:
                break
            state = adaptation if state is None else hierarchy.compose(state, adaptation)
        in_root, in_offset = self._compute_gradients(mode, root, affine, posteriors[-1])
        in_theta = []
        for grouping, directions in enumerate(variances.directions):
            own = [d for d, (t, _) in enumerate(hierarchy.effects) if t == grouping]
            in_theta.append(np.sum(directions * in_root[np.ix_(own, own)], axis=(1, 2)))
        return MarginalValue(deviance, np.concatenate(in_theta), in_offset, state)

    @functools.cached_property
    def _grids(self) -> list[np.ndarray]:
        """For each dimension d, every combination (1, x₀, …, x_d) of the nodes, as columns."""
        axes = [np.ones(1), *(compute_normal_nodes(count)[0] for count in self.node_counts)]
        return [
            np.array(list(itertools.product(*axes[: dimension + 2]))).T
            for dimension in range(len(self.node_counts))
        ]

    def _approximate_posterior(
        self, mode: Mode, root: np.ndarray, modes: Sequence[np.ndarray]
    ) -> AffineMap:
        """Laplace's normal approximation, by eliminating the dimensions from the innermost."""
        hierarchy, passes = self.hierarchy, mode.passes

        def sum_precisions(rows: RowsAt) -> np.ndarray:
            codes, values = hierarchy.read_rows(passes.columns, rows.block)
            loadings = values.T @ root
            weighted = loadings * rows.block.weigh(passes.compute_observed_weights(rows))[:, None]
            products = weighted[:, :, None] * loadings[:, None]
            return sum_by_code(codes, len(hierarchy.parents[-1]), products)

        precisions = passes.total(mode.coefficients, sum_precisions)
        conditionals: AffineMap = []
        for dimension in reversed(range(len(modes))):
            pivots = precisions[:, dimension, dimension] + 1
            slopes = -precisions[:, dimension, :dimension] / pivots[:, None]
            conditionals.insert(0, np.c_[np.zeros(len(pivots)), slopes, pivots**-0.5])
            if dimension:
                eliminated = slopes[:, :, None] * precisions[:, None, dimension, :dimension]
                precisions = precisions[:, :dimension, :dimension] + eliminated
                precisions = hierarchy.sum_by_parent(dimension, precisions)
        affine = hierarchy.resolve_conditionals(conditionals)
        for rows, center in zip(affine, modes, strict=True):
            rows[:, 0] = center
        return affine

    def _generate_chunks(
        self, rows: RowsAt, reach: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield some columns of the grid, and y and η there with shape (rows, columns)."""
        grid, step = self._grids[-1], max(_ENTRIES_PER_CHUNK // max(rows.block.size, 1), 1)
        assert rows.block.y is not None
        for first in range(0, grid.shape[1], step):
            chunk = slice(first, first + step)
            yield chunk, rows.block.y[:, None], rows.eta[:, None] + reach @ grid[:, chunk]

    def _compute_posteriors(
        self, mode: Mode, root: np.ndarray, affine: AffineMap
    ) -> tuple[float, list[np.ndarray]]:
        """Return the deviance, and for each dimension its levels' probabilities on its grid."""
        hierarchy, passes = self.hierarchy, mode.passes
        effects = root @ hierarchy.stack_ancestors(affine, len(affine) - 1)[:, 1:]

        def sum_deviances(rows: RowsAt) -> np.ndarray:
            codes, values = hierarchy.read_rows(passes.columns, rows.block)
            reach = np.einsum("dn,ndj->nj", values, effects[codes])
            by_level = build_indicators(codes, len(effects), rows.block.weights)
            chunks = self._generate_chunks(rows, reach)
            return np.hstack(
                [by_level @ passes.family.working(y, eta).deviance for _, y, eta in chunks]
            )

        logs = np.nan_to_num(-passes.total(_drop_effects(mode), sum_deviances) / 2, nan=-np.inf)
        conditionals: list[np.ndarray] = []
        for dimension in reversed(range(len(affine))):
            nodes, log_weights = compute_normal_nodes(self.node_counts[dimension])
            logs = logs - (affine[dimension] @ self._grids[dimension]) ** 2 / 2
            logs = logs.reshape(len(logs), -1, len(nodes)) + (log_weights + nodes**2 / 2)
            largest = logs.max(axis=2, keepdims=True)
            shares = np.exp(logs - largest)
            totals = shares.sum(axis=2, keepdims=True)
            conditionals.insert(0, shares / totals)
            logs = (largest + np.log(totals))[:, :, 0] + np.log(affine[dimension][:, -1:])
            if dimension:
                logs = hierarchy.sum_by_parent(dimension, logs)
        posteriors = [conditionals[0][:, 0]]
        for parent, conditional in zip(hierarchy.parents[1:], conditionals[1:], strict=True):
            joint = posteriors[-1][parent][:, :, None] * conditional
            posteriors.append(joint.reshape(len(parent), -1))
        return float(-2 * logs.sum()), posteriors

    def _match_moments(self, posteriors: Sequence[np.ndarray]) -> tuple[AffineMap, float]:
        """Return the map that gives the nodes the posterior's moments, and its largest change."""
        conditionals, mismatch = [], 0.0
        for posterior, grid in zip(posteriors, self._grids, strict=True):
            products = (grid[:, None] * grid).reshape(-1, grid.shape[1])
            moments = (posterior @ products.T).reshape(-1, len(grid), len(grid))
            # The ridge serves a posterior that sits on a single node of a dimension above.
            above = moments[:, :-1, :-1] + 1e-4 * np.eye(len(grid) - 1)
            slopes = np.linalg.solve(above, moments[:, :-1, -1:])[:, :, 0]
            residual = moments[:, -1, -1] - np.sum(slopes * moments[:, :-1, -1], axis=1)
            scale = np.sqrt(residual.clip(0.25, 4))
            conditionals.append(np.c_[slopes, scale])
            mismatch = max(mismatch, np.abs(slopes).max(), np.abs(np.log(scale)).max())
        return self.hierarchy.resolve_conditionals(conditionals), mismatch

    def _compute_gradients(
        self, mode: Mode, root: np.ndarray, affine: AffineMap, posterior: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the deviance's gradients in Λ and in offsets along the columns of [Z X]."""
        hierarchy, passes, grid = self.hierarchy, mode.passes, self._grids[-1]
        standard = hierarchy.stack_ancestors(affine, len(affine) - 1)[:, 1:]
        effects = root @ standard

        def sum_scores(rows: RowsAt) -> tuple[np.ndarray, np.ndarray]:
            codes, values = hierarchy.read_rows(passes.columns, rows.block)
            reach = np.einsum("dn,ndj->nj", values, effects[codes])
            moments = np.zeros_like(reach)  # the posterior means of score × (1, x₀, x₁, …)
            for chunk, y, eta in self._generate_chunks(rows, reach):
                shares = posterior[codes, chunk]
                weighted = np.where(shares > 0, shares * passes.family.working(y, eta).score, 0)
                moments += weighted @ grid[:, chunk].T
            moments = rows.block.weigh(moments.T)
            in_root = values @ np.einsum("jn,ndj->nd", moments, standard[codes])
            return in_root, slot_sums(passes.columns.layout, rows.unpacked, moments[0])

        in_root, in_slots = passes.total(_drop_effects(mode), sum_scores)
        return -2 * in_root, -2 * passes.columns.from_slots(in_slots)


def _drop_effects(mode: Mode) -> np.ndarray:
    return np.append(np.zeros_like(mode.pulls), mode.coefficients[len(mode.pulls) :])
