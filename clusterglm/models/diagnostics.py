"""R's four pictures of a fit's residuals: their trend, their shape, their spread and their pull."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from matplotlib.axes import Axes

from clusterglm.errors import ClusterGLMError
from clusterglm.models import prediction
from clusterglm.models.model import Model
from clusterglm.report.plots import GUIDE, PALETTE, panels, plain
from clusterglm.solver.covariance import require_leverage

MOST_POINTS = 5_000
EXTREMES = 50  # at each end of each axis, drawn however many rows there are
NAMED = 3


def plot(model: Model, ax: Any = None) -> np.ndarray:
    """Draw the four panels, and return their axes. The most extreme rows are named by index."""
    rows = _residuals(model)
    four = panels(ax, 4, across=2, size=(4.2, 3.3))
    trend, shape, spread, pull = four.flat
    linear = model.family.is_linear
    fitted = "Fitted value" if linear else f"Linear predictor ({model.family.link.name} scale)"
    residual = "Residual" if linear else "Pearson residual"
    standardized = f"Standardised {'' if linear else 'Pearson '}residual"

    _scatter(trend, rows["eta"], rows["pearson"], rows["pearson"].abs())
    _smooth(trend, rows["eta"], rows["pearson"], linear)
    trend.axhline(0, **GUIDE)
    trend.set(title="Residuals against fitted", xlabel=fitted, ylabel=residual)

    # A row of leverage 1 is fitted exactly, and has no standardised residual.
    rows = rows[np.isfinite(rows["standardized"])]
    _quantiles(shape, rows["standardized"], linear)

    root = rows["scaled"].abs() ** 0.5
    _scatter(spread, rows["eta"], root, root)
    _smooth(spread, rows["eta"], root, linear)
    spread.set(title="Scale and location", xlabel=fitted, ylabel=f"√|{standardized}|")
    spread.set_ylim(bottom=0)

    leverage = rows["leverage"]
    if np.ptp(leverage) < 1e-9 * leverage.max():  # a balanced design
        _scatter(pull, np.arange(len(rows)), rows["scaled"], rows["cooks_distance"])
        pull.set(title="Constant leverage: residuals in order", xlabel="Row")
    else:
        _scatter(pull, leverage, rows["scaled"], rows["cooks_distance"])
        _cook_contours(pull, model.fixed_rank)
        pull.set(title="Residuals against leverage", xlabel="Leverage")
    pull.axhline(0, **GUIDE)
    pull.set_ylabel(standardized)
    for panel in four.flat:
        panel.locator_params(axis="x", nbins=5)
    return four.reshape(2, 2) if ax is None else four


def _residuals(model: Model) -> pd.DataFrame:
    """The fitted rows, except the separated ones, whose linear predictor is infinite."""
    training = model.training("plot()")
    data, block = model.in_memory("plot()")
    eta = model.linear_predictor(block, are_new=False)
    columns = prediction.diagnostics(model)
    with np.errstate(all="ignore"):
        variance = model.family.variance(model.mean_at(eta))
        precision = prediction.spread_over(
            training.used, block.weigh(np.ones(block.size)) / variance
        )
        pearson = columns["residual"] * np.sqrt(precision)
        scaled = pearson / np.sqrt(model.dispersion * (1 - columns["leverage"]))
    columns |= {"eta": prediction.spread_over(training.used, eta)}
    rows = pd.DataFrame(columns | {"pearson": pearson, "scaled": scaled}, data.index, copy=False)
    rows = rows[np.isfinite(rows["eta"]) & np.isfinite(pearson)]
    require_leverage(model.estimator.covariance, "This plot", "the residuals of augment()")
    if not np.isfinite(rows["standardized"]).any():
        raise ClusterGLMError(
            "This model fits every row exactly, so it has no residuals to draw. "
            "Plot a contrast instead, or fit fewer terms."
        )
    return rows


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(-values, min(count, len(values)) - 1)[:count]


def _scatter(ax: Axes, x: Any, y: pd.Series, concern: pd.Series) -> None:
    """All points, or else a random sample and the extremes. Those of most concern are named."""
    labels, x, heights = y.index, np.asarray(x), y.to_numpy()
    named, shown = _largest(concern.to_numpy(), NAMED), np.arange(len(x))
    if len(x) > MOST_POINTS:
        sample = np.random.default_rng(0).choice(len(x), MOST_POINTS, replace=False)
        ends = [_largest(values, EXTREMES) for values in (x, -x, heights, -heights)]
        shown = np.unique(np.concatenate([sample, named, *ends]))
        note = f"a sample of the {len(x):,} rows, and the extremes"
        ax.text(1, 1, note, transform=ax.transAxes, ha="right", va="top", size=7, color="0.35")
    size, alpha = (18, 0.75) if len(shown) <= 300 else (7, 0.35)
    ax.scatter(x[shown], heights[shown], size, PALETTE[0], alpha=alpha, linewidths=0)
    ax.margins(0.06, 0.1)
    written: list[np.ndarray] = []
    letters = max(len(str(labels[row])) for row in named)
    room = np.array([np.ptp(x) * 0.05 * letters, np.ptp(heights) * 0.05])
    for row in named[np.argsort(-concern.to_numpy()[named], kind="stable")]:
        point = np.array([x[row], heights[row]])
        if all((np.abs(point - other) > room).any() for other in written):
            written.append(point)
            to_left = x[row] > (x.min() + x.max()) / 2
            ax.annotate(
                plain(labels[row]),
                (x[row], heights[row]),
                (-4 if to_left else 4, 0),
                textcoords="offset points",
                ha="right" if to_left else "left",
                va="center",
                size=8,
            )


def _smooth(ax: Axes, x: Any, y: Any, linear: bool) -> None:
    """R's lowess, which resists outliers in a linear model. Many rows enter as means of runs."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    points = np.column_stack([x, y])[np.argsort(np.asarray(x))]
    if len(points) > MOST_POINTS:
        edges = np.linspace(0, len(points), MOST_POINTS + 1).astype(int)
        points = np.add.reduceat(points, edges[:-1]) / np.diff(edges)[:, None]
    x, y = points.T
    span = np.ptp(x)
    if span <= 1e-9 * np.abs(x).max():
        return
    # A window must reach beyond any one group's fitted value, or it has no width.
    tied = np.unique(np.round((x - x[0]) / span, 9), return_counts=True)[1].max()
    share = min(max(2 / 3, (tied + 1.5) / len(x)), 1)
    with np.errstate(all="ignore"):
        line = lowess(y, x, share, it=3 * linear, delta=span / 100, is_sorted=True)
    ax.plot(*line.T, color=PALETTE[1], linewidth=1.5)


