"""A worked solution: numbered steps of sentences, tables and equations, in any of three formats.

This is the structure alone; the layers that know the statistics say what goes in it.
"""

import textwrap
from collections.abc import Iterator
from itertools import groupby

from clusterglm.report import escape, plain
from clusterglm.report.document import Heading, Piece
from clusterglm.report.table import Report, Table
from clusterglm.teaching.arithmetic import Calculation, exp, log, num, sqrt, total
from clusterglm.teaching.equation import Equation

__all__ = ["Calculation", "Equation", "Step", "Worked", "exp", "log", "num", "sqrt", "total"]

_INDENT = "   "


class Step:
    """One titled step of a solution.

    Parameters
    ----------
    title : str
    *parts : str, Table or Equation
        A string is a paragraph of plain text, never markup.

    Examples
    --------
    >>> Step("Check", "The residuals sum to zero.", Equation("", total([-2, 0, 2]))).parts
    ('The residuals sum to zero.', -2 + 0 + 2 = 0)
    """

    def __init__(self, title: str, *parts: str | Table | Equation) -> None:
        self.title = title
        self.parts = tuple(part for part in parts if part != "")

    def _blocks(self) -> Iterator[list[Equation] | Report]:
        """Neighbouring equations as one list, and every other part on its own."""
        for _, run in groupby(self.parts, key=lambda part: isinstance(part, Equation)):
            equations = []
            for part in run:
                if isinstance(part, Equation):
                    equations.append(part)
                else:
                    yield Report(part)
            if equations:
                yield equations


class Worked:
    """A worked solution. It prints as plain text, and a notebook typesets its mathematics.

    Parameters
    ----------
    title : str
    *steps : Step
    numbered : bool
        False if the steps' titles have letters of their own.

    Examples
    --------
    >>> add = Equation("Total", total([4, 6, 8]))
    >>> Worked("The mean of A", Step("Add, then divide", add, Equation("Mean", num(add.value) / 3)))
    The mean of A
    =============
    <BLANKLINE>
    1. Add, then divide
    <BLANKLINE>
         Total:  4 + 6 + 8 = 18
         Mean:   18/3 = 6
    """

    def __init__(self, title: str, *steps: Step, numbered: bool = True) -> None:
        self.title = title
        self.steps = steps
        self._headed = [
            (f"{position}. {step.title}" if numbered else step.title, step)
            for position, step in enumerate(steps, start=1)
        ]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def to_text(self) -> str:
        """Plain text, with each equation on a line of its own.

        Examples
        --------
        >>> Worked("Odds", Step("Divide", Equation("", num(0.6) / 0.4))).to_text().splitlines()[-1]
        '     0.6/0.4 = 1.5'
        """
        title = plain.paragraph(self.title)
        pieces = [f"{title}\n{'=' * min(len(title), plain.LINE_WIDTH)}"]
        for heading, step in self._headed:
            pieces.append(plain.paragraph(heading, indent=_INDENT))
            for block in step._blocks():
                body = block.to_text() if isinstance(block, Report) else _text_equations(block)
                pieces.append(textwrap.indent(body, _INDENT))
        return "\n\n".join(pieces)

    def to_markdown(self) -> str:
        r"""Markdown, with mathematics between dollar signs.

        Examples
        --------
        >>> print(Worked("Odds", Step("Divide", Equation("A", num(0.6) / 0.4))).to_markdown())
        ### Odds
        <BLANKLINE>
        #### 1. Divide
        <BLANKLINE>
        - A: $\displaystyle \frac{0.6}{0.4} = 1.5$
        """
        pieces = [f"### {escape.markdown(self.title)}"]
        for heading, step in self._headed:
            pieces.append(f"#### {escape.markdown(heading)}")
            for block in step._blocks():
                if isinstance(block, Report):
                    pieces.append(block.to_markdown())
                else:
                    pieces += [f"- {_maths(escape.markdown_line(e.label), e)}" for e in block]
        return "\n\n".join(pieces)

    def to_latex(self) -> str:
        r"""LaTeX for the body of a document. Its tables need the package booktabs.

        Examples
        --------
        >>> print(Worked("Odds", Step("Divide", Equation("A", num(0.6) / 0.4))).to_latex())
        \subsection*{Odds}
        ...
        \item A: $\displaystyle \frac{0.6}{0.4} = 1.5$
        ...
        """
        pieces = [rf"\subsection*{{{escape.latex(self.title)}}}"]
        for heading, step in self._headed:
            pieces.append(rf"\subsubsection*{{{escape.latex(heading)}}}")
            for block in step._blocks():
                if isinstance(block, Report):
                    pieces.append(block.to_latex())
                else:
                    items = [rf"\item {_maths(escape.latex(e.label), e)}" for e in block]
                    pieces.append("\n".join([r"\begin{list}{}{}", *items, r"\end{list}"]))
        return "\n\n".join(pieces)

    def _pieces(self, rank: int) -> list[Piece]:
        """For a web page or a Word file, where equations are written as in plain text."""
        pieces: list[Piece] = []
        for heading, step in self._headed:
            pieces.append(Heading(heading, rank))
            for block in step._blocks():
                pieces += (
                    block.parts if isinstance(block, Report) else ["\n".join(map(repr, block))]
                )
        return pieces


def _text_equations(equations: list[Equation]) -> str:
    labels = [f"{escape.text(e.label)}:  " if e.label else "" for e in equations]
    width = max(map(len, labels))
    return "\n".join(
        f"  {label.ljust(width)}{e.text()}" for label, e in zip(labels, equations, strict=True)
    )


def _maths(label: str, equation: Equation) -> str:
    maths = rf"$\displaystyle {equation.latex()}$"
    return f"{label}: {maths}" if label else maths
