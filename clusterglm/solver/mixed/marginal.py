"""The marginal deviance of a generalised mixed model, as a point for Newton's method.

The parameters are θ, the fixed effects, and √α for a negative binomial. Given them, the effects'
mode is found, and an `Integrator` integrates about it.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg

from clusterglm.families import Family
from clusterglm.solver.mixed.identifiability import Direction, compute_null_tangents
from clusterglm.solver.mixed.integrator import Integrator
from clusterglm.solver.mixed.linear import LinearDeviance, Start
from clusterglm.solver.mixed.modes import build_working_quadratic, find_mode, warm_up
from clusterglm.solver.mixed.passes import Expansion, Passes
from clusterglm.solver.mixed.quadrature import Quadrature
from clusterglm.solver.mixed.structure import Variances

_ROUGH_MODE, _PRECISE_MODE = 1e-6, 1e-13  # tolerances for `find_mode`
_NUDGE = 1e-3  # of a standard error, for differencing the gradient


@dataclass(frozen=True)
class Integral:
    """What stays the same from one set of parameters to the next."""

    passes: Passes
    variances: Variances
    spreads: list[np.ndarray]  # each factor's mean zz', which turns effects into changes in η
    fixed_root: np.ndarray  # the parameters are the fixed effects in these units, about `origin`
    origin: np.ndarray
    integrator: Integrator
    null_directions: list[Direction]

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, Family]:
        theta, fixed, others = np.split(x, np.cumsum([len(self.variances.start), len(self.origin)]))
        family: Any = self.passes.family
        family = replace(family, alpha=float(others[0]) ** 2) if len(others) else family
        return theta, self.origin + self.fixed_root @ fixed, family


class MarginalDeviance:
    def __init__(
        self,
        integral: Integral,
        x: np.ndarray,
        near: Expansion,
        state: Any = None,
        is_precise: bool = False,
    ) -> None:
        """`near` and the integrator's `state` are warm starts."""
        self.integral, self.x, self._is_first = integral, x, True
        self.theta, fixed, family = integral.unpack(x)
        self.passes = replace(integral.passes, family=family)
        self.gradient_error = integral.integrator.gradient_error
        self.is_precise = is_precise or bool(family.free_parameters)
        needs_precise_mode = self.is_precise or isinstance(integral.integrator, Quadrature)
        tolerance = _PRECISE_MODE if needs_precise_mode else _ROUGH_MODE
        self.mode = find_mode(
            self.passes, near, integral.variances, self.theta, fixed, integral.spreads, tolerance
        )
        self.value, in_theta, self.offset_gradient, self.state = integral.integrator.integrate(
            self.mode, state, self.is_precise
        )
        # The deviance is level along these, so a slope there is the integrator's error.
        self._tangents = compute_null_tangents(
            integral.variances, integral.null_directions, self.theta
        )
        in_theta = in_theta - self._tangents.T @ (self._tangents @ in_theta)
        in_fixed = self.offset_gradient[integral.variances.count :]
        self._gradient = np.append(in_theta, in_fixed @ integral.fixed_root)
        if family.free_parameters:
            self.value -= 2 * self.passes.rows.total(family.constant, 2**20)

    def evaluate_at(self, x: np.ndarray, is_precise: bool = True) -> Self:
        return type(self)(self.integral, x, self.mode.expansion, self.state, is_precise)

    def integrate_with(self, integrator: Integrator) -> Self:
        integral = replace(self.integral, integrator=integrator)
        state = self.state if integrator.name == self.integral.integrator.name else None
        return type(self)(integral, self.x, self.mode.expansion, state)

    def moved_to(self, x: np.ndarray) -> Self | None:
        try:
            with np.errstate(all="ignore"):
                there = self.evaluate_at(x, is_precise=False)
        except np.linalg.LinAlgError:
            return None
        there._is_first = False
        return there if np.isfinite(there.value) and np.isfinite(there._gradient).all() else None

    def restart(self, start: Start) -> Self:
        integral = self.integral
        variances, x = integral.variances, self.x.copy()
        expansion, working = warm_up(
            self.passes, self.mode.expansion, variances, integral.spreads, start
        )
        fixed = (expansion.coefficients + working.coefficients)[variances.count :]
        parameters = np.append(
            working.x, np.linalg.solve(integral.fixed_root, fixed - integral.origin)
        )
        x[: len(parameters)] = parameters
        return type(self)(integral, x, expansion)

    @functools.cached_property
    def working(self) -> LinearDeviance:
        quadratic = build_working_quadratic(self.mode.expansion, self.integral.variances)
        return LinearDeviance(quadratic, self.theta)

    @functools.cached_property
    def gradient(self) -> np.ndarray:
        if not self.passes.family.free_parameters:
            return self._gradient
        up, down = (self._beside(-1, nudge).value for nudge in (_NUDGE, -_NUDGE))
        self._last_curvature = (up - 2 * self.value + down) / _NUDGE**2
        return np.append(self._gradient, (up - down) / (2 * _NUDGE))

    def _beside(self, parameter: int, nudge: float) -> Self:
        x = self.x.copy()
        x[parameter] += nudge
        return self.evaluate_at(x)

    def hessian(self, wants_exact: bool) -> tuple[np.ndarray | None, bool]:
        """The exact one differences the gradient. In between, steps update an approximation."""
        if not wants_exact:
            return self.rough_hessian() if self._is_first else None, False
        rough, count = self.rough_hessian(), len(self._gradient)
        base = self if self.is_precise else self.evaluate_at(self.x)
        nudges = _NUDGE / np.sqrt(np.maximum(np.abs(rough.diagonal()), 1 / (1 + self.x**2)))
        columns = [
            (base._beside(j, h)._gradient - base._gradient) / h for j, h in enumerate(nudges)
        ]
        rough[:, :count] = columns
        own = slice(len(self.theta))
        rough[own, own] = self._hold_null_tangents(rough[own, own])
        rough[:count, count:] = rough[count:, :count].T
        return (rough + rough.T) / 2, True

    def rough_hessian(self) -> np.ndarray:
        """That of the working linear model."""
        root = np.linalg.solve(self.working.factor.fixed_root(), self.integral.fixed_root)
        blocks = [self._hold_null_tangents(self.working.hessian(False)[0]), 2 * root.T @ root]
        if len(self.gradient) > len(self._gradient):
            blocks.append(np.array([[self._last_curvature]]))
        return linalg.block_diag(*blocks)

    def _hold_null_tangents(self, hessian: np.ndarray) -> np.ndarray:
        """Give θ's Hessian curvature along the tangents, so that no step runs along them."""
        return hessian + np.abs(hessian.diagonal()).mean() * self._tangents.T @ self._tangents
