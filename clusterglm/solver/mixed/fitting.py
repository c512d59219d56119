"""From a fit without random effects to the mixed model's maximum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.solver.mixed.generalised import Integration, LaplaceFallback, fit_generalised
from clusterglm.solver.mixed.linear import LinearDeviance, SumOfSquares
from clusterglm.solver.mixed.modes import build_working_quadratic
from clusterglm.solver.mixed.newton import NotConverged, minimise, positive_inverse
from clusterglm.solver.mixed.passes import Expansion, Passes, RowsAt
from clusterglm.solver.mixed.penalised import Penalised
from clusterglm.solver.mixed.restarts import find_global_minimum
from clusterglm.solver.mixed.structure import BlockSums, Grouping, JointColumns, Variances
from clusterglm.solver.solution import Solution
from clusterglm.threads import one_blas_thread

_ZERO = 1e-3  # a smaller θ adds a millionth to the variance of a typical level's mean


class Unidentified(Exception):
    """The data say nothing about this independent term's variances."""

    def __init__(self, term: int) -> None:
        self.term = term


class Surface(NamedTuple):
    """The deviance near its minimum, in every parameter that a profile may hold or move."""

    at: Callable[[np.ndarray], tuple[float, np.ndarray]]  # and its gradient
    x: np.ndarray  # θ first; for a linear model, log σ last
    hessian: np.ndarray
    is_exact: bool = True  # whether the gradient is that of the value, to rounding


@dataclass(frozen=True)
class MixedSolution:
    factor: Penalised
    coefficients: np.ndarray  # the effects, then the fixed ones
    fixed_root: np.ndarray  # of the fixed effects' covariance, at a dispersion of 1
    dispersion: float
    hessian: np.ndarray  # as in `Surface`
    deviance: float  # −2 log likelihood, but for the family's constant
    integration: str = "exact"  # or the name of an `Integrator`
    node_counts: Sequence[int] = ()


class MixedFit(NamedTuple):
    """A solution, with what only its rows give and a saved fit lacks."""

    solution: MixedSolution
    passes: Passes
    surface: Surface
    scores: np.ndarray  # of the marginal likelihood, for the columns [Z X] and a dispersion of 1
    # The sums under prior weights. Means under working weights would seem to predict the effects.
    design: BlockSums
    laplace_fallback: LaplaceFallback | None = None


def fit_mixed(
    plain: Solution, groupings: Sequence[Grouping], reml: bool, integration: Integration
) -> MixedFit:
    """`plain` has settled the aliased columns, and is the start."""
    kept, family = np.flatnonzero(~plain.coefficients.aliased), plain.regression.family
    columns = JointColumns(plain.coefficients.layout, kept, groupings)
    if family.free_parameters:  # some of that variance is now the groups'
        family = _with_alpha(family, max(family.parameters["alpha"] / 2, 0.01))
    passes = Passes(columns, plain.rows.then(columns.with_effects), family)
    effects = np.zeros(sum(each.levels * each.size for each in groupings))
    expansion = passes.expand(np.append(effects, plain.coefficients.values[kept]))
    moments = columns.moments(expansion.sums)
    _require_independent(groupings, moments)
    variances = Variances.of(groupings, moments)
    if family.is_linear:
        with one_blas_thread():
            return _linear(
                passes, expansion, variances, moments, plain.count - reml * len(kept), reml
            )
    weight = plain.total(lambda fitted: fitted.weight.sum(), rows=plain.regression.rows)
    spreads = [x * each.levels / weight for x, each in zip(moments, groupings, strict=True)]
    return _generalised(passes, expansion, variances, spreads, integration)


def _require_independent(groupings: Sequence[Grouping], moments: Sequence[np.ndarray]) -> None:
    term = 0
    for grouping, moment in zip(groupings, moments, strict=True):
        for own in np.split(
            np.arange(len(moment)), np.cumsum([x.width for x in grouping.terms])[:-1]
        ):
            block = moment[np.ix_(own, own)]
            scale = np.sqrt(block.diagonal())
            if not scale.all() or np.linalg.eigvalsh(block / scale / scale[:, None])[0] < 1e-12:
                raise Unidentified(term)
            term += 1


def _require_informed(quadratic: SumOfSquares) -> None:
    """The fixed effects may take up all that a term could explain."""
    variances, theta = quadratic.variances, quadratic.variances.start
    slopes = variances.slopes(theta, Penalised(quadratic.sums, variances, theta).information(True))
    if (left := np.bincount(variances.terms, theta * slopes)).min() < 1e-7:
        raise Unidentified(int(left.argmin()))