def _quantiles(ax: Axes, standardized: pd.Series, linear: bool) -> None:
    """A normal Q-Q plot; for other families a half-normal one of deviance residuals, as in R."""
    ordered = (standardized if linear else standardized.abs()).sort_values()
    shift = 3 / 8 if len(ordered) <= 10 else 1 / 2
    shares = (np.arange(1, len(ordered) + 1) - shift) / (len(ordered) + 1 - 2 * shift)
    expected, quartiles = (
        special.ndtri(p if linear else (1 + p) / 2) for p in (shares, np.array([0.25, 0.75]))
    )
    _scatter(ax, expected, ordered, ordered.abs())
    ax.axline(*zip(quartiles, np.quantile(ordered, [0.25, 0.75]), strict=True), **GUIDE)
    ax.set(
        title="Q-Q plot",
        xlabel="Normal quantile" if linear else "Half-normal quantile",
        ylabel="Standardised residual" if linear else "|Standardised deviance residual|",
    )


def _cook_contours(ax: Axes, rank: int) -> None:
    """Cook's distance is r²h / (rank (1 − h)), for a standardised residual r and leverage h."""
    ax.set(xlim=(0, ax.get_xlim()[1] * 1.03), ylim=ax.get_ylim())
    leverage = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    for distance, style in ((0.5, ":"), (1, "-.")):
        limit = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if limit[-1] < np.abs(ax.get_ylim()).max():
            line: dict[str, Any] = GUIDE | {"linestyle": style}
            ax.plot(leverage, limit, label=f"Cook's distance {distance}", **line)
            ax.plot(leverage, -limit, **line)
            ax.legend(fontsize=7, frameon=False, loc="best")
