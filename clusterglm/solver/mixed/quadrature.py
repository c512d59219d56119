"""Adaptive Gauss–Hermite quadrature, for one random effect a level.

In standard units v = b/λ, a level's nodes are v̂ + τx, about its mode and with τ⁻² = H = λ²D + 1.
The gradient is the posterior mean of the scores, plus what comes of the nodes moving with v̂ and H.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from clusterglm.design.sums import slot_sums
from clusterglm.solver.mixed.integrator import (
    MarginalValue,
    compute_normal_nodes,
    generate_finer_counts,
)
from clusterglm.solver.mixed.modes import Mode
from clusterglm.solver.mixed.passes import RowsAt


@dataclass(frozen=True)
class Quadrature:
    node_count: int

    name = "adaptive quadrature"
    gradient_error = 0.0

    @property
    def node_counts(self) -> tuple[int, ...]:
        return (self.node_count,)

    def integrate(self, mode: Mode, state: None, is_precise: bool) -> MarginalValue:
        return _integrate_about_mode(mode, self.node_count)

    def generate_refinements(self) -> Iterator[Quadrature]:
        for (node_count,) in generate_finer_counts(self.node_counts):
            yield Quadrature(node_count)


def _integrate_about_mode(at_mode: Mode, nodes: int) -> MarginalValue:
    passes, _, factor, coefficients, pulls = at_mode
    columns, family, count = passes.columns, passes.family, len(pulls)
    unit, information = factor.variances.directions[0].item(), factor.sums.local.ravel()
    root = unit * factor.theta.item()
    x, log_weights = compute_normal_nodes(nodes)
    curvature, mode = root**2 * information + 1, root * pulls
    spread = curvature**-0.5
    points = mode + spread * x[:, None]

    def sum_by_node(rows: RowsAt) -> np.ndarray:
        ((codes, (z,)),), block = columns.codes_and_values(rows.block), rows.block
        assert block.y is not None
        reach, sums = (root * spread).take(codes) * z, np.empty((2, nodes, count))
        for k, node in enumerate(x):
            deviance, _, score = family.working(block.y, rows.eta + node * reach)
            sums[:, k] = [np.bincount(codes, block.weigh(v), count) for v in (deviance, score * z)]
        return sums

    deviances, scores = passes.total(coefficients, sum_by_node)
    logs = log_weights[:, None] - (deviances + points**2 - x[:, None] ** 2) / 2
    logs = np.nan_to_num(logs, nan=-np.inf)
    totals = special.logsumexp(logs, axis=0)
    posterior = np.exp(logs - totals)
    scores = np.where(posterior > 0, scores, 0)
    slopes = 2 * posterior * (points - root * scores)
    in_mode, in_curvature = slopes.sum(axis=0), 1 - spread * (x @ slopes) / 2  # the second in log H

    def sum_gradients(rows: RowsAt) -> np.ndarray:
        ((codes, (z,)),), (block, unpacked, eta, working) = (
            columns.codes_and_values(rows.block),
            rows,
        )
        assert block.y is not None
        reach, mean = (root * spread).take(codes) * z, np.zeros(block.size)
        for share, node in zip(posterior, x, strict=True):
            mean += np.nan_to_num(
                share.take(codes) * family.working(block.y, eta + node * reach).score
            )
        drift = (
            in_curvature.take(codes) * reach**2 * family.curvatures(block.response, eta, working)[1]
        )
        return np.array(
            [slot_sums(columns.layout, unpacked, block.weigh(v)) for v in (mean, drift)]
        )

    score, drift = map(columns.from_slots, passes.total(coefficients, sum_gradients))
    through_mode = (in_mode + root * drift[:count]) / curvature
    in_offset = drift - 2 * score
    in_offset -= root * np.append(through_mode * information, through_mode @ factor.sums.cross)
    in_root = -2 * np.sum(posterior * scores * points) + drift[:count] @ mode
    in_root += 2 * root * in_curvature @ (information / curvature)
    in_root += through_mode @ (pulls - root * information * mode)
    deviance = float(np.log(curvature).sum() - 2 * totals.sum())
    return MarginalValue(deviance, np.array([unit * in_root]), in_offset)
