"""The mean of a generalised model over a normal random effect that has not been observed."""

import numpy as np
from scipy import special

from clusterglm.families.links import Link

# For the trapezoidal rule, whose error on these smooth integrands is about 1e-10 or less.
_NORMAL_GRID = np.linspace(-9, 9, 49)
_LATENT_GRID = np.linspace(-40, 40, 215)


def integrate_predictor(link: Link, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the link of the mean of link⁻¹(η + b), for b with mean zero and this variance."""
    if link.name == "identity":
        return eta
    if link.name == "log":
        return eta + variance / 2
    sd, probability = np.sqrt(variance), np.empty_like(eta)
    is_narrow = sd <= 1
    probability[is_narrow] = _integrate_over_effect(link, eta[is_narrow], sd[is_narrow])
    probability[~is_narrow] = _integrate_over_latent_error(link, eta[~is_narrow], sd[~is_narrow])
    return link.of(probability.clip(1e-300, 1 - 1e-16))


def _integrate_over_effect(link: Link, eta: np.ndarray, sd: np.ndarray) -> np.ndarray:
    weights = np.exp(-(_NORMAL_GRID**2) / 2)
    terms = (w * link.inverse(eta + sd * x) for x, w in zip(_NORMAL_GRID, weights, strict=True))
    return sum(terms) / weights.sum()


def _integrate_over_latent_error(link: Link, eta: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """P(ε < η + b) for ε with the distribution function link⁻¹. A wide b makes it smooth in ε."""
    weights = link.tails(_LATENT_GRID)[2]
    terms = (w * special.ndtr((eta - x) / sd) for x, w in zip(_LATENT_GRID, weights, strict=True))
    return sum(terms) / weights.sum()
