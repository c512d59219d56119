"""A contrast as a picture: one line for each row, with its estimate and its interval."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.contrasts.scales import Scale
from clusterglm.errors import ClusterGLMError
from clusterglm.report.numbers import number
from clusterglm.report.plots import PALETTE, axes, plain

MOST_LABELLED = 60
MOST_DRAWN = 2_000
MOST_LINES = 28
NAMED = 5
_BESIDE: dict[str, Any] = {"frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}


def plot(
    frame: pd.DataFrame,
    title: str,
    caption: str,
    scale: Scale,
    by_count: int,
    nulls: list[float],
    ax: Axes | None = None,
) -> Axes:
    """Draw group estimates, or a forest plot of comparisons, and return the axes.

    The first `by_count` columns are those of by=, and `nulls` the values tested against. Rows too
    many to label are drawn in order of their estimates, and the extremes are named.
    """
    by = frame.iloc[:, :by_count]
    naming = [
        name for name in frame.columns[by_count : list(frame).index("estimate")] if name != "n"
    ]
    colours = by.groupby(list(by), sort=False).ngroup() if by.size else np.zeros(len(frame), int)
    rows = frame.assign(**{"(colour)": colours})
    labelled = len(rows) <= MOST_LABELLED
    if "(letters)" in frame and not labelled:
        raise ClusterGLMError(
            f"Letters can be drawn for {MOST_LABELLED} groups. Choose some with at=, or print "
            "the comparison's letters()."
        )
    is_ours, ax = ax is None, axes(ax)
    if is_ours and labelled:
        ax.figure.set_figheight(1.5 + 0.24 * max(len(rows), 4))  # type: ignore[union-attr]
    if labelled:
        places = np.arange(len(rows)) + np.asarray(colours) / 2
        labels = [_label(row, list(by), naming, scale) for row in frame.to_dict("records")]
        ax.set_yticks(places, [*map(plain, labels)])
        ax.tick_params(axis="y", length=0)
    else:
        rows = rows.dropna(subset="estimate").sort_values("estimate", ascending=False)
        count = len(rows)
        places = np.linspace(0, count - 1, min(count, MOST_DRAWN)).round()
        rows = rows.iloc[places.astype(int)]
        some = f"{len(rows):,} of " if len(rows) < count else ""
        ax.set(yticks=[], ylabel=f"{some}{count:,} estimates, in order of size")
        _name_extremes(ax, rows, lambda row: _label(row, list(by), naming, scale))
    last = places.max(initial=0)
    ax.set_ylim(last + 0.6 + last / 100, -0.6 - last / 100)
    ax.grid(False, axis="y")

    for value in nulls:
        ax.axvline(value, color="0.45", linewidth=0.9, linestyle="--")
    values = rows.reindex(columns=["conf_low", "estimate", "conf_high"]).to_numpy(float)
    raw = rows["raw"].to_numpy(float) if {"raw", "credibility"} <= set(rows) else np.zeros(0)
    edges = _set_axis(ax, np.concatenate([values.ravel(), nulls, raw]), scale.is_ratio)
    if not np.isnan(raw).all():
        _shrinkage(ax, places, raw.clip(*edges), values[:, 1], labelled)
    # Without yellow, which is too faint for a thin line.
    inks = np.array(PALETTE[:-1])[rows["(colour)"] % (len(PALETTE) - 1)]
    _draw(ax, places, values, inks, edges, labelled)
    if labelled and "(letters)" in frame:
        style: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center"}
        for place, letters in zip(places, frame["(letters)"], strict=True):
            ax.text(1.01, place, letters, **style)
    _head(ax, title, caption)
    ax.set_xlabel(_quantity(scale) + (" (log scale)" if scale.is_ratio else ""))
    return ax


def interaction_plot(
    frame: pd.DataFrame,
    title: str,
    caption: str,
    scale: Scale,
    by_count: int,
    factors: int,
    is_covariate: bool,
    ax: Axes | None,
) -> Axes:
    """The first factor along x, and a line for each combination of the others and of by=.

    If it `is_covariate`, its values are drawn to scale, so that a straight line stays straight.
    """
    along, ax = frame.columns[by_count], axes(ax)
    lines = [*frame.columns[by_count + 1 : by_count + factors], *frame.columns[:by_count]]
    places, levels = pd.factorize(frame[along])
    ticks = levels.to_numpy(float) if is_covariate else np.arange(len(levels))
    each = frame.assign(**{"(place)": ticks[places]}).groupby(lines, sort=False)
    if each.ngroups > MOST_LINES:
        raise ClusterGLMError(
            f"That is {each.ngroups:,} lines, and at most {MOST_LINES} can be told apart. Put the "
            "factor with most levels first, or choose some with at=."
        )
    is_curve = len(levels) > 12 and levels.dtype.kind in "if"
    step = np.ptp(ticks) / (len(ticks) - 1) if len(ticks) > 1 else 1
    handles, names = [], []
    for i, (key, line) in enumerate(each):
        rows = line.sort_values("(place)")
        ink, marker = PALETTE[i % (len(PALETTE) - 1)], "osD^"[i // (len(PALETTE) - 1)]
        low, value, high = rows[["conf_low", "estimate", "conf_high"]].to_numpy(float).T
        dodge = 0.25 * step * ((i + 0.5) / each.ngroups - 0.5)
        x = rows[along] if is_curve else rows["(place)"] + dodge
        handles += ax.plot(x, value, color=ink, marker="" if is_curve else marker, linewidth=1.4)
        if is_curve:
            ax.fill_between(x, low, high, color=ink, alpha=0.15, linewidth=0)
        else:
            ax.vlines(x, low, high, color=ink, linewidth=1.2)
        for place, top, letters in zip(x, high, rows.get("(letters)", ()), strict=False):
            ax.annotate(
                letters, (place, top), (0, 2), textcoords="offset points", ha="center", color=ink
            )
        names.append(plain(", ".join(map(_short, key))))
    ax.legend(handles, names, title=plain(", ".join(lines)), **_BESIDE)
    if not is_curve:
        shown = np.arange(0, len(levels), len(levels) // 40 + 1)
        is_long = sum(len(str(level)) + 2 for level in levels) > 60
        ax.set_xticks(
            ticks[shown], [plain(_short(x)) for x in levels[shown]], rotation=90 * is_long
        )
        ax.set_xlim(ticks.min() - step / 2, ticks.max() + step / 2)
        ax.grid(False, axis="x")
    ax.set(xlabel=plain(along), ylabel=_quantity(scale))
    _head(ax, title, caption)
    return ax


def _head(ax: Axes, title: str, caption: str) -> None:
    """The title, and under it what the lines are."""
    ax.set_title(plain(textwrap.fill(title, 60)), pad=6 + 10 * len(caption.splitlines()))
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
    ax.annotate(
        plain(caption), (0.5, 1), (0, 3), ha="center", va="bottom", size=8, color="0.35", **place
    )


def _shrinkage(
    ax: Axes, places: np.ndarray, raw: np.ndarray, pooled: np.ndarray, labelled: bool
) -> None:
    """Each group's own value, and how far pooling moved it."""
    style: dict[str, Any] = {"facecolors": "white", "edgecolors": PALETTE[1], "zorder": 4}
    ax.scatter(raw, places, 24 if labelled else 4, label="raw", **style)
    if labelled:
        ax.hlines(places, raw, pooled, PALETTE[1], ":", linewidth=1, zorder=2.5)
    ax.scatter([], [], 30, PALETTE[0], label="pooled")
    ax.legend(handletextpad=0.1, **_BESIDE)


