"""Rows under the header that are provably not data: notes, repeated headers and summaries."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from clusterglm.data.numerals import resembles_number
from clusterglm.errors import listing, warn
from clusterglm.io.cells import format_cell
from clusterglm.io.column_types import MAX_SCALE_LENGTH
from clusterglm.io.decimal_marks import DecimalMarks
from clusterglm.io.header import Rows

_EDGE_ROW_COUNT = 30
# A number does not equal the sum or the mean of this many others by chance.
_MIN_TERM_COUNT = 10
_TOTAL = re.compile(r"(.+ |sub-?)?(totals?|sum):?|total\b.*", re.I)
_MEAN = re.compile(r"(mean|average|avg):?", re.I)
_STATISTIC = re.compile(
    rf"{_TOTAL.pattern}|(mean|average|avg|median|sd|st(d|andard)?\.? ?dev\w*|min(imum)?"
    r"|max(imum)?|count|n):?",
    re.I,
)
_SUMMARY = re.compile(r"((grand )?totals?|mean|average):?", re.I)
_CAPTION = re.compile(r"(sources?|notes?) ?:", re.I)
_FOOTNOTE = re.compile(r"[*#©†‡]+ \D|\(\d+ rows?\b|```$")
_SENTENCE = re.compile(r".*: |\S+ \S+ \S")


def drop_non_data_rows(
    headings: Sequence[str], body: pd.DataFrame, marks: DecimalMarks
) -> pd.DataFrame:
    """Return the observations in `body`, with a warning for each kind of row that is dropped."""
    if body.shape[1] < 2 or body.empty:
        return body
    top, bottom = _format_rows(body[:_EDGE_ROW_COUNT]), _format_rows(body[-_EDGE_ROW_COUNT:])
    if not headings[0]:  # the row numbers that R and pandas write say nothing about a row
        for cells in (*top.values(), *bottom.values()):
            cells[0] = "" if cells[0].isdigit() else cells[0]

    def drop_rows(rows: list[int], reason: str) -> None:
        nonlocal body
        if rows:
            numbers = f"{'row' if len(rows) == 1 else 'rows'} {listing(sorted(rows))}"
            warn(f"Left out as {reason}: {numbers}. To keep every row, give keep_rows=True.")
            body = body.drop(rows)
            for row in rows:
                top.pop(row, None)
                bottom.pop(row, None)

    drop_rows(_find_notes(bottom), "notes under the table")
    drop_rows(_find_repeated_headers(headings, body), "repeats of the header")
    drop_rows(_find_statistics(body, bottom, marks), "summaries of the other rows")
    for edge, step in ((bottom, 1), (top, -1)):  # totals stand under their rows, or above them
        if len(edge) > 2:  # that two rows are equal proves nothing
            cells = list(edge.values())[::step][-1]
            drop_rows(_find_totals(body, step, cells, marks), "totals of the other rows")
    _warn_doubtful_rows(body, bottom)
    return body


def _format_rows(edge: pd.DataFrame) -> Rows:
    rows = zip(edge.index.tolist(), edge.to_numpy(object, na_value="").tolist(), strict=True)
    return {row: [format_cell(cell) for cell in cells] for row, cells in rows}


def _find_detached_rows(bottom: Rows) -> list[int]:
    """Return the rows after the first empty row, unless most rows are, as in double spacing."""
    detached = [row for row in list(bottom)[1:] if row - 1 not in bottom]
    if not detached or 2 * len(detached) >= len(bottom):
        return []
    return [row for row in bottom if row >= detached[0]]


def _find_notes(bottom: Rows) -> list[int]:
    """Return the closing rows of text, from the first that is marked as a note."""
    notes: list[int] = []
    detached = _find_detached_rows(bottom)
    first_cells = [next(filter(None, cells), "") for cells in bottom.values()]
    left = min((j for cells in bottom.values() for j, x in enumerate(cells) if x), default=0)
    for row in list(bottom)[:0:-1]:
        text, *rest = [cell for cell in bottom[row] if cell] or [""]
        # The only number in a caption is a year.
        if _CAPTION.match(text) and not any(resembles_number(x) and len(x) != 4 for x in rest):
            is_note = True
        elif rest:
            break
        else:
            is_note = bool(_FOOTNOTE.match(text) or (row in detached and _SENTENCE.match(text)))
        is_in_margin = bottom[row][left] or row in detached  # otherwise it is a column's value
        if is_note and is_in_margin and first_cells.count(text) == 1:
            notes = [number for number in bottom if number >= row]
    return notes


def _find_repeated_headers(headings: Sequence[str], body: pd.DataFrame) -> list[int]:
    """Files that were concatenated keep their headers, which make text of every column."""
    named = {j: heading for j, heading in enumerate(headings) if heading}
    if len(named) < 2 or any(body[j].dtype.kind != "O" for j in named):
        return []
    for j, heading in named.items():
        body = body[body[j].isin([heading, f"\ufeff{heading}"])]
    return body.index.tolist()


def _find_statistics(body: pd.DataFrame, bottom: Rows, marks: DecimalMarks) -> list[int]:
    """Return the closing rows called Mean, SD and the like, if the means are correct."""
    *_, last_cells = [[], *bottom.values()]
    label = next((j for j, cell in enumerate(last_cells) if _STATISTIC.fullmatch(cell)), None)
    if label is None:
        return []
    rows = [*takewhile(lambda row: _STATISTIC.fullmatch(bottom[row][label]), reversed(bottom))]
    means = [bottom[row] for row in rows if _MEAN.fullmatch(bottom[row][label])]
    data = body.loc[: rows[-1] - 1]
    if len(means) != 1 or data[label].isin([means[0][label]]).any():
        return []
    stated = {j: marks.parse_cell(x) for j, x in enumerate(means[0]) if resembles_number(x)}
    widest_range = 0.0
    for j, mean in stated.items():
        terms = pd.Series(_parse_column(data[j], marks))
        if not abs(terms.mean() - mean) <= 0.5 * _get_precision(np.array([mean])):
            return []
        widest_range = max(widest_range, terms.max() - terms.min())
    # A rating called Average can equal the mean of a few rows, or of short scales, by chance.
    may_be_rating = means[0][label].lower() == "average" and widest_range <= MAX_SCALE_LENGTH
    is_precise = any(x % 1 for x in stated.values()) or (len(stated) > 1 and not may_be_rating)
    is_proven = (stated and len(rows) > 1) or (is_precise and 2 * len(data) >= _MIN_TERM_COUNT)
    return rows if is_proven else []


def _find_totals(body: pd.DataFrame, step: int, cells: list[str], marks: DecimalMarks) -> list[int]:
    """Return the row of `cells` if it sums the others, and any subtotals.

    It is the last row if `step` is 1, and the first if `step` is -1.
    """
    numeric = [j for j, cell in enumerate(cells) if not np.isnan(marks.parse_cell(cell))]
    label = next((j for j, cell in enumerate(cells) if _TOTAL.fullmatch(cell)), None)
    rows = body.index[::step]
    if not numeric:
        return []
    if label is None:  # such as Excel's AutoSum, or a label in another language
        return [rows[-1]] if all(_ends_in_sum(body[j].iloc[::step], marks) for j in numeric) else []
    labels = body[label].iloc[::step]
    names = [x for x in labels.dropna().unique() if _TOTAL.fullmatch(format_cell(x))]
    is_total = labels.isin(names).to_numpy()
    values = np.column_stack([_parse_column(body[j], marks) for j in numeric])[::step]
    ends = np.flatnonzero(is_total)
    if all(
        _are_sums(values[end], values[start + 1 : end])
        or _are_sums(values[end], values[:end][~is_total[:end]])
        for start, end in zip([-1, *ends], ends, strict=False)
    ):
        return rows[is_total].tolist()
    is_unique = labels.isin([cells[label]]).sum() == 1
    return [rows[-1]] if is_unique and _are_sums(values[-1], values[:-1]) else []


def _warn_doubtful_rows(body: pd.DataFrame, bottom: Rows) -> None:
    """Name the closing rows that resemble a summary or a note, and are kept for lack of proof."""
    for row, cells in list(bottom.items())[-1:]:
        for j, cell in enumerate(cells):
            if _SUMMARY.fullmatch(cell) and body[j].isin([cell]).sum() == 1:
                warn(
                    f"Row {row} holds {cell!r} but is not provably a summary of the other rows, "
                    "so it is read as data. If it is a summary, delete it."
                )
    rows = _find_detached_rows(bottom)
    counts = [sum(cell not in ("", "NA") for cell in bottom[row]) for row in rows]
    if counts and all(0 < 2 * count <= body.shape[1] for count in counts):
        warn(
            f"From row {rows[0]} on, the rows are mostly blank and follow an empty row. They are "
            "read as data. If they are notes or stray cells, delete them."
        )


def _parse_column(values: pd.Series, marks: DecimalMarks) -> np.ndarray:
    """Return the finite numbers in `values`, with NaN for the other cells."""
    if values.dtype.kind in "iuf":
        return np.where(np.isinf(values.to_numpy()), np.nan, values.to_numpy())
    codes, distinct = pd.factorize(values)
    return np.array([*map(marks.parse_cell, distinct.tolist()), np.nan])[codes]


def _ends_in_sum(values: pd.Series, marks: DecimalMarks) -> bool:
    # The nearest rows rule out nearly every column, at no cost.
    nearest = np.abs(_parse_column(values.iloc[-_MIN_TERM_COUNT:], marks))
    if not nearest[-1] > np.fmax.reduce(nearest[:-1], initial=0):
        return False
    numbers = np.nan_to_num(_parse_column(values, marks))
    is_sum = np.isclose(numbers[:-1].sum(), numbers[-1], rtol=1e-9, atol=0)
    return bool(is_sum and np.count_nonzero(numbers[:-1]) >= _MIN_TERM_COUNT)


def _are_sums(totals: np.ndarray, terms: np.ndarray) -> bool:
    """Return whether at least half of `totals` are sums, and the others could be means or rates."""
    terms, totals = terms[:, ~np.isnan(totals)], totals[~np.isnan(totals)]
    if not terms.size:
        return False
    # A sheet saved as text keeps only the digits shown. That moves a sum by about √n of the last.
    rounding = np.sqrt(len(terms)) * np.array([_get_precision(column) for column in terms.T])
    tolerance = np.minimum(rounding, np.nansum(np.abs(terms), axis=0) / 100)
    is_sum = np.isclose(np.nansum(terms, axis=0), totals, rtol=1e-9, atol=tolerance)
    is_sum |= np.isnan(terms).all(axis=0) & (totals == len(terms))  # labels are counted
    is_within = (terms <= totals).any(axis=0) & (terms >= totals).any(axis=0)
    return 2 * is_sum.sum() >= len(totals) and totals[is_sum].any() and all(is_sum | is_within)


def _get_precision(numbers: np.ndarray) -> float:
    """Return the unit of the last decimal place that `numbers` use."""
    exact = (k for k in range(6) if np.array_equal(numbers.round(k), numbers, equal_nan=True))
    return 0.1 ** next(exact, 6)
