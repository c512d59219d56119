"""Plots of what the groups are like, for many inputs of any kind: a heatmap, and densities."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.errors import ClusterGLMError
from clusterglm.groups.averages import Counts, quantiles, some
from clusterglm.groups.inputs import Input, Inputs
from clusterglm.groups.plots import color, limit_groups, sized_axes
from clusterglm.groups.profiles import Moments, separation
from clusterglm.groups.summary import LabelledRows, as_ranks
from clusterglm.report.numbers import decimals_for, number
from clusterglm.report.plots import PALETTE, plain, styled

MOST_ROWS, MOST_PANELS = 60, 60
FEW_VALUES = 12  # With no more, each value's share is drawn rather than a smooth density.
BINS = 256
DASHES = ("-", "--", ":", "-.")

Side = tuple[LabelledRows, Sequence[Any]]


def heatmap(
    described: Iterable[tuple[Input, list[Moments]]], sizes: pd.Series, ax: Axes | None
) -> Axes:
    """Each group's means and shares, coloured by their distance from the total's."""
    limit_groups(list(sizes.index))
    blocks = [_heatmap_rows(*each) for each in described]
    blocks.sort(key=lambda rows: -np.nan_to_num(separation([each for _, each in rows])))
    every = [row for block in blocks for row in block]
    names, rows = zip(*every[:MOST_ROWS], strict=True)
    z = np.array([(each.mean - each.overall) / (each.overall_sd or np.nan) for each in rows])
    ax = sized_axes(ax, 3.6 + 0.95 * len(sizes), 1.4 + 0.27 * len(rows))
    limit = np.clip(np.nan_to_num(np.abs(z)).max(), 0.5, 2)
    image = ax.imshow(z, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    for (i, j), offset in np.ndenumerate(z):
        mean, ink = rows[i].mean[j], "white" if abs(offset) > 0.6 * limit else "black"
        text = _cell(rows[i], mean)
        ax.text(j, i, "" if np.isnan(mean) else text, ha="center", va="center", size=8, color=ink)
    headings = [f"{textwrap.fill(str(level), 12)}\nn = {n:,.0f}" for level, n in sizes.items()]
    ax.set_xticks(range(len(sizes)), list(map(plain, headings)), size=9)
    ax.set_yticks(range(len(rows)), [plain(_short(name, 40)) for name in names], size=9)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    for edge in np.cumsum([len(block) for block in blocks]):
        if edge < len(rows):
            ax.axhline(edge - 0.5, color="white", linewidth=2)
    if len(every) > len(rows):
        ax.set_xlabel(f"The first {len(rows)} of {len(every):,} rows, by separation")
    label = textwrap.fill("Standard deviations from the total", 8 + 3 * len(rows))
    ax.figure.colorbar(image, ax=ax, label=label, aspect=max(12, 1.5 * len(rows)))
    return ax


def _cell(row: Moments, mean: float) -> str:
    """A share, or a mean to as many decimals as show its row's spread to two digits."""
    if row.sd is None:
        return f"{mean:.0%}"
    is_plain = 1e-3 < row.overall_sd < 1e7
    return f"{mean:z,.{decimals_for(row.overall_sd, 2)}f}" if is_plain else number(mean, 3)


def _heatmap_rows(variable: Input, moments: list[Moments]) -> list[tuple[str, Moments]]:
    if variable.ordered and len(moments) > 2:
        return [(f"{variable.name} (rank 1–{len(moments)})", as_ranks(variable, moments))]
    return [(each.name, each) for each in (moments[1:] if len(moments) == 2 else moments)]