def _name_extremes(ax: Axes, rows: pd.DataFrame, label: Callable[[dict[Any, Any]], str]) -> None:
    """The highest are listed in the empty corner at the top left, and the lowest opposite."""
    ends = (
        ("Highest", rows.head(NAMED), (0.02, 0.98), "left", "top"),
        ("Lowest", rows.tail(NAMED), (0.98, 0.02), "right", "bottom"),
    )
    for word, some, corner, ha, va in ends:
        names = [f"{label(row)}: {number(row['estimate'], 3)}" for row in some.to_dict("records")]
        text = plain("\n".join([word, *names]))
        ax.text(*corner, text, transform=ax.transAxes, ha=ha, va=va, size=8, color="0.25")


def _label(row: dict[Any, Any], by: list[str], naming: list[str], scale: Scale) -> str:
    within = ", ".join(f"{name} = {_short(row[name])}" for name in by)
    joint = ", " if "versus" not in naming else " / " if scale.is_ratio else " − "
    label = joint.join(_short(row[key]) for key in naming)
    return f"{within}:  {label}" if by and label else within or label or "overall"


def _short(label: object, most: int = 28) -> str:
    text = str(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _quantity(scale: Scale) -> str:
    return {"Probabilities": "Probability", "Log odds": "Log odds"}.get(
        scale.title, scale.title.removesuffix("s")
    )


def _set_axis(ax: Axes, values: np.ndarray, is_ratio: bool) -> np.ndarray:
    """Make room for the finite values, and return the two places where arrows end."""
    from matplotlib import ticker

    with np.errstate(divide="ignore"):
        values = np.log(values) if is_ratio else values
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    span = high - low or max(abs(high), 1) * 4
    edges = np.array([low, high]) + span * np.where(
        [-np.inf in values, np.inf in values], [-0.2, 0.2], [-0.02, 0.02]
    )
    limits = edges + span * np.array([-0.03, 0.03])
    if is_ratio:
        decades = np.ptp(limits) / np.log(10)
        edges, limits = np.exp(np.clip([edges, limits], -300, 300))
        ax.set_xscale("log")
        steps = ticker.LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,))
        ax.xaxis.set_major_locator(steps if decades > 1 else ticker.MaxNLocator(7, steps=[1, 2, 5]))
        ax.xaxis.set_major_formatter(lambda x, _: number(x))
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.set_xlim(*limits)
    return edges


def _draw(
    ax: Axes,
    places: np.ndarray,
    values: np.ndarray,
    inks: np.ndarray,
    edges: np.ndarray,
    labelled: bool,
) -> None:
    """A dot and a line for each row; whatever is infinite, or a ratio of 0, ends in an arrow."""
    low, estimate, high = values.clip(*edges).T
    ax.hlines(
        places,
        low,
        high,
        list(inks),
        linewidth=1.6 if labelled else 0.6,
        alpha=1 if labelled else 0.3,
    )
    inside = estimate == values[:, 1]
    ax.scatter(estimate[inside], places[inside], 30 if labelled else 5, inks[inside], zorder=3)
    for beyond, edge, head in (
        (values < edges[0], edges[0], "<"),
        (values > edges[1], edges[1], ">"),
    ):
        at = beyond.any(axis=1)
        ax.scatter(
            np.full(at.sum(), edge), places[at], 40 if labelled else 8, inks[at], marker=head
        )
    if not labelled:
        return
    style: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "size": 8, "color": "0.35"}
    for place, value in zip(places[~inside], values[~inside, 1], strict=True):
        words = "estimate " + number(value).replace("inf", "∞").replace("-", "−")
        if np.isnan(value):
            ax.text(0.02, place, "not estimable", va="center", **style)
        elif value < edges[0]:
            ax.text(0.05, place - 0.08, words, va="bottom", **style)
        else:
            ax.text(0.95, place - 0.08, words, va="bottom", ha="right", **style)
