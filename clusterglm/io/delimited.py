"""CSV and its relatives. pandas splits the file, and converts only columns of plain numbers."""

import codecs
import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from clusterglm.data.arrow import LARGEST_EXACT
from clusterglm.data.numerals import parse_number, resembles_number
from clusterglm.errors import ClusterGLMError, warn
from clusterglm.io.assembly import build_table, find_empty_rows, make_unique_names
from clusterglm.io.cells import QUOTED, ZERO_PADDED
from clusterglm.io.column_types import TEXT_DTYPE
from clusterglm.io.compression import Content
from clusterglm.io.dialect import Dialect, split_rows
from clusterglm.io.options import ReadOptions
from clusterglm.threads import threaded_map

_BLOCK_SIZE = 2**19
_MISSING_FLOATS = ["", "NA", "NaN", "nan"]
# A quote inside a quoted cell is doubled, so only a whole cell can match.
_QUOTED_NA = re.compile(rb'"NA"(?<!""NA")(?!")')
_ENCODING_REMEDY = 'Give its encoding, such as encoding="cp1252", or save it again as CSV UTF-8.'


def read_delimited(
    content: Content, options: ReadOptions, path: Path | None = None
) -> pd.DataFrame:
    """Read a text file. Given a `path` that holds `content`, pandas uses several threads."""
    encoding = options.encoding or _detect_encoding(content)
    try:
        if codecs.lookup(encoding).name not in ("ascii", "utf-8", "utf-8-sig"):
            content, path = str(content, encoding).encode(), None
        if content.find(b"\0") >= 0:
            raise ClusterGLMError(f"It holds NUL bytes, as text does not. {_ENCODING_REMEDY}")
        return _DelimitedFile(content, path, options).to_table()
    except UnicodeError as error:
        raise ClusterGLMError(f"It is not {encoding} text. {_ENCODING_REMEDY}") from error


