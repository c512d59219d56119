"""Group estimates and comparisons: grid, linear functions, scale, multiplicity."""

from clusterglm.contrasts.each_group import log_odds, means, probabilities, rates
from clusterglm.contrasts.joint import joint_tests
from clusterglm.contrasts.pairwise import (
    mean_differences,
    mean_ratios,
    odds_ratios,
    probability_differences,
    rate_ratios,
    risk_ratios,
)
from clusterglm.contrasts.planned import custom, interactions
from clusterglm.contrasts.result import Contrast
from clusterglm.contrasts.trends import slope_differences, slopes

__all__ = [
    "Contrast",
    "custom",
    "interactions",
    "joint_tests",
    "log_odds",
    "mean_differences",
    "mean_ratios",
    "means",
    "odds_ratios",
    "probabilities",
    "probability_differences",
    "rate_ratios",
    "rates",
    "risk_ratios",
    "slope_differences",
    "slopes",
]
