"""The validated options of `read`."""

import codecs
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from clusterglm.errors import ClusterGLMError, listing, one_of, suggestion, warn


@dataclass(frozen=True)
class ReadOptions:
    """See `read` for the meaning of each field."""

    encoding: str | None = None
    sep: str | None = None
    decimal: str | None = None
    skip: int | None = None
    sheet: str | int | None = None
    header_rows: int | None = None
    missing_codes: Collection[str] | None = None
    text_columns: Collection[str] | bool = False
    keep_rows: bool = False
    keep_row_names: bool = False

    def __post_init__(self) -> None:
        if self.decimal is not None:
            one_of("decimal", self.decimal, [".", ","])
        for name, count in (("skip", self.skip), ("header_rows", self.header_rows)):
            if count is not None and not (isinstance(count, int) and count >= 0):
                raise ClusterGLMError(f"{name}={count!r} must be a number of rows, 0 or more.")
        sep = self.sep
        if sep is not None and not (isinstance(sep, str) and len(sep) == 1 and sep not in '"\r\n'):
            raise ClusterGLMError(f'sep={sep!r} must be one character, such as ";" or "\\t".')
        try:
            codecs.lookup("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError) as error:
            message = f'encoding={self.encoding!r} is not known. Leave it out, or try "cp1252".'
            raise ClusterGLMError(message) from error

    def select_text_columns(self, names: Sequence[str]) -> Collection[str]:
        """Return those of `names` that `text_columns=` selects."""
        if isinstance(self.text_columns, bool):
            return names if self.text_columns else ()
        for name in self.text_columns:
            if name not in names:
                raise ClusterGLMError(
                    f"text_columns= names no column {name!r}. {suggestion(name, names)}"
                )
        return self.text_columns


def choose_table(names: Sequence[str], sheet: str | int | None) -> str:
    """Return the name that `sheet=` selects among a workbook's sheets or a workspace's frames."""
    if sheet is None and len(names) > 1:
        warn(f"{listing(names)} all hold tables, and the first is read. Give sheet= to choose.")
    if sheet is None or (isinstance(sheet, int) and 0 <= sheet < len(names)):
        return names[sheet or 0]
    if sheet not in names:
        raise ClusterGLMError(f"It has no sheet {sheet!r}. {suggestion(sheet, names)}")
    return str(sheet)
