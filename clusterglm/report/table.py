"""The one type of every tabular result, and the report that strings tables and text together."""

import copy
import os
import re
from collections.abc import Sequence
from typing import Self

import pandas as pd

from clusterglm.errors import ClusterGLMError
from clusterglm.report import columns, escape, plain, typeset

# A missing cell is written empty, so this is a label. Unquoted, it would be read back as missing.
_BARE_NA = re.compile(r"(?<![^,\n])NA(?![^,\n])")


class Table:
    """A title, rows and footnotes. Numbers are kept unrounded, and formatted only when shown.

    On screen a long table shows its two ends; every ``to_`` method gives the whole of it.

    Parameters
    ----------
    title : str
    frame : DataFrame
        The rows; its index is not shown. A column named ``p_value`` is shown as p-values.
    notes : sequence of str
        Footnotes.
    shown : DataFrame, optional
        The cells to print, if they are laid out otherwise than `frame`. None is an empty cell.

    Examples
    --------
    >>> rows = pd.DataFrame({"group": ["A", "B"], "estimate": [6, 10.25], "p_value": [0.2, 1e-9]})
    >>> table = Table("Means", rows, ["Ten rows."])
    >>> table
    Means
    <BLANKLINE>
    group  estimate  p_value
    ------------------------
    A          6.00   0.2000
    B         10.25  <0.0001
    ------------------------
    Ten rows.
    """

    def __init__(
        self,
        title: str,
        frame: pd.DataFrame,
        notes: Sequence[str] = (),
        *,
        shown: pd.DataFrame | None = None,
    ) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise ClusterGLMError(
                f"A Table's rows are a pandas DataFrame, not a {type(frame).__name__}. "
                "Write Table(title, pd.DataFrame(rows))."
            )
        self.title = title
        self.notes = tuple(notes)
        self._frame = frame
        self._shown = frame if shown is None else shown

    def _with_notes(self, notes: Sequence[str]) -> Self:
        other = copy.copy(self)
        other.notes = tuple(notes)
        return other

    def __repr__(self) -> str:
        shown, left_out = columns.for_screen(self._shown)
        return plain.text_table(self.title, shown, [*left_out, *self.notes])

    def _repr_html_(self) -> str:
        return typeset.html_block(_html(self, on_screen=True))

    def to_frame(self) -> pd.DataFrame:
        """A copy of the rows, unrounded, on a default index.

        Examples
        --------
        >>> Table("Odds", pd.DataFrame({"odds": [2 / 3]})).to_frame()["odds"].tolist()
        [0.6666666666666666]
        """
        return self._frame.reset_index(drop=True)

    def to_text(self) -> str:
        """The table as it prints, but never shortened.

        Examples
        --------
        >>> len(Table("", pd.DataFrame({"k": range(100)})).to_text().splitlines())
        102
        """
        return plain.text_table(self.title, columns.whole(self._shown), self.notes)

    def to_markdown(self) -> str:
        """A pipe table, with its title and footnotes.

        Examples
        --------
        >>> print(Table("Odds", pd.DataFrame({"odds": [2 / 3]})).to_markdown())
        **Odds**
        <BLANKLINE>
        |   odds |
        | -----: |
        | 0.6667 |
        """
        return plain.markdown_table(self.title, columns.whole(self._shown), self.notes)

    def to_html(self) -> str:
        """An HTML fragment that carries its own style.

        Examples
        --------
        >>> "<td>a &lt; b</td>" in Table("Rules", pd.DataFrame({"rule": ["a < b"]})).to_html()
        True
        """
        return typeset.html_block(_html(self, on_screen=False))

    def to_latex(self) -> str:
        r"""A LaTeX float. It needs the package booktabs and, above 40 rows, longtable.

        Examples
        --------
        >>> print(Table("Odds", pd.DataFrame({"odds": [2 / 3]})).to_latex())
        \begin{table}[htbp]
        ...
        0.6667 \\
        ...
        """
        return typeset.latex_table(
            self.title, columns.whole(self._shown), self.notes, floating=True
        )

    def to_csv(self) -> str:
        """The header and unrounded rows, with ``'`` before text that a spreadsheet would run.

        Examples
        --------
        >>> print(Table("Odds", pd.DataFrame({"group": ["=A1"], "odds": [-0.5]})).to_csv())
        group,odds
        '=A1,-0.5
        """
        frame = self.to_frame()
        for position, (_, values) in enumerate(list(frame.items())):
            if not pd.api.types.is_numeric_dtype(values):
                cells = [escape.spreadsheet(cell) for cell in values]
                frame.isetitem(position, pd.Series(cells, dtype=object))
        header = [escape.spreadsheet(name) for name in frame.columns]
        # The writer quotes a cell for a carriage return only if rows end in one.
        text = frame.to_csv(index=False, header=header, lineterminator="\r\n")
        pieces = text.split('"')  # those at odd indices are inside a quoted cell
        pieces[::2] = [_BARE_NA.sub('"NA"', x.replace("\r\n", "\n")) for x in pieces[::2]]
        return '"'.join(pieces)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .docx, .xlsx, .html, .tex, .md or .csv file, whole or not at all.

        Examples
        --------
        >>> path = getfixture("tmp_path") / "odds.csv"
        >>> Table("Odds", pd.DataFrame({"odds": [0.25]})).save(path)
        >>> path.read_text().splitlines()
        ['odds', '0.25']
        """
        from clusterglm.report.saving import save

        save(self, path)


class Report:
    """Paragraphs and tables in order, shown and exported as one.

    Parameters
    ----------
    *parts : str or Table
        A paragraph keeps its own line breaks, and its long lines are wrapped.

    Examples
    --------
    >>> Report("Two groups.", Table("", pd.DataFrame({"n": [3, 12]})))
    Two groups.
    <BLANKLINE>
     n
    --
     3
    12
    """

    def __init__(self, *parts: str | Table) -> None:
        self.parts = tuple(part for part in parts if part != "")

    def __repr__(self) -> str:
        return "\n\n".join(
            plain.paragraph(p) if isinstance(p, str) else repr(p) for p in self.parts
        )

    def _repr_html_(self) -> str:
        return typeset.html_block(*(_html(part, on_screen=True) for part in self.parts))

    def to_text(self) -> str:
        """The report as it prints, but with no table shortened.

        Examples
        --------
        >>> Report("One.", "Two.").to_text().splitlines()
        ['One.', '', 'Two.']
        """
        return "\n\n".join(
            plain.paragraph(part) if isinstance(part, str) else part.to_text()
            for part in self.parts
        )

    def to_markdown(self) -> str:
        r"""Paragraphs and pipe tables.

        Examples
        --------
        >>> print(Report("y ~ a * b").to_markdown())
        y ~ a \* b
        """
        return "\n\n".join(
            plain.markdown_paragraph(part) if isinstance(part, str) else part.to_markdown()
            for part in self.parts
        )

    def to_html(self) -> str:
        """An HTML fragment that carries its own style.

        Examples
        --------
        >>> "p &lt; 0.05" in Report("p < 0.05").to_html()
        True
        """
        return typeset.html_block(*(_html(part, on_screen=False) for part in self.parts))

    def to_latex(self) -> str:
        r"""Paragraphs and booktabs tables, which stay in their order and do not float.

        Examples
        --------
        >>> print(Report("95% intervals").to_latex())
        \noindent 95\% intervals
        """
        return "\n\n".join(
            r"\noindent " + typeset.latex_paragraph(part)
            if isinstance(part, str)
            else typeset.latex_table(part.title, columns.whole(part._shown), part.notes)
            for part in self.parts
        )

    def to_csv(self) -> str:
        """The tables alone, with an empty line between them.

        Examples
        --------
        >>> Report("Sizes", Table("", pd.DataFrame({"n": [3]}))).to_csv().splitlines()
        ['n', '3']
        """
        return "\n".join(part.to_csv() for part in self.parts if isinstance(part, Table))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file of any kind that `Table.save` does.

        Examples
        --------
        >>> path = getfixture("tmp_path") / "note.md"
        >>> Report("Two groups.").save(path)
        >>> path.read_text().splitlines()
        ['Two groups.']
        """
        from clusterglm.report.saving import save

        save(self, path)


def _html(part: str | Table, on_screen: bool) -> str:
    if isinstance(part, str):
        return typeset.html_paragraph(part)
    shown, left_out = (
        columns.for_screen(part._shown) if on_screen else (columns.whole(part._shown), [])
    )
    return typeset.html_table(part.title, shown, [*left_out, *part.notes])
