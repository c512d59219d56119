"""One way in for data files: find out which kind a file is, and hand it to that kind's reader."""

import mmap
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from clusterglm.errors import ClusterGLMError
from clusterglm.io.arrow import read_feather, read_parquet
from clusterglm.io.cells import format_cell
from clusterglm.io.column_types import TEXT_DTYPE
from clusterglm.io.compression import Content, decompress
from clusterglm.io.delimited import read_delimited, split_single_column
from clusterglm.io.options import ReadOptions
from clusterglm.io.rds import read_rds
from clusterglm.io.spreadsheet import read_spreadsheet
from clusterglm.io.statistical_packages import read_package_file

_MIN_MAPPED_SIZE = 2**20
_SIGNATURE_SIZE = 200
_LAYOUT_OPTIONS = {"decimal", "skip", "header_rows", "missing_codes"}
# Each kind's reader, and the options that apply to it besides `text_columns` and `keep_rows`.
_READERS: dict[str, tuple[Callable[..., pd.DataFrame], set[str]]] = {
    "text": (read_delimited, {"encoding", "sep", *_LAYOUT_OPTIONS}),
    "a spreadsheet": (read_spreadsheet, {"sheet", *_LAYOUT_OPTIONS}),
    "Parquet": (read_parquet, set()),
    "Feather": (read_feather, set()),
    "RDS": (read_rds, set()),
    "RData": (read_rds, {"sheet"}),
    "Stata": (partial(read_package_file, "read_dta"), {"encoding"}),
    "SPSS": (partial(read_package_file, "read_sav"), {"encoding"}),
    "SPSS portable": (partial(read_package_file, "read_por"), set()),
    "SAS": (partial(read_package_file, "read_sas7bdat"), {"encoding"}),
    "SAS transport": (partial(read_package_file, "read_xport"), {"encoding"}),
}
_SIGNATURES = {
    "a spreadsheet": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    "Parquet": (b"PAR1\x15",),
    "Feather": (b"ARROW1\0\0",),
    "RDS": (b"X\n\0",),
    "RData": (b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n"),
    # Before Stata 13: the release, the byte order and a 1.
    "Stata": (b"<stata_dta>", *(bytes([x, order, 1]) for x in range(102, 116) for order in (1, 2))),
    "SPSS": (b"$FL2", b"$FL3"),
    "SAS": (bytes(12) + b"\xc2\xea\x81\x60",),
    "SAS transport": (b"HEADER RECORD*******LIB",),
}


def read(
    source: str | os.PathLike[str] | BinaryIO,
    *,
    encoding: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    header_rows: int | None = None,
    missing_codes: str | float | Iterable[str | float] | None = None,
    text_columns: bool | str | Iterable[str] = False,
    keep_rows: bool = False,
    keep_row_names: bool = False,
) -> pd.DataFrame:
    r"""Read a data file: CSV, TSV, a spreadsheet, Parquet, Feather, R, Stata, SPSS or SAS.

    A row is dropped or a value changed only on proof. In doubt the data is kept, or a warning
    names the ambiguity and the option that settles it.

    Parameters
    ----------
    source : path, binary file or "-"
        ``"-"`` is standard input. The kind of file, and any compression, is told from its content.
    encoding : str, optional
        Such as ``"cp1252"``. By default it is detected, and a warning names it unless Unicode.
    sep : str, optional
        The character between cells, if not a comma, semicolon, tab or ``|``.
    decimal : {".", ","}, optional
        Settles numbers such as ``1,234``, which can be read in two ways.
    skip : int, optional
        The number of rows above the header.
    sheet : str or int, optional
        The name, or the index from 0, of a sheet or of a data frame in an R workspace.
    header_rows : int, optional
        The number of rows that are joined into the column names; 0 if there is no header.
    missing_codes : list of str or numbers, optional
        The codes for a missing value, such as ``[-99, "ND"]``. They replace ``NA`` and spreadsheet
        errors among labels. Blank cells, and ``NA`` among numbers, are always missing.
    text_columns : bool or list of str, default False
        The columns to read as text, or True for all.
    keep_rows : bool, default False
        Keep every row under the header: totals, notes, units and empty rows too.
    keep_row_names : bool, default False
        Make a first column of row numbers without a heading the index, as one of names is.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from io import BytesIO
    >>> read(BytesIO(b"Spend by cluster\n\ncluster;y\nA;1,5\nNone;NA\n"))
      cluster    y
    0       A  1.5
    1    None  NaN
    """
    options = ReadOptions(
        encoding=encoding,
        sep=sep,
        decimal=decimal,
        skip=skip,
        sheet=sheet,
        header_rows=header_rows,
        missing_codes=None if missing_codes is None else _to_strings(missing_codes),
        text_columns=text_columns if isinstance(text_columns, bool) else _to_strings(text_columns),
        keep_rows=keep_rows,
        keep_row_names=keep_row_names,
    )
    name, stored, path = _read_bytes(source)
    kind = "a compressed file"
    try:
        content = decompress(stored)
        kind = _detect_kind(content[:_SIGNATURE_SIZE])
        return _read_table(kind, content, options, path if content is stored else None)
    except ClusterGLMError as error:
        raise ClusterGLMError(f"Cannot read {name}. {error}") from error
    except MemoryError, Warning:  # a warning is raised only if the caller asked for that
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise ClusterGLMError(
            f"Cannot read {name} as {kind}: {cause}. Save the data again, or export it as CSV."
        ) from error


def _to_strings(values: object) -> list[str]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [format_cell(value) for value in values]
    return [format_cell(values)]


def _read_table(
    kind: str, content: Content, options: ReadOptions, path: Path | None
) -> pd.DataFrame:
    reader, accepted = _READERS[kind]
    for option in sorted({"encoding", "sep", "sheet", *_LAYOUT_OPTIONS} - accepted):
        if getattr(options, option) is not None:
            raise ClusterGLMError(f"It is {kind}, where {option}= has no meaning. Leave it out.")
    table = reader(content, options, path) if kind == "text" else reader(content[:], options)
    if accepted >= _LAYOUT_OPTIONS:
        return split_single_column(table, options)
    for name in options.select_text_columns(list(table)):
        labels = table[name].astype(object).map(format_cell, na_action="ignore")
        table[name] = labels.astype(TEXT_DTYPE)
    return table


def _read_bytes(source: str | os.PathLike[str] | BinaryIO) -> tuple[str, Content, Path | None]:
    """Return a name for `source`, its bytes, and the path if it is a large file."""
    name = "the file"
    try:
        if isinstance(source, str) and source == "-":
            return "standard input", sys.stdin.buffer.read(), None
        if isinstance(source, str | os.PathLike):
            name, path = f"'{source}'", Path(source).expanduser().absolute()
            with path.open("rb") as file:
                if path.is_file() and path.stat().st_size >= _MIN_MAPPED_SIZE:
                    return name, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path
                return name, file.read(), None
        if hasattr(source, "read") and isinstance(source.read(0), bytes):
            return name, source.read(), None
    except OSError as error:
        raise ClusterGLMError(f"Cannot open {name}: {error.strerror}. Check the path.") from error
    raise ClusterGLMError(
        f'read() takes a path, "-" or a file opened with "rb", not {type(source).__name__}.'
    )


def _detect_kind(head: bytes) -> str:
    if b"SPSS PORT FILE" in head:
        return "SPSS portable"
    return next((kind for kind, magic in _SIGNATURES.items() if head.startswith(magic)), "text")