def split_single_column(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Excel puts each line in one cell if it expects another separator, and people save that."""
    is_settled = options.sep is not None or options.text_columns == list(table)
    if table.shape[1] == 1 and table.dtypes.iloc[0].kind == "O" and not is_settled:
        lines = [table.columns[0], *table.iloc[:, 0].dropna()]
        for sep in ",;":
            if all(line.count(sep) >= lines[0].count(sep) > 1 for line in lines):
                warn(
                    f"Each row is one cell, which is split at {sep!r}. To keep it whole, give "
                    f"text_columns={lines[0]!r}."
                )
                options = replace(options, encoding="utf-8", sep=sep, skip=None)
                return read_delimited("\n".join(lines).encode(), options)
    return table


def _detect_encoding(content: Content) -> str:
    import chardet

    # The rest of an ASCII file cannot change the result, and chardet would be slow to scan it.
    is_ascii = np.frombuffer(content, np.uint8).max(initial=0) < 128
    sample = content[:4096] if is_ascii else content[:]
    era = chardet.EncodingEra.MODERN_WEB
    result = chardet.detect(sample, encoding_era=era, max_bytes=len(sample) + 1)
    encoding = result["encoding"] or "utf-8"
    if not encoding.lower().startswith(("ascii", "utf")):
        warn(f"The text is read as {encoding}. If its letters look wrong, give encoding=.")
    return encoding


def _get_parser_text_dtype() -> Any:
    """pandas parses to Arrow's own string type three times as fast as to `str`."""
    if TEXT_DTYPE.storage != "pyarrow":
        return TEXT_DTYPE
    import pyarrow as pa

    return pd.ArrowDtype(pa.large_string())


def _may_be_rounded(values: pd.Series) -> bool:
    if values.dtype.kind == "f":
        return bool(np.fmax.reduce(np.abs(values.to_numpy()), initial=0) >= LARGEST_EXACT)
    return values.dtype == object


def _has_fractions(values: pd.Series) -> bool:
    numbers = values.to_numpy()
    return values.dtype.kind == "f" and bool((np.floor(numbers) < numbers).any())


class _DelimitedFile:
    """A file in UTF-8."""

    def __init__(self, content: Content, path: Path | None, options: ReadOptions) -> None:
        self.content, self.path, self.options = content, path, options
        with self._open_text() as text:
            self.dialect = dialect = Dialect.from_text(text, options)
        self.body_offset = dialect.body_offset + (3 if content[:3] == codecs.BOM_UTF8 else 0)
        self.has_quotes = content.find(b'"', self.body_offset) >= 0
        if self.has_quotes and options.missing_codes is None and content.find(b'"NA"') >= 0:
            body = _QUOTED_NA.sub(f'"{QUOTED}NA"'.encode(), content[self.body_offset :])
            self.content, self.path = content[: self.body_offset] + body, None
        # Semicolons go with decimal commas, so 1.234 among them is not a plain number.
        proven = dialect.marks.proven or ("," if dialect.sep == ";" else ".")
        self.mark = "," if proven == "," and dialect.sep != "," else "."

    def _open(self) -> BinaryIO:
        return self.path.open("rb") if self.path else io.BytesIO(self.content)

    def _open_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._open(), encoding="utf-8-sig", newline="")

    def to_table(self) -> pd.DataFrame:
        dialect, samples, options = self.dialect, self.dialect.samples, self.options
        names = make_unique_names(dict(enumerate(dialect.headings)))
        text_columns = options.select_text_columns(names)
        numeric = {j for j, x in enumerate(names) if x not in text_columns and self._is_plain(j)}
        floats = {j for j in numeric if 2 * "".join(samples[j]).count(self.mark) > len(samples[j])}
        body = self._parse(numeric)
        if altered := self._find_altered_columns(body, numeric, floats):
            body = self._parse(numeric - altered)
        if any(body[j].count() for j in range(dialect.header_width, len(names))):
            raise self._explain_malformed_row()
        if self.has_quotes:
            self._check_swallowed_rows(body)
        return build_table(names, dialect.headings, body, dialect.marks, options, floats)

    def _is_plain(self, index: int) -> bool:
        """Return whether the top cells of a column are numbers that pandas reads correctly."""
        cells = set(self.dialect.samples[index]).difference(_MISSING_FLOATS)
        characters = "".join(cells)
        if not cells or characters.strip(f"0123456789+-eE{self.mark}"):
            return False
        if not all(parse_number(x, self.mark) and not ZERO_PADDED.fullmatch(x) for x in cells):
            return False
        candidates = self.dialect.marks.get_candidates(cells)
        fitting = [
            x for x in candidates if x == self.mark or all(parse_number(y, x) for y in cells)
        ]
        return fitting == [self.mark] or self.mark not in characters

    def _parse(self, numeric: set[int]) -> pd.DataFrame:
        """Split the rows into cells, which stay text except in the `numeric` columns."""
        dialect, indexes = self.dialect, range(len(self.dialect.headings))

        path = self.path if dialect.is_plain else None
        has_padded_quotes = self.has_quotes and self.content.find(b' "') >= 0

        def run_pandas(dtypes: dict[int, Any], low_memory: bool) -> pd.DataFrame:
            with self._open() as stream:
                stream.seek(self.body_offset)  # skiprows can lose a row after an empty line
                return pd.read_csv(
                    path or stream,
                    header=0 if path else None,
                    names=indexes,
                    dtype=dtypes,
                    compression=None,
                    sep=dialect.sep,
                    decimal=self.mark,
                    skipinitialspace=dialect.has_initial_spaces or has_padded_quotes,  # it is slow
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values={j: _MISSING_FLOATS if j in numeric else [""] for j in indexes},
                    low_memory=low_memory,
                )

        # Neither call lets pandas infer a type chunk by chunk, so it has no mixed types to warn of.
        text_dtypes = {j: _get_parser_text_dtype() for j in indexes if j not in numeric}
        try:
            body = run_pandas(text_dtypes | dict.fromkeys(numeric, np.dtype(float)), True)
        except ValueError:  # a word under the top rows of a numeric column, or a malformed row
            try:
                body = run_pandas(text_dtypes, False)
            except pd.errors.ParserError as error:
                raise self._explain_malformed_row() from error
        for j in text_dtypes:
            body[j] = pd.array(body[j].array, TEXT_DTYPE)
        first_row = dialect.last_header_row + 1
        return body.set_axis(pd.RangeIndex(first_row, first_row + len(body)))

    def _find_altered_columns(
        self, body: pd.DataFrame, numeric: set[int], floats: set[int]
    ) -> set[int]:
        """Return the `numeric` columns that may have lost digits, zeros or a row of NA."""
        if numeric and self._has_row_of_na(body):
            return numeric
        samples, integers = self.dialect.samples, numeric - floats
        codes = integers | {j for j in floats if all(x[:3].isdigit() for x in samples[j])}
        altered = {j for j in integers if _may_be_rounded(body[j])}
        if self.mark == ",":  # late commas may be those of lists, such as 1,1 and 1,10
            whole = {j for j in integers - altered if "," not in "".join(samples[j])}
            altered |= {j for j in whole if _has_fractions(body[j])}
        if codes and (count := self._count_padded_cells()):
            texts = (values for _, values in body.items() if values.dtype == TEXT_DTYPE)
            if count > sum(values.str.count(r"(?:^| )0[0-9]{2}").sum() for values in texts):
                altered |= codes
        return altered

    def _has_row_of_na(self, body: pd.DataFrame) -> bool:
        """Return whether a row holds only NA and blanks. As floats, it looks like an empty row."""
        if not len(find_empty_rows(body)):
            return False
        blank = re.escape(f'{self.dialect.sep} "')
        pattern = rf"[\r\n][{blank}]*+(?:(?:NA|NaN|nan)[{blank}]*+)+(?![^\r\n])"
        return re.search(pattern.encode(), self.content) is not None

    def _count_padded_cells(self) -> int:
        """Return an upper bound on the cells that start as 007 does, without splitting the file."""
        sep = self.dialect.sep.encode()[-1]
        body = np.frombuffer(self.content, np.uint8)[max(self.body_offset - 1, 0) :]

        def count_in_block(start: int) -> int:
            block = body[start : start + _BLOCK_SIZE + 3]
            # Line ends, tabs, spaces and the quote are the lowest bytes.
            is_match = block[:-3] <= ord('"')
            is_match |= block[:-3] == sep
            is_match &= block[1:-2] == ord("0")
            is_match &= block[2:-1] >= ord("0")
            if is_match.any():
                is_digit = block - ord("0") < 10  # unsigned, so lower bytes wrap round
                is_match &= is_digit[2:-1] & is_digit[3:]
            return int(np.count_nonzero(is_match))

        with threaded_map() as map_over_cores:
            return sum(map_over_cores(count_in_block, range(0, len(body), _BLOCK_SIZE)))

    def _explain_malformed_row(self) -> ClusterGLMError:
        """Find the row that has too many cells. Without one, the last row has an open quote."""
        dialect, number = self.dialect, 0
        try:
            with self._open_text() as text:
                for number, cells in enumerate(split_rows(text, dialect.sep), 1):
                    is_wide = len(cells) > len(dialect.headings) or any(
                        cells[dialect.header_width :]
                    )
                    if is_wide and number > dialect.last_header_row:
                        return ClusterGLMError(
                            f"Row {number} has more cells than the header. Put quotes around any "
                            f"cell that holds {dialect.sep!r}, or give sep= and skip= if the "
                            "separator or the header was misjudged."
                        )
        except csv.Error:  # the open quote made a cell that exceeds csv.field_size_limit
            number += 1
        return ClusterGLMError(f'Row {number} opens a quote (") that is never closed. Close it.')

    def _check_swallowed_rows(self, body: pd.DataFrame) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        sep, samples = self.dialect.sep, self.dialect.samples
        numeric = [
            j for j, cells in enumerate(samples) if cells and all(map(resembles_number, cells))
        ]
        for j, values in body.items():
            if values.dtype != TEXT_DTYPE:
                continue
            for row, cell in values[values.str.contains("\n", regex=False, na=False)].items():
                lines = [line.split(sep) for line in (sep * j + cell).splitlines()]
                if cell.count(sep) < (len(lines) - 1) * (len(samples) - 1) or sep not in cell:
                    continue
                cause = f"A quoted cell in row {row} runs over several lines that look like rows."
                # Prose has commas too, but no numbers that fall under the numeric columns.
                if any(resembles_number(x[k]) for x in lines for k in numeric if k < len(x)):
                    raise ClusterGLMError(f'{cause} Remove the stray quote (") that starts it.')
                warn(f'{cause} If they are, remove the stray quote (") that starts it.')
                return
