"""The functions that report each group. Each names a scale; one mechanism does the rest."""

from clusterglm.contrasts import scales
from clusterglm.contrasts.arguments import (
    Fitted,
    Names,
    Settings,
    estimates_for,
)
from clusterglm.contrasts.per_group import per_group
from clusterglm.contrasts.result import Contrast


def means(
    fit: Fitted,
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    back_transform: bool = False,
) -> Contrast:
    """Each group's mean response, adjusted for the model's other terms.

    Parameters
    ----------
    fit : Fit, or the result of a statsmodels formula model
    factor : str or list of str, optional
        The data column, such as "cluster" for ``C(cluster)``. Needed if the model has several. A
        list gives their cells. A covariate will do, with its values in `at`.
    by : str or list of str, optional
        Other factors. Each of their levels gets its own rows, and is its own family of tests.
    at : dict, optional
        Values for covariates, which are otherwise at their means, levels for factors, or an
        exposure.
    average : {"grid", "proportional", "observed"}
        "grid", the default, weights other factors' levels equally on the link scale, as emmeans
        does, and "proportional" by their share of the rows. "observed" sets every fitted row to
        each level and averages the predictions.
    level : float, default 0.95
    back_transform : bool
        Invert the transformation of the response, such as ``100 * log(y + 1)``. One that cannot
        be inverted is an error.

    Returns
    -------
    Contrast
        `group, n, estimate, std_error, conf_low, conf_high`, and `raw` if there are other terms.

    Examples
    --------
    >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> fit = cg.lm("y ~ 0 + C(cluster)", outcomes)
    >>> cg.contrasts.means(fit).to_frame()["estimate"].round(4).tolist()
    [6.0, 12.0, 8.0]
    """
    return per_group(estimates_for(scales.MEANS, locals()), level)


def probabilities(
    fit: Fitted,
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
) -> Contrast:
    """Each group's probability of the event. The arguments are those of `means`.

    Examples
    --------
    >>> event = [row < count for count in (18, 12, 6) for row in range(30)]
    >>> events = {"cluster": sorted("ABC" * 30), "event": event}
    >>> fit = cg.glm("event ~ 0 + C(cluster)", events, "binomial")
    >>> cg.contrasts.probabilities(fit).to_frame()["estimate"].round(4).tolist()
    [0.6, 0.4, 0.2]
    """
    return per_group(estimates_for(scales.PROBABILITIES, locals()), level)


def log_odds(
    fit: Fitted,
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
) -> Contrast:
    """Each group's log odds of the event. The arguments are those of `means`.

    Examples
    --------
    >>> event = [row < count for count in (18, 12, 6) for row in range(30)]
    >>> events = {"cluster": sorted("ABC" * 30), "event": event}
    >>> fit = cg.glm("event ~ 0 + C(cluster)", events, "binomial")
    >>> cg.contrasts.log_odds(fit).to_frame()["estimate"].round(4).tolist()
    [0.4055, -0.4055, -1.3863]
    """
    return per_group(estimates_for(scales.LOG_ODDS, locals()), level)


def rates(
    fit: Fitted,
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
) -> Contrast:
    """Each group's mean per unit of exposure. The arguments are those of `means`.

    Examples
    --------
    >>> policies = {"area": ["city", "rural"], "claims": [30, 20], "years": [100, 200]}
    >>> fit = cg.glm("claims ~ area + offset(log(years))", policies, "poisson")
    >>> cg.contrasts.rates(fit).to_frame()["estimate"].round(4).tolist()
    [0.3, 0.1]
    """
    return per_group(estimates_for(scales.RATES, locals()), level)
