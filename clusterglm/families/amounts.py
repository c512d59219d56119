"""Measurements and amounts. Each family's variance is a power of its mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families.base import Family
from clusterglm.families.counts import Poisson


class Gaussian(Family):
    name, usual_link, is_signed = "gaussian", "identity", True

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return np.ones_like(mu)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return (y - mu) ** 2

    def constant(self, block: Block) -> float:
        return 0.0 if block.weights is None else float(np.log(block.weights).sum() / 2)

    def log_likelihood(self, deviance: float, constant: float, rows: int, weight: float) -> float:
        return constant + _normal_maximum(deviance, rows)


class Gamma(Family):
    name, usual_link = "gamma", "inverse"
    concave_links = ("log",)
    variance_in_words = "the squared mean"

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu * mu

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def constant(self, block: Block) -> float:
        return -float(block.weigh(np.log(block.response)).sum())

    def log_likelihood(self, deviance: float, constant: float, rows: int, weight: float) -> float:
        if deviance <= 0:
            return np.inf
        shape = weight / deviance
        return constant + weight * (shape * np.log(shape) - shape - special.gammaln(shape) - 0.5)


class InverseGaussian(Family):
    name, usual_link = "inverse_gaussian", "1/mu^2"
    concave_links = ("inverse",)
    variance_in_words = "the cubed mean"

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu * mu * mu

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return (y - mu) ** 2 / (y * mu * mu)

    def constant(self, block: Block) -> float:
        return -1.5 * float(block.weigh(np.log(block.response)).sum())

    def log_likelihood(self, deviance: float, constant: float, rows: int, weight: float) -> float:
        return constant + _normal_maximum(deviance, weight)


_WITH_WHOLE_POWER: dict[float, type[Family]] = {
    0: Gaussian,
    1: Poisson,
    2: Gamma,
    3: InverseGaussian,
}


@dataclass(frozen=True)
class Tweedie(Family):
    power: float

    name, usual_link, is_quasi = "tweedie", "log", True

    def __post_init__(self) -> None:
        if not (self.power == 0 or 1 <= self.power < np.inf):
            raise ClusterGLMError(f"A Tweedie power is 0, or 1 or more, not {self.power}.")
        vars(self).update(
            is_signed=self.power == 0,
            is_poisson=self.power == 1,
            has_zeros=1 <= self.power < 2,
            variance_in_words=f"the mean to the power {self.power:g}",
        )

    @cached_property
    def _alike(self) -> Family | None:
        return _WITH_WHOLE_POWER[self.power](self.link) if self.power in _WITH_WHOLE_POWER else None

    @property
    def is_canonical(self) -> bool:
        return bool(self._alike and self._alike.is_canonical)

    @property
    def is_concave(self) -> bool:
        if self._alike:
            return self._alike.is_concave
        return self.link.name == "log" and self.power < 2

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu**self.power

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        if self._alike:
            return self._alike.deviance(y, mu)
        a, b, scaled = 1 - self.power, 2 - self.power, mu ** (1 - self.power)
        crossed, own = np.where(y == 0, 0, y * scaled), np.where(mu == 0, 0, mu * scaled)
        return 2 * (y**b / (a * b) - crossed / a + own / b)


def _normal_maximum(deviance: float, count: float) -> float:
    return -count / 2 * (1 + np.log(2 * np.pi * deviance / count)) if deviance > 0 else np.inf
