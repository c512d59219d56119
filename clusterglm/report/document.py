"""A whole document: headings, paragraphs, tables and pictures, as one web page."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from clusterglm.report import columns, escape, typeset
from clusterglm.report.table import Table

_DOTS_PER_INCH = 150
_PAGE_STYLE = """<style>
body { max-width: 60em; margin: 2em auto; padding: 0 1em; font: 15px/1.4 system-ui, sans-serif }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid #ccc; break-after: avoid }
img { display: block; max-width: 100%; margin: 1em 0 }
tr, img { break-inside: avoid }
</style>"""


class Heading(NamedTuple):
    words: str
    rank: int = 2  # 1 for the document's own title


class Picture(NamedTuple):
    png: bytes
    inches: float  # its width
    description: str  # for those who cannot see it

    @classmethod
    def of(cls, figure: Any, description: str) -> Picture:
        """A matplotlib figure, which is then closed."""
        import matplotlib.pyplot as plt

        figure.savefig(png := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
        plt.close(figure)
        return cls(png.getvalue(), figure.get_figwidth(), description)


Piece = str | Table | Heading | Picture


def web_page(title: str, pieces: Sequence[Piece]) -> bytes:
    """One file that needs no other, and runs no script."""
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape.html(title)}</title>",
        _PAGE_STYLE,
    ]
    body = typeset.html_block(*map(_element, pieces))
    lines = ["<!DOCTYPE html>", '<html lang="en">', "<head>", *head, "</head>", "<body>", body]
    return "\n".join([*lines, "</body>", "</html>", ""]).encode()


def _element(piece: Piece) -> str:
    match piece:
        case Heading(words, rank):
            return f"<h{rank}>{escape.html(words)}</h{rank}>"
        case Picture(png, inches, description):
            source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
            return (
                f'<img alt="{escape.html(description)}" width="{96 * inches:.0f}" src="{source}">'
            )
        case Table():
            return typeset.html_table(piece.title, columns.whole(piece._shown), piece.notes)
    return typeset.html_paragraph(piece)
