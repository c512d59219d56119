"""The type and values of one column. The rules are the same for text files and spreadsheets."""

import re
from collections.abc import Collection, Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data.arrow import LARGEST_EXACT
from clusterglm.data.numerals import Number, parse_number, resembles_number
from clusterglm.errors import listing, warn
from clusterglm.io.cells import ERROR_CODES, QUOTED, ZERO_PADDED, format_cell, is_missing_number
from clusterglm.io.decimal_marks import DecimalMarks

TEXT_DTYPE = pd.StringDtype(na_value=np.nan)
# Up to this many numbers and words can be a scale, such as 0, 1, 2, 3+.
MAX_SCALE_LENGTH = 12
_SAMPLE_SIZE = 50
_MIN_VECTORIZED_LENGTH = 10_000
_OPEN_ENDED = re.compile(r"[<>]=?\d+|\d+\+")
_ABBREVIATION = re.compile(r"[A-Z]{2,5}")


def convert_column(
    values: pd.Series, marks: DecimalMarks, missing: Collection[str] | None, is_text: bool
) -> pd.Series:
    """Convert a named column, indexed by row number, to numbers, booleans, dates or labels."""
    if is_text:
        values = _RawColumn(values, missing).to_labels()
    elif values.dtype.kind not in "iuf":
        numbers = _convert_plain_numbers(values, marks, missing)
        values = _RawColumn(values, missing).convert(marks) if numbers is None else numbers
    if missing and values.dtype.kind in "iuf":  # the code -99 matches -99.0 too
        return values.mask(values.isin([marks.parse_cell(code) for code in missing]))
    return values


def _convert_plain_numbers(
    values: pd.Series, marks: DecimalMarks, missing: Collection[str] | None
) -> pd.Series | None:
    """A vectorized shortcut for a long column of bare numbers and cells such as #N/A."""
    if values.dtype != TEXT_DTYPE or len(values) < _MIN_VECTORIZED_LENGTH:
        return None
    mark = marks.get_candidates(set(values.iloc[:_SAMPLE_SIZE].dropna()))
    is_plain = values.str.fullmatch(rf"-?(0|[1-9][0-9]{{0,14}})([{mark}][0-9]+)?(e-[0-9]+)?")
    rest = _RawColumn(values[~is_plain], missing)
    if len(mark) > 1 or not is_plain.any() or not all(map(is_missing_number, rest.filled)):
        return None
    rest.warn_missing({})
    return values.where(is_plain).str.replace(mark, ".").astype(np.dtype(float))


def downcast_whole_numbers(values: pd.Series) -> pd.Series:
    """Return floats that are all whole as integers, so that level 1 is not called 1.0."""
    if values.dtype.kind != "f":
        return values
    numbers = values.to_numpy(float, na_value=np.nan)
    if not ((numbers == numbers.round()) & (np.abs(numbers) < LARGEST_EXACT)).all():
        return values
    return pd.Series(numbers.astype(np.int64), values.index, name=values.name, copy=False)


def _get_missing_codes(missing: Collection[str] | None) -> set[str]:
    return {"", "NA", *ERROR_CODES} if missing is None else {"", *missing}


def _are_words(values: pd.Series) -> bool:
    """Return whether the first and last of `values` are mostly words."""
    sample = (
        values.iloc[:_SAMPLE_SIZE].dropna().tolist() + values.iloc[-_SAMPLE_SIZE:].dropna().tolist()
    )
    is_word = [
        not (resembles_number(cell) or cell.upper() in ("TRUE", "FALSE", "INF", "-INF"))
        for cell in map(format_cell, sample)
        if not is_missing_number(cell)
    ]
    return 4 * sum(is_word) > 3 * len(is_word) and len(is_word) > _SAMPLE_SIZE // 2


def are_clean_labels(values: pd.Series, missing: Collection[str] | None) -> bool:
    """Return whether a column is labels that need no change, with no loop over its cells."""
    if values.dtype != TEXT_DTYPE or not _are_words(values):
        return False
    codes = _get_missing_codes(missing)
    if TEXT_DTYPE.storage == "pyarrow":
        chunks = values.array.__arrow_array__().chunks
        if all(_has_clean_bytes(chunk, codes) for chunk in chunks):
            return True
    cells = pd.Series(values.dropna().unique())
    return cells.str.isascii().all() and cells.str.strip().equals(cells) and codes.isdisjoint(cells)


