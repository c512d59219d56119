"""Link functions, as functions of the linear predictor η.

Working from η rather than from the mean keeps both tails of a probability exact, where
1 − μ would round to zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

Map = Callable[[np.ndarray], np.ndarray]
Tails = tuple[np.ndarray, np.ndarray, np.ndarray]


class FarTail(NamedTuple):
    """Outside `bounds` of η the smaller of μ and 1 − μ underflows, but its logarithm does not."""

    bounds: tuple[float, float]
    log_probability: Map
    hazard: Map  # the absolute slope of `log_probability`


@dataclass(frozen=True)
class Link:
    name: str
    of: Map  # η = g(μ)
    inverse: Map  # μ
    slope: Callable[[np.ndarray, np.ndarray], np.ndarray]  # dμ/dη, from η and μ
    curvature: Map | None = None  # μ''/μ', which Firth's adjustment needs
    both_tails: Callable[[np.ndarray], Tails] | None = None  # μ, 1 − μ and dμ/dη, for probabilities
    positive: bool = False  # whether η must be above zero
    far_tail: FarTail | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return link_named, (self.name,)

    @property
    def is_decreasing(self) -> bool:
        return self.name in ("inverse", "1/mu^2")

    def limits(
        self, eta: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """An interval for η as one for the mean. It stops at the link's pole or end."""
        if self.positive or self.name == "inverse":
            low = np.where((eta > 0) & (low < 0), 0.0, low)
            high = np.where((eta < 0) & (high > 0), -0.0, high)
        with np.errstate(all="ignore"):
            ends = self.inverse(low), self.inverse(high)
        return ends[::-1] if self.is_decreasing else ends

    def tails(self, eta: np.ndarray) -> Tails:
        if self.both_tails:
            return self.both_tails(eta)
        mu = self.inverse(eta)
        return mu, 1 - mu, self.slope(eta, mu)


_LOGIT_TAIL = FarTail((-600, 600), lambda eta: -np.abs(eta), np.ones_like)
_PROBIT_TAIL = FarTail(
    (-36, 36),
    lambda eta: special.log_ndtr(-np.abs(eta)),
    lambda eta: np.sqrt(2 / np.pi) / special.erfcx(np.abs(eta) / np.sqrt(2)),
)
_CLOGLOG_TAIL = FarTail(
    (-600, 6.4),
    lambda eta: np.where(eta < 0, eta, -np.exp(eta.clip(max=300))),
    lambda eta: np.exp(eta.clip(0, 300)),
)
_LOGLOG_TAIL = FarTail(
    (-6.4, 600),
    lambda eta: _CLOGLOG_TAIL.log_probability(-eta),
    lambda eta: _CLOGLOG_TAIL.hazard(-eta),
)


def _logit(eta: np.ndarray) -> Tails:
    odds = np.exp(eta.clip(-700, 700))
    q = 1 / (1 + odds)
    p = odds * q
    return p, q, p * q


def _normal_density(eta: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * eta * eta) / np.sqrt(2 * np.pi)


def _probit(eta: np.ndarray) -> Tails:
    eta = eta.clip(-37, 37)
    small = special.ndtr(-np.abs(eta))
    gap = 1 - 2 * small
    return small + gap * (eta > 0), small + gap * (eta <= 0), _normal_density(eta)


def _cloglog(eta: np.ndarray) -> Tails:
    hazard = np.exp(eta.clip(-700, 6.5))
    q = np.exp(-hazard)
    return -np.expm1(-hazard), q, hazard * q


def _loglog(eta: np.ndarray) -> Tails:
    q, p, slope = _cloglog(-eta)
    return p, q, slope


def _cauchit(eta: np.ndarray) -> Tails:
    return np.arctan2(1, -eta) / np.pi, np.arctan2(1, eta) / np.pi, 1 / (np.pi * (1 + eta * eta))


def _for_probabilities(
    name: str,
    of: Map,
    tails: Callable[[np.ndarray], Tails],
    curvature: Map,
    far_tail: FarTail | None = None,
) -> Link:
    def inverse(eta: np.ndarray) -> np.ndarray:
        return np.where(eta == -np.inf, 0.0, tails(eta)[0])

    return Link(
        name, of, inverse, lambda eta, _: tails(eta)[2], curvature, tails, far_tail=far_tail
    )


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda mu: mu, lambda eta: eta, lambda eta, _: np.ones_like(eta)),
        Link("log", np.log, np.exp, lambda _, mu: mu, np.ones_like),
        Link("inverse", lambda mu: 1 / mu, lambda eta: 1 / eta, lambda _, mu: -mu * mu),
        Link(
            "1/mu^2",
            lambda mu: 1 / (mu * mu),
            lambda eta: 1 / np.sqrt(eta),
            lambda _, mu: -0.5 * mu * mu * mu,
            positive=True,
        ),
        Link("sqrt", np.sqrt, np.square, lambda eta, _: 2 * eta, positive=True),
        _for_probabilities(
            "logit", special.logit, _logit, lambda eta: -np.tanh(eta / 2), _LOGIT_TAIL
        ),
        _for_probabilities("probit", special.ndtri, _probit, np.negative, _PROBIT_TAIL),
        _for_probabilities(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            _cloglog,
            lambda eta: -np.expm1(eta),
            _CLOGLOG_TAIL,
        ),
        _for_probabilities(
            "loglog",
            lambda mu: -np.log(-np.log(mu)),
            _loglog,
            lambda eta: np.expm1(-eta),
            _LOGLOG_TAIL,
        ),
        _for_probabilities(
            "cauchit",
            lambda mu: np.where(
                mu * (1 - mu) == 0, (mu - 0.5) * np.inf, np.tan(np.pi * (mu - 0.5))
            ),
            _cauchit,
            lambda eta: -2 * eta / (1 + eta * eta),
        ),
    )
}


def link_named(name: str) -> Link:
    return LINKS[name]