def _linear(
    passes: Passes,
    expansion: Expansion,
    variances: Variances,
    moments: list[np.ndarray],
    df: int,
    reml: bool,
) -> MixedFit:
    quadratic = SumOfSquares(
        expansion.sums, variances, expansion.score, expansion.deviance, df, reml
    )
    is_large = len(expansion.sums.rest) > 200
    if not is_large:
        _require_informed(quadratic)
    here = LinearDeviance(quadratic, 1.5 * variances.start)
    try:
        if not np.isfinite(here.value):
            raise NotConverged()
        tolerance = 1e-5 if is_large else 1e-12
        here, hessian = minimise(here.rescaled(), tolerance)
        here, hessian, _ = find_global_minimum(here, hessian, tolerance, expansion.sums, moments)
    except ClusterGLMError:
        if not LinearDeviance(quadratic, 1e5 * variances.start).rss > 1e-8 * expansion.deviance:
            raise ClusterGLMError(
                "The model fits every row exactly, so there is no residual variance to set the "
                "groups' against. Drop terms, or fit one row for each group."
            ) from None
        raise
    if np.any((np.abs(here.x) < _ZERO) & (here.x != 0)):
        here = LinearDeviance(quadratic, here.x * (np.abs(here.x) >= _ZERO))
    # The Hessian in θ and log σ, of which the profiled one is the Schur complement.
    mixed = -2 * here.rss_gradient / here.dispersion
    whole = np.block(
        [[hessian + np.outer(mixed, mixed) / (4 * df), mixed[:, None]], [mixed, 4 * df]]
    )

    def at(x: np.ndarray) -> tuple[float, np.ndarray]:
        there, variance = LinearDeviance(quadratic, x[:-1]), np.exp(2 * x[-1])
        value = there.log_determinant + there.rss / variance + df * np.log(2 * np.pi * variance)
        in_theta = there.determinant_gradient + there.rss_gradient / variance
        return value, np.append(in_theta, 2 * (df - there.rss / variance))

    coefficients, root = expansion.coefficients + here.coefficients, here.factor.fixed_root()
    solution = MixedSolution(here.factor, coefficients, root, here.dispersion, whole, here.value)
    surface = Surface(at, np.append(here.x, np.log(here.dispersion) / 2), whole)
    return MixedFit(solution, passes, surface, here.scores, expansion.sums)


def _generalised(
    passes: Passes,
    expansion: Expansion,
    variances: Variances,
    spreads: list[np.ndarray],
    request: Integration,
) -> MixedFit:
    _require_informed(build_working_quadratic(expansion, variances))
    design = passes.sum_exposures()
    try:
        here, hessian, fallback = fit_generalised(
            passes, expansion, variances, spreads, design, request
        )
        fixed = slice(len(here.theta), len(here.theta) + len(here.integral.origin))
        is_zero = np.abs(here.x) < 3 * _ZERO
        is_zero[fixed] = False
        if is_zero.any():
            here = here.evaluate_at(here.x * ~is_zero)
        covariance = 2 * positive_inverse(hessian)[fixed, fixed]
        root = here.integral.fixed_root @ np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError as error:
        raise NotConverged() from error
    family, deviance, integrator = here.passes.family, here.value, here.integral.integrator
    deviance += 2 * passes.rows.total(family.constant, 2**20) if family.free_parameters else 0

    def at(x: np.ndarray) -> tuple[float, np.ndarray]:
        there = here.evaluate_at(x, is_precise=not here.gradient_error)
        return there.value, there.gradient

    solution = MixedSolution(
        here.mode.factor,
        here.mode.coefficients,
        root,
        1.0,
        hessian,
        deviance,
        integrator.name,
        integrator.node_counts,
    )
    surface = Surface(at, here.x, hessian, not here.gradient_error)
    return MixedFit(solution, here.passes, surface, -here.offset_gradient / 2, design, fallback)


def _with_alpha(family: Any, alpha: float) -> Family:
    return replace(family, alpha=alpha)


def pearson_sums(passes: Passes, coefficients: np.ndarray, are_repeated: bool) -> np.ndarray:
    """Given the effects: Pearson's statistic, and its variance beyond that of a χ²."""
    family = passes.family

    def add_up(rows: RowsAt) -> np.ndarray:
        block, _, eta, (_, weight, score) = rows
        excess = family.kurtosis(family.link.inverse(eta))
        excess = block.weigh(excess) if are_repeated else excess / block.weigh(np.ones(1))
        squares = score**2 / np.maximum(weight, 1e-300)
        return np.array([block.weigh(squares).sum(), excess.sum()])

    return passes.total(coefficients, add_up)