def _has_clean_bytes(chunk: Any, codes: set[str]) -> bool:
    """Return True only if an Arrow `large_string` array is ASCII, trimmed and without `codes`."""
    chunk = chunk.drop_null()
    if not len(chunk):
        return True
    _, offsets, data = chunk.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
    data = np.frombuffer(data, np.uint8)
    if not np.diff(offsets).all() or data.max() > 127:
        return False
    first, last = data.take(offsets[:-1]), data.take(offsets[1:] - 1)
    if min(first.min(), last.min()) <= ord(" "):
        return False
    ends = {(ord(code[0]), ord(code[-1])) for code in codes if code}
    may_be_code = np.zeros(len(chunk), bool)
    for start, end in ends:
        may_be_code |= (first == start) & (last == end)
    return codes.isdisjoint(chunk.filter(may_be_code).unique().to_pylist())


class _RawColumn:
    """A column as its distinct cells, so that each is converted once."""

    def __init__(self, values: pd.Series, missing: Collection[str] | None) -> None:
        self.values, self.name, self.missing = values, values.name, missing
        self.codes, distinct = pd.factorize(values)
        self.cells = [x.strip() if isinstance(x, str) else x for x in distinct.tolist()]
        codes = _get_missing_codes(missing)
        self.filled = [cell for cell in dict.fromkeys(self.cells) if _get_code(cell) not in codes]

    def convert(self, marks: DecimalMarks) -> pd.Series:
        cells = [cell for cell in self.filled if not is_missing_number(cell)]
        if self.filled and all(str(cell).upper() in ("TRUE", "FALSE") for cell in self.filled):
            return self._expand({cell: cell.upper() == "TRUE" for cell in cells}, pd.BooleanDtype())
        if cells and all(isinstance(cell, date) for cell in cells):
            return self._expand({cell: cell for cell in cells}, np.dtype("datetime64[us]"))
        if self.filled and (not cells or _are_words(self.values) or self._are_codes(cells)):
            return self.to_labels()
        numbers = self._parse_numbers(cells, marks)
        if numbers is None:
            return self.to_labels()
        long_cells = [cell for cell in cells if abs(numbers[cell]) >= LARGEST_EXACT]
        if not any(map(_is_integer, long_cells)):
            return self._expand(numbers, np.dtype(float))
        if all(_is_integer(cell) and len(cell) < 21 and abs(int(cell)) < 2**63 for cell in cells):
            return self._expand({cell: int(cell) for cell in cells}, pd.Int64Dtype())
        return self.to_labels()

    def to_labels(self) -> pd.Series:
        are_abbreviations = all(_ABBREVIATION.fullmatch(str(cell)) for cell in self.filled)
        if self.missing is None and self.filled and are_abbreviations and "NA" in self.cells:
            warn(
                f"Column {self.name!r} has 'NA' in row {self._find_rows(['NA'])[0]}, read as "
                f"missing. If it is a label like {self.filled[0]!r}, give missing_codes=''."
            )
        return self._expand({cell: format_cell(cell) for cell in self.filled}, TEXT_DTYPE)

    def warn_missing(self, converted: Collection[Any]) -> None:
        """Count the cells that are not in `converted`, unless they are the usual missing codes."""
        expected = {"", "NA", f"{QUOTED}NA", "NaN", "nan", *(self.missing or ())}
        lost = [x for x in self.cells if x not in converted and _get_code(x) not in expected]
        if lost:
            rows = self._find_rows(lost)
            warn(
                f"Column {self.name!r} has {listing(lost)} in {len(rows):,} "
                f"{'cell' if len(rows) == 1 else 'cells'}, read as missing: see row {rows[0]}."
            )

    def _expand(self, converted: Mapping[Any, Any], dtype: Any) -> pd.Series:
        """Return the value of each row. Cells that are not in `converted` are missing."""
        self.warn_missing(converted)
        is_complete = self.codes.min() >= 0 and all(cell in converted for cell in self.cells)
        if is_complete and isinstance(dtype, pd.BooleanDtype | pd.Int64Dtype):
            dtype = dtype.numpy_dtype
        distinct = pd.array([converted.get(cell) for cell in self.cells], dtype)
        array = distinct.take(self.codes, allow_fill=not is_complete)
        return pd.Series(array, self.values.index, name=self.name, copy=False)

    def _find_rows(self, cells: Collection[Any]) -> pd.Index:
        selected = set(cells)
        is_selected = np.array([*(cell in selected for cell in self.cells), False])
        return self.values.index[is_selected[self.codes]]

    def _warn_text(self, cell: object, reason: str) -> None:
        row = self._find_rows([cell])[0]
        warn(f"Column {self.name!r} is read as text, because {cell!r} in row {row} {reason}")

    def _warn_numbers(self, observation: str, alternative: str) -> None:
        warn(
            f"Column {self.name!r} {observation}, and is read as numbers. If they are "
            f"{alternative}, list the column in text_columns=."
        )

    def _are_codes(self, cells: list[Any]) -> bool:
        """As numbers, 007 and 7 would merge. Among uneven cells the zeros may be a typo."""
        padded = next((x for x in cells if isinstance(x, str) and ZERO_PADDED.fullmatch(x)), None)
        if padded and any(len(format_cell(cell)) != len(padded) for cell in cells):
            self._warn_text(padded, "has leading zeros. If it is not a code, remove them.")
        return padded is not None

    def _parse_numbers(self, cells: list[Any], marks: DecimalMarks) -> dict[Any, float] | None:
        """Return the value of each cell; or None, after a warning, if they must stay text."""
        texts = [cell for cell in cells if isinstance(cell, str)]
        readings = [
            {cell: number for cell in cells if (number := _parse_cell(cell, mark))}
            for mark in marks.get_candidates(texts)
        ]
        best, *others = sorted(readings, key=len, reverse=True)
        unit = next((number.unit for number in best.values()), "")
        if strays := [cell for cell in cells if cell not in best or best[cell].unit != unit]:
            self._warn_strays(strays)
            return None
        if others and len(others[0]) == len(best) and others[0] != best:
            self._warn_text(
                next(cell for cell in cells if best[cell] != others[0][cell]),
                'depends on the decimal mark. Give decimal="." or decimal=",".',
            )
            return None
        # Only a sheet gives objects, and there a cell is text because it was typed as text.
        if self.values.dtype == object and texts and not unit:
            first_cells = {best[cell]: cell for cell in reversed(texts)}
            if merged := [cell for cell in texts if first_cells[best[cell]] != cell]:
                self._warn_text(merged[0], f"would merge with {first_cells[best[merged[0]]]!r}.")
                return None
            # The text 250.10 beside the number 250.1 may be another code, or the same quantity.
            twins = [cell for cell in texts if best[cell].value in best]
            is_respelled = any(format_cell(best[cell].value) != cell for cell in twins)
            if is_respelled or len(texts) == len(cells):
                self._warn_numbers("is typed as text", "codes")
        elif marks.sep == "," and not marks.proven and not all(parse_number(x, ".") for x in texts):
            self._warn_numbers("seems to have decimal commas", "lists of choices")
        if unit:
            how = "as fractions, so that 5% is 0.05" if unit == "%" else f"without their {unit}"
            warn(f"Column {self.name!r} is read as numbers, {how}.")
        return {cell: number.value for cell, number in best.items()}

    def _warn_strays(self, strays: list[Any]) -> None:
        """Warn if the column would be numeric but for a minority of words, or but for its units."""
        is_short = len(self.filled) <= MAX_SCALE_LENGTH
        if is_short and all(_OPEN_ENDED.fullmatch(str(cell)) for cell in strays):
            return
        words = [cell for cell in strays if not resembles_number(str(cell))]
        present = [cell for cell in self.filled if not is_missing_number(cell)]
        if 2 * len(self._find_rows(words)) > len(self._find_rows(present)):
            return
        other_count = len(self._find_rows(strays)) - 1
        reason = f"and {other_count:,} more are not numbers" if other_count else "is not a number"
        remedy = "correct such cells or list them in missing_codes="
        if not words:
            remedy = "write its numbers in one format, or give decimal="
        self._warn_text(strays[0], f"{reason}. If the column is a quantity, {remedy}.")


def _parse_cell(cell: object, mark: str) -> Number | None:
    if isinstance(cell, str):
        return parse_number(cell, mark)
    return Number(cell) if isinstance(cell, int | float) else None


def _get_code(cell: object) -> str:
    return cell if isinstance(cell, str) else format_cell(cell)


def _is_integer(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip("+-").isdecimal()
