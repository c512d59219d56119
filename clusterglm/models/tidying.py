"""The table of coefficients. Wald's method serves the finite ones by default."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError, one_of, warn
from clusterglm.inference import score
from clusterglm.inference.likelihood import MAX_CROSSED_PROFILES, MAX_PROFILES, Groupwise, Profiles
from clusterglm.inference.wald import critical_value, p_values
from clusterglm.models.model import Model

Chosen = slice | np.ndarray  # coefficients

# With two large factors a refit takes time in proportion to their levels.
_LARGE_FACTOR_LEVELS = 100
_MAX_PROFILES_TIMES_LEVELS = 40_000


def tidy(
    model: Model,
    interval: str = "wald",
    exponentiate: bool = False,
    level: float = 0.95,
    terms: str | Sequence[str] | None = None,
    with_limits: bool = True,
) -> pd.DataFrame:
    """Without limits, those that would need refits are left NaN."""
    one_of("interval", interval, ("wald", "profile"))
    chosen = slice(None) if terms is None else _columns_of(model, terms)
    estimate, std_error, separated = model.each_coefficient(
        None if terms is None else np.asarray(chosen)
    )
    df: Any = model.estimator.df
    if not model.estimator.has_one_df:
        functions = model.coefficients.as_written()[chosen]
        df = np.where(np.isnan(std_error), np.nan, model.estimator.df_of(functions))
    critical = critical_value(df, level)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / std_error
    low, high = estimate - critical * std_error, estimate + critical * std_error
    if separated.any():
        statistic[separated], low[separated], high[separated] = for_infinite_coefficients(
            model, level, chosen, with_limits
        )
    is_exact = model.family.is_linear and not model.recipe.formula.random  # Wald's is the profile
    if interval == "profile" and not (is_exact or model.leakage_note):
        low, high = _profile_limits(model, chosen, estimate, level)
    if exponentiate:
        _require_ratios(model)
        with np.errstate(over="ignore"):
            estimate, low, high = np.exp([estimate, low, high])
    names = model.design.names
    columns = {
        "term": names if terms is None else [names[i] for i in np.asarray(chosen)],
        "estimate": estimate,
        "std_error": std_error,
        "statistic": statistic,
        **({} if model.estimator.has_one_df else {"df": df}),
        "p_value": p_values(statistic, df),
        "conf_low": low,
        "conf_high": high,
    }
    return pd.DataFrame(columns, copy=False)


def _columns_of(model: Model, terms: str | Sequence[str]) -> np.ndarray:
    """Each term is named as in `anova()`, or with its variables in another order."""
    design = model.design
    known = {":".join(term) or "Intercept": term for term in design.order}
    spellings = {frozenset(name.replace(" ", "").split(":")): name for name in known}
    columns = [np.arange(0)]
    for typed in [terms] if isinstance(terms, str) or not np.iterable(terms) else terms:
        name = spellings.get(frozenset(str(typed).replace(" ", "").split(":")), typed)
        columns.append(design.columns_of(known[one_of("terms", name, known)]))
    return np.unique(np.concatenate(columns))


def _profile_limits(model: Model, chosen: Chosen, estimate: np.ndarray, level: float) -> np.ndarray:
    if option := model.estimator.option:
        raise ClusterGLMError(
            f"Profile intervals follow the plain likelihood, so they do not go with {option}. "
            'Use interval="wald".'
        )
    model.training("A profile interval")
    profiles = Profiles(model, model.coefficients.as_written()[chosen], estimate, by_score=False)
    if profiles.obstacle:
        raise ClusterGLMError(f'Here {profiles.obstacle}. Choose terms=, or use interval="wald".')
    # As in R, the cut-off is the normal one whether or not the dispersion is estimated.
    return profiles.limits(critical_value(np.inf, level))


def _require_ratios(model: Model) -> None:
    link, is_logged = (
        model.family.link.name,
        model.recipe.response.name.startswith(("log(", "np.log(")),
    )
    if link not in ("log", "logit", "cloglog") and not is_logged:
        raise ClusterGLMError(
            "exponentiate=True gives ratios under a log or logit link, and this model has the "
            f"{link} link. Leave it out."
        )


def for_infinite_coefficients(
    model: Model, level: float = 0.95, chosen: Chosen = slice(None), with_limits: bool = True
) -> np.ndarray:
    """The statistic, lower and upper limit of each coefficient that separation affects."""
    estimate, separated = model.coefficients.reported()
    which = np.arange(len(estimate))[chosen][separated[chosen]]
    if model.estimator.is_robust or model.leakage_note:  # the finding says why
        return np.full((3, len(which)), np.nan)
    if model.saved_inference is not None and level == 0.95:
        return model.saved_inference[:, np.isin(np.flatnonzero(separated), which)]
    critical = critical_value(model.estimator.df, level)
    result = _by_score(model, which, critical)
    if result is None:
        max_count = _get_default_profile_limit(model) if isinstance(chosen, slice) else MAX_PROFILES
        functions = model.coefficients.as_written()[which]
        profiles = Profiles(model, functions, estimate[which], max_count=max_count)
        if profiles.obstacle:
            reason = profiles.obstacle + profiles.remedy
            warn(f"The infinite coefficients have no tests or intervals: {reason}.")
        limits = profiles.limits(critical) if with_limits else np.full((2, len(which)), np.nan)
        result = np.vstack([profiles.statistics(), limits])
    return np.where(np.isnan(estimate[which]), np.nan, result)


def _get_default_profile_limit(model: Model) -> int:
    """Return how many infinite coefficients are refitted when `terms` is not given."""
    level_counts = sorted(len(factor.levels) for factor in model.design.factors.values())
    if len(level_counts) < 2 or level_counts[-2] < _LARGE_FACTOR_LEVELS:
        return MAX_PROFILES
    return max(_MAX_PROFILES_TIMES_LEVELS // sum(level_counts), MAX_CROSSED_PROFILES)


def _by_score(model: Model, which: np.ndarray, critical: float) -> np.ndarray | None:
    """In a model of groups alone, a coefficient is one group or its gap from the reference."""
    groups, link, has_reference = (
        Groupwise.of(model),
        model.family.link,
        model.recipe.formula.intercept,
    )
    if groups is None or (has_reference and link.name not in ("log", "logit")):
        return None
    (factor,) = model.design.factors.values()
    if factor.reduced.chosen is None:
        return None
    levels = np.arange(len(factor.levels))
    reference = np.setdiff1d(levels, factor.reduced.chosen)
    if has_reference:
        levels = np.append(reference, factor.reduced.chosen)

    own = groups.binomial, *groups.at(levels[which])
    with np.errstate(divide="ignore", invalid="ignore"):
        limits = link.of(np.array(score.group_limits(*own, critical)))
    alone = np.vstack([score.group_statistic(*own, link.inverse(np.zeros(1))), limits])
    if not has_reference:
        return alone
    pair = (*own[1:], *groups.at(reference))
    statistic = score.pair_statistic(groups.binomial, *pair)
    gaps = [statistic, *score.pair_limits(groups.binomial, link.name, *pair, critical)]
    return np.where(which > 0, gaps, alone)
