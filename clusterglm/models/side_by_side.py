"""Several fits in one table, as a paper prints them: a column each, with their measures below."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError
from clusterglm.inference.estimators import WITHHELD_ERRORS
from clusterglm.models import wording
from clusterglm.models.fit import Fit, model_of
from clusterglm.models.mixed.model import MixedModel
from clusterglm.report import Table, numbers

_MEASURES = {
    "nobs": "Rows",
    "r_squared": "R-squared",
    "adj_r_squared": "Adjusted R-squared",
    "sigma": "Residual SD",
    "deviance": "Deviance",
    "log_likelihood": "Log likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_KEPT = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]


def model_table(
    fits: Iterable[Fit] | Mapping[Any, Fit],
    *,
    exponentiate: bool = False,
    intervals: bool = False,
    level: float = 0.95,
    labels: Mapping[str, str] | None = None,
) -> Table:
    """Set models side by side: each term's estimate and standard error, then measures of fit.

    Parameters
    ----------
    fits : list or dict of Fit
        A dict's keys head the columns. Loaded fits will do.
    exponentiate : bool
        Give odds or rate ratios, with standard errors on the scale of the ratio.
    intervals : bool
        Show confidence intervals in place of standard errors.
    level : float
    labels : dict, optional
        Words to print for the data's columns, as in `Fit.table`.

    Returns
    -------
    Table
        ``to_frame()`` has the unrounded numbers: ``term``, ``statistic`` and a column per model.

    Examples
    --------
    >>> event = [row < count for count in (18, 12, 6) for row in range(30)]
    >>> events = {"cluster": sorted("ABC" * 30), "event": event}
    >>> fit = cg.glm("event ~ cluster", events, "binomial")
    >>> cg.model_table({"groups": fit}, exponentiate=True, intervals=True)
    Models of event
    ...
    cluster: C vs A     0.17**
                       (0.05–0.53)
    ...
    """
    named = _named(fits)
    models = {name: model_of(fit) for name, fit in named.items()}
    labels = wording.checked_labels(labels, models.values())
    terms = {name: _terms(name, fit, exponentiate, level, labels) for name, fit in named.items()}
    measures = pd.DataFrame({name: fit.glance() for name, fit in named.items()})
    measures = measures.reindex(list(_MEASURES)).dropna(how="all")
    responses = dict.fromkeys(wording.response_name(model, labels) for model in models.values())
    below = f"{100 * level:g}% confidence intervals" if intervals else "Standard errors"
    notes = [
        f"{below} are in brackets.",
        "*** p < 0.001, ** p < 0.01, * p < 0.05.",
        *(f"{name}: {wording.about(model)}" for name, model in models.items()),
    ]
    if exponentiate:
        kinds = " or ".join(dict.fromkeys(map(wording.ratio_name, models.values())))
        notes.append(
            f"Each estimate is the {kinds}. An intercept, or a level fitted without one, is a "
            "baseline instead."
        )
    if any(frame["estimate"].isna().any() for frame in terms.values()):
        notes.append(wording.UNDETERMINED)
    if any(model.estimator.covariance.withheld is not None for model in models.values()):
        notes.append(WITHHELD_ERRORS.replace("NaN:", "No error or stars:"))
    if any(isinstance(model, MixedModel) and model.is_reml for model in models.values()):
        notes.append(
            "A REML likelihood, AIC or BIC compares only where the fixed terms are the same."
        )
    if len(responses) > 1 or measures.loc["nobs"].nunique() > 1:
        notes.append("The models differ in rows or response, so their measures cannot be compared.")
    shown = _estimate_rows(list(terms.values()), intervals, exponentiate)
    shown += [[_MEASURES[str(key)], *_measure(key, row)] for key, row in measures.iterrows()]
    return Table(
        f"Models of {', '.join(responses)}",
        _unrounded(terms, measures),
        notes,
        shown=pd.DataFrame(shown, columns=["term", *terms]),
    )


def _unrounded(terms: dict[str, pd.DataFrame], measures: pd.DataFrame) -> pd.DataFrame:
    """Under the coefficients' own names."""
    order = list(dict.fromkeys(term for frame in terms.values() for term in frame.index))
    stacked = [frame.reindex(order)[_KEPT].to_numpy().ravel() for frame in terms.values()]
    frame = pd.DataFrame(np.vstack([np.column_stack(stacked), measures]), columns=list(terms))
    statistic = _KEPT * len(order) + list(measures.index)
    term = [*np.repeat(order, len(_KEPT)).tolist(), *["(model)"] * len(measures)]
    frame.insert(0, "statistic", statistic, allow_duplicates=True)
    frame.insert(0, "term", term, allow_duplicates=True)
    return frame


def _named(fits: Any) -> dict[str, Fit]:
    if not isinstance(fits, Mapping):
        listed = fits if isinstance(fits, Iterable) else [fits]
        fits = {f"({position})": fit for position, fit in enumerate(listed, start=1)}
    named = {str(name): fit for name, fit in fits.items()}
    if not named or len(named) < len(fits):
        raise ClusterGLMError("Give at least one fit: a list, or a dict with distinct names.")
    return named


def _terms(
    name: str, fit: Fit, exponentiate: bool, level: float, labels: wording.Labels
) -> pd.DataFrame:
    try:
        frame = fit.tidy(exponentiate=exponentiate, level=level).set_index("term")
    except ClusterGLMError as error:
        raise ClusterGLMError(f"Model {name}: {error}") from error
    if exponentiate:  # the delta method: d exp(b) = exp(b) db
        frame["std_error"] *= frame["estimate"]
    return frame.assign(label=wording.coefficient_names(model_of(fit), labels))


def _estimate_rows(frames: list[pd.DataFrame], intervals: bool, is_ratio: bool) -> list[list[str]]:
    """For each coefficient, a row of estimates with stars, and the row beneath."""
    models = [dict(zip(f["label"], f[_KEPT].to_numpy().tolist(), strict=True)) for f in frames]
    rows = []
    for label in dict.fromkeys(label for model in models for label in model):
        limits = [model[label][3:] for model in models if label in model]
        decimals, above, beneath = numbers.decimals_beside(limits, is_ratio), [label], [""]
        for model in models:
            if label not in model:
                above, beneath = [*above, ""], [*beneath, ""]
                continue
            estimate, std_error, p_value, low, high = model[label]
            stars = "*" * sum(p_value < cut for cut in (0.05, 0.01, 0.001))
            error = "" if np.isnan(std_error) else f"({numbers.fixed(std_error, decimals)})"
            above.append(numbers.fixed(estimate, decimals, is_ratio) + stars)
            beneath.append(numbers.interval(low, high, decimals, is_ratio) if intervals else error)
        rows += [above, beneath]
    return rows


def _measure(key: Any, values: pd.Series) -> list[str]:
    write = {"nobs": "{:,.0f}", "r_squared": "{:z.3f}", "adj_r_squared": "{:z.3f}"}.get(key)
    digits = 4 if key == "sigma" else 5
    return [
        "" if np.isnan(x) else write.format(x) if write else numbers.number(x, digits)
        for x in values
    ]
