"""What the functions of a formula hand to one another: numbers, labels, or labels as a factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.levels import label_codes


class Miscalculation(ValueError):
    """Why an operand cannot be computed, as the end of a sentence that will name the operand."""


@dataclass(frozen=True)
class AsFactor:
    """Values to be treated as labels, with what the formula said about their levels.

    `arrange` turns the values' own levels into the factor's. It runs only on the training rows,
    since new rows need not hold the reference, or any other level.
    """

    values: Any
    arrange: Callable[[list[Any]], list[Any]] = list
    contrast: Any = None
    listed: Sequence[Any] | None = None  # the levels, if they were written out
    has_reference: bool = False


def plain(value: Any) -> Any:
    return value.values if isinstance(value, AsFactor) else value


def levels_in(value: Any) -> list[Any]:
    own = label_codes(plain(value)).levels
    return value.arrange(own) if isinstance(value, AsFactor) else own


def is_categorical(value: Any) -> bool:
    return isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)


def as_numbers(value: Any) -> Any:
    """Floats with NaN for missing. Text and categories are refused rather than guessed at."""
    if isinstance(value, AsFactor) or is_categorical(value):
        raise Miscalculation("it does arithmetic on a factor")
    if isinstance(value, pd.Series):
        name = "a value" if value.name is None else repr(value.name)
        if value.dtype.kind == "O" and pd.api.types.infer_dtype(value) in ("string", "mixed"):
            raise Miscalculation(f"it does arithmetic on {name}, which holds text")
        if value.dtype.kind in "mM":
            raise Miscalculation(f"it does arithmetic on {name}, which holds dates")
    if isinstance(value, pd.Series | pd.api.extensions.ExtensionArray):
        return value.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(value, dtype=float)


def as_truths(value: Any) -> Any:
    """True, False or missing for each row."""
    numbers = np.atleast_1d(as_numbers(pd.Series(value) if np.ndim(value) else value))
    return pd.arrays.BooleanArray(numbers != 0, np.isnan(numbers))


def as_list(value: Any) -> list[Any]:
    """As in R, one value is a list of one."""
    return list(value) if pd.api.types.is_list_like(value) else [value]


def by_label(values: Any, convert: Callable[[Any], Any], kind: Any = object) -> np.ndarray:
    """Convert each distinct value once. What is missing stays so."""
    codes, labels, _ = label_codes(values if np.ndim(values) else np.array(values, object)[None])
    converted = np.fromiter([*map(convert, labels), np.nan], kind)[codes]
    return converted.reshape(np.shape(values))
