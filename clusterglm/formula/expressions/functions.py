"""The functions a formula may call by name, with R's meanings. A saved model may call no others."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import special

from clusterglm.data.arrow import LARGEST_EXACT
from clusterglm.data.columns import typed
from clusterglm.data.levels import is_number
from clusterglm.data.matching import as_text, value_of
from clusterglm.formula import coding
from clusterglm.formula.expressions import factors
from clusterglm.formula.expressions.values import (
    Miscalculation,
    as_numbers,
    by_label,
    is_categorical,
    plain,
)

MAX_SEQUENCE = 1_000_000
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    """The branches' types decide the result's, whichever rows there happen to be."""
    known = as_numbers(test)
    (yes, one), (no, other) = _branch(yes), _branch(no)
    kinds = {one, other} - {"missing"}
    if "text" in kinds:
        yes, no = by_label(yes, as_text), by_label(no, as_text)
    elif kinds == {"truth"}:
        chosen = np.where(known != 0, yes, no)
        return pd.arrays.BooleanArray(*np.atleast_1d(chosen != 0, np.isnan(chosen + known)))
    elif "other" in kinds:
        yes, no = yes.astype(object), no.astype(object)
    chosen = np.where(known != 0, yes, no)
    chosen = np.where(np.isnan(known), np.nan, chosen) if np.isnan(known).any() else chosen
    return (
        typed(pd.Series(chosen, dtype=object)) if chosen.dtype == object and chosen.ndim else chosen
    )


def _branch(value: Any) -> tuple[np.ndarray, str]:
    """The values, and what they are. Dates and long integers stay objects, so nothing is lost."""
    value = plain(value)
    if np.ndim(value) == 0 and pd.isna(value):
        return np.asarray(np.nan), "missing"
    if np.ndim(value) > 1:
        return np.asarray(value), "number"
    column = pd.Series(value, copy=False)
    kind = (column.cat.categories if is_categorical(column) else column).dtype.kind
    if kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan).reshape(np.shape(value))
        if kind == "f" or not np.any(np.abs(numbers) >= LARGEST_EXACT):
            return numbers, "truth" if kind == "b" else "number"
    objects = column.astype(object).to_numpy(na_value=np.nan).reshape(np.shape(value))
    if kind == "O" and column.dtype == object and column.isna().all():
        return np.full(objects.shape, np.nan), "missing"
    return objects, "text" if kind == "O" else "other"


def _as_numeric(x: Any) -> Any:
    """Text that is no number is missing. A factor is refused: R gives its codes, rarely meant."""

    def read(label: Any) -> float:
        number = value_of(label) if isinstance(label, str) else label
        return number if is_number(number) else np.nan

    is_text = isinstance(x, str) or getattr(getattr(x, "dtype", None), "kind", "") == "O"
    return by_label(x, read, float) if is_text and not is_categorical(x) else as_numbers(x)


def _seq(start: Any = None, to: Any = None, by: Any = None, **named: Any) -> list[Any]:
    start, length_out = named.pop("from", start), named.pop("length_out", named.pop("length", None))
    if named:
        raise Miscalculation(f"seq() has no argument {next(iter(named))}=")
    if length_out is None:
        start, to = (1, start) if to is None else (1 if start is None else start, to)
        by = abs(1 if by is None else by) * (1 if to >= start else -1)
        count = int((to - start) / by + 1e-10) + 1
    else:
        count = math.ceil(length_out)
        if by is None:
            by = 1 if start is None or to is None else (to - start) / max(count - 1, 1)
        if start is None:
            start = 1 if to is None else to - (count - 1) * by
    if count > MAX_SEQUENCE:
        raise Miscalculation(f"a sequence may have at most {MAX_SEQUENCE:,} values")
    values = [start + i * by for i in range(count)]
    if to is not None and count > 1:  # rounding must not leave the end out of the last interval
        is_past = (values[-1] - to) * by > 0
        values[-1] = to if is_past or length_out is not None else values[-1]
    return values


def _log(x: Any, base: Any = None) -> Any:
    """Exact at the powers of 2 and 10, where floor() would show the difference."""
    if base is None or (np.ndim(base) == 0 and base in (2, 10)):
        return {None: np.log, 2: np.log2, 10: np.log10}[base](as_numbers(x))
    return np.log(as_numbers(x)) / np.log(as_numbers(base))


def _round(x: Any, digits: float = 0) -> Any:
    """The nearer of the two candidates, as floats measure it, and at a tie the even one.

    0.15 is stored just below 0.15, so it rounds to 0.1. NumPy rounds 0.15 × 10, and gives 0.2.
    """
    x, digits = as_numbers(x), math.floor(digits + 0.5)
    if digits == 0:
        return np.rint(x)
    size, power = np.abs(x), np.float64(10) ** digits
    below = np.floor(size * power)
    low, high = below / power, np.ceil(size * power) / power
    down, up = size - low, high - size
    nearer = np.where((down < up) | ((down == up) & (below % 2 == 0)), low, high)
    has_more_digits = digits + (np.frexp(size)[1] - 0.5) * math.log10(2) <= 15
    return np.where(has_more_digits & np.isfinite(x), np.copysign(nearer, x), x)


def on_numbers(function: np.ufunc) -> Callable[..., Any]:
    """Apply to floats, so that small integer types neither overflow nor lose digits."""

    def apply(*values: Any) -> Any:
        if len(values) != function.nin:  # NumPy would write its answer into one more
            raise Miscalculation(f"{function.__name__} takes {function.nin} argument(s)")
        return function(*map(as_numbers, values))

    return apply


def _across(strict: np.ufunc, skipping: np.ufunc) -> Callable[..., Any]:
    def apply(*values: Any, na_rm: bool = False) -> Any:
        return functools.reduce(skipping if na_rm else strict, map(as_numbers, values))

    return apply


def _combine(*values: Any) -> list[Any]:
    if any(isinstance(value, pd.Series) for value in values):
        raise Miscalculation("c() joins constants; a factor is written with a capital, C()")
    return [item for value in values for item in (value if np.ndim(value) else [value])]


def _as_character(x: Any, _spell: Callable[[Any], str] = as_text) -> Any:
    texts = by_label(plain(x), _spell)
    return pd.Series(texts, dtype=object) if texts.ndim else texts.item()


def _plogis(q: Any, location: Any = 0, scale: Any = 1) -> Any:
    return special.expit((as_numbers(q) - as_numbers(location)) / as_numbers(scale))


def _qlogis(p: Any, location: Any = 0, scale: Any = 1) -> Any:
    return as_numbers(location) + as_numbers(scale) * special.logit(as_numbers(p))


def _qnorm(p: Any, mean: Any = 0, sd: Any = 1) -> Any:
    return as_numbers(mean) + as_numbers(sd) * special.ndtri(as_numbers(p))


def _summary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *, na_rm=True: function(as_numbers(x))


def _pooled(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values, na_rm=True: function(np.hstack([*map(as_numbers, values)]))


_SAME_IN_NUMPY = [
    "exp",
    "expm1",
    "log1p",
    "log2",
    "log10",
    "sqrt",
    "abs",
    "sign",
    "floor",
    "trunc",
    "sin",
    "cos",
    "tan",
    "tanh",
]
_RENAMED: dict[str, Any] = {
    "ceiling": np.ceil,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: on_numbers(getattr(np, name)) for name in _SAME_IN_NUMPY},
    **{name: on_numbers(function) for name, function in _RENAMED.items()},
    "log": _log,
    "pmin": _across(np.minimum, np.fmin),
    "pmax": _across(np.maximum, np.fmax),
    "plogis": _plogis,
    "qlogis": _qlogis,
    "qnorm": _qnorm,
    "interaction": factors.interaction,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "as.character": _as_character,
    "round": _round,
    "I": lambda x: x,
    "offset": lambda x: x,
    "c": _combine,
    "seq": _seq,
    "cbind": lambda *columns, **named: np.column_stack(
        [*map(as_numbers, (*columns, *named.values()))]
    ),
    "ifelse": _ifelse,
    "is.na": lambda x: pd.isna(plain(x)),
    "as.numeric": _as_numeric,
    "C": factors.coded,
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "ordered": functools.partial(factors.factor, ordered=True),
    "relevel": factors.relevel,
    "addNA": factors.add_na,
    **{name: getattr(patsy, name) for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    "contr.treatment": coding.ContrTreatment,
    "contr.sum": coding.ContrSum,
    "contr.poly": coding.ContrPoly,
    "contr.helmert": coding.ContrHelmert,
}

# These give one number, which is learned from the training rows and kept.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _summary(np.nanmean),
    "median": _summary(np.nanmedian),
    "min": _pooled(np.nanmin),
    "max": _pooled(np.nanmax),
    "sum": _pooled(np.nansum),
    "quantile": lambda x, probs=_QUARTILES, na_rm=True: np.nanquantile(as_numbers(x), probs),
    "sd": _summary(lambda x: np.nanstd(x, ddof=1)),
    "var": _summary(lambda x: np.nanvar(x, ddof=1)),
}

CONSTANTS = {"pi": np.pi, "Inf": np.inf, "NA": np.nan, "T": True, "F": False}
CONSTANTS |= {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf, "np.nan": np.nan}


_OTHER_NUMPY: dict[str, Callable[..., Any]] = {
    "where": _ifelse,
    "clip": lambda x, a_min, a_max: np.clip(as_numbers(x), a_min, a_max),
    "round": lambda x, decimals=0: np.round(as_numbers(x), decimals),
}


def numpy_function(name: str) -> Callable[..., Any] | None:
    """NumPy's row-by-row functions: `np.log`, `np.where` and the like."""
    module, _, attribute = name.partition(".")
    function = vars(np).get(attribute) if module in ("np", "numpy") else None
    if isinstance(function, np.ufunc) and function.signature is None:
        return on_numbers(function)
    return _OTHER_NUMPY.get(attribute) if function else None
