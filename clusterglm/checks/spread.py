"""Checks on the spread of the residuals, where the usual standard errors would mislead.

Each alarm needs a departure that is both large and beyond chance. docs/accuracy.md has the
simulated false-alarm rates behind the thresholds.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from clusterglm.checks.finding import Finding
from clusterglm.errors import listing
from clusterglm.families import Family
from clusterglm.formula import Factor

FALSE_ALARMS = 0.002
DISPERSION_RATIO = 1.3
VARIANCE_RATIO = 3
FEW_CLUSTERS = 15
_ROWS_FOR_A_VARIANCE = 4
_AGREEMENT = 1.5


def is_overdispersed(pearson: float, df: float, excess_variance: float) -> bool:
    """Compare Pearson's statistic with a scaled χ² of the same mean and variance.

    Its variance is 2 df for large counts, plus `excess_variance` for small ones.
    """
    if df <= 0 or pearson <= DISPERSION_RATIO * df:
        return False
    scale = max(1.0, 1 + excess_variance / (2 * df))
    return bool(special.chdtrc(df / scale, pearson / scale) < FALSE_ALARMS)


def overdispersion(
    family: Family, pearson: float, sandwich: float, missing_term: str, is_repeated: bool
) -> Finding:
    """`pearson` and `sandwich` each estimate by what factor the variances are too small.

    A quasi family applies the first, so it is the remedy only where the second agrees.
    """
    if missing_term:
        return Finding(
            "overdispersion",
            f"The table departs from the model {pearson:.3g} times as much as the {family.name} "
            f"family allows. With one row for each cell, the likely cause is a missing term: add "
            f"{missing_term}. If the cells differ at random instead, use "
            f'family="{family.quasi_name}".',
        )
    agree = 1 / _AGREEMENT < pearson / sandwich < _AGREEMENT
    remedy = f'use family="{family.quasi_name}"' if agree else 'use vcov="HC3"'
    if is_repeated:  # either would take each row for one observation
        remedy = f"repeat each row as often as its weight says, and {remedy}"
    return Finding(
        "overdispersion",
        f"The counts vary more than the {family.name} family allows, so the standard errors are "
        f"about {np.sqrt(sandwich):.2g} times too small. Look for a missing term, or {remedy}.",
    )


def unequal_variance(
    factor: Factor,
    counts: np.ndarray,
    squares: np.ndarray,
    fourth_powers: Callable[[], np.ndarray],
    df_residual: int,
    tests: int,
) -> Iterator[Finding]:
    """Bartlett's test on the residuals' sums of squares by level, allowing for heavy tails."""
    free = (counts - 1) * min(1.0, df_residual / max(counts.sum() - len(counts), 1))
    judged = np.flatnonzero((counts >= _ROWS_FOR_A_VARIANCE) & (squares > 1e-20 * squares.sum()))
    if len(judged) < 2 or df_residual < counts.sum() / 2:
        return
    free, variances = free[judged], squares[judged] / free[judged]
    if variances.max() < VARIANCE_RATIO * variances.min():
        return
    correction = 1 + (np.sum(1 / free) - 1 / free.sum()) / (3 * (len(free) - 1))
    statistic = free @ np.log(np.average(variances, weights=free) / variances) / correction
    critical = special.chdtri(len(free) - 1, FALSE_ALARMS / tests)
    if statistic < critical:
        return
    kurtosis = np.average((fourth_powers() * counts)[judged] / squares[judged] ** 2, weights=free)
    if statistic > critical * (kurtosis - 1) / 2:
        wide, narrow = (
            listing([factor.levels[judged[i]]]) for i in (variances.argmax(), variances.argmin())
        )
        yield Finding(
            "unequal_variance",
            f"The residual standard deviation is {np.sqrt(variances.max() / variances.min()):.3g} "
            f"times as large for {factor.title} {wide} as for {narrow}, but the standard errors "
            'assume one variance. Use vcov="welch", which unlike "HC3" holds in small groups too.',
            variable=factor.name,
        )


def few_clusters(name: str, count: int, is_linear: bool) -> Iterator[Finding]:
    if count < FEW_CLUSTERS:
        remedy = (
            f'Use vcov={{"CR2": "{name}"}}' if is_linear else "Fit a model to the clusters' means"
        )
        yield Finding(
            "few_clusters",
            f"{name} has only {count} clusters. Below {FEW_CLUSTERS}, cluster-robust standard "
            f"errors tend to be too small. {remedy}.",
        )


def lonely(coefficients: list[str], cluster: str | None) -> Finding:
    unit, kind = (f"cluster of {cluster}", "clustered") if cluster else ("row", "robust")
    return Finding(
        "single_cluster" if cluster else "single_row",
        f"{listing(coefficients)} could not be estimated without one particular {unit}, so there "
        f"is no {kind} standard error (NaN), nor for any contrast that needs that {unit.split()[0]}"
        ". The other errors hold. To test these, merge levels or collect more of them.",
    )


def non_integer(family: Family, name: str) -> Finding:
    size, quasi = (
        ("trials", "quasibinomial") if family.is_binomial else ("exposure", "quasipoisson")
    )
    return Finding(
        "non_integer",
        f"The {family.name} family expects counts, and {name} does not give whole ones, so the "
        f"standard errors have no footing. Give the {size} "
        f'as weights=, or use family="{quasi}".',
    )


def poisson_limit() -> Finding:
    return Finding(
        "poisson_limit",
        "The counts vary no more than Poisson counts do, so θ is infinite and this is the Poisson "
        'fit. It is valid; family="poisson" gives the same estimates.',
        warns=False,
    )
