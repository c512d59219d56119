"""Functions that learn from the training rows and replay what they learned on any others.

`learn(column, ...)` returns plain numbers, which is all that a saved model keeps, and
`apply(x, state)` uses them. A column is seen through sums, so it may lie in many partitions.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from clusterglm.errors import warn
from clusterglm.formula.expressions import lumping
from clusterglm.formula.expressions.values import AsFactor, Miscalculation, as_list

State = dict[str, Any]
MAX_DEGREE = 25
MAX_KNOTS = 1_000


@dataclass(frozen=True)
class FiniteValues:
    """The finite values of a transform's first argument."""

    total: Callable[[Callable[[np.ndarray], Any]], Any]
    whole: Callable[[], np.ndarray]

    def count_and_mean(self) -> tuple[int, float]:
        count, total = self.total(lambda x: (len(x), x.sum()))
        if count == 0:
            raise Miscalculation("it has no values to learn from")
        return count, float(total / count)

    def range(self) -> tuple[float, float]:
        ends = self.total(lambda x: [x.min(), x.max()] if len(x) else [])
        return float(min(ends)), float(max(ends))


class Transform(NamedTuple):
    learn: Callable[..., State]
    apply: Callable[[Any, State], Any]
    on_labels: bool = False  # it learns from each label's size, and is applied to labels


def _learn_scale(
    column: FiniteValues, center: Any = True, scale: Any = True, ddof: int = 1
) -> State:
    count, mean = column.count_and_mean()
    middle = mean * center if isinstance(center, bool) else float(center)
    if scale is True:
        scale = np.sqrt(column.total(lambda x: np.sum((x - middle) ** 2)) / (count - ddof))
        if not scale > 0:
            raise Miscalculation("it does not vary, so it cannot be scaled")
    return {"center": middle, "scale": float(scale or 1)}


def _learn_standardize(
    column: FiniteValues, center: bool = True, rescale: bool = True, ddof: int = 0
) -> State:
    """patsy's version: n by default, and always the spread about the mean."""
    state = _learn_scale(column, True, rescale, ddof)
    return state if center else state | {"center": 0.0}


def _apply_scale(x: np.ndarray, state: State) -> np.ndarray:
    return (x - state["center"]) / state["scale"]


def _learn_poly(column: FiniteValues, degree: int = 1, raw: bool = False) -> State:
    """Orthogonal polynomials by their recurrence: p[k+1] = (x − a[k]) p[k] − b[k] p[k−1]."""
    if not isinstance(degree, int | float) or degree not in range(1, MAX_DEGREE + 1):
        raise Miscalculation(f"it takes one column and a whole degree from 1 to {MAX_DEGREE}")
    if raw:
        return {"degree": int(degree)}
    count, mean = column.count_and_mean()
    state: State = {"mean": mean, "shifts": [0.0], "norms": [float(count)]}

    def moments(x: np.ndarray) -> tuple[float, float]:
        squares = _polynomials(x, state)[-1] ** 2
        return squares.sum(), squares @ (x - mean)

    for _ in range(int(degree)):
        norm, moment = column.total(moments)
        norms = state["norms"]
        if not norm > 1e-20 * norms[-1] * (norms[1] / count if norms[1:] else mean**2 * 1e-10):
            raise Miscalculation("the degree must be less than the number of distinct values")
        state["norms"].append(float(norm))
        state["shifts"].append(float(moment / norm))
    state["shifts"].pop()
    return state


def _polynomials(x: np.ndarray, state: State) -> list[np.ndarray]:
    x, norms = x - state["mean"], state["norms"]
    columns = [np.ones_like(x)]
    for k, shift in enumerate(state["shifts"]):
        below = norms[k] / norms[k - 1] * columns[k - 1] if k else 0
        columns.append((x - shift) * columns[k] - below)
    return columns[1:]


def _apply_poly(x: np.ndarray, state: State) -> np.ndarray:
    if "degree" in state:
        return x[:, None] ** np.arange(1, min(state["degree"], MAX_DEGREE) + 1)
    return np.column_stack(_polynomials(x, state)) / np.sqrt(state["norms"][1:])


