"""What each contrast function reports: a function of the means, and the models that have it."""

from dataclasses import dataclass

import numpy as np

from clusterglm.contrasts.transformation import Transformation
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.families.links import LINKS, Link


@dataclass(frozen=True)
class Scale:
    """Groups are reported, or subtracted, as `transform`(mean). A ratio is exp of a difference."""

    title: str
    quantity: str  # "mean", "probability", "rate" or "slope"
    transform: Link
    is_ratio: bool = False

    def require(self, family: Family, transformation: Transformation | None) -> None:
        """Refuse a model that lacks this scale. `transformation` is the one being inverted."""
        if self.is_ratio and self.quantity == "mean":
            if transformation and not transformation.is_logarithmic:
                raise ClusterGLMError(
                    f"Ratios of means need a log response or a log link, and a difference in "
                    f"{transformation.text} is no fixed ratio of {transformation.response}. Use "
                    "mean_differences with back_transform=True."
                )
            if not transformation and family.link.name != "log":
                raise ClusterGLMError(
                    "Ratios of means need a log response or a log link. Model log(y), or use "
                    "mean_differences."
                )
        positive = not family.is_signed or family.link.name == "log"
        offered = {"probability": family.is_binomial, "rate": positive and not family.is_binomial}
        if not offered.get(self.quantity, True):
            instead = "means or mean_differences" if family.is_signed else "rates or rate_ratios"
            if family.is_binomial:
                instead = "probabilities, probability_differences, odds_ratios or risk_ratios"
            raise ClusterGLMError(
                f"A {family.name} model has no {self.title.lower()}. Use {instead}."
            )

    def of(self, link: Link, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value at η, and its derivative in η."""
        if link is self.transform:
            return eta, np.ones(len(eta))
        with np.errstate(all="ignore"):
            mean = link.inverse(eta)
            value = self.transform.of(mean)
            return value, link.slope(eta, mean) / self.transform.slope(value, mean)


MEANS = Scale("Means", "mean", LINKS["identity"])
PROBABILITIES = Scale("Probabilities", "probability", LINKS["identity"])
LOG_ODDS = Scale("Log odds", "probability", LINKS["logit"])
RATES = Scale("Rates", "rate", LINKS["identity"])
MEAN_DIFFERENCES = Scale("Mean differences", "mean", LINKS["identity"])
PROBABILITY_DIFFERENCES = Scale("Probability differences", "probability", LINKS["identity"])
ODDS_RATIOS = Scale("Odds ratios", "probability", LINKS["logit"], is_ratio=True)
RISK_RATIOS = Scale("Risk ratios", "probability", LINKS["log"], is_ratio=True)
RATE_RATIOS = Scale("Rate ratios", "rate", LINKS["log"], is_ratio=True)
MEAN_RATIOS = Scale("Mean ratios", "mean", LINKS["log"], is_ratio=True)
SLOPES = Scale("Slopes", "slope", LINKS["identity"])
SLOPE_DIFFERENCES = Scale("Slope differences", "slope", LINKS["identity"])
