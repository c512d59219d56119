"""Excel and OpenDocument workbooks: calamine gives the cells, and the rules for text apply."""

import io
import zipfile
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError, listing, optional, warn
from clusterglm.io.assembly import build_table, make_unique_names
from clusterglm.io.cells import format_cell
from clusterglm.io.compression import check_expanded_size
from clusterglm.io.decimal_marks import DecimalMarks
from clusterglm.io.header import TOP_ROW_COUNT, find_header
from clusterglm.io.options import ReadOptions, choose_table

Cells = dict[int, dict[int, Any]]  # the filled cells, by row number and then by column index


def read_spreadsheet(content: bytes, options: ReadOptions) -> pd.DataFrame:
    """Read the table on one sheet of a workbook."""
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    if archive:
        check_expanded_size(sum(member.file_size for member in archive.infolist()), len(content))
    is_ods = archive is not None and "content.xml" in archive.namelist()
    sheet = _choose_sheet(content, options.sheet, has_merged_ranges=not is_ods)
    cells = _get_cells(sheet, options.skip or 0)
    if archive and "xl/workbook.xml" in archive.namelist():
        _remove_uncalculated(cells, _find_uncalculated(archive, sheet.name))
    indexes = sorted(set().union(*cells.values()))
    top = {
        number: [format_cell(row.get(j, "")) for j in indexes]
        for number, row in islice(cells.items(), TOP_ROW_COUNT)
    }
    headings, last_row = find_header({n: row for n, row in top.items() if any(row)}, options)

    # A label merged down a column belongs to every row that it covers.
    for (first, left), (last, _) in [] if is_ods else sheet.merged_cell_ranges:
        if first >= last_row and left in cells.get(first + 1, {}):
            for number in filter(cells.__contains__, range(first + 2, last + 2)):
                cells[number][left] = cells[first + 1][left]
    numbers = [number for number in cells if number > last_row]
    if options.keep_rows and numbers:
        numbers = list(range(last_row + 1, numbers[-1] + 1))
    rows = [cells.get(number, {}) for number in numbers]
    columns = [[row.get(j) for row in rows] for j in indexes]
    body = pd.DataFrame({j: _to_series(x) for j, x in enumerate(columns)}).set_axis(numbers)
    # Only numbers that were typed as text say anything about the decimal mark.
    typed = (
        [x.strip() for x in column[:TOP_ROW_COUNT] if isinstance(x, str)] for column in columns
    )
    marks = DecimalMarks.from_columns(typed, options.decimal)
    names = make_unique_names(dict(zip(indexes, headings, strict=True)))
    return build_table(names, headings, body, marks, options)


def _to_series(cells: list[Any]) -> pd.Series:
    is_numeric = set(map(type, cells)) <= {float, int, type(None)}
    return pd.Series(cells, dtype=np.dtype(float if is_numeric else object))


def _get_cells(sheet: Any, skip: int) -> Cells:
    """Return the cells after row `skip`, with errors and booleans as Excel shows them."""
    error_type = optional("python_calamine", "files").CellError
    cells: Cells = {}
    rows = sheet.iter_rows(preserve_errors=True) if sheet.height else []
    for number, row in islice(enumerate(rows, 1), skip, None):
        if row.count("") == len(row):
            continue
        cells[number] = filled = {j: x for j, x in enumerate(row, sheet.start[1]) if x != ""}
        for j, cell in filled.items():
            if isinstance(cell, bool):
                filled[j] = str(cell).upper()
            elif isinstance(cell, error_type):
                filled[j] = cell.value
    return cells


def _find_uncalculated(archive: zipfile.ZipFile, sheet_name: str) -> list[str]:
    """Return the addresses of the formulas that a script wrote and nothing has calculated."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    # XlsxWriter saves 0 for every result, and asks for the workbook to be calculated on opening.
    is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    if "xl/calcChain.xml" in archive.namelist() and not is_stale:
        return []
    entry = next(x for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet_name)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(x.attrib["Target"] for x in links if x.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b"</f>" not in xml and b":f>" not in xml:
        return []
    results = {}
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            for cell in element.iterfind("{*}c[@r]/{*}f/.."):
                # A result that is text can be empty.
                results[cell.attrib["r"]] = cell.findtext("{*}v") or cell.get("t") == "str"
            element.clear()
    are_placeholders = is_stale and set(results.values()) == {"0"}
    return [address for address, result in results.items() if are_placeholders or not result]


def _remove_uncalculated(cells: Cells, addresses: list[str]) -> None:
    if addresses:
        warn(
            f"The formulas in {listing(addresses, 3)} were saved without their results, and are "
            "read as missing. Open the workbook in a spreadsheet program, and save it again."
        )
        parse_address = optional("openpyxl.utils.cell", "files").coordinate_to_tuple
        for number, column in map(parse_address, addresses):
            cells.get(number, {}).pop(column - 1, None)


def _choose_sheet(content: bytes, sheet: str | int | None, has_merged_ranges: bool) -> Any:
    calamine = optional("python_calamine", "files")
    workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))

    def load_sheet(name: str) -> Any:
        try:
            return workbook.get_sheet_by_name(name, load_merged_cells=has_merged_ranges)
        except calamine.CalamineError as error:
            raise ClusterGLMError(
                f"Sheet {name!r} cannot be loaded: {error}. Delete any stray cell far outside its "
                "table (Ctrl+End finds it) and save it again, or give another sheet=."
            ) from error

    if sheet is not None:
        return load_sheet(choose_table(workbook.sheet_names, sheet))
    visible = calamine.SheetVisibleEnum.Visible
    shown = (load_sheet(x.name) for x in workbook.sheets_metadata if x.visible == visible)
    filled = [page for page in shown if page.height]
    # A sheet of one row or one column is more likely a note than the data.
    tables = [page for page in filled if page.height > 1 and page.width > 1] or filled
    if not tables:
        names = listing(workbook.sheet_names)
        raise ClusterGLMError(f"No visible sheet is filled. Give sheet=: {names}.")
    choose_table([page.name for page in tables], None)
    return tables[0]
