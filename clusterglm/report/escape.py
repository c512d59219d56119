"""Labels, titles and notes come from users' data. In every format they must stay text."""

import html as _html
import re

from clusterglm.report.latex_text import translate_text

_CONTROL = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

_MARKDOWN = re.compile(
    r"""[\\`*\[\]|$#]
    | (?<![^\W_])_ | _(?![^\W_])      # an underscore inside a word is harmless
    | (?<![ ])~ | ~(?![ ])            # so is the tilde of a formula
    """,
    re.VERBOSE,
)
_MARKDOWN_TAG = re.compile(r"<(?![ =]|[\d.]+ *$)|&(?=#?\w+;)")
_MARKDOWN_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+>=]))")

# Spreadsheets in East Asian locales also run a formula that starts with a full-width sign.
_FORMULA_START = re.compile(r"[\t\r]|\s*[-=+@－＝＋＠﹣﹦﹢﹫]")


def text(label: object) -> str:
    """One line with control characters spelled out, so that it cannot drive a terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(label))


def html(label: str) -> str:
    """Text for the inside of an HTML element."""
    return _html.escape(text(label))


def markdown(label: str) -> str:
    """Text for a Markdown cell or the middle of a line."""
    inert = _MARKDOWN_TAG.sub(lambda found: _html.escape(found[0]), text(label))
    return _MARKDOWN.sub(r"\\\g<0>", inert)


def markdown_line(label: str) -> str:
    """Text for a whole Markdown line, where a leading sign could start a list or a quotation."""
    return _MARKDOWN_BLOCK.sub(r"\1\\", markdown(label.strip()))


def latex(label: str) -> str:
    """Text for LaTeX, outside maths."""
    return translate_text(text(label))


def typeset_figures(cell: str) -> str:
    """Figures with a true minus sign and a sign for infinity."""
    return re.sub(r"\binf\b", "∞", re.sub(r"(?<!\d)-(?=\d|inf\b)", "−", cell))


def spreadsheet(cell: object) -> object:
    """Put ' before text that a spreadsheet would run as a formula."""
    runs = isinstance(cell, str) and _FORMULA_START.match(cell)
    return f"'{cell}" if runs else cell
