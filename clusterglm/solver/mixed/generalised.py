"""The maximum of a generalised mixed model, and the choice of how to integrate over its effects.

Laplace's method comes first. A more accurate integrator takes over if its Newton step from there
would move some estimate by more than `LAPLACE_ERROR` standard errors.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from clusterglm.errors import ClusterGLMError
from clusterglm.solver.mixed.identifiability import find_null_directions
from clusterglm.solver.mixed.integrator import NODE_COUNTS, Integrator
from clusterglm.solver.mixed.laplace import Laplace
from clusterglm.solver.mixed.linear import LinearDeviance
from clusterglm.solver.mixed.marginal import Integral, MarginalDeviance
from clusterglm.solver.mixed.modes import Mode, warm_up
from clusterglm.solver.mixed.nested_quadrature import MAX_DIMENSIONS, NestedQuadrature
from clusterglm.solver.mixed.newton import (
    MAX_INEXACT_STEPS,
    MAX_STEPS,
    NotConverged,
    minimise,
    positive_inverse,
)
from clusterglm.solver.mixed.passes import Expansion, Passes
from clusterglm.solver.mixed.propagation import ExpectationPropagation
from clusterglm.solver.mixed.quadrature import Quadrature
from clusterglm.solver.mixed.restarts import find_global_minimum
from clusterglm.solver.mixed.structure import BlockSums, Variances

LAPLACE_ERROR = 0.1
_NEAR_STEP = 1.5  # in standard errors; within it, Laplace's Hessian serves the other integrators
_MAX_NODE_STEP, _MAX_NODE_DEVIANCE = 0.01, 0.1  # by which more nodes may change a fit
_COSTLY_NODE_COUNT, _COSTLY_LEEWAY = 200, 5  # past so many nodes, those limits are so much wider
_USUAL_NODE_COUNT = 25
_MANY_LEVELS = (
    2_000  # with fewer, one effect takes the usual nodes at least, since they cost little
)
_MAX_STARTING_SD = 4
# The first rounds are short, so that the nodes grow with the variances.
_STEP_LIMITS = (6, 6, MAX_INEXACT_STEPS, MAX_INEXACT_STEPS, MAX_INEXACT_STEPS)
_TOLERANCE = 1e-6


type LaplaceFallback = Literal["too many rows", "flat likelihood"]


class Integration(NamedTuple):
    """A request for a method. The default chooses one, and its nodes."""

    name: str | None = None
    node_count: int | None = None


def fit_generalised(
    passes: Passes,
    expansion: Expansion,
    variances: Variances,
    spreads: list[np.ndarray],
    design: BlockSums,
    request: Integration,
) -> tuple[MarginalDeviance, np.ndarray, LaplaceFallback | None]:
    """Return the minimum, its Hessian, and why Laplace's method stands uncorrected, if it does."""
    current = initial = _create_initial(passes, expansion, variances, spreads, design)
    fixed_node_count = request.node_count if len(variances.start) == 1 else None
    is_laplace = request.name == Laplace.name or request.node_count == 1
    if fixed_node_count and not is_laplace:
        current = initial.integrate_with(Quadrature(fixed_node_count))
    current, hessian, has_other_minima = find_global_minimum(
        *minimise(current, _TOLERANCE), _TOLERANCE, design, spreads
    )
    if fixed_node_count or is_laplace:
        return current, hessian, None

    laplace, laplace_hessian = current, hessian
    if (integrator := _create_integrator(laplace.mode, request)) is None:
        return laplace, hessian, "too many rows"
    accurate, error = _measure_laplace_error(laplace, hessian, integrator)
    if error < LAPLACE_ERROR and request == Integration():
        return laplace, hessian, None
    try:
        current = accurate or initial.integrate_with(integrator)
        if error > _NEAR_STEP:
            hessian = current.rough_hessian()
            current = _refine_nodes(current, hessian, LAPLACE_ERROR, np.inf)
        current, hessian = _minimise_refining(current, hessian)
        if has_other_minima:  # Laplace's method may have ranked them wrongly
            best, hessian, _ = find_global_minimum(current, hessian, _TOLERANCE, design, spreads)
            if best is not current:
                current, hessian = _minimise_refining(best, hessian)
    except NotConverged, np.linalg.LinAlgError:
        if request == Integration() and _compute_total_sd(laplace) <= _MAX_STARTING_SD:
            return laplace, laplace_hessian, "flat likelihood"
        raise ClusterGLMError(
            "The likelihood has no clear maximum: it stays level or rises up to variances so large "
            "that the random effects alone determine the response. Use fewer random terms. "
            "nodes=1 gives Laplace's approximation, which is far off here."
        ) from None
    return current, hessian, None


def _measure_laplace_error(
    laplace: MarginalDeviance, hessian: np.ndarray, integrator: Integrator
) -> tuple[MarginalDeviance | None, float]:
    """Return the same point under `integrator`, and the step to its minimum in standard errors.

    The point is None if it is no start: Laplace's method can run to a huge variance, from which
    a few nodes do not show the way back.
    """
    try:
        with np.errstate(all="ignore"):
            accurate = laplace.integrate_with(integrator)
    except np.linalg.LinAlgError:
        return None, np.inf
    error = _measure_step(laplace, accurate, hessian)
    if error >= LAPLACE_ERROR / 2 and _compute_total_sd(laplace) > _MAX_STARTING_SD:
        return None, np.inf
    if LAPLACE_ERROR / 2 <= error <= _NEAR_STEP:  # the fewest nodes settle the other cases
        accurate = _refine_nodes(accurate, hessian, _MAX_NODE_STEP, _MAX_NODE_DEVIANCE)
        error = _measure_step(laplace, accurate, hessian)
    return accurate, error


