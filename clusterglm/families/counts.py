"""Counts without an upper limit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families.base import TINY, Family, Working, y_log


class Poisson(Family):
    name, usual_link, quasi_name = "poisson", "log", "quasipoisson"
    concave_links = "identity", "sqrt"
    variance_in_words = "the mean"
    known_dispersion = has_zeros = is_for_counts = is_poisson = True

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return 2 * (y_log(y, mu) - (y - mu))

    def constant(self, block: Block) -> float:
        y = block.response
        return float(block.weigh(-special.entr(y) - y - special.gammaln(y + 1)).sum())

    def kurtosis(self, mu: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(mu, 1e-12)


class QuasiPoisson(Poisson):
    name, quasi_name, known_dispersion, is_quasi = "quasipoisson", "", False, True


@dataclass(frozen=True)
class NegativeBinomial(Family):
    alpha: float = 1.0  # 1/θ; zero is the Poisson limit
    is_estimated: bool = False

    name, usual_link = "negative_binomial", "log"
    concave_links = ("log",)
    known_dispersion = has_zeros = is_for_counts = True

    def __post_init__(self) -> None:
        if not (self.is_estimated or 0 < self.alpha < np.inf):
            raise ClusterGLMError(
                f"A negative binomial needs alpha above 0, not {self.alpha}. "
                'For alpha=0 use family="poisson".'
            )

    @property
    def shape(self) -> dict[str, float]:
        return {"theta": 1 / self.alpha if self.alpha else np.inf}

    @property
    def free_parameters(self) -> int:
        return int(self.is_estimated)

    @property
    def for_scoring(self) -> Family:
        return replace(self, alpha=1.0) if self.is_estimated else self

    @property
    def is_canonical(self) -> bool:
        return False

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu * (1 + self.alpha * mu)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        if not self.alpha:
            return Poisson(self.link).deviance(y, mu)
        # Each term is of the order of θ at most, however large y or μ is.
        theta, residual = 1 / self.alpha, y - mu
        log_ratio = np.copysign(np.log1p(np.abs(residual) / (np.minimum(y, mu) + theta)), residual)
        excess = theta / (y + theta) * residual / (mu + TINY)
        return 2 * (y * np.log1p(np.maximum(excess, -1 + 1e-16)) - theta * log_ratio)

    def curvatures(
        self, y: np.ndarray, eta: np.ndarray, working: Working
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the log link, where the expected weight is μ/(1 + αμ)."""
        share = self.alpha * working.weight
        observed = working.weight * (1 - share) * (1 + self.alpha * y)
        return observed, observed * (1 - 2 * share)

    def constant(self, block: Block) -> float:
        if not self.alpha:
            return Poisson(self.link).constant(block)
        (y, weight), theta = tallied(block), 1 / self.alpha
        ways = -np.log(y + theta) - special.betaln(y + 1, theta)
        return float(
            weight @ (ways + special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta))
        )


def tallied(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The distinct counts and their weights. Gamma functions are costly, and counts repeat."""
    place, values = pd.factorize(block.response)
    return values, np.bincount(place, block.weights, len(values))
