"""Each group's own estimate, with its interval, its size and its unadjusted value."""

from typing import Any

import numpy as np
import pandas as pd

from clusterglm.contrasts.captions import footnotes, title
from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.listing import listed
from clusterglm.contrasts.result import Contrast
from clusterglm.contrasts.unadjusted import list_filters, summarize_rows
from clusterglm.inference.wald import critical_value
from clusterglm.report.numbers import number

_MAX_LISTED_VALUES = 4


def per_group(estimates: Estimates, level: float) -> Contrast:
    scale, link, groups = estimates.scale, estimates.link, estimates.listing.group
    df = estimates.df_of(None)
    critical = critical_value(df, level)
    value, slope = scale.of(link, estimates.eta)
    n, raw = summarize_rows(estimates)
    with np.errstate(all="ignore"):
        std_error = np.abs(slope) * estimates.std_error
        limits = scale.transform.of(estimates.mean_limits(np.arange(len(value)), critical))
        raw = scale.transform.of(link.inverse(raw) if estimates.transformation else raw)
        if link is scale.transform:  # not by way of a probability that may round to 1
            limits = np.where(
                estimates.separated, limits, value + critical * std_error * np.array([[-1], [1]])
            )
    numbers = {"estimate": value, "std_error": std_error}
    if isinstance(df, np.ndarray):
        numbers["df"] = np.where(np.isnan(std_error), np.nan, df)
    numbers |= {"conf_low": limits[0], "conf_high": limits[1]}
    credibility = estimates.basis.estimator.credibility(estimates.gradient)
    if (
        len(estimates.basis.design.variables) > 1 or credibility is not None
    ) and estimates.grid.factors.keys() >= set(estimates.grid.focus):
        numbers["raw"] = raw
    if credibility is not None:
        numbers["credibility"] = credibility
    columns = estimates.listing.label_columns() | {"n": np.where(groups < 0, 0, n[groups])}
    columns |= {name: listed(values, groups) for name, values in numbers.items()}
    made = "" if link is scale.transform else f", made on the {link.name} scale"
    estimates.note_blindness(estimates.eta, estimates.std_error)
    note = f"{100 * level:g}% confidence intervals{made}."
    note += _describe_rows(estimates.grid, n, "raw" in numbers)
    note += " credibility is the weight on the group's own data." * (credibility is not None)
    frame = pd.DataFrame(columns, copy=False)
    return Contrast(title(estimates), frame, [note, *footnotes(estimates)], scale, level, estimates)


def _describe_rows(grid: Grid, n: np.ndarray, has_raw: bool) -> str:
    """Return the sentences that say which rows `n` and `raw` summarize."""
    text = " raw is the group's unadjusted value." if has_raw else ""
    if np.isnan(n).all():
        return text
    if conditions := [_describe_filter(name, grid.fixed[name]) for name in list_filters(grid)]:
        columns = "n and raw are" if has_raw else "n is"
        text += f" {columns} for the rows with {' and '.join(conditions)}."
    if has_raw and (n == 0).any():
        text += " Where n is 0, no row has those values, so raw is NaN."
    return text


def _describe_filter(name: str, values: list[Any]) -> str:
    if len(values) > _MAX_LISTED_VALUES:
        return f"one of the {len(values):,} values of {name} in at="
    texts = [number(value) if isinstance(value, float) else str(value) for value in values]
    return f"{name} = {' or '.join(texts)}"