def densities(variables: Inputs, sides: Mapping[str, Side], ax: Axes | None) -> Axes:
    """A panel for each variable and side, with a curve for each group. Returns the first."""
    count = len(variables) * len(sides)
    if count > MOST_PANELS:
        raise ClusterGLMError(
            f"A figure has room for {MOST_PANELS} panels, not {count}. Name fewer in variables=."
        )
    across = len(sides) * int(np.ceil(np.sqrt(count) / len(sides)))
    across = len(sides) if len(sides) > 1 and count <= 10 else across
    down = -(-count // across)
    frame = sized_axes(ax, max(6.4, 2.7 * across + 1), max(4.2, 1.9 * down))
    panels = _panels(frame, down, across, count)
    for place, panel in enumerate(panels):
        variable = variables[place // len(sides)]
        title, (rows, levels) = list(sides.items())[place % len(sides)]
        limit_groups(levels)
        _draw_densities(panel, variable, rows, levels)
        panel.set_title(title if place < across else "", size="medium")
        if place % len(sides):
            panel.sharey(panels[place - 1])
            panel.autoscale(axis="y")
    keyed = panels[across - len(sides) : across]
    _keys(keyed[-1], dict(zip(sides, keyed, strict=True)))
    return panels[0]


def _panels(frame: Axes, down: int, across: int, count: int) -> list[Axes]:
    """Divide the axes' place in their figure."""
    place = frame.get_subplotspec()
    if count == 1:
        return [frame]
    if place is None:
        raise ClusterGLMError("These axes cannot be divided into panels. Name one variable.")
    grid, figure = place.subgridspec(down, across), frame.figure
    frame.remove()
    return [styled(figure.add_subplot(grid[i])) for i in range(count)]


def _draw_densities(ax: Axes, variable: Input, rows: LabelledRows, levels: Sequence[Any]) -> None:
    values = variable.values(rows.data)
    known = (rows.codes >= 0) & ~np.isnan(values)
    distinct = np.arange(len(variable.levels)) if variable.levels else np.unique(values[known])
    is_discrete = bool(variable.levels) or len(distinct) <= FEW_VALUES
    for code, level in enumerate(levels):
        members = known & (rows.codes == code)
        x, counts = values[members], some(rows.counts, members)
        # The space keeps matplotlib from hiding a label that starts with an underscore.
        style: dict[str, Any] = {"color": color(code), "label": f" {plain(level)}"}
        style["linestyle"] = DASHES[code // len(PALETTE) % len(DASHES)]
        if not len(x):
            ax.plot([], [], **style)
        elif is_discrete:
            shares = np.bincount(distinct.searchsorted(x), counts, len(distinct))
            ax.plot(distinct, shares / shares.sum(), marker="o", markersize=3, **style)
        else:
            grid, density = _smoothed(x, counts, distinct[0], distinct[-1])
            ax.plot(grid, density, **style)
            ax.fill_between(grid, density, color=color(code), alpha=0.12, linewidth=0)
    if variable.levels or variable.is_flag:
        names = [_short(str(x), 14) for x in variable.levels or distinct.astype(bool)]
        slant = len(names) * max(map(len, names)) > 24
        ax.set_xticks(
            distinct,
            list(map(plain, names)),
            rotation=30 * slant,
            ha="right" if slant else "center",
        )
    ax.tick_params(labelsize=8)
    ax.set_xlabel(plain(_short(variable.name, 34)))
    ax.set_ylabel("Share" if is_discrete else "Density", size=8)


def _smoothed(
    x: np.ndarray, counts: Counts, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel density at Silverman's width, reflected at the ends of the data."""
    from scipy.ndimage import gaussian_filter1d

    heights, edges = np.histogram(x, BINS, (low, high), weights=counts, density=True)
    spread = min(x.std(), np.ptp(quantiles(x, counts, [0.25, 0.75])) / 1.34) or x.std()
    width = 0.9 * spread * len(x) ** -0.2 / (edges[1] - edges[0])
    return (edges[1:] + edges[:-1]) / 2, gaussian_filter1d(heights, max(width, 2))


def _keys(beside: Axes, panels: Mapping[str, Axes]) -> None:
    """One legend, which lists both sides' groups if their names differ."""
    from matplotlib.lines import Line2D

    lines = {title: list(panel.lines) for title, panel in panels.items()}
    if len({tuple(line.get_label() for line in each) for each in lines.values()}) == 1:
        handles = next(iter(lines.values()))
    else:
        handles = [x for t, each in lines.items() for x in (Line2D([], [], ls="", label=t), *each)]
    beside.figure.legend(handles=handles, title="Group", loc="outside right upper", frameon=False)


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
