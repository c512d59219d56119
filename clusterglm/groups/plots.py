"""Plots of rows by group, and of the choice of k. They draw; they know nothing of methods."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.data.row_order import find_canonical_order
from clusterglm.errors import ClusterGLMError
from clusterglm.groups.inputs import Inputs
from clusterglm.groups.rule import Rule
from clusterglm.groups.summary import LabelledRows
from clusterglm.report.plots import PALETTE, axes, plain

# Seven shapes against eight colours: no two of the first 56 groups look alike.
MARKERS = "os^DvPX"
MOST_GROUPS = 56
MOST_POINTS = 10_000
CRITERIA = {
    "wss": "Within-cluster sum of squares",
    "silhouette": "Mean silhouette",
    "gap": "Gap statistic",
    "stability": "Stability of the least stable cluster",
    "bic": "BIC",
}


def color(code: int) -> str:
    """A group has the same colour in every plot."""
    return PALETTE[code % len(PALETTE)]


def of_rows(
    kind: str,
    rule: Rule,
    rows: LabelledRows,
    named: Inputs,
    levels: Sequence[Any],
    ax: Axes | None,
) -> Axes:
    """A scatter plot or box plots, of the `named` columns or else of the inputs."""
    labels = pd.Series(pd.Categorical.from_codes(rows.codes, pd.Index(map(plain, levels))))
    shown = named or tuple(each for each in rule.inputs if not each.is_nominal)
    is_mixed = rule.missing == "partial" or any(each.levels for each in rule.inputs)
    # Only a space that was learned, which has shares, can place categories and gaps.
    if kind == "scatter" and is_mixed and not named and rule.space.shares is not None:
        x = rows.points(rule)[0].filled
        if x.shape[1] > 1:
            return scatter(_components(x), labels[rows.codes >= 0].reset_index(drop=True), ax)
    if not shown or any(each.is_nominal for each in shown):
        raise ClusterGLMError(
            f"plot({kind!r}) draws numeric variables only. Name some in variables=; "
            'plot("profile") and plot("densities") show the shares of categories.'
        )
    values = pd.DataFrame({x.name: x.values(rows.data) + bool(x.levels) for x in shown})
    if kind == "scatter" and len(shown) > 1:
        return scatter(values, labels, ax)
    return distributions(values, labels, ax)


def _components(x: np.ndarray) -> pd.DataFrame:
    centered = x - x.mean(axis=0)
    variances, directions = np.linalg.eigh(centered.T @ centered)
    shares = variances[::-1][:2] / (variances.sum() or 1)
    names = [f"Principal component {i} ({s:.0%} of variance)" for i, s in enumerate(shares, 1)]
    return pd.DataFrame(centered @ directions[:, ::-1][:, :2], columns=names)


def scatter(values: pd.DataFrame, labels: pd.Series, ax: Axes | None) -> Axes:
    """Two variables, or the first two principal components of more, with each group's mean."""
    values, codes, levels = _drawable(values, labels.where(values.notna().all(axis=1)))
    order = find_canonical_order([*values.to_numpy().T, codes], len(codes))
    values, codes, ax = values.iloc[order], codes[order], axes(ax)
    if values.shape[1] > 2:
        values = _components(_z_scores(values).to_numpy())
    xy = values.to_numpy()
    shown = np.random.default_rng(0).permutation(len(xy)) < MOST_POINTS
    crowded, means = len(xy) > 1_000, []
    for code in np.unique(codes):
        style: dict[str, Any] = {"color": color(code), "marker": MARKERS[code % len(MARKERS)]}
        x, y = xy[shown & (codes == code)].T
        ax.scatter(x, y, s=6 if crowded else 20, alpha=0.4 if crowded else 0.7, lw=0, **style)
        x, y = xy[codes == code].mean(axis=0)
        means.append(ax.scatter(x, y, s=90, ec="black", zorder=3, label=levels[code], **style))
    ax.set(xlabel=plain(values.columns[0]), ylabel=plain(values.columns[1]))
    if not shown.all():
        ax.set_title(f"A random {MOST_POINTS:,} of {len(xy):,} rows", loc="left", size="medium")
    _legend(ax, means, "Group mean")
    return ax


