"""Findings about random terms."""

from collections.abc import Iterator

import numpy as np

from clusterglm.checks.finding import Finding
from clusterglm.errors import listing
from clusterglm.families import Family
from clusterglm.formula import Factor

FEW_GROUPS = 5


def singular(group: Factor, names: list[str], covariance: np.ndarray) -> Finding:
    at_zero = [name for name, x in zip(names, covariance.diagonal(), strict=True) if x == 0]
    cause = (
        f"The variance of {listing(at_zero)} among the levels of {group.title} is estimated as zero"
    )
    if not at_zero:
        cause = f"The effects of {listing(names)} for {group.title} are perfectly correlated"
    return Finding(
        "singular",
        f"{cause}. The fit is valid: the data show no more variation than that, though they may "
        "not rule it out.",
        warns=False,
        variable=group.name,
    )


def few_groups(group: Factor) -> Iterator[Finding]:
    if (count := len(group.levels)) < FEW_GROUPS:
        yield Finding(
            "few_groups",
            f"{group.title} has only {count} levels, so their variance is poorly known. "
            'variance_components(interval="profile") shows how poorly.',
            variable=group.name,
        )


def check_outcome_groups(group: Factor, totals: np.ndarray, outcome: str) -> Iterator[Finding]:
    """`totals` count the `outcome` in each level."""
    if len(indices := np.flatnonzero(totals > 0)) == 1:
        yield Finding(
            "few_groups",
            f"All the {outcome} are in one level of {group.title} ({group.levels[indices[0]]}), so "
            "the data say almost nothing about the variance among its levels, or about a typical "
            "level. Only comparisons within that level are informative.",
            variable=group.name,
        )


def report_confounded_variances(labels: list[str], sums: str) -> Finding:
    determined = f" They determine only {sums}." if sums else ""
    return Finding(
        "confounded_variances",
        f"The data do not determine {listing(labels)}, so the table of variances has NaN there. "
        "That happens when two factors have the same groups, when two terms hold the same effect, "
        f"or when an effect does not vary within groups.{determined} The fixed effects and their "
        "errors are not affected. Drop the redundant term or slope.",
    )


def report_contextual_effect(
    group: Factor, name: str, effects: tuple[float, float] | None
) -> Finding:
    """`effects` are those within and between groups, if one coefficient holds them."""
    message = (
        f"The effect of {name} differs within and between the levels of {group.title}, and the fit "
        f"is a mixture of the two. To separate them, add the mean in each level of {group.title} "
        "of each of its columns as a term."
    )
    if effects:
        message = (
            f"The effect of {name} is about {effects[0]:.3g} within the levels of {group.title}, "
            f"and about {effects[1]:.3g} between them. Its one coefficient is a weighted mean of "
            f"the two. To estimate both, add its mean in each level of {group.title} as a term: "
            f"{name} then has the effect within levels, and the mean has the difference."
        )
    return Finding("within_between", message, variable=group.name)


def report_unchecked_laplace(max_row_count: int) -> Finding:
    return Finding(
        "approximation",
        f"Laplace's method was not checked: for these random terms that needs the rows in memory, "
        f"and at most {max_row_count:,} are gathered from Dask. It can be far off if levels have "
        "few events or few non-events. Fit a pandas DataFrame, or give nodes=1 to accept it.",
    )


def report_flat_likelihood() -> Finding:
    return Finding(
        "approximation",
        "The estimates are by Laplace's method, because a more accurate integration found no clear "
        "maximum: the data do not rule out far larger variances, with larger coefficients. Use "
        "fewer random terms.",
    )


def overdispersion(family: Family, ratio: float) -> Finding:
    remedy = 'Use family="negative_binomial"'
    if family.is_binomial:
        remedy = "Add (1 | row), where row is a column that numbers the rows"
    return Finding(
        "overdispersion",
        f"Within the groups, the counts vary about {ratio:.2g} times as much as the {family.name} "
        f"family allows, so some standard errors are too small. {remedy}.",
    )
