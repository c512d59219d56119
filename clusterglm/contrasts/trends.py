"""The functions that report and compare a covariate's slopes."""

from typing import Any

from scipy import sparse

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
from clusterglm.contrasts.plans import Plan
from clusterglm.contrasts.result import Contrast
from clusterglm.contrasts.tables import compared, tested
from clusterglm.errors import ClusterGLMError


def slopes(
    fit: Fitted,
    covariate: str,
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
) -> Contrast:
    """The change in the response for one unit of a covariate, overall or in each group.

    The slope is on the link scale, through any transform or spline, at the covariate's mean or its
    value in `at`. With ``average="observed"`` it is the average marginal effect on the response.

    Parameters
    ----------
    covariate : str
        The data column: "age" for ``log(age)``.
    fit, factor, by, at, average, level, adjust, alternative, margin, pool
        As for `mean_differences`, except that there is no default factor or adjustment.

    Examples
    --------
    >>> lines = {"g": list("AAABBB"), "x": [1, 2, 3, 1, 2, 3], "y": [1, 3, 3, 2, 4, 8]}
    >>> fit = cg.lm("y ~ g * x", lines)
    >>> cg.contrasts.slopes(fit, "x", "g").to_frame()["estimate"].round(4).tolist()
    [1.0, 3.0]
    """
    given = locals() | {"factor": [] if factor is None else factor}
    estimates = estimates_for(scales.SLOPES, given)
    listing = estimates.listing
    each = sparse.eye_array(len(listing.group), format="csr")
    plan = Plan(each, listing.family, listing.label_columns(), "none")
    return tested(estimates, plan, hypothesis_for(given), "")


def slope_differences(
    fit: Fitted,
    covariate: str,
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
) -> Contrast:
    """One group's slope minus another's. The arguments are as for `slopes`.

    Examples
    --------
    >>> lines = {"g": list("AAABBB"), "x": [1, 2, 3, 1, 2, 3], "y": [1, 3, 3, 2, 4, 8]}
    >>> fit = cg.lm("y ~ g * x", lines)
    >>> cg.contrasts.slope_differences(fit, "x").to_frame()["estimate"].round(4).tolist()
    [-2.0]
    """
    pairs = validate_pairs(pairs)
    given = locals()
    estimates = estimates_for(scales.SLOPE_DIFFERENCES, given)
    wanted = {covariate, *estimates.grid.focus[:1]}
    if (
        not estimates.observed
        and not any(wanted <= set(t) for t in estimates.grid.axes_by_term())
        and not estimates.grid.focus[1:]
    ):
        raise ClusterGLMError(
            f"The model gives every level of {estimates.grid.title} the same slope. Fit "
            f"{estimates.grid.title} * {covariate}."
        )
    return compared(estimates, pairs, reference, hypothesis_for(given))