def distributions(values: pd.DataFrame, labels: pd.Series, ax: Axes | None) -> Axes:
    """A box for each group: of one variable in its own units, or of several as z-scores."""
    values, codes, levels = _drawable(values, labels)
    ax = sized_axes(ax, min(max(6.4, 0.16 * values.shape[1] * len(levels)), 24), 4.2)
    alone = values.shape[1] == 1
    table = (values if alone else _z_scores(values)).to_numpy()
    step, places, handles = 0.8 / len(levels), np.arange(table.shape[1]), []
    for code in np.unique(codes):
        boxes = ax.boxplot(
            [x[~np.isnan(x)] for x in table[codes == code].T],
            positions=[code] if alone else places - 0.4 + (code + 0.5) * step,
            widths=0.6 if alone else 0.8 * step,
            patch_artist=True,
            manage_ticks=False,
            label=levels[code],
            boxprops={"facecolor": (color(code), 0.6), "edgecolor": color(code)},
            medianprops={"color": "black"},
            whiskerprops={"color": color(code)},
            showcaps=False,
            flierprops={"marker": ".", "markersize": 3, "markeredgecolor": color(code)},
        )
        handles.append(boxes["boxes"][0])
    names = levels if alone else [plain(name) for name in values.columns]
    slanted = len(names) * max(map(len, names)) > 55
    ax.set_xticks(
        range(len(names)), names, rotation=30 * slanted, ha="right" if slanted else "center"
    )
    ax.grid(False, axis="x")
    ax.set_xlim(-0.5, len(names) - 0.5)
    if alone:
        ax.set(xlabel="Group", ylabel=plain(values.columns[0]))
    else:
        ax.set_ylabel("Standard deviations from the overall mean")
        _legend(ax, handles, "Group")
    return ax


def candidates(table: pd.DataFrame, choices: Mapping[str, int | None], ax: Axes | None) -> Axes:
    """Two criteria against k, on the left and right axes, each with a ring around its choice."""
    ax = axes(ax)
    right = ax.twinx()
    right.spines[["top", "left"]].set_visible(False)
    for code, (side, (column, chosen)) in enumerate(zip((ax, right), choices.items(), strict=True)):
        side.plot(table["k"], table[column], ("o-", "s--")[code], color=color(code), markersize=5)
        if column == "gap":
            side.errorbar(table["k"], table["gap"], table["gap_se"], fmt="none", color=color(code))
        side.set_ylabel(CRITERIA[column], color=color(code))
        word = "elbow" if column == "wss" else "best"
        side.margins(y=0.15)
        for x, y in table.loc[table["k"] == chosen, ["k", column]].dropna().to_numpy():
            side.plot(x, y, "o", markersize=13, fillstyle="none", color=color(code))
            side.annotate(word, (x, y), (8, 7), textcoords="offset points", color=color(code))
    if "wss" in choices:
        ax.set_ylim(bottom=0)
    ax.set_xlabel("Number of clusters, k")
    ax.locator_params(axis="x", integer=True, nbins=12)
    return ax


def _drawable(
    values: pd.DataFrame, labels: pd.Series
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    levels, complete = list(labels.cat.categories), values.notna().any(axis=1) & labels.notna()
    limit_groups(levels)
    if not complete.any():
        raise ClusterGLMError("No row has a label and all of these variables. Plot fewer of them.")
    return values[complete], labels[complete].cat.codes.to_numpy(np.intp), levels


def limit_groups(levels: Sequence[Any]) -> None:
    if len(levels) > MOST_GROUPS:
        raise ClusterGLMError(
            f"A plot can tell at most {MOST_GROUPS} groups apart, not {len(levels):,}. "
            "Use profile()."
        )


def sized_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's axes, or new ones on a figure of so many inches."""
    is_ours, ax = ax is None, axes(ax)
    if is_ours:
        ax.figure.set_size_inches(width, height)  # type: ignore[union-attr]
    return ax


def _z_scores(values: pd.DataFrame) -> pd.DataFrame:
    return (values - values.mean()) / values.std().where(values.max() > values.min(), 1)


def _legend(ax: Axes, handles: Any, title: str) -> None:
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    texts = [f" {handle.get_label()}" for handle in handles]
    ncols = -(-len(texts) // 14)
    ax.legend(
        handles,
        texts,
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=ncols,
    )
