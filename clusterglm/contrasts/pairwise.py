"""The functions that compare groups two at a time. Each names a scale."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from clusterglm.contrasts import scales
from clusterglm.contrasts.arguments import (
    ChosenPairs,
    Fitted,
    Names,
    Settings,
    estimates_for,
    hypothesis_for,
    validate_pairs,
)
from clusterglm.contrasts.hypothesis import Hypothesis
from clusterglm.contrasts.result import Contrast
from clusterglm.contrasts.scales import Scale
from clusterglm.contrasts.tables import compared, compared_given
from clusterglm.errors import ClusterGLMError


def mean_differences(
    fit: Fitted | Mapping[Any, float],
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    pairs: ChosenPairs = None,
    reference: Any = None,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    method: str = "auto",
    back_transform: bool = False,
) -> Contrast:
    """One group's mean minus another's.

    Parameters
    ----------
    fit : Fit or dict
        A dict of plain numbers by group gives estimates without intervals.
    factor, by, at, average, level, back_transform
        As for `means`.
    pairs : list of (level, level), optional
        Just these comparisons, adjusted by Holm's method. The default is all pairs, by Tukey's.
    reference : level, optional
        Compare every other group with this one, by Dunnett's method (Šidák's past 3,000 groups).
    adjust : {"none", "tukey", "dunnett", "holm", "bonferroni", "sidak", "scheffe", "fdr"}, optional
    alternative : {"two-sided", "less", "greater"}
    margin : float, optional
        Test for equivalence within this distance, or within this ratio and its reciprocal. With
        `alternative`, test only that side: non-inferiority.
    pool : bool
        Adjust for the tests of all `by` groups together.
    method : {"auto", "wald"}
        Where Wald's method would not keep its level, "auto" takes the score method for groups alone
        and otherwise combines the groups' own limits (MOVER). "wald" gives emmeans' numbers.

    Returns
    -------
    Contrast
        `group, versus, estimate, std_error, statistic, p_value, conf_low, conf_high`.

    Examples
    --------
    >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> fit = cg.lm("y ~ 0 + C(cluster)", outcomes)
    >>> cg.contrasts.mean_differences(fit).to_frame()["estimate"].round(4).tolist()
    [-6.0, -2.0, 4.0]
    """
    return _compared(scales.MEAN_DIFFERENCES, locals())


def mean_ratios(
    fit: Fitted | Mapping[Any, float],
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    pairs: ChosenPairs = None,
    reference: Any = None,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    method: str = "auto",
) -> Contrast:
    """One group's mean over another's, for a log response or link. As `mean_differences`.

    With a log response these are ratios of geometric means.

    Examples
    --------
    >>> fit = cg.lm("log(y) ~ g", {"g": list("AABB"), "y": [2, 8, 1, 4]})
    >>> cg.contrasts.mean_ratios(fit).to_frame()["estimate"].round(4).tolist()
    [2.0]
    """
    return _compared(scales.MEAN_RATIOS, locals())


def probability_differences(
    fit: Fitted | Mapping[Any, float],
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    pairs: ChosenPairs = None,
    reference: Any = None,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    method: str = "auto",
) -> Contrast:
    """One group's probability minus another's. The arguments are those of `mean_differences`.

    Examples
    --------
    >>> event = [row < count for count in (18, 12, 6) for row in range(30)]
    >>> events = {"cluster": sorted("ABC" * 30), "event": event}
    >>> fit = cg.glm("event ~ 0 + C(cluster)", events, "binomial")
    >>> cg.contrasts.probability_differences(fit).to_frame()["estimate"].round(4).tolist()
    [0.2, 0.4, 0.2]
    """
    return _compared(scales.PROBABILITY_DIFFERENCES, locals())


def odds_ratios(
    fit: Fitted | Mapping[Any, float],
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    pairs: ChosenPairs = None,
    reference: Any = None,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    method: str = "auto",
) -> Contrast:
    """One group's odds over another's. The arguments are those of `mean_differences`.

    Examples
    --------
    >>> event = [row < count for count in (18, 12, 6) for row in range(30)]
    >>> events = {"cluster": sorted("ABC" * 30), "event": event}
    >>> fit = cg.glm("event ~ 0 + C(cluster)", events, "binomial")
    >>> cg.contrasts.odds_ratios(fit).to_frame()["estimate"].round(4).tolist()
    [2.25, 6.0, 2.6667]
    """
    return _compared(scales.ODDS_RATIOS, locals())


def risk_ratios(
    fit: Fitted | Mapping[Any, float],
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    pairs: ChosenPairs = None,
    reference: Any = None,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    method: str = "auto",
) -> Contrast:
    """One group's probability over another's. The arguments are those of `mean_differences`.

    Examples
    --------
    >>> event = [row < count for count in (18, 12, 6) for row in range(30)]
    >>> events = {"cluster": sorted("ABC" * 30), "event": event}
    >>> fit = cg.glm("event ~ 0 + C(cluster)", events, "binomial")
    >>> cg.contrasts.risk_ratios(fit).to_frame()["estimate"].round(4).tolist()
    [1.5, 3.0, 2.0]
    """
    return _compared(scales.RISK_RATIOS, locals())


def rate_ratios(
    fit: Fitted | Mapping[Any, float],
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    pairs: ChosenPairs = None,
    reference: Any = None,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    method: str = "auto",
) -> Contrast:
    """One group's rate over another's. The arguments are those of `mean_differences`.

    Examples
    --------
    >>> policies = {"area": ["city", "rural"], "claims": [30, 20], "years": [100, 200]}
    >>> fit = cg.glm("claims ~ area + offset(log(years))", policies, "poisson")
    >>> cg.contrasts.rate_ratios(fit).to_frame()["estimate"].round(4).tolist()
    [3.0]
    """
    return _compared(scales.RATE_RATIOS, locals())


def _compared(scale: Scale, given: Mapping[str, Any]) -> Contrast:
    given = {**given, "pairs": validate_pairs(given["pairs"])}
    fit, chosen, hypothesis = (
        given["fit"],
        (given["pairs"], given["reference"]),
        hypothesis_for(given),
    )
    if not isinstance(fit, Mapping | pd.Series):
        return compared(estimates_for(scale, given), *chosen, hypothesis)
    has_grid = any(given[name] for name in ("factor", "by", "at")) or given["average"] != "grid"
    if has_grid or hypothesis != Hypothesis():
        raise ClusterGLMError(
            "Plain numbers take only pairs= or reference=. Pass a fit for the rest."
        )
    return compared_given(dict(fit.items()), scale, *chosen)
