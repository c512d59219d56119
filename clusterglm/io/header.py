"""The header of a text file or a sheet: where it starts, where it ends, and the names it gives."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from clusterglm.data.numerals import resembles_number
from clusterglm.errors import ClusterGLMError, listing, warn
from clusterglm.io.cells import is_missing_number
from clusterglm.io.options import ReadOptions

TOP_ROW_COUNT = 200
Rows = dict[int, list[str]]  # the rows that are not empty, by their number in the file

_COMMENT = re.compile(r"#.|```|sep=$")
_YEAR = re.compile(r"(19|20)\d\d")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d")
_NO_ANSWER = re.compile(r"[<>].*|n[./]?d\.?|bdl|bl[oq]+|lo[dq]|unknown|refused|missing|none", re.I)
# Data that has the form of a unit: N/R, a suppressed value such as (D) or [x], a loss such as (5).
_FLAG = re.compile(r"N/[A-Z]|n/[rst]|[(\[]([A-Z]{1,2}|[cxz]|[\d.,]+)[)\]]")
_UNIT = re.compile(
    r"[(\[].+[)\]]|[%°$€£]\w?|[^\W\d]+/\w+|[kcmdµμn][gmlL][23²³]?|min|lbs?|ft|mmHg|USD|EUR|GBP"
    r"|(?i:years?|yrs?|months?|weeks?|days?|hours?|minutes|seconds|percent|count|units?)"
)
# Cells that only the extra header rows of SurveyMonkey and Qualtrics hold.
_SURVEY_MONKEY = {"Response", "Open-Ended Response"}
_QUESTION_ID = re.compile(r"Q\d")
_QUALTRICS = '{"ImportId":'


class Header(NamedTuple):
    headings: list[str]
    last_row: int


class _Evidence(NamedTuple):
    """How a row compares with the rows under it."""

    is_data: bool  # some cell is like those under it
    over_numbers: set[int]  # unless is_data, the indexes of its cells over numbers or dates
    has_periods: bool  # it has years or dates over plain numbers


def find_header(rows: Rows, options: ReadOptions) -> Header:
    """Return the header among the top `rows` of a file.

    Examples
    --------
    >>> find_header({1: ["Spend", ""], 3: ["cluster", "y"], 4: ["A", "1.5"]}, ReadOptions())
    Header(headings=['cluster', 'y'], last_row=3)
    """
    rows = {number: cells for number, cells in rows.items() if number > (options.skip or 0)}
    if not rows:
        raise ClusterGLMError("It holds no table. Check that it is the right file, and any skip=.")
    top = _TopRows(rows, options)
    if options.header_rows == 0:
        return Header([""] * top.width, min(rows) - 1)
    first = top.skip_titles() if options.skip is None else min(rows)
    headings, last = top.rows[first], first
    later_rows = [number for number in rows if number > first]
    if options.header_rows:
        for last in later_rows[: options.header_rows - 1]:
            headings = _join_headings(headings, top.rows[last])
        return Header(headings, last)
    for number in later_rows[:2]:
        if options.keep_rows or not (combined := top.combine_headings(headings, number)):
            break
        headings, last = combined, number
    if last > first:
        warn(
            f"Rows {first} to {last} are read as the header, which gives the names "
            f"{listing(filter(None, headings))}. If row {last} is data, give header_rows=."
        )
    elif options.skip is None:
        top.check_header_exists(first)
        if later_rows and not options.keep_rows and top.may_be_subheadings(first, later_rows[0]):
            warn(f"Row {later_rows[0]} is read as data. If it holds headings, give header_rows=2.")
    return Header(headings, last)


class _TopRows:
    def __init__(self, rows: Rows, options: ReadOptions) -> None:
        self.width = max(map(len, rows.values()))
        self.rows = {n: cells + [""] * (self.width - len(cells)) for n, cells in rows.items()}
        self.cell_counts = {number: len(cells) for number, cells in rows.items()}
        self.filled = {n: {j for j, cell in enumerate(cells) if cell} for n, cells in rows.items()}
        counts = Counter(j for columns in self.filled.values() for j in columns)
        self.left = min(counts)
        self.usual = {j for j, count in counts.items() if 2 * count >= len(rows)} | {self.left}
        self.missing = options.missing_codes or ()
        self.classify_cell = cache(self._classify_cell)

    def skip_titles(self) -> int:
        """Return the number of the header's first row. Warn if a row above it could be one."""
        first = self._find_first_full_row()
        titles, above = [number for number in self.rows if number < first], first - 1
        if not titles:
            return first
        evidence = self._compare_row(first)
        # A line with too few separators cannot be the header.
        is_adjacent = self.cell_counts.get(above, 0) >= self.cell_counts[first]
        if is_adjacent and self._is_comment(above):  # a heading can start with # too
            cell = self.rows[above][0]
            is_adjacent = cell.startswith("#") and not (" " in cell and evidence.over_numbers)
        if is_adjacent and self.filled[above] != {self.left}:
            has_row_names = (
                above - 1 not in self.rows and self.usual - {self.left} <= self.filled[above]
            )
            if has_row_names or self.combine_headings(self.rows[above], first):
                has_third_row = len(self.filled.get(above - 1, ())) > 1
                if has_third_row and self.combine_headings(self.rows[above - 1], above):
                    return above - 1
                self._check_titles(titles[:-1], above, is_proven=True)
                return above
        max_width = 3 if evidence.is_data else 2  # of a table with just one heading
        if is_adjacent and not evidence.over_numbers and len(self.usual) <= max_width:
            while first - 1 in self.rows:
                first -= 1
            warn(f"Row {first} is read as the header. If it is a title, give skip={above}.")
            return first
        are_brief = len(titles) <= 3 and sum(len(self.filled[n]) > 1 for n in titles) < 2
        is_proven = bool(evidence.over_numbers) or (are_brief and not evidence.is_data)
        if is_adjacent:
            is_proven = bool(evidence.over_numbers) and len(self.usual) > 2
        self._check_titles(titles, first, is_proven)
        return first

    def _check_titles(self, titles: list[int], first: int, is_proven: bool) -> None:
        """Warn unless `is_proven`, or if rows of several cells among `titles` may be a table."""
        split_rows = [n for n in titles if len(self.filled[n]) > 1]
        details = [n for n in split_rows if not self._is_comment(n)]
        is_adjacent = first - 1 in details and self.cell_counts[first - 1] >= len(self.usual)
        is_wide = any(len(self.filled[n]) >= len(self.usual) for n in split_rows)
        if not is_proven or is_adjacent or is_wide or len(details) > 2:
            row = details[0] if details else titles[-1]
            warn(
                f"Row {first} is read as the header, and the rows above it are left out as titles. "
                f"If the header is row {row}, give skip={row - 1}."
            )

    def _find_first_full_row(self) -> int:
        """Return the first row of several cells, or a row of names under a block of details."""
        numbers = list(self.rows)
        first = next((n for n in numbers[:-1] if len(self.filled[n]) > 1), numbers[0])
        for above, number in pairwise(numbers[numbers.index(first) :]):
            is_apart = number > above + 1 and number + 1 in self.rows
            if not (is_apart or self._is_narrow(above) or self._is_comment(above)):
                break
            if 2 * len(self.filled[number]) > max(len(self.usual), 2):
                evidence = self._compare_row(number)
                is_under_header = not (self._is_narrow(above) or self._is_comment(above))
                if evidence.is_data or (is_under_header and self._is_description(number, evidence)):
                    break
                if evidence.over_numbers or (is_apart and self._is_narrow(above)):
                    first = number
        return first

    def combine_headings(self, upper: list[str], number: int) -> list[str] | None:
        """Return the headings that row `number` gives with `upper`, or None if it may be data."""
        lower, evidence = self.rows[number], self._compare_row(number)
        if lower[self.left].startswith(_QUALTRICS):
            return upper
        unnamed = self._find_unnamed(upper)
        is_complete = lower[self.left] and not (self._find_unnamed(lower) or evidence.has_periods)
        if self._is_description(number, evidence) and not (unnamed and is_complete):
            columns = self._get_columns_under(number)
            has_numbers = any(self._classify_column(cells) == "number" for cells in columns)
            is_left_out = evidence.over_numbers and has_numbers and not unnamed
            return upper if is_left_out else _join_headings(upper, lower)
        is_indented = upper[self.left] and not lower[self.left]
        if is_indented and (upper[self.left] == "Respondent ID" or _SURVEY_MONKEY & set(lower)):
            return _join_headings(upper, lower)
        if evidence.is_data or not unnamed & self.filled[number]:
            return None
        has_subheadings = is_indented and len(self.filled[number]) > 1
        if not (
            has_subheadings or unnamed & evidence.over_numbers or len(evidence.over_numbers) > 1
        ):
            return None
        return lower if is_complete else _join_headings(upper, lower)

    def check_header_exists(self, number: int) -> None:
        """Numbers, and labels that recur further down, are not the names of columns."""
        cells, evidence = self.rows[number], self._compare_row(number)
        columns = zip(cells, self._get_columns_under(number), strict=False)
        words = [(x, below) for x, below in columns if self.classify_cell(x) == "word"]
        if not evidence.is_data or number == max(self.rows):
            return
        message = (
            f"row {number} holds {listing(filter(None, cells))}. If that is data, give "
            f"header_rows=0; if those are the names, give skip={number - 1}."
        )
        if all(cell in below for cell, below in words):
            raise ClusterGLMError(f"It seems to have no header: {message}")
        has_numbers = "number" in map(self.classify_cell, cells)
        if has_numbers and all(self._classify_column(below) == "word" for _, below in words):
            warn(f"The header may be missing: {message}")

    def may_be_subheadings(self, first: int, number: int) -> bool:
        """Return whether only row `number` lacks a label, and it has years or fills blank names."""
        unlabeled = [n for n in self.rows if n >= first and self.left not in self.filled[n]]
        if unlabeled != [number]:
            return False
        fills_names = self._find_unnamed(self.rows[first]) & self.filled[number]
        return bool(fills_names) or self._compare_row(number).has_periods

    def _find_unnamed(self, cells: list[str]) -> set[int]:
        """Return the columns with a blank or repeated heading. Row names need no heading."""
        counts = Counter(cells)
        return {j for j in self.usual - {self.left} if not cells[j] or counts[cells[j]] > 1}

    def _is_comment(self, number: int) -> bool:
        return _COMMENT.match(self.rows[number][0]) is not None

    def _is_narrow(self, number: int) -> bool:
        filled = self.filled[number]
        is_pair = len(filled) == 2 and max(filled) < max(self.usual)
        return is_pair or 2 * len(filled) <= max(len(self.usual), 2)

    def _is_description(self, number: int, evidence: _Evidence) -> bool:
        """Return whether row `number` holds the units of the columns, or a survey's questions."""
        cells, upper = self.rows[number], self.rows.get(number - 1, [])
        if self.rows.get(number + 1, [""])[0].startswith(_QUALTRICS):
            return True
        if evidence.is_data:
            return False
        is_question = [cell.endswith("?") for cell in cells if cell]
        pairs = list(zip(upper, cells, self._get_columns_under(number), strict=False))
        # Under headings such as Q1, a question is a phrase and is longer than any answer.
        is_wording = [
            cell.count(" ") > 1 and len(cell) > max(map(len, below), default=0)
            for heading, cell, below in pairs
            if _QUESTION_ID.match(heading)
        ]
        over_numbers = [cells[j] for j in evidence.over_numbers]
        return (
            any(_UNIT.fullmatch(cell) and not _FLAG.fullmatch(cell) for cell in over_numbers)
            or (upper[:1] == ["V1"] and cells[0] == "ResponseID")  # Qualtrics' legacy format
            or 2 * sum(is_question) >= max(len(is_question), 3)
            or (len(is_wording) > 1 and all(is_wording))
            or any(" " in x and " " not in y and _is_respelling(x, y) for y, x, _ in pairs)
        )

    def _compare_row(self, number: int) -> _Evidence:
        over_numbers, periods = set(), set()
        columns = zip(self.rows[number], self._get_columns_under(number), strict=False)
        for j, (cell, below) in enumerate(columns):
            kind, column_kind = self.classify_cell(cell), self._classify_column(below)
            if kind in ("year", "date") and column_kind == "number":
                periods.add(cell)
            elif cell and (kind != "word" or _is_like(cell, below)):
                return _Evidence(True, set(), False)
            if cell and column_kind != "word":
                if _NO_ANSWER.fullmatch(cell):
                    return _Evidence(True, set(), False)
                over_numbers.add(j)
        if len(periods) == 1:
            return _Evidence(True, set(), False)
        return _Evidence(False, over_numbers, bool(periods))

    def _get_columns_under(self, number: int) -> list[tuple[str, ...]]:
        """Return the cells under row `number`, by column, without any repeats of that row."""
        rows = [row for n, row in self.rows.items() if n > number and row != self.rows[number]]
        return list(zip(*rows, strict=True)) or [()] * self.width

    def _classify_cell(self, cell: str) -> str:
        if is_missing_number(cell) or cell in self.missing:
            return "missing"
        if resembles_number(cell):
            return "year" if _YEAR.fullmatch(cell) else "number"
        return "date" if _DATE.match(cell) else "word"

    def _classify_column(self, cells: tuple[str, ...]) -> str:
        """Return the most frequent kind of cell. A tie is not decided for words."""
        counts = Counter(map(self.classify_cell, cells))
        if counts["number"]:  # among other numbers, 2001 is not a year
            counts["number"] += counts["year"]
        kind = max(("number", "year", "date", "word"), key=counts.__getitem__)
        return kind if counts[kind] else "word"


def _is_like(cell: str, cells: tuple[str, ...]) -> bool:
    """Return whether `cell` is among `cells`, apart from its digits: S1 is like S20."""
    pattern = re.sub(r"\d+", "0", cell)
    return cell in cells or (
        pattern != cell and any(re.sub(r"\d+", "0", x) == pattern for x in cells)
    )


def _is_respelling(cell: str, heading: str) -> bool:
    return cell.replace(" ", "").casefold() == heading.replace(" ", "").casefold()


def _join_headings(upper: list[str], lower: list[str]) -> list[str]:
    """Join two header rows. An upper heading extends over the blank cells on its right."""
    headings, spanning = [], ""
    for heading, subheading in zip(upper, lower, strict=True):
        if subheading:
            spanning = heading or spanning
            is_redundant = _is_respelling(subheading, spanning)
            headings.append(spanning if is_redundant else f"{spanning} {subheading}".strip())
        else:
            spanning = "" if heading else spanning
            headings.append(heading)
    return headings
