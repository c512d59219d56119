"""The dialect of a text file, judged from its top rows: separator, header and decimal mark."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Self

from clusterglm.data.numerals import resembles_number
from clusterglm.errors import warn
from clusterglm.io.cells import format_cell
from clusterglm.io.decimal_marks import DecimalMarks
from clusterglm.io.header import TOP_ROW_COUNT, find_header
from clusterglm.io.options import ReadOptions

# Among equally good separators the comma comes last, since it also occurs inside numbers.
_SEPARATORS = ("\t", ";", "|", ",")
_TOP_CHARACTER_COUNT = 50_000


@dataclass(frozen=True)
class Dialect:
    """What must be known before a whole file is split into cells."""

    sep: str
    headings: list[str]  # one for each column
    header_width: int  # a filled cell beyond this is an error
    last_header_row: int
    body_offset: int  # in bytes, after any byte-order mark
    samples: list[list[str]]  # the filled cells of each column's top rows
    marks: DecimalMarks
    has_initial_spaces: bool
    is_plain: bool  # the header is the first line, and is as wide as any row

    @classmethod
    def from_text(cls, text: io.TextIOWrapper, options: ReadOptions) -> Self:
        skip = options.skip or 0
        lines = [*islice(text, skip + 20), *text.readlines(_TOP_CHARACTER_COUNT)[:TOP_ROW_COUNT]]
        sep = options.sep or _choose_separator(lines[skip:])
        top = [list(map(format_cell, row)) for row in split_rows(lines, sep)]
        headings, last_row = find_header({n: x for n, x in enumerate(top, 1) if any(x)}, options)
        rows = [row for row in top[last_row:] if row]
        header_width = len(headings) if options.header_rows == 0 else len(top[last_row - 1])
        header_width = max(
            header_width, *(j + 1 for j, heading in enumerate(headings) if heading), 0
        )
        headings = headings[:header_width]
        unread = iter(lines)
        list(islice(split_rows(unread, sep), last_row))
        body_lines = list(unread)
        line_count = len(lines) - len(body_lines)
        if _has_bare_row_names(headings, rows, body_lines):
            headings, header_width = ["", *headings], header_width + 1
        width = max(header_width, *map(len, rows), 0)
        columns = zip_longest([""] * width, *rows, fillvalue="")
        samples = [list(filter(None, cells)) for cells in columns]
        return cls(
            sep,
            headings + [""] * (width - header_width),
            header_width,
            last_row,
            len("".join(lines[:line_count]).encode()),
            samples,
            DecimalMarks.from_columns(samples, options.decimal, sep),
            has_initial_spaces=sep == " " or f"{sep} " in "".join(lines),
            is_plain=line_count == 1 and len(top[0]) == width,
        )


def split_rows(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _has_bare_row_names(headings: list[str], rows: list[list[str]], lines: list[str]) -> bool:
    """R's write.table quotes its row names, and leaves their column out of the header."""
    is_short = set(map(len, rows)) == {len(headings) + 1} and any(row[-1] for row in rows)
    return is_short and lines[0].startswith('"') and len({row[0] for row in rows}) == len(rows)


def _choose_separator(lines: list[str]) -> str:
    scores = {sep: _score_separator(lines, sep) for sep in _SEPARATORS}
    best, second, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
    if scores[best] == scores[second] > 1:
        warn(f"The rows are split at {best!r}, but {second!r} fits as well. Give sep= to choose.")
    return best


def _score_separator(lines: list[str], sep: str) -> float:
    """Return the number of `lines` that `sep` splits to one width above 1."""
    try:
        rows = [row for row in split_rows(lines, sep) if "".join(row).strip()]
    except csv.Error:  # a wide row that `sep` leaves in one piece
        return 0
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    if width == 1:  # of the separators that leave one column, prefer one that is nowhere in it
        return 0.5 if len(widths) <= 1 else 0
    first = next(row for row in rows if len(row) == width)
    splits_number = sep == "," and first is not rows[0] and resembles_number(sep.join(first))
    return 0 if splits_number else widths[width]
