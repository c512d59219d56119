"""What every response distribution supplies to the one IRLS loop.

A family is a class that gives its variance, deviance and likelihood, and says what its response
and means can be. From those and the link, `working` gives what one row adds to the fit.
"""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families.links import Link

TINY = 1e-300
_NUDGE = 1e-3
_MAX_LOG_MEAN = 300


class Working(NamedTuple):
    """Per row, before prior weights."""

    deviance: np.ndarray
    weight: np.ndarray  # (dμ/dη)² / V(μ)
    score: np.ndarray  # (y − μ)(dμ/dη) / V(μ)


@dataclass(frozen=True)
class Family:
    """A subclass's own fields are its parameters, which are saved and shown with it."""

    link: Link

    name: ClassVar[str]
    usual_link: ClassVar[str]  # R's default
    concave_links: ClassVar[tuple[str, ...]] = ()  # besides the canonical link
    variance_in_words = ""
    known_dispersion = False
    is_signed = False  # the response and its mean may be negative
    has_zeros = False  # a mean of zero is the edge of what is possible
    is_for_counts = False
    is_binomial = False
    is_poisson = False  # the variance is in proportion to the mean
    is_quasi = False  # there is no likelihood in closed form
    quasi_name = ""  # of the same family with its dispersion set free

    def variance(self, mu: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        """Each row's deviance, before prior weights."""
        raise NotImplementedError

    def constant(self, block: Block) -> float:
        """These rows' part of the log likelihood that no coefficient affects."""
        raise NotImplementedError

    def log_likelihood(self, deviance: float, constant: float, rows: int, weight: float) -> float:
        """An unknown dispersion is taken to be the mean deviance, as in R."""
        return constant - deviance / 2

    def kurtosis(self, mu: np.ndarray) -> np.ndarray:
        """The excess kurtosis of one observation, where the check of overdispersion needs it."""
        return np.zeros(1)

    @property
    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @property
    def shape(self) -> dict[str, float]:
        """The parameters as a summary shows them."""
        return self.parameters

    @property
    def for_scoring(self) -> Family:
        """With any estimated parameter fixed: a worse model's own would excuse its errors."""
        return self

    @property
    def free_parameters(self) -> int:
        """How many of them are estimated with the coefficients."""
        return 0

    @property
    def is_canonical(self) -> bool:
        return self.link.name == self.usual_link

    @property
    def is_concave(self) -> bool:
        """Whether the log likelihood is concave in η, so that any local maximum is the maximum."""
        return self.is_canonical or self.link.name in self.concave_links

    @property
    def is_linear(self) -> bool:
        return self.is_signed and self.link.name == "identity"

    @property
    def is_unbounded(self) -> bool:
        """Whether a mean of zero lies at η = −∞."""
        return self.link.name == "log" or self.link.both_tails is not None

    @property
    def can_separate(self) -> bool:
        return self.has_zeros and self.is_unbounded

    @property
    def edges(self) -> list[float]:
        """The finite values of η beyond which there is no possible mean."""
        return [] if self.is_unbounded or (self.is_signed and not self.link.positive) else [0.0]

    def is_impossible(self, mu: np.ndarray) -> np.ndarray:
        return (mu < 0) & (not self.is_signed)

    def check_response(self, name: str, low: float, high: float) -> None:
        if not self.is_signed and (low < 0 or (low == 0 and not self.has_zeros)):
            raise ClusterGLMError(
                f"The response {name} goes down to {low:g}, but the {self.name} family needs "
                f"values {'of zero or more' if self.has_zeros else 'above zero'}. Correct or drop "
                "those rows, or choose another family."
            )

    def escape(self, y: np.ndarray) -> np.ndarray:
        """−1 or +1 for rows that are fitted ever better as η runs that way, else 0."""
        return -(y == 0).astype(np.int8)

    def start(self, block: Block, mean: float) -> np.ndarray:
        """A first guess at each mean, inside its range."""
        y = block.response
        return ((np.where(y * mean > 0, y, 0) if self.is_signed else y) + (mean or 1)) / 2

    def working(self, y: np.ndarray, eta: np.ndarray) -> Working:
        """The deviance is NaN wherever η gives a mean that the family cannot have."""
        link, y = self.link, np.asarray(y, dtype=float)
        if self.is_linear:
            residual = y - eta
            return Working(residual * residual, np.ones(1), residual)
        if link.name == "log" and exceeds(eta, -_MAX_LOG_MEAN, _MAX_LOG_MEAN):
            return self._extrapolate(y, eta)
        mu = link.inverse(eta)
        slope, deviance, residual = link.slope(eta, mu), self.deviance(y, mu), y - mu
        is_valid = self.is_signed or link.name == "log" or mu.min(initial=1) > 0
        if not is_valid or (link.positive and eta.min(initial=1) <= 0):
            deviance = self._mask_invalid(deviance, eta, (mu <= 0) & (not self.is_signed))
        if self.is_poisson and link.name == "log":  # the slope is the variance
            return Working(deviance, slope, residual)
        ratio = slope / self.variance(mu)
        return Working(deviance, slope * ratio, residual * ratio)

    def _extrapolate(self, y: np.ndarray, eta: np.ndarray) -> Working:
        """Where μ² would overflow or underflow, continue the deviance along its tangent.

        That is exact for every row that can lie so far out at a maximum.
        """
        clipped = eta.clip(-_MAX_LOG_MEAN, _MAX_LOG_MEAN)
        deviance, weight, score = self.working(y, clipped)
        overshoot = np.where(np.isinf(eta), 0, eta - clipped)
        return Working(deviance - 2 * score * overshoot, weight, score)

    def _mask_invalid(
        self, deviance: np.ndarray, eta: np.ndarray, is_invalid_mean: np.ndarray
    ) -> np.ndarray:
        """Mask row by row, since rows of weight zero may have any η."""
        return np.where(is_invalid_mean | ((eta <= 0) & self.link.positive), np.nan, deviance)

    def curvatures(
        self, y: np.ndarray, eta: np.ndarray, working: Working
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minus the first two derivatives of the score in η: the observed weight, and its slope."""
        if self.is_canonical and self.link.curvature:
            return working.weight, working.weight * self.link.curvature(eta)
        up, down = (self.working(y, eta + nudge).score for nudge in (_NUDGE, -_NUDGE))
        return (down - up) / (2 * _NUDGE), (2 * working.score - up - down) / _NUDGE**2

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "link": self.link.name} | self.parameters


def exceeds(values: np.ndarray, low: float, high: float) -> bool:
    return bool(values.min(initial=0) < low or values.max(initial=0) > high)


def y_log(y: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """y log(y/μ), which is 0 at y = 0."""
    return y * np.log((y + 1e-150) / (mu + TINY))  # the ratio cannot underflow for μ < e³⁰⁰
