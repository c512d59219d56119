"""Tables in characters of one width: for a terminal, and as Markdown that reads well unrendered."""

import textwrap
import unicodedata
from collections.abc import Callable, Sequence

from clusterglm.report import escape
from clusterglm.report.columns import Column

LINE_WIDTH = 88


def paragraph(words: str, width: int = LINE_WIDTH, indent: str = "") -> str:
    """Wrap each line of `words`; continuation lines start with `indent`, or under a bullet."""
    return "\n".join(
        textwrap.fill(
            escape.text(line),
            width,
            subsequent_indent="  " if line.startswith("- ") else indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in words.split("\n")
    )


def text_table(title: str, columns: Sequence[Column], notes: Sequence[str]) -> str:
    """A title, ruled rows and wrapped footnotes."""
    padded = [_padded(column, escape.text) for column in columns]
    heading, *rows = ["  ".join(row) for row in zip(*padded, strict=True)] or [""]
    rule = "-" * _width(heading)
    width = min(max(len(rule), 72), LINE_WIDTH)
    lines = [paragraph(title), ""] if title else []
    lines += [heading, rule, *rows]
    if notes:
        lines += [rule, *(paragraph(note, width, indent="  ") for note in notes)]
    return "\n".join(line.rstrip() for line in lines)


def markdown_table(title: str, columns: Sequence[Column], notes: Sequence[str]) -> str:
    """A bold title, a pipe table and a paragraph for each footnote."""
    padded = [_padded(column, escape.markdown) for column in columns]
    for column, cells in zip(columns, padded, strict=True):
        dashes = "-" * max(_width(cells[0]) - 1, 1)
        cells.insert(1, f"{dashes}:" if column.numeric else f":{dashes}")
    rows = "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))
    heading = [f"**{escape.markdown(title.strip())}**"] if title else []
    return "\n\n".join([*heading, rows, *map(markdown_paragraph, notes)])


def markdown_paragraph(words: str) -> str:
    """A paragraph that keeps its line breaks."""
    return "  \n".join(map(escape.markdown_line, words.split("\n")))


def _padded(column: Column, inert: Callable[[str], str]) -> list[str]:
    """The heading and the cells, all of one width."""
    cells = column.cells
    if column.numeric:
        room = len(column.longest_tail())
        cells = [whole + tail.ljust(room) if whole else tail for whole, tail in column.split()]
    cells = [inert(cell) for cell in [column.heading, *cells]]
    widths = [*map(_width, cells)]
    widest = max(widths)
    gaps = [" " * (widest - width) for width in widths]
    return [
        gap + cell if column.numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)
    ]


def _width(cell: str) -> int:
    """Terminal cells: two for a wide East Asian character, none for a combining accent."""
    if cell.isascii():
        return len(cell)
    wide = sum(unicodedata.east_asian_width(sign) in "WF" for sign in cell)
    return len(cell) + wide - sum(unicodedata.combining(sign) > 0 for sign in cell)
