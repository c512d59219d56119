"""`clusterglm fit --report`: the summary, checks, tables and plots as one document."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from clusterglm.cli.messages import with_options
from clusterglm.contrasts import Contrast
from clusterglm.errors import ClusterGLMError
from clusterglm.models import summary
from clusterglm.models.fit import Fit, model_of
from clusterglm.report import Table
from clusterglm.report.document import Heading, Picture, Piece
from clusterglm.report.plots import styled
from clusterglm.report.saving import save_document

MOST_ROWS = 500  # of one table; nobody reads more in a document
MOST_LETTERED = 20


class Analysis(NamedTuple):
    """What the command found."""

    fit: Fit
    tests: Table | str
    contrasts: dict[str, list[Contrast]]
    remarks: list[str]
    options: Collection[str]

    def reworded(self, part: str | Table) -> str | Table:
        if isinstance(part, str):
            return with_options(part, self.options)
        return part._with_notes([with_options(note, self.options) for note in part.notes])


def write_report(analysis: Analysis, path: str, level: float) -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    pieces = [_for_print(piece, analysis) for piece in _pieces(analysis, level) if piece != ""]
    save_document(analysis.fit.formula, pieces, path)


def _pieces(analysis: Analysis, level: float) -> Iterator[Piece]:
    fit, model = analysis.fit, model_of(analysis.fit)
    title, _, details = summary.heading(model).partition("\n")
    yield from (Heading(title, 1), details, Heading("Summary"))
    yield from summary.estimates(model)
    yield Heading("Checks")
    yield from [finding.message for finding in fit.checks] or ["The checks found nothing."]
    if model.recipe.formula.terms:
        yield from (Heading("Tests of terms"), analysis.tests, Heading("Effects"))
        yield _attempt("The table of effects", lambda: fit.table(level=level))
        yield _picture("The data with the fitted lines", lambda: fit.plot("effects"))
    yield from analysis.remarks
    for name, tables in analysis.contrasts.items():
        yield Heading(f"By {name}")
        yield from tables
        yield _picture(f"The estimates by {name}", lambda each=tables: plot_contrasts([each]))
    yield from (Heading("How well it fits"), _picture("The residual plots", fit.plot))
    if model.family.has_zeros:
        yield _picture("Actual against predicted", lambda: fit.plot("calibration"))


def _for_print(piece: Piece, analysis: Analysis) -> Piece:
    """In the command line's words, and not too long."""
    if isinstance(piece, Table) and (rows := len(piece.to_frame())) > MOST_ROWS:
        return f"{piece.title}: {rows:,} rows are too many for a document. See --format csv."
    return analysis.reworded(piece) if isinstance(piece, str | Table) else piece


def _attempt(what: str, make: Callable[[], Piece]) -> Piece:
    """One part that cannot be made does not cost the others."""
    try:
        return make()
    except ClusterGLMError as error:
        return f"{what}: left out. {error}"


def _picture(what: str, draw: Callable[..., Any]) -> Piece:
    return _attempt(what, lambda: Picture.of(np.ravel(draw())[0].figure, what))


def plot_contrasts(rows: list[list[Contrast]]) -> Any:
    """For each factor, its groups on the left and their last comparison on the right."""
    import matplotlib.pyplot as plt

    heights = [1.6 + 0.24 * np.clip(max(len(t.to_frame()) for t in row), 4, 60) for row in rows]
    figure = plt.figure(figsize=(11, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(rows), 2, height_ratios=heights, wspace=0.08)
    for position, (each_group, *comparisons) in enumerate(rows):
        left = grid[position, 0] if comparisons else grid[position, :]
        each_group.plot(
            styled(figure.add_subplot(left)), letters=_lettered(each_group, comparisons)
        )
        if comparisons:
            comparisons[-1].plot(styled(figure.add_subplot(grid[position, 1])))
    return figure.axes


def _lettered(each_group: Contrast, comparisons: list[Contrast]) -> Contrast | bool:
    """The last comparison of all pairs, if there is one, and few enough groups to read."""
    if 2 < len(each_group.to_frame()) <= MOST_LETTERED:
        for comparison in reversed(comparisons):
            with contextlib.suppress(ClusterGLMError):
                comparison.letters()
                return comparison
    return False
