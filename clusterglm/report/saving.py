"""Tables and reports as files, of the kind that the name's ending says."""

import os
from collections.abc import Sequence

from clusterglm.errors import ClusterGLMError
from clusterglm.report.document import Piece, web_page
from clusterglm.report.excel import workbook
from clusterglm.report.table import Report, Table
from clusterglm.report.word import word_document
from clusterglm.writing import as_path, write_text, write_whole

DOCUMENTS = {".html": web_page, ".htm": web_page, ".docx": word_document}
# The name of the format that each extension stands for. A text format has a ``to_`` method.
FORMATS = {
    ".docx": "docx", ".xlsx": "xlsx", ".html": "html", ".htm": "html", ".tex": "latex",
    ".md": "markdown", ".csv": "csv",
}  # fmt: skip


def save(result: Table | Report, path: str | os.PathLike[str]) -> None:
    ending = as_path(path).suffix.lower()
    parts = [result] if isinstance(result, Table) else result.parts
    if ending in DOCUMENTS:
        title = result.title if isinstance(result, Table) else ""
        save_document(title or as_path(path).stem, parts, path)
    elif ending == ".xlsx":
        write_whole(path, workbook(parts))
    elif ending in FORMATS:
        write_text(path, getattr(result, f"to_{FORMATS[ending]}")())
    else:
        raise ClusterGLMError(
            f"Cannot tell what kind of file '{path}' is. End its name in .docx, .xlsx, .html, "
            ".tex, .md or .csv."
        )


def save_document(title: str, pieces: Sequence[Piece], path: str | os.PathLike[str]) -> None:
    """`title` names the window or the file's properties, and is not printed."""
    write_whole(path, DOCUMENTS[as_path(path).suffix.lower()](title, pieces))
