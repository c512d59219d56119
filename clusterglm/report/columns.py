"""From a frame to columns of finished cells: the step that all of a table's formats share."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.report import numbers

SCREEN_ROWS, SCREEN_COLUMNS = 60, 24
ROWS_AT_EACH_END = 10
GAP = "..."

# Levels are labels even when they are numbers, so they are never rounded.
_LABELS = ("group", "versus", "level")
_WHOLE_PART = re.compile(r"[(\[<>]?[-+−]?\d+(?:,\d{3})*|(-?inf|NaN)(?= )")
_FORMATTED = re.compile(r"\.|\d \(-?\d|^\d{1,3}(,\d{3})+$")
_NO_DIGITS = re.compile(r"[(\[]?(-?inf|NaN).*|\(?reference\)?|\.\.\.|[-–—]?")


@dataclass(frozen=True)
class Column:
    """A heading and its cells. Numeric columns stand to the right, on their decimal points."""

    heading: str
    cells: list[str]
    numeric: bool

    def split(self) -> list[tuple[str, str]]:
        """Each cell, cut where its first number's whole part ends. Words stand flush right."""
        ends = [_WHOLE_PART.match(cell) if self.numeric else None for cell in self.cells]
        return [
            (cell[: end.end()], cell[end.end() :]) if end else ("", cell)
            for cell, end in zip(self.cells, ends, strict=True)
        ]

    def longest_tail(self) -> str:
        """The most that any cell has after its whole part."""
        return max((tail for whole, tail in self.split() if whole), key=len, default="")


def blank_where(values: Any, is_blank: Any) -> pd.Series:
    """A column to show, with empty cells where no number belongs. A NaN that stays is printed."""
    if not np.any(is_blank):
        return pd.Series(np.asarray(values))
    cells = np.array(values, dtype=object)
    cells[np.asarray(is_blank, bool)] = None
    return pd.Series(cells, dtype=object)


def whole(frame: pd.DataFrame) -> list[Column]:
    """Every row and column."""
    frame = _without_rounding_error(frame)
    return [
        _column(str(name), values, first=i == 0) for i, (name, values) in enumerate(frame.items())
    ]


def for_screen(frame: pd.DataFrame) -> tuple[list[Column], list[str]]:
    """Both ends of a large frame, and a note that says what is left out."""
    (n_rows, n_columns), end = frame.shape, ROWS_AT_EACH_END
    left_out = []
    if n_columns > SCREEN_COLUMNS:
        frame = frame.iloc[:, :SCREEN_COLUMNS]
        left_out.append(f"{SCREEN_COLUMNS} of {n_columns:,} columns")
    if n_rows > SCREEN_ROWS:
        columns = [
            Column(column.heading, [*column.cells[:end], GAP, *column.cells[end:]], column.numeric)
            for column in whole(frame.iloc[np.r_[:end, -end:0]])
        ]
        left_out.insert(0, f"{2 * end} of {n_rows:,} rows")
    else:
        columns = whole(frame)
    note = f"Showing {' and '.join(left_out)}; an export has them all."
    return columns, [note] if left_out else []


def _without_rounding_error(frame: pd.DataFrame) -> pd.DataFrame:
    """An estimate of 9e-16 with a standard error of 1 is a zero that floating point has blurred."""
    floats = frame.select_dtypes(np.float64)
    if not (frame.columns.is_unique and {"estimate", "std_error"} <= set(floats)):
        return frame
    scales = {"estimate": floats["std_error"].replace(np.inf, np.nan), "statistic": 1.0}
    return frame.assign(
        **{
            name: floats[name].mask(floats[name].abs() < 1e-12 * scale, 0.0)
            for name, scale in scales.items()
            if name in floats
        }
    )


def _column(name: str, values: pd.Series, first: bool) -> Column:
    is_blank = [x is None for x in values] if values.dtype == object else [False] * len(values)
    filled = values[~np.array(is_blank, bool)].infer_objects() if any(is_blank) else values
    if name not in _LABELS and pd.api.types.is_float_dtype(filled):
        floats = filled.to_numpy(dtype=float, na_value=np.nan).tolist()
        each = map(numbers.p_value, floats) if name == "p_value" else iter(numbers.column(floats))
        cells = ["" if blank else next(each) for blank in is_blank]
        return Column(name, cells, numeric=True)
    cells = ["" if gone else str(x) for x, gone in zip(values, values.isna(), strict=True)]
    if name in _LABELS or isinstance(values.dtype, pd.CategoricalDtype):
        return Column(name, cells, numeric=False)
    written = not first and _are_written_numbers(cells)
    return Column(name, cells, numeric=written or pd.api.types.is_integer_dtype(filled))


def _are_written_numbers(cells: list[str]) -> bool:
    """Whether text holds figures that were formatted already, as in '1.25 (0.31)'."""
    figures = [cell for cell in cells if not _NO_DIGITS.fullmatch(cell)]
    return any(map(_FORMATTED.search, figures)) and all(map(_WHOLE_PART.match, figures))
