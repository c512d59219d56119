"""Excel workbooks, by openpyxl: a sheet as the result prints, and its unrounded numbers behind."""

import datetime as dt
import io
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError, optional
from clusterglm.report import columns, escape, plain
from clusterglm.report.table import Table

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384  # Excel's own limits
MAX_CELL_LENGTH = 32_767  # in UTF-16 code units
_EXACT_DIGITS = 15
_FIRST_EXACT_DATE = dt.date(1900, 3, 1)  # Excel's calendar has a 29 February 1900
# Excel decodes _xHHHH_ as a character (ECMA-376, ST_Xstring), and _x005F_ as an underscore.
_ESCAPE_START = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")
_DECIMAL = re.compile(r"-?\d+(?:\.(\d+))?")


def workbook(parts: Sequence[str | Table]) -> bytes:
    book = optional("openpyxl", "files").Workbook()
    book.properties.creator = ""
    _fill(book.active, "Table", parts)
    tables = [part for part in parts if isinstance(part, Table)]
    if laid_out := [t for t in tables if not t.to_frame().equals(t._shown.reset_index(drop=True))]:
        numbers = [Table(t.title if tables[1:] else "", t.to_frame()) for t in laid_out]
        _fill(book.create_sheet(), "Numbers", numbers)
    book.save(content := io.BytesIO())
    return content.getvalue()


def build_data_workbook(frame: pd.DataFrame) -> bytes:
    """Return a workbook with a header and the rows of `frame`. A missing value is an empty cell."""
    _check_sheet_size(frame, extra_row_count=1)
    book = optional("openpyxl", "files").Workbook()
    book.properties.creator = ""
    sheet = book.active
    sheet.title, sheet.freeze_panes = "Data", "A2"
    for column, (name, values) in enumerate(frame.items(), start=1):
        _put(sheet, 1, column, str(name))
        for row, (value, is_missing) in enumerate(zip(values, values.isna(), strict=True), start=2):
            if not is_missing:
                _put(sheet, row, column, value if _is_native_value(value) else str(value))
    book.save(content := io.BytesIO())
    return content.getvalue()


def _is_native_value(value: Any) -> bool:
    """Whether Excel has a type that holds `value` without changing it."""
    match value:
        case dt.datetime():
            return value.tzinfo is None and value.date() >= _FIRST_EXACT_DATE
        case dt.date():
            return value >= _FIRST_EXACT_DATE
        case int() | np.integer():
            return abs(int(value)) < 10**_EXACT_DIGITS
        case float() | np.floating():
            return math.isfinite(value)
    return isinstance(value, np.bool)


def _check_sheet_size(frame: pd.DataFrame, extra_row_count: int) -> None:
    height, width = frame.shape
    if height + extra_row_count > MAX_ROWS or width > MAX_COLUMNS:
        raise ClusterGLMError(
            f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this table "
            f"has {height:,} and {width:,}. Save it as .csv."
        )


def _fill(sheet: Any, name: str, parts: Sequence[str | Table]) -> None:
    sheet.title, sheet.sheet_view.showGridLines = name, name == "Numbers"
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    row = 1
    for part in parts:
        if isinstance(part, str):
            row = _add_lines(sheet, row, part) + 1
            continue
        row = _add_lines(sheet, row, part.title, bold=True) + bool(part.title)
        height = len(part._shown)
        _check_sheet_size(part._shown, extra_row_count=row + len(part.notes))
        _add_table(sheet, row, part._shown)
        row = _add_lines(sheet, row + height + 2, "\n".join(part.notes), size=9) + 1


def _add_lines(sheet: Any, row: int, words: str, **font: Any) -> int:
    from openpyxl.styles import Font

    for line in plain.paragraph(words).splitlines():
        _put(sheet, row, 1, line).font = Font(name="Calibri", **{"size": 11} | font)
        row += 1
    return row


def _add_table(sheet: Any, top: int, frame: pd.DataFrame) -> None:
    from openpyxl.styles import Alignment, Border, Font, Side
    from openpyxl.utils import get_column_letter

    rule = Side(style="thin")
    shown = zip(columns.whole(frame), frame.items(), strict=True)
    for place, (column, (_, values)) in enumerate(shown, start=1):
        side = Alignment(horizontal="right" if column.numeric else "left", indent=1)
        cell = heading = _put(sheet, top, place, column.heading)
        for row, (value, style) in enumerate(_contents(column, values), start=top + 1):
            cell = _put(sheet, row, place, value)
            cell.alignment, cell.number_format = side, style
        cell.border = Border(bottom=rule)
        heading.font, heading.alignment = Font(name="Calibri", size=11, bold=True), side
        heading.border = Border(top=rule, bottom=rule)
        letters = min(max(map(len, [column.heading, *column.cells])), 60) + 4
        size = sheet.column_dimensions[get_column_letter(place)]
        size.width = max(letters, size.width if top > 3 else 0)


def _contents(column: columns.Column, values: pd.Series) -> Iterator[tuple[Any, str]]:
    """Numbers stay whole, in a format that shows the printed digits. All else is text."""
    for value, written in zip(values.tolist(), column.cells, strict=True):
        is_number = column.numeric and type(value) in (int, float) and math.isfinite(value)
        if not is_number or (isinstance(value, int) and len(str(value)) > _EXACT_DIGITS):
            yield written or None, "@" if written else "General"
        elif column.heading == "p_value":
            yield value, '[<0.0001]"<0.0001";0.0000'
        elif found := _DECIMAL.fullmatch(written):
            yield value, f"0.{'0' * len(found[1])}" if found[1] else "0"
        else:
            yield value, "0.00E+00"


def _put(sheet: Any, row: int, column: int, value: Any) -> Any:
    if not isinstance(value, str):
        return sheet.cell(row, column, bool(value) if isinstance(value, np.bool) else value)
    cell = sheet.cell(row, column, _encode_cell_text(value))
    cell.data_type = "s"  # openpyxl would make a formula of =A1, and an error of #N/A
    cell.quotePrefix = escape.spreadsheet(value) != value  # so that editing it runs nothing
    return cell


def _encode_cell_text(text: str) -> str:
    """Keep line breaks and tabs. Refuse text that openpyxl would truncate."""
    printable = re.sub(r"[^\n\t]+", lambda match: escape.text(match[0]), text)
    encoded = _ESCAPE_START.sub("_x005F_", printable)
    if (length := len(encoded.encode("utf-16-le")) // 2) > MAX_CELL_LENGTH:
        raise ClusterGLMError(
            f"An Excel cell holds {MAX_CELL_LENGTH:,} characters, and the text that starts "
            f"{text[:20]!r} needs {length:,}. Save the table as .csv."
        )
    return encoded
