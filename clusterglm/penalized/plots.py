"""The pictures of a lasso: its cross-validation curve, its paths, and performance against α."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
lazy from matplotlib.axes import Axes

from clusterglm.report import Table
from clusterglm.report.plots import PALETTE, axes, plain

NAMED_PATHS = 7
COUNTS_SHOWN = 8
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def curve(cv: Table, marks: Mapping[str, float], ax: Axes | None) -> Axes:
    ax, frame = axes(ax), cv.to_frame()
    ax.errorbar(
        frame["lambda"],
        frame["estimate"],
        frame["std_error"],
        fmt="o",
        markersize=3,
        color=PALETTE[0],
        ecolor="0.75",
        elinewidth=1,
        label="± 1 SE",
    )
    ax.set_ylabel(cv.title)
    _lambda_axis(ax, frame["lambda"].to_numpy(), frame["nonzero"].to_numpy(), marks)
    ax.legend(**BESIDE)
    return ax


def paths(coefficients: pd.DataFrame, marks: Mapping[str, float], ax: Axes | None) -> Axes:
    """Every feature that enters, with the first few to do so in colour and named."""
    ax, lambdas, selected = axes(ax), coefficients.index.to_numpy(), coefficients.to_numpy() != 0
    order = np.lexsort([-coefficients.abs().max().to_numpy(), selected.argmax(axis=0)])
    lines = []
    if len(order) > NAMED_PATHS:
        ax.plot(lambdas, coefficients.iloc[:, order[NAMED_PATHS:]], color="0.78", linewidth=0.7)
    for j, colour in zip(order[:NAMED_PATHS], PALETTE, strict=False):
        name = plain(coefficients.columns[j])
        lines += ax.plot(lambdas, coefficients.iloc[:, j].to_numpy(), color=colour, label=name)
    ax.set_ylabel("Coefficient")
    lines += _lambda_axis(ax, lambdas, selected.sum(axis=1), marks)
    ax.legend(handles=lines, **BESIDE)
    return ax


def alphas(cv: Table, chosen: float, others: Mapping[str, float], ax: Axes | None) -> Axes:
    ax, frame = axes(ax), cv.to_frame()
    ax.plot(frame["alpha"], frame["all_groups"], "o-", color=PALETTE[0], label="pretrain")
    for (name, value), colour, style in zip(
        others.items(), PALETTE[1:], ["--", "-."], strict=False
    ):
        ax.axhline(value, color=colour, linestyle=style, label=name)
    ax.axvline(chosen, color="0.3", linestyle=":", label=f"chosen α = {chosen:g}")
    ax.set_xlabel("α (0 leans most on the overall model, 1 ignores it)")
    ax.set_ylabel(cv.title)
    ax.legend()
    return ax


def _lambda_axis(ax: Axes, lambdas: ndarray, counts: ndarray, marks: Mapping[str, float]) -> list:
    """A log scale with the number of features along the top. Returns the marks' lines."""
    if lambdas[-1] > 0:
        ax.set_xscale("log")
    else:  # a log scale has no place for zero
        ax.set_xscale("symlog", linthresh=lambdas[lambdas > 0].min(initial=1))
    ax.set_xlabel("λ")
    shown = np.unique(np.linspace(0, len(lambdas) - 1, COUNTS_SHOWN).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(lambdas[shown], [str(count) for count in counts[shown]])
    top.minorticks_off()
    top.set_xlabel("Features selected")
    return [
        ax.axvline(value, color="0.3", linestyle=style, linewidth=1, label=f"λ {name}")
        for (name, value), style in zip(marks.items(), ["--", ":"], strict=True)
    ]
