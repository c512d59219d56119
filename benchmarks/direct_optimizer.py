"""GLM likelihoods on a dense design, maximized by SciPy. Nothing here imports clusterglm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

EXPONENTS = {"identity": 1, "sqrt": 2, "inverse": -1, "1/mu^2": -0.5}  # mean = eta ** exponent
VARIANCE_POWERS = {"gaussian": 0, "poisson": 1, "gamma": 2, "inverse_gaussian": 3}
MAX_ETA = 1e8  # beyond this, rounding takes eta out of the design's span
BARRIER_HEIGHTS = (1e-2, 1e-5, 1e-8, 1e-11)


class Optimum(NamedTuple):
    objective: float
    eta: np.ndarray
    theta: float = np.inf


@dataclass(frozen=True)
class Likelihood:
    """The objective is the deviance; for a negative binomial, −2 log L plus a constant."""

    basis: np.ndarray  # orthonormal columns that span the design
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    family: str  # without "quasi"
    link: str
    power: float | None = None
    theta: float = np.inf

    @cached_property
    def variance_power(self) -> float:
        return self.power or VARIANCE_POWERS.get(self.family, 1)

    @property
    def is_concave(self) -> bool:
        """Whether the log likelihood is known to be concave in all of its parameters."""
        if self.family in ("binomial", "poisson"):
            return self.link != "cauchit"
        if self.family == "gaussian":
            return self.link == "identity"
        if self.family == "negative_binomial":
            return False
        is_canonical = EXPONENTS.get(self.link) == 1 / (1 - self.variance_power)
        return is_canonical or (self.link == "log" and self.variance_power <= 2)

    @cached_property
    def bounds(self) -> list[tuple[float, int]]:
        """Each finite bound of eta, and the side of it on which the means are valid."""
        if self.family == "binomial":
            return {"log": [(0.0, -1)], "identity": [(0.0, 1), (1.0, -1)]}.get(self.link, [])
        if self.link == "log" or (self.family == "gaussian" and self.link != "sqrt"):
            return []
        return [(0.0, 1)]

    def compute_mean(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and its derivative, for a family other than the binomial."""
        if self.link == "log":
            mean = np.exp(np.maximum(eta, -230))
            return mean, mean
        exponent = EXPONENTS[self.link]
        return eta**exponent, exponent * eta ** (exponent - 1.0)

    def compute_log_probabilities(self, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return log p, log(1 − p) and log dp/deta."""
        match self.link:
            case "logit":
                log_p, log_q = special.log_expit(eta), special.log_expit(-eta)
                return log_p, log_q, log_p + log_q
            case "probit":
                log_density = -(eta**2 + np.log(2 * np.pi)) / 2
                return special.log_ndtr(eta), special.log_ndtr(-eta), log_density
            case "cloglog":
                hazard = np.exp(np.minimum(eta, 30))
                log_p = np.where(eta < -30, eta, np.log(-np.expm1(-hazard)))
                return log_p, -hazard, np.minimum(eta, 30) - hazard
            case "cauchit":
                log_p, log_q = (np.log(np.arctan2(1, x) / np.pi) for x in (-eta, eta))
                return log_p, log_q, -np.log(np.pi * (1 + eta**2))
            case "log":
                return eta, np.log(-np.expm1(eta)), eta
        return np.log(eta), np.log1p(-eta), np.zeros_like(eta)

    def compute_losses(self, eta: np.ndarray) -> np.ndarray:
        """Return each row's unweighted contribution to the objective."""
        y, power = self.y, self.variance_power
        if self.family == "binomial":
            log_p, log_q, _ = self.compute_log_probabilities(eta)
            fitted = np.where(y > 0, y * log_p, 0) + np.where(y < 1, (1 - y) * log_q, 0)
            return -2 * (fitted + special.entr(y) + special.entr(1 - y))
        mean = self.compute_mean(eta)[0]
        if power == 0:
            return (y - mean) ** 2
        if power == 1:
            log_mean = eta if self.link == "log" else np.log(mean)
            log_ratio = np.where(y > 0, np.log(y) - log_mean, 0)
            if np.isinf(self.theta):
                near = np.abs(log_ratio) < 0.5
                log_ratio = np.where(near & (y > 0), np.log1p((y - mean) / mean), log_ratio)
                return 2 * (y * log_ratio - y + mean)
            return self.compute_negative_binomial_losses(mean, log_mean)
        if power == 2:
            return 2 * (y / mean - 1 - np.log(y / mean))
        a, b = 1 - power, 2 - power
        return 2 * (y**b / (a * b) - np.where(y > 0, y * mean**a / a, 0) + mean**b / b)

    def compute_negative_binomial_losses(
        self, mean: np.ndarray, log_mean: np.ndarray
    ) -> np.ndarray:
        """Return −2 log L relative to the saturated Poisson model."""
        y, theta = self.y, self.theta
        log_ratio = np.log(np.maximum(y, 1)) - log_mean
        # log((y + θ) / (mean + θ)), to full precision whether or not it is near 0
        change = (y - mean) / (mean + theta)
        log_shift = np.where(change > -0.5, np.log1p(change), np.log((y + theta) / (mean + theta)))
        return 2 * (y * log_ratio - (y + theta) * log_shift) + self.saturated_losses

    @cached_property
    def saturated_losses(self) -> np.ndarray:
        """The negative binomial's losses at mean = y, from Stirling's series for Γ."""
        remainders = compute_stirling_remainder(np.append(self.y, 0) + self.theta)
        return np.log1p(self.y / self.theta) - 2 * (remainders[:-1] - remainders[-1])

    def compute_slopes(self, eta: np.ndarray) -> np.ndarray:
        """Return the derivative of each row's loss in eta."""
        y = self.y
        if self.family == "binomial":
            log_p, log_q, log_slope = self.compute_log_probabilities(eta)
            down = np.where(y < 1, (1 - y) * np.exp(log_slope - log_q), 0)
            return 2 * (down - np.where(y > 0, y * np.exp(log_slope - log_p), 0))
        mean, slope = self.compute_mean(eta)
        return 2 * (mean - y) * (slope / mean**self.variance_power) / (1 + mean / self.theta)

    def compute_scales(self, eta: np.ndarray) -> np.ndarray:
        """Return the distance in eta over which each row's loss changes shape."""
        if self.bounds:
            distances = np.min([np.abs(eta - bound) for bound, _ in self.bounds], axis=0)
            return np.minimum(distances, 1) if self.link == "log" else distances
        if self.link == "identity":
            return np.full(len(eta), np.abs(self.y).max())
        return np.abs(eta) if self.link == "inverse" else np.ones(len(eta))

    def compute_curvatures(self, eta: np.ndarray) -> np.ndarray:
        step = 1e-4 * self.compute_scales(eta)
        return (self.compute_slopes(eta + step) - self.compute_slopes(eta - step)) / (2 * step)

    def compute_objective(self, eta: np.ndarray) -> float:
        """Return the objective, or infinity if some mean is invalid."""
        if any(np.any((eta - bound) * side <= 0) for bound, side in self.bounds):
            return np.inf
        if self.link not in EXPONENTS and np.abs(eta).max(initial=0) > MAX_ETA:
            return np.inf
        objective = float(self.weights @ self.compute_losses(eta))
        return np.inf if np.isnan(objective) else objective

    @cached_property
    def constant_eta(self) -> np.ndarray:
        """A starting point near the overall mean."""
        mean = np.average(self.y, weights=self.weights)
        if self.family == "binomial":
            mean = np.clip(mean, 1e-3, 0.9)
            value = {"log": np.log(mean), "identity": mean}.get(self.link, special.logit(mean) / 2)
        else:
            mean = abs(mean) or 1.0
            value = np.log(mean) if self.link == "log" else mean ** (1 / EXPONENTS[self.link])
        return self.offset + value - (self.offset.max() if self.bounds else self.offset.mean())

    def project(self, eta: np.ndarray) -> np.ndarray:
        """Return the nearest linear predictor that the model can produce."""
        return self.offset + self.basis @ (self.basis.T @ (eta - self.offset))


def compute_stirling_remainder(x: np.ndarray) -> np.ndarray:
    direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    return np.where(x > 50, 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5), direct)