def _knots(
    column: FiniteValues, count: Any, knots: Any, lower: Any, upper: Any, distinct: bool
) -> State:
    low, high = column.range()
    low, high = low if lower is None else lower, high if upper is None else upper
    if knots is None:
        if count is None or not 0 <= count <= MAX_KNOTS:
            raise Miscalculation(f"it needs knots=, or a df= that gives 0 to {MAX_KNOTS:,} knots")
        x = column.whole() if count else np.array([low, high])
        x = x[(low <= x) & (x <= high)]
        knots = np.quantile(np.unique(x) if distinct else x, np.linspace(0, 1, count + 2)[1:-1])
    return {"knots": np.ravel(knots).tolist(), "lower_bound": low, "upper_bound": high}


def _learn_bs(
    column: FiniteValues,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> State:
    """patsy's arguments, and R's names for them."""
    include_intercept = include_intercept or intercept
    if Boundary_knots is not None:
        lower_bound, upper_bound = sorted(Boundary_knots)
    count = 0 if df is None else df - degree - include_intercept
    state = _knots(column, count, knots, lower_bound, upper_bound, distinct=False)
    low, high = state["lower_bound"], state["upper_bound"]
    if not low < high:
        raise Miscalculation("it does not vary")
    if not all(low <= knot <= high for knot in state["knots"]):
        raise Miscalculation("its knots must lie within the range of the values")
    # A knot on a bound bends nothing, and would leave the basis zero there.
    if knots is None:
        state["knots"] = _moved_inside(_moved_inside(state["knots"], low, high), high, low)
    else:
        state["knots"] = [knot for knot in state["knots"] if low < knot < high]
    return state | {"degree": degree, "include_intercept": include_intercept}


def _moved_inside(knots: list[float], bound: float, far: float) -> list[float]:
    """As in R, knots on the bound move an eighth of the way to the nearest other."""
    others = (knot for knot in knots if knot != bound)
    nearest = min(others, key=lambda knot: abs(knot - bound), default=far)
    return [bound + (nearest - bound) / 8 if knot == bound else knot for knot in knots]


def _apply_bs(x: np.ndarray, state: State) -> np.ndarray:
    """patsy's basis. Beyond the bounds the end pieces continue, as in R, where patsy stops."""
    low, high = state["lower_bound"], state["upper_bound"]
    if np.any((x < low) | (x > high)):
        warn(
            f"bs() was learned from {low:g} to {high:g}, and is unreliable for the values beyond. "
            "Widen lower_bound= and upper_bound=, or use ns(), which extends in a straight line."
        )
    return _b_splines(state)(x)


def _b_splines(state: State) -> Any:
    """The basis as one function of x, which also gives its derivatives."""
    from scipy.interpolate import BSpline

    degree, bounds = state["degree"], [state["lower_bound"], state["upper_bound"]]
    knots = np.sort([*state["knots"], *bounds * (degree + 1)])
    each = np.eye(len(knots) - degree - 1)
    return BSpline(knots, each if state["include_intercept"] else each[:, 1:], degree)


def _learn_ns(
    column: FiniteValues,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> State:
    """The knots of the cubic B-splines from which the two conditions at the ends leave `df`."""
    df = None if df is None else df + 2
    return _learn_bs(column, df, knots, intercept=intercept, Boundary_knots=Boundary_knots)


def _apply_ns(x: np.ndarray, state: State) -> np.ndarray:
    """R's basis: the combinations of B-splines that are straight at the bounds, and beyond them."""
    splines, bounds = _b_splines(state), [state["lower_bound"], state["upper_bound"]]
    straight = np.linalg.qr(splines(bounds, nu=2).T + 0.0, "complete").Q[:, 2:]  # −0 would flip it
    inside = x.clip(*bounds)
    basis, beyond = splines(inside), x != inside
    basis[beyond] += (x - inside)[beyond, None] * splines(inside[beyond], nu=1)
    return basis @ straight


def _cubic(spline: Any, ends: int) -> Transform:
    def learn(
        column: FiniteValues,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> State:
        centred = isinstance(constraints, str)
        fixed = 0 if constraints is None else 1 if centred else len(np.atleast_2d(constraints))
        count = None if df is None else df - ends + fixed
        state = _knots(column, count, knots, lower_bound, upper_bound, distinct=True)
        if centred:
            sums = column.total(lambda x: spline(x, **state).sum(axis=0) if len(x) else 0)
            constraints = sums[None] / column.count_and_mean()[0]
        return state | {"constraints": constraints}

    return Transform(learn, lambda x, state: _on_known(spline, x, state))


def _on_known(spline: Any, x: np.ndarray, state: State) -> np.ndarray:
    known = np.isfinite(x)
    basis = spline(
        np.append(np.where(known, x, state["lower_bound"]), state["lower_bound"]), **state
    )
    return np.where(known[:, None], basis[:-1], x[:, None])


def _learn_cut(
    column: FiniteValues,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> State:
    if np.ndim(breaks) == 0:
        if not 2 <= breaks <= MAX_KNOTS:
            raise Miscalculation(f"it cuts into 2 to {MAX_KNOTS:,} intervals")
        low, high = column.range()
        margin = (high - low or abs(low) or 1) / 1000  # as R widens them
        span = (low, high) if low < high else (low - margin, high + margin)
        breaks = np.linspace(*span, int(breaks) + 1)
        breaks[[0, -1]] = low - margin, high + margin
    breaks = np.sort(np.asarray(breaks, dtype=float)) + 0.0  # −0 is 0
    numbered, labels = labels is False, None if labels is False else labels
    if labels is None:
        spellings = (
            [f"{b:.{digits}g}".replace("inf", "Inf") for b in breaks]
            for digits in range(min(dig_lab, 17), 18)
        )
        ends = next((names for names in spellings if len(set(names)) == len(names)), [])
        shape = "({},{}]" if right else "[{},{})"
        labels = [shape.format(a, b) for a, b in itertools.pairwise(ends)]
        if include_lowest:
            end = 0 if right else -1
            labels[end] = f"[{labels[end][1:-1]}]"
    labels = as_list(labels)
    if len(labels) != len(breaks) - 1 or np.any(breaks[1:] == breaks[:-1]):
        raise Miscalculation("it needs distinct breaks, and one label for each interval")
    return {
        "breaks": breaks,
        "labels": None if numbered else labels,
        "closed": include_lowest,
        "right": right,
        "ordered": ordered_result,
    }


def _apply_cut(x: np.ndarray, state: State) -> Any:
    breaks, count = np.asarray(state["breaks"]), len(state["breaks"]) - 1
    codes = np.searchsorted(breaks, x, side="left" if state["right"] else "right") - 1
    if state["closed"]:
        codes[x == breaks[0]], codes[x == breaks[-1]] = 0, count - 1
    codes[codes >= count] = -1
    if state["labels"] is None:
        return np.where(codes < 0, np.nan, codes + 1)
    merged, labels = pd.factorize(pd.Index(state["labels"]))  # intervals may share a label
    values = pd.Categorical.from_codes(np.append(merged, -1)[codes], labels)
    return AsFactor(values.as_ordered(), contrast=patsy.Poly) if state.get("ordered") else values


TRANSFORMS = {
    "scale": Transform(_learn_scale, _apply_scale),
    "center": Transform(lambda column: _learn_scale(column, scale=False), _apply_scale),
    "standardize": Transform(_learn_standardize, _apply_scale),
    "poly": Transform(_learn_poly, _apply_poly),
    "bs": Transform(_learn_bs, _apply_bs),
    "ns": Transform(_learn_ns, _apply_ns),
    "cr": _cubic(patsy.cr, ends=2),
    "cc": _cubic(patsy.cc, ends=1),
    "cut": Transform(_learn_cut, _apply_cut),
    "lump": Transform(lumping.learn, lumping.apply, on_labels=True),
}
