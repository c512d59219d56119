"""Drawings of structure: a hierarchy's dendrogram with its cut, and a regression tree."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.errors import ClusterGLMError
from clusterglm.groups.cart import Node
from clusterglm.groups.plots import color, sized_axes
from clusterglm.report.numbers import number
from clusterglm.report.plots import axes, plain

MOST_ROWS_DRAWN, FOLDED_BRANCHES = 60, 30
MOST_LEAVES = 64
GREY = "0.45"


def dendrogram(
    merges: np.ndarray,
    height: float,
    codes: np.ndarray,
    levels: Sequence[Any],
    names: pd.Index | None,
    ax: Axes | None,
) -> Axes:
    """The last merges, coloured by cluster below the cut. A folded branch shows its size."""
    from matplotlib.lines import Line2D
    from scipy.cluster import hierarchy

    n, k = len(codes), codes.max() + 1
    owner = codes.tolist()  # The cluster of each row, then of each merge below the cut.
    for child in merges[: n - k, 0].astype(int).tolist():
        owner.append(owner[child])

    def name(branch: int) -> str:
        if branch < n and n <= MOST_ROWS_DRAWN and names is not None:
            return plain(names[branch])
        return "1" if branch < n else f"{merges[branch - n, 3]:.0f}"

    ax = axes(ax)
    hierarchy.dendrogram(
        merges,
        n if n <= MOST_ROWS_DRAWN else FOLDED_BRANCHES,
        "lastp",
        ax=ax,
        leaf_label_func=name,
        leaf_rotation=90,
        leaf_font_size=6 if 40 < n <= MOST_ROWS_DRAWN else 8,
        link_color_func=lambda merge: color(owner[merge]) if merge < len(owner) else GREY,
    )
    cut = ax.axhline(height, color="black", linestyle="--", linewidth=1)
    ax.set_ylim(0, 1.05 * max(height, merges[-1, 2]) or 1)
    ax.grid(False, axis="x")
    ax.set_ylabel("Height")
    if n > MOST_ROWS_DRAWN or names is None:
        ax.set_xlabel("Rows in each branch")
    keys = {_title(levels[code]): Line2D([], [], color=color(code)) for code in range(k * (k <= 8))}
    keys[f"Cut at {number(height, 3)}"] = cut
    ax.legend(keys.values(), keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def tree(
    nodes: Sequence[Node],
    splits: Sequence[str],
    outcomes: Sequence[str],
    levels: Sequence[Any],
    title: str,
    ax: Axes | None,
) -> Axes:
    """Leaves from left to right in the order of their labels, each node under its condition."""
    leaves = [node.number for node in nodes if node.variable is None]
    if len(leaves) > MOST_LEAVES:
        raise ClusterGLMError(
            f"A drawing has room for {MOST_LEAVES} leaves, not {len(leaves):,}. "
            "Lower max_depth, or read .rules."
        )
    depth = max(leaves).bit_length() - 1
    ax = sized_axes(ax, max(6.4, 1.3 * len(leaves)), max(3, 1.1 * depth + 1.2))
    x = {leaf: float(position) for position, leaf in enumerate(leaves)}
    for node, split, outcome in reversed(list(zip(nodes, splits, outcomes, strict=True))):
        i, y = node.number, 1 - node.number.bit_length()
        text = f"n = {node.n:,}\n{plain(outcome)}"
        box = {
            "boxstyle": "round,pad=0.35",
            "facecolor": "white",
            "edgecolor": GREY,
            "linewidth": 1,
        }
        if node.variable is None:
            text = f"{_title(levels[leaves.index(i)])}\n{text}"
            box |= {"edgecolor": color(leaves.index(i)), "linewidth": 2}
        else:
            low, high = x[2 * i], x[2 * i + 1]
            x[i] = (low + high) / 2
            ax.plot([low, low, high, high], [y - 1, y, y, y - 1], color=GREY, linewidth=1)
        ax.text(x[i], y, text, ha="center", va="center", size=8, bbox=box)
        if i > 1:
            words = plain(textwrap.fill(split.replace(",", ", "), 20, max_lines=3, placeholder="…"))
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            ax.text(x[i], y + 0.53, words, ha="center", va="center", size=8, bbox=backing)
    ax.set(xlim=(-0.5, len(leaves) - 0.5), ylim=(-depth - 0.35, 0.35))
    ax.set_title(plain(title), size="medium")
    ax.set_axis_off()
    return ax


def _title(level: Any) -> str:
    return plain(level) if isinstance(level, str) else f"Group {level}"