def _minimise_refining(
    current: MarginalDeviance, hessian: np.ndarray
) -> tuple[MarginalDeviance, np.ndarray]:
    """Alternate Newton's method with adding nodes, until neither changes anything."""
    integral = current.integral
    if isinstance(integral.integrator, Quadrature) and integral.variances.count <= _MANY_LEVELS:
        node_count = max(integral.integrator.node_count, _USUAL_NODE_COUNT)
        current = current.integrate_with(Quadrature(node_count))
    for max_steps in _STEP_LIMITS if current.gradient_error else [MAX_STEPS] * len(_STEP_LIMITS):
        try:
            current, hessian = minimise(current, _TOLERANCE, hessian, max_steps=max_steps)
        except NotConverged as error:
            if (
                max_steps >= MAX_INEXACT_STEPS
                and _compute_total_sd(error.position) > 2 * _MAX_STARTING_SD
            ):
                raise
            hessian = error.hessian
            current = _refine_nodes(error.position, hessian, _MAX_NODE_STEP, _MAX_NODE_DEVIANCE)
            continue
        refined = _refine_nodes(current, hessian, _MAX_NODE_STEP, _MAX_NODE_DEVIANCE)
        if refined is current:
            return current, hessian
        current = refined
    raise NotConverged(current)


def _compute_total_sd(position: MarginalDeviance) -> float:
    """That of the random part of η, for a typical row."""
    roots = position.integral.variances.roots(position.theta)
    pairs = zip(roots, position.integral.spreads, strict=True)
    return float(np.sqrt(sum(np.trace(root.T @ spread @ root) for root, spread in pairs)))


def _create_initial(
    passes: Passes,
    expansion: Expansion,
    variances: Variances,
    spreads: list[np.ndarray],
    design: BlockSums,
) -> MarginalDeviance:
    expansion, working = warm_up(
        passes, expansion, variances, spreads, lambda x: LinearDeviance(x, 1.5 * variances.start)
    )
    origin = (expansion.coefficients + working.coefficients)[variances.count :]
    # In units of 10 standard errors, a step of a few is as long as one need ever be.
    units = 10 * working.factor.fixed_root()
    null_directions = find_null_directions(design, variances)
    integral = Integral(passes, variances, spreads, units, origin, Laplace(), null_directions)
    theta = np.where(variances.start * (np.abs(working.x) < 0.3), 0.3, working.x)
    alpha = [np.sqrt(passes.family.parameters["alpha"])] if passes.family.free_parameters else []
    return MarginalDeviance(integral, np.concatenate([theta, 0 * origin, alpha]), expansion)


def _create_integrator(mode: Mode, request: Integration) -> Integrator | None:
    """The most accurate one that suits the request, with its fewest nodes."""
    passes = mode.passes
    if request.name == ExpectationPropagation.name:
        return ExpectationPropagation.from_mode(mode)
    if sum(grouping.size for grouping in passes.columns.groupings) == 1:
        return Quadrature(NODE_COUNTS[0])
    nested = NestedQuadrature.from_rows(passes, max(request.node_count or 0, NODE_COUNTS[0]))
    if request.node_count is not None:
        if nested is None or nested.cost > 1:
            raise ClusterGLMError(
                f"nodes={request.node_count} asks for quadrature, which needs nested factors with "
                f"at most {MAX_DIMENSIONS} random effects in all, and fewer nodes the more rows "
                "there are. Leave out nodes=, or give nodes=1 for Laplace's method."
            )
        return nested
    if nested is not None and nested.cost < 0.05:  # which leaves room to refine it
        return nested
    return ExpectationPropagation.from_mode(mode)


def _refine_nodes(
    current: MarginalDeviance, hessian: np.ndarray, max_step: float, max_deviance: float
) -> MarginalDeviance:
    """Add nodes until more would change neither the estimates nor the deviance."""
    for integrator in current.integral.integrator.generate_refinements():
        refined = current.integrate_with(integrator)
        leeway = _COSTLY_LEEWAY if math.prod(integrator.node_counts) > _COSTLY_NODE_COUNT else 1
        if (
            _measure_step(current, refined, hessian) > max_step * leeway
            or abs(refined.value - current.value) > max_deviance * leeway
        ):
            return _refine_nodes(refined, hessian, max_step, max_deviance)
    return current


def _measure_step(first: MarginalDeviance, second: MarginalDeviance, hessian: np.ndarray) -> float:
    """The largest difference between their Newton steps, in each estimate's standard errors."""
    inverse, integral = positive_inverse(hessian), first.integral
    fixed = slice(len(first.theta), len(first.theta) + len(integral.origin))
    to_estimates = np.eye(len(hessian))
    to_estimates[fixed, fixed] = integral.fixed_root
    errors = np.sqrt(2 * np.diag(to_estimates @ inverse @ to_estimates.T))
    step = to_estimates @ inverse @ (second.gradient - first.gradient)
    return float(np.max(np.abs(step) / np.where(errors > 0, errors, np.inf)))
