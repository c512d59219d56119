"""Profile intervals for a mixed model's standard deviations, on its own likelihood."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clusterglm.inference.wald import critical_value
from clusterglm.models.estimation import fixed_terms
from clusterglm.models.mixed.estimation import match_integration, solve_random
from clusterglm.models.mixed.model import MixedModel
from clusterglm.solver.mixed.fitting import Surface

_DOUBLINGS = 12


def sd_limits(model: MixedModel, level: float, is_determined: np.ndarray) -> np.ndarray:
    """Two rows, lower and upper, in the order of the table of variance components."""
    training, is_linear = model.training("A profile interval"), model.family.is_linear
    method = match_integration(model.method, model.random.solution)
    random, fit = solve_random(fixed_terms(replace(training, recipe=model.recipe), method))
    surface = fit.surface
    count = len(random.variances.start)

    def deviations(x: np.ndarray) -> np.ndarray:
        each = [np.linalg.norm(random.root(term, x[:count]), axis=1) for term in random.terms]
        return np.concatenate([*each, [1]]) * np.exp(x[-1]) if is_linear else np.concatenate(each)

    def deviation(j: int, x: np.ndarray) -> float:
        return deviations(x)[j]

    # A parameter at zero is moved off it, since the deviance is level there in every direction.
    start = surface.x.copy()
    start[:count] += 0.3 * random.variances.start * (start[:count] == 0)
    limits, allowed = np.full((2, len(is_determined)), np.nan), critical_value(np.inf, level) ** 2
    for j in np.flatnonzero(is_determined).tolist():
        limits[:, j] = _interval(surface, start, functools.partial(deviation, j), allowed)
    return limits


def _interval(
    surface: Surface, start: np.ndarray, sd_at: Callable[[np.ndarray], float], allowed: float
) -> tuple[float, float]:
    from scipy import optimize

    least, estimate, unit = surface.at(surface.x)[0], sd_at(surface.x), sd_at(start)
    values, vectors = np.linalg.eigh(surface.hessian)
    scaling = vectors / np.sqrt(np.maximum(np.abs(values), 0.1 / (1 + start @ start)))

    def deviance(z: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, gradient = surface.at(start + scaling @ z)
        except np.linalg.LinAlgError:
            return 1e10, z
        return value - least, gradient @ scaling

    # An inexact gradient cannot reach a fine tolerance, and each evaluation is then costly.
    options = {"ftol": 1e-9, "maxiter": 200} if surface.is_exact else {"ftol": 1e-3, "maxiter": 15}
    tolerance = 1e-6 if surface.is_exact else 3e-3

    @functools.cache
    def excess(sd: float) -> float:
        held = {"type": "eq", "fun": lambda z: (sd_at(start + scaling @ z) - sd) / unit}
        with np.errstate(all="ignore"):
            found = optimize.minimize(
                deviance, 0 * start, jac=True, method="SLSQP", constraints=held, options=options
            )
        return np.sqrt(max(found.fun, 0)) - np.sqrt(allowed)

    def limit(factor: float) -> float:
        inside = max(estimate, 1e-3 * unit)
        for outside in unit * factor ** np.arange(1, _DOUBLINGS):
            if excess(outside) > 0:
                return optimize.brentq(excess, inside, outside, rtol=tolerance, xtol=1e-9 * unit)
            inside = outside
        return 0.0 if factor < 1 else np.inf

    return limit(0.5) if estimate else 0.0, limit(2)
