"""Word documents, by python-docx. Tables are ruled as journals print them: above, below, and
under the headings."""

import datetime as dt
import io
from collections.abc import Sequence
from typing import Any

from clusterglm.errors import ClusterGLMError, optional
from clusterglm.report import columns, escape
from clusterglm.report.columns import Column
from clusterglm.report.document import Heading, Picture, Piece
from clusterglm.report.table import Table

MAX_COLUMNS = 63  # Word's own limit
MAX_CELLS = 100_000

# Lengths are in points.
_MARGIN, _CELL_PADDING = 60, 14
_LARGEST_TYPE, _SMALLEST_TYPE = 9, 7
_LETTER_WIDTH = 0.58  # of the size of the type; Arial's digits are 0.556
_LONGEST_UNBROKEN = 32  # characters of a label; longer ones wrap
_ROWS_KEPT_TOGETHER = 40
# Each as wide as the character it stands in for.
_FIGURE_SPACE, _STOP_SPACE = "\u2007", "\u2008"


def word_document(title: str, pieces: Sequence[Piece]) -> bytes:
    document = optional("docx", "files").Document()
    from docx.shared import Pt

    about = document.core_properties
    about.title, about.author, about.comments = escape.text(title)[:255], "", ""
    about.created = about.modified = dt.datetime.now(dt.UTC)
    normal, page = document.styles["Normal"], document.sections[0]
    normal.font.name, normal.font.size = "Arial", Pt(10)
    normal.paragraph_format.space_after, normal.paragraph_format.line_spacing = Pt(0), 1
    page.left_margin = page.right_margin = Pt(_MARGIN)
    tables = {id(piece): _columns(piece) for piece in pieces if isinstance(piece, Table)}
    widest = max((sum(_widths(each, _SMALLEST_TYPE)) for each in tables.values()), default=0)
    if widest > page.page_width.pt - 2 * _MARGIN:
        page.orientation = 1  # landscape
        page.page_width, page.page_height = page.page_height, page.page_width
    room = page.page_width.pt - 2 * _MARGIN

    for piece in pieces:
        match piece:
            case Heading(words, rank):
                document.add_heading(escape.text(words), rank)
            case Picture(png, inches, description):
                picture = document.add_picture(io.BytesIO(png), width=Pt(min(72 * inches, room)))
                picture._inline.docPr.set("descr", escape.text(description))
                picture._inline.attrib.update(
                    {"distL": "0", "distR": "0"}
                )  # or LibreOffice pads it
                document.paragraphs[-1].paragraph_format.space_before = Pt(12)
            case Table():
                _add_table(document, piece, tables[id(piece)], room)
            case _:
                _add_paragraph(document, piece, before=8)
    document.save(content := io.BytesIO())
    return content.getvalue()


def _columns(table: Table) -> list[Column]:
    rows, width = table._shown.shape
    if width > MAX_COLUMNS or rows * width > MAX_CELLS:
        raise ClusterGLMError(
            f"A table in Word is limited to {MAX_COLUMNS} columns and {MAX_CELLS:,} cells, and "
            f"this one has {rows:,} rows of {width:,}. Save it as .xlsx or .csv."
        )
    return columns.whole(table._shown)


def _widths(shown: Sequence[Column], size: float) -> list[float]:
    """Headings and long labels may wrap; figures may not."""
    widths = []
    for column in shown:
        letters = max(map(len, _aligned(column)), default=0)
        letters = letters if column.numeric else min(letters, _LONGEST_UNBROKEN)
        heading = max(map(len, column.heading.split()), default=0) + 1
        widths.append(max(letters, heading) * size * _LETTER_WIDTH + _CELL_PADDING)
    return widths


def _aligned(column: Column) -> list[str]:
    """Figures are padded on the right, so that their decimal points line up."""
    if not column.numeric:
        return column.cells
    tail = column.longest_tail()
    room = "".join(_STOP_SPACE if sign in ".,() " else _FIGURE_SPACE for sign in tail)
    cells = [whole + rest + room[len(rest) :] if whole else rest for whole, rest in column.split()]
    return [*map(escape.typeset_figures, cells)]


def _add_paragraph(document: Any, words: str, before: float, size: float | None = None) -> Any:
    from docx.shared import Pt

    paragraph = document.add_paragraph("\n".join(map(escape.text, words.split("\n"))))
    paragraph.paragraph_format.space_before = Pt(before)
    for run in paragraph.runs:
        run.font.size = size and Pt(size)
    return paragraph


def _add_table(document: Any, table: Table, shown: Sequence[Column], room: float) -> None:
    from docx.shared import Pt

    caption = _add_paragraph(document, table.title, before=14)
    caption.paragraph_format.keep_with_next, caption.paragraph_format.space_after = True, Pt(4)
    for run in caption.runs:
        run.bold = True
    sizes = range(_LARGEST_TYPE, _SMALLEST_TYPE, -1)
    size = next((size for size in sizes if sum(_widths(shown, size)) <= room), _SMALLEST_TYPE)
    widths = _widths(shown, size)
    widths = [Pt(width * min(1, room / sum(widths))) for width in widths]
    lines = list(zip(*([column.heading, *_aligned(column)] for column in shown), strict=True))
    grid = document.add_table(len(lines), len(shown))
    grid.autofit, is_short = False, len(lines) <= _ROWS_KEPT_TOGETHER
    styles = [_cell_style(document, size, numeric, is_short) for numeric in (False, True)]
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = width
    for place, (row, line) in enumerate(zip(grid.rows, lines, strict=True)):
        rules = {"top": 8, "bottom": 4} if place == 0 else {}
        if place == 0:
            row._tr.get_or_add_trPr().append(_element("tblHeader"))  # repeated on every page
        elif place == len(lines) - 1:
            rules = {"bottom": 8}
        for cell, words, column, width in zip(row.cells, line, shown, widths, strict=True):
            cell.width, (paragraph,) = width, cell.paragraphs
            paragraph._p.style = styles[column.numeric]  # by name, each would be looked up anew
            paragraph.add_run(escape.text(words)).bold = place == 0 or None
            if rules:
                _rule(cell, rules)
    for note in table.notes:
        _add_paragraph(document, note, before=2, size=8)


def _cell_style(document: Any, size: int, numeric: bool, on_one_page: bool) -> str:
    """The ID of a paragraph style, so that a reader can restyle all such cells at once."""
    from docx.shared import Pt

    name = f"{'Short' if on_one_page else 'Long'} Table {'Figure' if numeric else 'Label'} {size}"
    if name not in document.styles:
        style = document.styles.add_style(name, 1)  # for paragraphs
        style.base_style, style.font.size = document.styles["Normal"], Pt(size)
        layout = style.paragraph_format
        layout.alignment = 2 if numeric else 0  # right or left
        layout.space_before = layout.space_after = Pt(1.5)
        layout.keep_with_next = on_one_page
    return str(document.styles[name].style_id)


def _rule(cell: Any, eighths: dict[str, int]) -> None:
    """python-docx has no call for borders. Their thickness is in eighths of a point."""
    borders = _element("tcBorders")
    borders.extend(_element(side, val="single", sz=str(size)) for side, size in eighths.items())
    cell._tc.get_or_add_tcPr().append(borders)


def _element(tag: str, **attributes: str) -> Any:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