def compute_basis(design: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(design, axis=0)
    left, singular, _ = np.linalg.svd(design / np.where(lengths > 0, lengths, 1), False)
    return left[:, singular > 1e-12 * singular[0]]


def minimize_from(likelihood: Likelihood, eta: np.ndarray, barrier: float = 0) -> Optimum:
    """Run SciPy's exact trust-region method from `eta`, with a log barrier of height `barrier`."""
    weights, basis, start = likelihood.weights, likelihood.basis, eta
    initial = likelihood.compute_objective(start)
    if not 0 < initial < np.inf:
        return Optimum(initial, start, likelihood.theta)
    bounds = likelihood.bounds if barrier else []
    height = barrier * initial / len(eta)
    # Coordinates in which the initial Hessian is near the identity, and the objective near 1.
    metric = weights * np.abs(likelihood.compute_curvatures(start))
    metric += sum(height / (start - bound) ** 2 for bound, _ in bounds)
    metric = np.nan_to_num(metric / initial, posinf=0)
    _, singular, axes = np.linalg.svd(basis * np.sqrt(metric)[:, None], False)
    if not singular[0] > 0:
        return Optimum(initial, start, likelihood.theta)
    columns = basis @ (axes.T / np.maximum(singular, 1e-7 * singular[0]))

    def compute_value(point: np.ndarray) -> float:
        eta = start + columns @ point
        value = likelihood.compute_objective(eta)
        for bound, _ in bounds:
            value -= height * np.log((eta - bound) / (start - bound)).sum()
        return value / initial if np.isfinite(value) else np.inf

    def compute_gradient(point: np.ndarray) -> np.ndarray:
        eta = start + columns @ point
        slopes = weights * likelihood.compute_slopes(eta)
        slopes -= sum(height / (eta - bound) for bound, _ in bounds)
        return np.nan_to_num(slopes @ columns / initial).clip(-1e100, 1e100)

    def compute_hessian(point: np.ndarray) -> np.ndarray:
        eta = start + columns @ point
        curvatures = weights * likelihood.compute_curvatures(eta)
        curvatures += sum(height / (eta - bound) ** 2 for bound, _ in bounds)
        return np.nan_to_num((columns.T * curvatures) @ columns / initial).clip(-1e100, 1e100)

    result = optimize.minimize(
        compute_value,
        np.zeros(columns.shape[1]),
        method="trust-ncg",
        jac=compute_gradient,
        hess=compute_hessian,
        options={"gtol": 1e-8, "maxiter": 40, "max_trust_radius": 1e6},
    )
    eta = start + columns @ result.x
    return Optimum(likelihood.compute_objective(eta), eta, likelihood.theta)


def find_optimum(likelihood: Likelihood, eta: np.ndarray, is_cold: bool = False) -> Optimum:
    """Minimize at a fixed θ, restarting in new coordinates while the objective falls."""
    best = Optimum(likelihood.compute_objective(eta), eta, likelihood.theta)
    if is_cold and likelihood.bounds:
        for barrier in BARRIER_HEIGHTS:
            best = minimize_from(likelihood, best.eta, barrier)
    for _ in range(6):
        previous, best = best, minimize_from(likelihood, best.eta)
        if not best.objective < previous.objective * (1 - 1e-4):
            break
    return best


def find_optimum_with_theta(likelihood: Likelihood, start: Optimum, is_cold: bool) -> Optimum:
    """Alternate between the coefficients and a bounded search over log θ."""
    best = find_optimum(replace(likelihood, theta=start.theta), start.eta, is_cold)
    for _ in range(30):
        if not np.isfinite(best.objective):
            break
        theta = np.exp(
            optimize.minimize_scalar(
                lambda x, eta=best.eta: replace(likelihood, theta=np.exp(x)).compute_objective(eta),
                bounds=(-14, 35),
                options={"xatol": 1e-3},
            ).x
        )
        at_theta = replace(likelihood, theta=theta)
        if not at_theta.compute_objective(best.eta) < best.objective * (1 - 1e-8) - 1e-7:
            break
        best = find_optimum(at_theta, best.eta, is_cold)
    return best


def is_interior_maximum(likelihood: Likelihood, optimum: Optimum) -> bool:
    """Return whether the Hessian is positive definite and a Newton step would move no row far."""
    likelihood, eta = replace(likelihood, theta=optimum.theta), optimum.eta
    basis, weights = likelihood.basis, likelihood.weights
    hessian = (basis.T * (weights * likelihood.compute_curvatures(eta))) @ basis
    if not (np.isfinite(optimum.objective) and np.isfinite(hessian).all()):
        return False
    values, axes = np.linalg.eigh(hessian)
    if not values[0] > 1e-14 * values[-1]:
        return False
    step = basis @ axes @ ((weights * likelihood.compute_slopes(eta)) @ basis @ axes / values)
    scales = likelihood.compute_scales(eta)
    if likelihood.bounds and scales.min() < 1e-12 * np.abs(eta).max():
        return False
    return bool(np.all(np.abs(step) < 1e-2 * scales))


def compute_firth_score(likelihood: Likelihood, eta: np.ndarray) -> np.ndarray:
    """Return the adjusted score of Firth (1993), in units of standard errors."""
    if likelihood.family == "binomial":
        log_p, log_q, log_slope = likelihood.compute_log_probabilities(eta)
        information = np.exp(2 * log_slope - log_p - log_q)
        up, down = (likelihood.compute_log_probabilities(eta + x)[2] for x in (1e-5, -1e-5))
        curvature = (up - down) / 2e-5
    else:
        information, curvature = np.exp(eta), 1
    root = np.sqrt(likelihood.weights * information)
    orthonormal, upper = np.linalg.qr(likelihood.basis * root[:, None])
    leverage = (orthonormal**2).sum(axis=1)
    score = (leverage * curvature - likelihood.weights * likelihood.compute_slopes(eta)) / 2
    return np.linalg.solve(upper.T, score @ likelihood.basis)
