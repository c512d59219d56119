"""Events out of trials. The response is their share, and the weights include the trials."""

import numpy as np
from scipy import special

from clusterglm.data import Block
from clusterglm.errors import ClusterGLMError
from clusterglm.families.base import Family, Working, exceeds, y_log


class Binomial(Family):
    name, usual_link, quasi_name = "binomial", "logit", "quasibinomial"
    concave_links = "probit", "cloglog", "loglog", "log", "identity"
    variance_in_words = "p(1 − p)"
    known_dispersion = has_zeros = is_for_counts = is_binomial = True

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu * (1 - mu)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return _deviance_and_residual(y, mu, 1 - mu)[0]

    def constant(self, block: Block) -> float:
        y, weights = block.response, block.weigh(np.ones(block.size))
        if np.all((y == 0) | (y == 1)):
            return 0.0
        n = weights if block.trials is None else block.trials
        ways = special.gammaln(n + 1) - special.gammaln(n * y + 1) - special.gammaln(n - n * y + 1)
        return float(weights @ (ways / n - special.entr(y) - special.entr(1 - y)))

    def kurtosis(self, mu: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(self.variance(mu), 1e-12) - 6

    @property
    def edges(self) -> list[float]:
        return [] if self.link.both_tails else [float(self.link.of(np.ones(1))[0]), *super().edges]

    def is_impossible(self, mu: np.ndarray) -> np.ndarray:
        return (mu < 0) | (mu > 1)

    def check_response(self, name: str, low: float, high: float) -> None:
        if low < 0 or high > 1:
            raise ClusterGLMError(
                f"The response {name} runs from {low:g} to {high:g}, but a binomial response is "
                "0/1, two labels or a proportion. For counts write cbind(events, non_events); for "
                "two other codes, say which is the event with event=."
            )

    def escape(self, y: np.ndarray) -> np.ndarray:
        return ((y == 1) & (self.link.both_tails is not None)) + super().escape(y)

    def start(self, block: Block, mean: float) -> np.ndarray:
        trials = 1 if block.weights is None else np.minimum(block.weights, 1e12)
        return (trials * block.response + 0.5) / (trials + 1)

    def working(self, y: np.ndarray, eta: np.ndarray) -> Working:
        working, tail = self._compute_from_tails(y, eta), self.link.far_tail
        if tail is None or not exceeds(eta, *tail.bounds):
            return working
        improbable = np.where(eta > 0, 1.0 - y, y)  # the share of the outcome in the far tail
        is_far = ((eta < tail.bounds[0]) | (eta > tail.bounds[1])) & (improbable > 0)
        with np.errstate(all="ignore"):
            entropy = special.entr(improbable) + special.entr(1 - improbable)
            deviance = -2 * (improbable * tail.log_probability(eta) + entropy)
            score = -np.sign(eta) * improbable * tail.hazard(eta)
        return working._replace(
            deviance=np.where(is_far, deviance, working.deviance),
            score=np.where(is_far, score, working.score),
        )

    def _compute_from_tails(self, y: np.ndarray, eta: np.ndarray) -> Working:
        """From both tails, p and q = 1 − p, so that neither rounds to zero."""
        p, q, slope = self.link.tails(eta)
        deviance, residual = _deviance_and_residual(y, p, q)
        if self.is_canonical:
            return Working(deviance, slope, residual)
        is_valid = self.link.both_tails or (p.min(initial=1) > 0 and q.min(initial=1) > 0)
        if not is_valid or (self.link.positive and eta.min(initial=1) <= 0):
            deviance = self._mask_invalid(deviance, eta, (p <= 0) | (q <= 0))
        ratio = slope / (p * q)
        return Working(deviance, slope * ratio, residual * ratio)


class QuasiBinomial(Binomial):
    name, quasi_name, known_dispersion, is_quasi = "quasibinomial", "", False, True


def _deviance_and_residual(
    y: np.ndarray, p: np.ndarray, q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The residual is y − p, in a form that keeps its digits when p is all but 1."""
    events = np.asarray(y, dtype=float)
    others = 1 - events
    residual = events * q - others * p
    if y.dtype.kind == "f":
        return 2 * (y_log(events, p) + y_log(others, q)), residual
    return -2 * np.log(events * p + others * q), residual  # zeros and ones need one logarithm
