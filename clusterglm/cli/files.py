"""What a command reads and writes. No output may land on an input, or on another output."""

import argparse
import contextlib
import html
import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from clusterglm.cli.arguments import READ_OPTIONS, given
from clusterglm.errors import ClusterGLMError
from clusterglm.io import read
from clusterglm.io.column_types import downcast_whole_numbers
from clusterglm.report import Report, Table
from clusterglm.report.excel import build_data_workbook
from clusterglm.report.saving import DOCUMENTS, FORMATS
from clusterglm.storage import check_model_path
from clusterglm.teaching.exams.versions import list_exam_files
from clusterglm.writing import write_text, write_whole

_IMAGE_EXTENSIONS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_PLAIN_TEXT_EXTENSIONS = (".txt", "")  # these suit any text format
_TABLE_EXTENSIONS = (*FORMATS, *_PLAIN_TEXT_EXTENSIONS)
_OUTPUT_EXTENSIONS = {
    "save": None,  # `check_model_path` decides
    "labels": _TABLE_EXTENSIONS,
    "output": _TABLE_EXTENSIONS,
    "report": tuple(DOCUMENTS),
    "plot": _IMAGE_EXTENSIONS,
    "diagnostics": _IMAGE_EXTENSIONS,
}


def read_data(args: argparse.Namespace, keep_row_names: bool = False) -> pd.DataFrame:
    frame = read(args.file, keep_row_names=keep_row_names, **given(args, *READ_OPTIONS))
    return frame.rename(columns=str)


def check_outputs(args: argparse.Namespace) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    options = vars(args)
    taken = {
        _identity(options[name]): "an input"
        for name in ("file", "model", "wave", "answers")
        if options.get(name)
    }
    if options.get("folder"):
        for path in list_exam_files(args.folder):
            taken[_identity(str(path))] = f"the exam's {path.name}"
    for name, extensions in _OUTPUT_EXTENSIONS.items():
        if options.get(name) is None or (options[name] == "-" and name in ("labels", "output")):
            continue
        path, option = Path(options[name]).expanduser(), f"--{name} '{options[name]}'"
        if options[name] == "-" or path.is_dir() or not path.resolve().parent.is_dir():
            raise ClusterGLMError(f"Cannot write {option}. Name a file in a folder that exists.")
        if (identity := _identity(options[name])) in taken:
            raise ClusterGLMError(f"{option} would overwrite {taken[identity]}. Name another file.")
        extension = path.suffix.lower()
        if extensions is None:
            check_model_path(path)
        elif extension not in extensions:
            choices = " or ".join(x for x in extensions if x not in ("", ".htm", ".jpeg"))
            raise ClusterGLMError(f"{option} must end in {choices}.")
        text_format = options.get("format")
        if name == "output" and text_format not in (None, FORMATS.get(extension, text_format)):
            raise ClusterGLMError(
                f"{option} does not match --format {text_format}. Leave --format out."
            )
        taken[identity] = f"the file of --{name}"


def _identity(name: str) -> object:
    """The same for every link to a file, and for standard input that is redirected from it."""
    path = Path(name).expanduser()
    try:
        status = os.fstat(0) if name == "-" else path.stat()
    except OSError:
        return path.resolve()
    return status.st_dev, status.st_ino


def render(parts: Iterable[Any], args: argparse.Namespace) -> str:
    """Tables, reports and worked solutions, one after another, in the format asked for."""
    return "\n\n".join(_rendered(part, args) for part in parts)


def _rendered(part: Any, args: argparse.Namespace) -> str:
    if args.format == "text" and sys.stdout.isatty() and isinstance(part, Table | Report):
        return repr(part)  # long tables show their two ends
    if args.format == "html" and not hasattr(part, "to_html"):
        return f"<pre>{html.escape(part.to_text())}</pre>"
    return str(getattr(part, f"to_{args.format}")())


def with_columns(data: pd.DataFrame, added: pd.DataFrame) -> Table:
    """The rows as they were read, then new columns. An old namesake gets the suffix `_data`."""
    # A gap made floats of some whole numbers, and 12 must not come back as 12.0.
    whole = [
        name for name, x in data.items() if downcast_whole_numbers(x.dropna()).dtype.kind == "i"
    ]
    old = data.astype(dict.fromkeys(whole, "Int64"))
    old = old.rename(columns={name: f"{name}_data" for name in added})
    frame = pd.concat([old.reset_index(drop=True), added.reset_index(drop=True)], axis=1)
    index = data.index
    if index.name is not None or not isinstance(index, pd.RangeIndex):
        frame.insert(0, str(index.name or "row"), index.array, allow_duplicates=True)
    return Table("", frame)


def write_table(table: Table, name: str, text_format: str | None = None) -> None:
    """Write the format of the extension. If that names none, write `text_format` or CSV."""
    if Path(name).suffix.lower() in _PLAIN_TEXT_EXTENSIONS:
        write_text(name, getattr(table, f"to_{text_format or 'csv'}")())
    else:
        table.save(name)


def write_rows(table: Table, name: str, text_format: str | None = None) -> None:
    """As `write_table`, for rows of data: in a workbook they keep their types and their gaps."""
    if Path(name).suffix.lower() == ".xlsx":
        write_whole(name, build_data_workbook(table.to_frame()))
    else:
        write_table(table, name, text_format)


@contextlib.contextmanager
def picture(name: str) -> Iterator[Any]:
    """Lend pyplot, with no window, and save the figure that is drawn."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield plt
    plt.savefig(image := io.BytesIO(), format=Path(name).suffix[1:].lower(), dpi=150)
    plt.close()
    write_whole(name, image.getvalue())
