"""Tables in proportional type: HTML for notebooks and the web, and booktabs LaTeX for papers."""

from collections.abc import Sequence

from clusterglm.report import escape
from clusterglm.report.columns import Column

ROWS_ON_A_PAGE = 40

# Colours are inherited, so that a dark notebook theme works.
_STYLE = """<style>
.clusterglm { margin: 1em 0; overflow-x: auto }
.clusterglm p { margin: 0.4em 0; max-width: 48em; white-space: pre-wrap }
.clusterglm p.title { font-weight: bold }
.clusterglm p.note { font-size: 0.85em; opacity: 0.8 }
.clusterglm table { margin: 0; border-collapse: collapse; font-variant-numeric: tabular-nums;
  border-top: 2px solid; border-bottom: 2px solid }
.clusterglm table th { border-bottom: 1px solid }
.clusterglm table th, .clusterglm table td { padding: 0.25em 0.7em; text-align: left }
.clusterglm table .number { text-align: right; white-space: nowrap }
.clusterglm td span { display: inline-block; text-align: left; white-space: pre }
</style>"""


def html_block(*elements: str) -> str:
    """Elements under the package's style. MathJax is told to leave their $ signs alone."""
    opening = '<div class="clusterglm tex2jax_ignore mathjax_ignore">'
    return "\n".join([_STYLE, *(f"{opening}\n{element}\n</div>" for element in elements)])


def html_paragraph(words: str, kind: str = "text") -> str:
    """A paragraph that keeps its line breaks."""
    lines = "<br>".join(map(escape.html, words.split("\n")))
    return f'<p class="{kind}">{lines}</p>'


def html_table(title: str, columns: Sequence[Column], notes: Sequence[str]) -> str:
    """A title, a table and its footnotes."""
    cells = [_html_cells(column) for column in columns]
    heading, *rows = [f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True)] or [""]
    lines = [html_paragraph(title, "title")] if title else []
    lines += ["<table>", f"<thead>{heading}</thead>", "<tbody>", *rows, "</tbody>", "</table>"]
    return "\n".join(lines + [html_paragraph(note, "note") for note in notes])


def _html_cells(column: Column) -> list[str]:
    kind = ' class="number"' if column.numeric else ""
    cells = [escape.html(cell) for cell in column.cells]
    if _is_ragged(column):
        span = f'<span style="width: {len(column.longest_tail())}ch">'
        cells = [
            f"{escape.html(whole)}{span}{escape.html(tail)}</span>" if whole else escape.html(tail)
            for whole, tail in column.split()
        ]
    heading = f'<th scope="col"{kind}>{escape.html(column.heading)}</th>'
    return [heading, *(f"<td{kind}>{cell}</td>" for cell in cells)]


def latex_paragraph(words: str) -> str:
    """A paragraph that keeps its line breaks."""
    return "\\\\\n".join(escape.latex(line) for line in words.split("\n") if line.strip())


def latex_table(
    title: str, columns: Sequence[Column], notes: Sequence[str], floating: bool = False
) -> str:
    """A booktabs table: a captioned float, or fixed in its text. A long one is a longtable."""
    cells = [_latex_cells(column) for column in columns]
    heading, *rows = [" & ".join(row) + r" \\" for row in zip(*cells, strict=True)] or [""]
    alignment = "{" + "".join("r" if column.numeric else "l" for column in columns) + "}"
    top = [r"\toprule", heading, r"\midrule"]
    caption = (r"\caption" if floating else r"\textbf") + "{" + escape.latex(title) + "}"
    footnotes = [r"\footnotesize", *(latex_paragraph(note) + r"\par" for note in notes)]
    if len(rows) > ROWS_ON_A_PAGE:
        above = [caption + r"\nopagebreak"] if title and not floating else []
        first = [caption + r" \\"] if title and floating else []
        lines = [*above, r"\begin{longtable}" + alignment, *first, *top, r"\endfirsthead", *top]
        lines += [r"\endhead", *rows, r"\bottomrule", r"\end{longtable}", *footnotes]
        return "\n".join([r"\begin{center}\small", *lines, r"\end{center}"])

    # The table is measured, so that its notes are as wide as it and any excess fills both margins.
    lines = [caption + r"\par\nopagebreak\smallskip"] if title else []
    lines += [r"\small\sbox0{\begin{tabular}" + alignment, *top, *rows, r"\bottomrule"]
    lines += [r"\end{tabular}}", r"\centerline{\begin{minipage}{\ifdim\wd0>14em\wd0\else14em\fi}"]
    lines += [r"\centerline{\usebox0}\smallskip", *footnotes, r"\end{minipage}}"]
    if floating:
        return "\n".join([r"\begin{table}[htbp]", r"\centering", *lines, r"\end{table}"])
    return "\n".join([r"\begin{center}", *lines, r"\end{center}"])


def _latex_cells(column: Column) -> list[str]:
    if not column.numeric:
        return [escape.latex(cell) for cell in [column.heading, *column.cells]]
    cells = [_latex_figures(cell) for cell in column.cells]
    if _is_ragged(column):
        room = rf"\hphantom{{{_latex_figures(column.longest_tail())}}}"
        cells = [
            rf"{_latex_figures(whole)}\rlap{{{_latex_figures(tail)}}}{room}" if whole else cell
            for cell, (whole, tail) in zip(cells, column.split(), strict=True)
        ]
    return [escape.latex(column.heading), *cells]


def _latex_figures(cell: str) -> str:
    return escape.latex(escape.typeset_figures(cell))


def _is_ragged(column: Column) -> bool:
    """Whether setting the cells flush right would leave their decimal points out of line."""
    return len({len(tail) for whole, tail in column.split() if whole}) > 1
